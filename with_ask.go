// Tools with which the model turns to a person: request_approval, notify and collect_input.

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

func init() {
	register(Addon{Name: "ask", Config: map[string]any{"notify": map[string]string{}}, Setup: askSetup})
}

const (
	maxAskFields       = 20
	maxAskOptions      = 20
	maxAskTries        = 3
	maxNotificationLen = 16 << 10
)

func askSetup(a *Agent) error {
	notify := NewTool("notify", "Send the user a message now, without waiting for a reply.", askNotifyTool)
	if names := slices.Sorted(maps.Keys(askDestinations(a))); names != nil {
		notify.Schema.property("channel")["description"] = "leave it out, or one of: " + strings.Join(names, ", ")
	}
	a.OfferTool(notify,
		NewTool("request_approval", "Ask the user for a yes or no, and wait. If a tool is given, a yes runs it.", askApprovalTool),
		NewTool("collect_input", "Ask the user for values, and wait for them.", askInputTool))
	return nil
}

func askApprovalTool(ctx context.Context, s *Session, args struct {
	Action  string                     `json:"action" help:"what you want to do"`
	Details string                     `json:"details,omitempty"`
	Tool    string                     `json:"tool_name,omitempty"`
	Args    map[string]json.RawMessage `json:"tool_args,omitempty"`
}) (Result, error) {
	// The model's words are set off, so that they cannot pass for the call that is shown below them.
	words := strings.ReplaceAll(strings.TrimSpace(args.Action+"\n"+args.Details), "\n", "\n> ")
	question := s.ApprovalQuestion(s.Agent.T("The agent asks for your approval:\n> %s", words), "", nil)
	question.Action = nil
	var call *Call
	if args.Tool != "" {
		call = &Call{ToolCall: newToolCall("", args.Tool, string(encodeJSON(args.Args))), Session: s}
		if err := call.resolve(); err != nil {
			return Result{}, err
		}
		question, call.Approved = s.ApprovalQuestion(question.Prompt+"\n"+s.Agent.T("Allow %s?", call.Name), call.Name, call.Args), call.Args
	}
	switch answer, err := s.Question(ctx, question); {
	case err != nil:
		return Result{Rejected: true}, fmt.Errorf("denied: %w", err)
	case answer.Option != OptionApprove:
		return Result{Rejected: true}, fmt.Errorf("denied by the user: %s", cmp.Or(answer.Text, "no reason given"))
	case call == nil:
		return Result{Text: "approved"}, nil
	}
	result := s.Invoke(ctx, call)
	if !result.Stop { // else it is the turn's answer
		result.Text = "approved. Result of " + args.Tool + ":\n" + result.Text
	}
	return Result{Text: result.Text, Failed: result.Failed, Images: result.Images, Pin: result.Pin, Stop: result.Stop}, nil
}

func askDestinations(a *Agent) (named map[string]string) {
	a.Config.Section("notify", &named)
	return named
}

func askNotifyTool(_ context.Context, s *Session, args struct {
	Message string `json:"message"`
	Channel string `json:"channel,omitempty" help:"leave it out"`
}) (string, error) {
	if strings.TrimSpace(args.Message) == "" || len(args.Message) > maxNotificationLen {
		return "", fmt.Errorf("a message is not empty, and has at most %s", byteCount(maxNotificationLen))
	}
	root := s.Root()
	route, err := askRoute(root, args.Channel)
	if err != nil {
		return "", err
	}
	event := Event{Type: EventNotification, Data: EventData{Message: s.Agent.Secrets.Redact(args.Message)}}
	if route == root.Route {
		root.Emit(event.Type, event.Data)
	} else {
		event.Meta.At, event.Meta.Session = time.Now().UTC(), root.ID
		err = route.Deliver(event)
	}
	return "sent", err
}

// askRoute lets only the operator name a conversation. The model could otherwise write to anyone whom a channel reaches.
func askRoute(root *Session, name string) (Route, error) {
	a := root.Agent
	named := askDestinations(a)
	switch {
	case named[name] != "":
		return a.RouteTo(named[name])
	case a.Channels[name] != nil:
		return Route{Channel: a.Channels[name]}, nil
	case name != "" && name != "default":
		names := slices.AppendSeq(slices.Collect(maps.Keys(named)), maps.Keys(a.Channels))
		slices.Sort(names)
		return Route{}, fmt.Errorf("there is no channel %q. Leave it out, or use one of: %s", oneLine(name, 60), strings.Join(names, ", "))
	case root.Route.Channel != nil:
		return root.Route, nil
	case a.Fallback.Channel != nil:
		return a.Fallback, nil
	}
	return Route{}, errors.New("not sent: this session has no channel to send it on")
}

