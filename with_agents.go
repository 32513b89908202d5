// An agent in one file: agents/NAME.md holds its prompt, and its frontmatter shapes a session.
//
// Needs: hooks

package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
)

func init() {
	register(Addon{
		Name: "agents", Order: 70, // after those that bring tools, and before applied skills narrow an agent's
		Config:   map[string]any{"agents": agentsConfig{}},
		Flags:    []Flag{{"agent", "NAME", "be the agent that agents/NAME.md describes"}},
		Commands: []Command{{Name: "agents", Help: "list the agent files", Run: agentsCommand}},
		Setup:    agentsSetup, Doctor: agentsDoctor,
	})
}

// agentsEntry notes in the journal which agent a session is, so that resuming it does not widen what it may do.
const agentsEntry = "agent"

type agentsConfig struct {
	Subagents   []string `json:"subagents"`
	MaxDepth    int      `json:"max_depth" min:"1"`
	MaxParallel int      `json:"max_parallel" min:"1"`
	MaxPerTurn  int      `json:"max_per_turn" min:"1"`
}

// agentsShared is what an agent's sessions have in common.
type agentsShared struct {
	agentsConfig
	models sync.Map // by name, so that what is learned of a server is kept
}

// An agentsState is what agent files have done to a session.
type agentsState struct {
	name       string
	handedDown []Hooks // those that also hold for its subagents
}

func agentsSetup(a *Agent) error {
	shared := stateOf[agentsShared](&a.State)
	shared.agentsConfig = agentsConfig{MaxDepth: 2, MaxParallel: 4, MaxPerTurn: 16}
	a.Config.Section("agents", &shared.agentsConfig)
	subagents, err := agentsMatching(a, shared.Subagents)
	if err != nil {
		return UsageError{fmt.Errorf("%s: agents.subagents: %w", a.Config.File, err)}
	}
	if a.Config.Flags.Has("agent") {
		if _, err := readAgentFile(a, a.Config.Flags.Get("agent")); err != nil {
			return err
		}
	}
	a.Prompt.Set("subagents", subagentSection)
	a.AddHooks(Hooks{TurnStart: agentsTurnStart, Answer: subagentAwait, SessionStart: func(_ context.Context, s *Session) error {
		if s.Parent != nil { // a subagent is shaped by whoever starts it
			return nil
		} else if name := agentsChosen(s); name != "" {
			return applyAgentFile(s, name)
		}
		subagentOffer(s, subagents)
		return nil
	}})
	return nil
}

func agentsChosen(s *Session) string {
	if flags := s.Agent.Config.Flags; flags.Has("agent") || s.Prepare != nil {
		return flags.Get("agent")
	}
	return agentsNoted(s)
}

func agentsNoted(s *Session) (name string) {
	s.History.LastNote(agentsEntry, &name)
	return name
}

// agentsTurnStart makes the note only now, since a session in which nothing is said must leave no journal.
func agentsTurnStart(_ context.Context, t *Turn) error {
	s := t.Session
	if t.Input.Source != sourceSubagent {
		stateOf[subagentState](&s.State).started.Store(0)
	}
	if name := stateOf[agentsState](&s.State).name; name != "" && name != agentsNoted(s) {
		return s.History.Note(agentsEntry, name)
	}
	return nil
}

// applyAgentFile shapes a session as the named agent. Call it from SessionOptions.Prepare.
func applyAgentFile(s *Session, name string) error {
	file, err := readAgentFile(s.Agent, name)
	if err != nil || stateOf[agentsState](&s.State).name == name {
		return err
	}
	return file.apply(s)
}

func (f *agentFile) apply(s *Session) error {
	stateOf[agentsState](&s.State).name, *stateOf[hookAgentName](&s.State) = f.Name, hookAgentName(f.Name)
	s.Prompt.Set("identity", func(s *Session) string { return joinParagraphs(f.prompt, "Today is "+s.opening.Date+".") })
	for _, step := range []func(*Session) error{f.setModel, f.setTools, f.setSkills, f.setSubagents} {
		if err := step(s); err != nil {
			return UsageError{fmt.Errorf("%s: %w", f.path, err)}
		}
	}
	s.Refresh()
	return f.setHooks(s)
}

// setModel lets --model and --max-rounds win over the agent that the user is talking to.
func (f *agentFile) setModel(s *Session) error {
	a, name := s.Agent, cmp.Or(f.Model, f.ModelTag)
	overruled := func(flag string) bool {
		return s.Parent == nil && a.Config.Flags.Has(flag) && f.Name == agentsChosen(s)
	}
	if f.Rounds > 0 && !overruled("max-rounds") {
		s.MaxRounds = f.Rounds
	}
	if name == "" || overruled("model") {
		return nil
	}
	models := &stateOf[agentsShared](&a.State).models
	known, found := models.Load(name)
	if !found {
		model, err := a.ModelNamed(name)
		if err != nil {
			return err
		}
		known, _ = models.LoadOrStore(name, model)
	}
	s.Model = known.(*Model)
	return nil
}

func (f *agentFile) setSkills(s *Session) error {
	if f.Skills == nil {
		return nil
	}
	for _, name := range f.Skills {
		if skill, err := s.Agent.Skills.Named(name); err != nil && !agentsIsGlob(name) {
			return err
		} else if err == nil && skill.Name != name {
			return fmt.Errorf("the skill %q is spelled %q", name, skill.Name)
		}
	}
	s.Skills = slices.DeleteFunc(slices.Clone(s.Agent.Skills), func(skill *Skill) bool { return !matchesAny(f.Skills, skill.Name) })
	if len(s.Skills) == 0 {
		s.Tools = slices.DeleteFunc(s.Tools, func(t *Tool) bool { return t.Name == "load_skill" })
	} else if !slices.Contains(agentsWithRealNames(s, []string{"*"}), "load_skill") {
		s.AddTool(s.Agent.Builtins["load_skill"])
	}
	return nil
}

func (f *agentFile) setSubagents(s *Session) error {
	subagents, err := agentsMatching(s.Agent, f.Subagents)
	subagentOffer(s, subagents)
	return err
}

// setHooks puts the agent's hooks first, which leaves the last word to the config's.
func (f *agentFile) setHooks(s *Session) error {
	state := stateOf[agentsState](&s.State)
	s.Approve = append(s.Approve, agentsWithRealNames(s, slices.Concat(f.Approve, s.Root().Approve))...)
	var own []Hooks
	for _, command := range f.commands {
		command.owner, command.Tools = s, agentsWithRealNames(s, command.Tools)
		hooks := command.hooks()
		if own = append(own, hooks); hooks.BeforeTool != nil || hooks.AfterTool != nil || command.isAroundSubagents() {
			state.handedDown = append(state.handedDown, hooks)
		}
		if hooks.SessionStart != nil { // the session is past that point
			if err := hooks.SessionStart(s.ctx, s); err != nil {
				return err
			}
		}
	}
	s.Hooks = slices.Concat(own, s.Hooks, []Hooks{StopAfter(agentsWithRealNames(s, f.StopAfter)...)})
	return nil
}
