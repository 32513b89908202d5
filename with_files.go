// File tools: read_file, write_file and replace. Those that look through folders are in with_files_search.go.
// They run in satchel's own process, so every path is checked here, and no sandbox stands behind them.

package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// filesMaxBytes bounds one result, and a file that replace edits.
const filesMaxBytes = 16 << 20

func init() {
	register(Addon{Name: "files", Setup: func(a *Agent) error {
		a.OfferTool(
			NewTool("read_file", "Read a text file.", filesRead),
			NewTool("write_file", "Create or overwrite a file.", filesWrite),
			NewTool("replace", "Edit a file: replace text that occurs in it exactly once.", filesReplace),
			NewTool("list_files", "List a folder and those below it.", filesList),
			NewTool("grep", "Search files for a regular expression. It skips what git ignores.", filesGrep),
		)
		return nil
	}})
}

func filesRead(ctx context.Context, s *Session, args struct {
	Path   string `json:"path"`
	Offset int    `json:"offset" default:"1" min:"0" help:"first line"`
	Limit  int    `json:"limit,omitempty" min:"1" help:"how many lines"`
}) (Result, error) {
	f, err := filesOpen(s.Agent.Workspace, args.Path)
	if err != nil {
		return Result{}, err
	}
	defer f.Close()
	first := max(args.Offset, 1) // models also count from 0
	data, err := filesLines(ctx, bufio.NewReaderSize(f, 64<<10), first, args.Limit)
	if err != nil {
		return Result{}, fmt.Errorf("%s: %w", args.Path, err)
	}
	shorten := func(text string, n int) string {
		head := filesHead(text, n)
		next := first + strings.Count(head, "\n")
		if next == first {
			return fmt.Sprintf("%s\n[cut inside line %d, which only code can read whole; go on with offset %d]", head, first, first+1)
		}
		return fmt.Sprintf("%s[cut after line %d; go on with offset %d]", head, next-1, next)
	}
	text := string(data)
	if len(text) > filesMaxBytes {
		text = shorten(text, filesMaxBytes)
	}
	if !utf8.ValidString(text) {
		return Result{}, fmt.Errorf("%s is not UTF-8; it may be saved as Windows-1252, Latin-1 or GBK. Read it with code", args.Path)
	}
	return Result{Text: strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r\n", "\n"), Shorten: shorten}, nil
}

// filesLines returns count lines, or with 0 all, from a file of any size. It stops soon after filesMaxBytes.
func filesLines(ctx context.Context, r *bufio.Reader, first, count int) (data []byte, err error) {
	if head, _ := r.Peek(filesSniffBytes); filesBinary(head) {
		return nil, errFilesBinary
	}
	last := 0
	for line := 1; (count == 0 || line-first < count) && len(data) <= filesMaxBytes && ctx.Err() == nil; {
		piece, err := r.ReadSlice('\n')
		if len(piece) > 0 {
			last = line
		}
		if line >= first {
			data = append(data, piece...)
		}
		if err == nil {
			line++
		} else if err == io.EOF {
			break
		} else if err != bufio.ErrBufferFull {
			return nil, err
		}
	}
	if first > max(last, 1) {
		return nil, fmt.Errorf("it ends at line %d", last)
	}
	return data, nil
}

// filesSniffBytes is how far git, too, looks for a zero byte.
const filesSniffBytes = 8000

var errFilesBinary = errors.New("it is binary, or saved as UTF-16 or UTF-32; use code for it")

func filesBinary(data []byte) bool {
	return bytes.IndexByte(data[:min(len(data), filesSniffBytes)], 0) >= 0
}

// filesHead returns the whole lines in the first n bytes of text, or else a part of the first.
func filesHead(text string, n int) string {
	head := headOf(text, n)
	if end := strings.LastIndexByte(head, '\n'); end >= 0 {
		return head[:end+1]
	}
	return head
}

// filesEditing keeps two sessions that edit one file from losing each other's changes.
type filesEditing struct{ sync.Mutex }

func filesWrite(_ context.Context, s *Session, args struct {
	Path    string `json:"path"`
	Content string `json:"content"`
}) (Result, error) {
	editing := stateOf[filesEditing](&s.Agent.State)
	editing.Lock()
	defer editing.Unlock()
	return filesSave(s.Agent.Workspace, args.Path, args.Content, fmt.Sprintf("wrote %s to %s", byteCount(int64(len(args.Content))), args.Path))
}

func filesSave(w *Workspace, path, content, report string) (Result, error) {
	if err := w.WriteFile(path, []byte(content)); err != nil {
		return Result{}, filesError(path, err)
	}
	return Result{Text: report, Files: []string{filesShown(w, realPath(w.absolute(path)))}}, nil
}

func filesReplace(_ context.Context, s *Session, args struct {
	Path string `json:"path"`
	Old  string `json:"old_string"`
	New  string `json:"new_string"`
}) (Result, error) {
	editing := stateOf[filesEditing](&s.Agent.State)
	editing.Lock()
	defer editing.Unlock()
	f, err := filesOpen(s.Agent.Workspace, args.Path)
	if err != nil {
		return Result{}, err
	}
	data, err := io.ReadAll(io.LimitReader(f, filesMaxBytes+1))
	f.Close()
	if err != nil {
		return Result{}, filesError(args.Path, err)
	}
	edited, line, err := filesEdit(data, args.Old, args.New)
	if err != nil {
		return Result{}, fmt.Errorf("%s is unchanged: %w", args.Path, err)
	}
	return filesSave(s.Agent.Workspace, args.Path, edited, fmt.Sprintf("replaced at line %d of %s", line, args.Path))
}

// filesEdit replaces the one occurrence of old, in which LF and CRLF are alike. Every other byte stays as it is.
func filesEdit(data []byte, old, fresh string) (edited string, line int, err error) {
	switch {
	case len(data) > filesMaxBytes:
		return "", 0, fmt.Errorf("it is %w of %s; edit it with code", errTooLong, byteCount(filesMaxBytes))
	case filesBinary(data):
		return "", 0, errFilesBinary
	case !utf8.Valid(data) && strings.ContainsFunc(old+fresh, func(r rune) bool { return r >= utf8.RuneSelf }):
		return "", 0, errors.New("it is not UTF-8, so only ASCII can be replaced in it")
	}
	plain := func(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }
	text, old := string(data), plain(old)
	at, line, err := filesLocate(plain(text), old)
	if err != nil {
		return "", 0, err
	}
	start := filesAdvance(text, 0, at)
	end := filesAdvance(text, start, len(old))
	// The new lines end as the line of the match does. If that has no end, as the one before it.
	around := text[:start+lineEnd(text[start:])]
	if fresh = plain(fresh); strings.HasSuffix(around[:strings.LastIndexByte(around, '\n')+1], "\r\n") {
		fresh = strings.ReplaceAll(fresh, "\n", "\r\n")
	}
	return text[:start] + fresh + text[end:], line, nil
}

// filesAdvance moves n bytes on in text, counting CRLF as one.
func filesAdvance(text string, at, n int) int {
	for range n {
		if strings.HasPrefix(text[at:], "\r\n") {
			at++
		}
		at++
	}
	return at
}

// filesLocate finds the only occurrence of old, or tells the model how to do better.
func filesLocate(text, old string) (at, line int, err error) {
	lineAt := func(at int) int { return 1 + strings.Count(text[:at], "\n") }
	if old == "" {
		return 0, 0, errors.New("old_string is empty")
	}
	if at = strings.Index(text, old); at < 0 {
		opening, _, _ := strings.Cut(strings.TrimSpace(old), "\n")
		if near := strings.Index(text, strings.TrimSpace(opening)); near >= 0 && opening != "" {
			from, lines := strings.LastIndexByte(text[:near], '\n')+1, strings.Count(old, "\n")+1
			there := slices.Collect(strings.Lines(headOf(text[from:], 2000)))
			return 0, 0, fmt.Errorf("old_string is not in it. From line %d it has:\n%s", lineAt(near), strings.Join(there[:min(lines, len(there))], ""))
		}
		return 0, 0, errors.New("old_string is not in it; read the file, and copy the text exactly")
	}
	if next := strings.Index(text[at+1:], old); next >= 0 {
		return 0, 0, fmt.Errorf("old_string occurs more than once, first at lines %d and %d; include more of the text around it", lineAt(at), lineAt(at+1+next))
	}
	return at, lineAt(at), nil
}
