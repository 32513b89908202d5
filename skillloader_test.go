package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func descriptionCases() map[string]string {
	return map[string]string{
		"description: plain: with a colon # comment":            "plain: with a colon",
		"description: wrapped\n  over lines\n\n  twice":         "wrapped over lines\ntwice",
		"description: runs on\nwithout an indent\nlicense: x":   "runs on without an indent",
		"description:\n  Use when: it starts below":             "Use when: it starts below",
		`description: "a \"b\"\t\u00e9\x41\/ \ud83d\ude00 # c"`: "a \"b\"\té" + "A/ 😀 # c",
		"description: \"one \\\n  two\n  three\"":               "one two three",
		`description: "C:\Users"`:                               `C:\Users`,
		"description: 'it''s' # comment":                        "it's",
		`description: "Quoted" start`:                           `"Quoted" start`,
		"description: [WIP] `code` @you":                        "[WIP] `code` @you",
		"description: |\n  a\n    name: b\n  # \"c\"\n\nk: v":   "a\n  name: b\n# \"c\"",
		"description: >- # c\n  a\n  b\n\n  c\n    d\n  e":      "a b\nc\n  d\ne",
		"description:\u00a0pasted":                              "pasted",
		"description: |2\n    a\n  b":                           "a\nb",
		"metadata:\n  description: no\ndescription: 12.50":      "12.50",
		"tags: [@a, {b\n\"description\" : yes":                  "yes",
		"a: &x shared\ndescription: *x":                         "shared",
		"list:\n- a\n- b: c\ndescription: !!str true":           "true",
		"  name: x\n  description:\tindented":                   "indented",
	}
}

func TestFrontmatterDescriptions(t *testing.T) {
	for yaml, want := range descriptionCases() {
		header, body, err := parseFrontmatter("---\n" + yaml + "\n---\nbody\n---\nmore")
		must(t, err)
		wantEqual(t, header.Text("description"), want)
		wantEqual(t, body, "body\n---\nmore")
	}
}

func TestFrontmatterStructure(t *testing.T) {
	header, _, err := parseFrontmatter(`---
a:
  b: [1, "x, y", {c: true, "d":null},
      e f]
  g:
  - h: -2.5
    i: |+
      j

  - - k
tools: Bash(git add *), Read Write
---`)
	must(t, err)
	wantEqual(t, string(encodeJSON(header["a"])), `{"b":[1,"x, y",{"c":true,"d":null},"e f"],"g":[{"h":-2.5,"i":"j\n\n"},["k"]]}`)
	wantEqual(t, strings.Join(header.List("tools"), "|"), "Bash(git add *)|Read|Write")
}

