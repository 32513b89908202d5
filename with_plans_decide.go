// Deciding a plan's steps, and running each at most once for each yes.
//
// A step is written down as running before it starts. Whoever comes second, or after a crash, finds it so and leaves it.

package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
)

// errStepMovedOn means that a step is no longer as it was when someone looked at it.
var errStepMovedOn = errors.New("nothing was done")

func planChange(s *Session, id string, edit func(*Plan) error) (*Plan, error) {
	plan, err := plansOf(s.Agent).change(id, edit)
	if err == nil {
		planAnnounce(s, plan)
	}
	return plan, err
}

func planAnnounce(s *Session, plan *Plan) {
	s.Root().Emit(eventPlanUpdated, EventData{Extra: map[string]any{"plan": plan}})
}

// planAdvance edits a step, if it is still in the state and the form in which it was seen.
func planAdvance(s *Session, id string, seen *PlanStep, state string, edit func(*PlanStep) error) error {
	_, err := planChange(s, id, func(plan *Plan) error {
		step, err := plan.step(seen.ID)
		switch {
		case err != nil:
			return err
		case plan.Status == planDraft || plan.Status == planCancelled:
			return fmt.Errorf("%w: the state of plan %s is %s", errStepMovedOn, id, plan.Status)
		case step.Revision != seen.Revision:
			return fmt.Errorf("%w: step %d has been edited, and is now %s; look at it again", errStepMovedOn, step.ID, step.ref())
		case step.Status != state:
			return fmt.Errorf("%w: step %d is already %s", errStepMovedOn, step.ID, step.Status)
		}
		return edit(step)
	})
	return err
}

// planEach calls do for each step in a state, as that step stands when its turn comes.
func planEach(ctx context.Context, s *Session, id, state string, do func(*Plan, *PlanStep) error) error {
	for i := 0; ctx.Err() == nil; i++ {
		plan, err := plansOf(s.Agent).get(id)
		if err != nil || i >= len(plan.Steps) || plan.Status == planCancelled {
			return err
		}
		if step := plan.Steps[i]; step.Status == state {
			if err := do(plan, step); errors.Is(err, errStepMovedOn) {
				s.Notice("%v", err)
			} else if err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// A planUnanswered ends a review and leaves the steps pending. It says why no answer came.
type planUnanswered struct{ error }

// planReview puts the pending steps to the person in order, or with only set, that one.
func planReview(ctx context.Context, s *Session, id string, only int) error {
	return planEach(ctx, s, id, stepPending, func(plan *Plan, step *PlanStep) error {
		if only != 0 && step.ID != only {
			return nil
		}
		if _, err := planCall(s, step); err != nil { // a yes would lead nowhere
			return err
		}
		switch answer, err := s.Question(ctx, planQuestion(s, plan, step)); {
		case err != nil:
			return planUnanswered{err}
		case answer.Option == OptionApprove:
			return planApprove(ctx, s, id, step)
		case answer.Option == planOptionLater:
			return nil
		default:
			return planReject(s, id, step, answer.Text)
		}
	})
}

const planOptionLater = "later"

func planQuestion(s *Session, plan *Plan, step *PlanStep) Question {
	prompt := s.Agent.T("Plan %s, %s. Step %d of %d (priority %s, risk %s): %s", plan.ID, plan.Title, step.ID, len(plan.Steps), step.Priority, step.Risk, step.Action)
	question := s.ApprovalQuestion(prompt+"\n"+s.Agent.T("Allow %s?", step.Tool), step.Tool, step.Args)
	question.Options = append(question.Options, Option{planOptionLater, s.Agent.T("later")})
	return question
}

func planReject(s *Session, id string, seen *PlanStep, reason string) error {
	return planAdvance(s, id, seen, stepPending, func(step *PlanStep) error {
		step.Status, step.Result = stepRejected, oneLine(s.Agent.Secrets.Redact(reason), maxStepResult)
		return nil
	})
}

func planApprove(ctx context.Context, s *Session, id string, seen *PlanStep) error {
	err := planAdvance(s, id, seen, stepPending, func(step *PlanStep) error {
		step.Status = stepApproved
		_, err := planCall(s, step)
		return err
	})
	if err != nil {
		return err
	}
	return planRun(ctx, s, id, seen)
}

func planRunApproved(ctx context.Context, s *Session, id string) error {
	return planEach(ctx, s, id, stepApproved, func(_ *Plan, step *PlanStep) error { return planRun(ctx, s, id, step) })
}

func planRun(ctx context.Context, s *Session, id string, seen *PlanStep) error {
	call, err := planCall(s, seen)
	if err := cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	var mark *lockedFile
	err = planAdvance(s, id, seen, stepApproved, func(step *PlanStep) (err error) {
		step.Status = stepRunning
		mark, err = openLocked(plansOf(s.Agent).mark(id, step.ID), false)
		return err
	})
	defer mark.Close()
	if err != nil {
		return err
	}
	result := s.Invoke(ctx, call)
	_, err = planChange(s, id, func(plan *Plan) error {
		removeLocked(mark)
		step, err := plan.step(seen.ID)
		if err != nil {
			return err
		}
		if step.Status, step.Result = stepExecuted, clip(result.Text, maxStepResult, ""); result.Failed {
			step.Status = stepFailed
		}
		return nil
	})
	return err
}

// planCall returns a step's call, if this session can make exactly that one.
func planCall(s *Session, step *PlanStep) (*Call, error) {
	for _, form := range []*ToolCall{step.Written, {Name: step.Tool, Args: step.Args}} {
		if form == nil {
			continue
		}
		call := &Call{ToolCall: *form, Session: s}
		if call.resolve() == nil && call.Name == step.Tool && bytes.Equal(s.Agent.Secrets.RedactJSON(call.Args), step.Args) {
			call.Approved = call.Args
			return call, nil
		}
	}
	return nil, fmt.Errorf("step %d cannot run here: %s is missing, or takes other arguments now. Use the config and flags that the plan was made with", step.ID, step.Tool)
}
