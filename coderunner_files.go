// Noticing which files a run made.

package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxWatched keeps a run cheap in a huge repository. The folders nearest the top are looked at first.
const maxWatched = 2000

type fileStamp struct{ size, modified int64 }

type snapshot struct {
	files map[string]fileStamp
	dirs  map[string]bool // each folder that was seen, and whether it was read whole
}

func (w *Workspace) snapshot() snapshot {
	s, seen := snapshot{map[string]fileStamp{}, map[string]bool{}}, 0
	for queue := []string{"."}; len(queue) > 0 && seen < maxWatched; queue = queue[1:] {
		dir, err := os.OpenFile(filepath.Join(w.Dir, queue[0]), readOnly, 0)
		if err != nil {
			continue
		}
		entries, _ := dir.Readdir(maxWatched - seen)
		dir.Close()
		seen += len(entries)
		s.dirs[queue[0]] = seen < maxWatched
		for _, info := range entries {
			switch name, path := info.Name(), filepath.Join(queue[0], info.Name()); {
			case name[0] == '.' || name == "__pycache__" || name == "node_modules" || strings.HasPrefix(path, "_memory."):
			case info.IsDir() && w.exposes(filepath.Join(w.Dir, path)):
				queue, s.dirs[path] = append(queue, path), false
			case info.Mode().IsRegular():
				s.files[path] = fileStamp{info.Size(), info.ModTime().UnixNano()}
			}
		}
	}
	return s
}

func (s snapshot) changedSince(before snapshot) (paths []string) {
	for path, stamp := range s.files {
		if old, known := before.files[path]; known && old != stamp || !known && before.lacked(path) {
			paths = append(paths, filepath.ToSlash(path))
		}
	}
	slices.Sort(paths)
	return paths
}

// lacked reports whether a path that is not in the snapshot was really absent, and not just past the limit.
func (s snapshot) lacked(path string) bool {
	for path != "." {
		path = filepath.Dir(path)
		if whole, seen := s.dirs[path]; seen {
			return whole
		}
	}
	return false
}
