// A session: opening it, mending what a crash left, recording messages, and closing it.

package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"
)

// A Session is one conversation. Its methods are safe for concurrent use. Its Profile may be changed
// from SessionOptions.Prepare, from a hook or tool, or inside Between; call Refresh after the first turn.
type Session struct {
	Profile
	SessionOptions
	Agent   *Agent
	History *History
	State   sync.Map // add-ons' own; see stateOf

	ctx    context.Context // ends at Close
	cancel context.CancelFunc
	closed func() error

	busy sync.Mutex // held by a turn, or by Between; it guards the next two
	view
	summary *Summary

	mu        sync.Mutex // guards the rest
	queue     []*Turn
	current   *Turn
	working   chan struct{} // closed when the queue's goroutine ends; nil if there is none
	listeners []*func(Event)
	allowed   sync.Map // the tools that were approved for the whole session
}

// SessionOptions says how to open a session. The zero value starts a new one.
type SessionOptions struct {
	ID         string       // opens that session, or creates it. One with a + in it was not started by a person.
	Store      SessionStore // in place of Agent.Sessions
	Route      Route
	Unattended bool     // questions are refused, and not put to Agent.Fallback
	Parent     *Session // makes it a subagent's: it inherits approvals, and asks its parent's person
	Lingers    bool     // a person reads between turns, so summaries are made then
	// Prepare shapes the session after the SessionStart hooks.
	Prepare func(*Session) error
}

// Open opens a session. It is its only writer until it is closed.
func (a *Agent) Open(ctx context.Context, options SessionOptions) (*Session, error) {
	options.ID = cmp.Or(options.ID, NewSessionID())
	options.Store = cmp.Or(options.Store, a.Sessions)
	journal, entries, err := options.Store.Open(options.ID)
	if err != nil {
		return nil, err
	}
	s := &Session{Profile: a.Profile.clone(), SessionOptions: options, Agent: a, History: NewHistory(journal, entries)}
	s.ctx, s.cancel = context.WithCancel(context.WithoutCancel(ctx))
	s.closed = sync.OnceValue(s.close)
	leftovers := s.History.Notes(entryQueued)
	if err := s.start(ctx); err != nil {
		s.cancel()
		return nil, errors.Join(err, s.History.Close())
	}
	a.mu.Lock()
	a.open[s] = true
	a.mu.Unlock()
	s.Emit(EventSessionStarted, EventData{})
	for _, queued := range leftovers {
		s.endLeftover(queued)
	}
	return s, nil
}

// NewSessionID returns an id that sorts by time.
func NewSessionID() string { return time.Now().Format("20060102-150405-") + newID()[:6] }

// LatestSession returns the id of the session that a person last used.
func (a *Agent) LatestSession() (string, error) {
	list, err := a.Sessions.List()
	if i := slices.IndexFunc(list, func(s SessionInfo) bool { return !strings.Contains(s.ID, "+") }); i >= 0 {
		return list[i].ID, nil
	}
	return "", cmp.Or(err, errors.New("there is no session to resume in this folder"))
}

func (s *Session) start(ctx context.Context) error {
	if err := s.sealCalls("Interrupted: satchel stopped before this had a result. It may or may not have run."); err != nil {
		return err
	}
	for _, hooks := range s.Hooks {
		if hooks.SessionStart != nil {
			if err := hooks.SessionStart(ctx, s); err != nil {
				return err
			}
		}
	}
	if s.Prepare != nil {
		return s.Prepare(s)
	}
	return nil
}

// endLeftover takes a message that was still queued when satchel stopped. It passes the hooks like any input,
// but its turn ends there: the model reads it with the next message.
func (s *Session) endLeftover(queued Entry) {
	s.busy.Lock()
	defer s.busy.Unlock()
	m := cmp.Or(queued.Message, new(Message))
	t := &Turn{ID: newID(), Session: s, Input: Input{Text: m.Text, Images: m.Images, Source: m.Source}, queued: queued.ID}
	s.Emit(EventTurnStarted, EventData{TurnID: t.ID})
	err := cmp.Or(t.receive(s.ctx, false), errors.New("satchel stopped before it had answered an earlier message"))
	s.Emit(EventTurnFailed, EventData{TurnID: t.ID, Code: "interrupted", Message: err.Error()})
	s.Emit(EventSessionWaiting, EventData{})
}

// sealCalls gives a result to each call of the last reply that has none.
func (s *Session) sealCalls(result string) error {
	answered := map[string]bool{}
	for _, node := range slices.Backward(s.History.Context()) {
		if m := node.Message; m.Role == RoleTool {
			answered[m.CallID] = true
			continue
		}
		for _, call := range node.Message.Calls {
			if !answered[call.ID] {
				sealed := &Message{Role: RoleTool, CallID: call.ID, Text: result, Failed: true, Source: SourceAgent}
				if _, err := s.History.Append(Entry{Type: EntryMessage, Message: sealed}); err != nil {
					return err
				}
			}
		}
		break
	}
	return nil
}

// record passes a message through the hooks and redaction, and writes it to the journal.
func (s *Session) record(ctx context.Context, m *Message, settles int) error {
	for _, hooks := range s.Hooks {
		if hooks.Message != nil {
			if err := hooks.Message(ctx, s, m); err != nil {
				return err
			}
		}
	}
	_, err := s.History.Append(Entry{Type: EntryMessage, Message: s.redact(m), Settles: settles})
	return err
}

func (s *Session) redact(m *Message) *Message {
	secrets := s.Agent.Secrets
	m.Text, m.Note, m.Reasoning = secrets.Redact(m.Text), secrets.Redact(m.Note), secrets.Redact(m.Reasoning)
	for i := range m.Calls {
		m.Calls[i].Args = secrets.RedactJSON(m.Calls[i].Args)
	}
	if m.Echo != nil {
		for name, value := range m.Echo.Fields {
			m.Echo.Fields[name] = secrets.RedactJSON(value)
		}
	}
	return m
}

// Between runs f when no turn is in flight, and holds the next one back. A hook or tool must not call it.
func (s *Session) Between(f func() error) error {
	s.busy.Lock()
	defer s.busy.Unlock()
	return f()
}

// Clear starts the conversation afresh. What was said stays in the journal, as another branch.
func (s *Session) Clear() error {
	return s.Between(func() error {
		s.dropSummary()
		s.view = view{stale: true}
		return s.History.Edit(Edit{})
	})
}

// Close cancels the turn in flight and lets go of the journal. Messages still queued stay in it, unanswered.
// A hook or tool must not call it.
func (s *Session) Close() error { return s.closed() }

func (s *Session) close() error {
	s.mu.Lock()
	s.cancel()
	working := s.working
	s.mu.Unlock()
	if working != nil {
		<-working
	}
	s.Between(func() error { s.dropSummary(); return nil })
	for _, hooks := range s.Hooks {
		if hooks.SessionEnd != nil {
			hooks.SessionEnd(s)
		}
	}
	s.Agent.mu.Lock()
	delete(s.Agent.open, s)
	s.Agent.mu.Unlock()
	return s.History.Close()
}
