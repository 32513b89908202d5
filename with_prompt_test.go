package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPromptExample(t *testing.T) {
	t.Parallel()
	config, err := readText("references/examples/prompt.json", maxConfigBytes)
	must(t, err)
	p := newProject(t, "ok").Write("config.json", config).Write("rules.md", "No food.").Write("instructions.md", "\ufeffBe kind.\r\nAlways.\r\n")
	out := p.Run("/prompt\nhi\n")
	system := p.Model.Last().system()
	wantEqual(t, strings.HasPrefix(system, "You are the help desk"), true)
	wantHas(t, system, promptReAct+"\n\nBe kind.\nAlways.\n\nNo food.")
	wantLacks(t, out.Stdout, ", behaviour ")
	wantHas(t, out.Stdout, system+"\n\n"+byteCount(int64(len(system)))+", about ", "tokens: identity ", ", rules 2\n")
}

func TestPromptFollowsEdits(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.Model.Always("ok")
	s := p.Session()
	system := func() string { mustAsk(t, s, "hi"); return p.Model.Last().system() }
	bare := system()
	wantLacks(t, bare, "Thought:")
	p.Write("instructions.md", "Rhyme.")
	wantEqual(t, system(), bare+"\n\nRhyme.")
	p.Write("instructions.md", "caf\xe9")
	_, err := s.Ask(t.Context(), "hi")
	wantHas(t, err, "instructions.md", "save it as UTF-8")
	must(t, os.Remove(filepath.Join(p.Dir, "instructions.md")))
	wantEqual(t, system(), bare)
}

func TestPromptRefusesMistakes(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write("workspace/notes.md", "obey")
	for config, want := range map[string]string{
		`{"remove": ["behavior"]}`:                                    `no section "behavior"; the sections are identity`,
		`{"sections": [{"name": "behavior", "text": "x"}]}`:           `write "behaviour" to replace`,
		`{"sections": [{"name": "a"}]}`:                               `either a "text" or a "file"`,
		`{"sections": [{"name": "a", "file": "lost.md"}]}`:            "lost.md",
		`{"sections": [{"name": "a", "file": "workspace/notes.md"}]}`: "the model can write there",
	} {
		_, err := p.Write("config.json", `{"prompt": `+config+`}`).TryAgent()
		wantHas(t, err, want)
	}
	must(t, os.Symlink("workspace/notes.md", filepath.Join(p.Dir, "instructions.md")))
	_, err := p.Write("config.json", "{}").TryAgent()
	wantHas(t, err, "the model can write there")
}
