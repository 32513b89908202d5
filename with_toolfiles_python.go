// tools/NAME.py. One Python reads the files that changed, without running them, and what it learns is cached.
// Each call is a fresh confined process.

package main

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
)

var (
	//go:embed assets/toolfiles/describe.py
	toolfilesDescribeScript string
	//go:embed assets/toolfiles/execute.py
	toolfilesExecuteScript string
)

// A toolfileReading is what describe.py says of one file.
type toolfileReading struct {
	Spec    toolfileSpec
	Problem string
	Passing bool // the problem, a missing module, can end without a change to the file
}

func (f *toolfile) cacheKey(a *Agent) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(toolfilesDescribeScript+a.Config.Runner.Python+f.text)))
}

// toolfilesDescribe gives each file its spec or its problem.
func toolfilesDescribe(a *Agent, files []*toolfile) {
	if len(files) == 0 {
		return
	}
	cache, known, kept := a.StatePath("toolfiles.json"), map[string]json.RawMessage{}, map[string]json.RawMessage{}
	if data, err := readFile(cache, maxLineBytes); err == nil {
		json.Unmarshal(data, &known) // a damaged cache is an empty one
	}
	changed := slices.DeleteFunc(slices.Clone(files), func(f *toolfile) bool { return known[f.cacheKey(a)] != nil })
	fresh, err := toolfilesAskPython(a, changed)
	for _, f := range files {
		var reading toolfileReading
		key := f.cacheKey(a)
		raw := append(known[key], fresh[key]...)
		if raw == nil {
			f.problem = err
		} else if f.problem = decodeJSON(string(raw), &reading); reading.Problem != "" {
			f.problem = errors.New(reading.Problem)
		}
		if f.toolfileSpec = reading.Spec; raw != nil && !reading.Passing {
			kept[key] = raw
		}
	}
	if fresh != nil {
		toolfilesSaveCache(cache, kept)
	}
}

// toolfilesSaveCache may fail: that only costs the next start a Python.
func toolfilesSaveCache(path string, readings map[string]json.RawMessage) {
	if lock, err := openLocked(path+".lock", false); err == nil {
		defer lock.Close()
		writeDurably(path, encodeJSON(readings))
	}
}

func toolfilesAskPython(a *Agent, files []*toolfile) (readings map[string]json.RawMessage, err error) {
	if len(files) == 0 {
		return nil, nil
	}
	dir, sources := filepath.Dir(files[0].path), map[string]string{}
	for _, f := range files {
		sources[f.cacheKey(a)] = f.text
	}
	job := toolfilesExchange(toolfilesDescribeScript, map[string]any{"folder": dir, "sources": sources}, &readings)
	job.Trusted, job.Read, job.Timeout = true, []string{dir}, seconds(60) // runner.timeout_seconds is for scripts, and may be short
	outcome, err := a.Runner.Run(context.Background(), job)
	if err == nil && readings == nil {
		err = errors.New("it could not be read: " + oneLine(tailOf(outcome.String(), 300), 300))
	}
	return readings, err
}

// toolfilesExchange returns a job whose script gets input from call(null), and gives its output to call(output).
// What a tool prints thus stays apart from what it returns.
func toolfilesExchange(script string, input, output any) Job {
	return Job{Prelude: script, Call: func(_ context.Context, request json.RawMessage) any {
		if string(request) == "null" {
			return input
		}
		return json.Unmarshal(request, output) == nil
	}}
}

func (f *toolfile) runPython(ctx context.Context, call *Call) (Result, error) {
	var returned *string
	// The text that was described is the text that runs, even if the file has been edited since.
	input := map[string]any{"path": f.path, "source": f.text, "args": call.Args}
	result, err := f.runJob(ctx, call.Session, toolfilesExchange(toolfilesExecuteScript, input, &returned))
	if returned != nil && !result.Failed {
		result.Text = *returned
	}
	return result, err
}
