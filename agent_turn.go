// A turn from start to end, and the steps that the loop is made of.

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// A Turn is one input and all that follows from it. Outside a hook, read its fields only once it is done.
type Turn struct {
	ID      string
	Session *Session
	Input   Input

	Answer  string
	Again   string // set by an Answer hook: what the model is told when it is sent back
	Rounds  int
	Limited bool // it reached the limit of rounds, so the answer is only the answer so far
	Usage   Usage
	Err     error

	ctx     context.Context
	cancel  context.CancelFunc
	done    chan struct{}
	queued  int               // its entry, if Send wrote one
	steered []*Turn           // those that joined it
	results map[string]string // by action, to notice repeats
	replied bool
}

func (s *Session) newTurn(ctx context.Context, input Input) *Turn {
	t := &Turn{ID: newID(), Session: s, Input: input, done: make(chan struct{}), results: map[string]string{}}
	t.ctx, t.cancel = context.WithCancel(ctx)
	return t
}

// Done is closed when the turn has ended.
func (t *Turn) Done() <-chan struct{} { return t.done }

// Cancel ends the turn, whether it is in flight or still waiting.
func (t *Turn) Cancel() {
	t.cancel()
	if t.Session.remove(func(q *Turn) bool { return q == t }) != nil {
		t.finish(errors.Join(context.Canceled, t.drop()))
	}
}

func (t *Turn) finish(err error) {
	t.cancel()
	t.Err, t.results = err, nil
	for _, steer := range t.steered {
		steer.Answer, steer.Limited = t.Answer, t.Limited
		steer.finish(err)
	}
	close(t.done)
}

// drop notes that a queued message will never be delivered.
func (t *Turn) drop() (err error) {
	if t.queued != 0 {
		_, err = t.Session.History.Append(Entry{Type: "dropped", Settles: t.queued})
	}
	return err
}

func (t *Turn) run() error {
	s, began := t.Session, time.Now()
	defer context.AfterFunc(s.ctx, t.cancel)()
	s.Emit(EventTurnStarted, EventData{})
	t.Err = cmp.Or(t.converse(t.ctx), s.History.Sync())
	for _, hooks := range s.Hooks {
		if hooks.TurnEnd != nil {
			hooks.TurnEnd(t)
		}
	}
	kind, data := EventTurnCompleted, EventData{Message: t.Answer, FinishReason: "stop", Usage: &t.Usage, DurationMs: time.Since(began).Milliseconds()}
	if t.Err != nil {
		kind, t.Answer, t.Limited, data.FinishReason = EventTurnFailed, "", false, ""
		data.Code, data.Message = errorCode(t.Err), t.Err.Error()
	} else if t.Limited {
		data.FinishReason = "max-rounds"
		s.Notice("Stopped at the limit of %d rounds. To go on, say \"continue\" (with --resume, after run), or raise --max-rounds.", s.MaxRounds)
	}
	s.Emit(kind, data)
	if s.Lingers && t.Err == nil {
		s.summariseAhead()
	}
	return t.Err
}

func errorCode(err error) string {
	if failure := new(LLMError); errors.As(err, &failure) {
		return string(failure.Cause)
	} else if errors.Is(err, context.Canceled) {
		return "cancelled"
	}
	return "failed"
}

// converse runs the loop, and leaves a history that can be gone on from, however that ends.
func (t *Turn) converse(ctx context.Context) error {
	s := t.Session
	os.MkdirAll(s.Agent.Workspace.Dir, 0o755) // people clear it out by deleting it; if this fails, the first action says why
	s.settleSummary(ctx)
	if err := s.closeExchange("(interrupted)"); err != nil {
		return err
	}
	before := s.History.Head()
	if err := t.receive(ctx, false); err != nil {
		return err
	}
	err := t.loop(ctx)
	switch code := Cause(errorCode(err)); {
	case err == nil:
		return s.closeExchange(t.Answer)
	case !t.replied && (code == CauseOverflow || code == CauseImages || code == CauseRequest):
		// The message itself was refused. Left in the history, it would fail every later turn too.
		s.History.Edit(Edit{Head: before})
	case code == CauseRequest:
		err = fmt.Errorf("%w\nIf every turn now fails, the server refuses something in this conversation: /clear starts afresh", err)
		fallthrough
	default:
		s.closeExchange("(interrupted)") // if this fails too, the next turn does it
	}
	return err
}

// closeExchange ends the history with a reply, so that the next user message extends it and roles alternate.
func (s *Session) closeExchange(reply string) error {
	err := s.sealCalls("Not run: the turn ended first.")
	nodes := s.History.Context()
	if n := len(nodes); err == nil && n > 0 && nodes[n-1].Message.Role != RoleAssistant && !nodes[n-1].Summary {
		_, err = s.History.Append(Entry{Type: EntryMessage, Message: s.redact(&Message{Role: RoleAssistant, Text: reply, Source: SourceAgent})})
	}
	return err
}

