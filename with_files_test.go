package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func filesProject(t *testing.T, script ...any) *project {
	return newProject(t, script...).Write("config.json", `{"tools": ["*_file", "replace", "list_files", "grep"]}`)
}

func TestFilesAreHiddenUnlessDeclared(t *testing.T) {
	t.Parallel()
	wantHas(t, invokeTool(t, newProject(t).Session(), "read_file", `{"path": "a"}`).Text, "there is no tool")
}

func TestFilesInlineAndNative(t *testing.T) {
	t.Parallel()
	p := filesProject(t, "```tool write_file\n{\"path\": \"a/b.txt\", \"content\": \"one\\n\"}\n```", "written",
		fakeCalls{{"replace", `{"path": "a/b.txt", "old_string": "one", "new_string": "two"}`}, {"read_file", `{"path": "a/b.txt"}`}}, "read")
	wantHas(t, p.Run("", "run", "write").Stderr, "wrote 4 bytes to a/b.txt")
	wantEqual(t, p.Run("", "run", "edit", "--protocol", "native").Code, 0)
	wantEqual(t, p.Model.Last().last(), "two\n")
}

func TestFilesRead(t *testing.T) {
	t.Parallel()
	p := filesProject(t).Write("workspace/a", "\ufeffone\r\ntwo\r\nthree").Write("workspace/empty", "").Write("workspace/dir/x", "")
	s := p.Write("workspace/wide", "\xff\xfea\x00").Write("workspace/latin", "caf\xe9").Session()
	for args, want := range map[string]string{
		`"a"`:                          "one\ntwo\nthree",
		`"a", "offset": 2, "limit": 1`: "two\n",
		`"a", "offset": 0, "limit": 1`: "one\n",
		`"a", "offset": 3, "limit": 9`: "three",
		`"a", "offset": 4`:             "a: it ends at line 3",
		`"empty"`:                      "",
		`"dir"`:                        "dir: it is a folder",
		`"wide"`:                       "wide: " + errFilesBinary.Error(),
		`"latin"`:                      "latin is not UTF-8; it may be saved as Windows-1252, Latin-1 or GBK. Read it with code",
	} {
		wantEqual(t, invokeTool(t, s, "read_file", `{"path": `+args+`}`).Text, want)
	}
}

func TestFilesLongReadIsCutForTheModelOnly(t *testing.T) {
	t.Parallel()
	var text strings.Builder
	for i := range 20000 {
		fmt.Fprintf(&text, "row %d\n", i+1)
	}
	p := filesProject(t, "```tool read_file\n{\"path\": \"long\", \"offset\": 11}\n```", "ok").Write("workspace/long", text.String())
	s := p.Session()
	mustAsk(t, s, "read")
	cut := regexp.MustCompile(`row (\d+)\n\[cut after line (\d+); go on with offset`).FindStringSubmatch(p.Model.Last().last())
	if cut == nil || cut[1] != cut[2] {
		t.Errorf("the notice does not name the last line: %s", tailOf(p.Model.Last().last(), 200))
	}
	wantEqual(t, invokeTool(t, s, "read_file", `{"path": "long"}`).Text == text.String(), true)
}

func TestFilesEdit(t *testing.T) {
	t.Parallel()
	for _, c := range [][4]string{
		{"a\nb\n", "b", "x\ny", "a\nx\ny\n"},
		{"\ufeffa\r\nb\r\nc", "a\nb", "x\ny\nz", "\ufeffx\r\ny\r\nz\r\nc"},
		{"a\r\nb", "b", "x\ny", "a\r\nx\r\ny"},
		{"a\r\nb\nc\r\n", "b", "x\r\ny", "a\r\nx\ny\nc\r\n"},
		{"a\r\nb\r\n", "\nb", "", "a\r\n"},
		{"caf\xe9 a", " a", " b", "caf\xe9 b"},
		{"caf\xe9 a", " a", "é", "it is not UTF-8, so only ASCII can be replaced in it"},
		{"a", "", "x", "old_string is empty"},
		{"x\naaa", "aa", "b", "old_string occurs more than once, first at lines 2 and 2; include more of the text around it"},
		{"x\nif a:\n\tb\nc\n", "if a:\n    b", "", "old_string is not in it. From line 2 it has:\nif a:\n\tb\n"},
	} {
		got, _, err := filesEdit([]byte(c[0]), c[1], c[2])
		if err != nil {
			got = err.Error()
		}
		wantEqual(t, got, c[3])
	}
}

