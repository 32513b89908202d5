// Asking a server about itself: which models it has, and how many tokens of context.

package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"
)

// probeTimeout is long for a look-up, and short enough not to be felt when a server ignores it.
const probeTimeout = 2 * time.Second

// A ListedModel is an entry of /models. Each server has its own name for the context size.
type ListedModel struct {
	ID          string
	VLLM        int `json:"max_model_len"`
	OpenRouter  int `json:"context_length"`
	Groq        int `json:"context_window"`
	Mistral     int `json:"max_context_length"`
	InputTokens int `json:"max_input_tokens"`
}

// Models returns the server's list.
func (e *Endpoint) Models(ctx context.Context) ([]ListedModel, error) {
	var list struct{ Data []ListedModel }
	err := e.probe(ctx, e.URL.Path+"/models", &list)
	return list.Data, err
}

func (e *Endpoint) probe(ctx context.Context, path string, answer any) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return e.Query(ctx, path, answer)
}

func (e *Endpoint) offerModels(ctx context.Context) string {
	models, _ := e.Models(ctx)
	var names []string
	for _, model := range models {
		names = append(names, model.ID)
	}
	if names == nil {
		return fmt.Sprintf("\nThe server lists no models. Install %q there, or choose another with --model.", e.Model)
	}
	return "\nChoose one with --model. The server has: " + oneLine(strings.Join(names, ", "), 1500)
}

// Window returns the context size in force, or 0, and whether the server is Ollama, which cuts
// long prompts silently. Answers are judged by their fields: LM Studio says 200 to any path.
func (e *Endpoint) Window(ctx context.Context) (tokens int, ollama bool) {
	root, local := strings.CutSuffix(e.URL.Path, "/v1")
	if local {
		if tokens = e.llamaWindow(ctx, root); tokens > 0 {
			return tokens, false
		}
		if tokens, ollama = e.ollamaWindow(ctx, root); ollama {
			return tokens, true
		}
		if tokens = e.studioWindow(ctx, root); tokens > 0 {
			return tokens, false
		}
	}
	models, _ := e.Models(ctx)
	for _, m := range models {
		if m.ID == e.Model {
			return cmp.Or(m.VLLM, m.OpenRouter, m.Groq, m.Mistral, m.InputTokens), false
		}
	}
	return 0, false
}

func (e *Endpoint) llamaWindow(ctx context.Context, root string) int {
	var props struct {
		Settings struct {
			Tokens int `json:"n_ctx"`
		} `json:"default_generation_settings"`
	}
	e.probe(ctx, root+"/props", &props)
	return props.Settings.Tokens
}

// ollamaWindow loads the model if it must: only a loaded model's real window is reported.
func (e *Endpoint) ollamaWindow(ctx context.Context, root string) (tokens int, ollama bool) {
	for attempt := range 2 {
		var running struct {
			Models []struct {
				Name   string
				Tokens int `json:"context_length"`
			}
		}
		if e.probe(ctx, root+"/api/ps", &running); running.Models == nil {
			return 0, false
		}
		for _, m := range running.Models {
			if strings.EqualFold(m.Name, e.Model) || strings.EqualFold(m.Name, e.Model+":latest") {
				return m.Tokens, true
			}
		}
		if attempt == 0 {
			e.Query(ctx, root+"/api/generate", new(any), encodeJSON(map[string]string{"model": e.Model}))
		}
	}
	return 0, true
}

func (e *Endpoint) studioWindow(ctx context.Context, root string) int {
	var list struct {
		Models []struct {
			Key    string
			Loaded []struct {
				ID     string
				Config struct {
					Tokens int `json:"context_length"`
				}
			} `json:"loaded_instances"`
		}
	}
	e.probe(ctx, root+"/api/v1/models", &list)
	for _, m := range list.Models {
		for _, instance := range m.Loaded {
			if m.Key == e.Model || instance.ID == e.Model {
				return instance.Config.Tokens
			}
		}
	}
	return 0
}
