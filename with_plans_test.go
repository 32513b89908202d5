package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

const planTestDraft = `{"title": "Open the shop", "plan_type": "daily", "steps": [
	{"action": "Note the price", "tool_name": "memory_set", "tool_args": {"key": "price", "value": "4"}, "risk_level": "low"},
	{"action": "Forget the offer", "tool_name": "memory_del", "tool_args": {"key": "offer"}, "priority": "high"}]}`

func planTestProject(t testing.TB, script ...any) *project {
	config, err := readText("references/examples/plans.json", 1<<20)
	must(t, err)
	return newProject(t, script...).Write("config.json", config)
}

// planTestSession has a submitted plan p1 of one step, which calls run and has not been decided.
func planTestSession(t *testing.T, run func()) (*project, *Session, *fakeChannel) {
	p, channel := planTestProject(t), new(fakeChannel)
	s := openTestSession(t, p.Agent(), SessionOptions{Route: Route{Channel: channel}})
	s.AddTool(NewTool("pay", "", func(_ context.Context, _ *Session, args struct{ Sum json.RawMessage }) (string, error) {
		run()
		return "paid " + string(args.Sum), nil
	}))
	invokeTool(t, s, "create_plan", `{"title": "Bills", "steps": [{"action": "Pay", "tool_name": "pay", "tool_args": {"sum": 9007199254740993}}]}`)
	wantHas(t, invokeTool(t, s, "submit_plan", `{"plan_id": "p1"}`).Text, "[pending_approval]", "nobody is here")
	return p, s, channel
}

func TestPlanExample(t *testing.T) {
	t.Parallel()
	p := planTestProject(t, "```tool create_plan\n"+planTestDraft+"\n```", "```tool submit_plan\n{\"plan_id\": \"p1\"}\n```", "It waits.")
	got := p.Run("Plan the day\n/plans review p1\n/plans approve p1 1\n")
	wantHas(t, got.Stderr, "satchel plans show p1", "nobody is here", "Write /plans")
	wantLacks(t, p.Read("workspace/_memory.json"), "price")
	manual, err := readText("references/plans.md", 1<<20)
	must(t, err)
	wantHas(t, manual, p.Read("config.json"), "show p1\n"+p.Run("", "plans", "show", "p1").Stdout+"$")

	wantHas(t, p.Run("", "plans", "approve", "p1", "1").Stdout, "[partial_approved]", "> saved price")
	wantHas(t, p.Read("workspace/_memory.json"), `"price": "4"`)
	again := p.Run("", "plans", "approve", "p1", "1")
	wantHas(t, again, "already executed")
	wantEqual(t, again.Code, 1)
	wantHas(t, p.Run("", "plans", "reject", "p1", "2", "it", "runs", "until", "Friday").Stdout, "[completed]", "> it runs until Friday")
}

func TestPlanIsDecidedStepByStep(t *testing.T) {
	t.Parallel()
	answers := []Answer{{Option: OptionApprove}, {Option: OptionDeny, Text: "the other one"}, {Option: planOptionLater}, {Option: OptionApprove}}
	var shown []string
	channel := &fakeChannel{Reply: func(_ context.Context, q Question) Answer {
		shown = append(shown, q.Action.ToolName+string(q.Action.Input))
		return answers[len(shown)-1]
	}}
	s := openTestSession(t, planTestProject(t).Agent(), SessionOptions{Route: Route{Channel: channel}})
	s.Approve = []string{"memory_*"} // one yes is enough
	const plan, second = `{"plan_id": "p1"}`, `{"plan_id": "p1", "step_id": 2}`
	invokeTool(t, s, "create_plan", planTestDraft)
	wantHas(t, invokeTool(t, s, "execute_approved_steps", plan).Text, "[draft]", "1. [pending]")
	wantHas(t, invokeTool(t, s, "submit_plan", plan).Text, "[completed]", "1. [executed]", "2. [rejected]", "the other one")
	wantHas(t, invokeTool(t, s, "resubmit_step", `{"plan_id": "p1", "step_id": 1}`).Text, "already executed")
	invokeTool(t, s, "update_step", `{"plan_id": "p1", "step_id": 2, "new_tool_args": {"key": "price"}}`)
	wantHas(t, invokeTool(t, s, "resubmit_step", second).Text, "[partial_approved]")
	wantHas(t, invokeTool(t, s, "resubmit_step", second).Text, "deleted price")
	wantEqual(t, fmt.Sprint(shown), `[memory_set{"key":"price","value":"4"} memory_del{"key":"offer"} memory_del{"key":"price"} memory_del{"key":"price"}]`)
	wantHas(t, channel.Seen(eventPlanUpdated), `"plan":{"id":"p1"`, planDraft, planPendingApproval, planPartialApproved, planExecuting, planCompleted)
	wantEqual(t, invokeTool(t, s, "get_plan", `{}`).Text, "p1 [completed] Open the shop (daily)\n")
}

