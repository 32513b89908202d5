// Package init checks `satchel init` with the real Go tool, on this repository's own files.
package init

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

const repository = "../../.."

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// shell runs a script in dir, with no way to fetch a module.
func shell(t *testing.T, dir, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "GOPROXY=off")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return string(out)
}

func write(t *testing.T, path string, content []byte) {
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, content, 0o644))
}

// A file is its content, and whether it can be run.
type file struct {
	content string
	runs    bool
}

func read(t *testing.T, path string) file {
	content, err := os.ReadFile(path)
	check(t, err)
	info, err := os.Stat(path)
	check(t, err)
	return file{string(content), info.Mode()&0o100 != 0}
}

// shipped returns the files that a full copy must have.
func shipped(t *testing.T) map[string]file {
	files := map[string]file{}
	for path := range strings.SplitSeq(shell(t, repository, "git ls-files -z -- . :^.ci :^tests/peers"), "\x00") {
		if path != "" {
			files[path] = read(t, filepath.Join(repository, path))
		}
	}
	return files
}

// install puts satchel on PATH, built from a clone that someone has been living in. The clone is then deleted.
func install(t *testing.T) {
	clone, bin, private := t.TempDir(), t.TempDir(), []byte("package main // private-"+t.Name())
	for path, f := range shipped(t) {
		write(t, filepath.Join(clone, path), []byte(f.content))
	}
	for _, path := range strings.Fields(`config.json .env instructions.md notes.md mine.go maintenance.go agents.go skills/coding/SKILL.md skills/mine/SKILL.md
		tools/a.py agents/a.md workspace/_memory.json .satchel/sessions/a.jsonl tests/a.jsonl references/.env assets/python/__pycache__/a.pyc`) {
		write(t, filepath.Join(clone, path), private)
	}
	t.Setenv("GOBIN", bin)
	shell(t, clone, "go install -ldflags='-s -w' .")
	check(t, os.RemoveAll(clone))
	binary := []byte(read(t, filepath.Join(bin, "satchel")).content)
	if t.Logf("the binary has %d bytes", len(binary)); bytes.Contains(binary, private) || len(binary) > 12<<20 {
		t.Error("the binary holds a private file, or is larger than 12 MB")
	}
	t.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
}

func TestInit(t *testing.T) {
	install(t)
	t.Run("a full copy is the repository", func(t *testing.T) {
		dir, want := t.TempDir(), shipped(t)
		delete(want, "references/web.png") // no embed pattern can name it and still match once it is deleted
		shell(t, dir, "satchel init .")
		check(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
			if f, known := want[path]; err == nil && !entry.IsDir() && (!known || read(t, filepath.Join(dir, path)) != f) {
				t.Errorf("%s differs: bring assets/init up to date, or give run bits to just the files that start with #!", path)
			}
			delete(want, path)
			return err
		}))
		for path := range want {
			t.Errorf("%s is missing: add it to the list in with_init.go, or to assets/init", path)
		}
	})
	t.Run("the manual's example, inside another module", func(t *testing.T) {
		_, example, _ := strings.Cut(read(t, repository+"/references/init.md").content, "```sh\n")
		example, _, _ = strings.Cut(example, "```")
		shell(t, t.TempDir(), "go mod init outer\n"+example+"cd .. && test -z \"$(go list ./... 2>/dev/null)\"")
	})
	t.Run("a copy makes copies, beneath a go.work", func(t *testing.T) {
		shell(t, t.TempDir(), "go mod init outer; go work init .; satchel init a --with init; cd a; go run . init ../b --core; cd ../b; go vet .")
	})
	t.Run("it builds without main", func(t *testing.T) {
		shell(t, t.TempDir(), "satchel init . --with init; rm main*.go; sed 1d references/examples/host.go > host.go; go build .")
	})
}
