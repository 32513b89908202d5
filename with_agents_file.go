// Finding agent files, and reading and checking one.

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strings"
)

const maxAgentBytes = 1 << 20

// An agentFile's lists are nil where it says nothing, and empty where it says none.
type agentFile struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Model       string          `json:"model"`
	ModelTag    string          `json:"model_tag"`
	Rounds      int             `json:"rounds" min:"1"`
	Tools       []agentsBinding `json:"tools"`
	Skills      []string        `json:"skills"`
	Subagents   []string        `json:"subagents"`
	Approve     []string        `json:"approve"`
	StopAfter   []string        `json:"stop_after"`
	Hooks       []hookConfig    `json:"hooks"`

	path, prompt string
	commands     []hookCommand
}

var agentsName = pattern(`^[\pL\pN_][\pL\pN_.-]{0,63}$`)

func agentsIsGlob(name string) bool { return strings.ContainsAny(name, "*?[") }

func agentsNames(a *Agent) (names []string) {
	entries, _ := os.ReadDir(a.Config.Path("agents"))
	for _, entry := range entries {
		if name, found := strings.CutSuffix(entry.Name(), ".md"); found && agentsName().MatchString(name) && !strings.EqualFold(name, "README") {
			names = append(names, name)
		}
	}
	return names
}

// agentsMatching reads the files that a list of names and globs stands for.
func agentsMatching(a *Agent, globs []string) (files []*agentFile, err error) {
	var names []string
	for _, glob := range globs {
		if !agentsIsGlob(glob) {
			names = append(names, glob)
		} else {
			names = append(names, slices.DeleteFunc(agentsNames(a), func(name string) bool { return !matchesAny([]string{glob}, name) })...)
		}
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		file, err := readAgentFile(a, name)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return files, nil
}

// readAgentFile reads agents/NAME.md. Its errors are UsageErrors.
func readAgentFile(a *Agent, name string) (*agentFile, error) {
	file := &agentFile{path: a.Config.Path("agents/" + name + ".md")}
	header, err := Frontmatter(nil), fs.ErrNotExist
	if agentsName().MatchString(name) {
		header, file.prompt, err = ReadFrontmatter(file.path, maxAgentBytes)
	}
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("there is no agents/%s.md; the agents are: %s", oneLine(name, 80), oneLine(cmp.Or(strings.Join(agentsNames(a), ", "), "none"), 400))
	}
	if err != nil {
		return nil, UsageError{err}
	}
	if err := file.decode(a, header, name); err != nil {
		return nil, UsageError{fmt.Errorf("%s: %w", file.path, err)}
	}
	return file, nil
}

// decode is strict, since a misspelt "tools" would leave the agent with all of them.
func (f *agentFile) decode(a *Agent, header Frontmatter, name string) (err error) {
	if a.Workspace.Exposed(f.path) {
		return errors.New("the model can write there; move it out of the workspace")
	}
	agentsSpellOut(header)
	if err := schemaOf(reflect.TypeFor[agentFile](), false).Check(map[string]any(header)); err != nil {
		return err
	}
	if err := decodeJSON(string(encodeJSON(header)), f); err != nil {
		return err
	}
	if f.Name = cmp.Or(f.Name, name); f.Name != name {
		return fmt.Errorf(`its "name" is %q, but an agent is named by its file; remove that key`, f.Name)
	}
	f.commands, err = hookCommands(a, f.Hooks)
	return cmp.Or(err, checkGlobs("approve", f.Approve...), checkGlobs("stop_after", f.StopAfter...))
}

// agentsSpellOut expands the short forms: "a, b" for a list, and a bare name for a binding that changes nothing.
func agentsSpellOut(header Frontmatter) {
	for _, key := range []string{"tools", "skills", "subagents", "approve", "stop_after"} {
		if value, present := header[key]; present && (value == nil || jsonType(value) == "string") {
			list := []any{}
			for _, name := range header.List(key) {
				list = append(list, name)
			}
			header[key] = list
		}
	}
	tools, _ := header["tools"].([]any)
	for i, item := range tools {
		if name, isName := item.(string); isName {
			tools[i] = map[string]any{"tool": name}
		}
	}
}

func agentsCommand(_ context.Context, in *Invocation) error {
	a, err := in.NewAgent()
	if err != nil {
		return err
	}
	defer a.Close()
	names, out := agentsNames(a), plainWriter{in.Stdout}
	if names == nil {
		fmt.Fprintln(out, a.T("No agents. Add one as agents/NAME.md."))
	}
	for _, name := range names {
		if file, problem := readAgentFile(a, name); problem != nil {
			err = errors.Join(err, problem)
		} else {
			fmt.Fprintf(out, "%s: %s\n", name, oneLine(file.Description, maxAgentBytes))
		}
	}
	return err
}

func agentsDoctor(_ context.Context, a *Agent) (findings []Finding) {
	for _, name := range agentsNames(a) {
		file, err := readAgentFile(a, name)
		if err == nil {
			_, err = agentsMatching(a, file.Subagents)
		}
		if err != nil {
			findings = append(findings, Finding{Topic: "agents", Text: err.Error(), Fix: a.T("correct that file; see references/agents.md")})
		} else {
			findings = append(findings, Finding{Topic: "agents", Text: a.T("%s, with %d hooks", name, len(file.Hooks))})
		}
	}
	return findings
}