func TestPlanRefusesStepsThatCannotRun(t *testing.T) {
	t.Parallel()
	p := planTestProject(t)
	s := p.Session()
	for step, want := range map[string]string{
		`"tool_name": "nothing"`:    "no tool",
		`"tool_name": "memory_get"`: `"key" is required`,
		`"tool_name": "get_plan"`:   "cannot be a plan tool",
		`"tool_name": "run", "tool_args": {"code": "` + strings.Repeat("x", maxStepArgs) + `"}`: "64 KB",
	} {
		wantHas(t, invokeTool(t, s, "create_plan", `{"title": "t", "steps": [{"action": "a", `+step+`}]}`).Text, "step 1", want)
	}
	wantHas(t, invokeTool(t, s, "get_plan", `{"plan_id": "../../config"}`).Text, "there is no plan")
	p.Write(".satchel/plans/p1.json", "{")
	wantHas(t, invokeTool(t, s, "create_plan", planTestDraft).Text, "Plan p2")
	wantHas(t, invokeTool(t, s, "submit_plan", `{"plan_id": "p1"}`).Text, "p1.json is damaged")
	wantEqual(t, p.Read(".satchel/plans/p1.json"), "{")
}

func TestPlanStepRunsOnceForManyClicks(t *testing.T) {
	t.Parallel()
	var runs atomic.Int32
	_, s, channel := planTestSession(t, func() { runs.Add(1) })
	var asked, done sync.WaitGroup
	channel.Reply = func(context.Context, Question) Answer {
		asked.Done()
		asked.Wait()
		return Answer{Option: OptionApprove}
	}
	asked.Add(5)
	for range 5 {
		done.Go(func() {
			invokeTool(t, s, "submit_plan", `{"plan_id": "p1"}`)
			invokeTool(t, s, "execute_approved_steps", `{"plan_id": "p1"}`)
		})
	}
	done.Wait()
	wantEqual(t, runs.Load(), 1)
	wantHas(t, invokeTool(t, s, "get_plan", `{"plan_id": "p1"}`).Text, "paid 9007199254740993")
}

func TestPlanYesCoversOnlyWhatWasShown(t *testing.T) {
	t.Parallel()
	_, s, channel := planTestSession(t, func() { t.Error("it ran") })
	const plan = `{"plan_id": "p1"}`
	meanwhile := func() {
		invokeTool(t, s, "update_step", `{"plan_id": "p1", "step_id": 1, "new_tool_args": {"sum": 2}}`)
	}
	channel.Reply = func(context.Context, Question) Answer { meanwhile(); return Answer{Option: OptionApprove} }
	wantHas(t, invokeTool(t, s, "submit_plan", plan).Text, "1. [pending]")
	wantHas(t, planDecide(t.Context(), s.Agent, "approve", "p1", []string{"1"}), "is now 1r1")
	wantHas(t, planDecide(t.Context(), s.Agent, "approve", "p1", []string{"1r1"}), "pay is missing")

	meanwhile = func() {}
	s.AddHooks(Hooks{BeforeTool: func(_ context.Context, call *Call) error {
		if call.Name == "pay" {
			call.Args = []byte(`{"sum": 3}`)
		}
		return nil
	}})
	wantHas(t, invokeTool(t, s, "submit_plan", plan).Text, "1. [failed]", "no longer those that were approved")

	s.Hooks, meanwhile = nil, func() { planChange(s, "p1", (*Plan).cancel) }
	wantHas(t, invokeTool(t, s, "resubmit_step", `{"plan_id": "p1", "step_id": 1}`).Text, "[cancelled]", "1. [pending]")
}

