// The agent, and its one loop.
//
// A turn is one user message up to the final answer. A round is one reply with actions, and their results.
// An action is one tool call. A session is one stored conversation.

package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"
)

// An Agent is everything that its sessions share. Change its fields before opening any.
type Agent struct {
	Profile // what each session starts with
	Catalog // translations; T formats text for people

	Config    *Config
	Secrets   *Secrets
	Workspace *Workspace
	Runner    *Runner
	Memory    *Memory // nil if memory.enabled is false
	Sessions  SessionStore

	Builtins map[string]*Tool // every built-in tool, visible or not
	Slash    []SlashCommand
	Script   []string // if set, the REPL sends these messages in place of its input, and ends
	Channels map[string]Channel
	Fallback Route    // where questions go from sessions that have no route of their own
	State    sync.Map // add-ons' own; see stateOf

	// Policies, each of which can be replaced.
	Retry      func(attempt int, err *LLMError) (wait time.Duration, again bool)
	Summariser func(*Session) SummariseFunc
	ModelNamed func(name string) (*Model, error)
	ReadLine   func(ctx context.Context, prompt string) (string, error) // nil for the REPL's plain one

	mu      sync.Mutex
	open    map[*Session]bool
	closers []func()
}

// A Profile is what may differ between the sessions of one agent.
type Profile struct {
	Model     *Model
	Params    map[string]any // request parameters, over the model's
	Prompt    Prompt
	Tools     []*Tool // those that the model can see and call
	Skills    Skills
	Hooks     []Hooks
	Approve   []string // globs of the tools that need a person's yes
	MaxRounds int
}

func (p Profile) clone() Profile {
	p.Params, p.Prompt, p.Tools = maps.Clone(p.Params), slices.Clone(p.Prompt), slices.Clone(p.Tools)
	p.Hooks, p.Approve = slices.Clone(p.Hooks), slices.Clone(p.Approve)
	return p
}

// loop asks the model and runs its actions, until a reply has none.
func (t *Turn) loop(ctx context.Context) error {
	s := t.Session
	for {
		if err := t.takeSteering(ctx); err != nil {
			return err
		}
		t.Limited = t.Rounds >= s.MaxRounds
		reply, err := t.ask(ctx)
		if err != nil {
			return err
		}
		message, err := t.recordReply(ctx, reply)
		if err != nil {
			return err
		}
		if t.Answer = message.Text; len(message.Calls) > 0 {
			t.Rounds++
			if stop, err := t.act(ctx, message.Calls); err != nil {
				return err
			} else if !stop {
				continue
			}
		}
		if again, err := t.review(ctx); err != nil || !again {
			return err
		}
	}
}

// NewAgent builds an agent and sets up the add-ons. It starts no process and makes no request.
func NewAgent(config *Config) (a *Agent, err error) {
	a = &Agent{
		Config: config, Secrets: config.Secrets, Retry: retryWithBackoff, Summariser: summariseWithModel,
		Builtins: map[string]*Tool{}, Channels: map[string]Channel{}, open: map[*Session]bool{},
		Profile: Profile{Prompt: defaultPrompt(), Params: map[string]any{}, Approve: config.Approve, MaxRounds: config.MaxRounds},
	}
	a.ModelNamed = a.modelAtSameEndpoint
	for _, step := range []func() error{a.openModel, a.openWorkspace, a.openMemory, a.addCoreTools, a.setUpAddons, a.checkToolNames} {
		if err := step(); err != nil {
			a.Close()
			return nil, err
		}
	}
	return a, nil
}

func (a *Agent) openModel() (err error) {
	a.Model, err = a.NewModel(a.Config.LLM)
	return err
}

func (a *Agent) openWorkspace() (err error) {
	c := a.Config
	if a.Workspace, err = OpenWorkspace(c.Dir, c.Workspace, c.Runner.Read, c.File, ".env"); err != nil {
		return err
	}
	if c.StandIn != "" {
		standIn := *a.Workspace
		standIn.Dir, standIn.Original, a.Workspace = realPath(c.StandIn), a.Workspace, &standIn
	}
	a.Sessions = FileSessions(a.StatePath("sessions"))
	a.loadSkills()
	a.Runner = NewRunner(c.Runner, a.Workspace)
	a.OnClose(a.Runner.Close)
	a.Runner.Environ = c.SecretEnvironment(c.Runner.Env)
	return a.Runner.CheckProtection()
}

func (a *Agent) loadSkills() {
	var roots []string
	for _, path := range a.Config.Skills.Paths {
		if root := a.Config.Path(path); a.Workspace.Exposed(root) {
			a.Warn("skills skipped: %s: the model can write there; move it out of the workspace", root)
		} else {
			roots = append(roots, root)
		}
	}
	skills, problems := FindSkills(roots, a.Workspace.distrusts)
	for _, problem := range problems {
		a.Warn("skill skipped: %v", problem)
	}
	a.Skills, a.Workspace.SkillDirs = skills, skills.Folders(roots)
}

func (a *Agent) openMemory() (err error) {
	if !a.Config.Memory.Enabled {
		return nil
	}
	a.Memory, err = OpenMemory(a.Workspace.Dir, a.Workspace.StateDir, func(text string) { a.Warn("%s", text) })
	if err == nil {
		a.Runner.Guard = a.Memory.Guard
	}
	return err
}

// StatePath returns a path in .satchel, which is private and out of reach of confined code.
func (a *Agent) StatePath(name string) string { return absolutePath(a.Workspace.StateDir, name) }

// Warn tells the operator something that belongs to no session.
func (a *Agent) Warn(format string, args ...any) {
	a.Config.Warn(a.Secrets.Redact(a.T(format, args...)))
}

// OnClose has f called by Close. The last one given is called first.
func (a *Agent) OnClose(f func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closers = append(a.closers, f)
}

// Close closes every open session, and ends all that the agent started.
func (a *Agent) Close() error {
	a.mu.Lock()
	sessions := slices.Collect(maps.Keys(a.open))
	a.mu.Unlock()
	var errs []error
	for _, s := range sessions {
		if err := s.Close(); err != nil {
			errs = append(errs, fmt.Errorf("session %s: %w", s.ID, err))
		}
	}
	a.mu.Lock()
	closers := a.closers
	a.closers = nil
	a.mu.Unlock()
	for _, f := range slices.Backward(closers) {
		f()
	}
	return errors.Join(errs...)
}
