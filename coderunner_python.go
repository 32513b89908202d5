// Finding Python, and learning from it which folders it needs.

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// An Interpreter is a Python that works.
type Interpreter struct {
	Executable string
	Version    string
	UserBase   string   // where pip install --user puts things; code has another HOME
	Paths      []string // all that it reads
}

// findPython returns the commands that may be Python, without running any.
func findPython(configured string, w *Workspace) (commands [][]string, err error) {
	names := [][]string{{"python3"}, {"python"}, {"py", "-3"}}
	if strings.ContainsAny(configured, `/\`) {
		names = [][]string{{w.fromAgentDir(configured)}}
	} else if configured != "" {
		names = [][]string{{configured}}
	}
	for _, name := range names {
		if path, err := exec.LookPath(name[0]); err == nil {
			commands = append(commands, append([]string{path}, name[1:]...))
		}
	}
	switch {
	case commands != nil:
		return commands, nil
	case configured != "":
		return nil, fmt.Errorf("no Python at %q, so code cannot run; correct runner.python", configured)
	}
	return nil, errors.New("no Python was found (python3, python or py), so code cannot run; install Python 3, or set runner.python")
}

// askPython returns the first that proves to be Python 3. A name on PATH may be a shim or a stub.
func askPython(commands [][]string, w *Workspace) (python *Interpreter, err error) {
	for _, command := range commands {
		if w.Exposed(command[0]) {
			return workspacePython(command[0], w), nil
		}
		if python, err = describePython(command, w); err == nil {
			return python, nil
		}
	}
	return nil, err
}

// workspacePython is an interpreter that the model may have changed. It is never run unconfined,
// and nothing that the model can write decides what it may read, beyond which installed Python it links to.
func workspacePython(path string, w *Workspace) *Interpreter {
	python := &Interpreter{Executable: path, Version: "of the workspace"}
	if base := realPath(path); !w.Exposed(base) && pythonName().MatchString(filepath.Base(base)) {
		if described, err := describePython([]string{base}, w); err == nil {
			python.Version, python.Paths = described.Version, described.Paths
			for _, link := range linkChain(path) {
				if !w.Exposed(link) {
					python.Paths = append(python.Paths, link)
				}
			}
		}
	}
	return python
}

var pythonName = pattern(`(?i)^(python|pypy)[\d.]*t?(\.exe)?$`)

const describeScript = `import json, site, sys
assert sys.version_info >= (3, 8), "Python 3.8 or later is needed"
paths = [sys.prefix, sys.exec_prefix, sys.base_prefix, sys.base_exec_prefix, site.getusersitepackages()] + sys.path
print(json.dumps({"Executable": sys.executable, "Version": sys.version.split()[0], "UserBase": site.getuserbase(), "Paths": paths}))`

func describePython(command []string, w *Workspace) (*Interpreter, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	// Version managers need their variables. The folder is private, so that no module of the model's is found.
	env := BasicEnvironment("PYENV_ROOT", "PYENV_VERSION", "ASDF_DIR", "ASDF_DATA_DIR", "ASDF_PYTHON_VERSION", "PYTHONUSERBASE")
	child := w.NewChild(ctx, append(slices.Clip(command), "-c", describeScript), env)
	child.Dir = w.StateDir
	out, err := child.Output()
	python := new(Interpreter)
	if err == nil {
		err = json.Unmarshal([]byte(tailLine(string(out))), python)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not a working Python 3 (%w), so code cannot run; set runner.python", command[0], err)
	}
	// A prefix of / or of the home folder would open far more than Python.
	home, _ := os.UserHomeDir()
	python.Paths = slices.DeleteFunc(python.Paths, func(path string) bool {
		return !filepath.IsAbs(path) || path == filepath.Dir(path) || within(home, path) || w.Exposed(path)
	})
	python.Paths = append(python.Paths, linkChain(python.Executable)...)
	return python, nil
}

func tailLine(text string) string {
	text = trimNewlines(text)
	return text[strings.LastIndexByte(text, '\n')+1:]
}

// linkChain returns path and each link that it leads through: a venv's python is often two or three.
func linkChain(path string) (chain []string) {
	for range 16 {
		chain = append(chain, path)
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		if !filepath.IsAbs(target) {
			target = filepath.Join(realPath(filepath.Dir(path)), target)
		}
		path = target
	}
	return chain
}
