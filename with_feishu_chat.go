// What goes to one chat, in order: reactions, a card that streams a turn's progress, and the answer.

package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
)

const (
	feishuRefresh  = 700 * time.Millisecond // each is a call, and an app has a monthly quota of them
	feishuStreamed = 8 * time.Minute        // Feishu ends a card's streaming after ten
	feishuMaxPages = 20
)

// A feishuChat does its sending as jobs, one at a time, so that no turn waits for Feishu and a card has one writer.
type feishuChat struct {
	*feishuChannel
	id string

	queueing sync.Mutex
	jobs     []func() // the first is running

	// Only jobs touch the rest.
	origins  map[string]string // the message that started a turn, by the turn's id
	progress *feishuProgress   // nil between turns
}

// feishuProgress is a turn as far as it has come.
type feishuProgress struct {
	place   feishuPlace
	text    []byte
	step    int    // where in text the current reply starts
	notices string // they stay, under the answer
	due     bool   // a refresh is on its way

	card     string // empty until there is one
	broken   bool   // a call failed, so no more progress is sent
	sequence int
	since    time.Time
}

func (chat *feishuChat) later(job func()) {
	chat.pending.Add(1)
	chat.queueing.Lock()
	defer chat.queueing.Unlock()
	if chat.jobs = append(chat.jobs, job); len(chat.jobs) == 1 {
		go chat.work(job)
	}
}

func (chat *feishuChat) work(job func()) {
	for job != nil {
		job()
		chat.queueing.Lock()
		if job, chat.jobs = nil, chat.jobs[1:]; len(chat.jobs) > 0 {
			job = chat.jobs[0]
		}
		chat.queueing.Unlock()
		chat.pending.Add(-1)
	}
}

// start begins a turn, and marks its message as being worked on until the turn ends.
func (chat *feishuChat) start(message, text string) error {
	started, reaction := make(chan *Turn, 1), ""
	chat.later(func() { // ahead of the turn's first event, which may come before Send returns
		if turn := <-started; turn != nil {
			chat.origins[turn.ID], reaction = message, chat.api.react(chat.sending, message, "OnIt")
		}
	})
	turn, err := chat.pool.Send(chat.session(), Input{Text: text})
	if started <- turn; err != nil {
		return err
	}
	chat.pending.Add(1)
	go func() {
		defer chat.pending.Add(-1)
		<-turn.Done()
		chat.later(func() {
			if delete(chat.origins, turn.ID); reaction != "" {
				chat.api.call(chat.sending, http.MethodDelete, feishuMessagePath(message)+"/reactions/"+url.PathEscape(reaction), nil)
			}
			if turn.Err == nil && !turn.Limited {
				chat.api.react(chat.sending, message, "DONE")
			}
		})
	}()
	return nil
}

// tell replies with a line of our own.
func (chat *feishuChat) tell(message, text string) {
	chat.later(func() { chat.sendText(feishuPlace{chat.id, message}, chat.agent.Secrets.Redact(text)) })
}

func (chat *feishuChat) show(e Event) {
	switch a, d, p := chat.agent, e.Data, chat.progress; {
	case e.Type == EventNotification, e.Type == EventNotice && p == nil:
		chat.notify(d.Message)
	case e.Type == EventTurnStarted:
		chat.progress = &feishuProgress{place: feishuPlace{chat.id, chat.origins[d.TurnID]}}
		chat.refresh(chat.progress)
	case p == nil:
	case e.Type == EventTurnFailed && d.Code == "cancelled":
		chat.conclude(p, "grey", a.T("Cancelled."), string(p.text))
	case e.Type == EventTurnFailed:
		chat.conclude(p, "red", a.T("Failed"), d.Message)
	case e.Type == EventTurnCompleted && d.FinishReason == "max-rounds":
		chat.conclude(p, "orange", a.T("Not finished"), d.Message+p.notices)
	case e.Type == EventTurnCompleted:
		chat.conclude(p, "", "", d.Message+p.notices)
	case p.add(e) && !p.due:
		p.due = true
		time.AfterFunc(feishuRefresh, func() { chat.later(func() { chat.refresh(p) }) })
	}
}

// notify sends a text that belongs to no turn.
func (chat *feishuChat) notify(text string) error {
	return chat.conclude(&feishuProgress{place: feishuPlace{chat: chat.id}}, "", "", text)
}

// add reports whether the event changed the text.
func (p *feishuProgress) add(e Event) bool {
	before := len(p.text)
	switch d := e.Data; e.Type {
	case EventStepStarted:
		p.step = before
	case EventStepFailed:
		p.text = p.text[:p.step]
	case EventText:
		p.text = append(p.text, d.MessageDelta...)
	case EventActions:
		for _, action := range d.Actions {
			p.text = fmt.Appendf(p.text, "\n\n▸ %s ", oneLine(cmp.Or(action.Label, action.ToolName), 80))
		}
	case EventResult:
		p.text = fmt.Appendf(p.text, "%s\n\n", cmp.Or(map[string]string{"completed": "✓"}[d.Status], "✗"))
	case EventNotice:
		note := "\n\n> " + oneLine(d.Message, 1000) + "\n\n"
		p.text, p.notices = append(p.text, note...), p.notices+note
	}
	return len(p.text) != before
}

