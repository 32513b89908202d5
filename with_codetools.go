// Tools from code: `import tools` in a run block. Each call leaves the sandbox by the job's pipe
// and takes the same path as one that the model writes: checks, hooks, approval, events.

package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"
)

//go:embed assets/codetools/prelude.py
var codetoolsPrelude string

// codetoolsMaxDepth is how many scripts may wait on one another. Each is a process.
const codetoolsMaxDepth = 3

type codetoolsConfig struct {
	// The clock stands still during a call, so without this a loop of calls might never end.
	MaxCalls int64 `json:"max_calls" min:"0"`
}

func init() {
	register(Addon{Name: "codetools", Config: map[string]any{"codetools": codetoolsConfig{}}, Setup: func(a *Agent) error {
		config := codetoolsConfig{MaxCalls: 1000}
		if a.Config.Section("codetools", &config); config.MaxCalls > 0 {
			run := *a.Builtins["run"]
			run.Run, a.Builtins["run"] = config.run, &run
			a.AddTool(&run)
			after := slices.IndexFunc(a.Prompt, func(s Section) bool { return s.Name == "actions" })
			a.Prompt = slices.Insert(a.Prompt, after+1, Section{"codetools", codetoolsSection})
		}
		return nil
	}})
}

func codetoolsSection(s *Session) string {
	tools := s.VisibleTools()
	if !slices.Contains(tools, s.Tool("run")) || !slices.ContainsFunc(tools, func(t *Tool) bool { return t.usage == "" }) {
		return ""
	}
	return "For many calls, use Python: import tools; tools.NAME(argument=value) returns the result (parsed if JSON), or raises."
}

// A codetoolsScript is a running script. It travels in the context, where a script that it starts finds it.
type codetoolsScript struct {
	codetoolsConfig
	session *Session
	depth   int
	calls   *atomic.Int64 // shared with the scripts below it
	last    Result        // of its latest call
}

type codetoolsScriptKey struct{}

type codetoolsAnswer struct {
	Text   string `json:"text"`
	Failed bool   `json:"failed"`
	Stop   bool   `json:"stop"`
}

// codetoolsMisplacedSet matches the error of a script that holds the inline action.
var codetoolsMisplacedSet = pattern(`MEMORY[ _]SET.*\n(.*\n)?(Syntax|Name)Error`)

// run is the core's run tool with a prelude and a call pipe. A call that ends the turn ends the script too.
func (c codetoolsConfig) run(ctx context.Context, call *Call) (Result, error) {
	var args struct{ Code string }
	json.Unmarshal(call.Args, &args) // they were checked against the schema
	script := &codetoolsScript{codetoolsConfig: c, session: call.Session, depth: 1, calls: new(atomic.Int64)}
	if outer, nested := ctx.Value(codetoolsScriptKey{}).(*codetoolsScript); nested {
		script.depth, script.calls = outer.depth+1, outer.calls
	}
	ctx = context.WithValue(ctx, codetoolsScriptKey{}, script)
	result, err := call.Session.RunJob(ctx, Job{Code: args.Code, Prelude: codetoolsPrelude, Call: script.answer})
	if result.Failed && codetoolsMisplacedSet().MatchString(tailOf(result.Text, 1000)) {
		result.Text += "\n[in Python, write memory_set(\"key\", value)]"
	}
	if result.Changed = script.last.Changed && !script.last.Failed; script.last.Stop {
		result.Text, result.Stop = script.last.Text, true
	}
	return result, err
}

// answer serves one line from the script's pipe.
func (script *codetoolsScript) answer(ctx context.Context, line json.RawMessage) any {
	var request struct {
		Name string
		Args json.RawMessage
	}
	refuse := func(format string, args ...any) any {
		return codetoolsAnswer{Text: fmt.Sprintf(format, args...), Failed: true}
	}
	switch err := json.Unmarshal(line, &request); {
	case err != nil:
		return refuse("the arguments are not JSON: %v", err)
	case request.Name == "":
		return codetoolsCatalogue(script.session)
	case script.last.Stop: // it has caught the exit, or has other threads
		return codetoolsAnswer{Stop: true}
	case script.depth >= codetoolsMaxDepth:
		return refuse("scripts are nested %d deep, so this one cannot call tools", script.depth)
	case script.calls.Add(1) > script.MaxCalls:
		return refuse("one run may make %d calls (codetools.max_calls)", script.MaxCalls)
	}
	script.last = script.session.Invoke(ctx, &Call{ToolCall: newToolCall("", request.Name, string(request.Args))})
	return codetoolsAnswer{script.last.Text, script.last.Failed, script.last.Stop}
}

// codetoolsCatalogue tells Python each tool's help, and which arguments may be given by position.
func codetoolsCatalogue(s *Session) map[string]any {
	catalogue := map[string]any{}
	for _, tool := range s.VisibleTools() {
		help := s.Agent.Secrets.Redact(tool.Description + "\n" + tool.Schema.signature())
		catalogue[tool.Name] = map[string]any{"help": help, "required": tool.Schema.list("required")}
	}
	return catalogue
}
