// History as a tree: forking, switching branches, and editing messages. Each change is one journal entry.
//
// Two rules hold after any change. A reply and the results of its calls stay together, as one exchange.
// A summary goes when anything above it changes: it would go on telling the old story, and the
// messages that it stood for are still there to be summarised again.

package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

func init() {
	register(Addon{
		Name:     "history",
		Commands: []Command{historyCommand()},
		Setup: func(a *Agent) error {
			a.Slash = append(a.Slash, historySlashCommands()...)
			return nil
		},
	})
}

// Fork makes the conversation go on from a message, or from nothing with 0. What followed stays, as a branch.
// Like the other edits, it waits for the turn in flight, so a hook or tool must not call it.
func (s *Session) Fork(id int) error {
	_, err := s.editHistory(func(t *historyTree) (err error) {
		t.head, err = t.place(id)
		return err
	})
	return err
}

// Switch goes to the end of the branch that holds a message. Where that forks, it takes the latest.
func (s *Session) Switch(id int) error {
	_, err := s.editHistory(func(t *historyTree) error {
		if _, err := t.exchange(id); err != nil {
			return err
		}
		leaves := slices.DeleteFunc(append(t.below(id), id), func(id int) bool { return t.children[id] != nil })
		t.head = slices.Max(leaves)
		return nil
	})
	return err
}

// Insert puts a message between another, or the start with 0, and all that follows it. It returns the new id.
func (s *Session) Insert(after int, m Message) (id int, err error) {
	if m.Role != RoleUser && m.Role != RoleAssistant || m.Calls != nil || strings.TrimSpace(m.Text) == "" && m.Images == nil {
		return 0, errors.New("an inserted message is the user's or the assistant's, is not empty, and makes no calls")
	}
	return s.editHistory(func(t *historyTree) error {
		parent, err := t.place(after)
		if err != nil {
			return err
		}
		for _, child := range t.children[parent] {
			t.setParent(child, NewNode)
		}
		if t.nodes[NewNode] = (Node{ID: NewNode, Parent: parent, Message: s.redact(&m)}); t.head == parent {
			t.head = NewNode
		}
		t.splice(t.summariesBelow(parent))
		return nil
	})
}

// Remove takes a message's exchange out of every branch, and closes the gap.
func (s *Session) Remove(id int) error {
	_, err := s.editHistory(func(t *historyTree) error {
		exchange, err := t.exchange(id)
		if err == nil {
			t.splice(append(exchange, t.summariesBelow(id)...))
		}
		return err
	})
	return err
}

// Update replaces a message's text. A reply keeps its calls, and gains none.
func (s *Session) Update(id int, text string) error {
	_, err := s.editHistory(func(t *historyTree) error {
		if _, err := t.exchange(id); err != nil {
			return err
		}
		node := t.nodes[id]
		node.Message = historyReworded(*node.Message, s.Agent.Secrets.Redact(text))
		t.nodes[id] = node
		t.splice(t.summariesBelow(id))
		return nil
	})
	return err
}

func historyReworded(m Message, text string) *Message {
	var written []ToolCall // these stood in the old text, and their results need them in the new
	for _, call := range m.Calls {
		if call.Inline {
			written = append(written, ToolCall{Name: call.Name, Args: call.Args})
		}
	}
	if written != nil {
		_, text, _ = readActions(text, func(string) bool { return false })
	}
	m.Text, m.Reasoning, m.Echo = strings.TrimSpace(text+spellCalls(written)), "", nil
	return &m
}

// Reparent moves a message's exchange, with all that follows it, below another message or to the start with 0.
func (s *Session) Reparent(id, parent int) error {
	_, err := s.editHistory(func(t *historyTree) error {
		exchange, err := t.exchange(id)
		if err != nil {
			return err
		}
		first := exchange[0]
		if parent, err = t.place(parent); err != nil {
			return err
		}
		moved := append(t.below(first), first)
		if slices.Contains(moved, parent) {
			return fmt.Errorf("message #%d cannot go below itself", id)
		}
		t.setParent(first, parent)
		t.splice(t.summaries(moved))
		return nil
	})
	return err
}

