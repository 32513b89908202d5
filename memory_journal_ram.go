// Sessions that are not meant to outlive the process.

package main

import (
	"fmt"
	"io/fs"
	"slices"
	"sync"
)

// MemorySessions keeps journals in RAM. The zero value is ready.
type MemorySessions struct {
	mu      sync.Mutex
	entries map[string][]Entry
	open    map[string]bool
}

func (s *MemorySessions) Open(id string) (Journal, []Entry, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		s.entries, s.open = map[string][]Entry{}, map[string]bool{}
	}
	if s.open[id] {
		return nil, nil, sessionBusy(id)
	}
	s.open[id] = true
	return memoryJournal{s, id}, slices.Clone(s.entries[id]), nil
}

func (s *MemorySessions) Read(id string) ([]Entry, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.entries[id] == nil {
		return nil, fmt.Errorf("session %q: %w", id, fs.ErrNotExist)
	}
	return slices.Clone(s.entries[id]), nil
}

func (s *MemorySessions) List() (list []SessionInfo, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for id, entries := range s.entries {
		list = append(list, SessionInfo{ID: id, Updated: entries[len(entries)-1].At})
	}
	return latestFirst(list), nil
}

func (s *MemorySessions) Delete(id string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open[id] {
		return sessionBusy(id)
	} else if s.entries[id] == nil {
		return fmt.Errorf("session %q: %w", id, fs.ErrNotExist)
	}
	delete(s.entries, id)
	return nil
}

type memoryJournal struct {
	*MemorySessions
	id string
}

func (j memoryJournal) Append(entry Entry) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries[j.id] = append(j.entries[j.id], entry)
	return nil
}

func (j memoryJournal) Sync() error { return nil }

func (j memoryJournal) Close() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	delete(j.open, j.id)
	return nil
}
