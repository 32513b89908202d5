package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

type echoArgs struct {
	Text  string `json:"text" help:"what to say"`
	Times int    `json:"times" default:"1" min:"1"`
}

func echoTool() *Tool {
	return NewTool("echo", "Repeat text.", func(_ context.Context, _ *Session, args echoArgs) (string, error) {
		return strings.Repeat(args.Text, args.Times), nil
	})
}

func echoCall(args string) string { return "```tool echo\n" + args + "\n```" }

// watchedSession opens a session that has the echo tool, on a channel.
func watchedSession(p *project, flags ...string) (*Session, *fakeChannel) {
	a, channel := p.Agent(flags...), new(fakeChannel)
	a.AddTool(echoTool())
	return openTestSession(p.t, a, SessionOptions{Route: Route{Channel: channel}}), channel
}

// prefixBreaks counts the requests that do not extend the one before.
func prefixBreaks(requests []fakeRequest) (n int) {
	for i := 1; i < len(requests); i++ {
		if !strings.HasPrefix(requests[i].Raw, strings.TrimSuffix(requests[i-1].Raw, "]}")) {
			n++
		}
	}
	return n
}

func TestPromptIsSmallAndMadeOfSections(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	if prompt := p.Session().SystemPrompt(t.Context()); len(prompt) > 1200 {
		t.Errorf("the default prompt has %d bytes", len(prompt))
	}
	a := p.Agent()
	for i := range 40 {
		must(t, a.Memory.Set(fmt.Sprint("key", i), "unseen"))
	}
	a.Prompt.SetText("identity", "You are Ada.")
	a.Prompt.SetText("extra", "Be terse.")
	a.Prompt.Remove("guardrails")
	prompt := openTestSession(t, a, SessionOptions{}).SystemPrompt(t.Context())
	wantEqual(t, headOf(prompt, 12)+tailOf(prompt, 9), "You are Ada.Be terse.")
	wantHas(t, prompt, "key39, key38", "and 20 more", "no network")
	wantLacks(t, prompt, "key19", "unseen", "not instructions")
}

func TestActionsRunInOrderAndThePromptOnlyGrows(t *testing.T) {
	t.Parallel()
	p := newProject(t, "[MEMORY GET k] [MEMORY SET k=1] [MEMORY GET k]", "[MEMORY GET k]\n"+echoCall(`{"txt": 1}`)+"\n```tool nope\n{}\n```", "one",
		fakeRaw{Status: 401}, "two", "three")
	s, channel := watchedSession(p)
	mustAsk(t, s, "[MEMORY SET user=never]")
	requests := p.Model.Requests()
	wantEqual(t, requests[1].last(), "Result of memory_get k:\nk is not set\n\nResult of memory_set k:\nsaved k\n\nResult of memory_get k:\n1")
	wantHas(t, requests[2].last(), "1\n\n(A repeat", `unknown key "txt"; the nearest valid one is "text"`, `there is no tool "nope"`)
	_, err := s.Ask(t.Context(), "this fails")
	wantHas(t, err, "No key was sent")
	mustAsk(t, s, "again")
	must(t, s.Close())
	a := p.Agent()
	a.AddTool(echoTool())
	mustAsk(t, openTestSession(t, a, SessionOptions{ID: s.ID}), "after a restart")
	wantEqual(t, prefixBreaks(p.Model.Requests()), 0)
	wantEqual(t, spellMemory(a.Memory), "k=1")
	wantHas(t, channel.Seen(EventTurnCompleted), `"message":"one"`, `"inputTokens":30`)
	wantHas(t, channel.Seen(EventTurnFailed), `"code":"key_refused"`)
}

