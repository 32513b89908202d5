// Tools, and the one path that every call takes: lookup, checks, hooks, approval, the tool, redaction.

package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strings"
)

// A Tool is something that the model can do. Its fields are not changed once it is added.
type Tool struct {
	Name, Description string
	Label             string // shown to people in place of the name
	Schema            Schema
	// Run gets arguments that fit the schema. It may run in many sessions at once. Its error goes to the model.
	Run func(ctx context.Context, call *Call) (Result, error)

	AlwaysAsk bool        // it needs approval whatever the config says
	Available func() bool // if set, the tool is left out of sessions that start while this is false
	// Bind, in place of Run, makes this another face of a tool: hooks and approval see what it returns.
	Bind func(args json.RawMessage) (*Tool, json.RawMessage)

	usage string // its inline form, if it has one of its own
}

// A Call is a ToolCall on its way through a session.
type Call struct {
	ToolCall
	Session *Session
	Tool    *Tool // set it to call a tool that the model cannot see
	// Approved holds the arguments that a person has already said yes to. It counts only if they stay exactly so.
	Approved json.RawMessage
}

// A Result is what a call came to.
type Result struct {
	Text     string
	Failed   bool
	Rejected bool // a hook or a person stopped it, so it did not run
	Images   []Image
	Files    []string // made in the workspace
	Changed  bool     // it changed something besides those
	Hint     string   // for the user, not the model
	Pin      string   // if set, summaries keep the result, which goes by this name
	Stop     bool     // the turn ends, with Text as its answer

	// Shorten, if set, fits a long Text into about n bytes for the model. Otherwise its middle is cut.
	Shorten func(text string, n int) string
}

// NewTool makes a tool of a typed function. The schema comes from Args: see schemaOf for its tags.
// Out may be a string, a Result, or anything else, which the model gets as JSON.
func NewTool[Args, Out any](name, description string, run func(context.Context, *Session, Args) (Out, error)) *Tool {
	tool := &Tool{Name: name, Description: description, Schema: schemaOf(reflect.TypeFor[Args](), true)}
	tool.Run = func(ctx context.Context, call *Call) (Result, error) {
		var args Args
		if err := json.Unmarshal(call.Args, &args); err != nil {
			return Result{}, err
		}
		out, err := run(ctx, call.Session, args)
		switch out := any(out).(type) {
		case Result:
			return out, err
		case string:
			return Result{Text: out}, err
		}
		text, encodeErr := json.Marshal(out)
		return Result{Text: string(text)}, cmp.Or(err, encodeErr)
	}
	return tool
}

// AddTool makes tools visible, each in the place of any other of its name.
func (p *Profile) AddTool(tools ...*Tool) {
	for _, tool := range tools {
		if i := slices.IndexFunc(p.Tools, func(t *Tool) bool { return t.Name == tool.Name }); i >= 0 {
			p.Tools[i] = tool
		} else {
			p.Tools = append(p.Tools, tool)
		}
	}
}

// OfferTool registers built-in tools. Each is visible only if the config's "tools" lists it.
func (a *Agent) OfferTool(tools ...*Tool) {
	for _, tool := range tools {
		if a.Builtins[tool.Name] = tool; matchesAny(a.Config.Tools, tool.Name) {
			a.AddTool(tool)
		}
	}
}

func (a *Agent) checkToolNames() error {
	if err := cmp.Or(checkGlobs("tools", a.Config.Tools...), checkGlobs("approve", a.Config.Approve...)); err != nil {
		return UsageError{fmt.Errorf("%s: %w", a.Config.File, err)}
	}
	a.warnOfUnmatched("tools", a.Config.Tools, nil)
	return nil
}

// warnOfUnmatched catches a misspelt name, whose tool would otherwise just be missing, or run unasked.
// A name with __ in it belongs to a server, which may not have been asked for its tools yet.
func (a *Agent) warnOfUnmatched(key string, globs []string, more []*Tool) {
	names := slices.Sorted(maps.Keys(a.Builtins))
	for _, tool := range slices.Concat(a.Tools, more) {
		names = append(names, tool.Name)
	}
	for _, glob := range globs {
		if !containsAny(glob, "__") && !slices.ContainsFunc(names, func(name string) bool { return matchesAny([]string{glob}, name) }) {
			a.Warn("%s: no tool matches %q in %q; the nearest is %q", a.Config.File, glob, key, nearest(glob, names))
		}
	}
}

func checkGlobs(key string, globs ...string) error {
	for _, glob := range globs {
		if _, err := path.Match(glob, ""); err != nil {
			return fmt.Errorf("%q in %q is not a valid glob", glob, key)
		}
	}
	return nil
}

