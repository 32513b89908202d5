package main

import (
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
)

func isSummaryRequest(r fakeRequest) bool { return strings.HasSuffix(r.last(), summaryTask) }

func TestSummaryKeepsTheTaskTheTailAndSkills(t *testing.T) {
	t.Parallel()
	p := newProject(t, "[SKILL LOAD a]").Write("skills/a.md", testSkill("d", "the skill's body"))
	p.Model.Always(func(r fakeRequest) any {
		if isSummaryRequest(r) {
			return "They counted. [MEMORY SET from=summary]"
		}
		return "ok"
	})
	s := p.Session()
	for i := range 9 {
		mustAsk(t, s, fmt.Sprint("question ", i))
	}
	requests := p.Model.Requests()
	wantEqual(t, len(requests), 11)
	wantEqual(t, prefixBreaks(requests), 1) // the summary's own request reuses the cache
	wantHas(t, p.Model.Last().Raw, "They counted.", "the skill's body", "question 5", "question 8")
	wantLacks(t, p.Model.Last().Raw+spellMemory(s.Agent.Memory), "question 3", "from=summary")
}

func TestSummaryIsMadeWhileTheUserReads(t *testing.T) {
	t.Parallel()
	asked, release := make(chan bool), make(chan any)
	p := newProject(t).Write("config.json", `{"memory": {"summary_threshold": 4, "max_short_term": 8}}`)
	p.Model.Always(func(r fakeRequest) any {
		if !isSummaryRequest(r) {
			return "ok"
		}
		select {
		case asked <- true:
			return <-release
		case <-r.Gone:
			return ""
		}
	})
	channel := new(fakeChannel)
	s := openTestSession(t, p.Agent(), SessionOptions{Lingers: true, Route: Route{Channel: channel}})
	mustAsk(t, s, "q1")
	mustAsk(t, s, "q2")
	<-asked
	mustAsk(t, s, "q3") // it does not wait below the limit
	mustAsk(t, s, "q4")
	release <- fakeRaw{Status: 400, Body: "no"}
	mustAsk(t, s, "q5")
	wantHas(t, channel.Seen(EventNotice), "nothing was dropped")
	wantHas(t, s.History.Context()[0].Message.Text, "q1")

	<-asked
	release <- "stale"
	must(t, s.Between(func() error { return s.History.Edit(Edit{Head: 1}) }))
	eventually(t, "the summary is ready", s.summary.Ready)
	mustAsk(t, s, "q6")
	wantLacks(t, messagesOf(s.History.Context())[0].Text, "stale")
}

// smallWindow plays a server with room for so many words. Overflow says what it does with more.
func smallWindow(t *testing.T, words int, overflow func(fakeRequest) any) (*project, *Session, *fakeChannel) {
	p, round := newProject(t).Write("config.json", `{"max_rounds": 20}`), 0
	p.Model.Always(func(r fakeRequest) any {
		used, text := len(strings.Fields(r.Raw)), "the end"
		if used > words {
			return overflow(r)
		} else if isSummaryRequest(r) {
			text = "It echoed."
		} else if round++; round < 12 {
			wantHas(t, r.Raw, "the task, word for word")
			text = echoCall(fmt.Sprintf(`{"text": "word%c ", "times": 3000}`, 'a'+round))
		}
		return fakeRaw{Body: fmt.Sprintf(`{"choices":[{"message":{"content":%s}}],"usage":{"prompt_tokens":%d}}`, encodeJSON(text), used)}
	})
	s, channel := watchedSession(p)
	return p, s, channel
}

func TestOverflowShrinksInTheMiddleOfATurn(t *testing.T) {
	t.Parallel()
	for _, refusal := range []fakeRaw{
		{Status: 400, Body: `{"error":{"type":"exceed_context_size_error","n_ctx":4096}}`},
		{Status: 400, Body: "Please reduce the length of the messages"},
		{Body: "data: [DONE]\n\n"},
	} {
		p, s, _ := smallWindow(t, 4096, func(fakeRequest) any { return refusal })
		wantEqual(t, mustAsk(t, s, "the task, word for word"), "the end")
		rest := regexp.MustCompile(`\.output/\w+\.txt`).FindString(p.Model.Requests()[1].last())
		wantEqual(t, p.Read("workspace/"+rest), strings.Repeat("wordb ", 3000))

		_, err := s.Ask(t.Context(), strings.Repeat("huge ", 9000))
		wantEqual(t, errorCode(err), "context_overflow")
		wantEqual(t, mustAsk(t, s, "something small"), "the end")
	}
}

func TestOllamasSilentCutIsNoticed(t *testing.T) {
	t.Parallel()
	for _, saysSo := range []bool{true, false} {
		p, s, channel := smallWindow(t, 4096, func(fakeRequest) any {
			return fakeRaw{Body: `{"choices":[{"message":{"content":"an answer to half the prompt"}}],"usage":{"prompt_tokens":2050}}`}
		})
		if saysSo {
			p.Model.Mux.HandleFunc("/api/ps", func(w http.ResponseWriter, _ *http.Request) {
				io.WriteString(w, `{"models":[{"name":"llama3:latest","context_length":4096}]}`)
			})
		}
		wantEqual(t, mustAsk(t, s, "the task, word for word"), "the end")
		wantEqual(t, strings.Count(channel.Seen(EventNotice), "OLLAMA_CONTEXT_LENGTH"), 1)
	}
}

func TestAnEmptyReplyLeavesNoFalseWindow(t *testing.T) {
	t.Parallel()
	empty := func(finish string, tokens int) fakeRaw {
		return fakeRaw{Body: fmt.Sprintf(`{"choices":[{"message":{},"finish_reason":%q}],"usage":{"completion_tokens":%d}}`, finish, tokens)}
	}
	s := newProject(t, empty("length", 100), empty("content_filter", 0)).Session()
	for _, want := range []string{"max_tokens", "the reply was empty"} {
		_, err := s.Ask(t.Context(), strings.Repeat("word ", 2000))
		wantHas(t, err, want)
		wantEqual(t, s.Model.facts().window, 0)
	}
}

func TestLoadedSkillsCannotWedgeASession(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write("config.json", `{"llm": {"context_tokens": 4096}}`)
	p.Model.Always(func(r fakeRequest) any {
		if name, asked := strings.CutPrefix(tailLine(r.last()), "load "); asked {
			return "[SKILL LOAD " + name + "]"
		}
		return "ok"
	})
	names := strings.Fields("a b c d a")
	for _, name := range names {
		p.Write("skills/"+name+".md", testSkill("d", strings.Repeat("a step of "+name+", ", 300)))
	}
	s := p.Session()
	for _, name := range names {
		mustAsk(t, s, "load "+name)
		wantHas(t, p.Model.Last().Raw, "a step of "+name)
	}
}