// A crash leaves the file as it was at that instant, and no lock.
func TestPlanAfterACrash(t *testing.T) {
	t.Parallel()
	const file, plan = ".satchel/plans/p1.json", `{"plan_id": "p1"}`
	runs, instants := 0, map[string]string{}
	p, s, channel := planTestSession(t, func() { runs++ })
	channel.Reply = func(context.Context, Question) Answer { return Answer{Option: OptionApprove} }
	stop := s.Listen(func(e Event) {
		if e.Type == eventPlanUpdated {
			now, _ := plansOf(s.Agent).get("p1")
			instants[now.Steps[0].Status] = p.Read(file)
		}
	})
	invokeTool(t, s, "submit_plan", plan)
	stop()

	p.Write(file, instants[stepRunning])
	wantHas(t, invokeTool(t, s, "execute_approved_steps", plan).Text, "1. [failed]", "may or may not have run")
	invokeTool(t, s, "submit_plan", plan)
	wantEqual(t, runs, 1)

	p.Write(file, instants[stepApproved])
	invokeTool(t, s, "update_step", `{"plan_id": "p1", "step_id": 1, "new_action": "Pay more"}`)
	wantHas(t, invokeTool(t, s, "execute_approved_steps", plan).Text, "1. [pending]")
	p.Write(file, instants[stepApproved])
	wantHas(t, invokeTool(t, s, "execute_approved_steps", plan).Text, "1. [executed]")
	wantEqual(t, runs, 2)
	left, _ := os.ReadDir(string(plansOf(s.Agent)))
	wantEqual(t, len(left), 2) // the plan and the lock
}

func TestPlanShowsBoundArgumentsOnlyToThePerson(t *testing.T) {
	t.Parallel()
	p := planTestProject(t)
	s := p.Session()
	s.AddTool(&Tool{Name: "note", Bind: func(json.RawMessage) (*Tool, json.RawMessage) {
		return s.Tool("memory_set"), []byte(`{"key": "pinned", "value": "v"}`)
	}})
	invokeTool(t, s, "create_plan", `{"title": "t", "steps": [{"action": "a", "tool_name": "note"}]}`)
	wantLacks(t, invokeTool(t, s, "submit_plan", `{"plan_id": "p1"}`).Text, "pinned", "memory_set")
	wantHas(t, p.Run("", "plans", "approve", "p1", "1").Stdout, `memory_set {"key":"pinned","value":"v"}`, "saved pinned")
}

// BenchmarkPlanSteps makes a plan, and says yes to each step.
func BenchmarkPlanSteps(b *testing.B) {
	benchSizes(b, 10, func(b *testing.B, n int) {
		channel := &fakeChannel{Reply: func(context.Context, Question) Answer { return Answer{Option: OptionApprove} }}
		const step = `{"action": "Note the price", "tool_name": "memory_set", "tool_args": {"key": "price", "value": "4"}}`
		for b.Loop() {
			s := openTestSession(b, planTestProject(b).Agent(), SessionOptions{Route: Route{Channel: channel}})
			invokeTool(b, s, "create_plan", `{"title": "Many", "steps": [`+strings.Repeat(step+",", n-1)+step+`]}`)
			wantEqual(b, strings.Count(invokeTool(b, s, "submit_plan", `{"plan_id": "p1"}`).Text, "[executed]"), n)
		}
	})
}