func matchesAny(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		matched, _ := path.Match(glob, name)
		return matched
	})
}

// Invoke makes a call as if the model had, and returns its whole result. It emits events, and records nothing.
func (s *Session) Invoke(ctx context.Context, call *Call) Result {
	result := s.invoke(ctx, call)
	s.emitResult(call, result)
	return result
}

// invoke leaves the result's event to the caller.
func (s *Session) invoke(ctx context.Context, call *Call) Result {
	call.Session, call.ID = s, cmp.Or(call.ID, newID())
	s.Emit(EventActions, EventData{Actions: []Action{s.actionOf(call)}})
	result, err := call.perform(ctx)
	if err != nil {
		result.Text, result.Failed = err.Error(), true
	}
	result.Text, result.Hint = s.Agent.Secrets.Redact(result.Text), s.Agent.Secrets.Redact(result.Hint)
	return result
}

func (c *Call) perform(ctx context.Context) (result Result, err error) {
	defer func() { // one broken tool or hook must not take a server's other sessions with it
		if p := recover(); p != nil {
			err = fmt.Errorf("the tool %s crashed: %v", c.Name, p)
		}
	}()
	if err := c.resolve(); err != nil {
		return result, err
	}
	if err := c.permit(ctx); err != nil {
		return Result{Rejected: true}, err
	}
	if result, err = c.Tool.Run(ctx, c); ctx.Err() != nil {
		return result, errors.New(joinParagraphs(result.Text, "Cancelled while it ran."))
	} else if err != nil {
		result.Text, result.Failed = err.Error(), true
	}
	for _, hooks := range c.Session.Hooks {
		if hooks.AfterTool != nil {
			if err := hooks.AfterTool(ctx, c, &result); err != nil {
				return Result{}, fmt.Errorf("it ran, but its result was withheld: %w", err)
			}
		}
	}
	return result, nil
}

// resolve finds the tool behind the name, and checks the arguments.
func (c *Call) resolve() error {
	if c.Problem != "" {
		return errors.New(c.Problem)
	}
	if c.Tool = cmp.Or(c.Tool, c.Session.Tool(c.Name)); c.Tool == nil {
		return c.Session.unknownTool(c.Name)
	}
	for {
		args, err := c.Tool.CheckArgs(c.Args)
		if c.Name, c.Args = c.Tool.Name, args; err != nil || c.Tool.Bind == nil {
			return err
		}
		c.Tool, c.Args = c.Tool.Bind(args)
	}
}

// CheckArgs returns arguments as the tool will get them, with their defaults, or a correction for the model.
func (t *Tool) CheckArgs(args json.RawMessage) (json.RawMessage, error) {
	var value any = map[string]any{}
	var err error
	if len(args) > 0 {
		err = decodeJSON(string(args), &value)
	}
	if err == nil {
		err = cmp.Or(Schema{"type": "object"}.checkType(value, ""), t.Schema.Check(value))
	}
	if err != nil {
		return args, fmt.Errorf("wrong arguments for %s: %w. It takes %s", t.Name, err, oneLine(t.Schema.signature(), 600))
	}
	return encodeJSON(t.Schema.fill(value)), nil
}

// permit runs the hooks and then the gate, so that what a person approves is what runs.
func (c *Call) permit(ctx context.Context) error {
	tool, before := c.Tool, c.Args
	for _, hooks := range c.Session.Hooks {
		if hooks.BeforeTool != nil {
			if err := hooks.BeforeTool(ctx, c); err != nil {
				return fmt.Errorf("blocked: %w", err)
			}
		}
	}
	if c.Tool, c.Name = tool, tool.Name; !bytes.Equal(c.Args, before) {
		if err := c.resolve(); err != nil {
			return err
		}
	}
	return cmp.Or(c.approve(ctx), ctx.Err())
}

// Tool returns the visible tool of that name, or nil.
func (s *Session) Tool(name string) *Tool {
	if i := slices.IndexFunc(s.Tools, func(t *Tool) bool { return t.Name == name }); i >= 0 {
		return s.Tools[i]
	}
	return nil
}

// VisibleTools returns the tools that the model is told of.
func (s *Session) VisibleTools() []*Tool {
	return slices.DeleteFunc(slices.Clone(s.Tools), func(t *Tool) bool { return t.Available != nil && !t.Available() })
}

func (s *Session) unknownTool(name string) error {
	var names []string
	for _, tool := range s.VisibleTools() {
		names = append(names, tool.Name)
	}
	return fmt.Errorf("there is no tool %q. The tools are: %s", oneLine(name, 80), oneLine(cmp.Or(strings.Join(names, ", "), "none"), 600))
}
