// Taking turns down as they happen, and writing them to a recording.

package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync"
)

// A replayScribe takes down the turn in flight of each session. It sees messages as the journal gets them,
// so whatever a hook takes out stays out.
type replayScribe struct {
	agent  *Agent
	places *replayPlaces

	mu      sync.Mutex
	turns   map[string]*replayTurn // by session
	touched map[string]bool        // the memory keys that have been read or written
}

// newReplayScribe has ended called with every turn, also one that failed.
func newReplayScribe(a *Agent, ended func(*Turn, *replayTurn)) *replayScribe {
	w := &replayScribe{agent: a, places: newReplayPlaces(a.Workspace), turns: map[string]*replayTurn{}, touched: map[string]bool{}}
	a.AddHooks(Hooks{Message: w.message, AfterTool: w.memory, Event: w.event, TurnEnd: func(t *Turn) {
		w.mu.Lock()
		turn := w.turns[t.Session.ID]
		delete(w.turns, t.Session.ID)
		w.mu.Unlock()
		if turn != nil {
			ended(t, turn)
		}
	}})
	return w
}

func (w *replayScribe) clean(text string) string { return w.places.mark(w.agent.Secrets.Redact(text)) }

// with runs f on the session's turn in flight, if there is one.
func (w *replayScribe) with(s *Session, f func(*replayTurn)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if turn := w.turns[s.ID]; turn != nil {
		f(turn)
	}
}

func (w *replayScribe) message(_ context.Context, s *Session, m *Message) error {
	if m.Role != RoleAssistant {
		return nil
	}
	reply := &replayReply{Text: w.clean(m.Text)}
	for _, call := range m.Calls {
		if !call.Inline {
			args := w.agent.Secrets.RedactJSON(json.RawMessage(w.clean(string(call.Args))))
			reply.Calls = append(reply.Calls, replayCall{w.clean(call.Name), args, w.clean(call.Problem)})
		}
	}
	w.with(s, func(turn *replayTurn) { turn.Replies = append(turn.Replies, reply) })
	return nil
}

// event takes the results too, since those in messages are cut to fit one model's context.
func (w *replayScribe) event(s *Session, e Event) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch turn, d := w.turns[s.ID], e.Data; {
	case turn == nil && e.Type == EventReceived:
		if s.Parent != nil {
			d.Source = "parent"
		}
		w.turns[s.ID] = &replayTurn{User: w.clean(d.Message), Source: d.Source, Given: map[string]string{}}
	case turn == nil:
	case e.Type == EventReceived:
		turn.steered = true
	case e.Type == EventResult && turn.Replies != nil:
		last, output := turn.Replies[len(turn.Replies)-1], w.clean(d.Result.Output)
		last.Results = append(last.Results, replayResult{w.clean(d.Result.ToolName), &output, d.Result.IsError})
	case e.Type == EventAnswered:
		turn.Answers = append(turn.Answers, replayAnswer{d.Answer.Option, w.clean(d.Answer.Text)})
	}
}

// memory notes the older values that the conversation reads. The rest of the user's memory stays private.
func (w *replayScribe) memory(_ context.Context, call *Call, result *Result) error {
	var args keyArgs
	if !matchesAny([]string{"memory_*"}, call.Name) || json.Unmarshal(call.Args, &args) != nil {
		return nil
	}
	w.with(call.Session, func(turn *replayTurn) {
		if call.Name == "memory_get" && !result.Failed && !w.touched[args.Key] {
			turn.Given[w.clean(args.Key)] = w.clean(result.Text)
		}
		w.touched[args.Key] = true
	})
	return nil
}

// A replayRecorder adds each turn before the closing brackets, so that the file is always whole.
type replayRecorder struct {
	mu      sync.Mutex
	file    *os.File
	end     int64 // where the closing brackets start
	turns   int
	session string // the first in which a turn ended
}

func replayRecord(a *Agent, path string) error {
	if err := replayTrusted(a, path); err != nil {
		return err
	} else if info, err := os.Stat(path); err == nil && (info.Size() > 0 || !info.Mode().IsRegular()) {
		return fmt.Errorf("--record: %s exists; remove it, or choose another name", path)
	}
	os.MkdirAll(filepath.Dir(path), 0o755)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err == nil {
		err = lockFile(file, false)
	}
	if err != nil {
		file.Close()
		return fmt.Errorf("--record %s: %w", path, diskError(err))
	}
	r := &replayRecorder{file: file}
	a.OnClose(r.close)
	newReplayScribe(a, func(t *Turn, turn *replayTurn) {
		if !r.keeps(t.Session) {
			t.Session.Notice("This turn is not in the recording, which holds another session.")
		} else if t.Err != nil {
			t.Session.Notice("This turn did not finish, so it is not in the recording.")
		} else if err := r.add(t.Session, turn); err != nil {
			t.Session.Notice("This turn could not be recorded: %v", err)
		}
	})
	return nil
}

// keeps holds a recording to one conversation and its subagents. A daemon has other people's too.
func (r *replayRecorder) keeps(s *Session) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.session = cmp.Or(r.session, s.Root().ID)
	return r.session == s.Root().ID
}

func (r *replayRecorder) add(s *Session, turn *replayTurn) error {
	const closing = "\n]}\n"
	r.mu.Lock()
	defer r.mu.Unlock()
	var text bytes.Buffer
	if text.WriteString(",\n  "); r.turns == 0 {
		protocol := map[bool]string{false: "inline", true: "native"}[s.Model.Native()]
		text.Reset()
		fmt.Fprintf(&text, "{\"version\": 1, \"model\": %s, \"protocol\": %q, \"turns\": [\n  ", encodeJSON(s.Agent.Secrets.Redact(s.Model.Model)), protocol)
	}
	json.Indent(&text, []byte(visibleText(string(encodeJSON(turn)))), "  ", "  ")
	if r.end+int64(text.Len()+len(closing)) > replayMaxBytes {
		return fmt.Errorf("the recording would be %w of %s", errTooLong, byteCount(replayMaxBytes))
	}
	if err := appendAt(r.file, r.end, append(text.Bytes(), closing...)); err != nil {
		r.file.WriteAt([]byte(closing), r.end)
		return err
	}
	r.end, r.turns = r.end+int64(text.Len()), r.turns+1
	return r.file.Sync()
}

func (r *replayRecorder) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.file.Close(); r.turns == 0 {
		os.Remove(r.file.Name())
	}
}
