// A request in the form of the Messages API.

package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"strings"
)

type anthropicEncoder struct {
	dialect
	endpoint *Endpoint
	request  *Request
	digests  func() []string
}

// body marks two places for the cache: the prompt, which sessions share, and the end, where the next request reads on.
// The marks go on blocks, since gateways that refuse a top-level cache_control accept those.
func (e anthropicEncoder) body(params map[string]any, limit int) [][]byte {
	fields, cache := maps.Clone(params), params["cache_control"]
	delete(fields, "cache_control")
	fields["model"], fields["stream"], fields["max_tokens"] = e.endpoint.Model, e.endpoint.Streams(), limit
	if e.request.System != "" {
		fields["system"] = anthropicMarked(anthropicContent(&Message{Text: e.request.System}), cache)
	}
	var tools []any
	for _, spec := range e.request.Tools {
		tools = append(tools, map[string]any{"name": spec.Name, "description": spec.Description, "input_schema": spec.Parameters})
		fields["tools"] = tools
	}
	head := encodeJSON(fields)
	messages, at := e.request.Messages, 0
	last := len(messages) - 1
	opening := anthropicDigests(&Request{System: e.request.System, Tools: e.request.Tools})
	history := e.request.Prefix.Encode(fmt.Sprint("anthropic", e.dialect, e.endpoint.Origin(), opening), messages[:last], func(m *Message) []byte {
		for messages[at] != m {
			at++
		}
		return e.message(at, nil)
	})
	return [][]byte{append(head[:len(head)-1], `,"messages":[`...), history, e.message(last, cache), []byte("]}]}")}
}

// message leaves its list of blocks open, because the results of one reply must share a message.
func (e anthropicEncoder) message(at int, cache any) []byte {
	m := e.request.Messages[at]
	role, blocks := RoleUser, anthropicContent(m)
	switch m.Role {
	case RoleAssistant:
		role, blocks = RoleAssistant, e.reply(at)
	case RoleTool:
		blocks = []map[string]any{{"type": "tool_result", "tool_use_id": e.id(m.CallID), "content": m.Text, "is_error": m.Failed}}
	}
	if blocks == nil {
		blocks = anthropicContent(&Message{Text: "(empty)"})
	}
	joint := `{"role":"` + role + `","content":[`
	if at > 0 && m.Role == RoleTool && e.request.Messages[at-1].Role == RoleTool {
		joint = ","
	} else if at > 0 {
		joint = "]}," + joint
	}
	list := encodeJSON(anthropicMarked(blocks, cache))
	return append([]byte(joint), list[1:len(list)-1]...)
}

// reply puts a reply's text and calls back among its thinking blocks, in the order in which they came.
func (e anthropicEncoder) reply(at int) (blocks []map[string]any) {
	m := e.request.Messages[at]
	text, calls := anthropicContent(m), []map[string]any{}
	for _, call := range m.Calls {
		calls = append(calls, map[string]any{"type": "tool_use", "id": e.id(call.ID), "name": cmp.Or(call.Name, "unnamed"), "input": call.Args})
	}
	for _, block := range e.layout(at) {
		switch block["type"] {
		case "text":
			blocks, text = append(blocks, text...), nil
		case "tool_use":
			n := min(1, len(calls))
			blocks, calls = append(blocks, calls[:n]...), calls[n:]
		default:
			blocks = append(blocks, block)
		}
	}
	return append(append(blocks, text...), calls...)
}

// layout returns a reply's thinking blocks, unless what came before them has changed since:
// "The block is bound to a different conversation".
func (e anthropicEncoder) layout(at int) (blocks []map[string]any) {
	echo := e.request.Messages[at].Echo
	if !e.noEcho && echo != nil && echo.Origin == e.endpoint.Origin() && string(echo.Fields["after"]) == `"`+e.digests()[at]+`"` {
		json.Unmarshal(echo.Fields["blocks"], &blocks)
	}
	return blocks
}

var anthropicID = pattern(`^[\w-]{1,64}$`)

// id replaces an id that another model made, such as "functions.run:0".
func (e anthropicEncoder) id(id string) string {
	return dialect{shortIDs: !anthropicID().MatchString(id)}.callID(id)
}

// anthropicContent returns the pictures and the text of a message. A blank text block would be refused.
func anthropicContent(m *Message) (blocks []map[string]any) {
	for _, image := range m.Images {
		blocks = append(blocks, map[string]any{"type": "image", "source": map[string]any{"type": "base64", "media_type": image.MediaType, "data": image.Data}})
	}
	if strings.TrimSpace(m.Text) != "" {
		blocks = append(blocks, map[string]any{"type": "text", "text": m.Text})
	}
	return blocks
}

func anthropicMarked(blocks []map[string]any, cache any) []map[string]any {
	if cache != nil && len(blocks) > 0 {
		blocks[len(blocks)-1]["cache_control"] = cache
	}
	return blocks
}