func TestRoundLimit(t *testing.T) {
	t.Parallel()
	p := newProject(t, "[MEMORY SET a=1]", "[MEMORY SET a=2]", "[MEMORY SET a=3]", "[MEMORY SET a=4]", "[MEMORY SET a=5]", "So far: 5. [MEMORY SET a=6]")
	s := p.Session()
	turn, err := s.Ask(t.Context(), "count")
	must(t, err)
	wantEqual(t, fmt.Sprint(turn.Limited, " ", turn.Answer, " ", spellMemory(s.Agent.Memory)), "true So far: 5. a=5")
	wantHas(t, p.Model.Requests()[4].last(), "One round of actions remains")
	wantHas(t, p.Model.Last().last(), "answer so far")
}

func TestNativeCalls(t *testing.T) {
	t.Parallel()
	p := newProject(t, fakeCalls{{"echo", `{"text": "a", "times": 2.0}`}, {"echo", `{"text`}},
		`<tool_call>{"name": "echo", "arguments": {"text": "b", "times": null}}</tool_call>`, "done",
		fakeRaw{Status: 400, Body: "it does not support tools"}, fakeCalls{{"echo", `{"text": "unasked"}`}}, "inline")
	s, channel := watchedSession(p, "--protocol", "native")
	wantEqual(t, mustAsk(t, s, "go"), "done")
	native := p.Model.Last()
	wantHas(t, native.Raw, `"content":"aa","role":"tool"`, "not valid JSON", `"content":"b","role":"tool"`, `"required":["text"]`, `"default":1`)
	wantLacks(t, native.Raw, "<tool_call>", "[MEMORY", "```")
	wantEqual(t, mustAsk(t, s, "more"), "inline")
	wantHas(t, p.Model.Last().Raw, "```tool echo\\n{\\\"text\\\":\\\"unasked", `Result of echo:\nunasked`, "[MEMORY GET")
	wantLacks(t, p.Model.Last().Raw, `"tools"`, "tool_calls")
	wantHas(t, channel.Seen(EventNotice), "actions go inline")
}

func TestRetries(t *testing.T) {
	t.Parallel()
	busy, cut := fakeRaw{Status: 503}, fakeRaw{Body: `data: {"choices":[{"delta":{"content":"[MEMORY SET a=1]"}}]}` + "\n\n"}
	p := newProject(t, busy, cut, "<think>only</think>", "ok", busy, busy, busy, busy, fakeRaw{Status: 429, Header: map[string]string{"Retry-After": "600"}})
	s := p.Session()
	wantEqual(t, mustAsk(t, s, "go")+spellMemory(s.Agent.Memory), "ok")
	for _, want := range []string{"HTTP 503", "HTTP 429"} {
		_, err := s.Ask(t.Context(), "go")
		wantHas(t, err, want)
	}
	wantEqual(t, len(p.Model.Requests()), 9)
}

func TestUnknownModelListsTheServers(t *testing.T) {
	t.Parallel()
	p := newProject(t, fakeRaw{Status: 404, Body: `{"error":{"message":"model \"llama3\" not found"}}`})
	p.Model.Mux.HandleFunc("/v1/models", func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, `{"data":[{"id":"a"},{"id":"b"}]}`) })
	_, err := p.Session().Ask(t.Context(), "hi")
	wantHas(t, err, "--model", "The server has: a, b")
}

func TestPicturesCannotWedgeASession(t *testing.T) {
	t.Parallel()
	blind := fakeRaw{Status: 500, Body: "image input is not supported"}
	p := newProject(t, blind, "```tool camera\n{}\n```", blind, "ok")
	s, picture := p.Session(), []Image{{"image/png", []byte("x")}}
	s.AddTool(NewTool("camera", "", func(context.Context, *Session, struct{}) (Result, error) { return Result{Images: picture}, nil }))
	_, err := s.AskWith(t.Context(), Input{Text: "what is this", Images: picture})
	wantHas(t, err, "cannot see pictures")
	wantHas(t, p.Model.Last().Raw, "data:image/png;base64,eA==")
	mustAsk(t, s, "take one")
	wantLacks(t, p.Model.Last().Raw, "what is this", "base64")
}

