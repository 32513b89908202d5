// The code runner: it runs a script or a command in the workspace, confined, and reports what happened.

package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"time"
)

// RunnerConfig is the "runner" section of the config.
type RunnerConfig struct {
	Python         string   `json:"python"`
	TimeoutSeconds float64  `json:"timeout_seconds" min:"0.001"`
	MemoryMB       int      `json:"memory_mb" min:"256"`
	Network        bool     `json:"network"`
	Read           []string `json:"read"`
	Env            []string `json:"env"`
	Unconfined     bool     `json:"unconfined"`
	Tier           string   `json:"tier" enum:",namespaces,landlock"`
}

// A Job is one run. It has Code, a File or a Command.
type Job struct {
	Code    string   // Python source
	File    string   // a Python file in the workspace
	Args    []string // its arguments
	Command []string // a program and its arguments, without a shell

	// Prelude is Python that runs first. It gets call(request), which Call answers while the clock is paused.
	Prelude string
	Call    func(ctx context.Context, request json.RawMessage) any

	// The rest is for the operator's own tools. None of it may come from the model.
	Trusted bool // the workspace stays off the import path
	Network bool
	Read    []string
	Env     []string // NAME=value
	Timeout time.Duration
}

// An Outcome is what a run left behind.
type Outcome struct {
	Stdout, Stderr string
	ExitCode       int
	TimedOut       time.Duration // the limit, if it was reached
	Files          []string      // made or changed, relative to the workspace
	Cause, Fix     string        // if the sandbox or a missing module stopped it: a line for the model, and one for the user
}

// A Runner is safe for concurrent use.
type Runner struct {
	RunnerConfig
	Workspace *Workspace
	Environ   []string                           // the variables of runner.env, as NAME=value
	Guard     func() (release func(), err error) // if set, it is held while code runs

	python func() (*Interpreter, error)
	slots  chan struct{} // one is held by each job that is computing
	maxABI int           // lets tests imitate older kernels

	mu      sync.Mutex
	tier    *Tier // once one has worked
	broken  error // once Python has proved unusable
	spare   chan *sandbox
	closed  bool
	prelude string
}

// NewRunner only looks Python up. Nothing is started until Warm, Check or Run.
func NewRunner(config RunnerConfig, workspace *Workspace) *Runner {
	r := &Runner{RunnerConfig: config, Workspace: workspace, slots: make(chan struct{}, max(16, 4*runtime.NumCPU()))}
	candidates, err := findPython(config.Python, workspace)
	r.broken = err
	r.python = sync.OnceValues(func() (*Interpreter, error) {
		var python *Interpreter
		if err == nil {
			python, err = askPython(candidates, workspace)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.broken = err
		return python, err
	})
	return r
}

// Usable says why Python cannot be run, as far as is known without starting it.
func (r *Runner) Usable() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.broken
}

// Run runs a job to its end, or to the timeout. A script that fails is an Outcome, not an error.
func (r *Runner) Run(ctx context.Context, job Job) (outcome Outcome, err error) {
	if job.File != "" {
		if job.File, err = r.Workspace.Resolve(job.File); err != nil {
			return outcome, err
		}
	}
	select {
	case r.slots <- struct{}{}:
		defer func() { <-r.slots }()
	case <-ctx.Done():
		return outcome, ctx.Err()
	}
	if r.Guard != nil {
		release, err := r.Guard()
		if err != nil {
			return outcome, err
		}
		defer release()
	}
	before := r.Workspace.snapshot()
	box, err := r.take(job)
	if err != nil {
		return outcome, err
	}
	limit := cmp.Or(job.Timeout, seconds(r.TimeoutSeconds))
	if r.attend(ctx, box, job, limit) {
		outcome.TimedOut = limit
	}
	outcome.Stdout, outcome.Stderr, outcome.ExitCode = box.stdout.String(), box.stderr.String(), box.exitCode
	outcome.Files = r.Workspace.snapshot().changedSince(before)
	if outcome.ExitCode != 0 {
		outcome.Cause, outcome.Fix = r.diagnose(outcome.Stderr, job)
	}
	return outcome, ctx.Err()
}

// attend gives the sandbox its job and answers its calls, until it and all that it started are dead.
func (r *Runner) attend(ctx context.Context, box *sandbox, job Job, limit time.Duration) (timedOut bool) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer context.AfterFunc(ctx, box.child.Stop)()
	clock := time.AfterFunc(limit, func() { cancel(context.DeadlineExceeded) })
	go func() { <-box.done; cancel(nil) }()
	if job.Command == nil {
		var imports []string
		if !job.Trusted {
			imports = []string{r.Workspace.Dir}
		}
		box.send(map[string]any{"code": job.Code, "file": job.File, "args": job.Args, "prelude": job.Prelude, "path": imports})
	}
	for resumed := time.Now(); job.Command == nil; resumed = time.Now() {
		request, err := readLine(box.calls)
		if err != nil || !clock.Stop() {
			box.callsEnd.Close() // so that a request past the size limit fails rather than hangs
			break
		}
		limit -= time.Since(resumed)
		var answer any
		if job.Call != nil {
			<-r.slots // the call may run a job of its own
			answer = job.Call(ctx, request)
			r.slots <- struct{}{}
		}
		clock.Reset(limit)
		box.send(answer)
	}
	<-box.done
	clock.Stop()
	box.stop()
	return errors.Is(context.Cause(ctx), context.DeadlineExceeded)
}

// String is the outcome as the model reads it.
func (o Outcome) String() string {
	lines := []string{trimNewlines(o.Stdout)}
	if o.Stderr != "" {
		lines = append(lines, "STDERR: "+trimNewlines(o.Stderr))
	}
	if o.TimedOut > 0 {
		lines = append(lines, fmt.Sprintf("[timed out after %s]", o.TimedOut))
	} else if o.ExitCode != 0 {
		lines = append(lines, fmt.Sprintf("[exit code %d]", o.ExitCode))
	}
	if o.Cause != "" {
		lines = append(lines, "["+o.Cause+"]")
	}
	if o.Files != nil {
		lines = append(lines, "[files written: "+oneLine(strings.Join(o.Files, ", "), 400)+"]")
	}
	return cmp.Or(strings.TrimPrefix(strings.Join(lines, "\n"), "\n"), "(no output)")
}

func trimNewlines(text string) string { return strings.TrimRight(text, "\r\n") }