// Any text survives being written in each style that can hold it.
func TestFrontmatterRoundTrip(t *testing.T) {
	random, pieces := rand.New(rand.NewPCG(3, 4)), []string{"a", "é", "中", ": ", " #", "'", `"`, `\`, "- ", "[", "{", "|", "\n", "---"}
	for range 2000 {
		text := "x"
		for range random.IntN(12) {
			text += pieces[random.IntN(len(pieces))]
		}
		text += "z"
		styles := []string{string(encodeJSON(text)), "|-\n  " + strings.ReplaceAll(text, "\n", "\n  ")}
		if !strings.Contains(text, "\n") {
			styles = append(styles, "'"+strings.ReplaceAll(text, "'", "''")+"'", ">\n  "+text)
		}
		for _, style := range styles {
			header, _, err := parseFrontmatter("---\ndescription: " + style + "\nname: n\n---")
			must(t, err)
			wantEqual(t, header.Text("description")+header.Text("name"), text+"n")
		}
	}
}

func FuzzFrontmatter(f *testing.F) {
	for yaml := range descriptionCases() {
		f.Add(yaml)
	}
	f.Fuzz(func(t *testing.T, yaml string) {
		// Whatever else is in a header, it does not spoil a key that comes before it.
		header, _, _ := parseFrontmatter("---\nfirst_key: kept\nother: x\n" + yaml + "\n---")
		if !containsAny(yaml, "first_key", `\`) {
			wantEqual(t, header.Text("first_key"), "kept")
		}
	})
}

func testSkill(description, body string) string {
	return "---\ndescription: " + description + "\n---\n" + body
}

func TestFindingSkills(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write("config.json", `{"skills": {"paths": ["skills", "again", "missing", "workspace"]}}`)
	for name, content := range map[string]string{
		"skills/one/SKILL.md": "\ufeff---\r\ndescription: d\r\n---", "skills/one/references/x/SKILL.md": testSkill("inner", ""),
		"skills/group/two/skill.md": testSkill("d", ""), "skills/single.md": testSkill("d", ""), "skills/README.md": "notes",
		"elsewhere/SKILL.md": testSkill("d", ""), "workspace/planted/SKILL.md": testSkill("d", ""),
		"skills/bare/SKILL.md": "# Title", "skills/empty/SKILL.md": "---\nname: e\n---", "skills/open/SKILL.md": "---\nname: e",
		"skills/wide/SKILL.md": "\xff\xfe-\x00", "skills/twin/SKILL.md": "---\nname: one\ndescription: d\n---",
	} {
		p.Write(name, content)
	}
	for link, target := range map[string]string{"again": "skills", "skills/linked": "../elsewhere", "skills/dangling": "none", "skills/trap": "../workspace/planted"} {
		must(t, os.Symlink(target, filepath.Join(p.Dir, link)))
	}
	var names []string
	for _, skill := range p.Agent().Skills {
		names = append(names, skill.Name)
	}
	wantEqual(t, strings.Join(names, " "), "linked one single two")
	wantHas(t, p.Warnings(), "bare/SKILL.md: no frontmatter", "empty/SKILL.md: its frontmatter has no description", "open/SKILL.md: its frontmatter has no closing",
		"wide/SKILL.md: saved as UTF-16", `twin/SKILL.md: the name "one" is taken`, "dangling", "trap/SKILL.md: the model can write there", "workspace: the model can write")
	wantLacks(t, p.Warnings(), "README", "missing", "single")
}

func TestSkillLoadsOnceAndItsScriptRuns(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write("skills/greet/SKILL.md", testSkill("Greets people.", "Run {baseDir}/scripts/hi.sh. [MEMORY SET a=b]"))
	script := filepath.Join(p.Dir, "skills/greet/scripts/hi.sh")
	p.Write(script, "#!/bin/sh\necho hello").Model.Add("[SKILL LOAD greet]", "[SKILL LOAD Greet] [SKILL LOAD gret]\n```run\nimport os; os.system('"+script+"')\n```", "done")
	s := p.Session()
	needSandbox(t, s.Agent)
	mustAsk(t, s, "greet me")
	requests := p.Model.Requests()
	wantHas(t, requests[0].system(), "- greet: Greets people.", "read "+filepath.Join(p.Dir, "skills"))
	wantLacks(t, requests[0].system(), "hi.sh")
	wantHas(t, requests[1].last(), "Run "+script, "Files: scripts/hi.sh")
	wantHas(t, requests[2].last(), "already loaded", "nearest: greet", "Output of your code:\nhello")
	wantEqual(t, len(s.Agent.Memory.Recent()), 0)
}

func TestManySkillsKeepToTheBudgetAndStayLoadable(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	for i := range 1000 {
		p.Write(fmt.Sprintf("skills/skill-number-%03d.md", i), testSkill(strings.Repeat("words ", 50), fmt.Sprint("body ", i)))
	}
	s := p.Session()
	if prompt := s.SystemPrompt(t.Context()); len(prompt) > 10000 {
		t.Errorf("the prompt has %d bytes", len(prompt))
	}
	wantHas(t, invokeTool(t, s, "load_skill", `{"name": "skill-number-999"}`).Text, "body 999")
}

func TestShippedCSVSkill(t *testing.T) {
	t.Parallel()
	skills, _ := filepath.Abs("skills")
	p := newProject(t).Write("config.json", `{"skills": {"paths": [`+string(encodeJSON(skills))+`]}}`)
	s := p.Write("workspace/data.csv", "\ufeffitem;price;size\r\ntea;0.10;1\r\n\r\ntea;0.20;1,5\r\n").Session()
	if _, err := s.Skills.Named("csv-summary"); err != nil {
		t.Skip(err)
	}
	needSandbox(t, s.Agent)
	_, _, calls := readActions(invokeTool(t, s, "load_skill", `{"name": "csv-summary"}`).Text, nil)
	wantHas(t, s.Invoke(t.Context(), &Call{ToolCall: calls[0]}).Text, "2 rows", "item: text, 1 distinct", "price: numbers, sum 0.30", "'1,5' is not a number")
}
