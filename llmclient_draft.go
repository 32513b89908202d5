// A reply on its way: what the decoders of all wire protocols share.

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
)

// maxReplyBytes bounds the text, reasoning and arguments of one reply: a model can loop for ever.
const maxReplyBytes = 8 << 20

// A draft is filled in by a decoder, an event at a time.
type draft struct {
	response        *Response
	streamed        bool
	text, reasoning strings.Builder
	calls           chatCalls
	opaque          int // bytes kept for the Echo
	usage           Usage
	finished, cut   bool // see finish
	done            bool // there is no more to read
}

// read hands add each event of a stream, or the one body, and returns the reply that they make.
func (d *draft) read(response *Response, stream func(Delta), add func(data []byte) error) (*Reply, error) {
	var shown thinkFilter
	// Deltas are passed on whenever the network has no more, so a burst costs one write, not thousands.
	response.BeforeRead = func() { shown.pass(d.text.String(), d.reasoning.String(), stream) }
	read := d.readBody
	if d.response, d.streamed = response, !response.IsJSON(); d.streamed {
		read = d.readStream
	}
	err := read(func(data []byte) error {
		err := add(data)
		if d.text.Len()+d.reasoning.Len()+d.calls.size+d.opaque > maxReplyBytes {
			return fmt.Errorf("the reply is %w of %s", errTooLong, byteCount(maxReplyBytes))
		}
		return err
	})
	if err != nil {
		return nil, response.Failure(err)
	}
	shown.ended = true
	response.BeforeRead()
	response.Drain()
	thought, text := splitReasoning(d.text.String(), d.reasoning.Len() > 0)
	message := Message{Role: RoleAssistant, Text: text, Reasoning: d.reasoning.String() + thought, Calls: d.calls.whole(d.cut)}
	return &Reply{Message: message, Cut: d.cut, Usage: d.usage}, nil
}

func (d *draft) readBody(add func([]byte) error) error {
	body, err := io.ReadAll(io.LimitReader(d.response, maxLineBytes))
	if err != nil {
		return err
	}
	if err = add(body); err == nil && !d.done {
		return d.response.Refusal(body)
	}
	return err
}

// readStream needs one of the two end markers. A stream with neither was cut, and is not an answer.
func (d *draft) readStream(add func([]byte) error) error {
	for event, err := range readSSE(d.response.Reader) {
		switch {
		case err != nil && d.finished:
			return nil
		case err != nil:
			return err
		case event.Name == "error":
			return d.response.Refusal(event.Data)
		case event.Name == "ping" || len(bytes.TrimSpace(event.Data)) == 0:
			continue
		}
		err := add(event.Data)
		if err != nil && errors.As(err, new(*json.SyntaxError)) { // some servers leave out the blank line between events
			for line := range bytes.Lines(event.Data) {
				if err = add(line); err != nil || d.done {
					break
				}
			}
		}
		if err != nil || d.done {
			return err
		}
	}
	if !d.finished {
		return io.ErrUnexpectedEOF
	}
	return nil
}

// finish notes that the model has stopped, though a count of tokens may follow.
func (d *draft) finish(cut bool) {
	d.finished, d.cut = true, cut
	d.response.ExpectEnd()
}

// decodeLoosely skips a field of an unexpected type, and still decodes the rest.
func decodeLoosely(data []byte, v any) error {
	if err := json.Unmarshal(data, v); !errors.As(err, new(*json.UnmarshalTypeError)) {
		return err
	}
	return nil
}
