package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// agentsTestProject has a file for each name and frontmatter. The prompt of each is "I am NAME."
func agentsTestProject(t *testing.T, namesAndHeaders ...string) *project {
	p := newProject(t)
	for i := 0; i < len(namesAndHeaders); i += 2 {
		name := namesAndHeaders[i]
		p.Write("agents/"+name+".md", fmt.Sprintf("---\n%s\n---\nI am %s.", namesAndHeaders[i+1], name))
	}
	return p
}

func agentsTestDelegate(background bool, agent string, tasks ...string) string {
	args := subagentArgs{Background: background}
	for _, task := range tasks {
		args.Tasks = append(args.Tasks, Delegation{agent, task})
	}
	return "```tool delegate\n" + string(encodeJSON(args)) + "\n```"
}

func TestAgentsExample(t *testing.T) {
	t.Parallel()
	p := newProject(t, agentsTestDelegate(false, "critic", "Their going."), "Wrong word.", "```tool keep_verdict\n{\"value\": \"mend it\"}\n```", "Still me.")
	manual, err := readText("references/agents.md", 1<<20)
	must(t, err)
	for _, name := range []string{"agents/editor.md", "agents/critic.md"} {
		text, err := readText("references/examples/"+name, 1<<20)
		must(t, err)
		wantHas(t, manual, text)
		p.Write(name, "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n"))
	}
	got := p.Run("", "run", "--json", "--agent", "editor", "Their going home.")
	wantHas(t, got.Stdout, `"subagent.called"`, `"output":"Wrong word."`, `"message":"saved verdict"`)
	wantHas(t, p.Read("workspace/_memory.json"), `"verdict": "mend it"`)
	editor, critic := p.Model.Requests()[0], p.Model.Requests()[1]
	wantHas(t, editor.system(), "You are an editor.", "- critic: Finds the faults", `keep_verdict {"value": string}: Keep your`)
	wantLacks(t, editor.system(), "```run", "MEMORY SET")
	wantLacks(t, critic.Raw, "home", "editor", "MEMORY", "delegate")

	p.Run("", "run", "--resume", "And you?")
	wantEqual(t, p.Model.Last().system(), editor.system())
	wantHas(t, p.Run("", "agents").Stdout, "critic: Finds the faults in a text.\neditor: ")
	wantEqual(t, p.Run("", "run", "--agent", "../editor", "x").Code, 2)
}

func TestAgentsFileErrors(t *testing.T) {
	t.Parallel()
	for header, want := range map[string]string{
		"tool: run":                  `nearest valid one is "tools"`,
		"tools: memory_sett":         `nearest is "memory_set"`,
		"tools: {run: yes}":          "must be of type array",
		"rounds: 0":                  "at least 1",
		"name: other":                "named by its file",
		"skills: pdf":                `no skill "pdf"`,
		"subagents: nobody":          "no agents/nobody.md",
		"hooks:\n  - on: turn_start": `needs "on" and "command"`,
		"tools: [{tool: memory_set, hide: [key]}]":       "pin it to a value",
		"tools: [{tool: memory_set, pin: {kee: a}}]":     `nearest valid one is "key"`,
		"tools: [{tool: memory_set, pin: {key: 3}}]":     "must be of type string",
		"tools: [run, {tool: memory_set, as: run}]":      "two of them are called run",
		"tools: [{tool: memory_set, as: \"two words\"}]": `"as" takes`,
	} {
		_, err := agentsTestProject(t, "x", header).Agent().Open(t.Context(), SessionOptions{Prepare: func(s *Session) error { return applyAgentFile(s, "x") }})
		wantHas(t, err, "x.md", want)
		wantEqual(t, errors.As(err, new(UsageError)), true)
	}
	_, err := agentsTestProject(t, "x", "").TryAgent("--agent", "x", "--workspace", "agents")
	wantHas(t, err, "the model can write there")
}

func TestAgentsChooseModelSkillsAndRounds(t *testing.T) {
	t.Parallel()
	p := agentsTestProject(t, "x", "model: small\nrounds: 9\ntools:\nskills: a")
	p.Write("skills/a.md", "---\ndescription: first\n---\n").Write("skills/b.md", "---\ndescription: second\n---\n").Model.Always("ok")
	s := p.Session("--agent", "x")
	mustAsk(t, s, "hello")
	wantEqual(t, fmt.Sprint(p.Model.Last().Model, s.MaxRounds, len(s.Tools)), "small9 1")
	wantHas(t, p.Model.Last().system(), "- a: first")
	wantHas(t, invokeTool(t, s, "load_skill", `{"name": "b"}`).Text, "no skill")
	s = p.Session("--agent", "x", "--model", "large", "--max-rounds", "2")
	wantEqual(t, fmt.Sprint(s.Model.Model, s.MaxRounds), "large2")
	mustAsk(t, s, "hello")
	must(t, s.Close())
	s = openTestSession(t, p.Agent("--model", "local", "--max-rounds", "3"), SessionOptions{ID: s.ID})
	wantEqual(t, fmt.Sprint(s.Model.Model, s.MaxRounds, len(s.Tools)), "local3 1")
}

