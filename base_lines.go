// Lines of any length, where bufio.Scanner would give up at 64 KB.

package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
)

// maxLineBytes bounds a line and an event. Real ones pass 1 MB when they carry a picture.
const maxLineBytes = 32 << 20

var errTooLong = errors.New("larger than the limit")

// readLine returns the next line without its end. It is valid until the next read.
// A last line that has no end is returned as a line; only after it comes io.EOF.
func readLine(r *bufio.Reader) ([]byte, error) {
	line, err := r.ReadSlice('\n')
	if err == bufio.ErrBufferFull {
		line = bytes.Clone(line)
	}
	for err == bufio.ErrBufferFull {
		var more []byte
		more, err = r.ReadSlice('\n')
		if line = append(line, more...); len(line) > maxLineBytes {
			return nil, fmt.Errorf("a line is %w of %s", errTooLong, byteCount(maxLineBytes))
		}
	}
	if err == io.EOF && len(line) > 0 {
		err = nil
	}
	return bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r")), err
}
