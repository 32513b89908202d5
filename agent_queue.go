// A session's queue: messages wait here, and become turns one at a time.

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	maxInputBytes = 16 << 20
	entryQueued   = "queued" // a message that was accepted and is not yet in the conversation
)

// A Priority orders the queue. Equals keep their order.
type Priority int

// PrioritySteer joins the turn in flight before its next request. PriorityInterrupt cancels it, and goes next.
const (
	PriorityLow Priority = iota - 1
	PriorityNormal
	PriorityHigh
	PrioritySteer
	PriorityInterrupt
)

// An Input is a message for a session: from a person, an outside event or a subagent.
type Input struct {
	Text     string
	Images   []Image
	Source   string // empty for the user
	Priority Priority
}

func (in Input) message() *Message {
	return &Message{Role: RoleUser, Text: strings.ToValidUTF8(in.Text, "\ufffd"), Images: in.Images, Source: in.Source}
}

// Ask sends text and waits for the turn to end. Cancelling ctx cancels the turn.
func (s *Session) Ask(ctx context.Context, text string) (*Turn, error) {
	return s.AskWith(ctx, Input{Text: text})
}

// AskWith is Ask for any input. The turn is never nil.
func (s *Session) AskWith(ctx context.Context, input Input) (*Turn, error) {
	t := s.newTurn(ctx, input)
	if err := cmp.Or(input.check(), ctx.Err()); err != nil {
		t.finish(err)
	} else {
		s.enqueue(t)
	}
	defer context.AfterFunc(ctx, t.Cancel)()
	<-t.done
	return t, t.Err
}

// Send queues a message and returns at once. From then on the message survives a crash.
func (s *Session) Send(input Input) (t *Turn, err error) {
	if err := input.check(); err != nil {
		return nil, err
	}
	t = s.newTurn(s.ctx, input)
	if t.queued, err = s.History.Append(Entry{Type: entryQueued, Message: s.redact(input.message())}); err != nil {
		t.finish(err)
		return nil, err
	}
	s.enqueue(t)
	return t, nil
}

// Steer adds text to the turn in flight. If none is, or it makes no more requests, the text starts the next.
func (s *Session) Steer(text string) (*Turn, error) {
	return s.Send(Input{Text: text, Priority: PrioritySteer})
}

// Cancel cancels the turn in flight, and reports whether there was one. The queue goes on.
func (s *Session) Cancel() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		s.current.cancel()
	}
	return s.current != nil
}

// Pending counts the turn in flight and those that wait.
func (s *Session) Pending() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		return len(s.queue) + 1
	}
	return len(s.queue)
}

func (in Input) check() error {
	if len(in.Text) > maxInputBytes {
		return fmt.Errorf("the message is %w of %s; put it in a file in the workspace", errTooLong, byteCount(maxInputBytes))
	} else if strings.TrimSpace(in.Text) == "" && in.Images == nil {
		return errors.New("the message is empty")
	}
	return nil
}

func (s *Session) enqueue(t *Turn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		t.finish(errors.New("the session is closed"))
		return
	}
	at := len(s.queue)
	for at > 0 && s.queue[at-1].Input.Priority < t.Input.Priority {
		at--
	}
	s.queue = slices.Insert(s.queue, at, t)
	if t.Input.Priority == PriorityInterrupt && s.current != nil {
		s.current.cancel()
	}
	if s.working == nil { // an idle session has no goroutine
		s.working = make(chan struct{})
		go s.work(s.working)
	}
}

func (s *Session) work(done chan struct{}) {
	defer close(done)
	for t := s.next(); t != nil; t = s.next() {
		err := s.Between(t.run)
		s.mu.Lock()
		s.current = nil
		idle := len(s.queue) == 0
		s.mu.Unlock()
		if idle {
			s.Emit(EventSessionWaiting, EventData{})
		}
		t.finish(err)
	}
}

func (s *Session) next() *Turn {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; s.ctx.Err() != nil && len(s.queue) > 0; s.queue = s.queue[1:] {
		s.queue[0].finish(s.ctx.Err())
	}
	if len(s.queue) == 0 {
		s.queue, s.working = nil, nil
		return nil
	}
	s.current, s.queue = s.queue[0], s.queue[1:]
	return s.current
}

// remove takes the first waiting turn that is wanted out of the queue.
func (s *Session) remove(wanted func(*Turn) bool) (t *Turn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.queue, wanted); i >= 0 {
		t = s.queue[i]
		s.queue = slices.Delete(s.queue, i, i+1)
	}
	return t
}

// takeSteering moves steering messages into this turn. They pass the same hooks as any other input.
func (t *Turn) takeSteering(ctx context.Context) error {
	for ctx.Err() == nil {
		steer := t.Session.remove(func(q *Turn) bool { return q.Input.Priority == PrioritySteer })
		if steer == nil {
			break
		}
		if err := steer.receive(ctx, true); err != nil {
			t.Session.Notice("a steering message was dropped: %v", err)
			steer.finish(err)
		} else {
			t.steered = append(t.steered, steer)
		}
	}
	return ctx.Err()
}
