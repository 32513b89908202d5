//go:build unix

// Black-box tests that need signals.

package main

import (
	"bufio"
	"bytes"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"
)

var kills = flag.Int("kills", 30, "how many times TestKill kills the program")

// Whenever the program is killed, what it acknowledged is still there, and no action runs twice.
func TestKill(t *testing.T) {
	t.Parallel()
	p, random := newProject(t).Write("config.json", `{"memory": {"summary_threshold": 99999, "max_short_term": 99999}}`), rand.New(rand.NewPCG(5, 6))
	needSandbox(t, p.Agent())
	p.Model.Always(func(r fakeRequest) any {
		if name, isTask := strings.CutPrefix(r.last(), "task "); isTask {
			return fmt.Sprintf("[MEMORY SET %s=1]\n```run\nopen('log', 'a').write('%[1]s\\n')\nprint('ran %[1]s')\n```", name)
		}
		return "done"
	})
	began := time.Now()
	wantEqual(t, p.Run("", "--session", "s", "run", "task first").Code, 0)
	whole, acknowledged := time.Since(began), ""
	for i := range *kills {
		var events bytes.Buffer
		cmd := p.Command("--session", "s", "run", "--json", fmt.Sprint("task n", i))
		cmd.Stdout, cmd.Stderr = &events, &events
		must(t, cmd.Start())
		time.Sleep(time.Duration(random.Float64() * float64(whole)))
		cmd.Process.Kill()
		if cmd.Wait(); cmd.ProcessState.Success() {
			whole = whole * 9 / 10 // aim at the run, whatever the machine's load
		} else if whole += whole / 50; cmd.ProcessState.Exited() {
			t.Fatal(events.String())
		}
		acknowledged += events.String()
	}
	wantEqual(t, p.Run("", "--session", "s", "run", "the last").Code, 0)
	for _, match := range regexp.MustCompile(`"(?:message|output)":"((task|saved|ran) (n\d+))`).FindAllStringSubmatch(acknowledged, -1) {
		if wantHas(t, p.Model.Last().Raw, match[1]); match[2] == "saved" {
			wantHas(t, p.Read("workspace/_memory.json"), `"`+match[3]+`"`)
		}
	}
	ran := map[string]bool{}
	for line := range strings.Lines(p.Read("workspace/log")) {
		wantEqual(t, ran[line], false)
		ran[line] = true
	}
	t.Logf("%d kills: %d turns completed, %d calls were sealed", *kills, strings.Count(acknowledged, EventTurnCompleted), strings.Count(p.Model.Last().Raw, "Interrupted:"))
}

func TestInterrupt(t *testing.T) {
	t.Parallel()
	arrived := make(chan bool)
	hang := func(r fakeRequest) any { arrived <- true; <-r.Gone; return "" }
	p := newProject(t, hang, hang, "still here")
	run := p.Command("run", "wait")
	must(t, run.Start())
	<-arrived
	run.Process.Signal(os.Interrupt)
	run.Wait()
	wantEqual(t, run.ProcessState.ExitCode(), 130)

	repl := p.Command("--session", "s")
	stdin, _ := repl.StdinPipe()
	stdout, _ := repl.StdoutPipe()
	must(t, repl.Start())
	io.WriteString(stdin, "wait\n")
	<-arrived
	wantHas(t, p.Run("", "--session", "s", "run", "me too").Stderr, `session "s" is in use`)
	repl.Process.Signal(os.Interrupt)
	io.WriteString(stdin, strings.Repeat("a long line ", 100000)+"\n")
	answer, _ := bufio.NewReader(stdout).ReadString('\n')
	wantEqual(t, answer, "still here\n")
	wantEqual(t, len(p.Model.Last().last()), 1200000-1)
	stdin.Close()
	must(t, repl.Wait())
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	p := newProject(t, "one", "two")
	repl := p.Command("--session", "s")
	// A limit on file size refuses writes as a full disk does.
	repl.Path, repl.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -f 16; exec "$@"`, "sh"}, repl.Args...)
	repl.Stdin = strings.NewReader("first\n" + strings.Repeat("x", 20000) + "\nsecond\n")
	out, _ := repl.CombinedOutput()
	wantHas(t, string(out), "one", "s.jsonl: file too large; free some disk space", "two")
	entries, err := p.Agent().Sessions.Read("s")
	must(t, err)
	wantEqual(t, len(NewHistory(nil, entries).Context()), 4)
}

func TestLostInputOrOutputIsAFailure(t *testing.T) {
	t.Parallel()
	p := newProject(t, fakeRaw{Status: 401}, "an answer")
	wantEqual(t, p.Run("fails\n\n").Code, 1)
	wantEqual(t, p.Run("caf\xe9\n").Code, 1)
	unwritable, err := os.Open(os.DevNull)
	must(t, err)
	defer unwritable.Close()
	var stderr strings.Builder
	run := p.Command("run", "--quiet", "hi")
	run.Stdout, run.Stderr = unwritable, &stderr
	wantHas(t, run.Run(), "exit status 1")
	wantHas(t, stderr.String(), "write /dev/stdout")
}
