package main

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func testRunner(p *project, flags ...string) func(Job) Outcome {
	a := p.Agent(flags...)
	needSandbox(p.t, a)
	return func(job Job) Outcome {
		p.t.Helper()
		outcome, err := a.Runner.Run(p.t.Context(), job)
		must(p.t, err)
		return outcome
	}
}

func TestRunnerBasics(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write("workspace/helper.py", "x = 'é'").Write("workspace/json.py", "raise SystemExit('planted')")
	run := testRunner(p)
	got := run(Job{Code: "import os, sys, helper\nos.mkdir('d'); open('d/f', 'w')\nprint(os.getcwd() == os.environ['AGENT_WORKSPACE'], helper.x, repr(sys.stdin.read()))\nsys.exit('bad')"})
	wantEqual(t, got.String(), "True é ''\nSTDERR: bad\n[exit code 1]\n[files written: d/f]")
	left, _ := filepath.Glob(filepath.Join(p.Dir, "workspace/*"))
	wantEqual(t, len(left), 3)
	wantHas(t, run(Job{Code: "def f():\n    1/0\nf()"}).Stderr, "line 2, in f", "1/0")
	wantLacks(t, run(Job{Code: "1 +"}).Stderr, "<string>")
	wantEqual(t, run(Job{Code: "import helper", Trusted: true}).ExitCode, 1)
	wantEqual(t, run(Job{Command: []string{"sh", "-c", "cat; echo $0; exit 3", "a b"}}).String(), "a b\n[exit code 3]")
}

func TestRunnerFilesCannotEscape(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write("workspace/a.py", "import sys; print(sys.argv[1])").Write("outside.py", "")
	must(t, os.Symlink("../outside.py", filepath.Join(p.Dir, "workspace/link.py")))
	wantEqual(t, testRunner(p)(Job{File: "a.py", Args: []string{"arg"}}).Stdout, "arg\n")
	for _, path := range []string{"../outside.py", "link.py", filepath.Join(p.Dir, "outside.py"), "../workspace2/a.py"} {
		_, err := p.Agent().Runner.Run(t.Context(), Job{File: path})
		wantHas(t, err, "outside the workspace")
	}
}

func TestRunnerLimits(t *testing.T) {
	t.Parallel()
	run := testRunner(newProject(t))
	wantEqual(t, run(Job{Code: "print('so far')\nimport time; time.sleep(99)", Timeout: 2 * time.Second}).String(), "so far\n[timed out after 2s]")
	long := run(Job{Code: "print('head')\nfor _ in range(50): print('x' * 2**20)\nprint('tail')"}).Stdout
	wantHas(t, headOf(long, 5)+tailOf(long, 5), "head\ntail\n")
	wantHas(t, long, "49 MB cut")
}

func TestRunnerClockPausesDuringACall(t *testing.T) {
	t.Parallel()
	got := testRunner(newProject(t))(Job{
		Code: "print(ask(20))", Prelude: "import builtins; builtins.ask = call", Timeout: 2 * time.Second,
		Call: func(_ context.Context, request json.RawMessage) any {
			time.Sleep(2500 * time.Millisecond)
			return string(request) + "!"
		},
	})
	wantEqual(t, got.String(), "20!")
}

func TestRunnerNamesTheCauseAndTheFix(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write("data/a", "x").Write("private/b", "y")
	run := testRunner(p, "--read", "data")
	for code, want := range map[string][]string{
		"import no_such_module.sub":    {"no_such_module is not installed", "-m pip install"},
		"open('../private/b')":         {"outside the sandbox", "--read " + filepath.Join(p.Dir, "private/b")},
		"open('../data/a', 'w')":       {"is read-only"},
		"open('../.satchel/anything')": {"hidden from code"},
	} {
		got := run(Job{Code: code})
		wantHas(t, got.Cause+got.Fix, want...)
	}
	wantEqual(t, run(Job{Code: "open('typo.csv')"}).Cause, "")
	wantEqual(t, run(Job{Code: "print(open('../data/a').read())"}).Stdout, "x\n")
}

