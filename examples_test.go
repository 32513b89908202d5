// The Go examples in the manual are built beside the core and run, so that they cannot rot.

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// buildExample builds the program with references/examples/NAME.go added, and returns the binary's path.
// An example that has its own main takes the place of main*.go.
func buildExample(t testing.TB, name string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("it compiles the whole program")
	}
	dir := t.TempDir()
	source, err := readText(filepath.Join("references/examples", name+".go"), 1<<20)
	must(t, err)
	example, binary := filepath.Join(dir, "example.go"), filepath.Join(dir, name)
	must(t, os.WriteFile(example, []byte(strings.Replace(source, "//go:build ignore\n", "", 1)), 0o644))
	replace := map[string]string{"zz_example.go": example}
	if strings.Contains(source, "\nfunc main()") {
		own, _ := filepath.Glob("main*.go")
		for _, path := range own {
			replace[path] = ""
		}
	}
	overlay := filepath.Join(dir, "overlay.json")
	must(t, os.WriteFile(overlay, encodeJSON(map[string]any{"Replace": replace}), 0o644))
	// Without optimisation it compiles in half the time.
	if out, err := exec.Command("go", "build", "-gcflags=-N -l", "-ldflags=-s -w", "-overlay", overlay, "-o", binary, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return binary
}

func TestHostProgramExample(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.Model.Always(func(r fakeRequest) any {
		if _, count, isResult := strings.Cut(r.last(), "Result of stock:\n"); isResult {
			return "We have " + count + ".\n"
		}
		return "```tool stock\n{\"item\": \"tea\"}\n```"
	})
	for _, name := range []string{"north", "south"} {
		p.Write(name+"/config.json", `{"llm": {"base_url": "`+p.Model.URL+`"}}`)
	}
	host := exec.Command(buildExample(t, "host"))
	host.Dir = p.Dir
	out, err := host.CombinedOutput()
	must(t, err)
	wantHas(t, string(out), "north calls stock", "south calls stock", "north: We have 3.", "south: We have 8.")
}

func TestQueueExample(t *testing.T) {
	t.Parallel()
	p := newProject(t, "[MEMORY DEL backups]", "[MEMORY SET report=disk nearly full]", "Good night.")
	host := exec.Command(buildExample(t, "queue"))
	host.Dir = p.Write("config.json", `{"llm": {"base_url": "`+p.Model.URL+`"}}`).Dir
	out, err := host.CombinedOutput()
	must(t, err)
	wantEqual(t, string(out), "saved report\nGood night.\n")
	wantHas(t, p.Model.Last().Raw, "[monitor] The disk", "needs approval", "Keep the backups.")
}

// manualExample returns the first JSON example of references/NAME.md.
func manualExample(t testing.TB, name string) string {
	t.Helper()
	page, err := readText("references/"+name+".md", 1<<20)
	must(t, err)
	_, example, _ := strings.Cut(page, "```json\n")
	example, _, _ = strings.Cut(example, "```")
	return example
}
