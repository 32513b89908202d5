// The long-term store: <workspace>/_memory.json, which people may edit, and code must not.
//
// Code can reach that file, so the truth is a private copy (memory_copy.go). Every change happens under
// one lock for all processes, and starts by reconciling the two.

package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

const (
	maxMemoryBytes = 64 << 20 // the file is rewritten at each change
	maxKeyBytes    = 256      // keys go into the prompt
	maxValueBytes  = 1 << 20
)

// A Memo is one remembered value.
type Memo struct {
	Key   string    `json:"key"`
	Value string    `json:"value"`
	At    time.Time `json:"at"` // when it was written

	raw   json.RawMessage // the value in the file, where a person may have put a number or a list
	line  []byte          // the memo as the file spells it
	terms []uint64        // made by the first search to meet it
	place int             // in Memory.order
	gone  bool            // deleted or replaced
}

// Memory is the long-term store. It is safe for concurrent use, also by several processes.
type Memory struct {
	path, dir string // the public file; the private folder
	warn      func(string)

	mu    sync.Mutex
	memos map[string]*Memo
	order []*Memo // as in the file; it may still hold some that are gone
	copy  memoryCopy
	seen  []byte // the file when it last agreed with the copy
	stat  fs.FileInfo
}

// OpenMemory opens a workspace's store. It tells warn of any file that it sets aside.
func OpenMemory(workspace, stateDir string, warn func(string)) (*Memory, error) {
	name, err := filepath.Rel(stateDir, workspace) // relative, so that a project can be moved
	if err != nil {
		name = workspace
	}
	dir := filepath.Join(stateDir, fmt.Sprintf("memory-%.6x", sha256.Sum256([]byte(filepath.ToSlash(name)))))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, diskError(err)
	}
	m := &Memory{path: filepath.Join(workspace, memoryFile), dir: dir, warn: warn, memos: map[string]*Memo{}}
	m.copy.path = filepath.Join(dir, "copy.jsonl")
	return m, m.change(func() error { return nil })
}

// Set stores a value. When it returns, the value is on disk.
func (m *Memory) Set(key, value string) error {
	if key == "" || len(key) > maxKeyBytes || len(value) > maxValueBytes {
		return fmt.Errorf("a key has 1 to %d bytes, and a value at most %s", maxKeyBytes, byteCount(maxValueBytes))
	}
	return m.change(func() error { return m.save([]memoryWrite{{Key: key, Value: encodeJSON(value), At: time.Now()}}) })
}

// Delete removes keys, and reports how many of them there were.
func (m *Memory) Delete(keys ...string) (deleted int, err error) {
	err = m.change(func() error {
		var writes []memoryWrite
		for _, key := range keys {
			if m.memos[key] != nil {
				writes = append(writes, memoryWrite{Key: key})
			}
		}
		if deleted = len(writes); deleted == 0 {
			return nil
		}
		return m.save(writes)
	})
	return deleted, err
}

// Get returns one value.
func (m *Memory) Get(key string) (value string, found bool) {
	defer m.read()()
	if memo := m.memos[key]; memo != nil {
		return memo.Value, true
	}
	return "", false
}

// Recent returns every memo, the latest write first.
func (m *Memory) Recent() []*Memo {
	defer m.read()()
	memos := slices.Clone(m.live())
	slices.Reverse(memos)
	sortBy(memos, func(a, b *Memo) int { return b.At.Compare(a.At) })
	return memos
}

// Guard marks the time while code runs: whatever changes the file until release is not trusted.
// The mark is a file, so that it holds for other processes, and outlasts a crash of this one.
func (m *Memory) Guard() (release func(), err error) {
	var mark *lockedFile
	err = m.change(func() (err error) {
		mark, err = openLocked(filepath.Join(m.dir, markPrefix+newID()), false)
		return err
	})
	return func() {
		mark.Close() // unlocked, it counts once more and is then cleared away
		if err := m.change(func() error { return nil }); err != nil {
			m.warn(err.Error())
		}
	}, err
}

// read locks the store for reading, first catching up if the file looks different.
func (m *Memory) read() (unlock func()) {
	now, _ := os.Lstat(m.path)
	m.mu.Lock()
	if was := m.stat; (now != nil || was != nil) && !(os.SameFile(now, was) && now.Size() == was.Size() && now.ModTime().Equal(was.ModTime())) {
		if err := m.changeLocked(func() error { return nil }); err != nil {
			m.warn(err.Error())
		}
	}
	return m.mu.Unlock
}

func (m *Memory) change(do func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.changeLocked(do)
}

func (m *Memory) changeLocked(do func() error) error {
	lock, err := openLocked(filepath.Join(m.dir, "lock"), true)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := m.reconcile(); err != nil {
		return err
	}
	return do()
}

// save writes the public file first. After a crash between the two, the copy takes it in like any edit.
func (m *Memory) save(writes []memoryWrite) error {
	m.apply(writes)
	err := m.publish()
	if err == nil {
		err = m.copy.append(writes, true)
	}
	if err != nil {
		m.forget()
		return fmt.Errorf("memory was not saved: %w", err)
	}
	m.copy.compact(m.live())
	return nil
}

// forget drops what is held in RAM, so that the next use reads what the disk really has.
func (m *Memory) forget() {
	m.memos, m.order, m.seen, m.copy = map[string]*Memo{}, nil, nil, memoryCopy{path: m.copy.path}
	m.stat, _ = os.Lstat(m.dir) // unlike the file, whatever that is now
}

func (m *Memory) apply(writes []memoryWrite) {
	for _, w := range writes {
		memo, old := &Memo{Key: w.Key, At: w.At, raw: w.Value, place: len(m.order)}, m.memos[w.Key]
		if old != nil {
			old.gone, memo.place = true, old.place
		}
		if delete(m.memos, w.Key); w.Value == nil {
			continue
		}
		if old == nil {
			m.order = append(m.order, nil)
		}
		memo.Value, m.memos[w.Key], m.order[memo.place] = memoText(w.Value), memo, memo
	}
}

func memoText(raw json.RawMessage) string {
	if raw[0] == '"' && bytes.IndexByte(raw, '\\') < 0 {
		return string(raw[1 : len(raw)-1])
	}
	text := string(raw)
	json.Unmarshal(raw, &text) // anything but a string stays as it is spelled
	return text
}

func (m *Memory) live() []*Memo {
	if len(m.order) > len(m.memos) {
		m.order = slices.DeleteFunc(m.order, func(memo *Memo) bool { return memo.gone })
		for i, memo := range m.order {
			memo.place = i
		}
	}
	return m.order
}

// render spells the public file.
func (m *Memory) render() []byte {
	data := append(make([]byte, 0, len(m.seen)+1024), '{')
	for _, memo := range m.live() {
		if memo.line == nil {
			memo.line = slices.Concat([]byte("\n  "), encodeJSON(memo.Key), []byte(": "), memo.raw, []byte(","))
		}
		data = append(data, memo.line...)
	}
	return append(bytes.TrimSuffix(data, []byte(",")), "\n}\n"...)
}

// publish writes the public file.
func (m *Memory) publish() error {
	data := m.render()
	if len(data) > maxMemoryBytes {
		return fmt.Errorf("%s would pass the limit of %s; delete some keys", m.path, byteCount(maxMemoryBytes))
	}
	if err := writeDurably(m.path, data); err != nil {
		return err
	}
	m.seen = data
	m.stat, _ = os.Lstat(m.path)
	return nil
}
