// Black-box tests: the program as a process. Most are the scripts in tests/; tests/README.md has their format.

package main

import (
	"bufio"
	"context"
	"io"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

func TestScripts(t *testing.T) {
	paths, _ := filepath.Glob("tests/*.txt")
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			text, err := readText(path, 1<<20)
			must(t, err)
			script := &testScript{project: newProject(t)}
			for _, step := range strings.Split("\n"+text, "\n== ")[1:] {
				step = strings.NewReplacer("$URL", script.Model.URL, "$DIR", script.Dir, `\e`, "\x1b").Replace(step)
				head, body, _ := strings.Cut(step, "\n")
				if script.play(strings.Fields(head), trimNewlines(body)); t.Failed() {
					t.Fatalf("at: == %s\nstdout: %s\nstderr: %s", head, script.last.Stdout, script.last.Stderr)
				}
			}
		})
	}
}

type testScript struct {
	*project
	last programResult
}

func (s *testScript) play(head []string, body string) {
	number, _ := strconv.Atoi(head[min(1, len(head)-1)])
	switch head[0] {
	case "#":
	case "sandbox":
		needSandbox(s.t, newProject(s.t).Agent())
	case "file":
		s.Write(head[1], body+"\n")
	case "env":
		s.Env = head[1:]
	case "reply":
		s.Model.Add(body)
	case "refuse":
		s.Model.Add(fakeRaw{Status: number, Body: body})
	case "exit":
		s.last = s.Run(body, head[3:]...)
		wantEqual(s.t, s.last.Code, number)
	case "stdout":
		s.expect(s.last.Stdout, body)
	case "stderr":
		s.expect(s.last.Stderr, body)
	case "request":
		s.expect(s.Model.Last().Header.Get("Authorization")+s.Model.Last().Raw, body)
	case "content":
		s.expect(s.Read(head[1]), body)
	default:
		s.t.Fatalf("unknown step %q", head[0])
	}
}

func (s *testScript) expect(got, lines string) {
	for line := range strings.SplitSeq(lines, "\n") {
		if absent, negated := strings.CutPrefix(line, "! "); negated {
			wantLacks(s.t, got, absent)
		} else if whole, exact := strings.CutPrefix(line, "= "); exact {
			wantEqual(s.t, got, whole+"\n")
		} else {
			wantHas(s.t, got, line)
		}
	}
}

func TestAQuestionTakesTheKeyboardFromThePrompt(t *testing.T) {
	t.Parallel()
	keys, typing := io.Pipe()
	defer typing.Close()
	term, prompts := newTerminal(newProject(t).Agent()), make(chan string)
	term.interactive, term.input.stdin = true, bufio.NewReader(keys)
	term.agent.ReadLine = func(ctx context.Context, prompt string) (string, error) {
		prompts <- prompt
		return term.input.next(ctx)
	}
	got := make(chan string)
	go func() { line, _ := term.readMessage(t.Context()); got <- "message: " + line }()
	wantEqual(t, <-prompts, "> ")
	go func() { answer, _ := term.Ask(t.Context(), "", Question{}); got <- "answer: " + answer.Text }()
	for _, step := range [][2]string{{"? ", "answer: typed"}, {"> ", "message: typed"}} {
		wantEqual(t, <-prompts, step[0])
		io.WriteString(typing, "typed\n")
		wantEqual(t, <-got, step[1])
	}
}