func TestAgentsBindingHoldsItsPins(t *testing.T) {
	t.Parallel()
	for _, approve := range []string{"copy", "backup"} {
		a := agentsTestProject(t, "x", "approve: "+approve+"\ntools: ['*', {tool: copy, as: backup, pin: {to: safe}, hide: [force]}]").Agent("--agent", "x")
		var open Schema
		must(t, json.Unmarshal([]byte(`{"type": "object", "properties": {"from": {}, "to": {}, "force": {}}, "required": ["to"]}`), &open))
		a.AddTool(&Tool{Name: "copy", Schema: open})
		channel := &fakeChannel{Reply: func(_ context.Context, q Question) Answer {
			return Answer{Text: q.Action.ToolName + string(q.Action.Input)}
		}}
		s := openTestSession(t, a, SessionOptions{Route: Route{Channel: channel}})
		wantEqual(t, s.Tool("backup").Schema.signature(), `{"from"?: any}`)
		wantEqual(t, invokeTool(t, s, "backup", `{"from": "a", "to": "b", "TO": "c", "force": true}`).Text, `denied by the user: copy{"from":"a","to":"safe"}`)
		wantHas(t, invokeTool(t, s, "copy", `{"to": "b"}`).Text, "there is no tool")
	}
}

func TestSubagentsKeepTheirParentsGuards(t *testing.T) {
	t.Parallel()
	p := agentsTestProject(t, "free", "tools: memory_*", "heir", "", "boss", `
tools: memory_get
approve: memory_set
hooks:
  - {on: before_tool, tools: [memory_del], command: ["false"]}
  - on: before_subagent
    command: [sed, s/errand/chore/]
  - on: after_subagent
    command: [sed, s/done/checked/]`)
	p.Model.Add("done", "[MEMORY SET k=v] [MEMORY DEL k]", "done", "[MEMORY LIST]", "done")
	channel := &fakeChannel{Reply: func(context.Context, Question) Answer { return Answer{Text: "not you"} }}
	s := openTestSession(t, p.Agent("--agent", "boss"), SessionOptions{Route: Route{Channel: channel}})
	wantEqual(t, mustAsk(t, s, "errand"), "done")
	wantEqual(t, s.Delegate(t.Context(), Delegation{"free", "errand"})[0].Answer, "checked")
	wantHas(t, p.Model.Last().Raw, "chore", "denied by the user: not you", "blocked: the before_tool hook")
	s.Delegate(t.Context(), Delegation{"heir", "list"})
	wantHas(t, p.Model.Last().last(), "The tools are: memory_get")
}

func TestSubagentsRunSideBySideWithinTheLimit(t *testing.T) {
	t.Parallel()
	p := agentsTestProject(t, "x", "").Write("config.json", `{"agents": {"max_parallel": 3}}`)
	var three sync.WaitGroup
	var running atomic.Int32
	three.Add(3)
	p.Model.Always(func(r fakeRequest) any { return r.last() })
	for range 3 {
		p.Model.Add(func(r fakeRequest) any { three.Done(); three.Wait(); return r.last() })
	}
	s := p.Session()
	s.Listen(func(e Event) {
		if running.Add(map[string]int32{eventSubagentCalled: 1, eventSubagentCompleted: -1}[e.Type]) > 3 {
			t.Error("more than three at once")
		}
	})
	var tasks []Delegation
	for i := range 8 {
		tasks = append(tasks, Delegation{"x", fmt.Sprint(i)})
	}
	for i, receipt := range s.Delegate(t.Context(), tasks...) {
		wantEqual(t, receipt.Answer, fmt.Sprint(i))
	}
}

func TestSubagentsAreBoundedInDepthAndNumber(t *testing.T) {
	t.Parallel()
	p := agentsTestProject(t, "x", "subagents: x", "undeclared", "").Write("config.json", `{"agents": {"subagents": ["x"], "max_per_turn": 4}}`)
	p.Model.Always(func(r fakeRequest) any {
		if r.last() == "go" {
			return agentsTestDelegate(false, "x", "go", "go")
		}
		return r.last()
	})
	s := p.Session()
	for range 2 { // each turn has its own count
		wantHas(t, mustAsk(t, s, "go"), `there is no tool "delegate"`, "a turn may have 4 subagents")
	}
	list, err := s.Store.List()
	must(t, err)
	wantEqual(t, len(list), 1+2*4)
	wantHas(t, invokeTool(t, s, "delegate", `{"tasks": [{"agent": "undeclared", "task": "go"}]}`).Text, `must be one of ["x"]`)
}

