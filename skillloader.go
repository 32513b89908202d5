// Skills: finding them, listing them within a budget, and loading one.

package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	maxSkillBytes = 1 << 20 // the largest seen in the wild is 294 KB
	maxSkillFiles = 50      // how many of its files are named when a skill loads
)

// A Skill is instructions that the model reads when it needs them.
type Skill struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Path        string `json:"path"`

	Dir    string      `json:"-"` // its folder, links resolved; empty for a single NAME.md
	Header Frontmatter `json:"-"`
}

// Skills is a list sorted by name.
type Skills []*Skill

// FindSkills reads the skills under each root. Of two with one name, the first wins. A real path for which
// writable is true is not trusted. Whatever is skipped comes back as a problem, with its path and the reason.
func FindSkills(roots []string, writable func(path string) bool) (skills Skills, problems []error) {
	finder := skillFinder{writable: writable, named: map[string]*Skill{}, seen: map[string]bool{}}
	for _, root := range roots {
		finder.scan(root, realPath(root), 0)
	}
	for _, skill := range finder.named {
		skills = append(skills, skill)
	}
	sortBy(skills, func(a, b *Skill) int { return strings.Compare(a.Name, b.Name) })
	return skills, finder.problems
}

type skillFinder struct {
	writable func(string) bool
	named    map[string]*Skill
	seen     map[string]bool // real paths, so that a folder reached twice is no clash
	problems []error
}

// scan looks at one folder. It carries the real path along to save resolving each file's.
func (f *skillFinder) scan(dir, real string, depth int) {
	entries, err := os.ReadDir(dir)
	if err != nil && (depth > 0 || !errors.Is(err, fs.ErrNotExist)) {
		f.problems = append(f.problems, err)
	}
	// Sorted order puts SKILL.md before skill.md.
	if i := slices.IndexFunc(entries, func(e fs.DirEntry) bool { return strings.EqualFold(e.Name(), "SKILL.md") }); i >= 0 {
		f.add(filepath.Join(dir, entries[i].Name()), realEntry(real, entries[i]), real, filepath.Base(dir))
		return
	}
	for _, entry := range entries {
		name := entry.Name()
		if strings.HasPrefix(name, ".") || name == "node_modules" || depth == 2 {
			continue
		}
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err != nil { // Stat follows links, as DirEntry does not
			f.problems = append(f.problems, err)
		} else if info.IsDir() {
			f.scan(path, realEntry(real, entry), depth+1)
		} else if depth == 0 && strings.EqualFold(filepath.Ext(name), ".md") && !strings.EqualFold(name, "README.md") {
			f.add(path, realEntry(real, entry), "", name[:len(name)-len(".md")])
		}
	}
}

func realEntry(realDir string, entry fs.DirEntry) string {
	path := filepath.Join(realDir, entry.Name())
	if entry.Type()&fs.ModeSymlink != 0 {
		return realPath(path)
	}
	return path
}

func (f *skillFinder) add(path, real, dir, fallbackName string) {
	if f.seen[real] {
		return
	}
	f.seen[real] = true
	header, _, err := ReadFrontmatter(path, maxSkillBytes)
	name := cmp.Or(oneLine(header.Text("name"), 200), fallbackName)
	switch {
	case f.writable(real):
		err = fmt.Errorf("%s: the model can write there; move it out of the workspace", path)
	case err != nil:
	case header.Text("description") == "":
		err = fmt.Errorf("%s: its frontmatter has no description", path)
	case f.named[name] != nil:
		err = fmt.Errorf("%s: the name %q is taken by %s", path, name, f.named[name].Path)
	}
	if err != nil {
		f.problems = append(f.problems, err)
		return
	}
	f.named[name] = &Skill{Name: name, Description: header.Text("description"), Path: path, Dir: dir, Header: header}
}

