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
			a.AddHooks(Hooks{BeforeJob: config.equip})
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
	depth int
	calls *atomic.Int64 // shared with the scripts below it
}

type codetoolsScriptKey struct{}

type codetoolsAnswer struct {
	Text   string `json:"text"`
	Failed bool   `json:"failed"`
}

func (c codetoolsConfig) equip(s *Session, job *Job) {
	if job.Command != nil || job.Trusted || job.Call != nil {
		return
	}
	calls := new(atomic.Int64)
	job.Prelude = codetoolsPrelude
	job.Call = func(ctx context.Context, line json.RawMessage) any {
		var request struct {
			Name string
			Args json.RawMessage
		}
		if err := json.Unmarshal(line, &request); err != nil {
			return codetoolsAnswer{"the arguments are not JSON: " + err.Error(), true}
		} else if request.Name == "" {
			return codetoolsCatalogue(s)
		}
		script, nested := ctx.Value(codetoolsScriptKey{}).(codetoolsScript)
		if script.depth++; !nested {
			script.calls = calls
		}
		if err := c.admit(script); err != nil {
			return codetoolsAnswer{err.Error(), true}
		}
		ctx = context.WithValue(ctx, codetoolsScriptKey{}, script)
		result := s.Invoke(ctx, &Call{ToolCall: newToolCall("", request.Name, string(request.Args))})
		return codetoolsAnswer{result.Text, result.Failed}
	}
}

func (c codetoolsConfig) admit(script codetoolsScript) error {
	if script.depth >= codetoolsMaxDepth {
		return fmt.Errorf("scripts are nested %d deep, so this one cannot call tools", script.depth)
	}
	if script.calls.Add(1) > c.MaxCalls {
		return fmt.Errorf("one run may make %d calls (codetools.max_calls)", c.MaxCalls)
	}
	return nil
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
