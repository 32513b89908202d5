// `satchel init`. Building and testing a copy takes too long for this suite: tests/peers/init does that.

package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func initSample() initFiles {
	return initFiles{
		"go.mod": []byte("module satchel\n\ngo 1.25\n"), "agent.go": nil, "assets/python/a.py": nil, "references/api.md": nil, "references/examples/host.go": nil,
		"with_serve.go": []byte("package main\n// Needs: chat\n"), "with_serve_pool.go": nil, "references/serve.md": nil,
		"with_http.go": []byte("// An API.\r\n// Needs: serve\r\n\r\npackage main"), "references/examples/http-client.py": nil,
		"with_web.go": []byte("// Needs: http, chat\npackage main"), "with_web_test.go": nil, "assets/web/index.html": nil,
		"with_chat.go": nil,
	}
}

func TestInitChoosesAddons(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		flags Flags
		want  string
	}{
		{Flags{}, "[chat http serve web] <nil>"},
		{Flags{"core": {"true"}}, "[] <nil>"},
		{Flags{"with": {"web"}}, "[chat http serve web] <nil>"},
		{Flags{"with": {"serve, chat", "serve"}, "core": {"true"}}, "[chat serve] <nil>"},
		{Flags{"without": {"serve"}}, "[chat] <nil>"},
		{Flags{"with": {"web"}, "without": {"serve"}}, "--with web cannot do --without serve"},
		{Flags{"without": {"htp"}}, `the nearest is "http"`},
		{Flags{"with": {""}}, "--core"},
	} {
		wantHas(t, fmt.Sprint(initAddonsOf(initSample()).choose(c.flags)), c.want)
	}
	wantEqual(t, strings.Join(slices.Sorted(maps.Keys(initSample().only([]string{"serve"}))), " "),
		"agent.go assets/python/a.py go.mod references/api.md references/examples/host.go references/serve.md with_serve.go with_serve_pool.go")
}

func TestInitEmbedsNothingLive(t *testing.T) {
	t.Parallel()
	live := []string{"config.json", ".*", "skills", "workspace", "tools", "agents", "instructions.md"}
	for path := range initRead(initSource) {
		if top, _, _ := strings.Cut(path, "/"); matchesAny(live, top) {
			t.Errorf("%s is in the binary", path)
		}
	}
}

func TestInitWritesACopy(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write("config.json", `{"llm": {"api_key": "the-live-key"}}`).Write("go.work", "go 1.25\n").Write("a b/notes.txt", "mine")
	got := p.Run("", "init", "a b", "--with", "init")
	wantHas(t, got.Stdout, "the core, with init.", "go run .")
	own, err := os.ReadFile("agent.go")
	must(t, err)
	wantEqual(t, p.Read("a b/agent.go"), string(own))
	wantEqual(t, p.Read("a b/notes.txt"), "mine")
	wantHas(t, p.Read("a b/go.work"), "go 1.", "use .")
	wantHas(t, p.Read("a b/.gitignore"), ".env")
	wantHas(t, p.Read("a b/assets/init/config.json"), `"api_key": ""`)
	wantEqual(t, p.Read("a b/config.json"), p.Read("a b/assets/init/config.json"))
	addons, _ := filepath.Glob(filepath.Join(p.Dir, "a b", "with_*"))
	wantEqual(t, len(addons), 3)
}

func TestInitWithoutSource(t *testing.T) {
	t.Parallel()
	p := newProject(t, "Hello.")
	wantEqual(t, p.Run("", "init", "--no-source", ".").Code, 0)
	names, _ := filepath.Glob(filepath.Join(p.Dir, "*"))
	wantEqual(t, strings.ReplaceAll(strings.Join(names, " "), p.Dir+string(filepath.Separator), ""), ".gitignore config.json skills workspace")
	wantEqual(t, p.Run("", "run", "--quiet", "--url", p.Model.URL, "hi").Stdout, "Hello.\n")
	for _, args := range [][]string{{"init"}, {"init", "a", "b"}, {"init", "a", "--no-source", "--core"}, {"init", "a", "--with", "nothing-like-it"}} {
		wantEqual(t, p.Run("", args...).Code, 2)
	}
	wantEqual(t, p.Read("a/config.json"), "")
}

func TestInitNeverOverwrites(t *testing.T) {
	t.Parallel()
	files := initFiles{"a": []byte("#!/bin/sh\n"), "dir/b": []byte("text"), "z": nil}
	p := newProject(t).Write("taken/z", "mine").Write("blocked/dir", "mine").Write("linked/keep", "").Write("elsewhere/keep", "")
	must(t, os.Symlink("../elsewhere", filepath.Join(p.Dir, "linked/dir")))
	for _, dir := range []string{"taken", "blocked", "linked"} {
		wantHas(t, files.write(filepath.Join(p.Dir, dir)), "nothing was written")
		wantEqual(t, p.Read(dir+"/a"), "")
	}
	wantEqual(t, p.Read("taken/z")+p.Read("blocked/dir")+p.Read("elsewhere/b"), "minemine")

	failsLate := initFiles{"a": []byte("a file"), "a/b": nil}
	wantHas(t, failsLate.write(filepath.Join(p.Dir, "new")), "nothing was written")
	wantEqual(t, p.Read("new/a"), "")

	must(t, files.write(filepath.Join(p.Dir, "new")))
	for name, runs := range map[string]bool{"a": true, "dir/b": false} {
		info, err := os.Stat(filepath.Join(p.Dir, "new", name))
		must(t, err)
		wantEqual(t, info.Mode()&0o100 != 0, runs)
	}
}
