// A reply of the Messages API, streamed or whole.

package main

import (
	"cmp"
	"encoding/json"
	"strings"
)

// An anthropicEvent is an event of a stream, or a whole message.
type anthropicEvent struct {
	Type       string
	Index      int
	Block      anthropicPiece `json:"content_block"`
	Delta      anthropicPiece
	Content    []anthropicPiece
	StopReason string `json:"stop_reason"`
	Usage      anthropicUsage
	Message    struct{ Usage anthropicUsage }
	Error      any
}

// An anthropicPiece is a content block, or a delta of a block or of the message.
type anthropicPiece struct {
	Type, Text, Thinking, Signature, Data, ID, Name string

	Input       json.RawMessage
	PartialJSON string `json:"partial_json"`
	StopReason  string `json:"stop_reason"`
}

type anthropicUsage struct {
	Fresh   int `json:"input_tokens"` // only those that were neither read from the cache nor written to it
	Read    int `json:"cache_read_input_tokens"`
	Written int `json:"cache_creation_input_tokens"`
	Output  int `json:"output_tokens"`
}

// update takes in running totals, any of which may be missing.
func (u *anthropicUsage) update(later anthropicUsage) {
	*u = anthropicUsage{cmp.Or(later.Fresh, u.Fresh), cmp.Or(later.Read, u.Read), cmp.Or(later.Written, u.Written), cmp.Or(later.Output, u.Output)}
}

func (u anthropicUsage) total() Usage {
	return Usage{Input: u.Fresh + u.Read + u.Written, Output: u.Output, Cached: u.Read}
}

func anthropicCut(stopReason string) bool {
	return stopReason == "max_tokens" || stopReason == "refusal" || stopReason == "model_context_window_exceeded"
}

type anthropicBlock struct {
	kind                      string
	thinking, signature, data strings.Builder
	call                      *partialCall
}

type anthropicDecoder struct {
	draft
	blocks  []*anthropicBlock
	indexed map[int]*anthropicBlock
	counted anthropicUsage
}

// decodeAnthropic also returns the reply's layout, if it has signed thinking.
func decodeAnthropic(response *Response, stream func(Delta)) (*Reply, []map[string]string, error) {
	d := &anthropicDecoder{indexed: map[int]*anthropicBlock{}}
	reply, err := d.read(response, stream, d.add)
	if err != nil {
		return nil, nil, err
	}
	return reply, d.layout(), nil
}

func (d *anthropicDecoder) add(data []byte) error {
	var event anthropicEvent
	if err := decodeLoosely(data, &event); err != nil {
		return err
	} else if event.Error != nil {
		return d.response.Refusal(data)
	}
	d.counted.update(event.Message.Usage)
	d.counted.update(event.Usage)
	d.usage = d.counted.total()
	switch event.Type {
	case "content_block_start":
		d.open(event.Index, event.Block)
	case "content_block_delta":
		d.extend(cmp.Or(d.indexed[event.Index], new(anthropicBlock)), event.Delta)
	case "message":
		for i, block := range event.Content {
			d.open(i, block)
		}
	}
	if reason := cmp.Or(event.Delta.StopReason, event.StopReason); reason != "" {
		return d.stop(reason)
	}
	d.done = event.Type == "message_stop" || event.Type == "message"
	return nil
}

func (d *anthropicDecoder) open(index int, piece anthropicPiece) {
	block := &anthropicBlock{kind: piece.Type}
	d.blocks, d.indexed[index] = append(d.blocks, block), block
	if d.opaque += 64; piece.Type == "tool_use" {
		block.call = &partialCall{id: piece.ID, name: piece.Name}
		d.calls.list = append(d.calls.list, block.call)
		if string(piece.Input) != "{}" { // in a stream, a placeholder
			piece.PartialJSON = string(piece.Input)
		}
	}
	d.extend(block, piece)
}

func (d *anthropicDecoder) extend(block *anthropicBlock, piece anthropicPiece) {
	d.text.WriteString(piece.Text)
	d.reasoning.WriteString(piece.Thinking)
	block.thinking.WriteString(piece.Thinking)
	block.signature.WriteString(piece.Signature)
	block.data.WriteString(piece.Data)
	d.opaque += len(piece.Signature) + len(piece.Data) + len(piece.ID) + len(piece.Name)
	if block.call != nil {
		block.call.args = append(block.call.args, piece.PartialJSON...)
		d.calls.size += len(piece.PartialJSON)
	}
}

func (d *anthropicDecoder) stop(reason string) error {
	d.finish(anthropicCut(reason))
	if n := len(d.blocks); d.cut && n > 0 && d.blocks[n-1].call != nil {
		d.blocks[n-1].call.args = nil // a whole body closes the JSON of half a call, which must not run
	}
	if d.done = !d.streamed; reason == "refusal" && d.text.Len() == 0 && len(d.calls.list) == 0 {
		return d.response.explain(&LLMError{Cause: CauseRequest, Message: "the model declined to answer this"})
	}
	return nil
}

// layout has the thinking blocks whole. Of text and calls it has only the places: hooks may yet rewrite them.
func (d *anthropicDecoder) layout() (layout []map[string]string) {
	signed := false
	for _, block := range d.blocks {
		switch wire := map[string]string{"type": block.kind}; {
		case block.kind == "text" || block.kind == "tool_use":
			layout = append(layout, wire)
		case block.kind == "redacted_thinking":
			wire["data"] = block.data.String()
			layout, signed = append(layout, wire), true
		case block.kind == "thinking":
			wire["thinking"], wire["signature"] = block.thinking.String(), block.signature.String()
			layout, signed = append(layout, wire), true
		}
	}
	if !signed {
		return nil
	}
	return layout
}