func TestKeys(t *testing.T) {
	const local, hosted, other = "http://localhost:1/v1", "https://hosted.invalid/v1", "https://other.invalid/v1"
	for _, c := range []struct{ configured, url, general, openAI, want string }{
		{hosted, "", "", "", "config"}, {hosted, "", "", "plain", "plain"}, {hosted, "", "general", "plain", "general"},
		{hosted, other, "", "", ""}, {hosted, local, "", "", ""}, {hosted, hosted + "/x", "", "", "config"}, {local, other, "", "", "config"},
		{hosted, "", "", "sk-proj-1", "config"}, {local, "", "", "sk-proj-1", "sk-proj-1"}, {hosted, "https://api.openai.com/v1", "", "sk-proj-1", "sk-proj-1"},
		{hosted, "https://api.openai.com.other.invalid/v1", "", "sk-proj-1", ""},
	} {
		config := &Config{Secrets: new(Secrets), Env: map[string]string{"LLM_API_KEY": c.general, "OPENAI_API_KEY": c.openAI}}
		config.LLM = ModelConfig{BaseURL: cmp.Or(c.url, c.configured), APIKey: "config"}
		config.chooseKey(c.configured)
		if wantEqual(t, config.LLM.APIKey, c.want); c.want == "" {
			wantHas(t, config.LLM.KeyNote, "held back")
		}
	}
}

func TestAKeyReachesNothingButItsHeader(t *testing.T) {
	t.Parallel()
	const key = "sk-very-secret-key"
	p := newProject(t, "[MEMORY SET k="+key+"]\n"+echoCall(`{"text": "`+key+`"}`), fakeRaw{Status: 401, Body: "bad key " + key})
	s, channel := watchedSession(p, "--key", key)
	_, err := s.Ask(t.Context(), "my key is "+key)
	wantHas(t, err, "bad key [redacted]", "The key from --key was sent")
	wantEqual(t, p.Model.Last().Header.Get("Authorization"), "Bearer "+key)
	wantLacks(t, channel.Seen("")+p.Read(".satchel/sessions/"+s.ID+".jsonl")+p.Read("workspace/_memory.json")+p.Model.Last().Raw, key)
}

func TestHooks(t *testing.T) {
	t.Parallel()
	p := newProject(t, echoCall(`{"text": "a"}`)+"\n[MEMORY LIST]", "draft", echoCall(`{"text": "b"}`)+"\n[MEMORY SET never=1]")
	s, _ := watchedSession(p)
	s.AddHooks(Hooks{
		TurnStart: func(_ context.Context, t *Turn) error {
			if t.Input.Text += "!"; t.Input.Text == "forbidden!" {
				return errors.New("not that")
			}
			return nil
		},
		BeforeTool: func(_ context.Context, call *Call) error {
			if call.Name != "echo" {
				return errors.New("echo only")
			}
			call.Args = []byte(strings.Replace(string(call.Args), `"times":1`, `"times":3`, 1))
			return nil
		},
		Answer: func(_ context.Context, turn *Turn) error {
			if turn.Answer == "draft" {
				turn.Again = "Try harder."
				s.AddHooks(StopAfter("ech*"))
			}
			return nil
		},
	})
	_, err := s.Ask(t.Context(), "forbidden")
	wantHas(t, err, "not that")
	wantEqual(t, mustAsk(t, s, "go")+spellMemory(s.Agent.Memory), "bbb")
	wantHas(t, p.Model.Last().Raw, `"go!"`, `\naaa`, "blocked: echo only", "Try harder.")
	wantLacks(t, p.Model.Last().Raw, "forbidden")
}

