// The transcript: any history, however it was edited or cut, as messages that the strictest template accepts.

package main

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
)

// A transcript is built a message at a time, so that a round costs only what it adds.
type transcript struct {
	native bool // calls may go as tool_calls, and not as text
	blind  bool // pictures are left out

	source  []*Message
	wire    []*Message
	tokens  int
	waiting []ToolCall // the last reply's calls that have no result yet
	asCalls bool       // that reply went with tool_calls
	later   []*Message // what must wait until those results are in
}

// update returns the messages to send for a history. See Request for what holds of them.
func (t *transcript) update(history []*Message) []*Message {
	if sharedPrefix(t.source, history) < len(t.source) {
		*t = transcript{native: t.native, blind: t.blind}
	}
	for _, m := range history[len(t.source):] {
		t.add(m)
	}
	t.source = history
	whole := *t
	whole.wire, whole.later = slices.Clone(t.wire), slices.Clone(t.later)
	if whole.settle(); whole.lastRole() == RoleAssistant || whole.wire == nil {
		whole.push(&Message{Role: RoleUser, Text: "Go on."})
	}
	return whole.wire
}

func (t *transcript) add(m *Message) {
	text, images := joinParagraphs(m.Text, m.Note), m.Images
	if t.blind && images != nil {
		text, images = joinParagraphs(text, "(a picture was left out)"), nil
	}
	i := slices.IndexFunc(t.waiting, func(call ToolCall) bool { return call.ID == m.CallID })
	switch {
	case m.Role == RoleAssistant:
		t.settle()
		t.addReply(m)
	case m.Role == RoleTool && i >= 0:
		call := t.waiting[i]
		t.waiting = slices.Delete(slices.Clone(t.waiting), i, i+1)
		t.addResult(call, text, images, m.Failed)
	case m.Role == RoleUser && m.Source != "" && m.Source != SourceAgent:
		text = "[" + m.Source + "] " + text
		fallthrough
	default: // a user's message, or a result whose call was summarised away
		t.later = append(t.later, &Message{Role: RoleUser, Text: cmp.Or(text, "(empty)"), Images: images})
	}
	if len(t.waiting) == 0 {
		t.settle()
	}
}

func (t *transcript) addReply(m *Message) {
	t.waiting = m.Calls
	t.asCalls = t.native && len(m.Calls) > 0 && !slices.ContainsFunc(m.Calls, func(call ToolCall) bool { return call.Inline })
	if t.asCalls {
		t.push(m)
	} else if text := strings.TrimSpace(m.Text + spellCalls(m.Calls)); len(m.Calls) == 0 || text == m.Text {
		t.push(&Message{Role: RoleAssistant, Text: cmp.Or(text, "(nothing)"), Echo: m.Echo})
	} else {
		t.push(&Message{Role: RoleAssistant, Text: cmp.Or(text, "(nothing)")})
	}
}

func (t *transcript) addResult(call ToolCall, text string, images []Image, failed bool) {
	text = cmp.Or(text, "(empty)")
	if !t.asCalls {
		t.push(&Message{Role: RoleUser, Text: resultHeading(call) + ":\n" + text, Images: images})
		return
	}
	t.push(&Message{Role: RoleTool, CallID: call.ID, Text: text, Failed: failed})
	if images != nil { // a tool message cannot hold them
		t.later = append(t.later, &Message{Role: RoleUser, Text: "Pictures from " + call.Name + ":", Images: images})
	}
}

// settle answers the calls that are still waiting, and then adds what waited for them.
func (t *transcript) settle() {
	for _, call := range t.waiting {
		t.addResult(call, "(no result)", nil, true)
	}
	for _, m := range t.later {
		t.push(m)
	}
	t.waiting, t.later = nil, nil
}

// push adds a message, joining it to a neighbour of its role or parting it from one that it may not follow.
func (t *transcript) push(m *Message) {
	t.tokens += m.tokens()
	switch last := t.lastRole(); {
	case last == m.Role && m.Role != RoleTool:
		joined, previous := *m, t.wire[len(t.wire)-1]
		joined.Text, joined.Images = joinParagraphs(previous.Text, m.Text), slices.Concat(previous.Images, m.Images)
		t.wire[len(t.wire)-1] = &joined
		return
	case last == "" && m.Role == RoleAssistant:
		t.wire = append(t.wire, &Message{Role: RoleUser, Text: "Hello."})
	case last == RoleTool && m.Role == RoleUser: // Mistral: "Unexpected role 'user' after role 'tool'"
		t.wire = append(t.wire, &Message{Role: RoleAssistant, Text: "Noted."})
	}
	t.wire = append(t.wire, m)
}

func (t *transcript) lastRole() string {
	if len(t.wire) == 0 {
		return ""
	}
	return t.wire[len(t.wire)-1].Role
}

// resultHeading names a call well enough to tell its result from its neighbours'.
func resultHeading(call ToolCall) string {
	if call.Name == "run" && call.Problem == "" {
		return "Output of your code" // under "Result of run", a small model takes printed text for a command that ran
	}
	var args struct{ Key, Name string }
	json.Unmarshal(call.Args, &args)
	return "Result of " + oneLine(cmp.Or(call.Name, "your action")+" "+cmp.Or(args.Key, args.Name), 80)
}

// spellCalls writes the calls that were not made inline as if they had been.
func spellCalls(calls []ToolCall) (text string) {
	for _, call := range calls {
		var args struct{ Code string }
		if call.Inline {
			continue
		} else if json.Unmarshal(call.Args, &args); call.Name == "run" && args.Code != "" {
			text += "\n```run\n" + args.Code + "\n```"
		} else {
			text += "\n```tool " + call.Name + "\n" + string(call.Args) + "\n```"
		}
	}
	return text
}
