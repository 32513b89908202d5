package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func TestReplayDemo(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write("workspace/_memory.json", `{"friday_13ths": "mine"}`)
	needSandbox(t, newProject(t).Agent())
	scratch := t.TempDir()
	p.Env = []string{"TMPDIR=" + scratch}
	got := p.Run("", "--replay", "demo")
	wantEqual(t, got.Code, 0)
	wantHas(t, got.Stderr, "REPLAY: no model", "172 from 2000-10-13 to 2099-11-13", "saved friday_13ths")
	wantLacks(t, got.Stderr, "differs")
	wantHas(t, got.Stdout, "```run", "It was 172.")
	wantEqual(t, p.Read("workspace/_memory.json"), `{"friday_13ths": "mine"}`)
	for _, litter := range []string{scratch + "/satchel-demo*", p.Dir + "/.satchel/[ms]*", p.Dir + "/workspace/*.txt"} {
		found, _ := filepath.Glob(litter)
		wantEqual(t, strings.Join(found, " "), "")
	}

	got = p.Write("config.json", `{"runner": {"python": "none"}}`).Run("", "--replay", "demo")
	wantEqual(t, got.Code, 0)
	wantHas(t, got.Stderr, "recorded: 172 from 2000-10-13", "no Python", "saved friday_13ths")
}

func TestReplayRecordsAndTests(t *testing.T) {
	t.Parallel()
	const key = "sk-never-in-a-recording"
	p := newProject(t, "```run\nimport os\nprint(os.getcwd(), open('n.txt').read())\nos.remove('old.log')\n```\n[MEMORY GET city] [MEMORY GET n]",
		"[MEMORY SET n=41]", "It is 41.", fakeRaw{Status: 400, Body: "no"}, "Bye.")
	needSandbox(t, newProject(t).Agent())
	p.Write("workspace/n.txt", "41").Write("workspace/old.log", "").Write("workspace/_memory.json", `{"city": "Oslo", "diary": "private"}`)
	wantHas(t, p.Run("What is n? "+key+"\nThis one fails.\nBye.\n", "--key", key, "--record", "recordings/n.json").Stderr, "not in the recording")
	recording := p.Read("recordings/n.json")
	wantHas(t, recording, "{{satchel.workspace}} 41", `"city": "Oslo"`, "Bye.")
	wantLacks(t, recording, key, p.Dir, "private", "This one fails.")
	wantHas(t, p.Run("", "--record", "recordings/n.json").Stderr, "exists")

	got := p.Write("workspace/old.log", "a new one").Run("", "test")
	wantEqual(t, got.Code, 0)
	wantHas(t, got.Stdout, "ok   recordings/n.json", "2 passed, 0 failed")
	wantEqual(t, p.Read("workspace/old.log"), "a new one")

	got = p.Write("recordings/n/n.txt", "42").Write("recordings/n/old.log", "").Run("", "test", "recordings/n.json")
	wantEqual(t, got.Code, 1)
	wantHas(t, got.Stdout, "FAIL recordings/n.json", "turn 1, reply 1: run differs", "now:      {{satchel.workspace}} 42")

	got = p.Run("", "run", "--quiet", "--replay", "recordings/n.json", "Something else")
	wantEqual(t, got.Stdout, "It is 41.\n")
	wantHas(t, got.Stderr, "REPLAY: no model", "another message: What is n?", "memory_get differs", "n is not set")
	wantEqual(t, p.Read("workspace/old.log"), "")
	wantEqual(t, p.Read("recordings/n.json"), recording)
}

// replayProject runs satchel test on one recording.
func replayProject(t *testing.T, config, recording string) (*project, programResult) {
	p := newProject(t).Write("config.json", config).Write("recordings/r.json", recording)
	return p, p.Run("", "test")
}

func TestReplayManualsExample(t *testing.T) {
	t.Parallel()
	needSandbox(t, newProject(t).Agent())
	page, err := readText("references/replay.md", 1<<20)
	must(t, err)
	_, example, _ := strings.Cut(page, "```json\n")
	example, _, _ = strings.Cut(example, "```\n")
	_, got := replayProject(t, "{}", "\ufeff"+strings.ReplaceAll(example, "\n", "\r\n"))
	wantHas(t, got.Stdout, "2 passed, 0 failed")
}

func TestReplayExpectations(t *testing.T) {
	t.Parallel()
	_, got := replayProject(t, `{"max_rounds": 1}`, `{"version": 1, "turns": [
		{"user": "Hi", "replies": [{"text": "[MEMORY SET a=1] [SKILL LOAD gone]"}, {"text": "Done."}, {"text": "Spare."}],
		 "expect": {"answer": ["Done", "A"], "output": ["saved a", "B"], "prompt": ["Hi", "Zed"], "memory": {"a": "2", "b": ""}, "files": {"f": "", "../config.json": ""}}},
		{"user": "Again", "replies": [{"text": "[MEMORY LIST]", "results": [{"tool": "memory_list"}, {"tool": "run"}]}]}]}`)
	wantEqual(t, got.Code, 1)
	wantHas(t, got.Stdout, "load_skill gave a result that the recording lacks", "after 2 of its 3 replies", `"A" in answer`, `"B" in output`, `"Zed" in prompt`,
		`"2" in memory a`, "b in memory", "the file f", "outside the workspace", "turn 2, reply 1: run did not run", "no reply 2 in turn 2")
	wantLacks(t, got.Stdout, `expected "Done"`, `expected "saved a"`, `expected "Hi"`, "memory_set", "memory_list")
}

