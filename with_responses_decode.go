// A reply of the Responses API, streamed or whole.

package main

import (
	"cmp"
	"strings"
)

// A responsesEvent is an event of a stream. A whole body fills the embedded fields.
type responsesEvent struct {
	responsesBody
	Type, Delta string
	Item        responsesItem
	Response    responsesBody
}

type responsesBody struct {
	Status string
	Output []responsesItem
	Error  any
	Usage  struct {
		Input   int `json:"input_tokens"`
		Output  int `json:"output_tokens"`
		Details struct {
			Cached int `json:"cached_tokens"`
		} `json:"input_tokens_details"`
	}
}

type responsesItem struct {
	Type, ID, Phase, Name, Arguments string

	CallID    string `json:"call_id"`
	Encrypted string `json:"encrypted_content"`
	Summary   []struct{ Text string }
	Content   []struct{ Text, Refusal string }
}

type responsesDecoder struct {
	draft
	items  int              // how many have ended
	layout []map[string]any // what goes back: reasoning whole, and of text and calls only ids, as hooks may rewrite them

	textCame, reasoningCame bool // in deltas
}

func (d *responsesDecoder) add(data []byte) error {
	var event responsesEvent
	if err := decodeLoosely(data, &event); err != nil {
		return err
	}
	switch event.Type {
	case "response.output_text.delta", "response.refusal.delta":
		d.text.WriteString(event.Delta)
		d.textCame = true
	case "response.reasoning_summary_text.delta", "response.reasoning_text.delta":
		d.reasoning.WriteString(event.Delta)
		d.reasoningCame = true
	case "response.reasoning_summary_part.added":
		responsesParagraph(&d.reasoning)
	case "response.output_item.added":
		if event.Item.Type == "message" {
			responsesParagraph(&d.text)
		}
	case "response.output_item.done":
		d.addItem(event.Item)
	case "response.completed", "response.incomplete", "response.failed":
		event.Response.Status = cmp.Or(event.Response.Status, strings.TrimPrefix(event.Type, "response."))
		return d.end(event.Response)
	case "error":
		return d.response.Refusal(data)
	case "":
		return d.end(event.responsesBody)
	}
	return nil
}

func responsesParagraph(text *strings.Builder) {
	if text.Len() > 0 {
		text.WriteString("\n\n")
	}
}

func (d *responsesDecoder) addItem(item responsesItem) {
	d.items++
	d.opaque += len(item.Encrypted) + len(item.ID) + len(item.Phase) + 64
	kept := map[string]any{"type": item.Type}
	for name, value := range map[string]string{"id": item.ID, "phase": item.Phase, "encrypted_content": item.Encrypted} {
		if value != "" {
			kept[name] = value
		}
	}
	switch item.Type {
	case "message":
		item.writeTo(&d.text, d.textCame)
	case "function_call":
		d.calls.list = append(d.calls.list, &partialCall{id: item.CallID, name: item.Name, args: []byte(item.Arguments)})
		d.calls.size += len(item.Arguments)
	case "reasoning":
		item.writeTo(&d.reasoning, d.reasoningCame)
		if kept["summary"] = item.summary(); item.Encrypted == "" { // it would be looked up by its id, and not found
			return
		}
	default:
		return
	}
	d.layout = append(d.layout, kept)
}

// writeTo adds the text of an item, unless that has come in deltas.
func (item responsesItem) writeTo(text *strings.Builder, streamed bool) {
	if streamed {
		return
	}
	responsesParagraph(text)
	for _, part := range item.Summary {
		text.WriteString(part.Text)
	}
	for _, part := range item.Content {
		text.WriteString(part.Text + part.Refusal)
	}
}

func (item responsesItem) summary() []any {
	parts := []any{}
	for _, part := range item.Summary {
		parts = append(parts, map[string]string{"type": "summary_text", "text": part.Text})
	}
	return parts
}

// end classifies the error alone: the body around it quotes the prompt, which could read like any error.
func (d *responsesDecoder) end(body responsesBody) error {
	if body.Error != nil || body.Status == "failed" {
		return d.response.Refusal(encodeJSON(map[string]any{"error": body.Error}))
	}
	if d.done = body.Status == "completed" || body.Status == "incomplete"; !d.done {
		return nil
	}
	for _, item := range body.Output[min(d.items, len(body.Output)):] {
		d.addItem(item)
	}
	d.usage = Usage{Input: body.Usage.Input, Output: body.Usage.Output, Cached: body.Usage.Details.Cached}
	d.finish(body.Status == "incomplete")
	return nil
}
