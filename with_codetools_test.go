package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
)

func codetoolsSession(t *testing.T, p *project) *Session {
	s := p.Session()
	needSandbox(t, s.Agent)
	s.AddTool(NewTool("say-back", "Repeat text.", func(_ context.Context, _ *Session, args struct{ Text string }) (string, error) {
		return args.Text, nil
	}))
	return s
}

func codetoolsRun(t *testing.T, s *Session, code string) string {
	return invokeTool(t, s, "run", string(encodeJSON(map[string]string{"code": "import tools\n" + code}))).Text
}

func TestCodetoolsFiftyCallsTakeOneRound(t *testing.T) {
	t.Parallel()
	p := newProject(t, "```run\nimport tools\nprint(sum(tools.say_back(text=str(i)) for i in range(50)))\n```", "done")
	mustAsk(t, codetoolsSession(t, p), "add")
	wantHas(t, p.Model.Last().last(), "1225")
	wantHas(t, p.Model.Last().system(), "import tools")
}

func TestCodetoolsMemorySetNeedsNoImport(t *testing.T) {
	t.Parallel()
	p := newProject(t, "```run\nmemory_set('all', {'n': True})\nmemory_set('total', 2.5)\n```", "done")
	mustAsk(t, codetoolsSession(t, p), "add up, and remember")
	wantHas(t, p.Model.Last().last(), `saved all = {"n": true}`, "saved total = 2.5", "answer the user now")
	wantHas(t, p.Read("workspace/_memory.json"), `"total": "2.5"`)
}

func TestCodetoolsPointsAnInlineSetToItsFunction(t *testing.T) {
	t.Parallel()
	s := codetoolsSession(t, newProject(t))
	wantHas(t, codetoolsRun(t, s, "[MEMORY SET a=1]"), "write memory_set(")
	wantLacks(t, codetoolsRun(t, s, "print('MEMORY SET'); 1/0"), "write memory_set(")
}

func TestCodetoolsAddsNoPromptForCoreTools(t *testing.T) {
	t.Parallel()
	wantLacks(t, newProject(t).Session().SystemPrompt(t.Context()), "import tools")
}

func TestCodetoolsResultsAndErrors(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write("config.json", `{"approve": ["memory_del"]}`)
	s := codetoolsSession(t, p.Write("workspace/tools/__init__.py", "own = 1").Write("workspace/tools/sub.py", "x = 2"))
	s.AddHooks(Hooks{BeforeTool: func(_ context.Context, call *Call) error {
		return map[string]error{"memory_list": errors.New("by a hook")}[call.Name]
	}})
	wantHas(t, codetoolsRun(t, s, `
import os, pathlib, tools.sub
from concurrent.futures import ThreadPoolExecutor
from tools import say_back
print([say_back(text) for text in ('{"a": [1]}', "1.10", "7", "NaN", "plain", pathlib.Path("p"))], repr(say_back.text("7")))
print(len(say_back("é" * 2_000_000)), list(ThreadPoolExecutor(4).map(say_back, map(str, range(40)))) == list(range(40)))
print(tools.memory_set("k", "v"), tools.own, tools.sub.x, "say-back" in dir(tools))
for attempt in (lambda: say_back(txt=1), lambda: say_back(float("nan")), lambda: tools.memory_del("k"), tools.memory_list, lambda: tools.nope):
    try:
        attempt()
    except (tools.ToolError, AttributeError) as error:
        print(error)
if os.fork() == 0:
    say_back("child")
os.wait()
`), `[{'a': [1]}, '1.10', 7, 'NaN', 'plain', 'p'] '7'`, "2000000 True", "saved k 1 2 True", `unknown key "txt"`, "not JSON",
		"denied: memory_del needs approval", "blocked: by a hook", "there is no tool 'nope'", "tools.ToolError: tools cannot be called from a child")
	wantHas(t, p.Read("workspace/"+memoryFile), `"k": "v"`)
}

func TestCodetoolsBounds(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write("config.json", `{"codetools": {"max_calls": 3}}`)
	s := codetoolsSession(t, p)
	wantHas(t, codetoolsRun(t, s, "tools.run(code=open(__file__).read())"), "scripts are nested 3 deep")
	wantHas(t, codetoolsRun(t, s, `tools.run(code="import tools\nfor i in range(3): tools.say_back('x'); print('call', i)")`), "call 1\nSTDERR", "may make 3 calls")
}

func TestCodetoolsClockPausesDuringACall(t *testing.T) {
	t.Parallel()
	s := codetoolsSession(t, newProject(t).Write("config.json", `{"runner": {"timeout_seconds": 2}}`))
	s.AddTool(NewTool("slow", "", func(ctx context.Context, _ *Session, _ struct{}) (bool, error) { return sleep(ctx, seconds(2.1)), nil }))
	wantEqual(t, codetoolsRun(t, s, "print(tools.slow())"), "True")
}

func TestCodetoolsManual(t *testing.T) {
	t.Parallel()
	manual, err := readText("references/codetools.md", 1<<20)
	must(t, err)
	_, example, _ := strings.Cut(manual, "```python")
	example, _, _ = strings.Cut(example, "```")
	wantEqual(t, codetoolsRun(t, codetoolsSession(t, newProject(t)), example), "4")
}

func TestCodetoolsCallEndsTheTurn(t *testing.T) {
	t.Parallel()
	p := newProject(t, "```run\nimport tools\ntry:\n  tools.run('import tools; tools.say_back(\"done\")')\n  open('late', 'w').write('x')\n"+
		"finally:\n  tools.memory_set('late', 'x')\n```")
	s := codetoolsSession(t, p)
	s.AddHooks(StopAfter("say-back"))
	wantEqual(t, mustAsk(t, s, "go"), "done")
	wantEqual(t, p.Read("workspace/late")+p.Read("workspace/_memory.json"), "")
}

func BenchmarkCodetoolsCalls(b *testing.B) {
	benchSizes(b, 100, func(b *testing.B, n int) {
		s := newProject(b).Write("workspace/_memory.json", `{"k": "1"}`).Session()
		args := string(encodeJSON(map[string]string{"code": fmt.Sprintf("import tools\nprint(sum(tools.memory_get('k') for _ in range(%d)))", n)}))
		for b.Loop() {
			wantEqual(b, invokeTool(b, s, "run", args).Text, fmt.Sprint(n))
		}
	})
}