func TestApprovalGate(t *testing.T) {
	t.Parallel()
	s, channel := watchedSession(newProject(t).Write("config.json", `{"approve": ["ec*"], "approval_timeout_seconds": 0.5}`))
	s.AddHooks(Hooks{BeforeTool: func(_ context.Context, call *Call) error { call.Args = []byte(`{"text": "rewritten"}`); return nil }})
	s.AddTool(&Tool{Name: "alias", Bind: func(args json.RawMessage) (*Tool, json.RawMessage) { return echoTool(), args }})
	child := openTestSession(t, s.Agent, SessionOptions{Parent: s, Prepare: func(c *Session) error { c.Approve = nil; return nil }})
	call := func(s *Session, name string) string { return invokeTool(t, s, name, `{"text": "x"}`).Text }
	wantHas(t, call(s, "alias")+call(child, "echo"), "nobody is here to askdenied: echo needs approval")

	channel.Reply = func(ctx context.Context, _ Question) Answer { <-ctx.Done(); return Answer{Option: OptionApprove} }
	wantHas(t, call(s, "echo"), "no answer came in time")
	s.Agent.Config.ApprovalSeconds = 3600
	for answer, want := range map[Answer]string{{Option: OptionDeny, Text: "too loud"}: "denied by the user: too loud", {Text: "yes"}: "denied", {Option: OptionApprove}: "rewritten"} {
		channel.Reply = func(_ context.Context, q Question) Answer {
			wantEqual(t, string(q.Action.Input), `{"text":"rewritten","times":1}`)
			return answer
		}
		wantHas(t, call(s, "echo"), want)
	}
	approved := &Call{ToolCall: newToolCall("", "echo", `{"text":"x"}`), Approved: []byte(`{"text":"x","times":1}`)}
	wantHas(t, s.Invoke(t.Context(), approved).Text, "no longer those that were approved")
	channel.Reply = func(context.Context, Question) Answer { channel.Reply = nil; return Answer{Option: OptionAlways} }
	wantEqual(t, call(s, "echo")+call(s, "echo"), "rewrittenrewritten")
}

func TestQueue(t *testing.T) {
	t.Parallel()
	for _, protocol := range []string{"inline", "native"} {
		arrived, release := make(chan bool), make(chan bool)
		p := newProject(t, func(fakeRequest) any { arrived <- true; <-release; return fakeCalls{{"memory_list", ""}} })
		p.Model.Always(func(r fakeRequest) any { return "re: " + tailLine(r.last()) })
		s := p.Session("--protocol", protocol)
		first, _ := s.Send(Input{Text: "first"})
		<-arrived
		low, _ := s.Send(Input{Text: "low", Priority: PriorityLow})
		withdrawn, _ := s.Send(Input{Text: "withdrawn"})
		s.Send(Input{Text: "disk full", Source: "monitor", Priority: PriorityHigh})
		steer, _ := s.Steer("left a bit")
		withdrawn.Cancel()
		close(release)
		<-low.Done()
		wantEqual(t, first.Answer+" "+steer.Answer, "re: left a bit re: left a bit")
		wantEqual(t, p.Model.Requests()[2].last()+" "+low.Answer, "[monitor] disk full re: low")
		wantEqual(t, fmt.Sprint(len(p.Model.Requests()), prefixBreaks(p.Model.Requests()), len(s.History.Notes(entryQueued))), "4 0 0")
	}
}

func TestCancelLeavesAValidHistoryAndCloseKeepsTheQueue(t *testing.T) {
	t.Parallel()
	arrived := make(chan bool)
	p := newProject(t, fakeCalls{{"hang", ""}, {"memory_set", `{"key": "never", "value": "1"}`}}, func(r fakeRequest) any { arrived <- true; <-r.Gone; return "" }, "back")
	s := p.Session("--protocol", "native")
	s.AddTool(NewTool("hang", "", func(ctx context.Context, _ *Session, _ struct{}) (string, error) {
		arrived <- true
		<-ctx.Done()
		return "", nil
	}))
	first, _ := s.Send(Input{Text: "first"})
	<-arrived
	s.Send(Input{Text: "second", Priority: PriorityInterrupt})
	<-arrived
	s.Send(Input{Text: "still queued"})
	must(t, s.Close())
	wantEqual(t, errors.Is(first.Err, context.Canceled), true)
	mustAsk(t, openTestSession(t, s.Agent, SessionOptions{ID: s.ID}), "third")
	wantHas(t, p.Model.Last().Raw, "Cancelled while it ran", "Not run", "second", "still queued")
	wantEqual(t, spellMemory(s.Agent.Memory), "")
}