func (chat *feishuChat) refresh(p *feishuProgress) {
	if p.due = false; p != chat.progress || p.broken {
		return
	}
	var err error
	if p.card != "" && time.Since(p.since) > feishuStreamed {
		err = cmp.Or(chat.setStreaming(p, false), chat.setStreaming(p, true))
		p.since = time.Now()
	}
	if page := chat.lastPage(p); p.card == "" {
		err = chat.openCard(p, page)
	} else if err == nil {
		err = chat.changeCard(p, http.MethodPut, "/elements/text/content", feishuObject{"content": feishuMarkdown(page)})
	}
	if p.broken = err != nil; p.broken {
		chat.agent.Warn("Feishu: progress cannot be shown: %v", err)
	}
}

// pages redacts the whole text, since a secret can straddle two streamed pieces. There is always one.
func (chat *feishuChat) pages(text string) []string {
	return feishuPages(cmp.Or(strings.TrimSpace(chat.agent.Secrets.Redact(text)), "…"))
}

func (chat *feishuChat) lastPage(p *feishuProgress) string {
	pages := chat.pages(string(p.text))
	return pages[len(pages)-1]
}

func (chat *feishuChat) openCard(p *feishuProgress, text string) error {
	card := feishuTitled(feishuCard(feishuRich(text)), "blue", chat.agent.T("Working…"))
	card["config"] = feishuObject{"streaming_mode": true}
	reply, err := chat.api.call(chat.sending, http.MethodPost, "/cardkit/v1/cards", feishuCardJSON(card))
	if err == nil {
		_, err = chat.api.send(chat.sending, p.place, "interactive", feishuObject{"type": "card", "data": feishuObject{"card_id": reply.Data.Card}})
	}
	if err == nil {
		p.card, p.since = reply.Data.Card, time.Now()
	}
	return err
}

func feishuCardJSON(card feishuObject) feishuObject {
	return feishuObject{"type": "card_json", "data": string(encodeJSON(card))}
}

func (chat *feishuChat) changeCard(p *feishuProgress, method, path string, body feishuObject) error {
	p.sequence++
	body["sequence"] = p.sequence
	_, err := chat.api.call(chat.sending, method, "/cardkit/v1/cards/"+url.PathEscape(p.card)+path, body)
	return err
}

func (chat *feishuChat) setStreaming(p *feishuProgress, on bool) error {
	return chat.changeCard(p, http.MethodPatch, "/settings", feishuObject{"settings": fmt.Sprintf(`{"config":{"streaming_mode":%t}}`, on)})
}

// replaceCard ends the streaming, without which the chat's preview says "generating" for ever.
func (chat *feishuChat) replaceCard(p *feishuProgress, card feishuObject) error {
	if p.card == "" {
		return errors.ErrUnsupported
	}
	defer func() { p.card = "" }()
	chat.setStreaming(p, false)
	return chat.changeCard(p, http.MethodPut, "", feishuObject{"card": feishuCardJSON(card)})
}

// pause leaves the progress card as it stands, so that what follows a question appears below it.
func (chat *feishuChat) pause() {
	if p := chat.progress; p != nil {
		chat.replaceCard(p, feishuCard(feishuRich(chat.lastPage(p))))
		chat.progress = &feishuProgress{place: p.place, notices: p.notices, broken: p.broken}
	}
}

// conclude puts text in the place of the progress. A page that is refused as a card, as for too many tables, goes as text.
func (chat *feishuChat) conclude(p *feishuProgress, colour, title, text string) error {
	if p == chat.progress {
		chat.progress = nil
	}
	pages := chat.pages(text)
	if len(pages) > feishuMaxPages {
		pages = append(pages[:feishuMaxPages], chat.agent.T("The rest is too long for a chat. It is in the session's journal."))
	}
	for _, page := range pages {
		card := feishuTitled(feishuCard(feishuRich(page)), colour, title)
		if chat.replaceCard(p, card) == nil {
			continue
		}
		if _, err := chat.api.send(chat.sending, p.place, "interactive", card); err == nil {
			continue
		}
		if err := chat.sendText(p.place, joinParagraphs(title, page)); err != nil {
			return err
		}
	}
	return nil
}

func (chat *feishuChat) sendText(to feishuPlace, text string) error {
	_, err := chat.api.send(chat.sending, to, "text", feishuObject{"text": feishuUnmention(text)})
	if err != nil {
		chat.agent.Warn("Feishu: a message to %s was not sent: %v\n%s", chat.id, err, clip(text, 2000, ""))
	}
	return err
}