// Undo goes back to before the user's last message, and returns that. The actions that it led to are not undone.
func (s *Session) Undo() (undone Input, err error) {
	_, err = s.editHistory(func(t *historyTree) error {
		for _, node := range slices.Backward(s.History.Path()) {
			if m := node.Message; m.Role == RoleUser && m.Source != SourceAgent && !m.Joined {
				undone, t.head = Input{Text: m.Text, Images: m.Images, Source: m.Source}, node.Parent
				return nil
			}
		}
		return errors.New(s.Agent.T("You have said nothing yet on this branch."))
	})
	return undone, err
}

// editHistory lets change work on a copy of the tree, and records the difference.
func (s *Session) editHistory(change func(*historyTree) error) (entry int, err error) {
	err = s.Between(func() error {
		t := newHistoryTree(s.History)
		before := maps.Clone(t.nodes)
		if err := change(t); err != nil {
			return err
		}
		s.dropSummary()
		entry, err = s.History.Append(Entry{Type: EntryEdit, Edit: t.changesSince(before)})
		return err
	})
	return entry, err
}

// A historyTree is a working copy of a history.
type historyTree struct {
	nodes    map[int]Node
	children map[int][]int // as they were when the copy was made, oldest first
	head     int
}

func newHistoryTree(h *History) *historyTree {
	t := &historyTree{nodes: map[int]Node{}, children: map[int][]int{}, head: h.Head()}
	for _, node := range h.Nodes() {
		t.nodes[node.ID], t.children[node.Parent] = node, append(t.children[node.Parent], node.ID)
	}
	reached := map[int]Node{} // a loop that someone has typed into the file is out of reach, and so never walked
	for _, id := range t.below(0) {
		reached[id] = t.nodes[id]
	}
	t.nodes = reached
	return t
}

func (t *historyTree) isResult(id int) bool {
	return t.nodes[id].Message != nil && t.nodes[id].Message.Role == RoleTool
}

// exchange returns a reply and its results in order, given any of them. Any other message is alone in its own.
func (t *historyTree) exchange(id int) ([]int, error) {
	if t.nodes[id].Message == nil {
		return nil, fmt.Errorf("there is no message #%d", id)
	}
	for t.isResult(id) && t.nodes[id].Parent != 0 {
		id = t.nodes[id].Parent
	}
	ids := []int{id}
	for {
		next := slices.IndexFunc(t.children[id], t.isResult)
		if next < 0 {
			return ids, nil
		}
		id = t.children[id][next]
		ids = append(ids, id)
	}
}

// place returns the parent for something that is to follow a message: the end of its exchange.
func (t *historyTree) place(id int) (int, error) {
	if id == 0 {
		return 0, nil
	}
	exchange, err := t.exchange(id)
	if err != nil {
		return 0, err
	}
	return exchange[len(exchange)-1], nil
}

func (t *historyTree) below(id int) []int {
	ids := slices.Clone(t.children[id])
	for i := 0; i < len(ids); i++ {
		ids = append(ids, t.children[ids[i]]...)
	}
	return ids
}

func (t *historyTree) summaries(ids []int) []int {
	return slices.DeleteFunc(ids, func(id int) bool { return !t.nodes[id].Summary })
}

func (t *historyTree) summariesBelow(id int) []int { return t.summaries(t.below(id)) }

func (t *historyTree) setParent(id, parent int) {
	node := t.nodes[id]
	node.Parent = parent
	t.nodes[id] = node
}

// splice removes nodes, and hands what hung from them to their parents.
func (t *historyTree) splice(ids []int) {
	heirs := map[int]int{}
	for _, id := range ids {
		heirs[id] = t.nodes[id].Parent
		delete(t.nodes, id)
	}
	survivor := func(id int) int {
		for heir, gone := heirs[id]; gone; heir, gone = heirs[id] {
			id = heir
		}
		return id
	}
	for id, node := range t.nodes {
		t.setParent(id, survivor(node.Parent))
	}
	t.head = survivor(t.head)
}

func (t *historyTree) changesSince(before map[int]Node) *Edit {
	edit := &Edit{Head: t.head}
	for _, id := range slices.Sorted(maps.Keys(t.nodes)) {
		if node := t.nodes[id]; node.Parent != before[id].Parent || node.Message != before[id].Message {
			edit.Put = append(edit.Put, node)
		}
	}
	for _, id := range slices.Sorted(maps.Keys(before)) {
		if t.nodes[id].Message == nil {
			edit.Remove = append(edit.Remove, id)
		}
	}
	return edit
}