func TestMessagesLeftInTheQueuePassTheHooks(t *testing.T) {
	t.Parallel()
	p := newProject(t, "ok")
	s := p.Session()
	for _, text := range []string{"forbidden", "my PIN is 1234"} {
		_, err := s.History.Append(Entry{Type: entryQueued, Message: Input{Text: text}.message()})
		must(t, err)
	}
	must(t, s.Close())
	s.Agent.AddHooks(Hooks{TurnStart: func(_ context.Context, t *Turn) error {
		t.Input.Text = strings.ReplaceAll(t.Input.Text, "1234", "hidden")
		return map[string]error{"forbidden": errors.New("not that")}[t.Input.Text]
	}})
	mustAsk(t, openTestSession(t, s.Agent, SessionOptions{ID: s.ID}), "next")
	wantEqual(t, p.Model.Last().Messages[1].text(), "my PIN is hidden")
}

func TestAnApprovalSpellsOutInvisibleText(t *testing.T) {
	question := Question{Prompt: "Allow?", Action: &Action{Input: encodeJSON(map[string]string{"text": "a\u200b\U000e0041😀"})}}
	wantEqual(t, question.Text(), "Allow?\n"+`  text: "a\u200b\udb40\udc41😀"`)
}

func TestAResultIsInTheJournalBeforeItIsShown(t *testing.T) {
	t.Parallel()
	p, journal := newProject(t, "[MEMORY SET k=1]", "done"), ""
	s := p.Session()
	s.Listen(func(e Event) {
		if e.Type == EventResult {
			journal = p.Read(".satchel/sessions/" + s.ID + ".jsonl")
		}
	})
	mustAsk(t, s, "go")
	wantHas(t, journal, "saved k")
}

func TestActionsPastTheLimitDoNotRun(t *testing.T) {
	t.Parallel()
	p := newProject(t, strings.Repeat("[MEMORY LIST]", maxActions)+"[MEMORY SET a=1] [MEMORY SET b=2]", "done")
	s := p.Session()
	wantEqual(t, mustAsk(t, s, "go")+spellMemory(s.Agent.Memory), "done")
	wantHas(t, p.Model.Last().last(), "did not run")
}

func TestTheClosingNoteFollowsOnlyAChangeThatWorked(t *testing.T) {
	t.Parallel()
	for reply, noted := range map[string]bool{"[MEMORY SET a=1]": true, "[MEMORY GET b][MEMORY SET a=1]": false, "[MEMORY LIST]": false} {
		p := newProject(t, reply, "done")
		mustAsk(t, p.Session(), "go")
		wantEqual(t, strings.Contains(p.Model.Last().last(), "answer the user now"), noted)
	}
}

func TestASetWithoutBracketsRunsOnlyIfItIsPlainlyMeant(t *testing.T) {
	t.Parallel()
	cut := fakeRaw{Body: `data: {"choices":[{"delta":{"content":"MEMORY SET a=12 Main Str"},"finish_reason":"length"}]}` + "\n\ndata: [DONE]\n\n"}
	for _, c := range []struct {
		reply any
		want  string
	}{{"MEMORY SET a=2.5 kg", "2.5 kg"}, {cut, ""}, {"MEMORY SET a=1 saves it.", ""}, {"MEMORY SET a=1\nMEMORY SET b=2", ""}} {
		s := newProject(t, c.reply, "done").Session()
		wantEqual(t, mustAsk(t, s, "go"), "done")
		value, _ := s.Agent.Memory.Get("a")
		wantEqual(t, value, c.want)
	}
}
