// One suite for every Backend. Each has a file of mocks in tests/mocks,
// which says the same things in its own wire format:
//
//	text         reasoning "Let me think.", then "Hello, " and "wörld."; 120 tokens in, 100 of them cached, and 7 out
//	calls        reasoning that holds SIGNED, "On it.", call_1 memory_set a=1 and call_2 memory_list
//	whole        the same as one body
//	cut          a call that the length limit ends
//	midway       "Hello, ", then a passing failure
//	overflow     a refusal that states a context of 200000 tokens
//	key, busy    refusals of the key, and for now
//	temperature  a refusal of that parameter
//	llama-server three tokens, as that server really sent them (add-ons only)

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// A backendWire is a back end under test.
type backendWire struct {
	Name   string // its llm.backend, and its file of mocks
	Path   string // below the base URL
	Inline bool   // it has no native calls and no parameters
	// Config returns further keys for config.json, each after a comma.
	Config func(p *project, url string) string
}

// backendMock is a project whose model plays the named mocks. A name may end in one of these:
//
//	:action  the text is [MEMORY SET a=1]
//	:broken  the stream ends after "Hello, "
//	:silent  the stream stalls there
func backendMock(t testing.TB, wire backendWire, llm string, names ...string) *project {
	p := newProject(t)
	mocks, err := readText("tests/mocks/"+wire.Name+".txt", 1<<20)
	must(t, err)
	for _, name := range names {
		p.Model.Add(name)
	}
	p.Model.Mux.HandleFunc("POST /mock/v1"+wire.Path, func(w http.ResponseWriter, r *http.Request) {
		sent, err := io.ReadAll(r.Body)
		if err != nil {
			return // the client gave up
		}
		name, _ := p.Model.next(fakeRequest{Raw: string(sent), Header: r.Header}).(string)
		reply := backendReply(mocks, name)
		if reply.Status == 0 || !json.Valid(sent) {
			t.Errorf("no mock %q for the request %s", name, sent)
		}
		reply.Body = strings.ReplaceAll(reply.Body, "SESSION", fmt.Sprint("session-", len(p.Model.Requests())))
		if writeFakeReply(w, reply); strings.HasSuffix(name, ":silent") {
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}
	})
	url, more := strings.TrimSuffix(p.Model.URL, "/v1")+"/mock/v1", ""
	if wire.Config != nil {
		more = wire.Config(p, url+wire.Path)
	}
	return p.Write("config.json", fmt.Sprintf(`{"llm": {"backend": %q, "base_url": %q, "model": "m", "api_key": "sk-test-0123456789"%s},
		"runner": {"python": "none"}%s}`, strings.TrimPrefix(wire.Name, "chat"), url, llm, more))
}

func backendReply(mocks, name string) (reply fakeRaw) {
	name, change, _ := strings.Cut(name, ":")
	_, part, _ := strings.Cut(mocks, "\n== "+name+" ")
	part, _, _ = strings.Cut(part, "\n== ")
	status, body, _ := strings.Cut(part, "\n")
	if change == "action" {
		body = strings.NewReplacer("Hello, ", "[MEMORY ", "wörld.", "SET a=1]").Replace(body)
	} else if change != "" {
		body = body[:strings.LastIndexByte(body[:strings.Index(body, "wörld.")], '\n')+1]
	}
	reply.Status, _ = strconv.Atoi(status)
	return fakeRaw{Status: reply.Status, Body: body}
}

// backendComplete makes one attempt, and returns what was streamed as well.
func backendComplete(t *testing.T, m *Model, images ...Image) (reply *Reply, streamed Delta, err error) {
	request := &Request{System: "Be brief.", Messages: []*Message{{Role: RoleUser, Text: "Say <hi>.", Images: images}}}
	reply, err = m.Backend.Complete(t.Context(), request, func(d Delta) {
		streamed = Delta{streamed.Text + d.Text, streamed.Reasoning + d.Reasoning, streamed.Notice + d.Notice}
	})
	return reply, streamed, err
}