func TestFilesStayInside(t *testing.T) {
	t.Parallel()
	p := filesProject(t).Write("private/key", "hush").Write("docs/guide", "welcome").Write("workspace/.git/config", "own")
	for name, target := range map[string]string{"out": "../private", "key": "../private/key", "memo": memoryFile, "docs": "../docs", "loop": "loop"} {
		if os.Symlink(target, filepath.Join(p.Dir, "workspace", name)) != nil {
			t.Skip("no links here")
		}
	}
	s := p.Session("--read", "docs")
	invokeTool(t, s, "memory_set", `{"key": "k", "value": "kept"}`)
	for _, path := range []string{"../private/key", p.Dir + "/private/key", "out/key", "key", "out", "..", "../config.json", "../.satchel/.gitignore", "loop"} {
		for tool, rest := range map[string]string{"read_file": "", "grep": `, "pattern": ""`, "replace": `, "old_string": "hush", "new_string": ""`} {
			if result := invokeTool(t, s, tool, fmt.Sprintf(`{"path": %q%s}`, path, rest)); !result.Failed {
				t.Errorf("%s reached %s: %s", tool, path, result.Text)
			}
		}
	}
	for _, path := range []string{"../private/key", "out/new", "key", "memo", memoryFile, "docs/guide", ".git/config", ".git/hooks/pre-commit", ""} {
		if !invokeTool(t, s, "write_file", fmt.Sprintf(`{"path": %q, "content": "x"}`, path)).Failed {
			t.Errorf("%q was written", path)
		}
	}
	wantEqual(t, p.Read("private/key")+p.Read("docs/guide")+p.Read("workspace/.git/config"), "hushwelcomeown")
	wantHas(t, p.Read("workspace/"+memoryFile), "kept")
	wantHas(t, invokeTool(t, s, "grep", `{"pattern": "hush"}`).Text, "nothing found")
	wantHas(t, invokeTool(t, s, "list_files", `{"path": "out"}`).Text, "outside the workspace")
	wantEqual(t, invokeTool(t, s, "read_file", `{"path": "docs/guide"}`).Text, "welcome")
}

func TestFilesHideTheAgentInsideTheWorkspace(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write("repo.txt", "tools").Write("agent/config.json", `{"workspace": "..", "tools": ["grep", "*_file*"]}`)
	p.Dir = filepath.Join(p.Dir, "agent")
	a, err := p.TryAgent()
	if err != nil {
		t.Skip(err)
	}
	s := openTestSession(t, a, SessionOptions{})
	wantEqual(t, invokeTool(t, s, "list_files", `{}`).Text, "repo.txt")
	wantEqual(t, invokeTool(t, s, "grep", `{"pattern": "tools"}`).Text, "repo.txt:1:tools")
	wantHas(t, invokeTool(t, s, "read_file", `{"path": "agent/config.json"}`).Text, "outside the workspace")
}

func TestFilesDoNotBlockOnAFIFO(t *testing.T) {
	t.Parallel()
	p := filesProject(t)
	s := p.Session()
	if exec.Command("mkfifo", p.Dir+"/workspace/pipe", p.Dir+"/workspace/.gitignore").Run() != nil {
		t.Skip("no FIFOs here")
	}
	wantEqual(t, invokeTool(t, s, "read_file", `{"path": "pipe"}`).Text, "pipe: not a regular file")
	wantEqual(t, invokeTool(t, s, "read_file", `{"path": "pipe/x"}`).Failed, true)
	wantEqual(t, invokeTool(t, s, "grep", `{"pattern": ""}`).Text, "[nothing found]")
	invokeTool(t, s, "write_file", `{"path": "pipe", "content": "plain"}`)
	wantEqual(t, p.Read("workspace/pipe"), "plain")
}

