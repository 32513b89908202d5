package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Linked to as claude, the test binary stands in for that program: it shows the mock server
// all that it was given, and prints the answer.
func init() {
	if filepath.Base(os.Args[0]) != "claude" {
		return
	}
	url, _ := os.ReadFile(os.Args[0] + ".url")
	system, _ := os.ReadFile(os.Args[slices.Index(os.Args, "--system-prompt-file")+1])
	input, _ := io.ReadAll(os.Stdin)
	dir, _ := os.Getwd()
	given := map[string]any{"args": os.Args, "env": os.Environ(), "dir": dir, "system": string(system), "input": string(input)}
	response, err := http.Post(string(url), "", bytes.NewReader(encodeJSON(given)))
	if err != nil {
		panic(err)
	}
	io.Copy(os.Stdout, response.Body)
	if response.StatusCode != http.StatusOK {
		os.Exit(1)
	}
	os.Exit(0)
}

func claudeWire() backendWire {
	return backendWire{Name: "claude", Inline: true, Config: func(p *project, url string) string {
		self, err := os.Executable()
		must(p.t, err)
		must(p.t, os.Symlink(self, filepath.Join(p.Write("bin/claude.url", url).Dir, "bin/claude")))
		return `, "claude": {"command": "bin/claude", "env": ["CLAUDE_TEST_EXTRA"]}`
	}}
}

func TestClaudeBackend(t *testing.T) { testBackend(t, claudeWire()) }

func TestClaudeResumes(t *testing.T) {
	t.Parallel()
	p := backendMock(t, claudeWire(), "", "text:action", "text", "text", "lost", "text", "text")
	p.Env = []string{"CLAUDECODE=1", "LLM_API_KEY=for-another-server", "ANTHROPIC_API_KEY=its-own-login", "CLAUDE_TEST_EXTRA=named", "CLAUDE_CODE_USE_BEDROCK=1"}
	wantEqual(t, p.Run("", "run", "--quiet", "--protocol", "native", "First.").Stdout, "Hello, wörld.\n")
	wantHas(t, p.Model.Last().Raw, `"--resume","session-1"`, "saved a", "[MEMORY GET ", `"--tools","","--strict-mcp-config"`, `"--safe-mode"`,
		"CLAUDE_CODE_DISABLE_ATTACHMENTS=1", "its-own-login", "USE_BEDROCK=1", "CLAUDE_TEST_EXTRA=named", fmt.Sprintf(`"dir":%q`, filepath.Join(p.Dir, ".satchel/claude")))
	wantLacks(t, p.Model.Last().Raw, "First.", "CLAUDECODE", "for-another-server", "sk-test")

	wantEqual(t, p.Run("", "run", "--resume", "/clear").Code, 0)
	wantHas(t, p.Model.Last().Raw, `"--resume","session-2"`, `<user>\\n/clear`)

	s := p.Session()
	id, err := s.Agent.LatestSession()
	must(t, err)
	s = openTestSession(t, s.Agent, SessionOptions{ID: id})
	mustAsk(t, s, "It has lost the conversation.")
	wantHas(t, p.Model.Last().Raw, "First.", "saved a", "It has lost the conversation.")
	wantLacks(t, p.Model.Last().Raw, "--resume")

	s.Prompt.SetText("new", "A resumed conversation would keep its old prompt.")
	s.Refresh()
	mustAsk(t, s, "Go on.")
	wantLacks(t, p.Model.Last().Raw, "--resume")
	left, _ := filepath.Glob(s.Agent.StatePath("claude/prompt-*"))
	wantEqual(t, len(left), 0)
}

func TestClaudeRefusals(t *testing.T) {
	t.Parallel()
	p := backendMock(t, claudeWire(), "", "armed")
	_, _, err := backendComplete(t, p.Agent().Model)
	wantHas(t, err, "kept tools of its own (Bash)")
	wantHas(t, p.Model.Last().Raw, "--no-session-persistence")

	p.Write("old/claude", "#!/bin/sh\necho \"error: unknown option '--safe-mode'\" >&2; exit 1\n").Write("workspace/claude", "#!/bin/sh\ntouch ran\n")
	config := p.Read("config.json")
	for folder, want := range map[string]string{"old": "claude update", "workspace": "is in the workspace", "missing": "claude.command"} {
		_, _, err := backendComplete(t, p.Write("config.json", strings.Replace(config, "bin/", folder+"/", 1)).Agent().Model)
		wantHas(t, err, want)
		wantEqual(t, errorCode(err), string(CauseAddress))
	}
}
