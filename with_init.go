// `satchel init DIR`: the binary carries its own source, and writes a copy for you to edit.

package main

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// initSource is a list, so that your config, keys, skills and other files stay out of the binary.
// Each pattern must match something: if you delete a file that is named here, delete its name too.
// The odd one is main*.go together with memory*.go, so that a host program can replace the former.
//
//go:embed go.mod ruff.toml README.md CHANGELOG.md LICENSE
//go:embed agent.go agent_*.go base_*.go coderunner.go coderunner_*.go llmclient.go llmclient_*.go
//go:embed skillloader.go skillloader_*.go m[ae][im][no][._r]*go with_*.go assets
//go:embed harness_test.go examples_test.go manual_test.go performance*_test.go tests/README.md tests/*.txt tests/*.py tests/fixtures tests/mocks
//go:embed references/*.md references/examples
var initSource embed.FS

// initStarter holds the files that an agent's folder starts with, in the place of the live ones.
const initStarter = "assets/init/"

func init() {
	register(Addon{Name: "init", Commands: []Command{{
		Name: "init", Args: "DIR", Help: "write a copy of satchel for you to edit", Run: initCommand,
		Flags: []Flag{
			{"with", "A,B", "only these add-ons, and those that they need"},
			{"without", "A,B", "leave out these add-ons, and those that need them"},
			{"core", "", "no add-ons"},
			{"no-source", "", "only an agent's folder, for a satchel that is installed"},
		},
	}}})
}

// initFiles maps paths, with slashes, to their content.
type initFiles map[string][]byte

func initCommand(_ context.Context, in *Invocation) error {
	if len(in.Args) != 1 || in.Args[0] == "" {
		return UsageError{errors.New("init needs one folder, as in: satchel init agent")}
	}
	dir, err := filepath.Abs(absolutePath(".", in.Args[0]))
	if err != nil {
		return err
	}
	source := initRead(initSource)
	files, what, program := source.starter(), "an agent's folder", "satchel"
	if !in.Flags.Has("no-source") {
		chosen, err := initAddonsOf(source).choose(in.Flags)
		if err != nil {
			return UsageError{err}
		}
		maps.Copy(files, source.only(chosen))
		files.standAlone(dir)
		if what, program = "the core alone", "go run ."; chosen != nil {
			what = "the core, with " + strings.Join(chosen, ", ")
		}
	} else if in.Flags.Has("with") || in.Flags.Has("without") || in.Flags.Has("core") {
		return UsageError{errors.New("--no-source cannot choose add-ons: the installed satchel has those that it was built with")}
	}
	if err := files.write(dir); err != nil {
		return err
	}
	_, err = fmt.Fprintf(plainWriter{in.Stdout}, "Wrote %d files to %s: %s.\nIn that folder, name your model in config.json, and start it with: %s\n", len(files), dir, what, program)
	return err
}

// initRead cannot fail: its files are in memory.
func initRead(source fs.FS) initFiles {
	files := initFiles{}
	fs.WalkDir(source, ".", func(path string, entry fs.DirEntry, _ error) error {
		if !entry.IsDir() {
			files[path], _ = fs.ReadFile(source, path)
		}
		return nil
	})
	return files
}

func (files initFiles) starter() initFiles {
	starter := initFiles{"workspace/.gitkeep": nil}
	for path, content := range files {
		if path == initStarter+"gitignore" { // under its real name, Go would not embed it and git would obey it
			starter[".gitignore"] = content
		} else if name, found := strings.CutPrefix(path, initStarter); found {
			starter[name] = content
		}
	}
	return starter
}

// standAlone gives the copy a go.work if there is one above it, where Go builds only the modules that are listed.
func (files initFiles) standAlone(dir string) {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(filepath.Dir(dir), "go.work")); err == nil {
			files["go.work"] = fmt.Appendf(nil, "%s\n\nuse .\n", initGoLine().Find(files["go.mod"]))
			return
		}
	}
}

var initGoLine = pattern(`(?m)^go \S+`)

// write writes every file or none.
func (files initFiles) write(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return diskError(err)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	paths, taken := slices.Sorted(maps.Keys(files)), []string{}
	for _, path := range paths {
		if _, err := root.Lstat(path); err == nil {
			taken = append(taken, path)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("nothing was written to %s: %w", dir, err)
		}
	}
	if len(taken) > 0 {
		return fmt.Errorf("nothing was written, since %s already has %s; init never overwrites, so give it a new folder", dir, oneLine(strings.Join(taken, ", "), 120))
	}
	for i, path := range paths {
		if err := initCreate(root, path, files[path]); err != nil {
			for _, written := range paths[:i] {
				root.Remove(written)
			}
			return fmt.Errorf("nothing was written to %s: %w", dir, diskError(err))
		}
	}
	return nil
}

func initCreate(root *os.Root, path string, content []byte) error {
	mode := fs.FileMode(0o644)
	if bytes.HasPrefix(content, []byte("#!")) { // embedding loses the run bits
		mode = 0o755
	}
	if err := root.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	f, err := root.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	if err = errors.Join(err, f.Close()); err != nil {
		root.Remove(path)
	}
	return err
}