// benchBackend times one turn of many rounds. Every request carries the whole history, so no client can be linear.
func benchBackend(b *testing.B, wire backendWire) {
	benchSizes(b, 100, func(b *testing.B, n int) {
		for b.Loop() {
			p := backendMock(b, wire, "", append(slices.Repeat([]string{"text:action"}, n), "text")...)
			wantHas(b, p.Run("", "--max-rounds", "9999", "run", "go").Stdout, "Hello, wörld.")
		}
	})
}

func BenchmarkChatRounds(b *testing.B) {
	benchBackend(b, backendWire{Name: "chat", Path: "/chat/completions"})
}

func TestBackendChat(t *testing.T) {
	testBackend(t, backendWire{Name: "chat", Path: "/chat/completions"})
}

// testBackend runs the suite.
func testBackend(t *testing.T, wire backendWire) {
	t.Parallel()
	checks := map[string]func(*testing.T, backendWire){
		"reply": backendReplies, "inline": backendActsInline, "failures": backendClassifies, "stalls": backendGivesUp,
	}
	if !wire.Inline {
		checks["calls"], checks["cut"], checks["parameters"] = backendCalls, backendHoldsCutCall, backendDropsParameter
	}
	if wire.Name != "chat" {
		checks["manual"] = backendMatchesManual
	}
	if wire.Name != "chat" && !wire.Inline {
		checks["llama-server"] = backendReadsLlamaServer
	}
	for name, check := range checks {
		t.Run(name, func(t *testing.T) { t.Parallel(); check(t, wire) })
	}
}

func backendReplies(t *testing.T, wire backendWire) {
	p := backendMock(t, wire, "", "text")
	reply, streamed, err := backendComplete(t, p.Agent().Model, Image{"image/png", []byte("picture")})
	must(t, err)
	wantEqual(t, streamed, Delta{Text: "Hello, wörld.", Reasoning: "Let me think."})
	wantEqual(t, Delta{Text: reply.Text, Reasoning: reply.Reasoning}, streamed)
	wantEqual(t, reply.Usage, Usage{Input: 120, Output: 7, Cached: 100})
	wantEqual(t, reply.Cut, false)
	wantHas(t, p.Model.Last().Raw, `"m"`, "Be brief.", "Say <hi>.", "image/png", "cGljdHVyZQ==")
	wantEqual(t, strings.Contains(fmt.Sprint(p.Model.Last().Header), "sk-test-0123456789"), !wire.Inline)
}

func backendActsInline(t *testing.T, wire backendWire) {
	p := backendMock(t, wire, "", "text:action", "busy", "text")
	wantEqual(t, mustAsk(t, p.Session(), "Remember a."), "Hello, wörld.")
	wantHas(t, p.Read("workspace/_memory.json"), `"a": "1"`)
	wantHas(t, p.Model.Last().Raw, "Remember a.", "[MEMORY SET a=1]", "saved a")
	wantLacks(t, p.Model.Last().Raw, "Let me think.", "SIGNED", `"tools"`)
}

func backendClassifies(t *testing.T, wire backendWire) {
	for name, want := range map[string]LLMError{
		"overflow": {Cause: CauseOverflow, Window: 200000}, "key": {Cause: CauseKey},
		"busy": {Cause: CauseBusy}, "midway": {Cause: CauseBusy}, "text:broken": {Cause: CauseBusy},
	} {
		_, _, err := backendComplete(t, backendMock(t, wire, "", name).Agent().Model)
		if got := new(LLMError); !errors.As(err, &got) || got.Cause != want.Cause || got.Window != want.Window {
			t.Errorf("%s: got %#v, want %#v", name, err, want)
		}
		wantLacks(t, fmt.Sprintf("%#v", err), "sk-test-0123456789")
	}
}

