// Approvals and other questions, each on a card of its own.

package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
)

type feishuQuestion struct {
	Question
	chat    string
	pages   []string    // the buttons are under the last
	answers chan Answer // gets one at most, from whoever takes the question off the list
	clicked bool        // the click's acknowledgement has closed the card; set before the answer is sent
}

// A feishuChoice is what a button carries. The id is new for each question, so an old card decides nothing.
type feishuChoice struct {
	Question string `json:"id"`
	Option   string `json:"option"`
}

func (c *feishuChannel) Ask(ctx context.Context, to string, question Question) (answer Answer, err error) {
	chat := c.chat(to)
	if chat == nil || c.pool == nil || len(c.api.Allow) == 0 {
		return answer, ErrNobody
	}
	q := &feishuQuestion{Question: question, chat: chat.id, pages: feishuSplit(cmp.Or(question.Text(), "?")), answers: make(chan Answer, 1)}
	if len(q.pages) > feishuMaxPages {
		return answer, fmt.Errorf("it is too long to be shown whole in Feishu (%d cards)", len(q.pages))
	}
	c.mu.Lock()
	c.questions = append(c.questions, q)
	c.mu.Unlock()
	defer c.take(func(open *feishuQuestion) bool { return open == q })
	failed, message, outcome := make(chan error, 1), "", c.agent.T("Not answered")
	chat.later(func() {
		var err error
		if message, err = chat.put(q); err != nil {
			chat.warn(err)
			failed <- fmt.Errorf("its card could not be sent: %w", err)
		}
	})
	select {
	case answer = <-q.answers:
		if outcome = c.agent.T("Answered"); q.clicked {
			return answer, nil
		}
	case <-ctx.Done():
		err = ctx.Err()
	case err = <-failed:
	}
	chat.later(func() {
		if message != "" {
			c.api.call(c.sending, http.MethodPatch, feishuMessagePath(message), feishuObject{"content": string(encodeJSON(q.card("grey", outcome)))})
		}
	})
	return answer, err
}

// put sends a question's cards, and returns the message that has the buttons.
func (chat *feishuChat) put(q *feishuQuestion) (message string, err error) {
	chat.pause()
	a, place := chat.agent, feishuPlace{chat: chat.id}
	for _, page := range q.pages[:len(q.pages)-1] {
		if _, err := chat.api.send(chat.sending, place, "interactive", feishuCard(feishuVerbatim(page))); err != nil {
			return "", err
		}
	}
	var controls []feishuObject
	for _, option := range q.Options {
		controls = append(controls, feishuObject{
			"tag": "button", "text": feishuLabel(oneLine(option.Label, 100)),
			"type":      cmp.Or(map[string]string{OptionApprove: "primary", OptionDeny: "danger"}[option.ID], "default"),
			"behaviors": []feishuObject{{"type": "callback", "value": feishuChoice{q.ID, option.ID}}},
		})
	}
	title := a.T("Approval needed")
	if q.Options == nil {
		title = a.T("Please answer with a message")
	} else if q.Action == nil {
		title = a.T("Please choose")
	}
	return chat.api.send(chat.sending, place, "interactive", q.card("orange", title, controls...))
}

// card shows the arguments without markup, so that they can hide or fake nothing.
func (q *feishuQuestion) card(colour, title string, controls ...feishuObject) feishuObject {
	return feishuTitled(feishuCard(slices.Insert(controls, 0, feishuVerbatim(q.pages[len(q.pages)-1]))...), colour, title)
}

// take removes the oldest open question that is wanted, so that each is decided once.
func (c *feishuChannel) take(wanted func(*feishuQuestion) bool) (q *feishuQuestion) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.IndexFunc(c.questions, wanted); i >= 0 {
		q = c.questions[i]
		c.questions = slices.Delete(c.questions, i, i+1)
	}
	return q
}

// click returns what the person who clicked is shown. Anyone who can see a card can click it.
func (c *feishuChannel) click(e feishuEvent) feishuObject {
	choice, user := e.Action.Value, e.Operator.ID
	if !slices.Contains(c.api.Allow, user) {
		return feishuObject{"toast": feishuObject{"type": "error", "content": c.agent.T("You are not allowed to answer this.")}}
	}
	chosen := func(option Option) bool { return option.ID == choice.Option }
	q := c.take(func(q *feishuQuestion) bool {
		return q.ID == choice.Question && (q.chat == e.Context.Chat || q.chat == user) && slices.ContainsFunc(q.Options, chosen)
	})
	if q == nil {
		return feishuObject{"toast": feishuObject{"type": "info", "content": c.agent.T("This question is no longer open.")}}
	}
	q.clicked = true
	q.answers <- Answer{Option: choice.Option}
	colour := cmp.Or(map[string]string{OptionDeny: "red"}[choice.Option], "green")
	title := c.agent.T("Answered: %s", oneLine(q.Options[slices.IndexFunc(q.Options, chosen)].Label, 100))
	return feishuObject{"card": feishuObject{"type": "raw", "data": q.card(colour, title)}}
}

// answerWith gives a message to a question that waits for text, or that holds up this chat's own turn.
// Only a button approves: a "yes" may have been typed before the card appeared.
func (chat *feishuChat) answerWith(text string, m feishuMessage, user string) bool {
	q := chat.take(func(q *feishuQuestion) bool {
		here := q.chat == chat.id || q.chat == user && m.ChatType == "p2p"
		return here && (q.Options == nil || q.Session == chat.session().ID)
	})
	if q != nil && q.Action != nil {
		q.answers <- Answer{Option: OptionDeny, Text: text}
	} else if q != nil {
		q.answers <- Answer{Text: text}
	}
	return q != nil
}
