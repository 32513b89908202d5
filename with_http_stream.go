// A session's events, numbered for good. They are kept as notes in its journal, so that a stream
// replays the same after eviction or a restart, and goes when the session is deleted.

package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"sort"
	"strings"
	"sync"
	"time"
)

const (
	entryHTTPEvents = "events"
	// Deltas are saved when any other event follows, or this many have gathered. A crash can lose
	// no more, so numbering skips as many after one, and no index is ever given to two events.
	httpMaxUnsaved = 1000
	httpBatchBytes = 2 << 10 // what net/http buffers; more would be held a thousand times over
)

// An httpRecord is one event, or a run of deltas of one type.
type httpRecord struct {
	Index int             `json:"index"` // of its first event
	Type  string          `json:"type"`
	At    time.Time       `json:"at"`
	Head  int             `json:"head"`
	Data  json.RawMessage `json:"data,omitempty"`

	Turn   string   `json:"turn,omitempty"`
	Deltas []string `json:"deltas,omitempty"`
}

func (r *httpRecord) end() int { return r.Index + max(len(r.Deltas), 1) }

// line returns the record's events from one index up to another, as one.
func (r *httpRecord) line(session string, from, to int) []byte {
	var data any = r.Data
	if r.Type == EventText {
		data = EventData{TurnID: r.Turn, MessageDelta: strings.Join(r.Deltas[from-r.Index:to-r.Index], "")}
	} else if r.Type == EventReasoning {
		data = EventData{TurnID: r.Turn, ReasoningDelta: strings.Join(r.Deltas[from-r.Index:to-r.Index], "")}
	}
	type meta struct {
		At      time.Time `json:"at"`
		Session string    `json:"sessionId"`
		Index   int       `json:"index"`
		Head    int       `json:"head"`
	}
	return []byte(visibleText(string(encodeJSON(struct {
		Type string `json:"type"`
		Data any    `json:"data"`
		Meta meta   `json:"meta"`
	}{r.Type, data, meta{r.At, session, to - 1, r.Head}}))) + "\n")
}

// An httpLog is the events of a session.
type httpLog struct {
	records []httpRecord
	next    int
}

// add numbers an event, and joins a delta to the last record unless that is among those already saved.
func (l *httpLog) add(event Event, head, saved int) {
	record := httpRecord{Index: l.next, Type: event.Type, At: event.Meta.At, Head: head}
	l.next++
	if event.Type == EventText || event.Type == EventReasoning {
		if n := len(l.records); n <= saved || l.records[n-1].Type != event.Type {
			record.Turn = event.Data.TurnID
			l.records = append(l.records, record)
		}
		last := &l.records[len(l.records)-1]
		last.Deltas = append(last.Deltas, event.Data.MessageDelta+event.Data.ReasoningDelta)
		return
	}
	var wire struct{ Data json.RawMessage }
	json.Unmarshal(event.Line(), &wire)
	record.Data = wire.Data
	l.records = append(l.records, record)
}

// An httpStream is a session's log while it has a writer or a reader.
type httpStream struct {
	id      string
	holders int // guarded by httpStreams

	mu sync.Mutex
	httpLog
	session *Session // nil unless this channel has it open
	saved   int      // how many records the journal has, or implies
	working bool
	deleted bool
	changed chan struct{} // made for the readers who wait
}

type httpBatch struct {
	lines            []byte
	next             int
	working, deleted bool
	changed          <-chan struct{}
}

// read returns some lines from an index on. With merge, the deltas that are there together become one.
func (s *httpStream) read(next int, merge bool) httpBatch {
	s.mu.Lock()
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	batch := httpBatch{next: next, working: s.working, deleted: s.deleted, changed: s.changed}
	first := sort.Search(len(s.records), func(i int) bool { return s.records[i].end() > next })
	records := slices.Clone(s.records[first:min(first+8, len(s.records))]) // to be encoded without the lock
	s.mu.Unlock()
	for _, record := range records {
		for batch.next < record.end() && len(batch.lines) < httpBatchBytes {
			from := max(batch.next, record.Index)
			if batch.next = from + 1; merge {
				batch.next = record.end()
			}
			batch.lines = append(batch.lines, record.line(s.id, from, batch.next)...)
		}
	}
	return batch
}

// change calls f with the lock held, and wakes the readers.
func (s *httpStream) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f(); s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

func (s *httpStream) record(event Event) {
	s.change(func() {
		if s.session == nil {
			return
		}
		s.add(event, s.session.History.Head(), s.saved)
		s.working = event.Type == EventTurnStarted || s.working && event.Type != EventSessionWaiting
		if s.records[len(s.records)-1].Deltas == nil || s.next-s.records[s.saved].Index >= httpMaxUnsaved {
			s.save()
		}
	})
}

// save leaves a failure to be reported by the turn, whose own writes fail too, and tries again with the next event.
func (s *httpStream) save() {
	for i, record := range s.records[s.saved:] {
		whole := strings.Join(record.Deltas, "")
		if redacted := s.session.Agent.Secrets.Redact(whole); redacted != whole { // a secret that came in pieces
			s.records[s.saved+i].Deltas = append(make([]string, len(record.Deltas)-1), redacted)
		}
	}
	if s.session.History.Note(entryHTTPEvents, s.records[s.saved:]) == nil {
		s.saved = len(s.records)
	}
}

// httpStreams holds the streams that are in use.
type httpStreams struct {
	store SessionStore
	mu    sync.Mutex
	byID  map[string]*httpStream
}

func (all *httpStreams) find(id string) *httpStream {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.byID[id]
}

// hold returns a stream that is up to date with its journal, and stays in memory until release.
// A writer, if given, is the session whose events go to it from now on.
func (all *httpStreams) hold(id string, writer *Session) (s *httpStream, err error) {
	all.mu.Lock()
	s = cmp.Or(all.byID[id], &httpStream{id: id})
	all.byID[id] = s
	s.holders++
	all.mu.Unlock()
	s.change(func() {
		if s.session != nil {
			return
		}
		var entries []Entry
		if entries, err = all.store.Read(id); err == nil || errors.Is(err, fs.ErrNotExist) {
			s.httpLog, err = replayHTTPLog(entries, writer != nil), nil
			s.saved, s.session = len(s.records), writer
		}
	})
	if err != nil {
		all.release(s)
	}
	return s, err
}

func (all *httpStreams) release(s *httpStream) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if s.holders--; s.holders == 0 && all.byID[s.id] == s {
		delete(all.byID, s.id)
	}
}

// attach has a session's events go to its stream until it closes.
func (all *httpStreams) attach(session *Session) error {
	s, err := all.hold(session.ID, session)
	if err != nil {
		return err
	}
	session.AddHooks(Hooks{SessionEnd: func(*Session) {
		s.change(func() { s.session, s.working = nil, false })
		all.release(s)
	}})
	return nil
}

// watch lets readers follow, a reply at a time, a session that works for another channel.
func (all *httpStreams) watch(session *Session, event Event) {
	if (event.Type == EventMessage || event.Type == EventSessionWaiting) && all.find(session.ID) != nil {
		if s, err := all.hold(session.ID, nil); err == nil {
			all.release(s)
		}
	}
}

// forget ends the streams of a session that was deleted.
func (all *httpStreams) forget(id string) {
	all.mu.Lock()
	s := all.byID[id]
	delete(all.byID, id)
	all.mu.Unlock()
	if s != nil {
		s.change(func() { s.deleted = true })
	}
}