func backendGivesUp(t *testing.T, wire backendWire) {
	p := backendMock(t, wire, "", "text:silent", "text")
	s := p.Session()
	stop := s.Listen(func(e Event) {
		if e.Type == EventText { // which also shows that text is passed on before the reply ends
			s.Cancel()
		}
	})
	_, err := s.Ask(t.Context(), "First.")
	wantEqual(t, errors.Is(err, context.Canceled), true)
	stop()
	wantEqual(t, mustAsk(t, s, "Second."), "Hello, wörld.")
	wantHas(t, p.Model.Last().Raw, "First.", "Second.")

	_, _, err = backendComplete(t, backendMock(t, wire, `, "silence_seconds": 0.05`, "text:silent").Agent().Model)
	wantHas(t, err, "llm.silence_seconds")
}

func backendCalls(t *testing.T, wire backendWire) {
	for _, form := range []string{"calls", "whole"} {
		p := backendMock(t, wire, `, "protocol": "native"`, form, "text", "text", "text")
		s := openTestSession(t, p.Agent(), SessionOptions{ID: "kept"})
		turn, err := s.Ask(t.Context(), "Remember a.")
		must(t, err)
		wantEqual(t, turn.Usage, Usage{Input: 240, Output: 14, Cached: 200})
		wantHas(t, p.Read("workspace/_memory.json"), `"a": "1"`)
		wantHas(t, p.Model.Last().Raw, "Search keys and values.", "On it.", "SIGNED", "saved a")
		wantEqual(t, strings.Count(p.Model.Last().Raw, `"call_1"`)+strings.Count(p.Model.Last().Raw, `"call_2"`), 4)

		must(t, s.Close())
		s = openTestSession(t, s.Agent, SessionOptions{ID: "kept"})
		mustAsk(t, s, "After a restart.")
		wantHas(t, p.Model.Last().Raw, "SIGNED")

		other := s.Agent.Config.LLM
		other.Model = "another"
		s.Model, err = s.Agent.NewModel(other)
		must(t, err)
		mustAsk(t, s, "To another model.")
		wantHas(t, p.Model.Last().Raw, "On it.", "saved a")
		wantLacks(t, p.Model.Last().Raw, "SIGNED")
	}
}

func backendHoldsCutCall(t *testing.T, wire backendWire) {
	reply, _, err := backendComplete(t, backendMock(t, wire, "", "cut").Agent().Model)
	must(t, err)
	wantEqual(t, reply.Cut, true)
	wantHas(t, reply.Calls[0].Problem, "cut off")
}

func backendDropsParameter(t *testing.T, wire backendWire) {
	p := backendMock(t, wire, `, "params": {"temperature": 0.5, "top_p": 0.9}`, "temperature", "text", "text")
	model := p.Agent().Model
	for _, notices := range []int{1, 0} {
		_, streamed, err := backendComplete(t, model)
		must(t, err)
		wantEqual(t, strings.Count(streamed.Notice, "temperature"), notices)
		wantHas(t, p.Model.Last().Raw, `"top_p":0.9`)
		wantLacks(t, p.Model.Last().Raw, "temperature")
	}
	wantHas(t, p.Model.Requests()[0].Raw, `"temperature":0.5`)
}

// backendMatchesManual builds the agent of the config on the back end's page. That makes no request.
func backendMatchesManual(t *testing.T, wire backendWire) {
	page, err := readText("references/"+wire.Name+".md", 1<<20)
	must(t, err)
	_, example, _ := strings.Cut(page, "```json\n")
	example, _, _ = strings.Cut(example, "```")
	wantHas(t, fmt.Sprintf("%T", newProject(t).Write("config.json", example).Agent().Model.Backend), wire.Name)
}

func backendReadsLlamaServer(t *testing.T, wire backendWire) {
	reply, streamed, err := backendComplete(t, backendMock(t, wire, "", "llama-server").Agent().Model)
	must(t, err)
	wantHas(t, reply.Text, "Hello")
	wantEqual(t, streamed.Text, reply.Text)
	wantEqual(t, reply.Usage.Output, 3)
}
