package main

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func applyTestProject(t *testing.T) *project {
	p := newProject(t)
	p.Model.Always("ok")
	for name, metadata := range map[string]string{
		"reader": "identity: You read.\n  tools: memory_get peek\n  temperature: \"0.1\"\n  max-rounds: \"9\"",
		"writer": "identity: You write.\n  tools: [memory_s*, po*]\n  temperature: 0",
		"terse":  "author: nobody",
	} {
		p.Write("skills/"+name+"/SKILL.md", "---\ndescription: about "+name+"\nmetadata:\n  "+metadata+"\n---\nBody of "+name)
	}
	return p
}

// applyTestSession has two built-in tools that the config does not list.
func applyTestSession(t *testing.T, p *project, flags ...string) *Session {
	a := p.Agent(flags...)
	for _, name := range []string{"peek", "poke"} {
		a.OfferTool(NewTool(name, "", func(context.Context, *Session, struct{}) (string, error) { return "ran", nil }))
	}
	return openTestSession(t, a, SessionOptions{})
}

func applyTestTools(s *Session) string {
	var names []string
	for _, tool := range s.Tools {
		names = append(names, tool.Name)
	}
	return strings.Join(names, " ")
}

func TestApplyComposes(t *testing.T) {
	t.Parallel()
	p := applyTestProject(t).Write("config.json", `{"skills": {"apply": ["reader"]}}`)
	s := applyTestSession(t, p, "--skill", "writer")
	wantEqual(t, applyTestTools(s), "memory_set memory_get memory_search load_skill peek")
	wantEqual(t, s.MaxRounds, 9)
	mustAsk(t, s, "hi")
	wantHas(t, p.Model.Last().Raw, `"temperature":0,`, `\n\nYou read.\n\nYou write.\n\n`, "Body of reader", "Body of writer", "- terse: about")
	wantLacks(t, p.Model.Last().Raw, "about reader", "Body of terse")
	wantHas(t, invokeTool(t, s, "run", `{"code": "1"}`).Text, "there is no tool")
	wantHas(t, invokeTool(t, s, "load_skill", `{"name": "reader"}`).Text, "already applied")

	s = applyTestSession(t, p, "--skill", "terse", "--max-rounds", "2")
	wantEqual(t, applyTestTools(s), applyTestTools(&Session{Profile: s.Agent.Profile})+" peek")
	wantEqual(t, s.MaxRounds, 2)
}

func TestApplyIsTheUsersAlone(t *testing.T) {
	t.Parallel()
	s := applyTestSession(t, applyTestProject(t))
	wantHas(t, invokeTool(t, s, "load_skill", `{"name": "reader"}`).Text, "Body of reader")
	wantHas(t, invokeTool(t, s, "peek", "").Text, "there is no tool")
	wantEqual(t, s.MaxRounds, 5)
	wantEqual(t, len(s.Params), 0)
}

func TestApplySlashAndResume(t *testing.T) {
	t.Parallel()
	p := applyTestProject(t)
	out := p.Run("one\n/skill writer terse\ntwo\n/skill off\nthree\n/skill terse writr\n/skill writer,terse -terse\nfour\n", "--session", "s")
	wantHas(t, out.Stdout, "Applied: writer, terse\n", "No skill is applied", "Applied: writer\nTools: memory_set, memory_search, load_skill\n")
	wantHas(t, out.Stderr, `no skill "writr"; nearest: writer`)
	requests := p.Model.Requests()
	wantHas(t, requests[1].Raw, "Body of writer", "Body of terse")
	wantEqual(t, requests[2].system(), requests[0].system())
	wantLacks(t, requests[2].Raw, "temperature")

	wantHas(t, p.Run("", "run", "--resume", "five").Stderr, "writer is still applied")
	wantEqual(t, p.Model.Last().system(), requests[3].system())
	served := openTestSession(t, p.Agent(), SessionOptions{ID: "s"})
	wantLacks(t, served.SystemPrompt(t.Context()), "Body of writer")
	must(t, served.Close())

	a, terminal := p.Agent(), new(fakeChannel) // a REPL that changes to the session
	a.Channels["terminal"] = terminal
	wantHas(t, openTestSession(t, a, SessionOptions{ID: "s", Route: Route{Channel: terminal}}).SystemPrompt(t.Context()), "Body of writer")
}

