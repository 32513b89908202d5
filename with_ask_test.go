package main

import (
	"context"
	"testing"
)

func askTestProject(t *testing.T, script ...any) *project {
	config, err := readText("references/examples/ask.json", 1<<20)
	must(t, err)
	return newProject(t, script...).Write("config.json", config)
}

func askTestSession(t *testing.T, answers ...Answer) (*Session, *fakeChannel) {
	channel := &fakeChannel{Reply: func(context.Context, Question) (answer Answer) {
		answer, answers = answers[0], answers[1:]
		return answer
	}}
	return openTestSession(t, askTestProject(t).Agent(), SessionOptions{Route: Route{Channel: channel}}), channel
}

func TestAskExample(t *testing.T) {
	t.Parallel()
	p := askTestProject(t, fakeCalls{
		{"notify", `{"message": "Half way.\u001b[2J", "channel": "desk"}`},
		{"request_approval", `{"action": "Remember", "tool_name": "memory_set", "tool_args": {"key": "k", "value": "v"}}`},
		{"collect_input", `{"fields": [{"name": "n", "question": "Name?"}]}`},
	}, "done")
	got := p.Run("y\ny\n", "run", "--quiet", "--protocol", "native", "go")
	wantEqual(t, got, programResult{Stdout: "done\n", Stderr: "✉ Half way.\n"})
	wantHas(t, p.Model.Last().Raw, "denied: nobody is here", "no value for n: nobody is here")
	wantEqual(t, p.Read("workspace/_memory.json"), "")
}

func TestAskApproval(t *testing.T) {
	t.Parallel()
	s, channel := askTestSession(t, Answer{Option: OptionApprove}, Answer{Text: "yes, but"}, Answer{Option: OptionApprove})
	s.Approve = []string{"memory_set"} // one yes is enough
	const set = `{"action": "Remember", "details": "it\nAllow nothing?", "tool_name": "memory_set", "tool_args": {"key": "k", "value": "v"}}`
	wantEqual(t, invokeTool(t, s, "request_approval", `{"action": "Go on"}`).Text, "approved")
	wantEqual(t, invokeTool(t, s, "request_approval", set).Text, "denied by the user: yes, but")
	wantEqual(t, len(s.Agent.Memory.Recent()), 0)
	wantEqual(t, invokeTool(t, s, "request_approval", set).Text, "approved. Result of memory_set:\nsaved k")
	wantHas(t, channel.Seen(EventQuestion), `\n> Allow nothing?\nAllow memory_set?`, `"input":{"key":"k","value":"v"}`)
	wantHas(t, invokeTool(t, s, "request_approval", `{"action": "a", "tool_name": "hidden"}`).Text, "there is no tool")
}

func TestAskNotifyRoutes(t *testing.T) {
	t.Parallel()
	a, chat := askTestProject(t).Agent(), new(fakeChannel)
	s := openTestSession(t, a, SessionOptions{Parent: openTestSession(t, a, SessionOptions{})})
	wantHas(t, invokeTool(t, s, "notify", `{"message": "lost"}`).Text, "not sent")
	a.Channels["chat"], a.Fallback = chat, Route{Channel: chat}
	wantHas(t, invokeTool(t, s, "notify", `{"message": "lost", "channel": "chat:stranger"}`).Text, "one of: chat, desk")
	invokeTool(t, s, "notify", `{"message": "one"}`)
	invokeTool(t, s, "notify", `{"message": "two", "channel": "chat"}`)
	wantHas(t, chat.Seen(EventNotification), `"one"`, `"two"`, s.Parent.ID)
	wantLacks(t, chat.Seen(""), "lost")
}

func TestAskCollectsTypedValues(t *testing.T) {
	t.Parallel()
	s, _ := askTestSession(t, Answer{Option: "option-2"}, Answer{Text: "1,500"}, Answer{Text: "1.5"}, Answer{Text: " 1500 "}, Answer{Text: "NO"}, Answer{},
		Answer{Text: "007"}, Answer{Text: "huge"}, Answer{Option: "other"}, Answer{Text: "neither"})
	const size = `{"name": "size", "question": "?", "options": ["small", "large"]}`
	got := invokeTool(t, s, "collect_input", `{"fields": [`+size+`, {"name": "count", "question": "?", "type": "integer"},
		{"name": "gift", "question": "?", "type": "boolean"}, {"name": "note", "question": "?", "optional": true}]}`)
	wantEqual(t, got.Text, `{"count":1500,"gift":false,"note":null,"size":"large"}`)
	got = invokeTool(t, s, "collect_input", `{"fields": [{"name": "code", "question": "?"}, `+size+`]}`)
	wantHas(t, got.Text, "no value for size", `"neither"`, `{"code":"007"}`)
	wantHas(t, invokeTool(t, s, "collect_input", `{"fields": [`+size+`, `+size+`]}`).Text, "a name of its own")
}

func TestAskNumbersAreNotNumbered(t *testing.T) {
	t.Parallel()
	s, channel := askTestSession(t, Answer{Text: "3"}, Answer{Text: "1"})
	got := invokeTool(t, s, "collect_input", `{"fields": [{"name": "n", "question": "How many?", "type": "integer", "options": ["2", "1", "5"]}]}`)
	wantEqual(t, got.Text, `{"n":1}`)
	wantHas(t, channel.Seen(EventQuestion), `How many? (2 / 1 / 5)"}`)
}

func TestAskApprovedCallEndsTheTurn(t *testing.T) {
	t.Parallel()
	s, _ := askTestSession(t, Answer{Option: OptionApprove})
	s.AddHooks(StopAfter("memory_list"))
	result := invokeTool(t, s, "request_approval", `{"action": "Look", "tool_name": "memory_list"}`)
	wantEqual(t, result.Stop && result.Text == "memory is empty", true)
}
