// A session's history: a tree of messages, which is a pure function of the journal's entries.

package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"
)

// The types of entry that shape the tree. Any other is a note, kept for whoever wrote it.
const (
	EntryMessage = "message" // a message below Parent, which becomes the head
	EntrySummary = "summary" // the same, but it stands in for all above it except Keep
	EntryEdit    = "edit"
)

// An Entry is a line of the journal. Ids count up from 1, and the parent of a first message is 0.
type Entry struct {
	ID      int             `json:"id"`
	Parent  int             `json:"parent"`
	Type    string          `json:"type"`
	At      time.Time       `json:"at"`
	Message *Message        `json:"message,omitempty"`
	Keep    []int           `json:"keep,omitempty"`
	Edit    *Edit           `json:"edit,omitempty"`
	Settles int             `json:"settles,omitempty"` // the entry of a queued message that this one delivers or drops
	Data    json.RawMessage `json:"data,omitempty"`
}

func (e Entry) valid() bool {
	switch e.Type {
	case EntryMessage, EntrySummary:
		return e.Message != nil
	case EntryEdit:
		return e.Edit != nil && !slices.ContainsFunc(e.Edit.Put, func(n Node) bool { return n.Message == nil })
	}
	return e.ID > 0
}

// A Node is a message in the tree. Its id is that of the entry that made it.
type Node struct {
	ID      int      `json:"id"`
	Parent  int      `json:"parent"`
	Message *Message `json:"message"`
	Summary bool     `json:"summary,omitempty"`
	Keep    []int    `json:"keep,omitempty"`
}

// An Edit is any change to the tree, made in one step.
type Edit struct {
	Put    []Node `json:"put,omitempty"` // added, or put in the place of the node with that id
	Remove []int  `json:"remove,omitempty"`
	Head   int    `json:"head"` // where the conversation goes on; 0 starts afresh
}

// NewNode stands, anywhere in an Edit, for the id of the one node that the edit adds.
const NewNode = -1

// History is safe for concurrent use.
type History struct {
	mu      sync.Mutex
	journal Journal
	lastID  int
	nodes   map[int]Node
	head    int
	context []Node // nil when it must be worked out again
	notes   []Entry
	settled map[int]bool
}

// NewHistory replays entries. With a nil journal, the history can only be read.
func NewHistory(journal Journal, entries []Entry) *History {
	h := &History{journal: journal, nodes: make(map[int]Node, len(entries)), settled: map[int]bool{}}
	for _, entry := range entries {
		h.apply(entry)
	}
	return h
}

// Append writes an entry below the head, and returns its id. If it cannot be written, nothing changes.
func (h *History) Append(entry Entry) (int, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	entry.ID, entry.Parent, entry.At = h.lastID+1, h.head, time.Now().UTC()
	if h.journal == nil || !entry.valid() {
		return 0, errors.New("the session is closed, or the entry lacks its content")
	}
	if err := h.journal.Append(entry); err != nil {
		return 0, err
	}
	h.apply(entry)
	return entry.ID, nil
}

// Edit changes the tree. The caller sees to it that it stays a tree.
func (h *History) Edit(edit Edit) error {
	_, err := h.Append(Entry{Type: EntryEdit, Edit: &edit})
	return err
}

// Note stores data that is no part of the conversation, under a type of the caller's choosing.
func (h *History) Note(kind string, data any) error {
	_, err := h.Append(Entry{Type: kind, Data: encodeJSON(data)})
	return err
}

// Notes returns the entries of one such type that no later entry settles, oldest first.
func (h *History) Notes(kind string) []Entry {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(h.notes), func(e Entry) bool { return e.Type != kind || h.settled[e.ID] })
}

// LastNote decodes the newest note of a type into v, and reports whether it could.
func (h *History) LastNote(kind string, v any) bool {
	notes := h.Notes(kind)
	return len(notes) > 0 && json.Unmarshal(notes[len(notes)-1].Data, v) == nil
}

func (h *History) apply(entry Entry) {
	h.lastID, h.settled[entry.Settles] = max(h.lastID, entry.ID), true
	switch entry.Type {
	case EntryMessage, EntrySummary:
		node := Node{ID: entry.ID, Parent: entry.Parent, Message: entry.Message, Summary: entry.Type == EntrySummary, Keep: entry.Keep}
		h.nodes[node.ID], h.head = node, node.ID
		if h.context != nil && !node.Summary {
			h.context = append(h.context, node)
			return
		}
	case EntryEdit:
		h.applyEdit(entry.Edit, entry.ID)
	default:
		h.notes = append(h.notes, entry)
		return
	}
	h.context = nil
}

func (h *History) applyEdit(edit *Edit, newID int) {
	resolve := func(id int) int {
		if id == NewNode {
			return newID
		}
		return id
	}
	for _, node := range edit.Put {
		node.ID, node.Parent, node.Keep = resolve(node.ID), resolve(node.Parent), slices.Clone(node.Keep)
		for i, id := range node.Keep {
			node.Keep[i] = resolve(id)
		}
		h.nodes[node.ID] = node
	}
	for _, id := range edit.Remove {
		delete(h.nodes, id)
	}
	h.head = resolve(edit.Head)
}

// Head returns the id of the message that the next one will follow.
func (h *History) Head() int {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.head
}

// Nodes returns the whole tree, by id.
func (h *History) Nodes() []Node {
	h.mu.Lock()
	defer h.mu.Unlock()
	return sortBy(slices.Collect(maps.Values(h.nodes)), func(a, b Node) int { return cmp.Compare(a.ID, b.ID) })
}

// Path returns the branch from its first message to the head.
func (h *History) Path() []Node {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.climb(false)
}

// Context returns what the model sees of the branch: its last summary, what that keeps, and what follows.
// The caller must not change it.
func (h *History) Context() []Node {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.context == nil {
		h.context = h.climb(true)
		if len(h.context) > 0 {
			var kept []Node
			for _, id := range h.context[0].Keep {
				if node, exists := h.nodes[id]; exists {
					kept = append(kept, node)
				}
			}
			h.context = slices.Insert(h.context, 1, kept...)
		}
	}
	return slices.Clip(h.context)
}

func (h *History) climb(toSummary bool) (path []Node) {
	// The bound on the length matters only if someone has edited a loop into the file.
	for node, ok := h.nodes[h.head]; ok && len(path) < len(h.nodes); node, ok = h.nodes[node.Parent] {
		if path = append(path, node); toSummary && node.Summary {
			break
		}
	}
	slices.Reverse(path)
	return path
}

// Sync makes everything so far survive a power cut.
func (h *History) Sync() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.journal == nil {
		return nil
	}
	return h.journal.Sync()
}

// Close lets go of the journal.
func (h *History) Close() (err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.journal != nil {
		err, h.journal = h.journal.Close(), nil
	}
	return err
}

func messagesOf(nodes []Node) []*Message {
	messages := make([]*Message, len(nodes))
	for i, node := range nodes {
		messages[i] = node.Message
	}
	return messages
}
