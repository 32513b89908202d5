// Subagents: a task handed to another agent, which works in a session of its own and reports back.

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

const (
	eventSubagentCalled    = "subagent.called"
	eventSubagentCompleted = "subagent.completed"

	sourceSubagent = "subagent"
	subagentTool   = "delegate"
	subagentHelp   = "Hand tasks to subagents, which work side by side."
)

// A Delegation is a task for the agent of that name.
type Delegation struct {
	Agent string `json:"agent"`
	Task  string `json:"task" help:"all that it needs: it cannot see this conversation"`
}

// A Receipt is what came of a Delegation.
type Receipt struct {
	Agent, Session, Answer string
	Limited                bool // it ran out of rounds
	Usage                  Usage
	Err                    error
}

func (r Receipt) String() string {
	switch {
	case r.Err != nil:
		return fmt.Sprintf("%s failed: %v", r.Agent, r.Err)
	case r.Limited:
		return fmt.Sprintf("%s ran out of rounds. Its answer so far:\n%s", r.Agent, r.Answer)
	}
	return fmt.Sprintf("%s answered:\n%s", r.Agent, r.Answer)
}

// A subagentState belongs to a parent.
type subagentState struct {
	catalogue  string
	once       sync.Once
	slots      chan struct{}  // each parent has its own, so that one which waits for its children cannot starve them
	started    atomic.Int64   // in a root: by the models of the whole tree, since its last message
	background sync.WaitGroup // those that this turn's model has started
}

// Delegate runs subagents side by side, and returns their receipts in order. They end with ctx, or the session.
func (s *Session) Delegate(ctx context.Context, tasks ...Delegation) []Receipt {
	return subagentRunAll(ctx, s, "", tasks)
}

// DelegateInBackground returns at once. Each receipt comes as a message, which joins the turn in flight or starts one.
func (s *Session) DelegateInBackground(ctx context.Context, tasks ...Delegation) {
	subagentStartAll(ctx, s, "", tasks, new(sync.WaitGroup))
}

func subagentRunAll(ctx context.Context, s *Session, callID string, tasks []Delegation) []Receipt {
	receipts := make([]Receipt, len(tasks))
	var running sync.WaitGroup
	for i, task := range tasks {
		job := newSubagentJob(s, callID, task)
		running.Go(func() { receipts[i] = job.run(ctx) })
	}
	running.Wait()
	return receipts
}

func subagentStartAll(ctx context.Context, s *Session, callID string, tasks []Delegation, running *sync.WaitGroup) {
	for _, task := range tasks {
		job := newSubagentJob(s, callID, task)
		running.Go(func() {
			receipt := job.run(ctx)
			if ctx.Err() != nil || s.ctx.Err() != nil {
				return
			}
			text := fmt.Sprintf("On %q, %s", oneLine(task.Task, 80), receipt)
			if turn, err := s.Send(Input{Text: text, Source: sourceSubagent, Priority: PrioritySteer}); err != nil {
				s.Notice("The receipt of %s was lost: %v", task.Agent, err)
			} else {
				context.AfterFunc(ctx, turn.Cancel)
			}
		})
	}
}

// subagentAwait keeps a turn open until what its model started has reported. Otherwise `run` would exit without it.
func subagentAwait(ctx context.Context, t *Turn) error {
	s := t.Session
	stateOf[subagentState](&s.State).background.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	if slices.ContainsFunc(s.queue, func(q *Turn) bool { return q.Input.Source == sourceSubagent && q.Input.Priority == PrioritySteer }) {
		t.Again = "Your subagents have reported. Give your whole answer now."
	}
	return ctx.Err()
}

// A subagentJob takes what it needs from its parent at once, since the parent goes on meanwhile.
type subagentJob struct {
	Delegation
	parent     *Session
	inherited  Profile
	id, callID string
}

func newSubagentJob(parent *Session, callID string, task Delegation) *subagentJob {
	return &subagentJob{Delegation: task, parent: parent, inherited: parent.Profile.clone(), id: parent.ID + "+sub-" + newID(), callID: callID}
}

func (j *subagentJob) run(ctx context.Context) Receipt {
	s, receipt := j.parent, Receipt{Agent: j.Agent, Session: j.id}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	state := stateOf[subagentState](&s.State)
	state.once.Do(func() { state.slots = make(chan struct{}, stateOf[agentsShared](&s.Agent.State).MaxParallel) })
	state.slots <- struct{}{} // cancelling empties these soon enough
	defer func() { <-state.slots }()
	if receipt.Err = cmp.Or(ctx.Err(), subagentCheckDepth(s)); receipt.Err != nil {
		return receipt
	}
	j.emit(eventSubagentCalled, s.Agent.T("%s started", j.Agent), nil, map[string]any{"name": j.Agent})
	receipt.Err = j.converse(ctx, &receipt)
	message, output := s.Agent.T("%s finished", j.Agent), receipt.Answer
	if receipt.Err != nil {
		message, output = s.Agent.T("%s failed", j.Agent), receipt.Err.Error()
	}
	output = clip(s.Agent.Secrets.Redact(output), maxEventOutput, "")
	j.emit(eventSubagentCompleted, message, &receipt.Usage, map[string]any{"subagentName": j.Agent, "output": output, "isError": receipt.Err != nil})
	return receipt
}

