// Child processes. Each runs under a supervisor that ends it, and all that it started, however satchel ends.

package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A Child is a command to run. Set Dir and the standard streams as for any exec.Cmd.
// It is not confined: only the Runner may start what the model wrote.
type Child struct {
	*exec.Cmd
	spec childSpec
	stop context.CancelFunc
	link supervisorLink
}

// A childSpec tells the supervisor what to start. It travels by pipe, where no other process can see it.
type childSpec struct {
	Argv, Env   []string
	Grace       time.Duration // between SIGTERM and SIGKILL
	PrivateHome bool          // HOME and TMPDIR are a fresh folder that lasts as long as the child
	Passed      int           // how many descriptors follow the standard three
	Policy      *Policy
}

// A confinementError means that a tier does not work here, so that the next may be tried.
type confinementError string

func (e confinementError) Error() string { return string(e) }

// NewChild prepares one of the operator's commands. It gets env and nothing else of ours, and is stopped when ctx ends.
// Neither the program nor its PATH may be the model's to write, as a venv in the workspace is.
func (w *Workspace) NewChild(ctx context.Context, argv, env []string) *Child {
	exposed := func(path string) bool { return w.Exposed(w.fromAgentDir(path)) }
	folders := slices.DeleteFunc(filepath.SplitList(envValue(env, "PATH")), exposed)
	c := newChild(ctx, argv, append(slices.Clip(env), "PATH="+strings.Join(folders, string(filepath.ListSeparator))))
	if c.Dir = w.AgentDir; strings.ContainsAny(argv[0], `/\`) && exposed(argv[0]) {
		c.Err = fmt.Errorf("the model can write %s, and it would run unconfined; move it out of the workspace", argv[0])
	}
	return c
}

func newChild(ctx context.Context, argv, env []string) *Child {
	c := &Child{spec: childSpec{Argv: argv, Env: env, Grace: 2 * time.Second}}
	ctx, c.stop = context.WithCancel(ctx)
	c.prepare(ctx)
	c.WaitDelay = c.spec.Grace + time.Second
	return c
}

// Stop ends the child. It does not wait.
func (c *Child) Stop() { c.stop() }

// Wait returns when the child and its descendants are gone.
func (c *Child) Wait() error {
	defer c.stop()
	defer c.release()
	return c.Cmd.Wait()
}

// Run is Start, then Wait.
func (c *Child) Run() error {
	if err := c.Start(); err != nil {
		return err
	}
	return c.Wait()
}

// Output runs the child and returns its stdout, up to 1 MB. A failure quotes the end of its stderr.
func (c *Child) Output() ([]byte, error) {
	var stdout, stderr headAndTail
	c.Stdout, c.Stderr = &stdout, &stderr
	err := c.Run()
	if text := oneLine(tailOf(stderr.String(), 400), 400); err != nil && text != "" {
		err = fmt.Errorf("%w: %s", err, text)
	} else if err == nil && stdout.total > 2*keptOutput {
		err = fmt.Errorf("its output is %w of %s", errTooLong, byteCount(2*keptOutput))
	}
	return bytes.Join([][]byte{stdout.head, stdout.tail}, nil), err
}

// BasicEnvironment returns the variables that any program needs, and those named. None is a secret.
func BasicEnvironment(more ...string) (env []string) {
	const basics = "PATH HOME USER LOGNAME LANG LC_ALL LC_CTYPE TZ TMPDIR " +
		"SYSTEMROOT SYSTEMDRIVE COMSPEC PATHEXT TEMP TMP USERPROFILE APPDATA LOCALAPPDATA PROGRAMFILES"
	for _, name := range append(strings.Fields(basics), more...) {
		if value, set := os.LookupEnv(name); set {
			env = append(env, name+"="+value)
		}
	}
	return env
}

func envValue(env []string, name string) (value string) {
	for _, setting := range env {
		if rest, found := strings.CutPrefix(setting, name+"="); found {
			value = rest
		}
	}
	return value
}

// withHome returns env with a private home and temporary folder. Of two settings of a name, the last stays.
func withHome(env []string, home string) []string {
	if home != "" {
		env = append(slices.Clip(env), "HOME="+home, "TMPDIR="+home, "TEMP="+home, "TMP="+home)
	}
	return (&exec.Cmd{Env: append([]string{}, env...)}).Environ()
}
