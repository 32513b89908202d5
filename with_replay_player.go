// Playing a recording: a Backend that gives its replies, and hooks that compare what comes of them.

package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
)

type replayPlayer struct {
	agent  *Agent
	file   *replayFile
	scribe *replayScribe

	mu          sync.Mutex
	waiting     []int                  // the turns that have not started
	playing     map[string]*replayPlay // by session
	differences []string
}

// A replayPlay is a recorded turn that is being played. Only that turn's goroutine changes it.
type replayPlay struct {
	*replayTurn
	number           int
	played, compared int      // replies
	request          *Request // the last
	answered         int      // under replayPlayer.mu: subagents ask too
}

func (p *replayPlayer) start(a *Agent, name string) (err error) {
	if p.file, err = replayLoad(a, name); err != nil {
		return err
	}
	p.agent, p.playing, p.scribe = a, map[string]*replayPlay{}, newReplayScribe(a, p.ended)
	for i, turn := range p.file.Turns {
		if p.waiting = append(p.waiting, i); turn.Source == "" {
			a.Script = append(a.Script, p.scribe.places.Replace(turn.User))
		}
	}
	if a.Model, err = a.NewModel(a.Config.LLM); err != nil { // another add-on may have chosen a real one
		return err
	}
	model := a.Model
	model.learn(func(l *learned) { l.native = p.file.Protocol == "native" })
	a.ModelNamed = func(string) (*Model, error) { return model, nil }
	a.Summariser = func(*Session) SummariseFunc { // the replies do not depend on it
		return func(context.Context, []*Message, []*Message) (string, error) {
			return "(A replay has no summaries.)", nil
		}
	}
	a.AddHooks(Hooks{SessionStart: p.label, BeforeModel: p.beforeModel, Answer: p.answer, TurnStart: func(_ context.Context, t *Turn) error {
		t.Session.Model = model
		return nil
	}})
	return nil
}

func (p *replayPlayer) label(_ context.Context, s *Session) error {
	if config := s.Agent.Config; s.Parent == nil && config.StandIn != "" {
		s.Notice("REPLAY: no model is running, and its replies are scripted. The actions run for real, in a scratch folder that is removed at the end.")
	} else if s.Parent == nil {
		s.Notice("REPLAY: no model is running, and its replies are read from %s. The actions run for real.", config.Flags.Get("replay"))
	}
	return nil
}

// beforeModel compares the last round, or finds the recorded turn that this one stands for.
func (p *replayPlayer) beforeModel(_ context.Context, s *Session, request *Request) error {
	var live replayTurn
	p.scribe.with(s, func(turn *replayTurn) { live = *turn })
	play := p.play(s.ID)
	if play == nil {
		if play = p.begin(s.ID, &live); play == nil {
			return errors.New(s.Agent.T("the recording has no more turns"))
		} else if !strings.Contains(live.User, strings.TrimSpace(play.User)) {
			s.Notice("REPLAY: these replies were given to another message: %s", oneLine(play.User, 200))
		}
	}
	play.request = request
	if p.compare(s, play, &live); live.steered && play.played == len(play.Replies) && play.played > 0 {
		play.played-- // see answer
	}
	return nil
}

// answer evens out a race. A background subagent may report before its parent answers or after,
// and the parent then answers once or twice. Either way, the turn ends on the recording's last reply.
func (p *replayPlayer) answer(_ context.Context, t *Turn) error {
	play := p.play(t.Session.ID)
	p.scribe.with(t.Session, func(live *replayTurn) {
		if play != nil && live.steered && play.played < len(play.Replies) {
			t.Again = "Go on."
		}
	})
	return nil
}

func (p *replayPlayer) play(session string) *replayPlay {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.playing[session]
}

// begin takes the user's turns in order. Subagents start in any order, so theirs are found by the task.
func (p *replayPlayer) begin(session string, live *replayTurn) *replayPlay {
	p.mu.Lock()
	defer p.mu.Unlock()
	turns := p.file.Turns
	at := slices.IndexFunc(p.waiting, func(i int) bool { return turns[i].Source == live.Source && turns[i].User == live.User })
	if at < 0 || live.Source == "" {
		at = slices.IndexFunc(p.waiting, func(i int) bool { return turns[i].Source == live.Source })
	}
	if at < 0 {
		return nil
	}
	play := &replayPlay{replayTurn: turns[p.waiting[at]], number: p.waiting[at] + 1}
	p.playing[session], p.waiting = play, slices.Delete(p.waiting, at, at+1)
	return play
}

// Complete gives the turn's next reply.
func (p *replayPlayer) Complete(_ context.Context, request *Request, stream func(Delta)) (*Reply, error) {
	play := p.play(request.Session)
	if play == nil {
		return nil, errors.New("a replay has no model, only the turns of --replay FILE")
	} else if play.played == len(play.Replies) {
		return nil, errors.New(p.agent.T("the recording has no reply %d in turn %d", play.played+1, play.number))
	}
	recorded, places := play.Replies[play.played], p.scribe.places
	reply := &Reply{Message: Message{Role: RoleAssistant, Text: places.Replace(recorded.Text)}}
	for _, c := range recorded.Calls {
		call := newToolCall("", c.Tool, places.Replace(string(c.Args)))
		call.Problem = cmp.Or(c.Problem, call.Problem)
		reply.Calls = append(reply.Calls, call)
	}
	play.played++
	stream(Delta{Text: reply.Text})
	return reply, nil
}

func (p *replayPlayer) ended(t *Turn, live *replayTurn) {
	s := t.Session
	play := p.play(s.ID)
	if play == nil {
		return
	}
	if p.compare(s, play, live); t.Err == nil {
		if play.played < len(play.Replies) {
			p.report(s, play, s.Agent.T("it ended after %d of its %d replies", play.played, len(play.Replies)))
		}
		for _, miss := range play.Expect.check(t, live, play.request) {
			p.report(s, play, miss)
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.playing, s.ID)
}

func (p *replayPlayer) compare(s *Session, play *replayPlay, live *replayTurn) {
	for ; play.compared < min(play.played, len(live.Replies)); play.compared++ {
		for _, difference := range replayDifferences(s.Agent, play.Replies[play.compared].Results, live.Replies[play.compared].Results) {
			p.report(s, play, s.Agent.T("reply %d: %s", play.compared+1, difference))
		}
	}
}

func (p *replayPlayer) report(s *Session, play *replayPlay, text string) {
	text = s.Agent.T("turn %d, %s", play.number, text)
	s.Notice("REPLAY: %s", text)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.differences = append(p.differences, text)
}
