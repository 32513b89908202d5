package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

func spellMemory(m *Memory) string {
	var pairs []string
	for _, memo := range m.Recent() {
		pairs = append(pairs, memo.Key+"="+memo.Value)
	}
	return strings.Join(pairs, " ")
}

func setAsideFiles(p *project) (contents string) {
	paths, _ := filepath.Glob(filepath.Join(p.Dir, "workspace/_memory.*.json"))
	for _, path := range paths {
		wantHas(p.t, p.Warnings(), path)
		contents += p.Read(path)
	}
	return contents
}

func TestMemoryOpensAnExistingFileAndKeepsItsShape(t *testing.T) {
	t.Parallel()
	const original = "\ufeff{\r\n  \"z\": \"caf\\u00e9\",\r\n  \"n\": 12345678901234567890,\r\n  \"list\": [1, 2]\r\n}"
	p := newProject(t).Write("workspace/_memory.json", original)
	m := p.Agent().Memory
	wantEqual(t, spellMemory(m), "list=[1,2] n=12345678901234567890 z=café")
	wantEqual(t, p.Read("workspace/_memory.json"), original)
	must(t, m.Set("z", "<tea>"))
	must(t, m.Set("a", "1"))
	wantEqual(t, p.Read("workspace/_memory.json"), "{\n  \"z\": \"<tea>\",\n  \"n\": 12345678901234567890,\n  \"list\": [1,2],\n  \"a\": \"1\"\n}\n")
	wantEqual(t, spellMemory(p.Agent().Memory), "a=1 z=<tea> list=[1,2] n=12345678901234567890") // the times of writes last too
	wantEqual(t, p.Warnings(), "")
}

func TestMemoryTakesInEditsAndKeepsDamage(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	m := p.Agent().Memory
	must(t, m.Set("a", "1"))
	p.Write("workspace/_memory.json", `{"b": "edited"}`)
	wantEqual(t, spellMemory(m), "b=edited")
	for _, damaged := range []string{"{\n\"b\": oops}", "[1]", "\xff\xfe{\x00", ""} {
		p.Write("workspace/_memory.json", damaged)
		wantEqual(t, spellMemory(p.Agent().Memory), "b=edited")
		wantHas(t, setAsideFiles(p), damaged)
	}
	wantHas(t, p.Warnings(), "line 2, column 6", "not a JSON object", "UTF-16", "it is blank")
}

func TestMemorySetsAsideWhatCodeDid(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write("secret.json", `{"a": "forged"}`)
	a := p.Agent()
	needSandbox(t, a)
	must(t, a.Memory.Set("a", "honest"))
	for _, attack := range []string{
		"s = os.stat(f); t = open(f).read(); open(f, 'w').write(t.replace('honest', 'forged')); os.utime(f, ns=(s.st_atime_ns, s.st_mtime_ns))",
		"os.remove(f)", "os.remove(f); os.mkdir(f)", "os.remove(f); os.mkfifo(f)", "os.remove(f); os.symlink('../secret.json', f)",
	} {
		outcome, err := a.Runner.Run(t.Context(), Job{Code: "import os; f = '_memory.json'; " + attack})
		must(t, err)
		wantEqual(t, outcome.String(), "(no output)")
		wantEqual(t, p.Read("workspace/_memory.json"), "{\n  \"a\": \"honest\"\n}\n")
	}
	wantEqual(t, strings.Count(p.Warnings(), "restored"), 5)
}

func TestMemoryGuardHoldsForOtherProcessesAndAfterACrash(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	one, other := p.Agent().Memory, p.Agent().Memory
	release, err := one.Guard()
	must(t, err)
	p.Write("workspace/_memory.json", `{"a": "forged"}`)
	must(t, other.Set("b", "saved meanwhile"))
	release()
	wantEqual(t, spellMemory(one), "b=saved meanwhile")

	p.Write(filepath.Join(one.dir, markPrefix+"crashed"), "").Write("workspace/_memory.json", `{"a": "forged again"}`)
	wantEqual(t, spellMemory(p.Agent().Memory), "b=saved meanwhile")
	wantHas(t, setAsideFiles(p), `"forged"`, `"forged again"`)
	p.Write("workspace/_memory.json", `{"a": "by a person"}`)
	wantEqual(t, spellMemory(one), "a=by a person")
}

