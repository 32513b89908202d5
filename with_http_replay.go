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
	turn      string            // the one that has not ended
	questions map[string]bool   // those not answered
	unshown   []Entry           // messages that no event has followed
	calls     map[string]string // the tool of each call
}

func replayHTTPLog(entries []Entry) httpLog {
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
	r.catchUp()
	return r.httpLog
}

func (r *httpReplay) take(record httpRecord) {
	if record.Type == EventSessionStarted {
		r.catchUp()
	}
	var data EventData
	switch record.Type {
	case EventTurnStarted:
		json.Unmarshal(record.Data, &data)
		r.turn = data.TurnID
	case EventTurnCompleted, EventTurnFailed:
		r.turn = ""
	case EventQuestion, EventAnswered:
		json.Unmarshal(record.Data, &data)
		for _, question := range data.Requests {
			r.questions[question.ID] = true
		}
		delete(r.questions, cmp.Or(data.Answer, new(Answer)).ID)
	}
	record.Index = max(record.Index, r.next)
	r.records, r.next, r.unshown = append(r.records, record), record.end(), nil
}

// catchUp ends what a crash left open, and adds what was said while no stream was kept, as in the REPL.
func (r *httpReplay) catchUp() {
	var at Entry
	if n := len(r.records); n > 0 {
		at = Entry{ID: r.records[n-1].Head, At: r.records[n-1].At}
	}
	if r.turn != "" {
		r.next += httpMaxUnsaved
	}
	for _, id := range slices.Sorted(maps.Keys(r.questions)) {
		r.invent(at, EventAnswered, EventData{Answer: &Answer{ID: id}})
	}
	if r.turn != "" {
		r.invent(at, EventTurnFailed, EventData{TurnID: r.turn, Code: "interrupted", Message: "satchel stopped during this turn"})
		r.invent(at, EventSessionWaiting, EventData{})
	}
	for _, entry := range r.unshown {
		r.retell(entry)
	}
	r.turn, r.unshown, r.questions = "", nil, map[string]bool{}
}

func (r *httpReplay) invent(at Entry, kind string, data EventData) {
	event := Event{Type: kind, Data: data}
	event.Meta.At = at.At
	r.add(event, at.ID, 0)
}

func (r *httpReplay) retell(entry Entry) {
	switch m := entry.Message; {
	case m.Role == RoleUser && m.Source != SourceAgent:
		if !m.Joined {
			r.invent(Entry{ID: entry.Parent, At: entry.At}, EventTurnStarted, EventData{})
		}
		r.invent(entry, EventReceived, EventData{Message: m.Text, Source: m.Source})
	case m.Role == RoleTool:
		result := &ActionResult{Kind: "tool-result", CallID: m.CallID, ToolName: r.calls[m.CallID], Output: clip(m.Text, maxEventOutput, ""), IsError: m.Failed}
		r.invent(entry, EventResult, EventData{Status: map[bool]string{false: "completed", true: "failed"}[m.Failed], Result: result})
	case m.Role == RoleAssistant && len(m.Calls) > 0:
		r.invent(entry, EventMessage, EventData{Message: m.Text, FinishReason: "tool-calls"})
		for _, call := range m.Calls {
			r.calls[call.ID] = call.Name
			r.invent(entry, EventActions, EventData{Actions: []Action{{Kind: "tool-call", CallID: call.ID, ToolName: call.Name, Input: call.Args}}})
		}
	case m.Role == RoleAssistant:
		r.invent(entry, EventMessage, EventData{Message: m.Text, FinishReason: "stop"})
		r.invent(entry, EventTurnCompleted, EventData{Message: m.Text, FinishReason: "stop"})
		r.invent(entry, EventSessionWaiting, EventData{})
	}
}
