// Hooks as commands in the config: a program gets one JSON object, and may answer with changes to it.
// This file checks and runs such a command. What each hook point gives it is in with_hooks_points.go.

package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
)

func init() {
	register(Addon{
		Name: "hooks", Order: 85, // late, so that a guard sees a call as other add-ons leave it
		Config: map[string]any{"hooks": []hookConfig{}, "stop_after": []string{}},
		Setup:  hookSetup, Doctor: hookDoctor,
	})
}

type hookConfig struct {
	On      string   `json:"on" enum:"session_start,session_end,turn_start,answer,turn_end,message,before_model,after_model,model_error,before_tool,after_tool,before_subagent,after_subagent"`
	Command []string `json:"command"`
	Tools   []string `json:"tools"`
	Env     []string `json:"env"`
	Seconds float64  `json:"timeout_seconds" min:"0.001"`
}

// A hookCommand is a hookConfig that has been checked.
type hookCommand struct {
	hookConfig
	argv, environ []string
	owner         *Session // whose agent file it comes from, if any
}

// A hookAgentName, in a session's state, is what its hooks are told as "agent".
type hookAgentName string

func hookSetup(a *Agent) error {
	var configs []hookConfig
	var stopAfter []string
	a.Config.Section("hooks", &configs)
	a.Config.Section("stop_after", &stopAfter)
	commands, err := hookCommands(a, configs)
	if err := cmp.Or(err, checkGlobs("stop_after", stopAfter...)); err != nil {
		return UsageError{fmt.Errorf("%s: %w", a.Config.File, err)}
	}
	a.Prompt.Set("session_start", func(s *Session) string { return stateOf[hookPrompt](&s.State).text })
	globs := slices.Clone(stopAfter)
	for _, command := range commands {
		a.AddHooks(command.hooks())
		globs = append(globs, command.Tools...)
	}
	if stopAfter != nil {
		a.AddHooks(StopAfter(stopAfter...))
	}
	if globs != nil {
		var once sync.Once // some tools come only with a session
		a.AddHooks(Hooks{SessionStart: func(_ context.Context, s *Session) error {
			once.Do(func() { hookWarnOfMisses(s, globs) })
			return nil
		}})
	}
	return nil
}

// hookWarnOfMisses catches a misspelt name or an alias, for which a guard would silently never run.
func hookWarnOfMisses(s *Session, globs []string) {
	names := slices.Sorted(maps.Keys(s.Agent.Builtins))
	for _, tool := range slices.Concat(s.Agent.Tools, s.Tools) {
		if tool.Bind == nil {
			names = append(names, tool.Name)
		}
	}
	for _, glob := range globs {
		if !strings.Contains(glob, "__") && !slices.ContainsFunc(names, func(name string) bool { return matchesAny([]string{glob}, name) }) {
			s.Agent.Warn("%s: no tool matches %q in \"hooks\" or \"stop_after\"; the nearest is %q", s.Agent.Config.File, glob, nearest(glob, names))
		}
	}
}

func hookDoctor(_ context.Context, a *Agent) (findings []Finding) {
	var configs []hookConfig
	a.Config.Section("hooks", &configs)
	for _, c := range configs {
		findings = append(findings, Finding{Topic: "hooks", Text: a.T("%s runs %s, unconfined", c.On, oneLine(strings.Join(c.Command, " "), 200))})
	}
	return findings
}

func hookCommands(a *Agent, configs []hookConfig) (commands []hookCommand, err error) {
	for i, config := range configs {
		argv, err := config.check(a)
		if err != nil {
			return nil, fmt.Errorf(`"hooks[%d]": %w`, i, err)
		}
		commands = append(commands, hookCommand{hookConfig: config, argv: argv, environ: append(BasicEnvironment(), a.Config.SecretEnvironment(config.Env)...)})
	}
	return commands, nil
}

