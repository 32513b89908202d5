// Putting native tool calls together from their fragments.

package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
)

type chatCallDelta struct {
	Index    *int
	ID       string
	Function struct {
		Name      string
		Arguments json.RawMessage // a piece of JSON in a string, or a whole object
	}
	Extra json.RawMessage `json:"extra_content"` // Gemini's thought signature
}

type partialCall struct {
	index    *int
	id, name string
	args     []byte
	extra    json.RawMessage
}

// complete looks at the end first: where each fragment repeats the name, this is asked for each.
func (c *partialCall) complete() bool {
	return bytes.HasSuffix(bytes.TrimSpace(c.args), []byte("}")) && json.Valid(c.args)
}

type chatCalls struct {
	list []*partialCall
	size int
}

// add takes a fragment, or a whole call from a body that was not streamed. Blanks never overwrite.
func (c *chatCalls) add(delta chatCallDelta, whole bool) {
	call := c.continuedBy(delta)
	if call == nil || whole {
		call = &partialCall{index: delta.Index}
		c.list = append(c.list, call)
	}
	call.id, call.name = cmp.Or(call.id, delta.ID), cmp.Or(call.name, delta.Function.Name)
	var piece string
	if json.Unmarshal(delta.Function.Arguments, &piece) != nil {
		piece = string(delta.Function.Arguments)
	}
	if string(call.args) == "{}" && piece != "" { // a placeholder that came with the name
		call.args = nil
	}
	call.args = append(call.args, piece...)
	if len(delta.Extra) > len("null") {
		call.extra = delta.Extra
	}
	c.size += len(piece) + 64
}

// continuedBy finds the call that a fragment belongs to. The index alone will not do:
// Gemini omits it, and some gateways number every call 0.
func (c *chatCalls) continuedBy(delta chatCallDelta) *partialCall {
	for _, call := range slices.Backward(c.list) {
		if delta.Index != nil && call.index != nil && *delta.Index != *call.index {
			continue
		}
		named := delta.Function.Name != "" && call.name != ""
		if delta.ID != "" && call.id != "" && delta.ID != call.id {
			if named {
				continue
			}
			if i := slices.IndexFunc(c.list, func(c *partialCall) bool { return c.id == delta.ID }); i >= 0 {
				return c.list[i]
			}
		}
		opens := delta.ID != "" && delta.ID != call.id || named && (delta.Function.Name != call.name || len(delta.Function.Arguments) > len(`""`))
		if opens && call.complete() || named && delta.Function.Name != call.name {
			if call.id != "" || named {
				return nil
			}
		}
		return call
	}
	return nil
}

func (c *chatCalls) whole(cut bool) (calls []ToolCall) {
	for i, partial := range c.list {
		call := newToolCall(partial.id, partial.name, string(partial.args))
		call.Extra = partial.extra
		if cut && i == len(c.list)-1 && !json.Valid(partial.args) {
			call.Problem = "The reply was cut off inside this call, so it did not run. Send a shorter one."
		}
		calls = append(calls, call)
	}
	return calls
}
