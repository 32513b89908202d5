// The core tools: run, the five for memory, and load_skill.

package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
)

type keyArgs struct {
	Key string `json:"key"`
}

func (a *Agent) addCoreTools() error {
	add := func(usage string, tool *Tool) *Tool {
		tool.usage, a.Builtins[tool.Name] = usage, tool
		a.AddTool(tool)
		return tool
	}
	run := add(runRule, NewTool("run", "Run a Python script and get what it prints.", runTool))
	run.Available = func() bool { return a.Runner.Usable() == nil }
	if a.Memory != nil {
		add(setRule, NewTool("memory_set", "Remember a value across sessions.", memorySetTool))
		add(getRule, NewTool("memory_get", "Recall a value.", memoryGetTool))
		add("[MEMORY DEL key]", NewTool("memory_del", "Forget a value.", memoryDeleteTool))
		add("[MEMORY LIST]", NewTool("memory_list", "List the keys.", memoryListTool))
		add("[MEMORY SEARCH words]", NewTool("memory_search", "Search keys and values.", memorySearchTool))
	}
	load := add("[SKILL LOAD name]", NewTool("load_skill", "Read a skill's instructions.", loadSkillTool))
	load.Available = func() bool { return len(a.Skills) > 0 }
	return nil
}

func runTool(ctx context.Context, s *Session, args struct {
	Code string `json:"code"`
}) (Result, error) {
	return s.RunJob(ctx, Job{Code: args.Code})
}

// RunJob runs a job for a tool.
func (s *Session) RunJob(ctx context.Context, job Job) (Result, error) {
	outcome, err := s.Agent.Runner.Run(ctx, job)
	if err != nil && ctx.Err() == nil {
		return Result{Hint: err.Error()}, err
	}
	return Result{Text: outcome.String(), Failed: outcome.ExitCode != 0, Files: outcome.Files, Hint: outcome.Fix}, err
}

func memorySetTool(_ context.Context, s *Session, args struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}) (Result, error) {
	return Result{Text: "saved " + args.Key, Changed: true}, s.Agent.Memory.Set(args.Key, s.Agent.Secrets.Redact(args.Value))
}

func memoryGetTool(_ context.Context, s *Session, args keyArgs) (string, error) {
	if value, found := s.Agent.Memory.Get(args.Key); found {
		return value, nil
	}
	if similar := s.Agent.Memory.Search(args.Key, 3); similar != nil { // models misremember keys; this saves a round
		return "", fmt.Errorf("%s is not set. Similar:\n%s", args.Key, listMemos(similar))
	}
	return "", fmt.Errorf("%s is not set", args.Key)
}

func memoryDeleteTool(_ context.Context, s *Session, args keyArgs) (Result, error) {
	if deleted, err := s.Agent.Memory.Delete(args.Key); deleted > 0 || err != nil {
		return Result{Text: "deleted " + args.Key, Changed: true}, err
	}
	return Result{Text: args.Key + " was not set"}, nil
}

func memoryListTool(_ context.Context, s *Session, _ struct{}) (string, error) {
	if memos := s.Agent.Memory.Recent(); len(memos) > 0 {
		return strings.Join(keysOf(memos), "\n"), nil
	}
	return "memory is empty", nil
}

func memorySearchTool(_ context.Context, s *Session, args struct {
	Query string `json:"query"`
}) (string, error) {
	if found := s.Agent.Memory.Search(args.Query, 5); found != nil {
		return listMemos(found), nil
	}
	return "nothing matches", nil
}

func keysOf(memos []*Memo) (keys []string) {
	for _, memo := range memos {
		keys = append(keys, memo.Key)
	}
	return keys
}

// listMemos gives a line to each memo, with the time of its write.
func listMemos(memos []*Memo) string {
	var lines []string
	for _, memo := range memos {
		lines = append(lines, fmt.Sprintf("%s = %s (%s)", memo.Key, oneLine(memo.Value, 500), memo.At.Local().Format("2006-01-02 15:04")))
	}
	return strings.Join(lines, "\n")
}

func loadSkillTool(_ context.Context, s *Session, args struct {
	Name string `json:"name"`
}) (Result, error) {
	skill, err := s.Skills.Offered().Named(args.Name)
	if err != nil {
		return Result{}, err
	}
	pin := "skill:" + skill.Name
	if slices.ContainsFunc(s.History.Context(), func(n Node) bool { return n.Message.Pin == pin }) {
		return Result{Text: skill.Name + " is already loaded, above."}, nil
	}
	text, err := skill.Load()
	return Result{Text: text, Pin: pin}, err
}
