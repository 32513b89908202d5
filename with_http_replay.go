// From a journal back to its events, including the turns that no stream saw.

package main

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
)

// An httpReplay makes a log of a journal. What it adds depends only on what stands before, so a
// journal that has grown gives the same events at the same indexes.
type httpReplay struct {
	httpLog
	turn      string            // the one whose events have not ended
	working   bool              // no session.waiting has followed the last turn
	retelling bool              // a turn that no stream saw has not ended
	last      Entry             // the head and the time of the last event
	questions map[string]bool   // those not answered
	unshown   []Entry           // messages that no event has followed
	calls     map[string]string // the tool of each call
}

// replayHTTPLog is told when the session is being opened, since then no one else can be in the middle of a turn.
func replayHTTPLog(entries []Entry, opening bool) httpLog {
	r := httpReplay{questions: map[string]bool{}, calls: map[string]string{}}
	for _, entry := range entries {
		var records []httpRecord
		if entry.Type == EntryMessage {
			r.unshown = append(r.unshown, entry)
		} else if entry.Type == entryHTTPEvents && json.Unmarshal(entry.Data, &records) == nil {
			for _, record := range records {
				r.take(record)
			}
		}
	}
	r.catchUp(opening)
	return r.httpLog
}

func (r *httpReplay) take(record httpRecord) {
	if record.Type == EventSessionStarted {
		r.catchUp(true)
	}
	var data EventData
	switch record.Type {
	case EventTurnStarted:
		json.Unmarshal(record.Data, &data)
		r.turn, r.working = data.TurnID, true
	case EventTurnCompleted, EventTurnFailed:
		r.turn = ""
	case EventSessionWaiting:
		r.working = false
	case EventQuestion, EventAnswered:
		json.Unmarshal(record.Data, &data)
		for _, question := range data.Requests {
			r.questions[question.ID] = true
		}
		delete(r.questions, cmp.Or(data.Answer, new(Answer)).ID)
	}
	record.Index = max(record.Index, r.next)
	r.records, r.next, r.unshown = append(r.records, record), record.end(), nil
	r.last = Entry{ID: record.Head, At: record.At}
}

// catchUp ends what a crash left open, and adds what was said while no stream was kept, as in the REPL.
func (r *httpReplay) catchUp(opening bool) {
	if r.turn != "" {
		r.next += httpMaxUnsaved
	}
	for _, id := range slices.Sorted(maps.Keys(r.questions)) {
		r.invent(EventAnswered, EventData{Answer: &Answer{ID: id}})
	}
	if r.turn != "" {
		r.interrupt()
	} else if r.working {
		r.invent(EventSessionWaiting, EventData{})
	}
	for _, entry := range r.unshown {
		r.retell(entry)
	}
	if opening && r.retelling {
		r.interrupt()
	}
	r.working, r.unshown, r.questions = false, nil, map[string]bool{}
}

func (r *httpReplay) invent(kind string, data EventData) {
	event := Event{Type: kind, Data: data}
	event.Meta.At = r.last.At
	r.add(event, r.last.ID, 0)
}

func (r *httpReplay) interrupt() {
	r.invent(EventTurnFailed, EventData{TurnID: r.turn, Code: "interrupted", Message: "the turn was interrupted before it had an answer"})
	r.invent(EventSessionWaiting, EventData{})
	r.turn, r.retelling = "", false
}

func (r *httpReplay) retell(entry Entry) {
	m := entry.Message
	begins := m.Role == RoleUser && m.Source != SourceAgent && !m.Joined
	standIn := m.Source == SourceAgent && m.Text == "(interrupted)"
	if r.retelling && (begins || standIn) {
		r.interrupt()
	}
	if begins {
		r.last, r.retelling = Entry{ID: entry.Parent, At: entry.At}, true
		r.invent(EventTurnStarted, EventData{})
	}
	switch r.last = entry; {
	case m.Role == RoleUser && m.Source != SourceAgent:
		r.invent(EventReceived, EventData{Message: m.Text, Source: m.Source})
	case m.Role == RoleTool:
		result := &ActionResult{Kind: "tool-result", CallID: m.CallID, ToolName: r.calls[m.CallID], Output: clip(m.Text, maxEventOutput, ""), IsError: m.Failed}
		r.invent(EventResult, EventData{Status: map[bool]string{false: "completed", true: "failed"}[m.Failed], Result: result})
	case m.Role == RoleAssistant && len(m.Calls) > 0:
		r.invent(EventMessage, EventData{Message: m.Text, FinishReason: "tool-calls"})
		for _, call := range m.Calls {
			r.calls[call.ID] = call.Name
			r.invent(EventActions, EventData{Actions: []Action{{Kind: "tool-call", CallID: call.ID, ToolName: call.Name, Input: call.Args}}})
		}
	case m.Role == RoleAssistant && !standIn:
		r.invent(EventMessage, EventData{Message: m.Text, FinishReason: "stop"})
		if r.retelling {
			r.invent(EventTurnCompleted, EventData{Message: m.Text, FinishReason: "stop"})
			r.invent(EventSessionWaiting, EventData{})
		}
		r.retelling = false
	}
}
