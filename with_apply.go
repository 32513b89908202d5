// Applied skills: the user puts a skill into the system prompt, and its metadata reshapes the session.
// A skill that the model loads stays text.

package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

// applyEntry notes in the journal which skills were applied besides the config's.
const applyEntry = "skills"

func init() {
	register(Addon{
		Name: "apply", Order: 80, // after those that bring tools, since a skill chooses among them
		Config: map[string]any{"skills.apply": []string{}},
		Flags:  []Flag{{"skill", "NAME", "apply a skill to the whole session; may be repeated"}},
		Setup:  applySetup,
	})
}

// An applyState is what skills have done to a session.
type applyState struct {
	shapes []*applyShape
	undo   func()
}

func applyStateOf(s *Session) *applyState { return stateOf[applyState](&s.State) }

func applySetup(a *Agent) error {
	var names []string
	a.Config.Section("skills.apply", &names)
	configured, err := applyRead(a, names)
	if err != nil {
		return UsageError{fmt.Errorf("%s: skills.apply: %w", a.Config.File, err)}
	}
	flagged, err := applyRead(a, a.Config.Flags["skill"])
	if err != nil {
		return UsageError{fmt.Errorf("--skill: %w", err)}
	}
	afterIdentity := slices.IndexFunc(a.Prompt, func(s Section) bool { return s.Name == "identity" }) + 1
	a.Prompt = slices.Insert(a.Prompt, afterIdentity, Section{"role", applyRoleSection})
	a.Prompt.Set("applied", applyTextSection)
	a.AddHooks(Hooks{
		SessionStart: func(_ context.Context, s *Session) error {
			if s.Parent == nil { // a subagent is shaped by whoever starts it
				applyReshape(s, slices.Concat(configured, applyResumed(s), flagged))
			}
			return nil
		},
		// Not at the session's start: one in which nothing is said must leave no journal.
		TurnStart: func(_ context.Context, t *Turn) error { return applyNote(t.Session, configured) },
	})
	applyOfferReferences(a)
	a.Slash = append(a.Slash, SlashCommand{Name: "skill", Args: "[NAME | -NAME | off]", Help: "apply skills, or take them off", Run: applySlash})
	return nil
}

func applyRoleSection(s *Session) (text string) {
	for _, shape := range applyStateOf(s).shapes {
		text = joinParagraphs(text, shape.identity)
	}
	return text
}

func applyTextSection(s *Session) (text string) {
	for _, shape := range applyStateOf(s).shapes {
		text = joinParagraphs(text, shape.text+applyReferenceHint(s, shape.Skill))
	}
	return text
}

func applyNames(shapes []*applyShape) (names []string) {
	for _, shape := range shapes {
		names = append(names, shape.Name)
	}
	return names
}

func applyNoted(s *Session) (names []string) {
	s.History.LastNote(applyEntry, &names)
	return names
}

// applyNote leaves the config's skills out, so that taking one from the config takes it from old sessions too.
func applyNote(s *Session, configured []*applyShape) error {
	names := slices.DeleteFunc(applyNames(applyStateOf(s).shapes), func(name string) bool { return slices.Contains(applyNames(configured), name) })
	if slices.Equal(names, applyNoted(s)) {
		return nil
	}
	return s.History.Note(applyEntry, names)
}

// applyResumed returns the skills that a session had, if the user has opened it at the terminal.
// A server's sessions get only what the server is started with.
func applyResumed(s *Session) (shapes []*applyShape) {
	if terminal := s.Agent.Channels["terminal"]; terminal == nil || s.Route.Channel != terminal {
		return nil
	}
	for _, name := range applyNoted(s) {
		shape, err := applyRead(s.Agent, []string{name})
		if shapes = append(shapes, shape...); err != nil {
			s.Notice("This session goes on without a skill that it had: %v", err)
		} else {
			s.Notice("The skill %s is still applied in this session.", name)
		}
	}
	return shapes
}

func applySlash(_ context.Context, c *Console, arg string) error {
	s := c.Session
	return s.Between(func() error {
		shapes := slices.Clone(applyStateOf(s).shapes)
		for word := range strings.FieldsSeq(strings.ReplaceAll(arg, ",", " ")) {
			name, remove := strings.CutPrefix(word, "-")
			if word == "off" {
				shapes = nil
			} else if i := slices.IndexFunc(shapes, func(k *applyShape) bool { return strings.EqualFold(k.Name, name) }); remove && i >= 0 {
				shapes = slices.Delete(shapes, i, i+1)
			} else if remove {
				return fmt.Errorf("the skill %q is not applied", name)
			} else if shape, err := applyRead(s.Agent, []string{name}); err != nil {
				return err
			} else {
				shapes = append(shapes, shape...)
			}
		}
		if arg != "" {
			applyReshape(s, shapes)
		}
		applyDescribe(c)
		return nil
	})
}

func applyDescribe(c *Console) {
	s := c.Session
	names := applyNames(applyStateOf(s).shapes)
	if names == nil {
		c.Say("No skill is applied. /skills lists them, and /skill NAME applies one.")
		return
	}
	var tools []string
	for _, tool := range s.VisibleTools() {
		tools = append(tools, tool.Name)
	}
	c.Say("Applied: %s", strings.Join(names, ", "))
	c.Say("Tools: %s", strings.Join(tools, ", "))
	c.Say("Rounds: %d", s.MaxRounds)
	if temperature, set := s.Params["temperature"]; set {
		c.Say("Temperature: %v", temperature)
	}
}
