// The scratch workspace of a test. Recorded actions may change or delete files, so they get a copy.

package main

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// The copy is made again for each recording; past these limits that would take longer than the test.
const (
	replayMaxCopyBytes = 512 << 20
	replayMaxCopyFiles = 50000
)

// replayFurnish fills a new c.StandIn from the fixture folder if there is one, and else from the workspace.
// The workspace's memory is left out: the recording has changed it, and brings what it needs.
func replayFurnish(c *Config, w *Workspace, fixture string) (err error) {
	if c.StandIn, err = os.MkdirTemp("", "satchel-test-"); err != nil {
		return err
	}
	from := w.Dir
	if info, err := os.Stat(fixture); err == nil && info.IsDir() {
		from = realPath(c.Path(fixture))
	}
	skip := func(path string) bool {
		return path == filepath.Join(w.Dir, memoryFile) || from == w.Dir && w.hidden(path)
	}
	if err := replayCopy(from, c.StandIn, skip); err != nil {
		return fmt.Errorf("copying %s: %w; put just the files that this recording needs in the folder %s", from, err, fixture)
	}
	if python := c.Path(c.Runner.Python); within(python, w.Dir) && from == w.Dir && containsAny(c.Runner.Python, "/", `\`) {
		c.Runner.Python = filepath.Join(c.StandIn, python[len(w.Dir):]) // a venv in the workspace
	}
	return nil
}

// replayCopy copies folders, files and links. It follows no link, and measures before it writes.
func replayCopy(from, to string, skip func(path string) bool) error {
	root, err := os.OpenRoot(from)
	if err != nil {
		return err
	}
	defer root.Close()
	var names []string
	var size int64
	err = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		} else if skip(filepath.Join(from, name)) && entry.IsDir() {
			return fs.SkipDir
		} else if info, err := entry.Info(); err == nil && !skip(filepath.Join(from, name)) {
			names, size = append(names, name), size+info.Size()
		}
		if size > replayMaxCopyBytes || len(names) > replayMaxCopyFiles {
			return fmt.Errorf("it is %w of %s or %d files", errTooLong, byteCount(replayMaxCopyBytes), replayMaxCopyFiles)
		}
		return nil
	})
	for i := 0; i < len(names) && err == nil; i++ {
		err = replayCopyEntry(root, names[i], filepath.Join(to, names[i]))
	}
	return diskError(err)
}

func replayCopyEntry(root *os.Root, name, to string) error {
	info, err := root.Lstat(name)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return os.Mkdir(to, 0o755)
	case info.Mode()&fs.ModeSymlink != 0:
		target, err := root.Readlink(name)
		return cmp.Or(err, os.Symlink(target, to))
	case !info.Mode().IsRegular():
		return nil
	}
	source, err := root.OpenFile(name, readOnly, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	copied, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode().Perm())
	if err == nil {
		_, err = io.CopyN(copied, source, info.Size())
		err = cmp.Or(err, copied.Close())
	}
	return err
}
