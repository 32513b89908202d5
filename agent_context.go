// Staying inside the model's context: estimating, noticing silent cuts, and shrinking.

package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"path"
)

// largeRequest is the size, in tokens, from which a request could overflow the smallest window in use.
// Below it, the server is not asked for its window first, which keeps that off the start-up path.
const largeRequest = 1200

// fittedRequest returns the next request, having first made room for it if the window is known to need that.
func (s *Session) fittedRequest(ctx context.Context) (*Request, error) {
	request, err := s.request(ctx)
	if err != nil {
		return nil, err
	}
	if s.estimate() > largeRequest {
		s.Model.ContextTokens(ctx)
	}
	if s.estimate() > s.Model.facts().room() && s.shrink(ctx) {
		if request, err = s.request(ctx); err != nil {
			return nil, err
		}
	}
	if facts := s.Model.facts(); !facts.guessed && s.estimate() > facts.tokens(1, math.MaxInt) {
		return nil, &LLMError{Cause: CauseOverflow, Window: -1, Message: fmt.Sprintf(
			"this does not fit the model's context: about %.0f tokens, of %d. Put long input in a file in the workspace, or give the model a larger context",
			float64(s.estimate())*facts.scale, facts.window)}
	}
	return request, nil
}

// checkUsage corrects the estimate from the server's count, unless that count shows that the prompt was cut.
func (s *Session) checkUsage(request *Request, reply *Reply) error {
	counted, estimate, facts, last := reply.Usage.Input, s.estimate(), s.Model.facts(), s.lastCount
	s.lastCount = tokenCount{counted, estimate}
	// A tiny count from an unknown server is more likely a stub's than a window's.
	if mayCut := facts.ollama && counted > 0 || counted >= 1000 && (facts.window == 0 || s.Model.ModelConfig.ContextTokens > 0 || facts.guessed); mayCut {
		stalled := last.counted >= counted && estimate > last.estimate+200 && len(request.Tools) == 0
		if stalled || counted < estimate*7/10 && counted < fewestTokens(request.Messages)*9/10 {
			s.Model.learn(func(l *learned) { l.ollama = true })
			s.lastCount = tokenCount{}
			refusal := &LLMError{Cause: CauseOverflow, Message: "the server cut the prompt short, as it does not fit the model's context"}
			if facts.window == 0 || !facts.ollama {
				refusal.Window = max(counted, last.counted)
			}
			return refusal
		}
	}
	if counted > 500 { // below that, the template's own tokens weigh too much
		s.Model.learn(func(l *learned) { l.scale = min(max(float64(counted)/float64(estimate), 0.6), 3) })
	}
	return nil
}

type tokenCount struct{ counted, estimate int }

// overflowed learns from a request that proved too long, and reports whether the next will be shorter.
func (s *Session) overflowed(ctx context.Context, refusal *LLMError) bool {
	if refusal.Window < 0 { // our own refusal, made after shrinking
		return false
	}
	if refusal.Window == 0 {
		s.Model.ContextTokens(ctx)
	}
	estimate := float64(s.estimate())
	s.Model.learn(func(l *learned) {
		if refusal.Window > 0 {
			l.window, l.guessed = refusal.Window, false
		} else if l.window == 0 || l.guessed {
			l.window, l.guessed = max(int(estimate*l.scale*0.8), 2048), true
		}
		l.scale = min(max(l.scale, float64(l.window)/estimate), 3)
	})
	return s.shrink(ctx)
}

// shrink cuts long results and, if that is not enough, summarises. It reports whether anything changed.
func (s *Session) shrink(ctx context.Context) bool {
	s.adviseOnOllama()
	before := s.estimate()
	changed := s.cutResults()
	if changed {
		s.request(ctx)
	}
	if !changed || s.estimate() > s.Model.facts().room()*3/4 {
		s.dropSummary()
		tail := s.tail()
		tail.Tokens = min(tail.Tokens, before/3)
		changed = s.applySummary(ctx, s.startSummary(tail)) || changed
	}
	return changed
}

func (s *Session) adviseOnOllama() {
	var advise bool
	s.Model.learn(func(l *learned) { advise, l.advised = l.ollama && !l.advised, l.ollama })
	if advise {
		s.Notice("Ollama gives this model about %d tokens of context, and satchel stays inside that. To raise it, start Ollama with OLLAMA_CONTEXT_LENGTH=32768.", s.Model.facts().window)
	}
}

// cutResults cuts the results that were recorded before the window was known.
func (s *Session) cutResults() bool {
	edit := Edit{Head: s.History.Head()}
	for _, node := range s.History.Context() {
		if cut := *node.Message; cut.Role == RoleTool && s.fitResult(&cut, nil) {
			node.Message = &cut
			edit.Put = append(edit.Put, node)
		}
	}
	return edit.Put != nil && s.History.Edit(edit) == nil
}

// fitResult cuts a result to its share of the context, and leaves the whole where code can read it.
func (s *Session) fitResult(m *Message, shorten func(string, int) string) (cut bool) {
	facts := s.Model.facts()
	budget := min(facts.tokens(0.2, 4000), 12000)
	if m.Pin != "" { // instructions are worth more room than output
		budget = facts.tokens(0.4, 100000)
	}
	if len(m.Text) <= budget || estimateTokens(m.Text) <= budget {
		return false
	}
	size := bytesForTokens(m.Text, budget*3/4)
	if shorten != nil {
		m.Text = shorten(m.Text, size)
		return true
	}
	workspace, advice := s.Agent.Workspace, ""
	name := path.Join(".output", fmt.Sprintf("%.5x.txt", sha256.Sum256([]byte(m.Text))))
	if workspace.WriteFile(".output/.gitignore", []byte("*\n")) == nil && workspace.WriteFile(name, []byte(m.Text)) == nil {
		advice = "; to see it, read a part of the file " + name
	}
	m.Text = clip(m.Text, size, advice)
	return true
}
