// The private copy of the long-term store: a log of writes with their times, so that a change costs one line.

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"
)

// memoryHeader goes on with an id, by which another process can tell that the log was rewritten.
const memoryHeader = `{"format":"satchel-memory","version":1,"id":"`

// A memoryWrite without a value is a deletion.
type memoryWrite struct {
	Key   string          `json:"key"`
	Value json.RawMessage `json:"value,omitempty"`
	At    time.Time       `json:"at,omitzero"`
}

// A memoryCopy remembers how far it has read, since other processes append too.
type memoryCopy struct {
	path   string
	header []byte
	size   int64 // bytes of whole lines
	lines  int
}

// replaced reports whether the log is no longer the one that was read.
func (c *memoryCopy) replaced() bool {
	header := make([]byte, len(c.header))
	if f, err := os.Open(c.path); err == nil {
		f.ReadAt(header, 0)
		f.Close()
	}
	return !bytes.Equal(header, c.header)
}

// advance notes whole lines that were read or written.
func (c *memoryCopy) advance(data []byte) {
	if c.size == 0 {
		c.header = bytes.Clone(data[:bytes.IndexByte(data, '\n')+1])
	}
	c.size, c.lines = c.size+int64(len(data)), c.lines+bytes.Count(data, []byte("\n"))
}

// readNew returns what has been appended since the last call. A torn last line is not there yet.
func (c *memoryCopy) readNew() (writes []memoryWrite, err error) {
	f, err := os.Open(c.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.NewSectionReader(f, c.size, 1<<62))
	if err != nil {
		return nil, err
	}
	data = data[:bytes.LastIndexByte(data, '\n')+1]
	lines := c.lines
	for line := range bytes.Lines(data) {
		var w memoryWrite
		if lines++; lines == 1 && !bytes.HasPrefix(line, []byte(memoryHeader)) || json.Unmarshal(line, &w) != nil {
			return nil, fmt.Errorf("%s: line %d is damaged or from a newer satchel; move the file away, and it is rebuilt from %s", c.path, lines, memoryFile)
		} else if lines > 1 {
			writes = append(writes, w)
		}
	}
	c.advance(data)
	return writes, nil
}

func (c *memoryCopy) append(writes []memoryWrite, durable bool) error {
	if writes == nil {
		return nil
	}
	f, err := os.OpenFile(c.path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return diskError(err)
	}
	defer f.Close()
	data := encodeWrites(writes, c.size == 0)
	if err := appendAt(f, c.size, data); err != nil {
		return err
	}
	if c.advance(data); !durable {
		return nil
	}
	return diskError(f.Sync())
}

// compact rewrites a log that has become mostly history, or that holds values of a store now empty.
func (c *memoryCopy) compact(memos []*Memo) {
	if len(memos) > 0 && c.lines < 2*len(memos)+100 {
		return
	}
	var writes []memoryWrite
	for _, memo := range memos {
		writes = append(writes, memoryWrite{Key: memo.Key, Value: memo.raw, At: memo.At})
	}
	data := encodeWrites(writes, true)
	if writeDurably(c.path, data) == nil { // if not, the long log still serves
		*c = memoryCopy{path: c.path}
		c.advance(data)
	}
}

func encodeWrites(writes []memoryWrite, header bool) (data []byte) {
	if header {
		data = []byte(memoryHeader + newID() + "\"}\n")
	}
	for _, w := range writes {
		data = append(append(data, encodeJSON(w)...), '\n')
	}
	return data
}
