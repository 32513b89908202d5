// Falling back: when the agent would give up on a model, the turn goes on with the one that it names.

package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
)

// A modelsDetour is a session's absence from its model. It lasts one turn, so that a passing fault
// does not leave a long conversation with a dearer or weaker model.
type modelsDetour struct {
	tried []*Model // the first is the session's own, the last the one in use
	over  bool
}

func (set *modelsSet) checkFallback(key string, tag modelsTag) error {
	if _, known := set.tags[tag.Fallback]; known || tag.Fallback == "" {
		return nil
	}
	return fmt.Errorf(`"%s.fallback" is %q, which is none of the tags in "models": %q`, key, tag.Fallback, set.names())
}

// fallbackOf lets llm.fallback speak for the starting model, unless --model chose a tag: that may be one that must stay local.
func (set *modelsSet) fallbackOf(name string) string {
	c := set.agent.Config
	tag, tagged := set.tags[name]
	if name == set.llm.Model || name == c.LLM.Model && !tagged {
		return cmp.Or(tag.Fallback, set.llm.Fallback)
	}
	return tag.Fallback
}

func (set *modelsSet) fallbackHooks() Hooks {
	return Hooks{
		ModelError: set.fallBack,
		TurnEnd:    func(t *Turn) { stateOf[modelsDetour](&t.Session.State).over = true },
		// The way back is here, not at the turn's end, so that a summary between turns uses the model that worked.
		TurnStart: func(_ context.Context, t *Turn) error {
			if detour := stateOf[modelsDetour](&t.Session.State); detour.over {
				if n := len(detour.tried); n > 0 && t.Session.Model == detour.tried[n-1] {
					t.Session.Model = detour.tried[0]
				}
				*detour = modelsDetour{}
			}
			return nil
		},
	}
}

func (set *modelsSet) fallBack(_ context.Context, s *Session, failure *Failure) {
	name, detour := set.fallbackOf(set.nameOf(s.Model)), stateOf[modelsDetour](&s.State)
	if failure.Retry || name == "" {
		return
	}
	next, err := set.agent.ModelNamed(name)
	if err != nil {
		s.Root().Notice("The fallback cannot be used: %v", err)
		return
	}
	if detour.tried == nil {
		detour.tried = []*Model{s.Model}
	}
	if !slices.Contains(detour.tried, next) {
		s.Root().Notice("%v\nGoing on with %s for this turn.", failure.Err, name) // nobody reads a subagent's notices
		s.Model, detour.tried = next, append(detour.tried, next)
		failure.Retry, failure.Wait = true, 0
	}
}
