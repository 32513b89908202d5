// The manual is checked against the program: its keys, flags, commands and recipes.

package main

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func readManual(t *testing.T) (manual string) {
	paths, _ := filepath.Glob("references/*.md")
	for _, path := range paths {
		text, err := readText(path, 1<<20)
		must(t, err)
		manual += text
	}
	return manual
}

func TestManualNamesEveryKeyAndFlag(t *testing.T) {
	t.Parallel()
	manual := readManual(t)
	code := strings.Join(regexp.MustCompile("`[^`\n]+`").FindAllString(manual, -1), " ")
	var walk func(Schema, string)
	walk = func(s Schema, path string) {
		for name := range s.properties() {
			if !strings.Contains(code, name) {
				t.Errorf("the config key %s%s is not in the manual", path, name)
			}
			walk(s.property(name), path+name+".")
		}
		for _, inner := range []Schema{s.child("items"), s.child("additionalProperties")} {
			if inner != nil {
				walk(inner, path)
			}
		}
	}
	walk(configSchema(nil), "")
	flags := coreFlags()
	for _, addon := range addons {
		flags = append(flags, addon.Flags...)
		for _, command := range addon.Commands {
			flags = append(flags, command.Flags...)
			wantHas(t, manual, "satchel "+command.Name)
		}
	}
	for _, flag := range flags {
		wantHas(t, code, "--"+flag.Name)
	}
}

// runRecipe runs the command under a heading of recipes.md in a shell, with that section's config.
func runRecipe(t *testing.T, p *project, heading string) string {
	page, err := readText("references/recipes.md", 1<<20)
	must(t, err)
	_, section, _ := strings.Cut(page, "## "+heading)
	section, _, _ = strings.Cut(section, "\n## ")
	block := func(label string) string {
		_, text, _ := strings.Cut(section, "```"+label+"\n")
		text, _, _ = strings.Cut(text, "```")
		return text
	}
	program := p.Write("config.json", block("json")).Command()
	bin := t.TempDir()
	p.Write(bin+"/satchel", "#!/bin/sh\nexec "+strings.Join(program.Args, " ")+` "$@"`)
	shell := exec.Command("sh", "-c", "PATH="+bin+":$PATH\n"+block("sh"))
	shell.Dir, shell.Env = p.Dir, program.Env
	out, err := shell.CombinedOutput()
	if err != nil && strings.Contains(string(out), "cannot be hidden") {
		t.Skip(string(out))
	} else if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return string(out)
}

// recipeProject is an agent's folder inside another, whose model writes the given blocks and then repeats their result.
func recipeProject(t *testing.T, replies ...any) *project {
	p := newProject(t, slices.Concat(replies, []any{func(r fakeRequest) any { return r.last() }})...)
	needSandbox(t, newProject(t).Agent())
	p.Dir = filepath.Join(p.Dir, "agent")
	return p
}

func TestRecipeChart(t *testing.T) {
	t.Parallel()
	p := recipeProject(t, "```run\nn = open('../../data/sales.csv').read().split(',')[-1]\nopen('chart.svg', 'w').write(f'<rect height=\"{n}\"/>')\n```")
	wantHas(t, runRecipe(t, p.Write("../data/sales.csv", "month,total\nMay,40"), "Chart"), "+ workspace/chart.svg")
	wantEqual(t, p.Read("workspace/chart.svg"), `<rect height="40"/>`)
}

func TestRecipeFixATest(t *testing.T) {
	t.Parallel()
	if exec.Command("python3", "-c", "import pytest").Run() != nil {
		t.Skip("it needs pytest")
	}
	const pytest = "import os; os.system('PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python3 -m pytest -q')\n```"
	p := recipeProject(t, "```run\n"+pytest, "```run\nopen('calc.py', 'w').write('def add(a, b): return a + b')\n"+pytest)
	p.Write("../calc.py", "def add(a, b): return a - b").Write("../test_calc.py", "from calc import add\ndef test_add(): assert add(1, 2) == 3")
	wantHas(t, runRecipe(t, p, "Fix"), "1 failed", "1 passed")
}

func TestRecipeReviewADiff(t *testing.T) {
	t.Parallel()
	p := recipeProject(t).Write("a.txt", "old\n")
	setUp := exec.Command("sh", "-c", "git init -qb main && git add a.txt && git -c user.name=t -c user.email=t@example.com commit -qm a")
	if setUp.Dir = p.Dir; setUp.Run() != nil {
		t.Skip("it needs git")
	}
	wantHas(t, runRecipe(t, p.Write("a.txt", "new\n"), "Review"), "List only real faults.\n\ndiff --git", "-old\n+new")
}

func TestRecipeSkillWithAPackageAndAToken(t *testing.T) {
	t.Parallel()
	p := recipeProject(t, "[SKILL LOAD tracker]", "```run\nimport os, tracker\nprint(tracker.tickets(os.environ['TRACKER_TOKEN']))\n```")
	p.Write("skills/tracker.md", testSkill("Lists tickets.", "Call tracker.tickets(token)."))
	must(t, exec.Command("python3", "-m", "venv", "--without-pip", filepath.Join(p.Dir, ".venv")).Run())
	packages, _ := filepath.Glob(filepath.Join(p.Dir, ".venv/lib/python*/site-packages"))
	p.Write(packages[0]+"/tracker.py", "def tickets(token): return f'{len(token)} tickets for {token}'")
	wantHas(t, runRecipe(t, p, "Use a skill"), "14 tickets for [redacted]")
}
