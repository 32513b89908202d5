// What arrives from Feishu: whether a message is for us, what it says, and whether it came before.

package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"
)

// A feishuEvent is a message, or a click on a card.
type feishuEvent struct {
	Sender struct {
		User feishuUser `json:"sender_id"`
		Type string     `json:"sender_type"`
	}
	Message feishuMessage

	Operator feishuUser
	Action   struct{ Value feishuChoice }
	Context  struct {
		Chat string `json:"open_chat_id"`
	}
}

type feishuMessage struct {
	ID       string `json:"message_id"`
	Chat     string `json:"chat_id"`
	ChatType string `json:"chat_type"`
	Type     string `json:"message_type"`
	Content  string
	Mentions []feishuMention
}

type feishuMention struct {
	Key, Name string
	ID        feishuUser
}

// handle acknowledges what it does not know, since Feishu would send that again for hours.
func (c *feishuChannel) handle(payload []byte) (feishuObject, error) {
	var envelope struct {
		Header struct {
			Type string `json:"event_type"`
		}
		Event feishuEvent
	}
	json.Unmarshal(payload, &envelope)
	switch envelope.Header.Type {
	case "im.message.receive_v1":
		return nil, c.receive(envelope.Event)
	case "card.action.trigger":
		return c.click(envelope.Event), nil
	}
	return nil, nil
}

// receive returns once the message is in its session's journal, so that what is acknowledged is not lost.
func (c *feishuChannel) receive(event feishuEvent) error {
	m, user := event.Message, event.Sender.User.ID
	addressed := m.ChatType == "p2p" || c.bot != "" && slices.ContainsFunc(m.Mentions, func(at feishuMention) bool { return at.ID.ID == c.bot })
	if _, again := c.seen.at[m.ID]; again || !addressed || event.Sender.Type != "user" || m.Chat == "" {
		return nil
	}
	if !slices.Contains(c.api.Allow, user) {
		c.agent.Warn("Feishu: ignored a message from %s in chat %s. To allow that user, add the id to feishu.allow.", user, m.Chat)
		return nil
	}
	if err := c.chat(m.Chat).hear(m, user); errors.Is(err, errServeStopping) {
		return err // the next daemon gets it
	} else if err != nil {
		c.chat(m.Chat).tell(m.ID, c.agent.T("Error: %s", err))
	}
	return c.seen.add(m.ID)
}

func (chat *feishuChat) hear(m feishuMessage, user string) error {
	a, text := chat.agent, m.text(chat.bot)
	switch {
	case text == "":
		chat.tell(m.ID, a.T("Write to me in text. /stop cancels what I am doing, and /clear starts afresh."))
	case text == "/stop":
		if !chat.pool.Cancel(chat.session().ID) {
			chat.tell(m.ID, a.T("Nothing is running."))
		}
	case text == "/clear":
		if err := chat.pool.Clear(chat.session()); err != nil {
			return err
		}
		chat.tell(m.ID, a.T("Cleared."))
	case !chat.answerWith(text, m, user):
		return chat.start(m.ID, text)
	}
	return nil
}

func (chat *feishuChat) session() SessionOptions {
	return SessionOptions{ID: "feishu." + chat.id, Route: Route{chat.feishuChannel, chat.id}, Lingers: true}
}

// text returns what was written, with names for mentions and without the bot's. It is empty for a file or the like.
func (m feishuMessage) text(bot string) string {
	var content struct {
		Text, Title string
		Content     [][]feishuSpan
	}
	if json.Unmarshal([]byte(m.Content), &content); m.Type != "text" && m.Type != "post" {
		return ""
	}
	text := content.Text + content.Title
	for _, row := range content.Content {
		text += "\n"
		for _, span := range row {
			text += span.String()
		}
	}
	var names []string
	// @_user_1 is the start of @_user_10.
	for _, at := range sortBy(slices.Clone(m.Mentions), func(a, b feishuMention) int { return len(b.Key) - len(a.Key) }) {
		if at.ID.ID == bot {
			names = append(names, at.Key, "")
		} else {
			names = append(names, at.Key, "@"+at.Name)
		}
	}
	return strings.TrimSpace(strings.NewReplacer(names...).Replace(text))
}

// A feishuSpan is a part of a rich message.
type feishuSpan struct {
	Tag, Text, Href string
	User            string `json:"user_id"`
}

func (s feishuSpan) String() string {
	switch s.Tag {
	case "a":
		return "[" + s.Text + "](" + s.Href + ")"
	case "code_block":
		return "```\n" + strings.TrimSuffix(s.Text, "\n") + "\n```"
	case "img", "media":
		return "[an attachment, left out]"
	}
	return cmp.Or(s.Text, s.User)
}

// feishuSeen holds the ids of the last day's messages. Feishu repeats one for up to eight hours, across our restarts.
type feishuSeen struct {
	path string
	at   map[string]int64
}

func (s *feishuSeen) load(a *Agent) error {
	s.path, s.at = a.StatePath("feishu-seen.json"), map[string]int64{}
	saved, err := readState[map[string]int64](a, s.path)
	maps.Copy(s.at, saved)
	return err
}

func (s *feishuSeen) add(id string) error {
	now := time.Now().Unix()
	maps.DeleteFunc(s.at, func(_ string, at int64) bool { return now-at > 24*60*60 })
	s.at[id] = now
	return writeDurably(s.path, encodeJSON(s.at))
}
