// The client for /chat/completions: it encodes a request, posts it and hands the body to the decoder.

package main

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
)

// A ChatClient is the Backend for OpenAI-compatible servers.
type ChatClient struct {
	endpoint *Endpoint
	negotiator
}

// NewChatClient returns a client that starts with the plainest dialect and learns from refusals.
func NewChatClient(endpoint *Endpoint) *ChatClient { return &ChatClient{endpoint: endpoint} }

// Complete asks for one reply. When the server refuses something optional, it asks again without it.
func (c *ChatClient) Complete(ctx context.Context, request *Request, stream func(Delta)) (*Reply, error) {
	return c.negotiate(c.params(request), stream, func(d dialect, params map[string]any) (*Reply, error) {
		response, err := c.endpoint.Post(ctx, "/chat/completions", c.encode(request, params, d)...)
		if err != nil {
			return nil, err
		}
		defer response.Close()
		return decodeChat(response, c.endpoint.Origin(), stream)
	})
}

// params returns the optional top-level fields. By default there is only the request for usage.
func (c *ChatClient) params(request *Request) map[string]any {
	params := map[string]any{}
	if c.endpoint.Streams() {
		params["stream_options"] = map[string]any{"include_usage": true}
	}
	maps.Copy(params, c.endpoint.Params)
	maps.Copy(params, request.Params)
	return params
}

// encode returns the body in pieces, so that the history is not copied for each request.
func (c *ChatClient) encode(request *Request, params map[string]any, d dialect) [][]byte {
	fields := maps.Clone(params)
	fields["model"], fields["stream"] = c.endpoint.Model, c.endpoint.Streams()
	if len(request.Tools) > 0 {
		var tools []any
		for _, spec := range request.Tools {
			tools = append(tools, map[string]any{"type": "function", "function": spec})
		}
		fields["tools"] = tools
	}
	// Reasoning matters to a server only between tool calls; elsewhere it is wasted or refused.
	encoder := chatEncoder{dialect: d, origin: c.endpoint.Origin(), echo: len(request.Tools) > 0 && !d.noEcho}
	first, rest := &Message{Role: "system", Text: request.System}, request.Messages
	if (d.noSystem || request.System == "") && len(rest) > 0 {
		first = &Message{Role: RoleUser, Text: joinParagraphs(request.System, rest[0].Text), Images: rest[0].Images}
		rest = rest[1:]
	}
	head := encodeJSON(fields)
	head = append(append(head[:len(head)-1], `,"messages":[`...), encoder.message(first)...)
	history := request.Prefix.Encode(fmt.Sprint(encoder), rest, func(m *Message) []byte {
		return append([]byte{','}, encoder.message(m)...)
	})
	return [][]byte{head, history, []byte("]}")}
}

type chatEncoder struct {
	dialect
	origin string
	echo   bool
}

func (e chatEncoder) message(m *Message) []byte {
	wire := map[string]any{"role": m.Role, "content": chatContent(m)}
	own := e.echo && m.Echo != nil && m.Echo.Origin == e.origin
	if e.echo && e.needsReasoning && m.Role == RoleAssistant {
		wire["reasoning_content"] = " "
	}
	if own {
		for name, value := range m.Echo.Fields {
			if !e.refused[name] {
				wire[name] = value
			}
		}
	}
	if m.Role == RoleTool {
		wire["tool_call_id"] = e.callID(m.CallID)
	}
	var calls []any
	for _, call := range m.Calls {
		calls = append(calls, e.call(call, own))
		wire["tool_calls"] = calls
	}
	return encodeJSON(wire)
}

func (e chatEncoder) call(call ToolCall, own bool) any {
	wire := map[string]any{
		"id": e.callID(call.ID), "type": "function",
		"function": map[string]string{"name": cmp.Or(call.Name, "unnamed"), "arguments": string(call.Args)},
	}
	if own && call.Extra != nil && !e.refused["extra_content"] {
		wire["extra_content"] = call.Extra
	} else if e.needsSignature {
		wire["extra_content"] = map[string]any{"google": map[string]string{"thought_signature": "skip_thought_signature_validator"}}
	}
	return wire
}

// chatContent is a plain string wherever it can be: Ollama makes a message of each part of a list.
func chatContent(m *Message) any {
	if len(m.Images) == 0 {
		return m.Text
	}
	parts := []any{map[string]string{"type": "text", "text": m.Text}}
	for _, image := range m.Images {
		parts = append(parts, map[string]any{"type": "image_url", "image_url": map[string]string{"url": image.DataURL()}})
	}
	return parts
}

// DataURL returns the picture as a data: URL.
func (i Image) DataURL() string {
	return "data:" + i.MediaType + ";base64," + base64.StdEncoding.EncodeToString(i.Data)
}
