// A model: an endpoint, the back end that speaks to it, and what has been learned about it.

package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"sync"
	"time"
)

// A Model is shared by sessions, and safe for concurrent use.
type Model struct {
	*Endpoint
	Backend Backend
	// Probe asks the server for its context size. It is nil where the back end has no way to.
	Probe func(context.Context) (tokens int, ollama bool)

	mu      sync.Mutex
	learned learned
	probed  chan struct{} // closed when the probe has ended; nil before it starts
}

type learned struct {
	window  int     // in tokens; 0 if unknown
	guessed bool    // the window is only known to be smaller than a request that failed
	ollama  bool    // it cuts long prompts silently
	advised bool    // the user has been told how to raise Ollama's window
	scale   float64 // the server's tokens for each estimated one
	native  bool
	blind   bool // it refuses pictures
}

// NewModel prepares a model. It makes no request.
func (a *Agent) NewModel(config ModelConfig) (*Model, error) {
	for _, path := range []*string{&config.CAFile, &config.ClientCert, &config.ClientKey} {
		if *path != "" {
			*path = a.Config.Path(*path)
		}
	}
	endpoint, err := NewEndpoint(config, a.Secrets)
	if err != nil {
		return nil, UsageError{err}
	}
	a.OnClose(endpoint.Client.CloseIdleConnections)
	if len(config.KeyCommand) > 0 {
		endpoint.Key, endpoint.KeyNote = a.keyFromCommand(config.KeyCommand), "The key from key_command was sent."
	}
	m := &Model{Endpoint: endpoint, learned: learned{window: config.ContextTokens, scale: 1, native: config.Protocol == "native"}}
	if config.Backend == "" {
		m.Backend, m.Probe = NewChatClient(endpoint), endpoint.Window
		return m, nil
	}
	for _, addon := range addons {
		if open := addon.Backends[config.Backend]; open != nil {
			m.Backend, err = open(a, m)
			return m, err
		}
	}
	return nil, UsageError{fmt.Errorf("there is no back end %q in this build; correct llm.backend", config.Backend)}
}

func (a *Agent) modelAtSameEndpoint(name string) (*Model, error) {
	config := a.Config.LLM
	config.Model = name
	return a.NewModel(config)
}

// keyFromCommand runs the command when a key is first needed, and again when that key is refused.
func (a *Agent) keyFromCommand(argv []string) func(context.Context, string) (string, error) {
	var mu sync.Mutex
	var key string
	return func(ctx context.Context, refused string) (string, error) {
		mu.Lock()
		defer mu.Unlock()
		if key != "" && key != refused {
			return key, nil
		}
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		child := a.Workspace.NewChild(ctx, argv, os.Environ()) // cloud logins depend on variables that we cannot list
		out, err := child.Output()
		if key = strings.TrimSpace(string(out)); err != nil || key == "" {
			key = ""
			return "", &LLMError{Cause: CauseKey, Message: fmt.Sprintf("key_command %s gave no key: %v", argv[0], cmp.Or(err, io.EOF))}
		}
		a.Secrets.Add(key)
		return key, nil
	}
}

func (m *Model) facts() learned {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.learned
}

func (m *Model) learn(change func(*learned)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.learned)
}

// Native reports whether calls are made through the server's own tool calling.
func (m *Model) Native() bool { return m.facts().native }

// ContextTokens returns the context size, or 0. The first call asks the server, unless the config states it.
func (m *Model) ContextTokens(ctx context.Context) int {
	select {
	case <-m.startProbe(ctx):
	case <-ctx.Done():
	}
	return m.facts().window
}

func (m *Model) startProbe(ctx context.Context) <-chan struct{} {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.probed != nil {
		return m.probed
	}
	done := make(chan struct{})
	if m.probed = done; m.Probe == nil || m.ModelConfig.ContextTokens > 0 {
		close(done)
		return done
	}
	go func() {
		defer close(done)
		tokens, ollama := m.Probe(ctx)
		m.learn(func(l *learned) {
			if l.ollama = ollama; tokens > 0 {
				l.window, l.guessed = tokens, false
			} else if ctx.Err() != nil || !m.reached.Load() {
				m.probed = nil // the server had no chance to say
			}
		})
	}()
	return done
}

// tokens returns how many estimated tokens make up a share of the window, or the fallback if that is unknown.
func (l learned) tokens(share float64, fallback int) int {
	if l.window == 0 {
		return fallback
	}
	return int(float64(l.window) * share / l.scale)
}

// room is the estimated size that a request may have, leaving some for the reply.
func (l learned) room() int { return l.tokens(max(0.8, 1-8192/float64(l.window+1)), math.MaxInt) }
