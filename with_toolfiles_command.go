// Command templates. There is no shell, and a template in which an argument could be code or an option is refused.

package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

func (f *toolfile) prepareCommand(a *Agent) (toolfileRun, error) {
	for i, item := range f.Command {
		if reason := f.hazard(f.Command[:i], item); reason != "" {
			return nil, fmt.Errorf("%q: %s", item, reason)
		}
	}
	var command []string
	for _, item := range f.Command {
		path := f.neighbour(item)
		// Left as it is, a script's name would be looked up in the workspace, where the model can write one.
		if item != "-m" && toolfileScriptFile().MatchString(item) && !filepath.IsAbs(path) && f.parametersIn(item) == nil && !containsAny(item, "*", "=") {
			return nil, fmt.Errorf("the script %q is not in tools/", item)
		}
		command = append(command, path)
	}
	program, err := exec.LookPath(command[0])
	if err != nil || !filepath.IsAbs(program) {
		return nil, fmt.Errorf("the program %q is neither on PATH nor an executable file in tools/", f.Command[0])
	} else if a.Workspace.Exposed(program) {
		return nil, fmt.Errorf("the program %q: %w", f.Command[0], errToolfileExposed)
	}
	if !pythonName().MatchString(command[0]) { // that is the runner's own, whose folders the sandbox opens
		command[0] = program
	}
	return func(ctx context.Context, call *Call) (Result, error) {
		argv, err := f.filler(call.Args, nil).argv(command)
		if err != nil {
			return Result{}, err
		}
		neighbours := "PYTHONPATH=" + filepath.Dir(f.path) // PYTHONSAFEPATH takes them from a script
		return f.runJob(ctx, call.Session, Job{Command: argv, Read: linkChain(program), Env: []string{neighbours}})
	}, nil
}

// neighbour makes an item absolute if it names a file in tools/. In the workspace, it would name what the model wrote.
func (f *toolfile) neighbour(item string) string {
	dir := filepath.Dir(f.path)
	for _, path := range []string{filepath.Join(dir, item), filepath.Join(dir, "..", item)} {
		if info, err := os.Stat(path); err == nil && !info.IsDir() && within(path, dir) && strings.ContainsAny(item, "./") {
			return path
		}
	}
	return item
}

var (
	toolfileInterpreter = pattern(`(?i)(^|[/\\])((ba|da|z|k|c|tc|fi|a)?sh|python|pypy|node|perl|ruby|php|lua|[gm]?awk|sed)[\d.]*(\.exe)?$`)
	toolfileCodeOption  = pattern(`^(-[a-zA-Z]*[ceErpfm]|--(eval|print|command|expression|file|source))(=|$)`)
	toolfileScriptFile  = pattern(`^-m$|^\S+\.(sh|py|[cm]?js|pl|rb|php|lua)$`) // the options after it are the script's own
	// These join their arguments into a line for a shell.
	toolfileJoiner = pattern(`(?i)(^|[/\\])(ssh|su|watch|cmd|powershell|pwsh)(\.exe)?$|\.(bat|cmd)$`)
)

// hazard says how an argument in this item could become more than a value, or returns "".
func (f *toolfile) hazard(before []string, item string) string {
	names := f.parametersIn(item)
	if names == nil {
		return ""
	} else if len(before) == 0 {
		return "an argument cannot be the program"
	}
	isOption := func(item string) bool { return strings.HasPrefix(item, "-") }
	previous, interpreter := before[len(before)-1], slices.IndexFunc(before, toolfileInterpreter().MatchString)
	isScript := interpreter >= 0 && !slices.ContainsFunc(before[interpreter+1:], func(item string) bool { return !isOption(item) })
	isCode := interpreter >= 0 && !slices.ContainsFunc(before[interpreter:], toolfileScriptFile().MatchString) &&
		(toolfileCodeOption().MatchString(previous) || toolfileCodeOption().MatchString(item))
	switch {
	case slices.ContainsFunc(before, toolfileJoiner().MatchString):
		return "this program hands its arguments to a shell; write a Python tool"
	case isScript || isCode:
		return `an argument cannot be a part of a script; pass it after the script, as in ["sh", "-c", "echo \"$1\"", "sh", "{text}"]`
	case isOption(item) && !strings.Contains(item[:strings.Index(item, "{")], "="):
		return "an argument cannot be a part of an option's name; write --option={name}, or two items"
	case isOption(previous) && previous != "--" && !isOption(item) && !strings.Contains(previous, "=") && slices.ContainsFunc(names, f.optional):
		return "if it is left out, " + previous + " takes the next item; make it required, give it a default, or write --option={name}"
	}
	return ""
}

func (f toolfileFiller) argv(command []string) (argv []string, err error) {
	for _, item := range command {
		for _, text := range f.fillEach(item, toolfileAsIs) {
			// + starts an option for some programs, and @ names a file of options.
			if text != "" && strings.Contains("-+@", text[:1]) && item[0] == '{' {
				return nil, fmt.Errorf("%s may not start with %s, which would make it an option", item, text[:1])
			}
			argv = append(argv, text)
		}
	}
	return argv, nil
}
