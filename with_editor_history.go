// The lines that were entered, kept in .satchel/history as a JSON string each.

package main

import (
	"encoding/json"
	"io"
	"slices"
	"strings"
)

const (
	editorHistoryEntries = 1000
	editorEntryBytes     = 8 << 10 // a longer one is a paste, and lasts only as long as the REPL
)

// editorSecret matches what looks like a credential. The agent knows only its own.
var editorSecret = pattern(`\b(sk-|sk_live_|gh[pousr]_|github_pat_|glpat-|hf_|xox[a-z]-|AKIA|AIza|eyJ)[\w-]{16}|PRIVATE KEY-----|://[^/\s:]+:[^/\s]+@|` +
	`(?i:(password|passwd|secret|token|api[_ -]?key)["']?\s*[=:]\s*\S|password is \S|bearer \S{16})`)

type editorHistory struct {
	agent   *Agent
	entries []string
	loaded  bool
}

// load returns a copy of the entries. The first call reads the file, and shortens it if it has doubled.
func (h *editorHistory) load() []string {
	if !h.loaded {
		h.loaded = true
		h.warn(h.read())
	}
	return slices.Clone(h.entries)
}

func (h *editorHistory) read() error {
	file, err := openLocked(h.agent.StatePath("history"), true)
	if err != nil {
		return err
	}
	defer file.Close()
	data, err := io.ReadAll(file)
	lines := slices.Collect(strings.Lines(string(data)))
	kept := lines[max(len(lines)-editorHistoryEntries, 0):]
	for _, line := range kept {
		var entry string
		if json.Unmarshal([]byte(line), &entry) == nil { // a crash may have torn one
			h.entries = append(h.entries, plainText(entry))
		}
	}
	if err != nil || len(lines) < 2*editorHistoryEntries {
		return err
	}
	return writeDurably(file.Name(), []byte(strings.Join(kept, "")))
}

// add keeps a line. One that starts with a space, or holds a secret, stays off the disk.
func (h *editorHistory) add(line string) {
	if n := len(h.entries); strings.TrimSpace(line) == "" || n > 0 && h.entries[n-1] == line {
		return
	}
	h.entries = append(h.entries, line)
	if len(line) <= editorEntryBytes && line[0] != ' ' && h.agent.Secrets.Redact(line) == line && !editorSecret().MatchString(line) {
		h.warn(h.write(line))
	}
}

func (h *editorHistory) write(line string) error {
	file, err := openLocked(h.agent.StatePath("history"), true)
	if err != nil {
		return err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	return appendAt(file.File, size, append(encodeJSON(line), '\n'))
}

func (h *editorHistory) warn(err error) {
	if err != nil {
		h.agent.Warn("the history of lines is not being kept: %v", err)
	}
}
