// From a terminal's bytes to keys, typed text and pastes.

package main

import (
	"bytes"
	"context"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

// A terminal that has been asked to puts these around a paste.
const editorPasteStart, editorPasteEnd = "\x1b[200~", "\x1b[201~"

// An editorKey is either text to insert, or a key named by the bytes that it sends. The zero value is no key.
type editorKey struct{ name, text string }

type editorInput struct {
	source  io.Reader
	pending []byte // read, and not yet used; it is kept from one line to the next
	ahead   int    // how many of those were typed before the prompt was shown
	flood   bool   // the last read brought more than anyone types
	err     error
}

// fill reports whether more came.
func (in *editorInput) fill() bool {
	in.pending = slices.Grow(in.pending, 4096)
	n, err := in.source.Read(in.pending[len(in.pending):cap(in.pending)])
	in.pending, in.flood, in.err = in.pending[:len(in.pending)+n], n > 200, err
	return n > 0
}

func (in *editorInput) take(n int) string {
	taken := string(in.pending[:n])
	in.pending, in.ahead = in.pending[n:], max(in.ahead-n, 0)
	return taken
}

// idle says when to draw. Drawing after each piece of a long paste would cost the square of its length.
func (in *editorInput) idle() bool { return len(in.pending) == 0 && !in.flood }

func (in *editorInput) textFollows() bool {
	return len(in.pending) > 0 && (!editorIsKey(rune(in.pending[0])) || strings.ContainsRune("\t\r\n", rune(in.pending[0])))
}

func editorIsKey(r rune) bool { return r < ' ' || r == 0x7f }

// next returns a key, or no key if none comes soon.
func (in *editorInput) next(ctx context.Context) (editorKey, error) {
	if ctx.Err() != nil {
		return editorKey{}, ctx.Err()
	} else if len(in.pending) == 0 && !in.fill() {
		return editorKey{}, in.err
	}
	n := editorKeyLength(in.pending)
	for n == 0 && in.fill() {
		n = editorKeyLength(in.pending)
	}
	if n == 0 { // the Escape key, or a part of something whose rest never came
		in.pending = nil
		return editorKey{}, nil
	}
	switch sent := in.take(n); {
	case sent == editorPasteStart:
		return editorKey{text: in.paste()}, nil
	case sent == "\n", sent == "\r\n":
		return editorKey{name: "\r"}, nil
	case editorIsKey(rune(sent[0])):
		return editorKey{name: strings.Replace(sent, "\x1bO", "\x1b[", 1)}, nil // the arrows have two spellings
	default:
		return editorKey{text: plainText(sent)}, nil
	}
}

var editorSequence = pattern(`^\x1b(\[[0-?]*[ -/]*[@-~]|O[@-~]|[^\[O])`)

// editorKeyLength measures the key or the run of text that data starts with. It is 0 if that is not whole yet.
func editorKeyLength(data []byte) (n int) {
	switch {
	case bytes.HasPrefix(data, []byte("\r\n")):
		return 2
	case bytes.HasPrefix(data, []byte("\x1b\x1b")): // Escape, and then another key
		return 1
	case data[0] == '\x1b':
		return len(editorSequence().Find(data))
	case editorIsKey(rune(data[0])):
		return 1
	}
	for n < len(data) && !editorIsKey(rune(data[n])) && utf8.FullRune(data[n:]) {
		_, size := utf8.DecodeRune(data[n:])
		n += size
	}
	return n
}

// paste reads to the end of a paste. Nothing in it counts as a key.
func (in *editorInput) paste() string {
	const patience = 20 // empty reads, two seconds in all, before the end mark is taken to be lost
	end := bytes.Index(in.pending, []byte(editorPasteEnd))
	for silent := 0; end < 0 && silent < patience; silent++ {
		from := max(len(in.pending)-len(editorPasteEnd), 0)
		if in.fill() {
			silent = 0
		}
		if i := bytes.Index(in.pending[from:], []byte(editorPasteEnd)); i >= 0 {
			end = from + i
		}
	}
	if end < 0 {
		end, in.pending = len(in.pending), append(in.pending, editorPasteEnd...)
	}
	text := in.take(end)
	in.take(len(editorPasteEnd))
	return plainText(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text))
}
