// Server-sent events.

package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"iter"
)

// An SSEEvent is one event. Data is valid until the next one is read.
type SSEEvent struct {
	Name, ID, Retry string
	Data            []byte
}

// readSSE yields the events of a stream, then an error unless the stream ended cleanly.
// Keep-alives are skipped, and a last event counts even without its blank line.
func readSSE(r *bufio.Reader) iter.Seq2[SSEEvent, error] {
	return func(yield func(SSEEvent, error) bool) {
		var event SSEEvent
		for {
			line, err := readLine(r)
			if err == nil && len(line) > 0 {
				if err = event.add(line); err == nil {
					continue
				}
			}
			if err != nil && err != io.EOF {
				yield(SSEEvent{}, err)
				return
			}
			event.Data = bytes.TrimSuffix(event.Data, []byte("\n"))
			empty := len(event.Data) == 0 && event.ID == "" && event.Retry == ""
			if !empty && !yield(event, nil) || err != nil {
				return
			}
			event = SSEEvent{Data: event.Data[:0]}
		}
	}
}

func (e *SSEEvent) add(line []byte) error {
	field, value, _ := bytes.Cut(line, []byte(":"))
	value = bytes.TrimPrefix(value, []byte(" "))
	switch string(field) {
	case "error": // older llama.cpp reports a failure in a field of its own
		e.Name = "error"
		fallthrough
	case "data":
		e.Data = append(append(e.Data, value...), '\n')
	case "event":
		e.Name = string(value)
	case "id":
		e.ID = string(value)
	case "retry":
		e.Retry = string(value)
	}
	if len(e.Data) > maxLineBytes {
		return fmt.Errorf("an event is %w of %s", errTooLong, byteCount(maxLineBytes))
	}
	return nil
}
