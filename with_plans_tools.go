// The model's six tools for plans. None of them can approve anything.

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

func planTools() []*Tool {
	return []*Tool{
		NewTool("create_plan", "Draft a plan of tool calls for the user to approve. Then call submit_plan.", planCreateTool),
		NewTool("submit_plan", "Ask the user about each pending step. Approved steps run at once.", planSubmitTool),
		NewTool("get_plan", "Show a plan and its results, or with no id list the plans.", planGetTool),
		NewTool("update_step", "Change a step that has not run. It needs approval anew.", planUpdateTool),
		NewTool("resubmit_step", "Ask the user about one step again.", planResubmitTool),
		NewTool("execute_approved_steps", "Run the steps that were approved but have not started.", planExecuteTool),
	}
}

type planArgs struct {
	Plan string `json:"plan_id"`
}

type planStepArgs struct {
	planArgs
	Step int `json:"step_id"`
}

// planToolArgs is any JSON object, with its numbers kept as they were written.
type planToolArgs map[string]json.RawMessage

func (args planToolArgs) encode() json.RawMessage {
	if args == nil {
		return json.RawMessage("{}")
	}
	return encodeJSON(args)
}

func planLine(s *Session, text string) string { return oneLine(s.Agent.Secrets.Redact(text), 500) }

func planCreateTool(_ context.Context, s *Session, args struct {
	Title   string `json:"title"`
	Summary string `json:"summary,omitempty"`
	Type    string `json:"plan_type" default:"custom" help:"daily, weekly, monthly or any other"`
	Steps   []struct {
		Action   string       `json:"action" help:"in words"`
		Tool     string       `json:"tool_name"`
		Args     planToolArgs `json:"tool_args,omitempty"`
		Priority string       `json:"priority" enum:"high,medium,low" default:"medium"`
		Risk     string       `json:"risk_level" enum:"high,medium,low" default:"medium"`
	} `json:"steps"`
}) (string, error) {
	if len(args.Steps) == 0 || len(args.Steps) > maxPlanSteps {
		return "", fmt.Errorf("a plan has 1 to %d steps", maxPlanSteps)
	}
	plan := &Plan{Title: planLine(s, args.Title), Summary: planLine(s, args.Summary), Type: planLine(s, args.Type), Status: planDraft, Session: s.Root().ID}
	for i, given := range args.Steps {
		step := &PlanStep{ID: i + 1, Action: planLine(s, given.Action), Priority: given.Priority, Risk: given.Risk, Status: stepPending}
		if err := step.setCall(s, given.Tool, given.Args.encode()); err != nil {
			return "", fmt.Errorf("step %d: %w", step.ID, err)
		}
		plan.Steps = append(plan.Steps, step)
	}
	if err := plansOf(s.Agent).add(plan); err != nil {
		return "", err
	}
	planAnnounce(s, plan)
	return fmt.Sprintf("Plan %s is a draft. Nothing has run; call submit_plan to ask the user.", plan.ID), nil
}

// setCall checks a call now, so that a person is never asked about one that cannot run.
func (step *PlanStep) setCall(s *Session, name string, args json.RawMessage) error {
	if len(args) > maxStepArgs {
		return fmt.Errorf("the arguments are %w of %s", errTooLong, byteCount(maxStepArgs))
	}
	written := ToolCall{Name: name, Args: s.Agent.Secrets.RedactJSON(args)}
	call := &Call{ToolCall: written, Session: s}
	if err := call.resolve(); err != nil {
		return err
	}
	if slices.ContainsFunc(planTools(), func(t *Tool) bool { return t.Name == call.Name }) {
		return errors.New("a step cannot be a plan tool")
	}
	if step.Tool, step.Args, step.Written = call.Name, s.Agent.Secrets.RedactJSON(call.Args), nil; s.Tool(name).Bind != nil {
		step.Written = &written
	}
	return nil
}

