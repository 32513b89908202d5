// The questions that a channel has put to people, until an answer comes back over its wire.

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
)

var errServeNotOpen = errors.New("this conversation has no such open question")

// serveQuestions is safe for concurrent use, and lets each question be decided once.
type serveQuestions struct{ byID sync.Map }

type serveQuestion struct {
	Question
	to       string // the conversation that was asked; "" if only the channel's far end knows which
	answers  chan Answer
	answered atomic.Bool
}

// open must come before the question is shown, since the answer may be quick. Call close when it no longer counts.
func (all *serveQuestions) open(to string, question Question) {
	all.byID.Store(question.ID, &serveQuestion{Question: question, to: to, answers: make(chan Answer, 1)})
}

func (all *serveQuestions) close(id string) { all.byID.Delete(id) }

func (all *serveQuestions) find(id string) *serveQuestion {
	found, _ := all.byID.Load(id)
	question, _ := found.(*serveQuestion)
	return question
}

// conversations returns those in which a question is open.
func (all *serveQuestions) conversations() map[string]bool {
	asked := map[string]bool{}
	for _, question := range all.byID.Range {
		asked[question.(*serveQuestion).to] = true
	}
	return asked
}

func (all *serveQuestions) wait(ctx context.Context, id string) (Answer, error) {
	select {
	case answer := <-all.find(id).answers:
		return answer, nil
	case <-ctx.Done():
		return Answer{ID: id}, ctx.Err()
	}
}

// answer takes an answer only from the conversation that was asked. It refuses an option that was
// not offered, which would count as a no.
func (all *serveQuestions) answer(from string, answer Answer) error {
	q := all.find(answer.ID)
	if q == nil || q.to != "" && q.to != from {
		return errServeNotOpen
	}
	offered := slices.ContainsFunc(q.Options, func(o Option) bool { return o.ID == answer.Option })
	if !offered && (answer.Option != "" || answer.Text == "" && q.Options != nil) {
		return UsageError{fmt.Errorf("optionId must be one of %s", encodeJSON(q.Options))}
	}
	if !q.answered.CompareAndSwap(false, true) {
		return errServeNotOpen
	}
	q.answers <- answer
	return nil
}
