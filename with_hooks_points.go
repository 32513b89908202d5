// The hook points: what a command is told at each, and what it may change.

package main

import (
	"context"
	"errors"
	"reflect"
)

// hooks attaches the command to its point.
func (h hookCommand) hooks() (hooks Hooks) {
	switch h.On {
	case "session_start":
		hooks.SessionStart = h.sessionStart
	case "session_end":
		hooks.SessionEnd = func(s *Session) { h.watch(s, hookFields{}) }
	case "turn_start", "before_subagent":
		hooks.TurnStart = h.turnStart
	case "answer", "after_subagent":
		hooks.Answer = h.answer
	case "turn_end":
		hooks.TurnEnd = h.turnEnd
	case "message":
		hooks.Message = h.message
	case "before_model":
		hooks.BeforeModel = h.beforeModel
	case "after_model":
		hooks.AfterModel = h.afterModel
	case "model_error":
		hooks.ModelError = h.modelError
	case "before_tool":
		hooks.BeforeTool = h.beforeTool
	case "after_tool":
		hooks.AfterTool = h.afterTool
	}
	return hooks
}

func (h hookCommand) isAroundSubagents() bool {
	return h.On == "before_subagent" || h.On == "after_subagent"
}

func (h hookCommand) skipsTurn(t *Turn) bool {
	return h.isAroundSubagents() && (t.Session.Parent == nil || t.Session == h.owner)
}

func (h hookCommand) skipsCall(call *Call) bool {
	return len(h.Tools) > 0 && !matchesAny(h.Tools, call.Name) && !matchesAny(h.Tools, call.Tool.Label) // as an MCP server spells it
}

// watch runs the command where nothing is left to block, even if the session is closing.
func (h hookCommand) watch(s *Session, fields hookFields) {
	if err := h.run(context.Background(), s, fields); err != nil {
		s.Agent.Warn("%v", err)
	}
}

func (h hookCommand) sessionStart(ctx context.Context, s *Session) error {
	var prompt string
	err := h.run(ctx, s, hookFields{"resumed": s.History.Head() != 0, "prompt": &prompt})
	all := stateOf[hookPrompt](&s.State)
	all.text = joinParagraphs(all.text, prompt)
	return err
}

// A hookPrompt is what a session's hooks have added to its system prompt.
type hookPrompt struct{ text string }

func (h hookCommand) turnStart(ctx context.Context, t *Turn) error {
	if h.skipsTurn(t) {
		return nil
	}
	return h.run(ctx, t.Session, hookFields{"text": &t.Input.Text, "source": t.Input.Source})
}

func (h hookCommand) answer(ctx context.Context, t *Turn) error {
	if h.skipsTurn(t) {
		return nil
	}
	if err := h.run(ctx, t.Session, hookFields{"text": &t.Answer, "again": &t.Again, "task": t.Input.Text}); err != nil || t.Again == "" {
		return err
	}
	if t.Limited {
		return errors.New("no rounds remain, and a hook still refuses the answer: " + t.Again)
	}
	t.Rounds++ // or a hook that is never content would never let the turn end
	return nil
}

func (h hookCommand) turnEnd(t *Turn) {
	fields := hookFields{"text": t.Answer, "task": t.Input.Text, "rounds": t.Rounds, "usage": t.Usage, "error": ""}
	if t.Err != nil {
		fields["text"], fields["error"] = "", t.Err.Error()
	}
	h.watch(t.Session, fields)
}

func (h hookCommand) message(ctx context.Context, s *Session, m *Message) error {
	return h.run(ctx, s, hookFields{"text": &m.Text, "role": m.Role, "source": m.Source})
}

func (h hookCommand) beforeModel(ctx context.Context, s *Session, request *Request) error {
	var messages []Message
	for _, m := range request.Messages {
		messages = append(messages, *m)
	}
	before := messages
	err := h.run(ctx, s, hookFields{"model": s.Model.Model, "system": &request.System, "params": &request.Params, "messages": &messages})
	if err == nil && !reflect.DeepEqual(messages, before) {
		var history []*Message
		for i := range messages {
			history = append(history, &messages[i])
		}
		mended := transcript{native: s.native, blind: s.blind}
		request.Messages = mended.update(history)
	}
	return err
}

func (h hookCommand) afterModel(ctx context.Context, s *Session, reply *Reply) error {
	return h.run(ctx, s, hookFields{"model": s.Model.Model, "text": &reply.Text, "calls": append([]ToolCall{}, reply.Calls...), "usage": reply.Usage})
}

func (h hookCommand) modelError(ctx context.Context, s *Session, f *Failure) {
	const mostAttempts = 20
	wait := f.Wait.Seconds()
	fields := hookFields{"model": s.Model.Model, "error": f.Err.Error(), "code": errorCode(f.Err), "attempt": f.Attempt, "retry": &f.Retry, "wait_seconds": &wait}
	if err := h.run(ctx, s, fields); err != nil {
		f.Err, f.Retry = errors.Join(f.Err, err), false
	}
	f.Wait, f.Retry = seconds(wait), f.Retry && f.Attempt < mostAttempts
}

func (h hookCommand) beforeTool(ctx context.Context, call *Call) error {
	if h.skipsCall(call) {
		return nil
	}
	return h.run(ctx, call.Session, hookFields{"tool": call.Name, "args": &call.Args})
}

func (h hookCommand) afterTool(ctx context.Context, call *Call, result *Result) error {
	if h.skipsCall(call) {
		return nil
	}
	return h.run(ctx, call.Session, hookFields{"tool": call.Name, "args": call.Args, "text": &result.Text, "failed": &result.Failed, "stop": &result.Stop})
}