// asWritten returns the call without what a binding hides from the model.
func (step *PlanStep) asWritten() *ToolCall {
	return cmp.Or(step.Written, &ToolCall{Name: step.Tool, Args: step.Args})
}

// reopen makes a step pending in a new form, which no earlier yes covers.
func (p *Plan) reopen(id int) (*PlanStep, error) {
	step, err := p.step(id)
	if err := cmp.Or(p.checkOpen(), err); err != nil {
		return nil, err
	}
	if step.Status == stepRunning || step.Status == stepExecuted {
		return nil, fmt.Errorf("step %d is already %s", id, step.Status)
	}
	step.Status, step.Result = stepPending, ""
	step.Revision++
	return step, nil
}

func (p *Plan) submit() error {
	if p.Status == planDraft {
		p.Status = planPendingApproval
	}
	return p.checkOpen()
}

func planSubmitTool(ctx context.Context, s *Session, args planArgs) (string, error) {
	if _, err := planChange(s, args.Plan, (*Plan).submit); err != nil {
		return "", err
	}
	return planReport(s, args.Plan, planReview(ctx, s, args.Plan, 0))
}

func planResubmitTool(ctx context.Context, s *Session, args planStepArgs) (string, error) {
	_, err := planChange(s, args.Plan, func(plan *Plan) error {
		_, err := plan.reopen(args.Step)
		return cmp.Or(err, plan.submit())
	})
	if err != nil {
		return "", err
	}
	return planReport(s, args.Plan, planReview(ctx, s, args.Plan, args.Step))
}

func planUpdateTool(_ context.Context, s *Session, args struct {
	planStepArgs
	Action string       `json:"new_action,omitempty"`
	Tool   string       `json:"new_tool_name,omitempty"`
	Args   planToolArgs `json:"new_tool_args,omitempty"`
}) (string, error) {
	_, err := planChange(s, args.Plan, func(plan *Plan) error {
		step, err := plan.reopen(args.Step)
		if err != nil {
			return err
		}
		call := *step.asWritten()
		if step.Action = cmp.Or(planLine(s, args.Action), step.Action); args.Args != nil {
			call.Args = args.Args.encode()
		}
		return step.setCall(s, cmp.Or(args.Tool, call.Name), call.Args)
	})
	return fmt.Sprintf("Step %d is changed, and pending. Call resubmit_step to ask the user.", args.Step), err
}

func planExecuteTool(ctx context.Context, s *Session, args planArgs) (string, error) {
	return planReport(s, args.Plan, planRunApproved(ctx, s, args.Plan))
}

func planGetTool(_ context.Context, s *Session, args struct {
	Plan string `json:"plan_id,omitempty"`
}) (string, error) {
	if args.Plan != "" {
		return planReport(s, args.Plan, nil)
	}
	const latest = 30
	plans, err := plansOf(s.Agent).list()
	if err != nil {
		s.Notice("%v", err)
	}
	return cmp.Or(planHeadings(plans[:min(len(plans), latest)]), "There are no plans."), nil
}

// planReport tells the model how a plan stands, and what cut the work on it short.
func planReport(s *Session, id string, cause error) (string, error) {
	plan, err := plansOf(s.Agent).get(id)
	if err != nil {
		return "", err
	}
	report := plan.heading()
	for _, step := range plan.Steps {
		call := step.asWritten()
		report += step.describe(fmt.Sprint(step.ID), call.Name+" "+oneLine(string(call.Args), 300))
	}
	if errors.As(cause, new(planUnanswered)) {
		s.Root().Notice("Plan %s has steps that wait for a decision. To see them: satchel plans show %s", id, id)
		return report + fmt.Sprintf("The pending steps have not run: %v. The user can decide them later; do not do them another way.", cause), nil
	} else if cause != nil {
		return "", fmt.Errorf("%s%w", report, cause)
	}
	return strings.TrimSpace(report), nil
}
