// --verbose: each request to the model is shown to the operator, summaries included.

package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
)

// An editorVerbose shows a request and passes it on. Of one that extends the last, it shows only what is new.
type editorVerbose struct {
	Backend
	agent *Agent
	model *Model

	mu   sync.Mutex
	last Request
}

func editorShowRequests(a *Agent) {
	var mu sync.Mutex
	watch := func(model *Model) {
		mu.Lock()
		defer mu.Unlock()
		if _, watched := model.Backend.(*editorVerbose); !watched {
			model.Backend = &editorVerbose{Backend: model.Backend, agent: a, model: model}
		}
	}
	watch(a.Model)
	named := a.ModelNamed
	a.ModelNamed = func(name string) (*Model, error) {
		model, err := named(name)
		if err == nil {
			watch(model)
		}
		return model, err
	}
}

func (v *editorVerbose) Complete(ctx context.Context, request *Request, stream func(Delta)) (*Reply, error) {
	v.mu.Lock()
	v.agent.Warn("%s", v.describe(request))
	v.last = *request
	v.mu.Unlock()
	return v.Backend.Complete(ctx, request, stream)
}

func (v *editorVerbose) describe(request *Request) string {
	params := map[string]any{}
	maps.Copy(params, v.model.Params)
	maps.Copy(params, request.Params)
	lines := []string{v.agent.T("── request to %s at %s, parameters %s", v.model.Model, v.model.Address(), encodeJSON(params))}
	same := 0
	if request.System == v.last.System && slices.Equal(encodeJSON(request.Tools), encodeJSON(v.last.Tools)) {
		same = sharedPrefix(v.last.Messages, request.Messages)
	}
	if same > 0 {
		lines = append(lines, v.agent.T("(as before, up to message %d)", same))
	} else {
		lines = append(lines, "[system] "+request.System)
		for _, tool := range request.Tools {
			lines = append(lines, fmt.Sprintf("[tool spec] %s", encodeJSON(tool)))
		}
	}
	for _, m := range request.Messages[same:] {
		text := m.Text + strings.Repeat("\n(picture)", len(m.Images))
		for _, call := range m.Calls {
			text += fmt.Sprintf("\n(call %s %s)", call.Name, call.Args)
		}
		lines = append(lines, "["+m.Role+"] "+text)
	}
	return strings.Join(append(lines, "──"), "\n")
}
