// The sessions that a daemon has in memory: opened on demand, limited, and closed when idle.

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

var (
	errServeBusy     = errors.New("too busy") // a limit was reached; the same request may succeed later
	errServeStopping = errors.New("the server is stopping")
)

// serveSpareSessions is how many idle sessions may stay open beside the busy ones. Each holds a file.
const serveSpareSessions = 1000

// A servePool is shared by every channel, so that a session has one writer. It is safe for concurrent use.
type servePool struct {
	serveConfig
	agent    *Agent
	stopping context.Context

	mu    sync.Mutex
	slots map[string]*serveSlot
}

type serveSlot struct {
	id        string
	gate      sync.Mutex // held while the session is opened or closed
	session   atomic.Pointer[Session]
	used      atomic.Int64 // when, in Unix nanoseconds
	users     atomic.Int32 // calls of Use that have passed the gate
	questions atomic.Int32 // a question can outlast its turn

	holders, admitted int // guarded by the pool; the second counts messages on their way to the queue
}

func (slot *serveSlot) load() int {
	if s := slot.session.Load(); s != nil {
		return slot.admitted + s.Pending()
	}
	return slot.admitted
}

// Send queues a message for the session that options name, opening it if need be. With no ID it starts one:
// see Turn.Session. Past a limit the error is errServeBusy, and while draining errServeStopping.
func (p *servePool) Send(options SessionOptions, input Input) (turn *Turn, err error) {
	if err := input.check(); err != nil {
		return nil, UsageError{err}
	}
	options.ID = cmp.Or(options.ID, NewSessionID())
	slot := p.hold(options.ID)
	defer p.release(slot)
	if err := p.admit(slot); err != nil {
		return nil, err
	}
	defer p.locked(func() { slot.admitted-- })
	err = p.Use(options, func(s *Session) error {
		turn, err = s.Send(input)
		return err
	})
	return turn, err
}

// Use calls f with the session that options name, which stays open meanwhile. No limit applies.
func (p *servePool) Use(options SessionOptions, f func(*Session) error) error {
	options.ID = cmp.Or(options.ID, NewSessionID())
	slot := p.hold(options.ID)
	defer p.release(slot)
	slot.gate.Lock()
	s, err := p.open(slot, options)
	slot.users.Add(1)
	slot.gate.Unlock()
	defer slot.users.Add(-1)
	if err != nil {
		return err
	}
	return f(s)
}

// Live returns a session if it is in memory, or nil. It may be closed at any time once it is idle.
func (p *servePool) Live(id string) *Session {
	p.mu.Lock()
	defer p.mu.Unlock()
	if slot := p.slots[id]; slot != nil {
		return slot.session.Load()
	}
	return nil
}

// Cancel cancels a session's turn in flight, and reports whether there was one.
func (p *servePool) Cancel(id string) bool {
	s := p.Live(id)
	return s != nil && s.Cancel()
}

// Clear starts a conversation afresh. It does not wait for a turn, since the caller may be the one to bring its answers.
func (p *servePool) Clear(options SessionOptions) error {
	return p.Use(options, func(s *Session) error {
		if s.Pending() > 0 {
			return errors.New(p.agent.T("A turn is still running; stop it first."))
		}
		return s.Clear()
	})
}

// Close takes a session out of memory now, cancelling its turn.
func (p *servePool) Close(id string) {
	slot := p.hold(id)
	defer p.release(slot)
	slot.gate.Lock()
	defer slot.gate.Unlock()
	p.close(slot)
}

func (p *servePool) locked(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

func (p *servePool) hold(id string) *serveSlot {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.slots[id] == nil {
		p.slots[id] = &serveSlot{id: id}
	}
	p.slots[id].holders++
	return p.slots[id]
}

func (p *servePool) release(slot *serveSlot) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if slot.holders--; slot.holders == 0 && slot.session.Load() == nil {
		delete(p.slots, slot.id)
	}
}

