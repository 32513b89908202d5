//go:build unix

package main

import (
	"bufio"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

// ggufProject has a model file, and a stand-in for the server first on PATH.
func ggufProject(t *testing.T, args string) *project {
	fake, err := readText("assets/gguf/fake_server.py", 1<<20)
	must(t, err)
	p := newProject(t).Write("bin/llama-server", fake).Write("m/tiny.gguf", "GGUF...")
	p.Env = []string{"PATH=" + p.Dir + "/bin:" + os.Getenv("PATH"), "LLM_API_KEY=general-key", "GGML_X=1"}
	return p.Write("config.json", `{"llm": {"base_url": "`+p.Model.URL+`"}, "gguf": {"args": [`+args+`]}}`)
}

func TestGgufRunsAndStops(t *testing.T) {
	t.Parallel()
	p := ggufProject(t, `"--threads", "1"`)
	result := p.Run("", "run", "--quiet", "--model", "m/tiny.gguf", "hello")
	wantEqual(t, result.Code, 0)
	wantHas(t, result.Stderr, "Loading tiny.gguf (7 bytes)", "Loaded tiny.gguf")
	wantHas(t, result.Stdout, "--model "+p.Dir+"/m/tiny.gguf --ctx-size 8192 --alias m/tiny.gguf --threads 1 --host /", "GGML_X")
	wantLacks(t, result.Stdout, "LLM_API_KEY", "Authorization")
	words := strings.Fields(result.Stdout)
	pid, _ := strconv.Atoi(words[0])
	wantEqual(t, syscall.Kill(pid, 0), error(syscall.ESRCH))
	_, err := os.Stat(filepath.Dir(words[10]))
	wantEqual(t, os.IsNotExist(err), true)
}

func TestGgufRestartsAndEndsWithAKilledProgram(t *testing.T) {
	t.Parallel()
	cmd := ggufProject(t, "").Command("--model", "m/tiny.gguf")
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	must(t, cmd.Start())
	replies := bufio.NewReader(stdout)
	ask := func() (pid int, socket string) {
		stdin.Write([]byte("hello\n"))
		line, err := replies.ReadString('\n')
		must(t, err)
		pid, err = strconv.Atoi(strings.Fields(line)[0])
		must(t, err)
		return pid, strings.Fields(line)[8]
	}
	first, _ := ask()
	must(t, syscall.Kill(first, syscall.SIGKILL))
	second, socket := ask()
	defer os.RemoveAll(filepath.Dir(socket))
	wantEqual(t, second != first, true)
	folder, err := os.Stat(filepath.Dir(socket))
	must(t, err)
	wantEqual(t, folder.Mode().Perm(), 0o700)
	cmd.Process.Kill()
	cmd.Wait()
	eventually(t, "the server ends", func() bool { return syscall.Kill(second, 0) != nil })
}

func TestGgufMistakes(t *testing.T) {
	t.Parallel()
	p := ggufProject(t, `"--fail"`).Write("page.gguf", "<html>").Write("workspace/own.gguf", "GGUF")
	for model, want := range map[string]string{
		"m/missing.gguf": "2 no such file", "page.gguf": "2 is not a GGUF file",
		"workspace/own.gguf": "2 move it out of the workspace", "m/tiny.gguf": "1 unknown model architecture",
	} {
		result := p.Run("", "run", "--model", model, "hello")
		wantEqual(t, strconv.Itoa(result.Code), want[:1])
		wantHas(t, result.Stderr, want[2:])
		wantEqual(t, strings.Count(result.Stderr, "Loading"), strings.Count(want, "architecture"))
	}
	p.Env = []string{"PATH=" + p.Dir}
	wantHas(t, p.Run("", "run", "--model", "m/tiny.gguf", "hello").Stderr, "llama-server, which is not on PATH")
}

func TestGgufLeavesAServersOwnNamesAlone(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write("m/tiny.gguf", "GGUF")
	wantEqual(t, p.Agent("--model", "m/tiny.gguf").Model.Address(), p.Model.URL) // with --url
	p.Write("config.json", `{"llm": {"base_url": "`+p.Model.URL+`", "model": "m/tiny.gguf"}}`)
	wantEqual(t, p.Agent().Model.Address(), p.Model.URL)
	wantEqual(t, p.Agent("--model", "theirs.gguf").Model.Address(), p.Model.URL)
}
