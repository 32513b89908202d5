// Decoding a chat completion, streamed or whole, in all the shapes that servers give it.

package main

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
)

// chatChunk holds only the fields that are used, since servers disagree on the types of the others.
type chatChunk struct {
	Choices []struct {
		Delta, Message *chatDelta
		FinishReason   string     `json:"finish_reason"`
		Usage          *chatUsage // Moonshot
	}
	Usage *chatUsage
	Error any
}

type chatDelta struct {
	Content          any // a string, or Mistral's list of parts
	Refusal          string
	Reasoning        string
	ReasoningContent string           `json:"reasoning_content"`
	ReasoningDetails []map[string]any `json:"reasoning_details"`
	ToolCalls        []chatCallDelta  `json:"tool_calls"`
}

type chatUsage struct {
	Prompt     int `json:"prompt_tokens"`
	Completion int `json:"completion_tokens"`
	CacheHit   int `json:"prompt_cache_hit_tokens"`
	Details    struct {
		Cached int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

// A chatDecoder gathers chunks into a reply.
type chatDecoder struct {
	draft
	chunk          chatChunk
	reasoningField string // the name that reasoning came under, and goes back under
	details        []map[string]any
}

func decodeChat(response *Response, origin string, stream func(Delta)) (*Reply, error) {
	d := new(chatDecoder)
	reply, err := d.read(response, stream, d.add)
	if err == nil {
		reply.Echo = d.echo(origin)
	}
	return reply, err
}

func (d *chatDecoder) add(data []byte) error {
	if d.done = string(bytes.TrimSpace(data)) == "[DONE]"; d.done {
		return nil
	}
	clear(d.chunk.Choices)
	d.chunk = chatChunk{Choices: d.chunk.Choices[:0]}
	if err := decodeLoosely(data, &d.chunk); err != nil {
		return err
	}
	if d.chunk.Error != nil {
		return d.response.Refusal(data)
	}
	d.done = !d.streamed && len(d.chunk.Choices) > 0
	d.addUsage(d.chunk.Usage)
	for _, choice := range d.chunk.Choices[:min(1, len(d.chunk.Choices))] {
		if delta := cmp.Or(choice.Delta, choice.Message); delta != nil {
			d.addDelta(delta, choice.Delta == nil)
		}
		d.addUsage(choice.Usage)
		if choice.FinishReason == "error" {
			return d.response.Refusal(data)
		} else if choice.FinishReason != "" {
			d.finish(choice.FinishReason == "length" || choice.FinishReason == "content_filter")
		}
	}
	return nil
}

func (d *chatDecoder) addUsage(u *chatUsage) {
	if u != nil && u.Prompt+u.Completion > 0 {
		d.usage = Usage{Input: u.Prompt, Output: u.Completion, Cached: max(u.Details.Cached, u.CacheHit)}
	}
}

func (d *chatDecoder) addDelta(delta *chatDelta, whole bool) {
	d.addContent(delta.Content, &d.text)
	d.text.WriteString(delta.Refusal)
	// Some servers send the same reasoning in both fields.
	if delta.ReasoningContent != "" {
		d.reasoningField = "reasoning_content"
	} else if delta.Reasoning != "" {
		d.reasoningField = "reasoning"
	}
	d.reasoning.WriteString(cmp.Or(delta.ReasoningContent, delta.Reasoning))
	for _, detail := range delta.ReasoningDetails {
		d.addDetail(detail)
	}
	for _, call := range delta.ToolCalls {
		d.calls.add(call, whole)
	}
}

func (d *chatDecoder) addContent(content any, to *strings.Builder) {
	switch content := content.(type) {
	case string:
		to.WriteString(content)
	case []any:
		for _, part := range content {
			d.addContent(part, to)
		}
	case map[string]any:
		d.addContent(content["thinking"], &d.reasoning)
		d.addContent(content["text"], to)
	}
}

// addDetail joins OpenRouter's pieces of one reasoning block. Its signature comes last, without text.
func (d *chatDecoder) addDetail(piece map[string]any) {
	same := func(a, b any) bool { return fmt.Sprint(a) == fmt.Sprint(b) }
	n := len(d.details)
	if n == 0 || piece["data"] != nil || !same(d.details[n-1]["type"], piece["type"]) || !same(d.details[n-1]["index"], piece["index"]) {
		d.details = append(d.details, piece)
		return
	}
	for name, value := range piece {
		before, _ := d.details[n-1][name].(string)
		if more, isText := value.(string); isText && (name == "text" || name == "summary") {
			d.details[n-1][name] = before + more
		} else if value != nil && value != "" {
			d.details[n-1][name] = value
		}
	}
}

func (d *chatDecoder) echo(origin string) *Echo {
	fields := map[string]json.RawMessage{}
	if d.reasoningField != "" {
		fields[d.reasoningField] = encodeJSON(d.reasoning.String())
	}
	if d.details != nil {
		fields["reasoning_details"] = encodeJSON(d.details)
	}
	if len(fields)+len(d.calls.list) == 0 {
		return nil
	}
	return &Echo{Origin: origin, Fields: fields}
}
