package main

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestHistoryExample(t *testing.T) {
	t.Parallel()
	lines, err := readText("references/examples/history.txt", 1<<20)
	must(t, err)
	manual, err := readText("references/history.md", 1<<20)
	must(t, err)
	p := newProject(t, "Red.", "A pear.", "An oak.", "A plum.")
	out := p.Run(lines, "--session", "first").Stdout
	tree := out[strings.Index(out, "* #1"):strings.Index(out, "Going on")]
	wantHas(t, manual, "```\n"+lines+"```", "```\n"+tree+"```")
	wantHas(t, p.Model.Last().Raw, "A pear.", "Another one.")
	wantLacks(t, p.Model.Last().Raw, "oak")

	wantHas(t, p.Run("", "sessions").Stdout, "fruits", "first", "8 messages  Name a colour.")
	shown := p.Run("", "sessions", "show", "fruits").Stdout
	wantHas(t, shown, "## #5 assistant\n\nA pear.")
	wantLacks(t, shown, "oak")
	var export struct{ Messages []historyExport }
	must(t, json.Unmarshal([]byte(p.Run("", "sessions", "export", "fruits", "--tree").Stdout), &export))
	wantEqual(t, len(export.Messages), 8)

	for _, id := range []string{"first+sub-abc", "first+other"} {
		p.Write(".satchel/sessions/"+id+".jsonl", "damaged\n")
	}
	wantEqual(t, p.Run("", "sessions", "delete", "first").Stdout, "Deleted first.\nDeleted first+sub-abc.\n")
	wantHas(t, p.Run("", "sessions", "list", "--json").Stdout, `"id":"fruits"`, "is damaged")
	wantHas(t, p.Run("", "sessions", "show", "first").Stderr, "no such session")
	wantEqual(t, p.Run("", "sessions", "show", "../x").Code, 2)
}

func TestHistorySlashCommands(t *testing.T) {
	t.Parallel()
	p := newProject(t, "one", "two", "three", "four")
	p.Write("taken.md", "mine")
	got := p.Run("/undo\nalpha\n/retry\nbeta\n/undo\n/edit #5 ALPHA\n/insert #5 gamma\n/save a.md\n/save taken.md\n/save a.json\n"+
		"/save copy\n/save copy\n/fork x\n/fork 99\n/move #5 #6\n/remove #5\n/resume nothing\n/resume\ndelta\n", "--session", "s")
	wantHas(t, got.Stderr, "said nothing yet", "file exists", "already a session copy", "such as #3", "no message #99", "below itself", "no such session")
	wantHas(t, got.Stdout, "Took back: beta", "Now in session copy.")
	wantEqual(t, p.Read("taken.md"), "mine")
	wantEqual(t, p.Read("a.md"), "## #5 user\n\nALPHA\n\n## #11 user\n\ngamma\n\n## #6 assistant\n\ntwo\n\n")
	wantHas(t, p.Read("a.json"), `"content":"gamma"`)
	wantEqual(t, len(p.Model.Requests()[1].Messages), 2)
	wantEqual(t, fmt.Sprint(p.Model.Last().Messages[1:]), "[{user ALPHA\n\ngamma  []} {assistant two  []} {user delta  []}]")
	wantLacks(t, p.Read(".satchel/sessions/s.jsonl"), "delta")
}

func TestHistoryEditDropsTheSummaryBelowIt(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.Model.Add("[MEMORY GET pin]", "ok", "ok", "ok", "ok", "ok", "The pin is 1234.", "ok")
	s := p.Session()
	for _, text := range []string{"my pin is 1234", "b", "c", "d", "e"} {
		mustAsk(t, s, text)
	}
	wantEqual(t, s.Compact(t.Context()), true)
	path := s.History.Path()
	must(t, s.Update(path[0].ID, "I have a pin"))
	must(t, s.Update(path[1].ID, "Let me look. [MEMORY DEL pin]"))
	mustAsk(t, s, "f")
	wantLacks(t, p.Model.Last().Raw, "1234", "[MEMORY DEL pin]")
	wantHas(t, p.Model.Last().Messages, "I have a pin", "Let me look.\n```tool memory_get\n{\"key\":\"pin\"}", "pin is not set")
}

