// The benchmarks behind references/performance.md: go test -run '^$' -bench . .

package main

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

// benchSizes runs a benchmark at a size and at ten times that, to show how its cost grows.
func benchSizes(b *testing.B, size int, run func(b *testing.B, n int)) {
	for _, n := range []int{size, 10 * size} {
		b.Run(fmt.Sprint(n), func(b *testing.B) { run(b, n) })
	}
}

// benchWords returns text in which a few words are common and most are rare, as in real notes.
func benchWords(random *rand.Rand, n int) string {
	words := make([]string, n)
	for i := range words {
		words[i] = fmt.Sprintf("w%x", random.IntN(1+random.IntN(1+random.IntN(20000))))
	}
	return strings.Join(words, " ")
}

func BenchmarkStartWithSkills(b *testing.B) {
	benchSizes(b, 1000, func(b *testing.B, n int) {
		p, random := newProject(b), rand.New(rand.NewPCG(1, 1))
		for i := range n {
			p.Write(fmt.Sprintf("skills/s%d/SKILL.md", i), testSkill(benchWords(random, 55), benchWords(random, 1200)))
		}
		for b.Loop() {
			p.Session().SystemPrompt(b.Context())
		}
	})
}

func benchMedian(values []float64) float64 {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

func benchKeys(p *project, keys int) *rand.Rand {
	random, content := rand.New(rand.NewPCG(2, 2)), map[string]string{}
	for i := range keys {
		content[fmt.Sprint("key_", i)] = benchWords(random, 20)
	}
	p.Write("workspace/_memory.json", string(encodeJSON(content)))
	return random
}

func BenchmarkMemorySet(b *testing.B) {
	benchSizes(b, 10000, func(b *testing.B, n int) {
		p := newProject(b)
		random, m := benchKeys(p, n), p.Agent().Memory
		for b.Loop() {
			must(b, m.Set(fmt.Sprint("key_", random.IntN(2*n)), benchWords(random, 20)))
		}
	})
}

func BenchmarkMemorySearch(b *testing.B) {
	benchSizes(b, 10000, func(b *testing.B, n int) {
		p, firsts := newProject(b), []float64{}
		random, m := benchKeys(p, n), new(Memory)
		for range 9 {
			m = p.Agent().Memory
			runtime.GC() // a model's reply comes between opening and searching
			began := time.Now()
			m.Search(benchWords(random, 3), 5)
			firsts = append(firsts, time.Since(began).Seconds()*1000)
		}
		for b.Loop() {
			m.Search(benchWords(random, 3), 5)
		}
		b.ReportMetric(benchMedian(firsts), "first-ms")
	})
}

func benchSession(b *testing.B, a *Agent, id string, messages int) {
	s, random := openTestSession(b, a, SessionOptions{ID: id}), rand.New(rand.NewPCG(3, 3))
	for i := range messages {
		s.History.Append(Entry{Type: EntryMessage, Message: &Message{Role: []string{RoleUser, RoleAssistant}[i%2], Text: benchWords(random, 60)}})
	}
	must(b, s.Close())
}

func BenchmarkResume(b *testing.B) {
	benchSizes(b, 10000, func(b *testing.B, n int) {
		a := newProject(b).Agent()
		for benchSession(b, a, "long", n); b.Loop(); {
			s := openTestSession(b, a, SessionOptions{ID: "long"})
			wantEqual(b, len(s.History.Context()), n)
			s.Close()
		}
	})
}

func BenchmarkPipedInput(b *testing.B) {
	benchSizes(b, 10000, func(b *testing.B, n int) {
		p, input := newProject(b), benchLines(n)
		for p.Model.Always("Read."); b.Loop(); {
			wantHas(b, p.Run(input, "run", "go").Stdout, "Read.")
		}
	})
}

// BenchmarkREPLTurns includes the journal's sync at the end of each turn, and the summaries.
func BenchmarkREPLTurns(b *testing.B) {
	benchSizes(b, 200, func(b *testing.B, n int) {
		p := newProject(b)
		for p.Model.Always("Noted."); b.Loop(); {
			wantEqual(b, strings.Count(p.Run(strings.Repeat("Hello again.\n", n)).Stdout, "Noted."), n)
		}
	})
}

func BenchmarkStreamedChunks(b *testing.B) {
	benchSizes(b, 20000, func(b *testing.B, n int) {
		p := newProject(b)
		for p.Model.Always(fakeRaw{Body: strings.Repeat(`data: {"choices":[{"delta":{"content":"word "}}]}`+"\n\n", n) + "data: [DONE]\n\n"}); b.Loop(); {
			wantEqual(b, strings.Count(p.Run("", "run", "go").Stdout, "word"), n)
		}
	})
}

// BenchmarkRunRound times a round with a run block, from the reply to the next request, beside a bare Python.
func BenchmarkRunRound(b *testing.B) {
	var rounds, bare []float64
	var replied time.Time
	python, _, err := newProject(b).Agent().Runner.Check()
	must(b, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if io.Copy(io.Discard, r.Body); !strings.HasSuffix(r.URL.Path, "/completions") {
			return
		} else if !replied.IsZero() {
			rounds = append(rounds, time.Since(replied).Seconds()*1000)
		}
		time.Sleep(150 * time.Millisecond)
		began := time.Now()
		exec.Command(python.Executable, "-c", "print(6 * 7)").Run()
		bare, replied = append(bare, time.Since(began).Seconds()*1000), time.Now()
		writeFakeReply(w, "```run\nprint(6 * 7)\n```")
	}))
	defer server.Close()
	p := newProject(b)
	for b.Loop() {
		replied = time.Time{}
		wantHas(b, p.Run("", "--url", server.URL, "--max-rounds", "30", "run", "go").Stderr, "  42")
	}
	b.ReportMetric(benchMedian(rounds), "round-ms")
	b.ReportMetric(benchMedian(bare), "bare-python-ms")
}

// BenchmarkSoak is far more turns than a person takes in an hour, each with code and a save. It reports what is left over.
func BenchmarkSoak(b *testing.B) {
	p := newProject(b)
	p.Model.Always(func(r fakeRequest) any {
		p.Model.mu.Lock()
		defer p.Model.mu.Unlock()
		if p.Model.requests = nil; r.last() == "work" {
			return "```run\nprint(1)\n```\n[MEMORY SET k=v]"
		}
		return "done"
	})
	s := p.Session()
	measure := func(turns int) (heap float64, goroutines, descriptors, processes int) {
		for range turns {
			mustAsk(b, s, "work")
		}
		time.Sleep(200 * time.Millisecond)
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		open, _ := os.ReadDir("/dev/fd")
		children, _ := exec.Command("pgrep", "-P", fmt.Sprint(os.Getpid())).Output()
		return float64(stats.HeapAlloc), runtime.NumGoroutine(), len(open), len(strings.Fields(string(children)))
	}
	heap, goroutines, descriptors, processes := measure(20)
	for b.Loop() {
		h, g, d, c := measure(1000)
		b.ReportMetric((h-heap)/1000, "heap-bytes/turn")
		b.ReportMetric(float64(g-goroutines), "goroutines")
		b.ReportMetric(float64(d-descriptors), "descriptors")
		b.ReportMetric(float64(c-processes), "processes")
	}
}
