// Outside changes to the memory file: a person's are taken in, and those made while code ran are set aside.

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
)

// markPrefix starts the name of a file that says "do not trust the memory file". See Memory.Guard.
const markPrefix = "running-"

// reconcile makes RAM, the copy and the file agree. The caller holds both locks.
func (m *Memory) reconcile() error {
	if m.copy.replaced() {
		m.forget()
	}
	writes, err := m.copy.readNew()
	if err != nil {
		return err
	}
	if m.apply(writes); writes != nil {
		m.seen = m.render() // as its writer left the file; if it still is, it need not be parsed
	}
	if err := m.reconcileFile(); err != nil {
		return err
	}
	for _, path := range m.marks() {
		if mark, err := openLocked(path, false); err == nil { // its code has ended, or its process has
			mark.Close()
			os.Remove(path)
		}
	}
	return nil
}

func (m *Memory) marks() (paths []string) {
	entries, _ := os.ReadDir(m.dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), markPrefix) {
			paths = append(paths, filepath.Join(m.dir, entry.Name()))
		}
	}
	return paths
}

func (m *Memory) reconcileFile() error {
	stat, _ := os.Lstat(m.path)
	if stat != nil && (!stat.Mode().IsRegular() || stat.Size() > maxMemoryBytes) {
		return m.setAside("is not a regular file of at most " + byteCount(maxMemoryBytes))
	}
	data, err := readFile(m.path, maxMemoryBytes)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return m.setAside("cannot be read (" + err.Error() + ")")
	}
	if m.seen == nil || !bytes.Equal(data, m.seen) {
		content, err := parseMemory(data)
		if stat != nil && len(bytes.TrimSpace(data)) == 0 && len(m.memos) > 0 { // what a save on a full disk leaves
			err = errors.New("it is blank; to forget everything, delete it or write {}")
		}
		writes := m.differences(content, stat)
		switch {
		case (err != nil || writes != nil) && m.marks() != nil:
			return m.setAside("was changed while code ran")
		case err != nil:
			return m.setAside("is damaged (" + err.Error() + ")")
		}
		if err := m.copy.append(writes, false); err != nil {
			return err
		}
		m.apply(writes)
	}
	m.seen, m.stat = data, stat
	return nil
}

// differences returns the writes that would turn the store into the file's content.
func (m *Memory) differences(content []memoryWrite, stat fs.FileInfo) (writes []memoryWrite) {
	last := make(map[string]int, len(content))
	for i, w := range content {
		last[w.Key] = i
	}
	for i, w := range content {
		if old := m.memos[w.Key]; last[w.Key] == i && (old == nil || !bytes.Equal(old.raw, w.Value) && old.Value != memoText(w.Value)) {
			writes = append(writes, memoryWrite{Key: w.Key, Value: w.Value, At: stat.ModTime()})
		}
	}
	for key := range m.memos {
		if _, kept := last[key]; !kept {
			writes = append(writes, memoryWrite{Key: key})
		}
	}
	return writes
}

// setAside keeps the file under another name, and restores it from the copy.
func (m *Memory) setAside(reason string) error {
	// Without a mark, a crash after the rename would look like a person deleting the file.
	if err := os.WriteFile(filepath.Join(m.dir, markPrefix+"restore"), nil, 0o600); err != nil {
		return diskError(err)
	}
	aside := strings.TrimSuffix(m.path, "json") + time.Now().Format("20060102-150405-") + newID()[:4] + ".json"
	kept := "It is kept as " + aside + ", and the"
	if err := os.Rename(m.path, aside); errors.Is(err, fs.ErrNotExist) {
		kept = "The"
	} else if err != nil {
		return fmt.Errorf("%s %s, and cannot be set aside: %w", m.path, reason, diskError(err))
	}
	m.warn(fmt.Sprintf("%s %s. %s last good memory is restored.", m.path, reason, kept))
	return m.publish()
}

// parseMemory reads the public file, keeping its order. A file that is missing or blank is empty.
func parseMemory(data []byte) (writes []memoryWrite, err error) {
	text, err := decodeText(data)
	if err != nil || strings.TrimSpace(text) == "" {
		return nil, err
	}
	if !json.Valid([]byte(text)) {
		return nil, decodeJSON(text, nil)
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	if open, _ := decoder.Token(); open != json.Delim('{') {
		return nil, errors.New("it is not a JSON object of keys and values")
	}
	for decoder.More() {
		var value json.RawMessage
		key, _ := decoder.Token()
		decoder.Decode(&value) // the text is known to be valid
		if value[0] == '{' || value[0] == '[' {
			value = encodeJSON(value) // on one line, as the copy will spell it
		}
		writes = append(writes, memoryWrite{Key: key.(string), Value: value})
	}
	return writes, nil
}