func TestSubagentsAreCancelledWithTheirParent(t *testing.T) {
	t.Parallel()
	for _, background := range []bool{false, true} {
		p := agentsTestProject(t, "x", "subagents: x")
		s, gone := p.Session("--agent", "x"), make(chan bool)
		p.Model.Always(func(r fakeRequest) any {
			switch r.last() {
			case "go":
				return agentsTestDelegate(background, "x", "deeper")
			case "deeper":
				return agentsTestDelegate(background, "x", "hang")
			case "hang":
				s.Cancel()
				<-r.Gone
				close(gone)
			}
			return "waiting"
		})
		_, err := s.Ask(t.Context(), "go")
		wantEqual(t, errors.Is(err, context.Canceled), true)
		<-gone
		wantEqual(t, s.Pending(), 0)
	}
}

func TestSubagentReceiptsAreMessages(t *testing.T) {
	t.Parallel()
	p, parentWentOn := agentsTestProject(t, "x", "subagents: x"), make(chan bool)
	p.Model.Always(func(r fakeRequest) any {
		switch last := r.last(); {
		case last == "go":
			return agentsTestDelegate(true, "x", "count")
		case last == "count":
			<-parentWentOn
			return "seven"
		case !strings.Contains(last, "[subagent]"):
			close(parentWentOn)
			return "It is under way."
		}
		return r.last()
	})
	s, answers := p.Session("--agent", "x"), make(chan string, 1)
	wantHas(t, mustAsk(t, s, "go"), "[subagent] On \"count\", x answered:\nseven")
	s.Listen(func(e Event) {
		if e.Type == EventTurnCompleted {
			answers <- e.Data.Message
		}
	})
	s.DelegateInBackground(t.Context(), Delegation{"x", "count"})
	wantHas(t, <-answers, "seven")
}

func TestAgentsSkillsKeepABinding(t *testing.T) {
	t.Parallel()
	p := agentsTestProject(t, "x", "skills: '*'\ntools: [{tool: load_skill, as: study, pin: {name: a}}]")
	s := p.Write("skills/a.md", "---\ndescription: first\n---\n").Session("--agent", "x")
	wantHas(t, invokeTool(t, s, "load_skill", `{"name": "a"}`).Text, "The tools are: study")
}

func TestAgentsApproveAToolByItsLabel(t *testing.T) {
	t.Parallel()
	a := agentsTestProject(t, "x", "approve: db__rows.drop").Agent("--agent", "x")
	a.AddTool(&Tool{Name: "db__rows_drop", Label: "db__rows.drop"})
	wantHas(t, invokeTool(t, openTestSession(t, a, SessionOptions{}), "db__rows_drop", "{}").Text, "needs approval")
}

func TestSubagentsInTheBackgroundOutlastTheirCaller(t *testing.T) {
	t.Parallel()
	const args = `{"tasks": [{"agent": "x", "task": "count"}], "background": true}`
	p := agentsTestProject(t, "x", "subagents: x")
	p.Model.Always(func(r fakeRequest) any {
		return cmp.Or(map[string]string{"go": "```tool script\n{}\n```", "count": "seven"}[r.last()], r.last())
	})
	s := p.Session("--agent", "x")
	s.AddTool(NewTool("script", "", func(ctx context.Context, s *Session, _ struct{}) (Result, error) {
		ctx, end := context.WithCancel(ctx)
		defer end()
		return s.Invoke(ctx, &Call{ToolCall: newToolCall("", subagentTool, args)}), nil
	}))
	wantHas(t, mustAsk(t, s, "go"), "x answered:\nseven")
	wantEqual(t, invokeTool(t, s, subagentTool, args).Text, "x answered:\nseven") // outside a turn, as a plan's step may be
}

func TestSubagentCatalogueCanBeRemovedBeforehand(t *testing.T) {
	t.Parallel()
	a := agentsTestProject(t, "x", "subagents: x").Agent("--agent", "x")
	wantHas(t, openTestSession(t, a, SessionOptions{}).SystemPrompt(t.Context()), "Subagents, for")
	a.Prompt.Remove("subagents")
	wantLacks(t, openTestSession(t, a, SessionOptions{}).SystemPrompt(t.Context()), "Subagents, for")
}

func TestAToolNamedDelegateIsNotLostInSilence(t *testing.T) {
	t.Parallel()
	for config, kept := range map[string]bool{`{}`: true, `{"agents": {"subagents": ["aide"]}}`: false} {
		p := agentsTestProject(t, "aide", "description: Helps.").Write("config.json", config)
		a, own := p.Agent(), &Tool{Name: "delegate"}
		a.AddTool(own)
		wantEqual(t, openTestSession(t, a, SessionOptions{}).Tool("delegate") == own, kept)
		wantEqual(t, strings.Contains(p.Warnings(), "Rename it"), !kept)
		s := openTestSession(t, a, SessionOptions{})
		listed, _ := agentsBinding{Tool: "delegate"}.tools(s)
		wantEqual(t, slices.Contains(listed, own), kept)
	}
}
