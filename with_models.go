// The models add-on: tags for models, /model, and falling back to another model when one fails.

package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
)

func init() {
	register(Addon{
		Name: "models", Order: -50, // the model is chosen before other add-ons look at it
		Config: map[string]any{"models": map[string]modelsTag{}, "llm.fallback": ""},
		Setup:  modelsSetup, Doctor: modelsDoctor,
	})
}

// A modelsTag is an entry of "models".
type modelsTag struct {
	ModelConfig
	Fallback string `json:"fallback"`
}

// A modelsSet resolves names. It keeps each model, and so all that has been learned about its server.
type modelsSet struct {
	agent *Agent
	llm   modelsTag // as the file has it; Config.LLM has the flags applied
	tags  map[string]modelsTag
	plain func(name string) (*Model, error) // what a name means without this add-on

	mu     sync.Mutex
	opened map[string]*Model
}

func modelsSetup(a *Agent) (err error) {
	set, start := stateOf[modelsSet](&a.State), a.Config.LLM.Model
	set.agent, set.plain, set.opened = a, a.ModelNamed, map[string]*Model{}
	if err := set.readConfig(); err != nil {
		return UsageError{fmt.Errorf("%s: %w", a.Config.File, err)}
	}
	if _, tagged := set.tags[start]; !tagged && modelsProviderOf(start) == nil {
		set.opened[start] = a.Model
	}
	a.ModelNamed = set.named
	a.Slash = append(a.Slash, SlashCommand{Name: "model", Args: "[NAME]", Help: "list the models, or switch to one", Run: set.slash})
	if len(set.tags) > 0 {
		a.AddHooks(set.fallbackHooks())
	}
	a.Model, err = set.named(start)
	return err
}

func (set *modelsSet) readConfig() error {
	c := set.agent.Config
	c.Section("llm", &set.llm)
	c.Section("models", &set.tags)
	for _, name := range set.names() {
		tag := set.tags[name]
		c.Secrets.Add(tag.APIKey)
		c.Secrets.AddHeaders(tag.Headers)
		if tag.Model == "" {
			return fmt.Errorf(`"models.%s" needs a "model": the server's name for it, or provider:model`, name)
		} else if err := set.checkFallback("models."+name, tag); err != nil {
			return err
		}
	}
	return set.checkFallback("llm", set.llm)
}

func (set *modelsSet) names() []string { return slices.Sorted(maps.Keys(set.tags)) }

// named is Agent.ModelNamed.
func (set *modelsSet) named(name string) (*Model, error) {
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.opened[name] == nil {
		model, err := set.open(name)
		if err != nil {
			return nil, UsageError{fmt.Errorf("model %q: %s", name, set.agent.Secrets.Redact(err.Error()))}
		}
		set.opened[name] = model
	}
	return set.opened[name], nil
}

// nameOf returns the name that a model was opened under, or else the server's name for it.
func (set *modelsSet) nameOf(model *Model) string {
	set.mu.Lock()
	defer set.mu.Unlock()
	for name, opened := range set.opened {
		if opened == model {
			return name
		}
	}
	return model.Model
}

func (set *modelsSet) open(name string) (*Model, error) {
	tag, tagged := set.tags[name]
	own := tag.ModelConfig
	if !tagged && name == set.llm.Model { // the llm section describes this very model
		own = ModelConfig{Params: set.llm.Params, ContextTokens: set.llm.ContextTokens, Stream: set.llm.Stream, SilenceSeconds: set.llm.SilenceSeconds}
	}
	own.Model = cmp.Or(own.Model, name)
	var provider *modelsProvider
	if own.BaseURL == "" {
		if provider = modelsProviderOf(own.Model); provider != nil {
			own.BaseURL, own.Model = provider.address, strings.TrimPrefix(own.Model, provider.name+":")
		}
	}
	apart := own.BaseURL != "" && cmp.Or(set.flag(name, "url"), own.BaseURL) == own.BaseURL
	switch {
	case apart && provider != nil:
		return set.openProvider(name, own, provider)
	case apart:
		return set.openApart(name, own)
	case tagged:
		return set.openBeside(name, own)
	}
	return set.plain(name)
}

