// What `satchel mcp` offers. A client is trusted no more than the model: its calls pass the same hooks and approval.

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"sync"
)

type mcpOffer struct {
	agent *Agent
	tools []*Tool // ask comes first

	mu       sync.Mutex
	sessions map[string]*Session // by the client's name for each; "" is the one for direct calls
}

type mcpAskArgs struct {
	Message string `json:"message" help:"the task or question"`
	Session string `json:"session,omitempty" help:"a name of your choice, in letters, digits and dashes; calls that share one continue a conversation"`
}

func mcpNewOffer(a *Agent) *mcpOffer {
	o := &mcpOffer{agent: a, sessions: map[string]*Session{}}
	// Only its name and schema are used: see call.
	o.tools = append(o.tools, NewTool[mcpAskArgs, string]("ask", "Give a task to the satchel agent, which has its own model, workspace, skills and memory, and get its answer.", nil))
	for _, tool := range a.Tools {
		if matchesAny([]string{"run", "memory_*"}, tool.Name) && a.Builtins[tool.Name] != nil && (tool.Available == nil || tool.Available()) {
			o.tools = append(o.tools, tool)
		}
	}
	a.AddHooks(Hooks{Event: func(_ *Session, e Event) {
		if e.Type == EventNotice {
			a.Warn("%s", e.Data.Message)
		}
	}})
	return o
}

func (o *mcpOffer) list() (list []mcpObject) {
	for _, tool := range o.tools {
		readOnly := slices.Contains([]string{"memory_get", "memory_list", "memory_search", "memory_recent"}, tool.Name)
		list = append(list, mcpObject{"name": tool.Name, "description": tool.Description, "inputSchema": tool.Schema, "annotations": mcpObject{"readOnlyHint": readOnly}})
	}
	return list
}

func (o *mcpOffer) call(ctx context.Context, call ToolCall, watch func(Event)) (Result, error) {
	switch i := slices.IndexFunc(o.tools, func(t *Tool) bool { return t.Name == call.Name }); {
	case i < 0:
		return Result{}, &mcpError{Code: mcpCodeParams, Message: fmt.Sprintf("there is no tool %q", oneLine(call.Name, 80))}
	case i == 0:
		return o.ask(ctx, call.Args, watch)
	}
	s, err := o.session(ctx, "", SessionOptions{Store: new(MemorySessions)})
	if err != nil {
		return Result{}, err
	}
	if call.Name == "run" {
		defer o.agent.Runner.Warm() // a client that has run code will run more
	}
	return s.Invoke(ctx, &Call{ToolCall: call}), nil
}

func (o *mcpOffer) ask(ctx context.Context, given json.RawMessage, watch func(Event)) (Result, error) {
	var args mcpAskArgs
	given, err := o.tools[0].CheckArgs(given)
	if err != nil {
		return Result{}, err
	}
	json.Unmarshal(given, &args) // its types were just checked
	// The prefix keeps a client out of the conversations that people had.
	var s *Session
	if args.Session != "" {
		s, err = o.session(ctx, args.Session, SessionOptions{ID: "mcp+" + args.Session})
	} else if s, err = o.agent.Open(ctx, SessionOptions{ID: "mcp+" + NewSessionID(), Unattended: true}); err == nil {
		defer s.Close()
	}
	if err != nil {
		return Result{}, err
	}
	defer s.Listen(watch)()
	turn, err := s.Ask(ctx, args.Message)
	if turn.Limited {
		return Result{Text: joinParagraphs(turn.Answer, "(The agent stopped at its limit of rounds, so this is only its answer so far.)")}, err
	}
	return Result{Text: turn.Answer}, err
}

func (o *mcpOffer) session(ctx context.Context, name string, options SessionOptions) (s *Session, err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if options.Unattended = true; o.sessions[name] == nil {
		if o.sessions[name], err = o.agent.Open(ctx, options); err != nil {
			delete(o.sessions, name)
		}
	}
	return o.sessions[name], err
}