type askField struct {
	Name     string   `json:"name"`
	Question string   `json:"question"`
	Type     string   `json:"type" enum:"text,number,integer,boolean" default:"text"`
	Options  []string `json:"options,omitempty" help:"to choose one from"`
	Optional bool     `json:"optional,omitempty"`
}

func askInputTool(ctx context.Context, s *Session, args struct {
	Fields []askField `json:"fields"`
}) (string, error) {
	if len(args.Fields) == 0 || len(args.Fields) > maxAskFields {
		return "", fmt.Errorf("give 1 to %d fields", maxAskFields)
	}
	for i, field := range args.Fields {
		if len(field.Options) > maxAskOptions || slices.ContainsFunc(args.Fields[:i], func(f askField) bool { return f.Name == field.Name }) {
			return "", fmt.Errorf("%s: a field has a name of its own, and at most %d options", field.Name, maxAskOptions)
		}
	}
	values := map[string]any{}
	for _, field := range args.Fields {
		value, err := field.collect(ctx, s)
		if err != nil {
			return "", fmt.Errorf("no value for %s: %w. The answers so far: %s", field.Name, err, encodeJSON(values))
		}
		values[field.Name] = value
	}
	return string(encodeJSON(values)), nil
}

// An askChoice is an option, and the value that it stands for.
type askChoice struct {
	Option
	value any
}

// collect asks until the answer is of the field's type.
func (f askField) collect(ctx context.Context, s *Session) (any, error) {
	choices := f.choices(s.Agent)
	question := f.question(s.Agent, choices)
	prompt := question.Prompt
	for try := 1; ; try++ {
		answer, err := s.Question(ctx, question)
		if err != nil {
			return nil, err
		}
		text := strings.TrimSpace(answer.Text)
		for _, choice := range choices {
			if answer.Option == choice.ID || answer.Option == "" && strings.EqualFold(text, choice.Label) {
				return choice.value, nil
			}
		}
		if value, fits := f.read(text); text == "" && f.Optional {
			return nil, nil
		} else if fits && choices == nil {
			return value, nil
		} else if try == maxAskTries {
			return nil, fmt.Errorf("the user's answers did not fit; the last was %q", oneLine(text, 500))
		}
		question.Prompt = s.Agent.T("That does not fit.") + " " + prompt
	}
}

func (f askField) choices(a *Agent) (choices []askChoice) {
	for i, option := range f.Options {
		value, fits := f.read(option)
		if !fits {
			value = option
		}
		choices = append(choices, askChoice{Option{"option-" + strconv.Itoa(i+1), oneLine(option, 200)}, value})
	}
	if f.Type == "boolean" && choices == nil {
		choices = []askChoice{{Option{"y", a.T("yes")}, true}, {Option{"n", a.T("no")}, false}}
	}
	if f.Optional && choices != nil {
		choices = append(choices, askChoice{Option{"skip", a.T("skip")}, nil})
	}
	return choices
}

func (f askField) question(a *Agent, choices []askChoice) Question {
	question, numeric := Question{Prompt: a.T("The agent asks: %s", oneLine(f.Question, 2000))}, false
	var labels []string
	for _, choice := range choices {
		_, err := strconv.Atoi(choice.Label)
		question.Options, labels, numeric = append(question.Options, choice.Option), append(labels, choice.Label), numeric || err == nil
	}
	switch {
	case numeric: // channels number the options, and "2" must not be taken for the second
		question.Prompt, question.Options = question.Prompt+" ("+strings.Join(labels, " / ")+")", nil
	case choices == nil && f.Type == "number":
		question.Prompt += " " + a.T("(a number, such as 1234.5)")
	case choices == nil && f.Type == "integer":
		question.Prompt += " " + a.T("(a whole number, such as 1234)")
	}
	return question
}

// read takes numbers only as JSON spells them: 1,500 means different things to different people.
func (f askField) read(text string) (value any, fits bool) {
	if f.Type == "text" {
		return text, text != ""
	}
	fits = decodeJSON(text, &value) == nil && Schema{"type": f.Type}.Check(value) == nil
	return value, fits
}