func (j *subagentJob) emit(kind, message string, usage *Usage, extra map[string]any) {
	extra["callId"], extra["childSessionId"] = j.callID, j.id
	j.parent.Emit(kind, EventData{Message: message, Usage: usage, Extra: extra})
}

func (j *subagentJob) converse(ctx context.Context, receipt *Receipt) error {
	child, err := j.parent.Agent.Open(ctx, SessionOptions{ID: j.id, Store: j.parent.Store, Parent: j.parent, Prepare: j.prepare})
	if err != nil {
		return err
	}
	turn, err := child.Ask(ctx, j.Task)
	receipt.Answer, receipt.Limited, receipt.Usage = turn.Answer, turn.Limited, turn.Usage
	return errors.Join(err, child.Close())
}

// prepare gives a subagent its parent's guards. Where its file names no model, tools or skills, it has the parent's too.
func (j *subagentJob) prepare(child *Session) error {
	file, err := readAgentFile(child.Agent, j.Agent)
	if err != nil {
		return err
	}
	if child.Model, child.Skills = j.inherited.Model, j.inherited.Skills; file.Tools == nil {
		child.Tools = j.inherited.Tools
	}
	guards := stateOf[agentsState](&j.parent.State).handedDown
	child.Hooks, stateOf[agentsState](&child.State).handedDown = slices.Concat(guards, child.Hooks), slices.Clone(guards)
	return file.apply(child)
}

func subagentCheckDepth(s *Session) error {
	depth := 0
	for above := s.Parent; above != nil; above = above.Parent {
		depth++
	}
	if most := stateOf[agentsShared](&s.Agent.State).MaxDepth; depth >= most {
		return fmt.Errorf("subagents go only %d deep (agents.max_depth)", most)
	}
	return nil
}

// subagentOffer gives a session the tool and the catalogue for these subagents, in place of any that it had.
func subagentOffer(s *Session, files []*agentFile) {
	s.Tools = slices.DeleteFunc(s.Tools, func(t *Tool) bool { return t.Description == subagentHelp })
	if files == nil || subagentCheckDepth(s) != nil {
		return
	} else if s.Tool(subagentTool) != nil {
		s.Agent.Warn("Your tool %s is hidden in a session with subagents, which need that name. Rename it.", subagentTool)
	}
	var names []any
	catalogue := "Subagents, for " + subagentTool + ":"
	for _, file := range files {
		names = append(names, file.Name)
		catalogue += fmt.Sprintf("\n- %s: %s", file.Name, oneLine(file.Description, 400))
	}
	schema := schemaOf(reflect.TypeFor[subagentArgs](), true)
	schema.property("tasks").child("items").property("agent")["enum"] = names
	s.AddTool(&Tool{Name: subagentTool, Description: subagentHelp, Schema: schema, Run: subagentRunTool})
	stateOf[subagentState](&s.State).catalogue = catalogue
}

func subagentSection(s *Session) string {
	if tool := s.Tool(subagentTool); tool == nil || tool.Description != subagentHelp {
		return ""
	}
	return stateOf[subagentState](&s.State).catalogue
}

type subagentArgs struct {
	Tasks      []Delegation `json:"tasks"`
	Background bool         `json:"background,omitempty" help:"go on meanwhile; answers come as messages"`
}

func subagentRunTool(ctx context.Context, call *Call) (Result, error) {
	var args subagentArgs
	if err := decodeJSON(string(call.Args), &args); err != nil || len(args.Tasks) == 0 {
		return Result{}, cmp.Or(err, errors.New("give at least one task"))
	}
	s, count := call.Session, int64(len(args.Tasks))
	started, most := &stateOf[subagentState](&s.Root().State).started, stateOf[agentsShared](&s.Agent.State).MaxPerTurn
	if started.Add(count) > int64(most) {
		return Result{}, fmt.Errorf("none was started: a turn may have %d subagents (agents.max_per_turn), and has had %d", most, started.Add(-count))
	}
	s.mu.Lock()
	turn := s.current
	s.mu.Unlock()
	// They last as long as the turn, and not the script that may have made this call. With no turn, nothing would wait for them.
	if args.Background && turn != nil {
		subagentStartAll(turn.ctx, s, call.ID, args.Tasks, &stateOf[subagentState](&s.State).background)
		return Result{Text: "Started. Their answers will come as messages."}, nil
	}
	result := Result{Failed: true}
	for _, receipt := range subagentRunAll(ctx, s, call.ID, args.Tasks) {
		result.Text, result.Failed = joinParagraphs(result.Text, strings.TrimSpace(receipt.String())), result.Failed && receipt.Err != nil
	}
	return result, nil
}
