// satchel doctor: it tries each part of the set-up for real, gives the fix for each fault,
// and lists every address that this config may contact.

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"
)

func init() {
	register(Addon{Name: "doctor", Commands: []Command{{
		Name: "doctor", Help: "check the set-up, and list every address that it may contact", Run: doctorCommand,
		Flags: []Flag{{"json", "", "a line of JSON for each finding"}},
	}}})
}

func doctorCommand(ctx context.Context, in *Invocation) error {
	report := &doctorReport{out: in.Stdout, json: in.Flags.Has("json"), secrets: new(Secrets), addresses: map[string][]string{}}
	config, err := LoadConfig(".", in.Flags)
	var a *Agent
	if err == nil {
		report.secrets, config.Warn = config.Secrets, report.warning
		a, err = NewAgent(config)
	}
	if err == nil {
		report.Catalog = a.Catalog
		doctorExamine(ctx, a, report)
		a.Close()
	} else {
		doctorSalvage(in.Flags, err, report)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	faults := report.end(err == nil)
	if failure := errors.New(report.T("faults found: %d", faults)); errors.As(err, new(UsageError)) {
		return UsageError{failure}
	} else if faults > 0 {
		return failure
	}
	return nil
}

// doctorExamine reports the quick checks first, since a model may take minutes to load.
func doctorExamine(ctx context.Context, a *Agent, report *doctorReport) {
	if _, err := os.Stat(a.Config.File); err == nil {
		report.ok("config", "%s", a.Config.File)
	} else {
		report.ok("config", "there is no %s, so the defaults apply", a.Config.File)
	}
	doctorLocal(a, report)
	doctorAddons(ctx, a, addons, report)
	s, err := a.Open(ctx, SessionOptions{ID: "doctor+" + newID(), Store: new(MemorySessions), Unattended: true})
	if err != nil {
		report.fault("session", err, "correct the hook or server that keeps a session from starting")
		return
	}
	var names []string
	for _, tool := range s.VisibleTools() {
		names = append(names, tool.Name)
	}
	report.ok("tools", "%s", doctorList(names))
	for _, glob := range s.Approve {
		if !slices.ContainsFunc(s.Tools, func(t *Tool) bool { return matchesAny([]string{glob}, t.Name) }) {
			report.note("tools", "%q in \"approve\" matches no tool, so it guards nothing; the nearest is %q", glob, nearest(glob, names))
		}
	}
	s.Agent.Config.Warn = func(text string) { report.note("model", "%s", text) } // from here on it is progress, such as a model loading
	doctorModel(ctx, s, report)
}

func doctorList(names []string) string {
	if len(names) == 0 {
		return "0"
	}
	return fmt.Sprintf("%d: %s", len(names), oneLine(strings.Join(names, ", "), 400))
}

// doctorLocal checks what needs no model and no add-on.
func doctorLocal(a *Agent, report *doctorReport) {
	if f, err := os.CreateTemp(a.Workspace.Dir, ".doctor-"); err != nil {
		report.fault("workspace", err, "make that folder writable, or choose another with --workspace")
	} else {
		f.Close()
		os.Remove(f.Name())
		report.ok("workspace", "%s", a.Workspace.Dir)
	}
	doctorRunner(a.Runner, report)
	var names []string
	for _, skill := range a.Skills {
		names = append(names, skill.Name)
	}
	report.ok("skills", "%s", doctorList(names))
	for _, path := range a.Config.Skills.Paths {
		if _, err := os.Stat(a.Config.Path(path)); err != nil && path != "./skills/" {
			report.fault("skills", err, "create that folder, or take it out of skills.paths")
		}
	}
}

func doctorRunner(runner *Runner, report *doctorReport) {
	python, err := runner.python()
	if err != nil {
		report.fault("python", err, "install Python 3.8 or later, or set runner.python")
		report.note("confinement", "not checked, as there is no Python to confine")
		return
	}
	report.ok("python", "%s at %s", python.Version, python.Executable)
	switch _, tier, err := runner.Check(); {
	case err != nil:
		report.fault("confinement", err, "allow user namespaces or Landlock, or correct runner.tier")
	case runner.Unconfined:
		report.note("confinement", "%s", tier.Summary)
	default:
		report.ok("confinement", "%s", tier.Summary)
	}
	if runner.Unconfined || runner.Network {
		report.contacts(report.T("code that the model writes"), report.T("any address"))
	}
	for _, name := range runner.Env {
		if !slices.ContainsFunc(runner.Environ, func(set string) bool { return strings.HasPrefix(set, name+"=") }) {
			report.note("python", "%s is in runner.env but is not set", name)
		}
	}
}

// doctorAddons runs the add-ons' checks side by side, so that several dead servers cost one wait.
func doctorAddons(ctx context.Context, a *Agent, addons []Addon, report *doctorReport) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	findings := make([][]Finding, len(addons))
	var checks sync.WaitGroup
	for i, addon := range addons {
		if addon.Doctor != nil {
			checks.Go(func() { findings[i] = addon.Doctor(ctx, a) })
		}
	}
	checks.Wait()
	for _, finding := range slices.Concat(findings...) {
		report.add(finding)
	}
}

// doctorSalvage checks what it can of a config that does not load. It contacts nothing and sets up no
// add-on: such a config cannot be trusted to say where its keys may go.
func doctorSalvage(flags Flags, cause error, report *doctorReport) {
	const fix = "correct that, and run satchel doctor again"
	report.fault("config", cause, fix)
	c, err := defaultConfig(".", flags)
	if err != nil {
		return
	}
	c.Secrets, c.Warn = report.secrets, report.warning
	c.readFile() // whatever it leaves is checked key by key, since loading stops at the first fault
	for _, key := range slices.Sorted(maps.Keys(c.file)) {
		part := map[string]any{key: c.file[key]}
		if err := configSchema(part).Check(part); err != nil && !strings.Contains(cause.Error(), err.Error()) {
			report.fault("config", err, fix)
		}
	}
	json.Unmarshal(encodeJSON(c.file), c) // it skips what has the wrong type
	c.applyFlags()
	a := &Agent{Config: c, Secrets: c.Secrets}
	defer a.Close()
	if strings.Contains(c.Workspace, "${") { // it would be made under that name
		report.note("workspace", "not checked, as its path is not known")
	} else if err := a.openWorkspace(); err == nil {
		doctorLocal(a, report)
	} else if err.Error() != cause.Error() {
		report.fault("workspace", err, fix)
	}
	report.note("model", "the endpoint, model, tools and add-ons are checked once the config loads")
	if len(c.file) > 0 {
		report.contacts("model", c.LLM.BaseURL)
	}
}
