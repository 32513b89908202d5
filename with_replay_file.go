// A recording: one JSON document that people read, edit and commit.

package main

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
)

const (
	replayDemoName = "demo"
	replayMaxBytes = 64 << 20
)

//go:embed assets/replay/demo.json
var replayDemo string

type replayFile struct {
	Version  int           `json:"version" enum:"1"`
	Model    string        `json:"model,omitempty"`
	Protocol string        `json:"protocol,omitempty" enum:"inline,native"`
	Turns    []*replayTurn `json:"turns"` // last, so that the recorder can append
}

type replayTurn struct {
	User    string            `json:"user"`
	Source  string            `json:"source,omitempty"` // "parent" in a subagent, or an event's: then the user did not start it
	Given   map[string]string `json:"given,omitempty"`  // what it read from memory that is older than the recording
	Replies []*replayReply    `json:"replies"`
	Answers []replayAnswer    `json:"answers,omitempty"` // to approvals and questions
	Expect  replayExpect      `json:"expect,omitzero"`

	steered bool // a further message joined it
}

type replayReply struct {
	Text    string         `json:"text,omitempty"`
	Calls   []replayCall   `json:"calls,omitempty"` // those that do not stand in the text
	Results []replayResult `json:"results,omitempty"`
}

type replayCall struct {
	Tool    string          `json:"tool"`
	Args    json.RawMessage `json:"args,omitempty"`
	Problem string          `json:"problem,omitempty"`
}

type replayResult struct {
	Tool   string  `json:"tool"`
	Output *string `json:"output"` // without it, any output will do
	Failed bool    `json:"failed,omitempty"`
}

type replayAnswer struct {
	Option string `json:"option,omitempty"`
	Text   string `json:"text,omitempty"`
}

// A replayExpect is added by hand. Each string must be found in what its key names, once the turn has ended.
type replayExpect struct {
	Answer []string          `json:"answer,omitempty"`
	Output []string          `json:"output,omitempty"`
	Prompt []string          `json:"prompt,omitempty"`
	Files  map[string]string `json:"files,omitempty"`
	Memory map[string]string `json:"memory,omitempty"`
}

func replayLoad(a *Agent, name string) (file *replayFile, err error) {
	text := replayDemo
	if path := a.Config.Path(name); name != replayDemoName {
		if err = replayTrusted(a, path); err == nil {
			text, err = readText(path, replayMaxBytes)
		}
	}
	if err != nil {
		return nil, err
	}
	var value any
	if err = decodeJSON(text, &value); err == nil {
		err = cmp.Or(schemaOf(reflect.TypeFor[replayFile](), true).Check(value), json.Unmarshal([]byte(text), &file))
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not a valid recording: %w", name, err)
	} else if !slices.ContainsFunc(file.Turns, func(t *replayTurn) bool { return t.Source == "" }) {
		return nil, fmt.Errorf("%s has no turn of the user's to replay", name)
	}
	return file, nil
}

// replayTrusted refuses a path that the model can write: a recording holds approvals, and what a test expects.
func replayTrusted(a *Agent, path string) error {
	if a.Workspace.Exposed(path) {
		return fmt.Errorf("%s is in the workspace, where the model could change it; keep recordings in recordings/", path)
	}
	return nil
}

// replayPlaces stands marks in for the folders that differ between machines.
type replayPlaces struct {
	marks             map[string]string // by folder
	folders           *regexp.Regexp
	*strings.Replacer // puts the folders back
}

func newReplayPlaces(w *Workspace) *replayPlaces {
	const workspace, agent = "{{satchel.workspace}}", "{{satchel.agent}}"
	folders := regexp.MustCompile(`\B(` + regexp.QuoteMeta(w.Dir) + `|` + regexp.QuoteMeta(w.AgentDir) + `)\b`)
	folders.Longest() // one often holds the other
	marks := map[string]string{w.Dir: workspace, w.AgentDir: agent}
	if w.AgentDir == "/" {
		marks["/"] = "/"
	}
	return &replayPlaces{marks, folders, strings.NewReplacer(workspace, w.Dir, agent, w.AgentDir)}
}

func (p *replayPlaces) mark(text string) string {
	return p.folders.ReplaceAllStringFunc(text, func(folder string) string { return p.marks[folder] })
}