func TestFilesRefuseWhatWasSwappedAfterTheCheck(t *testing.T) {
	t.Parallel()
	p := filesProject(t).Write("workspace/a", "").Write("workspace/b", "")
	entry, err := filesFind(p.Agent().Workspace, "a")
	must(t, err)
	defer entry.dir.Close()
	must(t, os.Rename(p.Dir+"/workspace/b", p.Dir+"/workspace/a"))
	_, err = entry.open()
	wantHas(t, err, "it changed")
}

func TestFilesListAndGrep(t *testing.T) {
	t.Parallel()
	p := filesProject(t)
	for name, content := range map[string]string{
		".gitignore": "\ufeff/build/\r\n*.log\r\n!keep.log\r\n", "z.go": "\ufefffunc A()\r\n\r\nFUNC b\r\n", "a/b/c.py": "def func():", "a/x.log": "func", "a/keep.log": "func",
		"build/o.log": "func", "a/node_modules/m.js": "func", "bin": "func\x00", "long": strings.Repeat("x", 100000) + "needle" + strings.Repeat("y", 1000),
	} {
		p.Write("workspace/"+name, content)
	}
	s := p.Session()
	for _, c := range [][3]string{
		{"list_files", `{}`, ".gitignore a/ bin build/ long z.go a/b/ a/keep.log a/node_modules/ a/x.log a/b/c.py"},
		{"list_files", `{"path": "a", "depth": 1}`, "a/b/ a/keep.log a/node_modules/ a/x.log"},
		{"list_files", `{"glob": "*.{py,go}"}`, "z.go a/b/c.py"},
		{"list_files", `{"glob": "**/*.go"}`, "z.go"},
		{"list_files", `{"glob": "a/**/c.*"}`, "a/b/c.py"},
		{"list_files", `{"glob": "*.js"}`, "[nothing found; what git ignores is searched only when given as path]"},
		{"list_files", `{"glob": "["}`, `"[" in "glob" is not a valid glob`},
		{"list_files", `{"limit": 1}`, ".gitignore [cut after 1; narrow it with path or glob, or raise limit]"},
		{"grep", `{"pattern": "func"}`, "z.go:1:func A() a/keep.log:1:func a/b/c.py:1:def func():"},
		{"grep", `{"pattern": "^func.*[b)]$", "ignore_case": true}`, "z.go:1:func A() z.go:3:FUNC b"},
		{"grep", `{"pattern": "func", "path": "a", "glob": "*.log"}`, "a/keep.log:1:func"},
		{"grep", `{"pattern": "func", "path": "build"}`, "build/o.log:1:func"},
		{"grep", `{"pattern": "func", "path": "a/x.log"}`, "a/x.log:1:func"},
		{"grep", `{"pattern": "needle"}`, "long:1:…" + strings.Repeat("x", 100) + "needle" + strings.Repeat("y", 294) + "…"},
	} {
		wantEqual(t, strings.ReplaceAll(invokeTool(t, s, c[0], c[1]).Text, "\n", " "), c[2])
	}
	wantHas(t, invokeTool(t, s, "grep", `{"pattern": "func("}`).Text, "missing closing )", `Put \ before`)
}

func TestFilesNeedlesLoseNoMatch(t *testing.T) {
	t.Parallel()
	for expr, line := range map[string]string{
		`foo|\d+`: "12", `(long)?x`: "x", `(long)*x`: "x", `(?i)straße`: "STRAẞE", `Abc(?i:d)`: "AbcD", `a{0,2}b`: "b", `(ab|cd)+e`: "cde", `(?i)σ`: "ς", `ÉÉ(?i:x)`: "ÉÉX",
	} {
		search, err := filesNewSearch(expr, false)
		must(t, err)
		if !search.pattern.MatchString(line) || !search.mayMatch([]byte(line)) {
			t.Errorf("%s misses %s; its needles are %q", expr, line, search.needles)
		}
	}
}
