// What a skill's metadata asks of a session, and how several skills compose.

package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// An applyShape is a skill as it was when the user applied it.
type applyShape struct {
	*Skill
	text, identity string
	tools          []string // nil restricts nothing
	temperature    *float64
	rounds         int
}

func applyRead(a *Agent, names []string) (shapes []*applyShape, err error) {
	for _, name := range names {
		skill, err := a.Skills.Named(name)
		if err != nil {
			return nil, err
		}
		shape := &applyShape{Skill: skill}
		if shape.text, err = skill.Load(); err != nil {
			return nil, err
		}
		if err := shape.readMetadata(); err != nil {
			return nil, fmt.Errorf("%s: %w", skill.Path, err)
		}
		shapes = append(shapes, shape)
	}
	return shapes, nil
}

func (k *applyShape) readMetadata() (err error) {
	fields, _ := k.Header["metadata"].(map[string]any)
	metadata := Frontmatter(fields)
	k.identity, k.tools = metadata.Text("identity"), metadata.List("tools")
	if err := checkGlobs("metadata.tools", k.tools...); err != nil {
		return err
	}
	if text := metadata.Text("temperature"); text != "" {
		value, err := strconv.ParseFloat(text, 64)
		if k.temperature = &value; err != nil || !(value >= 0 && value <= 2) {
			return fmt.Errorf("metadata.temperature is a number from 0 to 2, such as 0.2, not %q", text)
		}
	}
	if text := cmp.Or(metadata.Text("max-rounds"), metadata.Text("max_rounds")); text != "" {
		if k.rounds, err = strconv.Atoi(text); err != nil || k.rounds < 1 {
			return fmt.Errorf("metadata.max-rounds is a whole number from 1 up, not %q", text)
		}
	}
	return nil
}

// applyReshape puts these skills in the place of those that the session has. One given twice counts where it is last.
func applyReshape(s *Session, shapes []*applyShape) {
	state := applyStateOf(s)
	if state.undo != nil {
		state.undo()
	}
	*state = applyState{}
	if s.Refresh(); len(shapes) == 0 {
		return
	}
	tools, params, rounds, skills := s.Tools, s.Params, s.MaxRounds, s.Skills
	state.undo = func() { s.Tools, s.Params, s.MaxRounds, s.Skills = tools, params, rounds, skills }
	s.Params = maps.Clone(params)
	for _, shape := range shapes {
		state.shapes = append(slices.DeleteFunc(state.shapes, func(k *applyShape) bool { return k.Skill == shape.Skill }), shape)
		if shape.temperature != nil {
			s.Params["temperature"] = *shape.temperature
		}
		if shape.rounds > 0 && !s.Agent.Config.Flags.Has("max-rounds") {
			s.MaxRounds = shape.rounds
		}
	}
	s.Tools, s.Skills = applyTools(s, state.shapes), applyUnlisted(skills, applyNames(shapes))
}

// applyTools returns the union of what each skill would have alone. A glob only picks among the session's
// tools: to switch a built-in one on, a skill must spell its name.
func applyTools(s *Session, shapes []*applyShape) []*Tool {
	chosen := Profile{Tools: slices.DeleteFunc(slices.Clone(s.Tools), func(tool *Tool) bool {
		wants := func(k *applyShape) bool {
			return k.tools == nil || matchesAny(k.tools, tool.Name) || matchesAny(k.tools, applyRealName(tool))
		}
		return tool.Name != "load_skill" && !slices.ContainsFunc(shapes, wants) // references need it, and it gives only text
	})}
	for _, shape := range shapes {
		var missing []string
		for _, name := range shape.tools {
			present := slices.ContainsFunc(s.Tools, func(tool *Tool) bool { return tool.Name == name || applyRealName(tool) == name })
			if present || containsAny(name, "*", "?", "[") {
				continue
			} else if builtin := s.Agent.Builtins[name]; builtin != nil {
				chosen.AddTool(builtin)
			} else {
				missing = append(missing, name)
			}
		}
		if missing != nil {
			s.Agent.Warn("the skill %s goes without tools that this agent does not have: %s", shape.Name, strings.Join(missing, ", "))
		}
	}
	return chosen.Tools
}

// applyRealName looks behind a binding. A skill that names the tool there gets the binding, and so its pins.
func applyRealName(tool *Tool) string {
	for tool.Bind != nil {
		tool, _ = tool.Bind([]byte("{}"))
	}
	return tool.Name
}

// applyUnlisted keeps the named skills out of the catalogue, where they would invite the model to load them again.
func applyUnlisted(skills Skills, names []string) Skills {
	skills = slices.Clone(skills)
	for i, skill := range skills {
		if slices.Contains(names, skill.Name) {
			unlisted := *skill
			unlisted.Header = Frontmatter{"disable-model-invocation": true}
			skills[i] = &unlisted
		}
	}
	return skills
}
