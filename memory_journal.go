// Where sessions are kept: an append-only journal each.

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
	"unicode"
)

// A SessionStore keeps journals. It is safe for concurrent use.
type SessionStore interface {
	// Open creates the session if need be, and is its only writer until the journal is closed.
	Open(id string) (Journal, []Entry, error)
	// Read works beside a writer. For an unknown session, its error is fs.ErrNotExist.
	Read(id string) ([]Entry, error)
	// List returns the sessions that have entries, the last used first.
	List() ([]SessionInfo, error)
	// Delete refuses a session that is open.
	Delete(id string) error
}

// A Journal takes a session's entries. One that is appended survives SIGKILL; after Sync, a power cut.
type Journal interface {
	Append(Entry) error
	Sync() error
	Close() error
}

// SessionInfo is a line of a list of sessions.
type SessionInfo struct {
	ID      string    `json:"id"`
	Updated time.Time `json:"updated"`
}

func latestFirst(list []SessionInfo) []SessionInfo {
	sortBy(list, func(a, b SessionInfo) int { return b.Updated.Compare(a.Updated) })
	return list
}

func sessionBusy(id string) error {
	return fmt.Errorf("session %q is in use (%w); close it there, or choose another --session", id, errLocked)
}

const (
	journalHeader   = `{"format":"satchel-session","version":1}` + "\n"
	maxJournalBytes = 1 << 30
)

// FileSessions is a folder of journals, ID.jsonl each.
type FileSessions string

func (dir FileSessions) path(id string) (string, error) {
	foreign := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_.+-", r)
	}
	if id == "" || id[0] == '.' || len(id) > 200 || strings.ContainsFunc(id, foreign) {
		return "", UsageError{fmt.Errorf("%q is no session id: use up to 200 letters, digits, dots, dashes and underscores", oneLine(id, 60))}
	}
	return filepath.Join(string(dir), id+".jsonl"), nil
}

func (dir FileSessions) lock(id string) (*lockedFile, error) {
	path, err := dir.path(id)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(string(dir), 0o700); err != nil {
		return nil, diskError(err)
	}
	f, err := openLocked(path, false)
	for try := 0; err == errLocked && try < 10; try++ { // a process that was just killed may not have let go yet
		time.Sleep(20 * time.Millisecond)
		f, err = openLocked(path, false)
	}
	if err == errLocked {
		err = sessionBusy(id)
	}
	return f, err
}

func (dir FileSessions) Open(id string) (Journal, []Entry, error) {
	f, err := dir.lock(id)
	if err != nil {
		return nil, nil, err
	}
	entries, whole, err := readJournal(f.Name())
	if err == nil {
		err = diskError(f.Truncate(whole))
	}
	if err != nil {
		f.Close()
		return nil, nil, err
	}
	return &fileJournal{file: f, size: whole, isNew: whole == 0}, entries, nil
}

func (dir FileSessions) Read(id string) ([]Entry, error) {
	path, err := dir.path(id)
	if err != nil {
		return nil, err
	}
	entries, _, err := readJournal(path)
	return entries, err
}

// readJournal also returns how many bytes are whole lines. What follows was torn by a crash, and never acknowledged.
func readJournal(path string) (entries []Entry, whole int64, err error) {
	data, err := readFile(path, maxJournalBytes)
	if err != nil || strings.HasPrefix(journalHeader, string(data[:min(len(data), len(journalHeader)+1)])) {
		return nil, 0, err
	}
	lines, known := bytes.CutPrefix(data, []byte(journalHeader))
	if !known {
		return nil, 0, fmt.Errorf("%s is damaged, or from a newer satchel; it is left as it is, so choose another --session", path)
	}
	lines = lines[:bytes.LastIndexByte(lines, '\n')+1]
	entries = make([]Entry, 0, bytes.Count(lines, []byte("\n")))
	for line := range bytes.Lines(lines) {
		var entry Entry
		if err := json.Unmarshal(line, &entry); err != nil || !entry.valid() {
			return nil, 0, fmt.Errorf("%s: line %d is damaged; it is left as it is, so mend that line or choose another --session", path, len(entries)+2)
		}
		entries = append(entries, entry)
	}
	return entries, int64(len(journalHeader) + len(lines)), nil
}

func (dir FileSessions) List() (list []SessionInfo, err error) {
	files, err := os.ReadDir(string(dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, file := range files {
		id, isJournal := strings.CutSuffix(file.Name(), ".jsonl")
		if info, err := file.Info(); isJournal && err == nil && info.Size() > 0 {
			list = append(list, SessionInfo{ID: id, Updated: info.ModTime()})
		}
	}
	return latestFirst(list), nil
}

func (dir FileSessions) Delete(id string) error {
	f, err := dir.lock(id)
	if err != nil {
		return err
	}
	if info, err := f.Stat(); err == nil && info.Size() == 0 {
		return errors.Join(fmt.Errorf("session %q: %w", id, fs.ErrNotExist), removeLocked(f))
	}
	return removeLocked(f)
}

// removeLocked removes a file before its lock can pass to anyone else. Windows wants it closed first.
func removeLocked(f *lockedFile) error {
	err := os.Remove(f.Name())
	if f.Close(); err != nil {
		return os.Remove(f.Name())
	}
	return nil
}

type fileJournal struct {
	file  *lockedFile
	size  int64
	isNew bool
}

func (j *fileJournal) Append(entry Entry) error {
	line := append(encodeJSON(entry), '\n')
	if j.size == 0 {
		line = append([]byte(journalHeader), line...)
	}
	if j.size+int64(len(line)) > maxJournalBytes {
		return fmt.Errorf("%s has reached the limit of %s; start a new session", j.file.Name(), byteCount(maxJournalBytes))
	}
	err := appendAt(j.file.File, j.size, line)
	if err == nil {
		j.size += int64(len(line))
	}
	return err
}

func (j *fileJournal) Sync() error {
	err := j.file.Sync()
	if j.isNew {
		syncDir(filepath.Dir(j.file.Name()))
		j.isNew = false
	}
	return diskError(err)
}

func (j *fileJournal) Close() error {
	if j.size == 0 {
		return removeLocked(j.file)
	}
	return j.file.Close()
}