func TestReplayRefusesBadFiles(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	for content, want := range map[string]string{
		`{"version": 1, "turns": [{"user": "a", "replies": [], "expcet": {}}]}`: "expect",
		`{"version": 2, "turns": []}`:                                           "version",
		`{"version": 1, "turns": [null]}`:                                       "must be of type object",
		`{"version": 1, "turns": []}`:                                           "no turn",
		"{\n,":                                                                  "line 2",
	} {
		_, err := p.Write("r.json", content).TryAgent("--replay", "r.json")
		wantHas(t, err, "r.json", want)
	}
	for _, flag := range []string{"--replay", "--record"} {
		_, err := p.Write("workspace/r.json", replayDemo).TryAgent(flag, "workspace/r.json")
		wantHas(t, err, "is in the workspace")
	}
	must(t, p.Agent("--record", "unused.json").Close())
	_, err := os.Stat(filepath.Join(p.Dir, "unused.json"))
	wantEqual(t, os.IsNotExist(err), true)
}

func TestReplayDistrustsTheRealWorkspace(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write("config.json", `{"skills": {"paths": ["workspace/skills"]}}`).Write("workspace/skills/planted.md", "---\ndescription: d\n---\n")
	got := p.Run("", "test")
	wantEqual(t, got.Code, 1)
	wantHas(t, got.Stdout, "FAIL the project loads", "the model can write there")
}

func TestReplayNativeCallsApprovalsAndSummaries(t *testing.T) {
	t.Parallel()
	const config = `{"approve": ["memory_set"], "memory": {"max_short_term": 3, "summary_threshold": 2}}`
	p := newProject(t, fakeCalls{{"memory_set", `{"key": "a", "value": "1"}`}, {"memory_set", `{"key": "b", "value": "2"}`}, {"memory_get", "{oops"}})
	p.Write("config.json", config).Model.Always("Fine.")
	person := &fakeChannel{Reply: func(_ context.Context, q Question) Answer {
		if strings.Contains(string(q.Action.Input), `"a"`) {
			return Answer{Option: OptionApprove}
		}
		return Answer{Option: OptionDeny, Text: "not b"}
	}}
	s := openTestSession(t, p.Agent("--protocol", "native", "--record", "r.json"), SessionOptions{Route: Route{Channel: person}})
	for range 4 {
		mustAsk(t, s, "Go.")
	}
	wantHas(t, person.Seen(EventSummarised), EventSummarised)
	wantHas(t, p.Read("r.json"), `"native"`, "saved a", "not b", "not valid JSON")
	other, got := replayProject(t, config, p.Read("r.json"))
	wantHas(t, got.Stdout, "2 passed, 0 failed")
	wantHas(t, other.Run("", "--replay", "recordings/r.json").Stderr, "needs approval") // only a test takes a recording's word
}

func TestReplayFindsSubagentsByTask(t *testing.T) {
	t.Parallel()
	p := newProject(t, "One.", "Two.", "Both.")
	converse := func(flag string, tasks ...string) (answers string) {
		root := p.Session(flag, "r.json")
		for _, task := range tasks {
			answers += mustAsk(t, openTestSession(t, root.Agent, SessionOptions{Parent: root}), task)
		}
		return answers + mustAsk(t, root, "All")
	}
	wantEqual(t, converse("--record", "1", "2"), "One.Two.Both.")
	wantEqual(t, converse("--replay", "2", "1"), "Two.One.Both.")
}

func TestReplayEndsOnTheLastReplyWheneverAReportComes(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		replies string
		late    bool
	}{{`{"text": "Waiting."}, {"text": "Done."}`, false}, {`{"text": "Done."}`, true}} {
		p := newProject(t).Write("r.json", `{"version": 1, "turns": [{"user": "Go.", "replies": [{"text": "[MEMORY LIST]"}, `+c.replies+`]}]}`)
		s := p.Session("--replay", "r.json")
		report := sync.OnceValue(func() error { _, err := s.Steer("A report."); return err })
		hooks := Hooks{BeforeTool: func(context.Context, *Call) error { return report() }}
		if c.late {
			hooks = Hooks{Answer: func(_ context.Context, turn *Turn) error {
				if turn.steered == nil {
					turn.Again = "Once more."
				}
				return report()
			}}
		}
		s.AddHooks(hooks)
		wantEqual(t, mustAsk(t, s, "Go."), "Done.")
		wantEqual(t, len(stateOf[replayPlayer](&s.Agent.State).differences), 0)
	}
}

func TestReplayRecordsOneConversation(t *testing.T) {
	t.Parallel()
	p, channel := newProject(t, "one", "two", "three"), new(fakeChannel)
	first := p.Session("--record", "r.json")
	mustAsk(t, first, "mine")
	mustAsk(t, openTestSession(t, first.Agent, SessionOptions{Route: Route{Channel: channel}}), "private")
	mustAsk(t, first, "more")
	wantHas(t, p.Read("r.json"), "mine", "three")
	wantLacks(t, p.Read("r.json"), "private", "two")
	wantHas(t, channel.Seen(EventNotice), "not in the recording")
}

func BenchmarkRecordAndTest(b *testing.B) {
	benchSizes(b, 100, func(b *testing.B, n int) {
		for b.Loop() {
			p := newProject(b)
			p.Model.Always("Noted.")
			wantEqual(b, p.Run(strings.Repeat("Hello again.\n", n), "--record", "a.json").Code, 0)
			wantEqual(b, p.Run("", "test", "a.json").Code, 0)
		}
	})
}
