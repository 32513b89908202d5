// Files that the agent itself opens for the model, under the same rules as confined code.
// A relative path starts at the workspace.

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// CanWrite reports whether the model may write a path, as its links are now.
func (w *Workspace) CanWrite(path string) bool { return w.canWrite(realPath(w.absolute(path))) }

// CanRead is like CanWrite. To open the file safely, check its real path with canRead, and use openDir.
func (w *Workspace) CanRead(path string) bool { return w.canRead(realPath(w.absolute(path))) }

func (w *Workspace) canWrite(real string) bool {
	return w.exposes(real) && !slices.ContainsFunc(w.protected(), func(dir string) bool { return mayBeWithin(real, dir) })
}

func (w *Workspace) canRead(real string) bool {
	return !w.hidden(real) && (within(real, w.Dir) || slices.ContainsFunc(slices.Concat(w.Read, w.SkillDirs), func(dir string) bool {
		return within(real, realPath(dir))
	}))
}

// Resolve returns the real path of a file in the workspace, and refuses one that escapes.
func (w *Workspace) Resolve(path string) (string, error) {
	if real := realPath(w.absolute(path)); w.exposes(real) {
		return real, nil
	}
	return "", fmt.Errorf("%s is outside the workspace", path)
}

// openDir opens a real path without following a link, since code may plant one after the path was checked.
func (w *Workspace) openDir(dir string, create bool) (*os.Root, error) {
	if dir == w.Dir || !within(dir, w.Dir) {
		return os.OpenRoot(dir) // out of the model's reach
	}
	parent, err := w.openDir(filepath.Dir(dir), create)
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	name := filepath.Base(dir)
	if create {
		if err := parent.Mkdir(name, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
	}
	named, err := parent.Lstat(name)
	if err != nil {
		return nil, err
	}
	root, err := parent.OpenRoot(name + "/.") // so that a FIFO fails, and does not block
	if err != nil {
		return nil, err
	}
	if opened, _ := root.Stat("."); !os.SameFile(named, opened) {
		root.Close()
		return nil, fmt.Errorf("%s changed while it was being opened", dir)
	}
	return root, nil
}

// WriteFile writes a file below the workspace, making its folders.
func (w *Workspace) WriteFile(path string, data []byte) error {
	real := realPath(w.absolute(path))
	if !w.canWrite(real) || real == w.Dir {
		return fmt.Errorf("%s is outside the workspace, or read-only", path)
	} else if mayBeWithin(real, filepath.Join(w.Dir, memoryFile)) {
		return errors.New(memoryFile + " is changed only through the memory tools")
	}
	dir, err := w.openDir(filepath.Dir(real), true)
	if err != nil {
		return diskError(err)
	}
	defer dir.Close()
	// A new file is renamed into place, so that a planted FIFO or hard link is replaced and not written through.
	name, temp, mode := filepath.Base(real), ".satchel-"+newID(), fs.FileMode(0o644)
	if old, err := dir.Lstat(name); err == nil && old.Mode().IsRegular() {
		mode = old.Mode().Perm()
	}
	defer dir.Remove(temp)
	if err = dir.WriteFile(temp, data, mode); err == nil {
		err = dir.Rename(temp, name)
	}
	return diskError(err)
}