func TestRunnerUsesAVenv(t *testing.T) {
	t.Parallel()
	for _, venv := range []string{"venv", "workspace/venv"} {
		p := newProject(t).Write("config.json", `{"runner": {"python": "`+venv+`/bin/python"}}`)
		must(t, exec.Command("python3", "-m", "venv", "--without-pip", filepath.Join(p.Dir, venv)).Run())
		packages, _ := filepath.Glob(filepath.Join(p.Dir, venv, "lib/python*/site-packages"))
		// Python runs this at every start, so it shows whether any start was unconfined.
		p.Write(packages[0]+"/installed.py", "x = 7").Write(packages[0]+"/trap.pth", "import os; os.system('touch "+p.Dir+"/escaped 2>/dev/null')")
		wantEqual(t, testRunner(p)(Job{Code: "import installed; print(installed.x)"}).Stdout, "7\n")
		_, err := os.Stat(filepath.Join(p.Dir, "escaped"))
		wantEqual(t, err == nil, !strings.HasPrefix(venv, "workspace"))
	}
}

func TestChildGetsOnlyItsEnvironmentAndNothingOfTheModels(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write("workspace/bin/env", "#!/bin/sh\necho planted")
	w := p.Agent().Workspace
	out, err := w.NewChild(t.Context(), []string{"env"}, []string{"PATH=" + w.Dir + "/bin:/usr/bin:/bin", "A=1", "A=2"}).Output()
	must(t, err)
	wantEqual(t, string(out), "A=2\nPATH=/usr/bin:/bin\n")
	wantHas(t, w.NewChild(t.Context(), []string{"workspace/bin/env"}, nil).Run(), "the model can write")
	wantHas(t, w.NewChild(t.Context(), []string{"no-such-program"}, BasicEnvironment()).Run(), "no-such-program", "not found")
}

func TestPythonStartsWhileAFastModelWritesCode(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	s := p.Session("--url", strings.TrimSuffix(p.Model.URL, "/v1")+"/fast")
	runner := s.Agent.Runner
	if runner.Usable() != nil {
		t.Skip("there is no Python")
	}
	p.Model.Mux.HandleFunc("/fast/chat/completions", func(w http.ResponseWriter, _ *http.Request) {
		eventually(t, "there is a spare", func() bool {
			io.WriteString(w, `data: {"choices":[{"delta":{"content":"`+"`x` "+`"}}]}`+"\n\n")
			w.(http.Flusher).Flush()
			runner.mu.Lock()
			defer runner.mu.Unlock()
			return runner.spare != nil
		})
		writeFakeReply(w, "done")
	})
	mustAsk(t, s, "go")
}

func TestASpareIsNotUsedOnceItsFilesWereReplaced(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write("data.csv", "old")
	a := p.Agent("--read", "data.csv")
	needSandbox(t, a) // leaves a spare
	must(t, writeDurably(filepath.Join(p.Dir, "data.csv"), []byte("new")))
	outcome, err := a.Runner.Run(t.Context(), Job{Code: "print(open('../data.csv').read())"})
	must(t, err)
	wantEqual(t, outcome.String(), "new")
}

func TestRunnerWaitsForASlotButNotInsideACall(t *testing.T) {
	t.Parallel()
	a := newProject(t).Agent()
	needSandbox(t, a)
	a.Runner.slots = make(chan struct{}, 1)
	outer, err := a.Runner.Run(t.Context(), Job{Prelude: "print(call(0), end='')", Call: func(ctx context.Context, _ json.RawMessage) any {
		inner, _ := a.Runner.Run(ctx, Job{Code: "print('inner')"})
		return inner.Stdout
	}})
	must(t, err)
	wantEqual(t, outer.Stdout, "inner\n")
	a.Runner.slots <- struct{}{}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	outcome, err := a.Runner.Run(ctx, Job{Code: "print('ran')"})
	wantHas(t, outcome.Stdout+err.Error(), "deadline exceeded")
	wantEqual(t, outcome.Stdout, "")
}
