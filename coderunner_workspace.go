// The workspace: which paths the model may write, which it may read, and which it must never reach.

package main

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// A Workspace's paths are absolute, and all but Read have their links resolved.
type Workspace struct {
	Dir       string
	AgentDir  string   // where the config, tools and skills are
	StateDir  string   // .satchel
	Read      []string // runner.read and --read
	SkillDirs []string
	Hidden    []string
	Original  *Workspace // if Dir only stands in for it: what the model wrote there is still not trusted
}

// OpenWorkspace creates the workspace and the private folder. Private names further files to hide.
func OpenWorkspace(agentDir, dir string, read []string, private ...string) (*Workspace, error) {
	w := &Workspace{AgentDir: realPath(agentDir)}
	w.Dir, w.StateDir = realPath(w.fromAgentDir(dir)), realPath(w.fromAgentDir(".satchel"))
	if w.Dir == w.AgentDir || within(w.Dir, w.StateDir) {
		return nil, w.refusal("the workspace is the agent's own folder")
	}
	if w.HoldsAgent() {
		w.Hidden = []string{w.AgentDir}
	}
	for _, name := range append(private, w.StateDir) {
		if path := w.fromAgentDir(name); w.Exposed(path) {
			return nil, w.refusal(path + " is inside the workspace")
		}
		w.Hidden = append(w.Hidden, realPath(w.fromAgentDir(name)))
	}
	for _, path := range read {
		path = w.fromAgentDir(path)
		if _, err := os.Stat(path); err != nil {
			return nil, UsageError{fmt.Errorf("--read or runner.read: %w", err)}
		}
		if !w.Exposed(path) { // a link that the model can change must not decide what it reads
			w.Read = append(w.Read, path)
		}
	}
	return w, diskError(w.create())
}

func (w *Workspace) create() error {
	if err := os.MkdirAll(w.StateDir, 0o700); err != nil {
		return err
	}
	ignore := filepath.Join(w.StateDir, ".gitignore")
	if info, err := os.Stat(ignore); err != nil || info.Size() == 0 {
		if err := os.WriteFile(ignore, []byte("*\n"), 0o600); err != nil {
			return err
		}
	}
	return os.MkdirAll(w.Dir, 0o755)
}

// refusal stops an agent whose own files the model could change, and gives a command that works.
func (w *Workspace) refusal(reason string) error {
	quote := func(path string) string { return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'" }
	outside := quote(filepath.Join(filepath.Dir(w.Dir), filepath.Base(w.Dir)+"-agent"))
	program, _ := os.Executable()
	install := "cp " + quote(program) + " " + outside + "/satchel"
	if strings.Contains(program, "go-build") { // go run deletes its binary
		install = "go build -C " + quote(w.AgentDir) + " -o " + outside + "/satchel ."
	}
	return UsageError{fmt.Errorf("%s, so model-written code could change the agent. Run it from a folder outside, with your flags or a copy of your config:\n"+
		"  mkdir -p %s && %s && cd %[2]s && ./satchel --workspace %[4]s", reason, outside, install, quote(w.Dir))}
}

// CheckProtection refuses a workspace that holds the agent, unless a sandbox can hide the agent's folder.
func (r *Runner) CheckProtection() error {
	if !r.Workspace.HoldsAgent() {
		return nil
	}
	if _, err := r.Run(context.Background(), Job{Command: []string{"true"}}); err != nil || r.Unconfined {
		return r.Workspace.refusal("the workspace holds the agent's folder, which cannot be hidden from code here")
	}
	return nil
}

// HoldsAgent reports whether the agent's folder is inside the workspace, as with --workspace ..
func (w *Workspace) HoldsAgent() bool { return within(w.AgentDir, w.Dir) }

func (w *Workspace) fromAgentDir(path string) string { return absolutePath(w.AgentDir, path) }

func (w *Workspace) absolute(path string) string { return absolutePath(w.Dir, path) }

// hidden takes a real path. A folder opened on purpose shows through the hidden one that holds it.
func (w *Workspace) hidden(path string) bool {
	if (within(path, "/proc") || within(path, "/dev")) && !within(path, w.Dir) {
		return true
	}
	return slices.ContainsFunc(w.Hidden, func(secret string) bool {
		return mayBeWithin(path, secret) && !slices.ContainsFunc(slices.Concat(w.Read, w.SkillDirs), func(open string) bool {
			return secret == w.AgentDir && open != secret && within(open, secret) && within(path, open)
		})
	})
}

// Exposed reports whether the model could change what is at a path, or where it leads.
// Nothing exposed may be loaded as config, tool, hook or skill, or run unconfined.
func (w *Workspace) Exposed(path string) bool {
	for _, link := range linkChain(path) {
		for dir := link; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			if w.distrusts(filepath.Join(realPath(filepath.Dir(dir)), filepath.Base(dir))) && (dir == link || isLink(dir)) {
				return true
			}
		}
	}
	return w.distrusts(realPath(path))
}

// distrusts is Exposed for a path without links.
func (w *Workspace) distrusts(path string) bool {
	return w.exposes(path) || w.Original != nil && w.Original.exposes(path)
}

// exposes reports whether a path without links is the model's to write.
func (w *Workspace) exposes(path string) bool {
	return within(path, w.Dir) && !(w.HoldsAgent() && mayBeWithin(path, w.AgentDir))
}

// mayBeWithin is within for rules that deny: outside Linux, a path can be spelled in any case.
func mayBeWithin(path, dir string) bool {
	return within(path, dir) || runtime.GOOS != "linux" && within(strings.ToLower(path), strings.ToLower(dir))
}

func isLink(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}

// protected lists what git would run or obey. Hooks are created if missing, since only what exists can be protected.
func (w *Workspace) protected() []string {
	git := filepath.Join(w.Dir, ".git")
	if info, err := os.Lstat(git); err != nil || info.Mode()&fs.ModeSymlink != 0 {
		return nil
	} else if !info.IsDir() {
		return []string{git} // a worktree's pointer to its repository
	}
	os.Mkdir(filepath.Join(git, "hooks"), 0o755)
	return slices.DeleteFunc([]string{filepath.Join(git, "hooks"), filepath.Join(git, "config")}, isLink)
}
