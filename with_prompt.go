// The system prompt from files and config: instructions.md, sections of the operator's own, and /prompt.

package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
)

const (
	promptInstructions = "instructions.md"
	promptMaxBytes     = 1 << 20

	promptReAct = "Work in steps. Start each reply with \"Thought:\" and a sentence on what you know and what you need next. " +
		"Then take one action and stop: its result is your observation, so never write one yourself. " +
		"When you need nothing more, write \"Answer:\" and the answer."
)

type promptConfig struct {
	Sections []promptSection `json:"sections"`
	Remove   []string        `json:"remove"`
	ReAct    bool            `json:"react"`
}

type promptSection struct {
	Name string `json:"name"`
	Text string `json:"text"`
	File string `json:"file"`
}

func init() {
	// It goes late, so that the config can replace or remove what other add-ons bring.
	register(Addon{Name: "prompt", Order: 90, Config: map[string]any{"prompt": promptConfig{}}, Setup: promptSetup})
}

// promptFiles maps sections to the files that hold their text, and promptTexts to what a session last read there.
type (
	promptFiles map[string]string
	promptTexts map[string]string
)

func promptSetup(a *Agent) error {
	var config promptConfig
	a.Config.Section("prompt", &config)
	files, err := config.shape(&a.Prompt)
	if err != nil {
		return UsageError{fmt.Errorf("%s: %w", a.Config.File, err)}
	}
	if _, err := files.read(a); err != nil {
		return UsageError{err}
	}
	a.AddHooks(Hooks{
		SessionStart: func(_ context.Context, s *Session) error { return files.update(s) },
		TurnStart:    func(_ context.Context, t *Turn) error { return files.update(t.Session) },
	})
	a.Slash = append(a.Slash, SlashCommand{Name: "prompt", Help: "show the system prompt and its size",
		Run: func(ctx context.Context, c *Console, _ string) error {
			return c.Session.Between(func() error {
				err := files.update(c.Session)
				promptShow(ctx, c)
				return err
			})
		}})
	return nil
}

// shape makes the config's changes to a prompt, and returns the files that it then depends on.
func (c promptConfig) shape(prompt *Prompt) (promptFiles, error) {
	if c.ReAct {
		prompt.SetText("behaviour", guessRule) // the rest of it asks for actions without thoughts
		prompt.SetText("react", promptReAct)
	}
	files := promptFiles{}
	for _, section := range slices.Concat([]promptSection{{Name: "instructions", File: promptInstructions}}, c.Sections) {
		near := nearest(section.Name, promptNames(*prompt))
		switch delete(files, section.Name); {
		case section.Name == "" || (section.Text == "") == (section.File == ""):
			return nil, errors.New(`each of "prompt.sections" needs a "name", and either a "text" or a "file"`)
		case near != section.Name && promptMisspells(section.Name, near):
			return nil, fmt.Errorf(`"prompt.sections": write %q to replace that section, or give %q a name less like it`, near, section.Name)
		case section.File == "":
			prompt.SetText(section.Name, section.Text)
		default:
			files[section.Name] = section.File
			prompt.Set(section.Name, func(s *Session) string { return (*stateOf[promptTexts](&s.State))[section.Name] })
		}
	}
	names := promptNames(*prompt)
	for _, name := range c.Remove {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf(`"prompt.remove": there is no section %q; the sections are %s`, name, strings.Join(names, ", "))
		}
		prompt.Remove(name)
		delete(files, name)
	}
	return files, nil
}

func promptNames(prompt Prompt) (names []string) {
	for _, section := range prompt {
		names = append(names, section.Name)
	}
	return names
}

// promptMisspells catches "behavior" and "Identity", which would be added beside the section that they mean to replace.
func promptMisspells(name, known string) bool {
	return strings.EqualFold(name, known) || len(name) > 7 && len(name) != len(known) && editDistance(strings.ToLower(name), known) == 1
}

func (files promptFiles) read(a *Agent) (promptTexts, error) {
	texts := promptTexts{}
	for name, file := range files {
		path := a.Config.Path(file)
		text, err := readText(path, promptMaxBytes)
		switch {
		case file == promptInstructions && errors.Is(err, fs.ErrNotExist) && !isLink(path):
		case err != nil:
			return nil, fmt.Errorf("the prompt's section %q: %w", name, err)
		case a.Workspace.Exposed(path):
			return nil, fmt.Errorf("%s cannot be in the prompt: the model can write there; move it out of the workspace", path)
		default:
			texts[name] = text
		}
	}
	return texts, nil
}

// update takes in edits, so that the operator can tune the prompt without a restart.
func (files promptFiles) update(s *Session) error {
	texts, err := files.read(s.Agent)
	if known := stateOf[promptTexts](&s.State); err == nil && !maps.Equal(texts, *known) {
		*known = texts
		s.Refresh()
	}
	return err
}

func promptShow(ctx context.Context, c *Console) {
	s := c.Session
	system := s.SystemPrompt(ctx)
	var sizes []string
	for _, section := range s.Prompt {
		if text := strings.TrimSpace(section.Text(s)); text != "" {
			sizes = append(sizes, fmt.Sprint(section.Name, " ", estimateTokens(text)))
		}
	}
	fmt.Fprint(c.Out, system, "\n\n")
	c.Say("%s, about %d tokens: %s", byteCount(int64(len(system))), estimateTokens(system), strings.Join(sizes, ", "))
	if s.specs != nil {
		c.Say("%d tools are sent beside it, about %d tokens.", len(s.specs), s.fixed-estimateTokens(system))
	}
	if window := s.Model.facts().window; window > 0 {
		c.Say("That is %d%% of the model's context of %d tokens.", 100*s.fixed/window, window)
	}
}