func (p *servePool) admit(slot *serveSlot) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch load := slot.load(); {
	case p.stopping.Err() != nil:
		return errServeStopping
	case load > p.MaxQueue:
		return fmt.Errorf("%w: this session's queue is full (serve.max_queue is %d)", errServeBusy, p.MaxQueue)
	case load == 0 && len(p.slots) > p.MaxTurns && p.runningLocked() >= p.MaxTurns:
		return fmt.Errorf("%w: no more turns may run at once (serve.max_turns is %d)", errServeBusy, p.MaxTurns)
	}
	slot.admitted++
	return nil
}

func (p *servePool) runningLocked() (n int) {
	for _, slot := range p.slots {
		n += min(slot.load(), 1)
	}
	return n
}

// open gives a session to the channel that asks for it, unless it is at work for another. The gate is held.
func (p *servePool) open(slot *serveSlot, options SessionOptions) (*Session, error) {
	slot.used.Store(time.Now().UnixNano())
	if s := slot.session.Load(); s != nil && s.Route == options.Route {
		return s, nil
	} else if s != nil && !p.closeIdle(slot, p.parents()) {
		return nil, fmt.Errorf("%w: this session is at work for another channel", errServeBusy)
	}
	s, err := p.agent.Open(context.Background(), options)
	if err != nil {
		return nil, err
	}
	s.Listen(slot.watch)
	slot.session.Store(s)
	return s, nil
}

func (slot *serveSlot) watch(event Event) {
	slot.used.Store(event.Meta.At.UnixNano())
	switch event.Type {
	case EventQuestion:
		slot.questions.Add(1)
	case EventAnswered:
		slot.questions.Add(-1)
	}
}

func (p *servePool) close(slot *serveSlot) {
	if s := slot.session.Swap(nil); s != nil {
		if err := s.Close(); err != nil {
			p.agent.Warn("session %s: %v", s.ID, err)
		}
	}
}

// closeIdle is called with the gate held. It reports whether the session is now closed.
func (p *servePool) closeIdle(slot *serveSlot, parents map[*Session]bool) bool {
	s := slot.session.Load()
	idle := s == nil || slot.users.Load() == 0 && s.Pending() == 0 && slot.questions.Load() <= 0 && !parents[s]
	if idle {
		p.close(slot)
	}
	return idle
}

// parents returns the sessions that have a subagent at work.
func (p *servePool) parents() map[*Session]bool {
	p.agent.mu.Lock()
	defer p.agent.mu.Unlock()
	parents := map[*Session]bool{}
	for s := range p.agent.open {
		if s.Parent != nil && s.Pending() > 0 {
			parents[s.Root()] = true
		}
	}
	return parents
}

// oldestFirst returns the slots, the longest unused first.
func (p *servePool) oldestFirst() (slots []*serveSlot) {
	p.locked(func() { slots = slices.Collect(maps.Values(p.slots)) })
	sortBy(slots, func(a, b *serveSlot) int { return cmp.Compare(a.used.Load(), b.used.Load()) })
	return slots
}

func (p *servePool) evictIdle(ctx context.Context) error {
	idle := seconds(p.IdleSeconds)
	for sleep(ctx, min(idle/2, time.Second)) {
		slots, parents := p.oldestFirst(), p.parents()
		excess := len(slots) - p.MaxTurns - serveSpareSessions
		for _, old := range slots {
			if excess <= 0 && time.Since(time.Unix(0, old.used.Load())) < idle {
				break
			}
			slot := p.hold(old.id)
			slot.gate.Lock()
			if p.closeIdle(slot, parents) {
				excess--
			}
			slot.gate.Unlock()
			p.release(slot)
		}
	}
	return nil
}

// drain waits for the turns that were accepted, as long as it may, and closes every session.
func (p *servePool) drain() {
	ctx, cancel := context.WithTimeout(context.Background(), seconds(p.DrainSeconds))
	defer cancel()
	running := func() (n int) {
		p.locked(func() { n = p.runningLocked() })
		return n + len(p.parents())
	}
	if running() > 0 {
		p.agent.Warn("Stopping: waiting up to %v for the turns in flight. A second signal stops at once.", seconds(p.DrainSeconds))
	}
	for running() > 0 && sleep(ctx, 10*time.Millisecond) {
	}
	var closing sync.WaitGroup
	for _, slot := range p.oldestFirst() {
		closing.Go(func() { p.Close(slot.id) })
	}
	closing.Wait()
}