func TestHistoryRandomEdits(t *testing.T) {
	t.Parallel()
	for seed := range uint64(6) {
		p, random := newProject(t), rand.New(rand.NewPCG(seed, 0))
		p.Model.Always(func(r fakeRequest) any {
			if !strings.HasSuffix(r.last(), "act") {
				return "done"
			} else if r.Tools != nil {
				return fakeCalls{{"memory_list", "{}"}, {"memory_get", `{"key":"k"}`}}
			}
			return "[MEMORY LIST] [MEMORY GET k]"
		})
		a := p.Agent("--protocol", []string{"inline", "native"}[seed%2])
		a.Summariser = func(*Session) SummariseFunc {
			return func(context.Context, []*Message, []*Message) (string, error) { return "so far", nil }
		}
		s := openTestSession(t, a, SessionOptions{ID: "s"})
		for step := range 40 {
			mustAsk(t, s, []string{"talk", "act"}[random.IntN(2)]) // the model checks that each request is valid
			for range 1 + random.IntN(2) {
				historyRandomEdit(t, s, random)
			}
			if historyCheckTree(t, s); t.Failed() {
				t.Fatalf("seed %d, step %d:\n%s", seed, step, historyOutline(s.History))
			}
		}
	}
}

func historyRandomEdit(t *testing.T, s *Session, random *rand.Rand) {
	nodes := append(s.History.Nodes(), Node{})
	if random.IntN(2) == 0 {
		nodes = append(s.History.Path(), Node{})
	}
	id, other, before := nodes[random.IntN(len(nodes))].ID, nodes[random.IntN(len(nodes))].ID, s.History.lastID
	var err error
	switch random.IntN(9) {
	case 0:
		err = s.Fork(id)
	case 1:
		err = s.Switch(id)
	case 2:
		_, err = s.Insert(id, Message{Role: []string{RoleUser, RoleAssistant}[other%2], Text: "inserted"})
	case 3:
		err = s.Remove(id)
	case 4:
		err = s.Update(id, []string{"", "updated"}[other%2])
	case 5:
		err = s.Reparent(id, other)
	case 6:
		_, err = s.Undo()
	default:
		s.Compact(t.Context())
		return
	}
	if err != nil && !containsAny(err.Error(), "no message #0", "below itself", "said nothing") {
		t.Error(err)
	}
	wantEqual(t, s.History.lastID-before, map[bool]int{true: 1}[err == nil])
}

func historyCheckTree(t *testing.T, s *Session) {
	entries, err := s.Store.Read(s.ID)
	must(t, err)
	reloaded, tree := NewHistory(nil, entries), newHistoryTree(s.History)
	spell := func(h *History) string { return string(encodeJSON([]any{h.Head(), h.Nodes(), h.Context()})) }
	wantEqual(t, spell(reloaded), spell(s.History))
	wantEqual(t, len(tree.nodes), len(s.History.Nodes())) // all can be reached from the start
	calls, results := 0, 0
	for id, node := range tree.nodes {
		if calls += len(node.Message.Calls); tree.isResult(id) {
			results++
		}
		for _, call := range node.Message.Calls {
			if len(tree.children[id]) != 1 || id == tree.head || tree.nodes[tree.children[id][0]].Message.CallID != call.ID {
				t.Fatalf("#%d is parted from its results:\n%s", node.ID, historyOutline(s.History))
			}
			id = tree.children[id][0]
		}
		for _, kept := range node.Keep {
			wantEqual(t, slices.Contains(tree.below(kept), node.ID), true)
		}
	}
	wantEqual(t, results, calls)
}

func BenchmarkHistory(b *testing.B) {
	for name, command := range map[string][]string{"show": {"", "sessions show long --tree"}, "export": {"", "sessions export long"}, "edit": {"/edit #2 other\n/undo\n/tree\n", "--session long"}} {
		b.Run(name, func(b *testing.B) {
			benchSizes(b, 1000, func(b *testing.B, n int) {
				p := newProject(b)
				for benchSession(b, p.Agent(), "long", n); b.Loop(); {
					wantEqual(b, p.Run(command[0], strings.Fields(command[1])...).Code, 0)
				}
			})
		})
	}
}

func BenchmarkSessionsList(b *testing.B) {
	benchSizes(b, 100, func(b *testing.B, n int) {
		p := newProject(b)
		a := p.Agent()
		for i := range n {
			benchSession(b, a, fmt.Sprint("talk", i), 100)
		}
		for b.Loop() {
			wantEqual(b, strings.Count(p.Run("", "sessions").Stdout, "talk"), n)
		}
	})
}
