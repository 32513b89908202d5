// Hooks change or block what the agent does. To only watch, use events; to ask a person, the approval gate.

package main

import (
	"context"
	"time"
)

// Hooks is a set of functions, any of which may be nil. Sets run in the order of Profile.Hooks.
// A hook may take as long as it needs, and rewrites by changing what it is given. It runs on the turn's
// goroutine, so it may be called from many sessions at once. A subagent is a session with a Parent.
type Hooks struct {
	// SessionStart may change the session's Profile. An error keeps it from opening.
	SessionStart func(context.Context, *Session) error
	SessionEnd   func(*Session)

	// TurnStart may rewrite Turn.Input. An error blocks the turn, and the message is not recorded.
	TurnStart func(context.Context, *Turn) error
	// Answer may rewrite Turn.Answer, or set Turn.Again to send the model back to work. An error fails the turn.
	Answer func(context.Context, *Turn) error
	// TurnEnd sees every turn end, also one that failed.
	TurnEnd func(*Turn)

	// Message may rewrite any message before it is recorded. An error fails the turn.
	Message func(context.Context, *Session, *Message) error

	// BeforeModel may replace the request's fields and messages, but must not change a message in place.
	// Any change to earlier messages costs the server its cache. An error from either of these fails the turn.
	BeforeModel func(context.Context, *Session, *Request) error
	AfterModel  func(context.Context, *Session, *Reply) error
	// ModelError may overrule what the agent means to do about a failed request, or change the session's Model.
	ModelError func(context.Context, *Session, *Failure)

	// BeforeTool may replace Call.Args. An error blocks the call, and goes to the model.
	BeforeTool func(context.Context, *Call) error
	// AfterTool may rewrite the result, or set its Stop. An error withholds it.
	AfterTool func(context.Context, *Call, *Result) error

	// Event sees every event, and must not block.
	Event func(*Session, Event)
}

// A Failure is a failed request, and what is to be done about it.
type Failure struct {
	Err     error
	Attempt int // from 1, counted for each model
	Retry   bool
	Wait    time.Duration
}

// AddHooks appends a set of hooks.
func (p *Profile) AddHooks(hooks Hooks) { p.Hooks = append(p.Hooks, hooks) }

// StopAfter returns hooks that end a turn when one of the named tools succeeds, with its result as the answer.
func StopAfter(globs ...string) Hooks {
	return Hooks{AfterTool: func(_ context.Context, call *Call, result *Result) error {
		result.Stop = result.Stop || !result.Failed && matchesAny(globs, call.Name)
		return nil
	}}
}