// Named finds a skill. It forgives the wrong case, and suggests the nearest name.
func (skills Skills) Named(name string) (*Skill, error) {
	if i := slices.IndexFunc(skills, func(s *Skill) bool { return s.Name == name }); i >= 0 {
		return skills[i], nil
	}
	var names, related []string
	for _, skill := range skills {
		if strings.EqualFold(skill.Name, name) {
			return skill, nil
		}
		if names = append(names, skill.Name); strings.Contains(strings.ToLower(skill.Name+" "+skill.Description), strings.ToLower(name)) {
			related = append(related, skill.Name)
		}
	}
	if related == nil {
		related = []string{cmp.Or(nearest(name, names), "none")}
	}
	return nil, fmt.Errorf("there is no skill %q; nearest: %s", name, oneLine(strings.Join(related, ", "), 400))
}

// Offered returns the skills that the model may load by itself.
func (skills Skills) Offered() Skills {
	return slices.DeleteFunc(slices.Clone(skills), func(s *Skill) bool {
		return strings.EqualFold(s.Header.Text("disable-model-invocation"), "true")
	})
}

// Catalogue lists skills in about budget bytes: first it shortens descriptions, then it gives names alone.
// Format makes a line of a name and a description. It reports whether every skill has its description.
func (skills Skills) Catalogue(format string, budget int) (list string, described bool) {
	for _, width := range []int{1024, 400, 200, 120, 70} {
		var lines strings.Builder
		for i := 0; i < len(skills) && lines.Len() <= budget; i++ {
			fmt.Fprintf(&lines, format, skills[i].Name, oneLine(skills[i].Description, width))
		}
		if lines.Len() <= budget {
			return strings.TrimSpace(lines.String()), true
		}
	}
	var names []string
	for i, skill := range skills {
		if budget -= len(skill.Name) + len(", "); budget < 0 {
			names = append(names, fmt.Sprintf("and %d more (load a keyword to be told which match it)", len(skills)-i))
			break
		}
		names = append(names, skill.Name)
	}
	return strings.Join(names, ", "), false
}

// Load returns the skill's instructions as the model gets them, with its folder and files.
func (s *Skill) Load() (string, error) {
	_, body, err := ReadFrontmatter(s.Path, maxSkillBytes)
	if err != nil {
		return "", err
	}
	if s.Dir != "" {
		body = strings.NewReplacer("{baseDir}", s.Dir, "${CLAUDE_SKILL_DIR}", s.Dir).Replace(body)
		where := "Its folder is " + s.Dir + " (read-only; put it before the skill's relative paths)."
		if files := s.Files(); files != nil {
			where += " Files: " + strings.Join(files, ", ")
		}
		body = joinParagraphs(body, where)
	}
	return fmt.Sprintf("<skill name=%q>\n%s\n</skill>", s.Name, body), nil
}

// Files names the other files in the skill's folder, up to maxSkillFiles.
func (s *Skill) Files() (files []string) {
	fs.WalkDir(os.DirFS(s.Dir), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || path == "." || path == filepath.Base(s.Path):
		case entry.IsDir() && (entry.Name()[0] == '.' || entry.Name() == "node_modules" || entry.Name() == "__pycache__"):
			return fs.SkipDir
		case len(files) == maxSkillFiles:
			files = append(files, "…")
			return fs.SkipAll
		case !entry.IsDir() && entry.Name()[0] != '.':
			files = append(files, path)
		}
		return nil
	})
	return files
}

// Folders returns the fewest real folders that hold the skills' files: their roots, and any that a link led to.
func (skills Skills) Folders(roots []string) (folders []string) {
	for _, root := range roots {
		if slices.ContainsFunc(skills, func(s *Skill) bool { return within(s.Path, root) }) {
			folders = append(folders, realPath(root))
		}
	}
	for _, skill := range skills {
		if skill.Dir != "" && !slices.ContainsFunc(folders, func(folder string) bool { return within(skill.Dir, folder) }) {
			folders = append(folders, skill.Dir)
		}
	}
	return folders
}
