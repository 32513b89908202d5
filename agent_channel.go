// Channels connect sessions to people, and the approval gate asks those people.

package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// A Channel is a terminal, an HTTP API or a chat platform. In its methods, to names one of its
// conversations in the channel's own terms, and "" its default one.
type Channel interface {
	// Serve opens sessions and feeds them people's input, until ctx ends or there is no more.
	Serve(ctx context.Context) error
	// Show presents an event. It must not keep the turn waiting for a slow reader.
	Show(to string, event Event)
	// Ask waits for a person's answer until ctx ends. With no one to ask, it returns ErrNobody.
	Ask(ctx context.Context, to string, question Question) (Answer, error)
}

// A Route is where a session's events and questions go.
type Route struct {
	Channel Channel
	To      string
}

// A courier is a Channel that can tell whether a message arrived.
type courier interface {
	Deliver(to string, event Event) error
}

// Deliver sends an event that is no part of a turn, and reports a failure if the channel can.
func (r Route) Deliver(event Event) error {
	if c, can := r.Channel.(courier); can {
		return c.Deliver(r.To, event)
	}
	r.Channel.Show(r.To, event)
	return nil
}

// RouteTo reads a destination written as CHANNEL or CHANNEL:CONVERSATION.
func (a *Agent) RouteTo(destination string) (Route, error) {
	name, to, _ := strings.Cut(destination, ":")
	if a.Channels[name] == nil {
		return Route{}, fmt.Errorf("there is no channel %q here", name)
	}
	return Route{a.Channels[name], to}, nil
}

// ErrNobody means that no person can be asked.
var ErrNobody = errors.New("nobody is here to ask")

// The options of an approval.
const (
	OptionApprove = "approve"
	OptionDeny    = "deny"
	OptionAlways  = "always"
)

// A Question is put to a person. Without options, it wants text.
type Question struct {
	ID      string   `json:"requestId"`
	Session string   `json:"sessionId"`
	Prompt  string   `json:"prompt"`
	Action  *Action  `json:"action,omitempty"` // what is to be approved; show its input whole
	Options []Option `json:"options,omitempty"`
}

// Text returns the prompt and every argument of the action, with nothing cut or hidden.
func (q Question) Text() string {
	lines := []string{visibleText(q.Prompt)}
	if q.Action != nil {
		var args map[string]json.RawMessage
		json.Unmarshal(q.Action.Input, &args)
		for _, name := range slices.Sorted(maps.Keys(args)) {
			value := string(args[name])
			if text := memoText(args[name]); strings.Contains(text, "\n") {
				value = "\n  │ " + strings.ReplaceAll(text, "\n", "\n  │ ")
			}
			lines = append(lines, visibleText(fmt.Sprintf("  %s: %s", strings.Trim(strconv.Quote(name), `"`), value)))
		}
	}
	return strings.Join(lines, "\n")
}

// An Option is one of a question's answers.
type Option struct {
	ID    string `json:"id"`
	Label string `json:"label"`
}

// An Answer has an option, text, or both: a refusal with its reason.
type Answer struct {
	ID     string `json:"requestId"`
	Option string `json:"optionId,omitempty"`
	Text   string `json:"text,omitempty"`
}

// Root returns the session that a person is talking to: s, or the one that its chain of parents leads to.
func (s *Session) Root() *Session {
	for s.Parent != nil {
		s = s.Parent
	}
	return s
}

// Question asks the person behind the session, or else on the agent's fallback route, within the timeout.
func (s *Session) Question(ctx context.Context, question Question) (answer Answer, err error) {
	root := s.Root()
	route := root.Route
	if route.Channel == nil && !root.Unattended {
		route, question.Prompt = s.Agent.Fallback, "["+root.ID+"] "+question.Prompt // say who asks
	}
	if route.Channel == nil {
		return answer, ErrNobody
	}
	ctx, cancel := context.WithTimeoutCause(ctx, seconds(s.Agent.Config.ApprovalSeconds), errors.New("no answer came in time"))
	defer cancel()
	question.ID, question.Session, question.Prompt = newID(), root.ID, s.Agent.Secrets.Redact(question.Prompt)
	root.Emit(EventQuestion, EventData{Requests: []Question{question}})
	if answer, err = route.Channel.Ask(ctx, route.To, question); ctx.Err() != nil {
		answer, err = Answer{}, context.Cause(ctx)
	}
	answer.ID, answer.Text = question.ID, s.Agent.Secrets.Redact(answer.Text)
	root.Emit(EventAnswered, EventData{Answer: &answer})
	return answer, err
}

// ApprovalQuestion asks whether a call may run with exactly these arguments.
func (s *Session) ApprovalQuestion(prompt, tool string, args json.RawMessage) Question {
	action := s.actionOf(&Call{ToolCall: ToolCall{Name: tool, Args: args}})
	return Question{Prompt: prompt, Action: &action, Options: []Option{{OptionApprove, s.Agent.T("yes")}, {OptionDeny, s.Agent.T("no")}}}
}

// needsApproval looks at every session up the chain, so that a subagent is no way round the gate.
func (s *Session) needsApproval(tool *Tool) bool {
	return tool.AlwaysAsk || matchesAny(s.Approve, tool.Name) || s.Parent != nil && s.Parent.needsApproval(tool)
}

// approve is the gate. Anything but a clear yes is a no.
func (c *Call) approve(ctx context.Context) error {
	s := c.Session
	if c.Approved != nil && !bytes.Equal(c.Approved, c.Args) {
		return errors.New("not run: its arguments are no longer those that were approved")
	}
	if _, always := s.Root().allowed.Load(c.Name); c.Approved != nil || always || !s.needsApproval(c.Tool) {
		return nil
	}
	question := s.ApprovalQuestion(s.Agent.T("Allow %s?", c.Name), c.Name, c.Args)
	if question.Action.CallID = c.ID; !c.Tool.AlwaysAsk {
		question.Options = append(question.Options, Option{OptionAlways, s.Agent.T("always in this session")})
	}
	switch answer, err := s.Question(ctx, question); {
	case ctx.Err() != nil:
		return errors.New("not run: the turn was cancelled")
	case err != nil:
		return fmt.Errorf("denied: %s needs approval, and %w", c.Name, err)
	case answer.Option == OptionAlways && !c.Tool.AlwaysAsk:
		s.Root().allowed.Store(c.Name, true)
	case answer.Option != OptionApprove:
		return fmt.Errorf("denied by the user: %s", cmp.Or(answer.Text, "no reason given"))
	}
	return nil
}
