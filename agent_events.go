// Events: all that the loop has to say. The terminal, --json, HTTP and chat read the same ones.

package main

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"
)

// The types of event, with the fields of EventData that each one sets.
const (
	EventSessionStarted = "session.started"
	EventSessionWaiting = "session.waiting" // the queue is empty
	EventTurnStarted    = "turn.started"
	EventReceived       = "message.received"   // Message, Source
	EventStepStarted    = "step.started"       // a request is on its way
	EventText           = "message.appended"   // MessageDelta
	EventReasoning      = "reasoning.appended" // ReasoningDelta
	EventStepFailed     = "step.failed"        // Code, Message; what it streamed is void
	EventMessage        = "message.completed"  // Message, FinishReason
	EventStepCompleted  = "step.completed"     // FinishReason, Usage
	EventActions        = "actions.requested"  // Actions
	EventResult         = "action.result"      // Status, Result
	EventQuestion       = "input.requested"    // Requests
	EventAnswered       = "input.resolved"     // Answer
	EventSummarising    = "compaction.requested"
	EventSummarised     = "compaction.completed"
	EventNotice         = "notice"         // Message, for the user
	EventNotification   = "notification"   // Message, from the model to a person
	EventTurnCompleted  = "turn.completed" // Message is the answer; FinishReason, Usage, DurationMs
	EventTurnFailed     = "turn.failed"    // Code, Message, Usage, DurationMs
)

// An Event is something that happened in a session. Its text is untrusted, and holds no secrets.
type Event struct {
	Type string    `json:"type"`
	Data EventData `json:"data"`
	Meta struct {
		At      time.Time `json:"at"`
		Session string    `json:"sessionId"`
	} `json:"meta"`
}

// EventData has the fields of every type of event.
type EventData struct {
	TurnID         string        `json:"turnId,omitempty"`
	Message        string        `json:"message,omitempty"`
	MessageDelta   string        `json:"messageDelta,omitempty"`
	ReasoningDelta string        `json:"reasoningDelta,omitempty"`
	Source         string        `json:"source,omitempty"`
	Code           string        `json:"code,omitempty"`
	FinishReason   string        `json:"finishReason,omitempty"` // stop, tool-calls, length or max-rounds
	Usage          *Usage        `json:"usage,omitempty"`
	DurationMs     int64         `json:"durationMs,omitempty"`
	Actions        []Action      `json:"actions,omitempty"`
	Status         string        `json:"status,omitempty"` // completed, failed or rejected
	Result         *ActionResult `json:"result,omitempty"`
	Requests       []Question    `json:"requests,omitempty"`
	Answer         *Answer       `json:"answer,omitempty"`

	// Extra holds the fields of an add-on's own types of event. On the wire they stand beside the others.
	// The terminal shows the Message of such an event.
	Extra map[string]any `json:"-"`
}

// An Action is a call as events show it.
type Action struct {
	Kind     string          `json:"kind"`
	CallID   string          `json:"callId"`
	ToolName string          `json:"toolName"`
	Label    string          `json:"label,omitempty"`
	Input    json.RawMessage `json:"input"`
}

// An ActionResult is a Result as events show it.
type ActionResult struct {
	Kind     string   `json:"kind"`
	CallID   string   `json:"callId"`
	ToolName string   `json:"toolName"`
	Output   string   `json:"output"`
	IsError  bool     `json:"isError,omitempty"`
	Files    []string `json:"files,omitempty"`
	Hint     string   `json:"hint,omitempty"`
}

// Line returns the event as a line of JSON that is safe to print on a terminal.
func (e Event) Line() []byte {
	line := encodeJSON(e)
	if len(e.Data.Extra) > 0 {
		data := map[string]any{}
		decodeJSON(string(encodeJSON(e.Data)), &data)
		maps.Copy(data, e.Data.Extra)
		line = encodeJSON(map[string]any{"type": e.Type, "data": data, "meta": e.Meta})
	}
	return []byte(visibleText(string(line)) + "\n")
}

// Emit sends an event to the hooks, the listeners and the session's channel.
func (s *Session) Emit(kind string, data EventData) {
	s.mu.Lock()
	listeners := s.listeners
	if s.current != nil && data.TurnID == "" {
		data.TurnID = s.current.ID
	}
	s.mu.Unlock()
	for _, text := range []*string{&data.Message, &data.MessageDelta, &data.ReasoningDelta} {
		*text = s.Agent.Secrets.Redact(*text)
	}
	event := Event{Type: kind, Data: data}
	event.Meta.At, event.Meta.Session = time.Now().UTC(), s.ID
	for _, hooks := range s.Hooks {
		if hooks.Event != nil {
			hooks.Event(s, event)
		}
	}
	for _, listen := range listeners {
		(*listen)(event)
	}
	if s.Route.Channel != nil {
		s.Route.Channel.Show(s.Route.To, event)
	}
}

// Listen has f called with each event until stop is. Calls may come from several goroutines, and must not block.
func (s *Session) Listen(f func(Event)) (stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners = append(slices.Clip(s.listeners), &f)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.listeners = slices.DeleteFunc(slices.Clone(s.listeners), func(g *func(Event)) bool { return g == &f })
	}
}

// Notice tells the session's user something. The model does not see it.
func (s *Session) Notice(format string, args ...any) {
	s.Emit(EventNotice, EventData{Message: s.Agent.T(format, args...)})
}

func (s *Session) actionOf(call *Call) Action {
	action := Action{Kind: "tool-call", CallID: call.ID, ToolName: call.Name, Input: s.Agent.Secrets.RedactJSON(call.Args)}
	if tool := cmp.Or(call.Tool, s.Tool(call.Name)); tool != nil {
		action.Label = tool.Label
	}
	return action
}

// maxEventOutput keeps events small enough to hold for every open session.
const maxEventOutput = 32 << 10

func (s *Session) emitResult(call *Call, r Result) {
	status := "completed"
	if r.Rejected {
		status = "rejected"
	} else if r.Failed {
		status = "failed"
	}
	s.Emit(EventResult, EventData{Status: status, Result: &ActionResult{
		Kind: "tool-result", CallID: call.ID, ToolName: call.Name, Output: clip(r.Text, maxEventOutput, ""), IsError: r.Failed, Files: r.Files, Hint: r.Hint,
	}})
}
