// A session as its model sees it: the prompt and tool list, fixed, and then the transcript.

package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// An opening is what the prompt says of the world at a conversation's start. It is kept in the journal,
// so that a resumed session sends the prefix that the server may still have cached.
type opening struct {
	Date string `json:"date"`
	Keys string `json:"keys,omitempty"`
}

const entryOpening = "opening"

func (s *Session) currentOpening() opening {
	const maxKeys, maxBytes = 20, 300
	now := opening{Date: time.Now().Format("Monday 2006-01-02")}
	if s.Agent.Memory == nil {
		return now
	}
	memos, keys := s.Agent.Memory.Recent(), []string{}
	for _, memo := range memos {
		if len(keys) == maxKeys || len(strings.Join(keys, ", "))+len(memo.Key) > maxBytes {
			keys = append(keys, fmt.Sprintf("and %d more", len(memos)-len(keys)))
			break
		}
		keys = append(keys, oneLine(memo.Key, maxBytes))
	}
	now.Keys = s.Agent.Secrets.Redact(strings.Join(keys, ", "))
	return now
}

// All of a view follows from the profile and the history.
type view struct {
	transcript
	model     *Model // nil when the rest must be rendered anew
	opening   opening
	system    string
	specs     []ToolSpec
	fixed     int // the estimated tokens of the last two
	prefix    Prefix
	lastCount tokenCount
	stale     bool // the journal's opening is no longer the one to use
}

// Refresh makes changes to the Profile take effect. It costs the server its cache.
func (s *Session) Refresh() { s.model = nil }

// SystemPrompt returns the prompt as the next request will send it. Call it from a hook, or inside Between.
func (s *Session) SystemPrompt(ctx context.Context) string {
	facts := s.Model.facts()
	if s.model == s.Model && s.native == facts.native && s.blind == facts.blind {
		return s.system
	}
	if s.stale || !s.History.LastNote(entryOpening, &s.opening) {
		s.opening, s.stale = s.currentOpening(), true
	}
	if list, _ := s.Skills.Catalogue("- %s: %s\n", 4*largeRequest); len(list) > 2*largeRequest {
		s.Model.ContextTokens(ctx) // the budget of so long a catalogue depends on it
	}
	s.view = view{transcript: transcript{native: facts.native, blind: facts.blind}, model: s.Model, opening: s.opening, stale: s.stale}
	for _, section := range s.Prompt {
		s.system = joinParagraphs(s.system, strings.TrimSpace(section.Text(s)))
	}
	s.system = s.Agent.Secrets.Redact(s.system)
	if s.fixed = estimateTokens(s.system); s.native {
		for _, tool := range s.VisibleTools() {
			s.specs = append(s.specs, ToolSpec{tool.Name, tool.Description, tool.Schema})
		}
		s.fixed += estimateTokens(string(encodeJSON(s.specs)))
	}
	return s.system
}

// request returns the next request as the history now stands.
func (s *Session) request(ctx context.Context) (*Request, error) {
	request := &Request{System: s.SystemPrompt(ctx), Params: maps.Clone(s.Params), Session: s.ID, Prefix: &s.prefix}
	request.Tools, request.Messages = slices.Clip(s.specs), s.update(messagesOf(s.History.Context()))
	if s.stale {
		if err := s.History.Note(entryOpening, s.opening); err != nil {
			return nil, err
		}
		s.stale = false
	}
	return request, nil
}

// estimate returns the size of the last request in tokens, before correction.
func (s *Session) estimate() int { return s.fixed + s.transcript.tokens }
