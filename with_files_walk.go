// Opening files and walking folders that code may be changing at that very moment.
// A path is resolved and checked once; from then on no link is followed, so what is read is what was checked.

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// A filesEntry is a name in an open folder.
type filesEntry struct {
	fs.FileInfo // of the name itself, even if it is a link

	dir     *os.Root
	real    string
	ignored bool // by git, or as a folder of other people's code
}

// filesFind checks a path from the model. The caller closes the entry's folder.
func filesFind(w *Workspace, name string) (e filesEntry, err error) {
	if e.real = realPath(w.absolute(name)); !w.canRead(e.real) {
		return e, fmt.Errorf("%s is outside the workspace and the paths that may be read", name)
	}
	dir, base := filepath.Dir(e.real), filepath.Base(e.real)
	if info, err := os.Lstat(e.real); err == nil && info.IsDir() {
		dir, base = e.real, "."
	}
	if e.dir, err = w.openDir(dir, false); err == nil {
		if e.FileInfo, err = e.dir.Lstat(base); err != nil {
			e.dir.Close()
		}
	}
	return e, filesError(name, err)
}

func filesOpen(w *Workspace, name string) (*os.File, error) {
	e, err := filesFind(w, name)
	if err != nil {
		return nil, err
	}
	defer e.dir.Close()
	f, err := e.open()
	return f, filesError(name, err)
}

func (e filesEntry) open() (*os.File, error) {
	if e.IsDir() {
		return nil, errors.New("it is a folder")
	} else if !e.Mode().IsRegular() {
		return nil, errors.New("not a regular file")
	}
	f, err := e.dir.OpenFile(e.Name(), readOnly, 0)
	if err != nil {
		return nil, err
	}
	if opened, _ := f.Stat(); !os.SameFile(opened, e.FileInfo) {
		f.Close()
		return nil, errors.New("it changed while it was being opened")
	}
	return f, nil
}

// filesError names the file as the model did, in place of a system call and a temporary name.
func filesError(name string, err error) error {
	switch err.(type) {
	case nil:
		return nil
	case *fs.PathError, *os.LinkError:
		err = errors.Unwrap(err)
	}
	if strings.HasPrefix(err.Error(), name+" ") {
		return err
	}
	return fmt.Errorf("%s: %w", name, err)
}

// filesShown spells a real path as the tools take it.
func filesShown(w *Workspace, real string) string {
	return filepath.ToSlash(strings.TrimPrefix(real, w.Dir+string(filepath.Separator)))
}

// A filesFolder is one that a walk has yet to enter.
type filesFolder struct {
	real  string
	depth int
	rules filesRules // those of the folders above
}

// filesWalk yields what is below start, the nearest first, so that a result cut short is still an overview.
// It enters no link and no ignored folder. An entry can be opened only while it is being yielded.
func filesWalk(ctx context.Context, w *Workspace, start filesEntry, depth int) iter.Seq[filesEntry] {
	return func(yield func(filesEntry) bool) {
		if !start.IsDir() {
			yield(start)
			return
		}
		queue := []filesFolder{{start.real, 1, filesRulesAbove(w, start.real)}}
		for ; len(queue) > 0; queue = queue[1:] {
			folder := queue[0]
			for e := range folder.entries(w) {
				if ctx.Err() != nil || !yield(e) {
					return
				}
				if e.IsDir() && !e.ignored && folder.depth != depth {
					queue = append(queue, filesFolder{e.real, folder.depth + 1, folder.rules})
				}
			}
		}
	}
}

// entries yields the folder's own, in order. It first adds the folder's .gitignore to its rules.
func (f *filesFolder) entries(w *Workspace) iter.Seq[filesEntry] {
	return func(yield func(filesEntry) bool) {
		dir, err := w.openDir(f.real, false)
		if err != nil {
			return
		}
		defer dir.Close()
		names := filesNames(dir)
		if slices.Contains(names, ".gitignore") {
			f.rules = f.rules.with(w, f.real)
		}
		for _, name := range names {
			real := filepath.Join(f.real, name)
			if info, err := dir.Lstat(name); err == nil && !w.hidden(real) && !yield(filesEntry{info, dir, real, f.rules.ignore(real, info.IsDir())}) {
				return
			}
		}
	}
}

func filesNames(dir *os.Root) (names []string) {
	if f, err := dir.Open("."); err == nil {
		names, _ = f.Readdirnames(-1)
		f.Close()
	}
	slices.Sort(names)
	return names
}

// filesRules are the lines of .gitignore files. The last that matches decides.
type filesRules []filesRule

type filesRule struct {
	glob             filesGlob
	dir              string
	negated, dirOnly bool
}

// filesRulesAbove gathers the rules from the workspace down to dir. Naming an ignored folder lifts them.
func filesRulesAbove(w *Workspace, dir string) filesRules {
	if dir == w.Dir || !within(dir, w.Dir) {
		return nil
	}
	rules := filesRulesAbove(w, filepath.Dir(dir)).with(w, filepath.Dir(dir))
	if rules.ignore(dir, true) {
		return nil
	}
	return rules
}

func (rules filesRules) with(w *Workspace, dir string) filesRules {
	f, err := filesOpen(w, filepath.Join(dir, ".gitignore"))
	if err != nil {
		return rules
	}
	defer f.Close()
	data, _ := io.ReadAll(io.LimitReader(f, 64<<10))
	rules = slices.Clip(rules)
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
		if line = strings.TrimRight(line, " \r\n"); line != "" && line[0] != '#' {
			line, negated := strings.CutPrefix(line, "!")
			line, dirOnly := strings.CutSuffix(line, "/")
			rules = append(rules, filesRule{filesParseGlob(line), dir, negated, dirOnly})
		}
	}
	return rules
}

func (rules filesRules) ignore(real string, isDir bool) bool {
	name := filepath.Base(real)
	for _, rule := range slices.Backward(rules) {
		if (isDir || !rule.dirOnly) && rule.glob.matches(real[len(rule.dir):], name) {
			return !rule.negated
		}
	}
	return isDir && slices.Contains([]string{".git", ".hg", ".svn", ".output", ".venv", "node_modules", "__pycache__"}, name)
}

// A filesGlob is read as git reads one: without a slash it is for a name at any depth, and ** spans folders.
type filesGlob struct {
	parts    []string
	anchored bool
}

func filesParseGlob(glob string) filesGlob {
	parts := strings.Split(strings.TrimPrefix(strings.ReplaceAll(glob, "[!", "[^"), "/"), "/")
	return filesGlob{parts, strings.Contains(glob, "/")}
}

// matches takes a path below the glob's folder, and its last part.
func (g filesGlob) matches(below, name string) bool {
	if !g.anchored {
		matched, _ := path.Match(g.parts[0], name)
		return matched
	}
	names := strings.Split(strings.TrimPrefix(filepath.ToSlash(below), "/"), "/")
	// Only the latest ** is ever widened, which keeps many of them from taking exponential time.
	part, star, resume := 0, -1, 0
	for at := 0; at < len(names); {
		if part < len(g.parts) && g.parts[part] == "**" {
			part, star, resume = part+1, part, at
		} else if part < len(g.parts) && matchesAny(g.parts[part:part+1], names[at]) {
			part, at = part+1, at+1
		} else if star >= 0 {
			resume++
			part, at = star+1, resume
		} else {
			return false
		}
	}
	return part == len(g.parts)
}