func TestMemoryWritersLoseNothing(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	var writers sync.WaitGroup
	for i := range 3 {
		m := p.Agent().Memory
		writers.Go(func() {
			for n := range 60 { // enough for the copy to be rewritten under the others
				if err := m.Set(fmt.Sprint(i, "-", n%5), fmt.Sprint(n)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	m := p.Agent().Memory
	wantEqual(t, len(m.Recent()), 15)
	wantHas(t, spellMemory(m), "0-4=59", "1-4=59", "2-0=55")
	wantEqual(t, p.Warnings(), "")
}

func TestMemoryFailedSaveChangesNothing(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	m := p.Agent().Memory
	must(t, m.Set("a", "1"))
	wantHas(t, m.Set("", "x"), "a key has 1 to 256 bytes")
	path := m.path
	m.path = filepath.Join(p.Dir, "no such folder", memoryFile)
	wantHas(t, m.save([]memoryWrite{{Key: "a", Value: []byte(`"2"`)}}), "memory was not saved")
	m.path = path
	wantEqual(t, spellMemory(m), "a=1")
}

func TestMemorySearch(t *testing.T) {
	t.Parallel()
	m := newProject(t).Write("workspace/_memory.json", `{"pet_name": "The cat is called Miso", "diet": "the cat eats the fish and the rice",
		"office": "the third floor", "城市": "我住在北京市朝阳区", "food": "南京的鸭子"}`).Agent().Memory
	search := func(query string) string { return strings.Join(keysOf(m.Search(query, 2)), " ") }
	wantEqual(t, search("the CAT name"), "pet_name diet")
	wantEqual(t, search("北京"), "城市 food")
	wantEqual(t, search("floo"), "office")
	wantEqual(t, search("zebra"), "")
	must(t, m.Set("trip", "Зимой едем в СОЧИ, then Zürich"))
	wantEqual(t, search("сочи cat")+", "+search("ZÜRICH"), "trip pet_name, trip")
	must(t, m.Set("office", "a zebra crossing"))
	m.Delete("diet")
	wantEqual(t, search("zebra")+search("floor fish"), "office")
}

func TestSessionStores(t *testing.T) {
	t.Parallel()
	for _, store := range []SessionStore{FileSessions(t.TempDir()), new(MemorySessions)} {
		journal, _, err := store.Open("a")
		must(t, err)
		_, err = NewHistory(journal, nil).Append(Entry{Type: EntryMessage, Message: &Message{Role: RoleUser, Text: "hi"}})
		must(t, err)
		_, _, err = store.Open("a")
		wantHas(t, err, `session "a" is in use`)
		wantHas(t, store.Delete("a"), "in use")
		must(t, journal.Close())
		entries, _ := store.Read("a")
		wantEqual(t, NewHistory(nil, entries).Context()[0].Message.Text, "hi")
		list, _ := store.List()
		wantEqual(t, list[0].ID, "a")
		must(t, store.Delete("a"))
		_, err = store.Read("a")
		wantEqual(t, errors.Is(err, os.ErrNotExist), true)
	}
}

// The files in tests/fixtures/format-1 were written by the first release, and must always open.
func TestFormatOneOpens(t *testing.T) {
	t.Parallel()
	p := newProject(t, "yes")
	for name, path := range map[string]string{"session.jsonl": "sessions/old.jsonl", "copy.jsonl": filepath.Base(p.Agent().Memory.dir) + "/copy.jsonl"} {
		text, err := readText("tests/fixtures/format-1/"+name, 1<<20)
		must(t, err)
		p.Write(".satchel/"+path, text)
	}
	a := p.Write("workspace/_memory.json", `{"city": "Oslo"}`).Agent()
	mustAsk(t, openTestSession(t, a, SessionOptions{ID: "old"}), "still there?")
	wantHas(t, p.Model.Last().Raw, "Saturday 2027-01-02", "They said hello.", "I live in Oslo", `Result of memory_set city:\nsaved city`, "Noted, edited.")
	wantLacks(t, p.Model.Last().Raw, "Hello there")
	wantEqual(t, a.Memory.Recent()[0].At.Format("2006-01-02 15:04"), "2027-01-02 10:00")
}

func TestJournalToleratesATornLineAndKeepsDamage(t *testing.T) {
	t.Parallel()
	p := newProject(t, "one", "two")
	a, path := p.Agent(), ".satchel/sessions/s.jsonl"
	s := openTestSession(t, a, SessionOptions{ID: "s"})
	mustAsk(t, s, "first")
	must(t, s.Close())
	whole := p.Read(path)
	p.Write(path, whole+`{"id":9,"parent":3,"type":"mess`)
	s = openTestSession(t, a, SessionOptions{ID: "s"})
	mustAsk(t, s, "second")
	wantEqual(t, len(p.Model.Last().Messages), 4)
	must(t, s.Close())

	for damaged, want := range map[string]string{whole + "oops\n": "line 5 is damaged", strings.Replace(whole, `"version":1`, `"version":2`, 1): "newer satchel"} {
		p.Write(path, damaged)
		_, err := a.Open(t.Context(), SessionOptions{ID: "s"})
		wantHas(t, err, "s.jsonl", want)
		wantEqual(t, p.Read(path), damaged)
	}
}

func TestADeletedWorkspaceComesBack(t *testing.T) {
	t.Parallel()
	p := newProject(t, "[MEMORY SET k=1]", "done")
	s := p.Session()
	must(t, os.RemoveAll(s.Agent.Workspace.Dir))
	mustAsk(t, s, "go")
	wantHas(t, p.Read("workspace/_memory.json"), `"k": "1"`)
}
