// Where a replayed turn departs from its recording, and from what that expects.

package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// replayDifferences compares the results of one reply. If none were recorded, the actions only have to succeed.
func replayDifferences(a *Agent, recorded, live []replayResult) (differences []string) {
	for i := range max(len(recorded), len(live)) {
		switch {
		case i >= len(live):
			differences = append(differences, a.T("%s did not run", recorded[i].Tool))
		case recorded == nil && !live[i].Failed:
		case i >= len(recorded):
			differences = append(differences, a.T("%s gave a result that the recording lacks:\n  now:      %s", live[i].Tool, replayShow(live[i], 0)))
		case !recorded[i].matches(live[i]):
			from := replayFirstChange(*cmp.Or(recorded[i].Output, new(string)), *live[i].Output)
			differences = append(differences, a.T("%s differs from the recording:\n  recorded: %s\n  now:      %s",
				live[i].Tool, replayShow(recorded[i], from), replayShow(live[i], from)))
		}
	}
	return differences
}

var replayMemoTime = pattern(`(?m) \(\d{4}-\d\d-\d\d \d\d:\d\d\)$`)

func (r replayResult) matches(live replayResult) bool {
	steady := func(output string) string {
		if strings.HasPrefix(r.Tool, "memory_") {
			output = replayMemoTime().ReplaceAllString(output, "")
		}
		return strings.ReplaceAll(output, "\r\n", "\n")
	}
	return r.Tool == live.Tool && r.Failed == live.Failed && (r.Output == nil || steady(*r.Output) == steady(*live.Output))
}

// replayFirstChange returns where to start showing two texts: at the line in which they part, or near that place.
func replayFirstChange(a, b string) int {
	same := 0
	for same < min(len(a), len(b)) && a[same] == b[same] {
		same++
	}
	return max(strings.LastIndexByte(a[:same], '\n')+1, len(headOf(a, max(same-100, 0))))
}

func replayShow(r replayResult, from int) string {
	text := (*cmp.Or(r.Output, new(string)))[from:]
	if from > 0 {
		text = "…" + text
	}
	if r.Failed {
		text = "(failed) " + text
	}
	return strings.ReplaceAll(clip(cmp.Or(text, r.Tool+" succeeded"), 600, ""), "\n", "\n            ")
}

// check returns what was expected of a turn and not found.
func (e replayExpect) check(t *Turn, live *replayTurn, last *Request) (misses []string) {
	a := t.Session.Agent
	want := func(what, text string, parts ...string) {
		for _, part := range parts {
			if !strings.Contains(text, part) {
				misses = append(misses, a.T("expected %q in %s, which is %q", part, what, oneLine(a.Secrets.Redact(text), 200)))
			}
		}
	}
	want("answer", t.Answer, e.Answer...)
	if e.Output != nil {
		want("output", live.output(), e.Output...)
	}
	if e.Prompt != nil {
		want("prompt", replayPrompt(last), e.Prompt...)
	}
	for _, name := range slices.Sorted(maps.Keys(e.Files)) {
		if text, err := replayWorkspaceFile(a.Workspace, name); err != nil {
			misses = append(misses, a.T("expected the file %s: %v", name, err))
		} else {
			want(name, text, e.Files[name])
		}
	}
	for _, key := range slices.Sorted(maps.Keys(e.Memory)) {
		if a.Memory == nil {
			misses = append(misses, a.T("expected %s in memory, which is off", key))
		} else if value, found := a.Memory.Get(key); !found {
			misses = append(misses, a.T("expected %s in memory", key))
		} else {
			want("memory "+key, value, e.Memory[key])
		}
	}
	return misses
}

func (t *replayTurn) output() string {
	var text strings.Builder
	for _, reply := range t.Replies {
		for _, result := range reply.Results {
			fmt.Fprintln(&text, *result.Output)
		}
	}
	return text.String()
}

func replayPrompt(request *Request) string {
	parts := []string{request.System, string(encodeJSON(request.Tools))}
	for _, m := range request.Messages {
		parts = append(parts, m.Text)
	}
	return strings.Join(parts, "\n")
}

func replayWorkspaceFile(w *Workspace, name string) (string, error) {
	path, err := w.Resolve(name)
	if err != nil {
		return "", err
	}
	data, err := readFile(path, replayMaxBytes)
	return string(data), err
}
