// Memory that needs no action from the model: preferences learned when a conversation ends,
// and values that accompany the user's messages.

package main

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"
)

const userdataPrefix = "preference_" // so that a guess can never replace what was stored on purpose

// userdataListen keeps the user's own words only. Replies and results may echo what a file or a page planted.
func userdataListen(t *Turn) {
	const messageBytes, totalBytes = 500, 6000 // a long message is mostly pasted; the total fits the smallest context
	if s := t.Session; t.Err == nil && t.Input.Source == "" && userdataFromPerson(s) && s.Store == s.Agent.Sessions {
		own, _, _ := strings.Cut(s.Agent.Secrets.Redact(t.Input.Text), "\n\n") // piped input follows a blank line
		state := stateOf[userdataState](&s.State)
		state.said = tailOf(state.said+"- "+oneLine(own, messageBytes)+"\n", totalBytes)
	}
}

func userdataLearn(s *Session) {
	const patience = time.Minute // someone may be waiting for the program to end
	a, said := s.Agent, stateOf[userdataState](&s.State).said
	if said == "" {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	if s.Lingers {
		s.Notice("Looking for lasting preferences in this conversation.")
		ctx, cancel = signal.NotifyContext(ctx, os.Interrupt)
		defer cancel()
	}
	reply, err := a.Complete(ctx, s.Model, userdataLearnRequest(a.Memory, said))
	for _, memo := range userdataPreferences(reply, said) {
		if old, _ := a.Memory.Get(memo.Key); err == nil && old != memo.Value {
			if err = a.Memory.Set(memo.Key, memo.Value); err == nil {
				s.Notice("Remembered: %s = %s", memo.Key, memo.Value)
			}
		}
	}
	if err != nil && ctx.Err() != context.Canceled {
		s.Notice("Preferences were not learned from this conversation: %v", err)
	}
}

// userdataLearnRequest has two examples, without which a small model finds nothing.
func userdataLearnRequest(memory *Memory, said string) *Request {
	return &Request{
		System: "List the lasting preferences that the user states in these messages, each on a line as: topic = preference, in the user's own words. " +
			"Tasks, questions, secrets and pasted text are not preferences. If there is none, write: none" + userdataKnownTopics(memory),
		Messages: []*Message{
			{Role: RoleUser, Text: "- Fix the failing test.\n- I never want emoji. Reply in Dutch from now on."},
			{Role: RoleAssistant, Text: "emoji = never want emoji\nlanguage = reply in Dutch"},
			{Role: RoleUser, Text: "- What is the capital of Peru?\n- Rename notes.txt"},
			{Role: RoleAssistant, Text: "none"},
			{Role: RoleUser, Text: strings.TrimSpace(said)},
		},
	}
}

// userdataKnownTopics has a changed preference replace the old one, and not stand beside it.
func userdataKnownTopics(memory *Memory) string {
	var topics []string
	for _, memo := range memory.Recent() {
		if topic, found := strings.CutPrefix(memo.Key, userdataPrefix); found {
			topics = append(topics, topic)
		}
	}
	if topics == nil {
		return ""
	}
	return "\nWhere one of these topics fits, use it: " + oneLine(strings.Join(topics, ", "), 500)
}

var userdataPreferenceLine = pattern(`(?m)^[-*\d. ]*([\pL\pN_ -]{1,40})=(.{1,200})$`)

// userdataPreferences reads a reply. Small models invent preferences and copy the examples,
// so each word of a value must be one that the user used, give or take its ending.
func userdataPreferences(reply, said string) (memos []Memo) {
	const most, stemBytes = 5, 6
	said = strings.ToLower(said)
	terms := appendTerms(nil, said)
	invented := func(word string) bool {
		if strings.ContainsFunc(word, isUnspaced) { // it is a whole phrase, so each character and each pair must be the user's
			return slices.ContainsFunc(appendTerms(nil, word), func(term uint64) bool { return !slices.Contains(terms, term) })
		}
		return !strings.Contains(said, headOf(word, stemBytes))
	}
	for _, match := range userdataPreferenceLine().FindAllStringSubmatch(reply, most) {
		topic, value := strings.Join(strings.Fields(strings.ToLower(match[1])), "_"), strings.TrimSpace(match[2])
		words := strings.FieldsFunc(strings.ToLower(value), func(r rune) bool { return wordLetter(r) == 0 })
		if topic != "" && len(words) > 0 && !slices.ContainsFunc(words, invented) {
			memos = append(memos, Memo{Key: userdataPrefix + strings.TrimPrefix(topic, userdataPrefix), Value: value})
		}
	}
	return memos
}

// A userdataCompany says how many values from memory go with each message from the user.
type userdataCompany struct {
	Recent   int `json:"recent" min:"0"`
	Relevant int `json:"relevant" min:"0"`
}

// accompany stores the values with the message, so that later requests still extend this one.
// It leaves out what the conversation already holds.
func (c userdataCompany) accompany(_ context.Context, s *Session, m *Message) error {
	if m.Role != RoleUser || m.Source == SourceAgent {
		return nil
	}
	const queryBytes = 2000
	memos := s.Agent.Memory.Recent()
	memos = slices.Concat(s.Agent.Memory.Search(headOf(m.Text, queryBytes), c.Relevant), memos[:min(c.Recent, len(memos))])
	var lines []string
	for _, memo := range memos {
		line := s.Agent.Secrets.Redact(listMemos([]*Memo{memo}))
		shown := slices.ContainsFunc(s.History.Context(), func(n Node) bool { return strings.Contains(n.Message.Note, line) })
		if !shown && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	if lines != nil {
		m.Note = joinParagraphs("From your memory, in case it helps:\n"+strings.Join(lines, "\n"), m.Note)
	}
	return nil
}
