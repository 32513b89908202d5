// `satchel plans` and /plans, where a person looks at plans and decides what was left pending.

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
)

func planCommand() Command {
	return Command{
		Name: "plans", Args: "[show|approve|reject|cancel] [ID]", Help: "look at plans, and decide their steps", Run: planRunCommand,
		Flags: []Flag{{"json", "", "list or show as JSON"}},
	}
}

func planRunCommand(ctx context.Context, in *Invocation) error {
	a, err := in.NewAgent()
	if err != nil {
		return err
	}
	defer a.Close()
	out, args := plainWriter{in.Stdout}, in.Args
	switch {
	case len(args) == 0 || len(args) == 1 && args[0] == "list":
		return planList(a, out, in.Flags.Has("json"))
	case len(args) == 2 && args[0] == "show":
	case len(args) == 2 && args[0] == "cancel":
		_, err = plansOf(a).change(args[1], (*Plan).cancel)
	case len(args) >= 3 && (args[0] == "approve" || args[0] == "reject"):
		err = planDecide(ctx, a, args[0], args[1], args[2:])
	default:
		return UsageError{errors.New("write plans, plans show ID, plans approve ID STEP..., plans reject ID STEP [REASON] or plans cancel ID")}
	}
	return cmp.Or(planShow(a, out, args[1], in.Flags.Has("json")), err)
}

func planDecide(ctx context.Context, a *Agent, verb, id string, args []string) error {
	s, err := a.Open(ctx, SessionOptions{Store: new(MemorySessions)})
	if err != nil {
		return err
	}
	defer s.Close()
	for _, ref := range args {
		seen, err := planStepNamed(a, id, ref)
		switch {
		case err != nil:
			return err
		case verb == "reject":
			return planReject(s, id, seen, strings.Join(args[1:], " "))
		case seen.Status == stepApproved: // a crash came between the yes and the run
			err = planRun(ctx, s, id, seen)
		default:
			err = planApprove(ctx, s, id, seen)
		}
		if err == nil {
			seen, err = planStepNamed(a, id, ref)
		}
		if err != nil {
			return err
		} else if seen.Status == stepFailed {
			return fmt.Errorf("step %s failed", ref)
		}
	}
	return nil
}

// planStepNamed wants a step's ref in full, so that a decision is about the form that `plans show` printed.
func planStepNamed(a *Agent, id, ref string) (*PlanStep, error) {
	plan, err := plansOf(a).get(id)
	if err != nil {
		return nil, err
	}
	number, _, _ := strings.Cut(ref, "r")
	n, _ := strconv.Atoi(number)
	step, err := plan.step(n)
	if err == nil && step.ref() != ref {
		err = fmt.Errorf("step %d is now %s; look at it again, and give that name", n, step.ref())
	}
	return step, err
}

func (p *Plan) cancel() error {
	if p.Status == planCompleted {
		return fmt.Errorf("plan %s is already completed", p.ID)
	}
	p.Status = planCancelled
	return nil
}

// planSlashCommand has no approve: lines may be piped, and piped input is never an answer.
func planSlashCommand() SlashCommand {
	run := func(ctx context.Context, c *Console, arg string) (err error) {
		s, words := c.Session, strings.Fields(arg)
		switch {
		case len(words) == 0:
			return planList(s.Agent, c.Out, false)
		case len(words) == 1 || len(words) == 2 && words[0] == "show":
		case len(words) == 2 && words[0] == "cancel":
			_, err = planChange(s, words[1], (*Plan).cancel)
		case len(words) == 2 && words[0] == "review":
			if _, err = planChange(s, words[1], (*Plan).submit); err == nil {
				err = s.Between(func() error { return cmp.Or(planRunApproved(ctx, s, words[1]), planReview(ctx, s, words[1], 0)) })
			}
		default:
			return errors.New(s.Agent.T("Write /plans, /plans ID, /plans review ID or /plans cancel ID."))
		}
		return cmp.Or(planShow(s.Agent, c.Out, words[len(words)-1], false), err)
	}
	return SlashCommand{Name: "plans", Args: "[review|cancel] [ID]", Help: "look at plans, and decide their steps", Run: run}
}

func planList(a *Agent, out io.Writer, asJSON bool) error {
	plans, problems := plansOf(a).list()
	text := cmp.Or(planHeadings(plans), a.T("No plans yet.")+"\n")
	if asJSON {
		text = string(encodeJSON(append([]*Plan{}, plans...))) + "\n"
	}
	_, err := io.WriteString(out, visibleText(text))
	return errors.Join(problems, err)
}

func planShow(a *Agent, out io.Writer, id string, asJSON bool) error {
	plan, err := plansOf(a).get(id)
	if err != nil {
		return err
	}
	text := plan.heading()
	if plan.Summary != "" {
		text += "   " + plan.Summary + "\n"
	}
	for _, step := range plan.Steps {
		text += step.describe(step.ref(), step.Tool+" "+string(step.Args))
	}
	if asJSON {
		text = string(encodeJSON(plan)) + "\n"
	}
	_, err = io.WriteString(out, visibleText(text))
	return err
}

func planHeadings(plans []*Plan) string {
	var lines strings.Builder
	for _, plan := range plans {
		lines.WriteString(plan.heading())
	}
	return lines.String()
}

func (p *Plan) heading() string {
	return fmt.Sprintf("%s [%s] %s (%s)\n", p.ID, p.Status, p.Title, p.Type)
}

func (step *PlanStep) describe(name, call string) string {
	text := fmt.Sprintf("%s. [%s] %s (priority %s, risk %s)\n   %s\n", name, step.Status, step.Action, step.Priority, step.Risk, call)
	if step.Result != "" {
		text += "   > " + strings.ReplaceAll(step.Result, "\n", "\n   > ") + "\n"
	}
	return text
}
