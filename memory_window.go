// The short-term window: which messages a summary replaces, and which it keeps word for word.

package main

import (
	"context"
	"errors"
	"slices"
	"strings"
)

// A Summary is being written, or has been, of a history as it once stood.
type Summary struct {
	covers []Node
	keep   []int
	cancel context.CancelFunc
	done   chan struct{}
	text   string
	err    error
}

// A Tail limits how much of the end of a history a summary keeps, and how many tokens of pinned results.
type Tail struct{ Messages, Tokens, Pinned int }

// A SummariseFunc writes a summary of old, which are those of all that will be dropped.
type SummariseFunc func(ctx context.Context, all, old []*Message) (string, error)

// StartSummary begins a summary in the background. It returns nil if there is nothing to drop.
func StartSummary(ctx context.Context, h *History, tail Tail, summarise SummariseFunc) *Summary {
	s := &Summary{covers: h.Context(), done: make(chan struct{})}
	var old []*Message
	if s.keep, old = splitWindow(s.covers, tail); len(old) == 0 || len(old) == 1 && s.covers[0].Summary {
		return nil
	}
	ctx, s.cancel = context.WithCancel(ctx)
	go func() {
		defer close(s.done)
		defer s.cancel()
		s.text, s.err = summarise(ctx, messagesOf(s.covers), old)
		if s.text = strings.TrimSpace(s.text); s.err == nil && s.text == "" {
			s.err = errors.New("the summary came back empty")
		}
	}()
	return s
}

// splitWindow keeps the current task, pinned messages, and a tail that parts no call from its result.
func splitWindow(nodes []Node, tail Tail) (keep []int, old []*Message) {
	from, task := len(nodes), -1
	for from > 0 && len(nodes)-from < tail.Messages && nodes[from-1].Message.tokens() <= tail.Tokens {
		from--
		tail.Tokens -= nodes[from].Message.tokens()
	}
	for from < len(nodes) && nodes[from].Message.Role == RoleTool {
		from++
	}
	for i, node := range nodes {
		if node.Message.Role == RoleUser && node.Message.Source != SourceAgent && (!node.Message.Joined || task < 0) {
			task = i
		}
	}
	for i, node := range slices.Backward(nodes) {
		m := node.Message
		pinned := m.Pin != ""
		if pinned && m.Role == RoleTool { // the oldest give way, or they could fill the window for good; they can be loaded again
			tail.Pinned -= m.tokens()
			pinned = tail.Pinned >= 0
		}
		asked := task >= 0 && i >= task && m.Role == RoleUser // the task, and how it was steered since
		if !node.Summary && (i >= from || asked || pinned) {
			keep = append(keep, node.ID)
		} else {
			old = append(old, m)
		}
	}
	slices.Reverse(keep)
	slices.Reverse(old)
	return keep, old
}

// Ready reports whether Apply would return at once.
func (s *Summary) Ready() bool {
	select {
	case <-s.done:
		return true
	default:
		return false
	}
}

// Cancel gives the summary up, and waits until it has stopped.
func (s *Summary) Cancel() {
	s.cancel()
	<-s.done
}

// Apply waits for the summary and adds it, if what it covers is still how the history begins.
// On an error, nothing is dropped.
func (s *Summary) Apply(ctx context.Context, h *History) (applied bool, err error) {
	defer context.AfterFunc(ctx, s.cancel)()
	<-s.done
	now := h.Context()
	if s.err != nil || sharedPrefix(messagesOf(s.covers), messagesOf(now)) < len(s.covers) {
		return false, s.err
	}
	for _, node := range now[len(s.covers):] {
		s.keep = append(s.keep, node.ID)
	}
	message := &Message{Role: RoleUser, Source: SourceAgent, Text: "[Summary of the conversation so far]\n" + s.text}
	_, err = h.Append(Entry{Type: EntrySummary, Message: message, Keep: s.keep})
	return err == nil, err
}
