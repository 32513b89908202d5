// Asking the model for one reply, and what is done when that fails.

package main

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"time"
)

// ask gets the turn's next reply. It retries, shrinks or falls back as the failure calls for.
func (t *Turn) ask(ctx context.Context) (*Reply, error) {
	s := t.Session
	for attempt, model := 1, s.Model; ; attempt++ {
		if model != s.Model {
			attempt, model = 1, s.Model
		}
		reply, err := t.attempt(ctx)
		var refusal *LLMError
		if ctx.Err() != nil || !errors.As(err, &refusal) {
			return reply, cmp.Or(ctx.Err(), err)
		}
		s.Emit(EventStepFailed, EventData{Code: string(refusal.Cause), Message: refusal.Message})
		failure := &Failure{Err: err, Attempt: attempt}
		failure.Wait, failure.Retry = t.remedy(ctx, attempt, refusal)
		for _, hooks := range s.Hooks {
			if hooks.ModelError != nil {
				hooks.ModelError(ctx, s, failure)
			}
		}
		if !failure.Retry {
			return nil, cmp.Or(ctx.Err(), failure.Err)
		}
		if failure.Wait > 0 {
			s.Notice("%v; trying again in %s", err, failure.Wait.Round(100*time.Millisecond))
			sleep(ctx, failure.Wait)
		}
	}
}

func (t *Turn) attempt(ctx context.Context) (*Reply, error) {
	s := t.Session
	request, err := s.fittedRequest(ctx)
	if err != nil {
		return nil, err
	}
	for _, hooks := range s.Hooks {
		if hooks.BeforeModel != nil {
			if err := hooks.BeforeModel(ctx, s, request); err != nil {
				return nil, err
			}
		}
	}
	s.Emit(EventStepStarted, EventData{})
	reply, err := s.stream(ctx, request)
	if err != nil {
		return nil, err
	}
	t.Usage = Usage{t.Usage.Input + reply.Usage.Input, t.Usage.Output + reply.Usage.Output, t.Usage.Cached + reply.Usage.Cached}
	if err := cmp.Or(s.checkUsage(request, reply), s.checkEmpty(reply)); err != nil {
		return nil, err
	}
	for _, hooks := range s.Hooks {
		if hooks.AfterModel != nil {
			if err := hooks.AfterModel(ctx, s, reply); err != nil {
				return nil, err
			}
		}
	}
	return reply, nil
}

// warmAfter is how long the model must be silent, or busy with what may be code, before that time is used to start Python.
const warmAfter = 20 * time.Millisecond

func (s *Session) stream(ctx context.Context, request *Request) (*Reply, error) {
	warm, inProse := time.AfterFunc(warmAfter, s.Agent.Runner.Warm), s.Tool("run") != nil
	defer warm.Stop()
	if !inProse {
		warm.Stop()
	}
	return s.Model.Backend.Complete(ctx, request, func(delta Delta) {
		if inProse = inProse && !strings.Contains(delta.Text, "`"); inProse {
			warm.Reset(warmAfter)
		}
		if delta.Notice != "" {
			s.Notice("%s", delta.Notice)
		}
		if delta.Reasoning != "" {
			s.Emit(EventReasoning, EventData{ReasoningDelta: delta.Reasoning})
		}
		if delta.Text != "" {
			s.Emit(EventText, EventData{MessageDelta: delta.Text})
		}
	})
}

// checkEmpty refuses a reply with nothing in it. Stored, it would fail every later request on strict servers.
func (s *Session) checkEmpty(reply *Reply) error {
	switch {
	case strings.TrimSpace(reply.Text) != "" || len(reply.Calls) > 0:
		return nil
	case reply.Reasoning != "":
		return &LLMError{Cause: CauseBusy, Message: "the model reasoned, but gave no answer"}
	case s.estimate() > largeRequest && reply.Usage.Output == 0 && (reply.Cut || reply.Usage.Input == 0):
		// This is how LM Studio and others report an overflow.
		return &LLMError{Cause: CauseOverflow, Message: "the reply was empty, as when the context is full"}
	case reply.Cut: // hidden reasoning can use up the whole allowance
		return &LLMError{Cause: CauseRequest, Message: "the server stopped the reply before its first word: a content filter, or too low a max_tokens in llm.params"}
	}
	return &LLMError{Cause: CauseBusy, Message: "the model's reply was empty"}
}

// remedy does what can be done about a failure, and says whether to ask again.
func (t *Turn) remedy(ctx context.Context, attempt int, refusal *LLMError) (wait time.Duration, again bool) {
	s := t.Session
	switch {
	case refusal.Cause == CauseOverflow:
		again = attempt <= 4 && s.overflowed(ctx, refusal)
		s.Model.learn(func(l *learned) {
			if l.guessed && !again { // a shorter request did not cure it, so it says nothing of the window
				l.window, l.guessed, l.scale = 0, false, 1
			}
		})
		return 0, again
	case refusal.Cause == CauseTools && s.native:
		s.Model.learn(func(l *learned) { l.native = false })
		s.Notice("%v\nThe server refuses native tools, so actions go inline from here on.", refusal)
		return 0, true
	case refusal.Cause == CauseImages && (t.Input.Images == nil || t.replied) && !s.blind:
		s.Model.learn(func(l *learned) { l.blind = true })
		s.Notice("The model cannot see pictures, so they are left out.")
		return 0, true
	}
	return s.Agent.Retry(attempt, refusal)
}

// retryWithBackoff is the default Retry: three more tries, after 0.5, 1 and 2 seconds or as the server asks.
func retryWithBackoff(attempt int, err *LLMError) (time.Duration, bool) {
	const retries, longestWait = 3, 2 * time.Minute
	backoff := time.Duration(float64(250*time.Millisecond<<min(attempt, retries)) * (1 - rand.Float64()/4))
	return cmp.Or(max(err.Wait, 0), backoff), err.Cause == CauseBusy && attempt <= retries && err.Wait <= longestWait
}

// Complete makes a request that is no part of a turn, with retries, and returns the text of the reply.
func (a *Agent) Complete(ctx context.Context, model *Model, request *Request) (string, error) {
	for attempt := 1; ; attempt++ {
		reply, err := model.Backend.Complete(ctx, request, func(Delta) {})
		var refusal *LLMError
		if err == nil {
			return a.Secrets.Redact(reply.Text), nil
		} else if !errors.As(err, &refusal) {
			return "", err
		}
		if wait, again := a.Retry(attempt, refusal); !again || !sleep(ctx, wait) {
			return "", err
		}
	}
}

// sleep reports whether it slept its whole time.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
