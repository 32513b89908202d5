package main

import (
	"context"
	"testing"
)

func TestRecallSkills(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write("config.json", `{"tools": ["list_skills"]}`)
	wantEqual(t, invokeTool(t, p.Session(), "list_skills", `{"query": "any"}`).Text, "no skill was found")
	for name, header := range map[string]string{"data": "Clean sales data", "plot": "Draw charts of sales", "private": "Sales\ndisable-model-invocation: true"} {
		p.Write("skills/"+name+".md", "---\ndescription: "+header+"\n---\nbody")
	}
	s := p.Session()
	wantEqual(t, invokeTool(t, s, "list_skills", `{}`).Text, "data: Clean sales data\nplot: Draw charts of sales")
	wantEqual(t, invokeTool(t, s, "list_skills", `{"query": "Sales chart"}`).Text, "plot: Draw charts of sales\ndata: Clean sales data")
	wantEqual(t, invokeTool(t, s, "list_skills", `{"query": "clean"}`).Text, "data: Clean sales data")
}

func TestRecallMemory(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write("config.json", `{"tools": ["memory_recent", "memory_clear"]}`)
	a, channel, asked := p.Agent(), new(fakeChannel), 0
	s := openTestSession(t, a, SessionOptions{Route: Route{Channel: channel}})
	must(t, a.Memory.Set("old", "1"))
	must(t, a.Memory.Set("new", "2"))
	recent := invokeTool(t, s, "memory_recent", `{"limit": 1}`).Text
	wantHas(t, recent, "new = 2")
	wantLacks(t, recent, "old")

	wantEqual(t, invokeTool(t, s, "memory_clear", `{}`).Rejected, true)
	wantHas(t, p.Read("workspace/"+memoryFile), "old")
	channel.Reply = func(context.Context, Question) Answer { asked++; return Answer{Option: OptionApprove} }
	wantHas(t, invokeTool(t, s, "memory_clear", `{}`).Text, "keys deleted: 2")
	wantHas(t, invokeTool(t, s, "memory_clear", `{}`).Text, "keys deleted: 0")
	wantEqual(t, asked, 2)
	wantEqual(t, invokeTool(t, s, "memory_recent", `{}`).Text, "memory is empty")
}

func TestRecallWithoutMemory(t *testing.T) {
	t.Parallel()
	s := newProject(t).Write("config.json", `{"tools": ["memory_recent"], "memory": {"enabled": false}}`).Session()
	wantHas(t, invokeTool(t, s, "memory_recent", `{}`).Text, "there is no tool")
}