// receive puts the turn's input into the history.
func (t *Turn) receive(ctx context.Context, joined bool) (err error) {
	s := t.Session
	for _, hooks := range s.Hooks {
		if hooks.TurnStart != nil && err == nil {
			err = hooks.TurnStart(ctx, t)
		}
	}
	message := t.Input.message()
	if err == nil {
		if message.Joined = joined; !joined {
			message.Note = t.roundsNote()
		}
		err = s.record(ctx, message, t.queued)
	}
	if err != nil {
		return errors.Join(err, t.drop())
	}
	received := EventData{Message: message.Text, Source: message.Source}
	if !joined {
		received.TurnID = t.ID
	}
	s.Emit(EventReceived, received)
	return nil
}

func (t *Turn) roundsNote() string {
	switch t.Session.MaxRounds - t.Rounds {
	case 1:
		return "(One round of actions remains.)"
	case 0:
		return "(No rounds remain, and no more actions will run. Give your answer so far.)"
	}
	return ""
}

// closingNote follows a change. Without it a small model makes the change again, or tries DEL on what it has just saved.
func closingNote(applies bool, last Result) string {
	if applies && (last.Changed || last.Files != nil) {
		return "(If that was all, answer the user now.)"
	}
	return ""
}

// maxActions is far more than any task needs in one reply, and far fewer than a model that loops can write.
const maxActions = 500

// recordReply finds a reply's actions, in either syntax, and records it.
func (t *Turn) recordReply(ctx context.Context, reply *Reply) (*Message, error) {
	s, message := t.Session, &reply.Message
	if !reply.Cut && bareSet().MatchString(message.Text) {
		message.Text = "[" + message.Text + "]"
	}
	text, prose, written := readActions(message.Text, func(name string) bool { return s.Tool(name) != nil })
	message.Role, message.Text, message.Calls = RoleAssistant, text, append(written, message.Calls...)
	if len(message.Calls) > maxActions {
		message.Calls = message.Calls[:maxActions+1]
		message.Calls[maxActions].Problem = fmt.Sprintf("A reply may have %d actions. This one and those after it did not run.", maxActions)
	}
	if t.Limited {
		message.Text, message.Calls = cmp.Or(prose, "(no answer yet)"), nil
	}
	s.giveCallIDs(message.Calls)
	if err := s.record(ctx, message, 0); err != nil {
		return nil, err
	}
	finish := "stop"
	if t.replied = true; len(message.Calls) > 0 {
		finish = "tool-calls"
	} else if reply.Cut {
		finish = "length"
		s.Notice("The server cut this reply short.")
	}
	s.Emit(EventMessage, EventData{Message: message.Text, FinishReason: finish})
	s.Emit(EventStepCompleted, EventData{FinishReason: finish, Usage: &reply.Usage})
	return message, nil
}

// giveCallIDs replaces ids that are missing or were used before: some servers number each reply's from 0.
func (s *Session) giveCallIDs(calls []ToolCall) {
	for i, call := range calls {
		if call.ID == "" || slices.ContainsFunc(calls[:i], func(c ToolCall) bool { return c.ID == call.ID }) ||
			slices.ContainsFunc(s.History.Context(), func(n Node) bool { return n.Message.CallID == call.ID }) {
			calls[i].ID = newID()
		}
	}
}

// act runs a reply's calls in order. Each result is recorded before it is shown, and before the next call starts.
func (t *Turn) act(ctx context.Context, calls []ToolCall) (stop bool, err error) {
	s, allWell := t.Session, true
	for i, call := range calls {
		if ctx.Err() != nil {
			break
		}
		made := &Call{ToolCall: call}
		result := s.invoke(ctx, made)
		message := &Message{Role: RoleTool, CallID: call.ID, Text: result.Text, Failed: result.Failed, Images: result.Images, Pin: result.Pin}
		s.fitResult(message, result.Shorten)
		action := fmt.Sprint(call.Name, " ", string(call.Args))
		if previous, repeated := t.results[action]; repeated && previous == result.Text {
			message.Note = "(A repeat: the same action gave the same result before.)"
		}
		allWell = allWell && !result.Failed
		if t.results[action] = result.Text; i == len(calls)-1 && !result.Stop {
			message.Note = strings.TrimSpace(message.Note + "\n" + cmp.Or(t.roundsNote(), closingNote(call.Inline && allWell, result)))
		}
		err := s.record(context.WithoutCancel(ctx), message, 0)
		if s.emitResult(made, result); err != nil {
			return false, err
		}
		if result.Stop {
			t.Answer = result.Text
			return true, nil
		}
	}
	return false, ctx.Err()
}

// review shows the answer to the hooks, any of which may send the model back to work.
func (t *Turn) review(ctx context.Context) (again bool, err error) {
	s := t.Session
	for _, hooks := range s.Hooks {
		if hooks.Answer == nil {
			continue
		}
		if err := hooks.Answer(ctx, t); err != nil {
			return false, err
		}
		if t.Again != "" {
			message := &Message{Role: RoleUser, Text: t.Again, Source: SourceAgent}
			t.Again = ""
			return true, cmp.Or(s.closeExchange(t.Answer), s.record(ctx, message, 0))
		}
	}
	return false, nil
}