func TestApplyRefusesMistakes(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	for metadata, want := range map[string]string{
		"temperature: 0,2": "metadata.temperature is a number", "temperature: NaN": "metadata.temperature is a number",
		"max-rounds: 0": "metadata.max-rounds is a whole number", "tools: a[": "not a valid glob",
	} {
		_, err := p.Write("skills/x.md", "---\ndescription: x\nmetadata:\n  "+metadata+"\n---\n").TryAgent("--skill", "x")
		wantHas(t, err, "x.md", want)
	}
	_, err := p.Write("config.json", `{"skills": {"apply": ["y"]}}`).TryAgent()
	wantHas(t, err, "config.json: skills.apply", "nearest: x")
}

func TestApplyReferences(t *testing.T) {
	t.Parallel()
	p := applyTestProject(t).Write("skills/terse/references/style.md", "\ufeffBe short.\r\n").Write("private.txt", "hidden")
	must(t, os.Symlink(filepath.Join(p.Dir, "private.txt"), filepath.Join(p.Dir, "skills/terse/references/link.md")))
	s := p.Session()
	load := func(name string) string { return invokeTool(t, s, "load_skill", `{"name": "`+name+`"}`).Text }
	wantHas(t, load("style"), "there is no skill")
	p.Model.Add("[SKILL LOAD terse]")
	mustAsk(t, s, "hi")
	wantHas(t, p.Model.Last().last(), "references/style.md", "[SKILL LOAD terse/FILE]")
	for _, name := range []string{"terse/style", "terse/references/style.md", "references/style.md", "./references/style.md", "Style"} {
		wantEqual(t, load(name), "<reference name=\"terse/style.md\">\nBe short.\n</reference>")
	}
	wantHas(t, load("terse/../../../private.txt"), "has no reference", "link.md, style.md")
	wantHas(t, load("terse/link"), "leads out")
}

var applyTestReference = pattern("`references/([^`]+)`")

func TestApplyShippedSkills(t *testing.T) {
	t.Parallel()
	root, _ := filepath.Abs("skills")
	for _, name := range []string{"coding", "research", "ui-design", "devops"} {
		t.Run(name, func(t *testing.T) {
			if _, err := os.Stat(filepath.Join(root, name)); err != nil {
				t.Skip("this copy does without it")
			}
			p := newProject(t).Write("config.json", `{"skills": {"paths": [`+string(encodeJSON(root))+`]}}`)
			s := p.Session("--skill", name)
			shape := applyStateOf(s).shapes[0]
			wantEqual(t, len(shape.Description) < 100 && shape.identity != "" && s.MaxRounds > 5 && s.Tool("run") != nil, true)
			for _, value := range shape.Header["metadata"].(map[string]any) {
				wantEqual(t, jsonType(value), "string") // as the format demands
			}
			for _, match := range applyTestReference().FindAllStringSubmatch(shape.text, -1) {
				wantHas(t, invokeTool(t, s, "load_skill", `{"name": "`+match[1]+`"}`).Text, "<reference")
			}
			if python, err := exec.LookPath("python3"); err == nil && name == "ui-design" {
				out, _ := exec.Command(python, filepath.Join(shape.Dir, "scripts/contrast.py"), "000:fff", "777:#ffffff").CombinedOutput()
				wantEqual(t, string(out), "000:fff 21.00:1 passes\n777:#ffffff 4.47:1 passes for large text and icons only\n")
			}
		})
	}
}

func TestApplyExample(t *testing.T) {
	t.Parallel()
	skill, err := readText("references/examples/apply.md", maxSkillBytes)
	must(t, err)
	s := newProject(t).Write("skills/archivist/SKILL.md", skill).Session("--skill", "archivist")
	wantHas(t, s.SystemPrompt(t.Context()), "You keep the team's records.", "[MEMORY GET ")
	wantLacks(t, s.SystemPrompt(t.Context()), "```run", "[MEMORY DEL key]")
}

func TestApplyKeepsABinding(t *testing.T) {
	t.Parallel()
	a := applyTestProject(t).Write("skills/reader/references/a.md", "A").Agent("--skill", "reader")
	peek := &Tool{Name: "peek"}
	a.OfferTool(peek)
	a.Tools = []*Tool{{Name: "glance", Bind: func(args json.RawMessage) (*Tool, json.RawMessage) { return peek, args }}}
	s := openTestSession(t, a, SessionOptions{})
	wantEqual(t, applyTestTools(s), "glance memory_get")
	wantLacks(t, s.SystemPrompt(t.Context()), "SKILL LOAD")
}
