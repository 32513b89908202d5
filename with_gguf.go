// The gguf add-on: --model path/to/model.gguf runs that file with llama-server.
// This file decides what is such a model; with_gguf_server.go runs the server.

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
)

const (
	ggufProgram = "llama-server"
	// Left to itself the server reserves all that the model was trained for, which can take tens of gigabytes.
	ggufContextTokens = 8192
)

type ggufConfig struct {
	Args []string `json:"args"`
}

func init() {
	register(Addon{
		Name: "gguf", Order: -60, // before any add-on that builds on ModelNamed
		Config:   map[string]any{"gguf": ggufConfig{}},
		Backends: map[string]func(*Agent, *Model) (Backend, error){"gguf": ggufOpen},
		Setup:    ggufSetup, Doctor: ggufDoctor,
	})
}

func ggufSetup(a *Agent) (err error) {
	next, llm := a.ModelNamed, a.Config.LLM
	a.ModelNamed = func(name string) (*Model, error) {
		if !ggufIsFile(a.Config, name) {
			return next(name)
		}
		return a.NewModel(ModelConfig{
			Backend: "gguf", BaseURL: "http://" + ggufProgram + "/v1", Model: name,
			Protocol: llm.Protocol, ContextTokens: llm.ContextTokens, Stream: llm.Stream, Params: llm.Params, SilenceSeconds: llm.SilenceSeconds,
		})
	}
	if ggufIsFile(a.Config, llm.Model) {
		a.Model, err = a.ModelNamed(llm.Model)
	}
	return err
}

// ggufIsFile tells a file to be run from the name of a model that a server already has, which often ends in .gguf too.
func ggufIsFile(c *Config, name string) bool {
	if !strings.EqualFold(filepath.Ext(name), ".gguf") || name == c.LLM.Model && c.Flags.Has("url") {
		return false
	}
	if parseAddress(c.LLM.BaseURL).Port() == "11434" { // Ollama, the default, has such names only as REPOSITORY:FILE
		return !strings.Contains(filepath.Base(name), ":")
	}
	var configured string
	c.Section("llm.model", &configured)
	_, err := os.Stat(c.Path(name))
	return strings.HasPrefix(name, ".") || name != configured && (err == nil || name != filepath.Base(name))
}

// ggufOpen checks all that can be checked without starting the server.
func ggufOpen(a *Agent, m *Model) (Backend, error) {
	if a.Workspace == nil {
		return nil, UsageError{errors.New("leave llm.backend out, and give the path of the .gguf file as llm.model")}
	}
	path := a.Config.Path(m.Model)
	program, err := exec.LookPath(ggufProgram)
	if err != nil {
		err = fmt.Errorf("%s needs %s, which is not on PATH; it comes with llama.cpp", m.Model, ggufProgram)
	}
	if err := cmp.Or(ggufCheckFile(path), err, ggufCheckTrust(a, path), ggufCheckTrust(a, program)); err != nil {
		return nil, UsageError{err}
	}
	var config ggufConfig
	a.Config.Section("gguf", &config)
	tokens := strconv.Itoa(cmp.Or(m.ModelConfig.ContextTokens, ggufContextTokens))
	server := ggufServerFor(a, path, append([]string{program, "--model", path, "--ctx-size", tokens, "--alias", m.Model}, config.Args...))
	m.Client.Transport = server
	m.Probe = func(ctx context.Context) (int, bool) {
		if _, err := server.await(ctx); err != nil { // a probe would not wait for the load
			return 0, false
		}
		return m.Window(ctx)
	}
	return NewChatClient(m.Endpoint), nil
}

func ggufCheckFile(path string) error {
	f, err := os.OpenFile(path, readOnly, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if magic, _ := io.ReadAll(io.LimitReader(f, 4)); string(magic) != "GGUF" {
		return fmt.Errorf("%s is not a GGUF file; a failed download, or a Git LFS pointer, may have taken its place", path)
	}
	return nil
}

// ggufCheckTrust is needed since the server is not confined, and a model file holds a template that it runs.
func ggufCheckTrust(a *Agent, path string) error {
	if a.Workspace.Exposed(path) {
		return fmt.Errorf("the model can write %s; move it out of the workspace", path)
	}
	return nil
}

func ggufDoctor(_ context.Context, a *Agent) []Finding {
	if server, ours := a.Model.Client.Transport.(*ggufServer); ours {
		return []Finding{{Topic: "gguf", Text: a.T("runs on a private socket: %s", strings.Join(server.argv, " "))}}
	}
	return nil
}
