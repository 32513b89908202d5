// provider:model, the shorthand for well-known endpoints.

package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

type modelsProvider struct {
	name, address string
	keyVariable   string // empty if it needs no key
	backend       string // used if this build has it; else the address speaks /chat/completions
}

func modelsProviders() []modelsProvider {
	return []modelsProvider{
		{"openai", "https://api.openai.com/v1", "OPENAI_API_KEY", "responses"},
		{"anthropic", "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", "anthropic"},
		{"gemini", "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY", ""},
		{"openrouter", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", ""},
		{"groq", "https://api.groq.com/openai/v1", "GROQ_API_KEY", ""},
		{"mistral", "https://api.mistral.ai/v1", "MISTRAL_API_KEY", ""},
		{"deepseek", "https://api.deepseek.com/v1", "DEEPSEEK_API_KEY", ""},
		{"together", "https://api.together.xyz/v1", "TOGETHER_API_KEY", ""},
		{"cerebras", "https://api.cerebras.ai/v1", "CEREBRAS_API_KEY", ""},
		{"fireworks", "https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY", ""},
		{"xai", "https://api.x.ai/v1", "XAI_API_KEY", ""},
		{"ollama", "http://localhost:11434/v1", "", ""},
		{"lmstudio", "http://localhost:1234/v1", "", ""},
		{"llamacpp", "http://localhost:8080/v1", "", ""},
		{"vllm", "http://localhost:8000/v1", "", ""},
		{"claude", "http://localhost", "", "claude"}, // a program, so its address is never called
	}
}

// What follows the colon in Ollama's names: a size, version or quantisation, or one of a few words.
var modelsOllamaTag = pattern(`(?i)^(latest|instruct|text|chat|base|code|cloud|(v|i?q|b?fp?)?\d[^/]*)$`)

// modelsProviderOf returns the provider that model names, or nil. It errs towards nil: taking Ollama's
// mistral:7b for a hosted model would send a private conversation out.
func modelsProviderOf(model string) *modelsProvider {
	prefix, rest, found := strings.Cut(model, ":")
	providers := modelsProviders()
	i := slices.IndexFunc(providers, func(p modelsProvider) bool { return p.name == prefix })
	if !found || i < 0 || rest == "" || modelsOllamaTag().MatchString(rest) {
		return nil
	}
	if prefix == "mistral" && !strings.Contains(rest, "tral") { // Mistral's own are mistral-, codestral-, pixtral-, ...
		return nil
	}
	return &providers[i]
}

func (set *modelsSet) openProvider(name string, own ModelConfig, provider *modelsProvider) (*Model, error) {
	if provider.name == "claude" || slices.ContainsFunc(addons, func(a Addon) bool { return a.Backends[provider.backend] != nil }) {
		own.Backend = cmp.Or(own.Backend, provider.backend)
	}
	if variable := provider.keyVariable; variable != "" && own.APIKey == "" && own.KeyCommand == nil && set.flag(name, "key") == "" {
		if own.APIKey, own.KeyNote = set.agent.Config.Getenv(variable), "The key from "+variable+" was sent."; own.APIKey == "" {
			return nil, fmt.Errorf("set %s; the general key is not sent to %s", variable, provider.name)
		}
	}
	return set.openApart(name, own)
}
