// The schema add-on: run --schema FILE prints only JSON that is valid against that schema.
// This file deals with the model; with_schema_read.go admits a schema, and with_schema_check.go applies it.

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const (
	schemaMaxBytes = 1 << 20
	schemaRepairs  = 3
)

func init() {
	register(Addon{
		Name: "schema", Order: 100, // no later hook may rewrite an answer that has been checked
		Commands:  []Command{{Name: "run", Flags: []Flag{{"schema", "FILE", "print only JSON that is valid against this JSON Schema"}}}},
		Configure: schemaConfigure, Setup: schemaSetup,
	})
}

func schemaConfigure(c *Config) error {
	if c.Flags.Has("schema") {
		c.Flags["quiet"] = []string{"true"}
	}
	return nil
}

// A schemaTask holds the answers of one agent to a schema.
type schemaTask struct {
	root Schema
	text json.RawMessage // as it was written, in its own order
}

// schemaProgress is a session's state.
type schemaProgress struct {
	repairs int
	loose   bool // the server cannot be told to enforce this schema
}

func schemaSetup(a *Agent) error {
	if !a.Config.Flags.Has("schema") {
		return nil
	}
	task, err := schemaReadFile(a, a.Config.Path(a.Config.Flags.Get("schema")))
	if err != nil {
		return UsageError{fmt.Errorf("--schema: %w", err)}
	}
	a.AddHooks(Hooks{SessionStart: task.start})
	return nil
}

func schemaReadFile(a *Agent, path string) (*schemaTask, error) {
	if a.Workspace.Exposed(path) {
		return nil, fmt.Errorf("the model can write %s; move it out of the workspace", path)
	}
	text, err := readText(path, schemaMaxBytes)
	if err != nil {
		return nil, err
	}
	root, err := schemaRead(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &schemaTask{root, encodeJSON(json.RawMessage(text))}, nil
}

func (task *schemaTask) start(_ context.Context, s *Session) error {
	if s.Parent == nil { // a subagent answers its parent, in prose
		// Its name is the flag's, so that it replaces no section that the operator has called "schema".
		s.Prompt.SetText("--schema", "Your final answer must be only JSON that is valid against this JSON Schema:\n"+string(task.text))
		s.Hooks = slices.Insert(s.Hooks, 0, Hooks{ModelError: schemaLoosen}) // before any that would give the model up
		s.AddHooks(Hooks{Answer: task.review, BeforeModel: task.constrain, TurnEnd: func(*Turn) { stateOf[schemaProgress](&s.State).repairs = 0 }})
	}
	return nil
}

func (task *schemaTask) review(_ context.Context, t *Turn) error {
	progress, text := stateOf[schemaProgress](&t.Session.State), schemaFindJSON(t.Answer)
	switch err := schemaCheck(task.root, text); {
	case err == nil:
		t.Answer = visibleText(string(encodeJSON(json.RawMessage(text)))) // escaped, or the terminal would drop characters
	case errors.Is(err, errSchemaLoop):
		return UsageError{err}
	case progress.repairs == schemaRepairs:
		return errors.New(t.Session.Agent.T("the answer is not valid against the schema after %d repairs: %v", schemaRepairs, err))
	default:
		progress.repairs++
		t.Again = fmt.Sprintf("That is not valid against the schema: %s. Send the whole corrected JSON, and nothing else.", oneLine(err.Error(), 1000))
	}
	return nil
}

// constrain has the server itself enforce the schema, which small models need. It waits for a repair,
// since a model that can write only JSON can take no actions.
func (task *schemaTask) constrain(_ context.Context, s *Session, request *Request) error {
	chat := slices.Contains([]string{"", "gguf"}, s.Model.ModelConfig.Backend) // the others spell this parameter differently
	if progress := stateOf[schemaProgress](&s.State); chat && progress.repairs > 0 && !progress.loose {
		request.Params["response_format"] = map[string]any{"type": "json_schema", "json_schema": map[string]any{"name": "answer", "schema": task.text}}
	}
	return nil
}

// schemaLoosen asks again without the constraint: each server knows only a part of JSON Schema.
func schemaLoosen(_ context.Context, s *Session, failure *Failure) {
	if progress := stateOf[schemaProgress](&s.State); progress.repairs > 0 && !progress.loose && !failure.Retry {
		progress.loose, failure.Retry, failure.Wait = true, true, 0
	}
}

// schemaFindJSON unwraps the value from a sentence or a fence. With two candidates, the result is no JSON.
func schemaFindJSON(answer string) string {
	if json.Valid([]byte(answer)) {
		return answer
	}
	if match := schemaFence().FindStringSubmatch(answer); match != nil {
		return match[1]
	}
	if from, to := strings.IndexAny(answer, "{["), strings.LastIndexAny(answer, "}]"); from >= 0 && to > from && strings.Contains(answer[from:to], `"`) {
		return answer[from : to+1] // the quote tells it from a footnote such as [1]
	}
	return answer
}

var schemaFence = pattern("(?s)```(?i:json)?[ \t]*\r?\n(.*)\n[ \t]*```")
