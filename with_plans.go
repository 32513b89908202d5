// Plans: steps that the model proposes and a person decides one by one, now or after a restart.
// This file has the plan itself, and its folder in .satchel.

package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

func init() {
	register(Addon{
		Name:     "plans",
		Commands: []Command{planCommand()},
		Setup: func(a *Agent) error {
			a.OfferTool(planTools()...)
			a.Slash = append(a.Slash, planSlashCommand())
			return nil
		},
	})
}

const (
	eventPlanUpdated = "plan.updated"

	maxPlanSteps  = 100
	maxPlanBytes  = 16 << 20
	maxStepArgs   = 64 << 10 // a person has to read them
	maxStepResult = 4000
)

// The states of a plan.
const (
	planDraft           = "draft"
	planPendingApproval = "pending_approval"
	planPartialApproved = "partial_approved"
	planExecuting       = "executing"
	planCompleted       = "completed"
	planCancelled       = "cancelled"
)

// The states of a step. Only a person's yes leads out of pending towards running.
const (
	stepPending  = "pending"
	stepApproved = "approved"
	stepRunning  = "running"
	stepExecuted = "executed"
	stepFailed   = "failed"
	stepRejected = "rejected"
)

// A Plan is stored, and sent in events, in this form.
type Plan struct {
	ID      string      `json:"id"`
	Title   string      `json:"title"`
	Summary string      `json:"summary,omitempty"`
	Type    string      `json:"plan_type"`
	Status  string      `json:"status"`
	Session string      `json:"session"` // where it was made
	Updated time.Time   `json:"updated"`
	Steps   []*PlanStep `json:"steps"`
}

// A PlanStep holds a call as it will run: behind any alias, with pinned and default arguments filled in.
type PlanStep struct {
	ID       int             `json:"id"`
	Revision int             `json:"revision"` // counts edits, so that a yes to an earlier form is void
	Action   string          `json:"action"`
	Tool     string          `json:"tool_name"`
	Args     json.RawMessage `json:"tool_args"`
	Written  *ToolCall       `json:"written,omitempty"` // the call as the model knows it, if it went through a binding
	Priority string          `json:"priority"`
	Risk     string          `json:"risk_level"`
	Status   string          `json:"status"`
	Result   string          `json:"result,omitempty"` // or the reason for a no
}

// ref names the step in its present form: 2, and after an edit 2r1.
func (step *PlanStep) ref() string {
	if step.Revision == 0 {
		return strconv.Itoa(step.ID)
	}
	return fmt.Sprintf("%dr%d", step.ID, step.Revision)
}

func (p *Plan) step(id int) (*PlanStep, error) {
	if id < 1 || id > len(p.Steps) {
		return nil, fmt.Errorf("plan %s has steps 1 to %d", p.ID, len(p.Steps))
	}
	return p.Steps[id-1], nil
}

func (p *Plan) count(states ...string) (n int) {
	for _, step := range p.Steps {
		if slices.Contains(states, step.Status) {
			n++
		}
	}
	return n
}

// settle works out the state of a submitted plan from its steps.
func (p *Plan) settle() {
	switch pending := p.count(stepPending); {
	case p.Status == planDraft || p.Status == planCancelled:
	case pending > 0 && pending+p.count(stepRejected) == len(p.Steps):
		p.Status = planPendingApproval
	case pending > 0:
		p.Status = planPartialApproved
	case p.count(stepApproved, stepRunning) > 0:
		p.Status = planExecuting
	default:
		p.Status = planCompleted
	}
}

func (p *Plan) checkOpen() error {
	if p.Status == planCancelled {
		return fmt.Errorf("plan %s was cancelled", p.ID)
	}
	return nil
}

// A planStore is a folder of plans, ID.json each. Every change is made under one lock for all processes.
type planStore string

func plansOf(a *Agent) planStore { return planStore(a.StatePath("plans")) }

var planID = pattern(`^p[0-9]{1,9}$`)

func (dir planStore) path(name string) string { return filepath.Join(string(dir), name) }

// mark is a file that stays locked for as long as a step runs.
func (dir planStore) mark(id string, step int) string {
	return dir.path(fmt.Sprintf("%s.%d.running", id, step))
}

func (dir planStore) locked(f func() error) error {
	if err := os.MkdirAll(string(dir), 0o700); err != nil {
		return diskError(err)
	}
	lock, err := openLocked(dir.path("lock"), true)
	if err != nil {
		return err
	}
	defer lock.Close()
	return f()
}

// numbers returns those of the plans, the latest first.
func (dir planStore) numbers() (numbers []int, err error) {
	files, err := os.ReadDir(string(dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, file := range files {
		if id, isJSON := strings.CutSuffix(file.Name(), ".json"); isJSON && planID().MatchString(id) {
			n, _ := strconv.Atoi(id[1:])
			numbers = append(numbers, n)
		}
	}
	sortBy(numbers, func(a, b int) int { return cmp.Compare(b, a) })
	return numbers, nil
}

// list returns the plans that can be read, the latest first, and an error that names the others.
func (dir planStore) list() (plans []*Plan, err error) {
	numbers, err := dir.numbers()
	for _, n := range numbers {
		plan, problem := dir.get(fmt.Sprint("p", n))
		if err = errors.Join(err, problem); problem == nil {
			plans = append(plans, plan)
		}
	}
	return plans, err
}

func (dir planStore) get(id string) (plan *Plan, err error) {
	err = dir.locked(func() error {
		plan, err = dir.read(id)
		return err
	})
	return plan, err
}

func (dir planStore) add(plan *Plan) error {
	return dir.locked(func() error {
		numbers, err := dir.numbers()
		if err != nil {
			return err
		}
		plan.ID = fmt.Sprint("p", append(numbers, 0)[0]+1)
		return dir.write(plan)
	})
}

// change saves what edit makes of a plan, unless edit fails.
func (dir planStore) change(id string, edit func(*Plan) error) (plan *Plan, err error) {
	err = dir.locked(func() error {
		if plan, err = dir.read(id); err != nil {
			return err
		}
		if err := edit(plan); err != nil {
			return err
		}
		return dir.write(plan)
	})
	return plan, err
}

func (dir planStore) read(id string) (*Plan, error) {
	data, err := []byte(nil), fs.ErrNotExist
	if planID().MatchString(id) {
		data, err = readFile(dir.path(id+".json"), maxPlanBytes)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no plan %q", oneLine(id, 40))
	} else if err != nil {
		return nil, err
	}
	plan := new(Plan)
	if json.Unmarshal(data, plan) != nil || plan.ID != id || slices.Contains(plan.Steps, nil) {
		return nil, fmt.Errorf("%s is damaged; it is left as it is", dir.path(id+".json"))
	}
	for _, step := range plan.Steps {
		if step.Status == stepRunning && dir.abandoned(id, step.ID) {
			step.Status, step.Result = stepFailed, "Interrupted: satchel stopped before this had a result. It may or may not have run."
		}
	}
	plan.settle()
	return plan, nil
}

func (dir planStore) abandoned(id string, step int) bool {
	mark, err := openLocked(dir.mark(id, step), false)
	if err == nil {
		removeLocked(mark)
	}
	return err == nil
}

func (dir planStore) write(plan *Plan) error {
	plan.settle()
	plan.Updated = time.Now().UTC()
	data := append(encodeJSON(plan), '\n')
	if len(data) > maxPlanBytes {
		return fmt.Errorf("the plan is %w of %s", errTooLong, byteCount(maxPlanBytes))
	}
	return writeDurably(dir.path(plan.ID+".json"), data)
}
