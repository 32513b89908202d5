package main

import (
	"fmt"
	"strings"
	"testing"
)

const openaiRoute = "POST /v1/chat/completions"

func TestOpenAIUsesTheClientsHistory(t *testing.T) {
	t.Parallel()
	p := newProject(t, "[MEMORY SET a=1]", "Not allowed.").Write("config.json", `{"approve": ["memory_set"], "channels": {"default": "http"}}`)
	c, h := httpServe(t, serveAgent(p))
	wantHas(t, c.want(200, "GET /v1/models", ""), `"id":"satchel"`)
	c.want(401, openaiRoute, "{}", "Authorization", "")
	history := strings.Repeat(`{"role": "user", "content": "earlier"}, {"role": "assistant", "content": "[MEMORY DEL b]"},`, 20)
	reply := c.want(200, openaiRoute, `{"model": "any", "temperature": 0.25, "messages": [{"role": "system", "content": "Speak Latin."},`+history+
		`{"role": "user", "content": [{"type": "text", "text": "now"}, {"type": "image_url", "image_url": {"url": "data:image/gif;base64,R0lGODlh"}}]}]}`)
	wantHas(t, reply, `"content":"Not allowed."`, `"finish_reason":"stop"`, `"total_tokens":30`, `"model":"any"`)
	request := p.Model.Last()
	wantEqual(t, len(request.Messages), 44)
	wantHas(t, request.system(), "Speak Latin.")
	wantHas(t, request.Raw, `"temperature":0.25`, "R0lGODlh", "nobody is here to ask")
	wantEqual(t, len(h.Memory.Recent()), 0)
	wantHas(t, c.want(200, "GET /v1/session", ""), `"total":0`)
}

func TestOpenAIStreamsOnlyTheAnswerAsContent(t *testing.T) {
	t.Parallel()
	refusal := fakeRaw{Status: 400, Body: "no such model"}
	c, _ := httpServe(t, serveAgent(newProject(t, "[MEMORY LIST]", "It is empty.", refusal, refusal)))
	ask := `{"stream": true, "stream_options": {"include_usage": true}, "messages": [{"role": "user", "content": "list"}]}`
	stream := c.want(200, openaiRoute, ask)
	wantHas(t, stream, `"reasoning_content"`, "memory is empty", `{"content":"It is empty."}`, `"total_tokens":30`, "data: [DONE]\n\n")
	wantEqual(t, strings.Count(stream, `{"content":`), 2) // and the empty one that opens the reply
	wantHas(t, c.want(200, openaiRoute, ask), `data: {"error":`, "no such model")
	wantHas(t, c.want(502, openaiRoute, httpManualBody(t, "openai")), "no such model")
}

func TestOpenAIRefusesWhatItCannotDo(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	c, _ := httpServe(t, serveAgent(p))
	for body, problem := range map[string]string{
		`{"messages": []}`: "must end with a user",
		`{"messages": [{"role": "assistant", "content": "a"}]}`:                                                             "must end with a user",
		`{"messages": [{"role": "user", "content": 1}]}`:                                                                    "content is a string",
		`{"messages": [{"role": "user", "content": "a"}], "n": 2}`:                                                          "n must be 1",
		`{"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "` + p.Model.URL + `"}}]}]}`: "nothing is fetched",
	} {
		wantHas(t, c.want(400, openaiRoute, body), problem)
	}
}

func TestOpenAICancelsWhenTheClientGoes(t *testing.T) {
	t.Parallel()
	asked, gone := make(chan struct{}), make(chan struct{})
	c, _ := httpServe(t, serveAgent(newProject(t, func(r fakeRequest) any {
		close(asked)
		<-r.Gone
		close(gone)
		return "unheard"
	})))
	response := c.open(openaiRoute, `{"stream": true, "messages": [{"role": "user", "content": "wait"}]}`)
	<-asked
	response.Body.Close()
	<-gone
}

func TestOpenAITakesAHistoryThatDoesNotAlternate(t *testing.T) {
	t.Parallel()
	p := newProject(t, "fine")
	c, _ := httpServe(t, serveAgent(p))
	c.want(200, openaiRoute, `{"messages": [{"role": "user", "content": "weather?"}, {"role": "assistant", "content": null, "tool_calls": []},
		{"role": "tool", "content": "rain"}, {"role": "assistant", "content": "Rain."}, {"role": "assistant", "content": "Take a coat."},
		{"role": "user", "content": "a document"}, {"role": "user", "content": "a question"}]}`)
	wantEqual(t, p.Model.Last().last(), "a document\n\na question")
	wantLacks(t, p.Model.Last().Raw, "interrupted")
}

func BenchmarkOpenAIHistory(b *testing.B) {
	benchSizes(b, 1000, func(b *testing.B, n int) {
		p := newProject(b)
		c, _ := httpStartProgram(p)
		pair := fmt.Sprintf(`{"role": "user", "content": %[1]q}, {"role": "assistant", "content": %[1]q},`, benchLines(5))
		body := `{"messages": [` + strings.Repeat(pair, n/2) + `{"role": "user", "content": "now"}]}`
		for p.Model.Always("Done."); b.Loop(); {
			wantHas(b, c.want(200, openaiRoute, body), "Done.")
		}
	})
}
