// When a session is summarised, and the default way of writing a summary.

package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
)

const summaryTask = "Summarise the conversation above in under 200 words: goals, facts, names, numbers, files, decisions and what is left to do. " +
	"Reply with the summary only, and use no actions."

func (s *Session) tail() Tail {
	memory, facts := s.Agent.Config.Memory, s.Model.facts()
	messages := min(max(memory.MaxShortTerm-memory.SummaryThreshold, 2), memory.SummaryThreshold/2)
	return Tail{Messages: messages, Tokens: facts.tokens(0.3, math.MaxInt), Pinned: facts.tokens(0.5, math.MaxInt)}
}

// windowLength counts messages as the model gets them: the results of one reply are one, and what is pinned is none.
func (s *Session) windowLength() (n int) {
	previous := ""
	for _, node := range s.History.Context() {
		if m := node.Message; m.Pin == "" && (m.Role != RoleTool || previous != RoleTool) {
			n++
		}
		previous = node.Message.Role
	}
	return n
}

// summariseAhead starts a summary, if one is due, to be made while the user reads.
func (s *Session) summariseAhead() {
	memory := s.Agent.Config.Memory
	if s.summary == nil && s.windowLength() >= min(memory.SummaryThreshold, memory.MaxShortTerm) {
		s.summary = s.startSummary(s.tail())
	}
}

// settleSummary runs before a turn. It takes a summary that is ready, and waits for one that is overdue.
func (s *Session) settleSummary(ctx context.Context) {
	if s.summary == nil {
		s.summariseAhead()
	} else if !s.summary.Ready() && s.windowLength() < s.Agent.Config.Memory.MaxShortTerm {
		return
	}
	s.applySummary(ctx, s.summary)
	s.summary = nil
}

// Compact summarises now, and reports whether that shortened the history.
func (s *Session) Compact(ctx context.Context) (shortened bool) {
	s.Between(func() error {
		s.dropSummary()
		shortened = s.applySummary(ctx, s.startSummary(s.tail()))
		return nil
	})
	return shortened
}

func (s *Session) startSummary(tail Tail) *Summary {
	return StartSummary(s.ctx, s.History, tail, s.Agent.Summariser(s))
}

func (s *Session) applySummary(ctx context.Context, summary *Summary) bool {
	if summary == nil {
		return false
	}
	s.Emit(EventSummarising, EventData{})
	applied, err := summary.Apply(ctx, s.History)
	if err != nil && ctx.Err() == nil {
		s.Notice("Summarising failed, so nothing was dropped: %v", err)
	}
	if applied {
		s.view = view{stale: true} // the prefix is new anyway, so the date and the keys may be too
		s.Emit(EventSummarised, EventData{})
	}
	return applied
}

func (s *Session) dropSummary() {
	if s.summary != nil {
		s.summary.Cancel()
		s.summary = nil
	}
}

// summariseWithModel is the default Summariser. It adds one message to the conversation as the server
// has it cached. Where that would not fit, the model reads the old messages a piece at a time.
func summariseWithModel(s *Session) SummariseFunc {
	a, model := s.Agent, s.Model
	request, err := s.request(s.ctx) // now, since the session may move on while the summary is written
	render, fits := transcript{native: s.native, blind: s.blind}, s.estimate()+100 < model.facts().tokens(0.9, math.MaxInt)
	return func(ctx context.Context, all, old []*Message) (string, error) {
		if err != nil {
			return "", err
		}
		if fits {
			request.Messages = render.update(append(all, &Message{Role: RoleUser, Text: summaryTask}))
			request.Prefix, request.Session = nil, ""
			text, err := a.Complete(ctx, model, request)
			_, text, _ = readActions(text, func(string) bool { return false })
			if refusal := new(LLMError); text != "" || err != nil && !(errors.As(err, &refusal) && refusal.Cause == CauseOverflow) {
				return text, err
			}
		}
		return summariseInPieces(ctx, a, model, old)
	}
}

func summariseInPieces(ctx context.Context, a *Agent, model *Model, old []*Message) (summary string, err error) {
	budget := model.facts().tokens(0.5, 2000)
	for len(old) > 0 && err == nil {
		var piece strings.Builder
		piece.WriteString(clip(summary, bytesForTokens(summary, budget/3), ""))
		for used := 0; len(old) > 0 && used < budget/2; old = old[1:] {
			text := old[0].Text + spellCalls(old[0].Calls)
			text = clip(text, bytesForTokens(text, budget/2), "")
			used += estimateTokens(text) + 5
			fmt.Fprintf(&piece, "\n\n%s: %s", old[0].Role, text)
		}
		prompt := &Message{Role: RoleUser, Text: strings.TrimSpace(piece.String()) + "\n\n" + summaryTask}
		summary, err = a.Complete(ctx, model, &Request{System: "You write short, factual summaries.", Messages: []*Message{prompt}})
	}
	return summary, err
}
