// Tool files: tools/NAME.py and tools/NAME.json each become the tool NAME. A broken one is named, and the rest load.

package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const toolfilesMaxBytes = 1 << 20

func init() {
	register(Addon{Name: "toolfiles", Setup: toolfilesSetup, Doctor: toolfilesDoctor})
}

// A toolfile is one file of the folder, on its way to being a tool.
type toolfile struct {
	toolfileSpec
	name, path string
	shown      string // tools/NAME.ext
	text       string
	problem    error
}

// A toolfileSpec is a JSON file's content, or what was learned from a Python file.
type toolfileSpec struct {
	Description    string           `json:"description"`
	Label          string           `json:"label"`
	Parameters     map[string]any   `json:"parameters"`
	Command        []string         `json:"command"`
	HTTP           *toolfileRequest `json:"http"`
	Network        bool             `json:"network"`
	Env            []string         `json:"env"`
	TimeoutSeconds float64          `json:"timeout_seconds" min:"0.001"`
}

// toolfilesLoaded is kept for the doctor.
type toolfilesLoaded struct{ files []*toolfile }

func toolfilesSetup(a *Agent) error {
	files, err := toolfilesRead(a, a.Config.Path("tools"))
	if err != nil {
		a.Warn("tools skipped: %v", err)
	}
	toolfilesDescribe(a, slices.DeleteFunc(slices.Clone(files), func(f *toolfile) bool { return f.problem != nil || !f.isPython() }))
	for _, f := range files {
		if f.problem == nil {
			f.problem = f.add(a)
		}
		if f.problem != nil {
			a.Warn("tool skipped: %s: %v", f.shown, f.problem)
		}
	}
	stateOf[toolfilesLoaded](&a.State).files = files
	return nil
}

var (
	toolfileForm = pattern(`(?i)^[^._][^/]*\.(py|json)$`) // any other file is a helper
	toolfileName = pattern(`^[A-Za-z][\w-]{0,63}$`)
)

func toolfilesRead(a *Agent, dir string) (files []*toolfile, err error) {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	} else if a.Workspace.Exposed(dir) {
		return nil, fmt.Errorf("%s: %w", dir, errToolfileExposed)
	}
	for _, entry := range entries {
		if name := entry.Name(); toolfileForm().MatchString(name) {
			f := &toolfile{name: strings.TrimSuffix(name, filepath.Ext(name)), path: filepath.Join(dir, name), shown: "tools/" + name}
			files, f.problem = append(files, f), f.read(a)
		}
	}
	if files == nil {
		return nil, nil
	} else if err := toolfilesCheckHelpers(a.Workspace, dir); err != nil {
		return nil, err
	}
	return files, nil
}

var errToolfileExposed = errors.New("the model can write there; move it out of the workspace")

// toolfilesCheckHelpers fails if a helper, which any tool might import or run, leads into the workspace.
func toolfilesCheckHelpers(w *Workspace, dir string) error {
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(dir, name)
		if err == nil && !entry.Type().IsRegular() && !toolfileForm().MatchString(name) && w.Exposed(path) {
			return fmt.Errorf("%s: %w", path, errToolfileExposed)
		}
		return nil
	})
}

func (f *toolfile) read(a *Agent) error {
	if !toolfileName().MatchString(f.name) {
		return errors.New("a tool's name is a letter, then up to 63 letters, digits, _ or -; rename the file")
	} else if isLink(f.path) && a.Workspace.Exposed(f.path) {
		return errToolfileExposed
	}
	data, err := readFile(f.path, toolfilesMaxBytes)
	if err == nil {
		f.text, err = decodeText(data)
	}
	return err
}

func (f *toolfile) isPython() bool { return strings.EqualFold(filepath.Ext(f.path), ".py") }

func (f *toolfile) add(a *Agent) (err error) {
	if slices.ContainsFunc(a.Tools, func(t *Tool) bool { return t.Name == f.name }) {
		return fmt.Errorf("there is already a tool %s; rename the file", f.name)
	}
	run := f.runPython
	if !f.isPython() {
		if run, err = f.readJSON(a); err != nil {
			return err
		}
	}
	f.Env = a.Config.SecretEnvironment(f.Env)
	a.AddTool(&Tool{Name: f.name, Description: f.Description, Label: f.Label, Schema: f.Parameters, Run: run})
	return nil
}

// runJob runs a job with what the file declares, and with the folder readable.
func (f *toolfile) runJob(ctx context.Context, s *Session, job Job) (Result, error) {
	job.Trusted, job.Network, job.Timeout = true, f.Network, seconds(f.TimeoutSeconds)
	job.Read = append(job.Read, filepath.Dir(f.path), f.path)
	job.Env = slices.Concat(job.Env, f.Env, []string{"PYTHONSAFEPATH=1"}) // or python -m would import from the workspace
	result, err := s.RunJob(ctx, job)
	if strings.Contains(result.Hint, `"network"`) { // the usual advice would open the network to all code
		result.Hint = s.Agent.T("To give this tool the network, set network to true in %s.", f.shown)
	}
	return result, err
}

func toolfilesDoctor(_ context.Context, a *Agent) (findings []Finding) {
	for _, f := range stateOf[toolfilesLoaded](&a.State).files {
		finding := Finding{Topic: f.shown, Text: a.T("runs confined, without the network")}
		switch {
		case f.problem != nil:
			finding.Text, finding.Fix = f.problem.Error(), a.T("correct the file, or start its name with _ if it is no tool")
		case f.HTTP != nil:
			finding.Text, finding.Addresses = a.T("makes an HTTP request"), []string{f.HTTP.origin}
		case a.Runner.Unconfined:
			finding.Text, finding.Addresses = a.T("runs unconfined"), []string{"*"}
		case f.Network || a.Runner.Network:
			finding.Text, finding.Addresses = a.T("runs confined, with the network"), []string{"*"}
		}
		findings = append(findings, finding)
	}
	return findings
}
