package main

import (
	"context"
	"fmt"
	"strings"
	"testing"
)

// hookTestShell is a hook that adds its input to the file log, and then runs a script.
func hookTestShell(on, script string) map[string]any {
	return map[string]any{"on": on, "command": []string{"sh", "-c", "cat >> log; " + script}}
}

func hookTestPrints(on, output string) map[string]any { return hookTestShell(on, "echo '"+output+"'") }

func hookTestProject(t *testing.T, hooks ...map[string]any) *project {
	return newProject(t).Write("config.json", string(encodeJSON(map[string]any{"hooks": hooks})))
}

func TestHookExample(t *testing.T) {
	t.Parallel()
	p := newProject(t, "[MEMORY SET Password=x] [MEMORY SET City=Oslo] [MEMORY LIST]")
	manual, err := readText("references/hooks.md", 1<<20)
	must(t, err)
	for name, source := range map[string]string{"config.json": "hooks.json", "hooks_guard.py": "hooks_guard.py"} {
		text, err := readText("references/examples/"+source, 1<<20)
		must(t, err)
		wantHas(t, manual, text)
		p.Write(name, text)
	}
	got := p.Run("", "run", "remember")
	wantHas(t, got.Stderr, "blocked: passwords are not to be remembered")
	wantEqual(t, strings.HasSuffix(got.Stdout, "\ncity\n"), true)
}

func TestHookRewritesAtEveryPoint(t *testing.T) {
	t.Parallel()
	p := hookTestProject(t,
		hookTestPrints("session_start", `{"prompt": "It is raining."}`),
		hookTestPrints("turn_start", `{"text": "rewritten"}`),
		hookTestShell("message", "tail -1 log | sed s/rewritten/twice/"),
		hookTestPrints("before_model", `{"params": {"seed": 7}}`),
		hookTestPrints("model_error", `{"retry": true}`),
		hookTestShell("after_model", "tail -1 log | sed s/DEL/GET/"),
		hookTestPrints("before_tool", `{"args": {"key": "other"}}`),
		hookTestPrints("after_tool", `{"text": "42", "failed": false}`),
		hookTestPrints("answer", `{"text": "final"}`),
		hookTestShell("turn_end", "exit 1"),
		hookTestShell("session_end", ""),
		hookTestShell("before_subagent", "exit 1"))
	p.Model.Add(fakeRaw{Status: 400, Body: "no"}, "[MEMORY DEL k]", "draft")
	s := p.Session("--key", "a-secret-key")
	wantEqual(t, mustAsk(t, s, "original a-secret-key"), "final")
	must(t, s.Close())
	wantHas(t, p.Model.Last().Raw, "It is raining.", `"twice"`, `"seed":7`, "[MEMORY GET k]", `:\n42`)
	wantHas(t, p.Read("log"), `"args":{"key":"other"},"failed":true,"hook":"after_tool"`, `"hook":"session_end"`, "original [redacted]")
	wantHas(t, p.Warnings(), "the turn_end hook", "exit status 1")
}

func TestHookThatFailsBlocks(t *testing.T) {
	t.Parallel()
	slow := hookTestShell("before_tool", "sleep 60")
	slow["timeout_seconds"] = 0.05
	for want, hook := range map[string]map[string]any{
		"exit status 3: oops":    hookTestShell("before_tool", "echo oops >&2; exit 3"),
		"no answer in 50ms":      slow,
		`or nothing, not "fine"`: hookTestPrints("before_tool", "fine"),
		`cannot set "decision"`:  hookTestPrints("before_tool", `{"decision": "deny"}`),
		`cannot set "tool"`:      hookTestPrints("before_tool", `{"tool": "run"}`),
		"a hook said no":         hookTestPrints("before_tool", `{"block": true}`),
		`"value" is required`:    hookTestPrints("before_tool", `{"args": {"key": "k"}}`),
	} {
		p := hookTestProject(t, hook)
		wantHas(t, invokeTool(t, p.Session(), "memory_set", `{"key": "k", "value": "v"}`).Text, want)
		wantEqual(t, p.Read("workspace/_memory.json"), "")
	}
}

func TestHookComesBeforeTheGate(t *testing.T) {
	t.Parallel()
	a := hookTestProject(t, hookTestPrints("before_tool", `{"args": {"key": "b"}}`)).Agent()
	a.Approve = []string{"memory_del"}
	channel := &fakeChannel{Reply: func(_ context.Context, q Question) Answer { return Answer{Text: string(q.Action.Input)} }}
	s := openTestSession(t, a, SessionOptions{Route: Route{Channel: channel}})
	wantEqual(t, invokeTool(t, s, "memory_del", `{"key": "a"}`).Text, `denied by the user: {"key":"b"}`)
}

func TestHookCannotBreakOrProlongATurn(t *testing.T) {
	t.Parallel()
	p := hookTestProject(t, hookTestPrints("answer", `{"again": "Shorter."}`),
		hookTestPrints("before_model", `{"messages": [{"role": "assistant", "text": "out of order"}]}`))
	p.Model.Always("long")
	s := p.Session("--max-rounds", "1")
	_, err := s.Ask(t.Context(), "hello")
	wantHas(t, err, "still refuses the answer: Shorter.")
	wantEqual(t, len(p.Model.Requests()), 2)
	wantHas(t, p.Model.Last().Raw, "out of order")
	wantEqual(t, s.History.Path()[0].Message.Text, "hello")
}

func TestHookConfigErrors(t *testing.T) {
	t.Parallel()
	for hook, want := range map[string]string{
		`"on": "before_tools", "command": ["sh"]`:                `must be one of`,
		`"command": ["sh"]`:                                      `it needs "on"`,
		`"on": "answer", "command": ["sh -c true"]`:              "with no shell",
		`"on": "answer", "command": ["sh"], "tools": ["run"]`:    "only with before_tool",
		`"on": "after_tool", "command": ["sh"], "tools": ["["]`:  "not a valid glob",
		`"on": "answer", "command": ["sh", "workspace/hook.sh"]`: "the model can write",
		`"on": "answer", "command": ["./workspace/hook.sh"]`:     "the model can write",
	} {
		p := newProject(t).Write("workspace/hook.sh", "#!/bin/sh\n").Write("config.json", fmt.Sprintf(`{"hooks": [{%s}]}`, hook))
		_, err := p.TryAgent()
		wantHas(t, err, "config.json", "hooks[0]", want)
	}
	p := hookTestProject(t, map[string]any{"on": "before_tool", "command": []string{"false"}, "tools": []string{"memory_*", "rum"}})
	p.Session()
	wantHas(t, p.Warnings(), `no tool matches "rum"`, `nearest is "run"`)
	wantLacks(t, p.Warnings(), "memory_")
}

func TestHookGuardsAToolByItsLabel(t *testing.T) {
	t.Parallel()
	guard := hookTestPrints("before_tool", `{"block": "not that"}`)
	guard["tools"] = []string{"db__rows.drop"}
	s := hookTestProject(t, guard).Session()
	s.AddTool(&Tool{Name: "db__rows_drop", Label: "db__rows.drop"})
	wantEqual(t, invokeTool(t, s, "db__rows_drop", "{}").Text, "blocked: not that")
}

func TestHookPromptCanBeRemovedBeforehand(t *testing.T) {
	t.Parallel()
	a := hookTestProject(t, hookTestPrints("session_start", `{"prompt": "It is raining."}`)).Agent()
	a.Prompt.Remove("session_start")
	wantLacks(t, openTestSession(t, a, SessionOptions{}).SystemPrompt(t.Context()), "raining")
}
