// Files: reading what people saved, and writing so that a crash loses nothing.

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"unicode/utf8"
)

// memoryFile is in the workspace. The store keeps it, and the file tools keep away from it.
const memoryFile = "_memory.json"

// readOnly opens without blocking, as a FIFO planted under a file's name would otherwise do.
const readOnly = os.O_RDONLY | syscall.O_NONBLOCK

// readFile returns a regular file of at most limit bytes.
func readFile(path string, limit int64) ([]byte, error) {
	f, err := os.OpenFile(path, readOnly, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s: not a regular file", path)
	case info.Size() > limit:
		return nil, fmt.Errorf("%s: larger than the limit of %s", path, byteCount(limit))
	}
	buf := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	_, err = buf.ReadFrom(io.LimitReader(f, limit))
	return buf.Bytes(), err
}

// readText reads a file that a person may have saved. Its errors name the file.
func readText(path string, limit int64) (string, error) {
	data, err := readFile(path, limit)
	if err != nil {
		return "", err
	}
	text, err := decodeText(data)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

var errEncoding = errors.New("save it as UTF-8")

// decodeText returns UTF-8 without a BOM or CRLF, and refuses other encodings by name.
func decodeText(data []byte) (string, error) {
	text, encoding := string(data), ""
	switch {
	case strings.HasPrefix(text, "\xff\xfe\x00\x00"), strings.HasPrefix(text, "\x00\x00"):
		encoding = "UTF-32"
	case strings.HasPrefix(text, "\xff\xfe"), strings.HasPrefix(text, "\xfe\xff"), strings.Contains(text[:min(2, len(text))], "\x00"):
		encoding = "UTF-16"
	case !utf8.ValidString(text):
		encoding = "a legacy encoding such as Windows-1252, Latin-1 or GBK"
	default:
		text = strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n")
		return strings.ReplaceAll(text, "\r", "\n"), nil
	}
	return "", fmt.Errorf("saved as %s; %w", encoding, errEncoding)
}

// decodeJSON is json.Unmarshal with exact numbers, and a line and column in syntax errors.
func decodeJSON(text string, v any) error {
	if !json.Valid([]byte(text)) {
		var syntax *json.SyntaxError
		errors.As(json.Unmarshal([]byte(text), new(any)), &syntax)
		before := text[:max(syntax.Offset-1, 0)]
		column := utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:]) + 1
		return fmt.Errorf("line %d, column %d: %w", strings.Count(before, "\n")+1, column, syntax)
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	return decoder.Decode(v)
}

// encodeJSON encodes a value that is known to be encodable, leaving <, > and & readable.
func encodeJSON(v any) []byte {
	var buf bytes.Buffer
	encoder := json.NewEncoder(&buf)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		panic(err)
	}
	return buf.Bytes()[:buf.Len()-1]
}

// writeDurably replaces a file so that any crash leaves the old content or the new.
// Writers of one path must take turns: they share a temporary name, so that crashes leave no litter.
func writeDurably(path string, data []byte) error {
	dir, mode := filepath.Dir(path), fs.FileMode(0o600)
	if old, err := os.Lstat(path); err == nil && old.Mode().IsRegular() {
		mode = old.Mode().Perm()
	}
	temp := filepath.Join(dir, "."+filepath.Base(path)+".tmp")
	os.RemoveAll(temp)
	f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return diskError(err)
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Sync(), f.Close()); err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		os.Remove(temp)
		return diskError(err)
	}
	syncDir(dir)
	return nil
}

// syncDir makes a new name durable, on the systems that can.
func syncDir(dir string) {
	if f, err := os.Open(dir); err == nil {
		f.Sync()
		f.Close()
	}
}

// appendAt adds data to a log that is size bytes long. It leaves no part behind when the disk is full.
func appendAt(f *os.File, size int64, data []byte) error {
	_, err := f.WriteAt(data, size)
	if err != nil {
		f.Truncate(size)
	}
	return diskError(err)
}

// diskError adds the fix to a failed write.
func diskError(err error) error {
	switch {
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT), errors.Is(err, syscall.EFBIG):
		return fmt.Errorf("%w; free some disk space and try again", err)
	case errors.Is(err, syscall.EROFS), errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w; make that folder writable, or start satchel from one that is", err)
	}
	return err
}

// within reports whether path is dir or lies beneath it. Both are clean and absolute.
func within(path, dir string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && rel != ".." && !strings.HasPrefix(rel, ".."+string(filepath.Separator))
}

// realPath resolves the links in as much of path as exists.
func realPath(path string) string {
	if real, err := filepath.EvalSymlinks(path); err == nil {
		return real
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(realPath(parent), filepath.Base(path))
	}
	return path
}

// errLocked is what lockFile returns when it may not wait.
var errLocked = errors.New("locked by another process")

// A lockedFile is locked until it is closed, or the process dies.
type lockedFile struct{ *os.File }

// Close unlocks first: a child that is being started may hold the descriptor, and the lock with it, a moment longer.
func (f *lockedFile) Close() error {
	if f == nil {
		return os.ErrInvalid
	}
	unlockFile(f.File)
	return f.File.Close()
}

// openLocked opens or creates a private file and locks it.
func openLocked(path string, wait bool) (*lockedFile, error) {
	for {
		f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return nil, diskError(err)
		}
		if err := lockFile(f, wait); err != nil {
			f.Close()
			return nil, err
		}
		// The last holder may have removed the file while we were waiting for it.
		held, _ := f.Stat()
		if named, _ := os.Stat(path); os.SameFile(held, named) {
			return &lockedFile{f}, nil
		}
		f.Close()
	}
}

// absolutePath resolves a path that a person typed: it may start with ~, or be relative to dir.
func absolutePath(dir, path string) string {
	if home, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		return filepath.Join(home, path[1:])
	} else if filepath.IsAbs(path) {
		return filepath.Clean(path)
	}
	return filepath.Join(dir, path)
}
