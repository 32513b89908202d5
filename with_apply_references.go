// A skill's references/: load_skill reads them by name, so that the model needs no file tool for them.

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// applyOfferReferences extends load_skill.
func applyOfferReferences(a *Agent) {
	core := a.Builtins["load_skill"]
	tool := *core
	tool.Run = func(ctx context.Context, call *Call) (Result, error) {
		var args struct{ Name string }
		json.Unmarshal(call.Args, &args)
		s := call.Session
		if i := slices.IndexFunc(applyStateOf(s).shapes, func(k *applyShape) bool { return strings.EqualFold(k.Name, args.Name) }); i >= 0 {
			return Result{Text: args.Name + " is already applied, in the system prompt."}, nil
		}
		skill, err := s.Skills.Offered().Named(args.Name)
		if err != nil {
			if text, err := applyLoadReference(s, args.Name); text != "" || err != nil {
				return Result{Text: text}, err
			}
		}
		result, err := core.Run(ctx, call)
		if err == nil && result.Pin != "" {
			result.Text += applyReferenceHint(s, skill)
		}
		return result, err
	}
	a.Builtins[tool.Name] = &tool
	a.AddTool(&tool)
}

// applyReferences lists the files under a skill's references/, each as a path from there.
func applyReferences(skill *Skill) (files []string) {
	if skill.Dir == "" {
		return nil
	}
	fs.WalkDir(os.DirFS(filepath.Join(skill.Dir, "references")), ".", func(file string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.Contains("/"+file, "/.") {
			files = append(files, file)
		}
		return nil
	})
	return files
}

// applyReferenceHint follows a skill's text, which has already listed its files.
func applyReferenceHint(s *Session, skill *Skill) string {
	files := applyReferences(skill)
	if files == nil || s.Tool("load_skill") == nil {
		return ""
	} else if s.native {
		return fmt.Sprintf("\nTo read a reference, call load_skill with the name %s/FILE, such as %[1]s/%s.", skill.Name, files[0])
	}
	return fmt.Sprintf("\nTo read a reference, write [SKILL LOAD %s/FILE], with a FILE such as %s.", skill.Name, files[0])
}

// applyLoadReference reads SKILL/FILE, or a bare FILE of a skill in use, since that is how skills name their own.
// It returns nothing if the name leads to no skill.
func applyLoadReference(s *Session, name string) (string, error) {
	skills := applySkillsInUse(s)
	first, rest, hasSkill := strings.Cut(name, "/")
	named, err := slices.Concat(skills, s.Skills.Offered()).Named(first)
	if hasSkill = hasSkill && err == nil; hasSkill {
		skills, name = Skills{named}, rest
	}
	name = strings.TrimPrefix(path.Clean(name), "references/")
	for _, skill := range slices.Backward(skills) {
		for _, file := range applyReferences(skill) {
			if strings.EqualFold(file, name) || strings.EqualFold(strings.TrimSuffix(file, path.Ext(file)), name) {
				return applyReadReference(s, skill, file)
			}
		}
	}
	if !hasSkill {
		return "", nil
	}
	return "", fmt.Errorf("%s has no reference %q; it has: [%s]", named.Name, name, oneLine(strings.Join(applyReferences(named), ", "), 1000))
}

// applySkillsInUse returns the skills that are applied, and then those that are loaded.
func applySkillsInUse(s *Session) (skills Skills) {
	for _, shape := range applyStateOf(s).shapes {
		skills = append(skills, shape.Skill)
	}
	for _, node := range s.History.Context() {
		if name, isSkill := strings.CutPrefix(node.Message.Pin, "skill:"); isSkill {
			if skill, err := s.Skills.Named(name); err == nil {
				skills = append(skills, skill)
			}
		}
	}
	return skills
}

func applyReadReference(s *Session, skill *Skill, file string) (string, error) {
	real := realPath(filepath.Join(skill.Dir, "references", file))
	if workspace := s.Agent.Workspace; !workspace.CanRead(real) || workspace.Exposed(real) {
		return "", fmt.Errorf("%s/%s is a link that leads out of the skills' folders", skill.Name, file)
	}
	text, err := readText(real, maxSkillBytes)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("<reference name=%q>\n%s\n</reference>", skill.Name+"/"+file, strings.TrimSpace(text)), nil
}
