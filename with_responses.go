// The back end for OpenAI's Responses API: "llm": {"backend": "responses"}.
// OpenAI's newest models take tools only here. The server is asked to store nothing, so each request is whole.

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

func init() {
	register(Addon{Name: "responses", Backends: map[string]func(*Agent, *Model) (Backend, error){
		"responses": func(_ *Agent, m *Model) (Backend, error) {
			m.URL.Path, m.Probe = strings.TrimSuffix(m.URL.Path, "/responses"), m.Window
			return &responsesClient{endpoint: m.Endpoint}, nil
		},
	}})
}

type responsesClient struct {
	endpoint *Endpoint
	negotiator
}

func (c *responsesClient) Complete(ctx context.Context, request *Request, stream func(Delta)) (*Reply, error) {
	return c.negotiate(c.params(request), stream, func(d dialect, params map[string]any) (*Reply, error) {
		response, err := c.endpoint.Post(ctx, "/responses", c.encode(request, params, d)...)
		if err != nil {
			return nil, err
		}
		defer response.Close()
		decoder := new(responsesDecoder)
		reply, err := decoder.read(response, stream, decoder.add)
		if err == nil && len(request.Tools) > 0 {
			reply.Echo = &Echo{Origin: c.endpoint.Origin(), Fields: map[string]json.RawMessage{"items": encodeJSON(decoder.layout)}}
		}
		return reply, err
	})
}

// params also takes the names that chat completions use, so that a change of back end needs no other.
func (c *responsesClient) params(request *Request) map[string]any {
	params := map[string]any{"store": false}
	if len(request.Tools) > 0 {
		params["include"] = []string{"reasoning.encrypted_content"}
	}
	for _, given := range []map[string]any{c.endpoint.Params, request.Params} {
		for _, name := range slices.Sorted(maps.Keys(given)) { // which has reasoning before reasoning_effort
			switch value := given[name]; name {
			case "max_tokens", "max_completion_tokens":
				params["max_output_tokens"] = value
			case "reasoning_effort":
				others, _ := params["reasoning"].(map[string]any)
				reasoning := map[string]any{}
				maps.Copy(reasoning, others)
				params["reasoning"], reasoning["effort"] = reasoning, value
			default:
				params[name] = value
			}
		}
	}
	return params
}

func (c *responsesClient) encode(request *Request, params map[string]any, d dialect) [][]byte {
	fields := maps.Clone(params)
	fields["model"], fields["stream"] = c.endpoint.Model, c.endpoint.Streams()
	if request.System != "" {
		fields["instructions"] = request.System
	}
	var tools []any
	for _, spec := range request.Tools { // strict would refuse every schema that has an optional argument
		tools = append(tools, map[string]any{"type": "function", "name": spec.Name, "description": spec.Description, "parameters": spec.Parameters, "strict": false})
		fields["tools"] = tools
	}
	head := encodeJSON(fields)
	encoder := responsesEncoder{dialect: d, origin: c.endpoint.Origin(), echo: len(tools) > 0 && !d.noEcho}
	input := request.Prefix.Encode(fmt.Sprint("responses", encoder), request.Messages, func(m *Message) []byte {
		list := encodeJSON(encoder.items(m))
		return append([]byte{','}, list[1:len(list)-1]...)
	})
	return [][]byte{append(head[:len(head)-1], `,"input":[`...), input[1:], []byte("]}")}
}

type responsesEncoder struct {
	dialect
	origin string
	echo   bool
}

func (e responsesEncoder) items(m *Message) (items []map[string]any) {
	switch m.Role {
	case RoleTool:
		return []map[string]any{{"type": "function_call_output", "call_id": e.id(m.CallID), "output": m.Text}}
	case RoleUser:
		return []map[string]any{{"type": "message", "role": RoleUser, "content": responsesContent(m)}}
	}
	calls := m.Calls
	for _, item := range e.layout(m) {
		switch item["type"] {
		case "function_call":
			item["call_id"], item["name"], item["arguments"] = e.id(calls[0].ID), cmp.Or(calls[0].Name, "unnamed"), string(calls[0].Args)
			calls = calls[1:]
		case "message":
			if item["role"], item["content"] = RoleAssistant, m.Text; item["id"] != nil { // with its id, it goes as it came
				item["status"], item["content"] = "completed", []any{map[string]any{"type": "output_text", "text": m.Text, "annotations": []any{}}}
			}
		}
		items = append(items, item)
	}
	return items
}

// layout returns a reply's items without their text and calls. Those that came with it are used only if it
// still has their shape: a reasoning item is refused "without its required following item".
func (e responsesEncoder) layout(m *Message) []map[string]any {
	var plain, own []map[string]any
	if m.Text != "" || len(m.Calls) == 0 {
		plain = append(plain, map[string]any{"type": "message"})
	}
	for range m.Calls {
		plain = append(plain, map[string]any{"type": "function_call"})
	}
	if !e.echo || m.Echo == nil || m.Echo.Origin != e.origin || json.Unmarshal(m.Echo.Fields["items"], &own) != nil {
		return plain
	}
	count := map[string]int{}
	for _, item := range own {
		count[fmt.Sprint(item["type"])]++
	}
	if count["function_call"] != len(m.Calls) || count["message"] != len(plain)-len(m.Calls) || own[len(own)-1]["type"] == "reasoning" {
		return plain
	}
	if count["reasoning"] == 0 { // an id stands for the reasoning before it, which the server did not store
		for _, item := range own {
			delete(item, "id")
		}
	}
	return own
}

// id replaces one from another provider that is too long for this one.
func (e responsesEncoder) id(id string) string { return dialect{shortIDs: len(id) > 64}.callID(id) }

func responsesContent(m *Message) any {
	if len(m.Images) == 0 {
		return m.Text
	}
	parts := []any{map[string]string{"type": "input_text", "text": m.Text}}
	for _, image := range m.Images {
		parts = append(parts, map[string]string{"type": "input_image", "image_url": image.DataURL(), "detail": "auto"})
	}
	return parts
}