// flag returns a flag's value if the name is that of the starting model, the only one that flags speak of.
func (set *modelsSet) flag(name, flag string) string {
	if c := set.agent.Config; name == c.LLM.Model {
		return c.Flags.Get(flag)
	}
	return ""
}

// openApart opens a model that has an endpoint of its own, to which nothing secret of the llm section goes.
func (set *modelsSet) openApart(name string, own ModelConfig) (*Model, error) {
	llm := &set.agent.Config.LLM
	own.Protocol = cmp.Or(set.flag(name, "protocol"), own.Protocol, llm.Protocol)
	own.CAFile = cmp.Or(own.CAFile, llm.CAFile)
	if key := set.flag(name, "key"); key != "" {
		own.APIKey, own.KeyCommand, own.KeyNote = key, nil, "The key from --key was sent."
		llm.APIKey, llm.KeyNote = "", fmt.Sprintf("No key was sent: --key is for the model %q.", name)
	} else if own.APIKey == "" {
		own.KeyNote = fmt.Sprintf("No key was sent: the general key does not go to the model %q. Give it an api_key in \"models\".", name)
	}
	own.APIKey, own.KeyNote = strings.TrimSpace(own.APIKey), cmp.Or(own.KeyNote, "The key from models."+name+".api_key was sent.")
	return set.agent.NewModel(own)
}

// openBeside opens a tag at the llm section's endpoint, or at --url: what the tag sets replaces what that section does.
func (set *modelsSet) openBeside(name string, own ModelConfig) (*Model, error) {
	base, err := set.plain(own.Model)
	if err != nil {
		return nil, err
	}
	config := base.ModelConfig
	if home := cmp.Or(own.BaseURL, set.llm.BaseURL); home != "" && !sameOrigin(parseAddress(home), base.URL) {
		own.APIKey, own.KeyCommand, own.Headers = "", nil, nil
		config.KeyNote += fmt.Sprintf(" Any key or headers of models.%s were held back: they are for %s.", name, parseAddress(home).Host)
	} else if set.flag(name, "key") != "" {
		own.APIKey, own.KeyCommand = "", nil
	} else if own.APIKey != "" {
		config.KeyCommand, config.KeyNote = nil, "The key from models."+name+".api_key was sent."
	}
	own.BaseURL, own.Model, own.Protocol = "", "", cmp.Or(set.flag(name, "protocol"), own.Protocol)
	own.Params, own.Headers = modelsMerge(config.Params, own.Params), modelsMerge(config.Headers, own.Headers)
	for i, from := 0, reflect.ValueOf(own); i < from.NumField(); i++ {
		if !from.Field(i).IsZero() {
			reflect.ValueOf(&config).Elem().Field(i).Set(from.Field(i))
		}
	}
	return set.agent.NewModel(config)
}

func modelsMerge[V any](under, over map[string]V) map[string]V {
	merged := map[string]V{}
	maps.Copy(merged, under)
	maps.Copy(merged, over)
	return merged
}

func (set *modelsSet) slash(_ context.Context, c *Console, name string) error {
	s := c.Session
	if name != "" {
		model, err := set.agent.ModelNamed(name)
		if err != nil {
			return err
		}
		s.Between(func() error {
			s.Model, *stateOf[modelsDetour](&s.State) = model, modelsDetour{}
			set.agent.Model = model // for a session that the user changes to
			return nil
		})
	}
	c.Say("Model: %s at %s", s.Model.Model, s.Model.Address())
	if name == "" {
		for _, tag := range set.names() {
			c.Say("  %s: %s", tag, set.tags[tag].Model)
		}
		c.Say("Switch with /model NAME: a tag from \"models\", provider:model, or a name that the server knows.")
	}
	return nil
}

func modelsDoctor(_ context.Context, a *Agent) (findings []Finding) {
	set := stateOf[modelsSet](&a.State)
	for _, name := range set.names() {
		if model, err := set.named(name); err != nil {
			findings = append(findings, Finding{Topic: "models", Text: err.Error(), Fix: a.T("correct models.%s", name)})
		} else {
			text := a.T("%s is %s at %s", name, model.Model, model.Address())
			findings = append(findings, Finding{Topic: "models", Text: text, Addresses: []string{model.Address()}})
		}
	}
	return findings
}