// check returns the command with its program found, once and for all.
func (c hookConfig) check(a *Agent) (argv []string, err error) {
	switch {
	case c.On == "" || len(c.Command) == 0:
		return nil, errors.New(`it needs "on" and "command", as in {"on": "before_tool", "command": ["python3", "hooks/guard.py"]}`)
	case c.Tools != nil && !strings.HasSuffix(c.On, "_tool"):
		return nil, errors.New(`"tools" goes only with before_tool and after_tool`)
	}
	argv = slices.Clone(c.Command)
	if filepath.Base(argv[0]) != argv[0] {
		argv[0] = a.Config.Path(argv[0])
	}
	if argv[0], err = exec.LookPath(argv[0]); err != nil {
		return nil, fmt.Errorf(`%w; "command" is a program and then its arguments, with no shell`, err)
	}
	for _, word := range argv {
		if a.Workspace.Exposed(a.Config.Path(word)) {
			return nil, fmt.Errorf("the model can write %s, and a hook runs unconfined; move it out of the workspace", word)
		}
	}
	return argv, checkGlobs("tools", c.Tools...)
}

// hookFields is what a command is told. It may change those that are pointers.
type hookFields map[string]any

// run fails if the command blocks, and also if anything goes wrong: a broken guard must not let things through.
func (h hookCommand) run(ctx context.Context, s *Session, fields hookFields) error {
	a, limit := s.Agent, seconds(cmp.Or(h.Seconds, 30))
	fields["hook"], fields["session"], fields["workspace"] = h.On, s.ID, a.Workspace.Dir
	if fields["agent"], fields["parent"] = *stateOf[hookAgentName](&s.State), ""; s.Parent != nil {
		fields["parent"] = s.Parent.ID
	}
	timed, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("no answer in %s; see timeout_seconds", limit))
	defer cancel()
	child, input := a.Workspace.NewChild(timed, h.argv, h.environ), a.Secrets.RedactJSON(encodeJSON(fields))
	child.Dir, child.Stdin = a.Config.Dir, bytes.NewReader(append(input, '\n'))
	output, err := child.Output()
	if err = cmp.Or(context.Cause(timed), err); err == nil {
		err = fields.apply(input, output)
	}
	if err == nil || ctx.Err() != nil {
		return ctx.Err()
	} else if errors.As(err, new(hookBlock)) {
		return errors.New(a.Secrets.Redact(err.Error()))
	}
	return errors.New(a.Secrets.Redact(fmt.Sprintf("the %s hook %s failed: %v", h.On, oneLine(strings.Join(h.Command, " "), 60), err)))
}

// A hookBlock is a command's own reason for saying no.
type hookBlock string

func (b hookBlock) Error() string { return string(b) }

// apply takes in what the output changes of the input. A command may send back the whole, or only a part.
func (fields hookFields) apply(input, output []byte) error {
	text, err := decodeText(output)
	if err != nil || strings.TrimSpace(text) == "" {
		return err
	}
	var sent, got map[string]any
	if decodeJSON(string(input), &sent); decodeJSON(text, &got) != nil || got == nil {
		return fmt.Errorf("it must print one JSON object or nothing, not %q", oneLine(text, 100))
	}
	if reason := got["block"]; reason != nil && reason != false {
		text, _ := reason.(string)
		return hookBlock(cmp.Or(text, "a hook said no"))
	}
	delete(got, "block")
	for _, key := range slices.Sorted(maps.Keys(got)) {
		if was, known := sent[key]; known && sameJSON(was, got[key]) {
			continue
		}
		target := reflect.ValueOf(fields[key])
		if target.Kind() != reflect.Pointer {
			return fmt.Errorf("it cannot set %q here; to say no, print {\"block\": \"the reason\"}", key)
		}
		target.Elem().SetZero() // or decoding would write into memory that the history shares
		if err := decodeJSON(string(encodeJSON(got[key])), fields[key]); err != nil {
			return fmt.Errorf("%q: %w", key, err)
		}
	}
	return nil
}
