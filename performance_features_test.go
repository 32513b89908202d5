// Each tool through each interface, as a user's program would call it, at a size and at ten times that.

package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

type benchArgs = map[string]any

// A benchCall is one action, and a part of its right result.
type benchCall struct {
	tool string
	args benchArgs
	want string
}

type benchFeature struct {
	name, addon string
	size        int
	prepare     func(p *project, n int) benchCall
}

func benchFeatures() []benchFeature {
	return slices.Concat(benchCoreFeatures(), benchFileFeatures(), benchOutsideFeatures())
}

func benchCoreFeatures() []benchFeature {
	return []benchFeature{
		{"memory_search-keys", "", 1000, func(p *project, n int) benchCall {
			benchKeys(p, n)
			return benchCall{"memory_search", benchArgs{"query": "key_7 w1f w2e"}, "key_"}
		}},
		{"memory_set-keys", "", 1000, func(p *project, n int) benchCall {
			benchKeys(p, n)
			return benchCall{"memory_set", benchArgs{"key": "k", "value": "v"}, "saved"}
		}},
		{"load_skill-skills", "", 100, func(p *project, n int) benchCall {
			benchWriteMany(p, n, "skills/s%d/SKILL.md", testSkill(benchLines(3), benchLines(100)))
			return benchCall{"load_skill", benchArgs{"name": "s7"}, "s7"}
		}},
		{"run-lines-printed", "", 10000, func(_ *project, n int) benchCall {
			return benchCall{"run", benchArgs{"code": fmt.Sprintf("for i in range(%d): print('line', i)", n)}, "line 0"}
		}},
		{"run-files-in-workspace", "", 1000, func(p *project, n int) benchCall {
			benchTree(p, n)
			return benchCall{"run", benchArgs{"code": "print(6 * 7)"}, "42"}
		}},
	}
}

func benchFileFeatures() []benchFeature {
	const offered = `{"tools": ["read_file", "write_file", "replace", "list_files", "grep"]}`
	return []benchFeature{
		{"read_file-lines", "files", 10000, func(p *project, n int) benchCall {
			p.Write("config.json", offered).Write("workspace/big.txt", benchLines(n)+"the end\n")
			return benchCall{"read_file", benchArgs{"path": "big.txt", "offset": n}, "the end"}
		}},
		{"write_file-lines", "files", 100, func(p *project, n int) benchCall {
			p.Write("config.json", offered)
			return benchCall{"write_file", benchArgs{"path": "new.txt", "content": benchLines(n)}, "new.txt"}
		}},
		{"list_files-files", "files", 1000, func(p *project, n int) benchCall {
			benchTree(p.Write("config.json", offered), n)
			return benchCall{"list_files", benchArgs{"glob": "last.*"}, "last.txt"}
		}},
		{"grep-files", "files", 1000, func(p *project, n int) benchCall {
			benchTree(p.Write("config.json", offered), n)
			return benchCall{"grep", benchArgs{"pattern": `the e\w+`}, "last.txt"}
		}},
		{"grep-lines", "files", 100000, func(p *project, n int) benchCall {
			p.Write("config.json", offered).Write("workspace/big.txt", benchLines(n)+"the end\n")
			return benchCall{"grep", benchArgs{"pattern": `the e\w+`}, "the end"}
		}},
	}
}

func benchOutsideFeatures() []benchFeature {
	return []benchFeature{
		{"run_command-lines", "command", 10000, func(p *project, n int) benchCall {
			p.Write("config.json", `{"tools": ["run_command"]}`)
			return benchCall{"run_command", benchArgs{"command": fmt.Sprint("seq ", n)}, "1\n2\n"}
		}},
		{"python-tool-files", "toolfiles", 5, func(p *project, n int) benchCall {
			benchWriteMany(p, n, "tools/t%d.py", "description = 'Doubles.'\ndef execute(n: int) -> int:\n    return 2 * n\n")
			return benchCall{"t3", benchArgs{"n": 21}, "42"}
		}},
		{"command-tool-files", "toolfiles", 5, func(p *project, n int) benchCall {
			benchWriteMany(p, n, "tools/t%d.json", `{"description": "Answers.", "command": ["echo", "42"]}`)
			return benchCall{"t3", benchArgs{}, "42"}
		}},
		{"hooks", "hooks", 1, func(p *project, n int) benchCall {
			hooks := slices.Repeat([]benchArgs{{"on": "before_tool", "tools": []string{"memory_list"}, "command": []string{"true"}}}, n)
			p.Write("config.json", string(encodeJSON(benchArgs{"hooks": hooks})))
			return benchCall{"memory_list", benchArgs{}, "empty"}
		}},
		{"delegate-tasks", "agents", 1, func(p *project, n int) benchCall {
			p.Write("config.json", `{"agents": {"subagents": ["aide"]}}`).Write("agents/aide.md", "---\ndescription: Helps.\n---\nHelp.")
			return benchCall{"delegate", benchArgs{"tasks": slices.Repeat([]benchArgs{{"agent": "aide", "task": "Check."}}, n)}, "verdict"}
		}},
		{"web_fetch-paragraphs", "fetch", 3000, benchPage},
		{"mcp-client-lines", "mcp", 1000, func(p *project, n int) benchCall {
			other := newProject(p.t).Write("workspace/_memory.json", string(encodeJSON(benchArgs{"k": "first " + benchLines(n)})))
			server := benchArgs{"command": "sh", "args": []string{"-c", `cd "$0" && SATCHEL_TEST_AS_PROGRAM=1 exec "$1" mcp`, other.Dir, other.Command().Path}}
			p.Write("config.json", string(encodeJSON(benchArgs{"mcpServers": benchArgs{"s": server}})))
			return benchCall{"s__memory_get", benchArgs{"key": "k"}, "first"}
		}},
	}
}

func benchLines(n int) string {
	var text strings.Builder
	for random := rand.New(rand.NewPCG(4, 4)); n > 0; n-- {
		text.WriteString(benchWords(random, 12) + "\n")
	}
	return text.String()
}

func benchWriteMany(p *project, n int, name, content string) {
	for i := range n {
		p.Write(fmt.Sprintf(name, i), content)
	}
}

// benchTree makes n files of 6 KB, twenty to a folder.
func benchTree(p *project, n int) {
	for folder := range n / 20 {
		benchWriteMany(p, 20, fmt.Sprintf("workspace/d%d/d%d/f%%d.txt", folder%10, folder), benchLines(100))
	}
	p.Write("workspace/d9/z/last.txt", "the end\n")
}

func benchPage(p *project, n int) benchCall {
	page := "<html><h1>Title</h1>" + strings.Repeat(`<div class="row"><p>Some <b>bold</b> words &amp; <a href="/next?page=2">a link</a>, and then plain text to the end of a line.</p></div>`, n)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, page) }))
	p.t.Cleanup(server.Close)
	p.Write("config.json", fmt.Sprintf(`{"tools": ["web_fetch"], "fetch": {"private_hosts": [%q]}}`, server.Listener.Addr()))
	return benchCall{"web_fetch", benchArgs{"url": server.URL}, "Title"}
}

// A benchInterface starts the program, and returns a function that has it take one turn.
type benchInterface struct {
	name, addon string
	start       func(p *project) (turn func() (answer string))
}

func benchInterfaces() []benchInterface {
	repl := func(p *project) func() string { return benchPiped(p, "go") }
	return []benchInterface{
		{"repl", "", repl},
		{"run", "", func(p *project) func() string {
			return func() string { return p.Run("", "run", "--quiet", "go").Stdout }
		}},
		{"http", "http", benchHTTP},
		{"mcp", "mcp", func(p *project) func() string {
			return benchPiped(p, `{"id": 1, "method": "tools/call", "params": {"name": "ask", "arguments": {"message": "go"}}}`, "mcp")
		}},
		{"code", "codetools", repl},
	}
}

// benchProcess returns the input and output of a program that runs until the benchmark ends.
func benchProcess(p *project, args ...string) (io.Writer, *bufio.Reader) {
	cmd := p.Command(args...)
	in, err := cmd.StdinPipe()
	must(p.t, err)
	out, err := cmd.StdoutPipe()
	must(p.t, err)
	must(p.t, cmd.Start())
	p.t.Cleanup(func() { cmd.Wait() })
	return in, bufio.NewReader(out)
}

func benchPiped(p *project, line string, args ...string) func() string {
	in, out := benchProcess(p, args...)
	return func() (answer string) {
		for fmt.Fprintln(in, line); !strings.Contains(answer, "verdict"); {
			text, err := out.ReadString('\n')
			must(p.t, err)
			answer = text
		}
		return answer
	}
}

func benchHTTP(p *project) func() string {
	_, out := benchProcess(p, "serve", "--addr", "127.0.0.1:0")
	line, err := out.ReadString('\n')
	must(p.t, err)
	address, token, _ := strings.Cut(strings.Fields(line)[2], "/#token=")
	send := func(method, path, body string) string {
		request, _ := http.NewRequest(method, address+path, strings.NewReader(body))
		request.Header.Set("Authorization", "Bearer "+token)
		response, err := http.DefaultClient.Do(request)
		must(p.t, err)
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		return string(text)
	}
	return func() string {
		var created struct{ SessionID string }
		json.Unmarshal([]byte(send("POST", "/v1/session", `{"message": "go"}`)), &created)
		return send("GET", "/v1/session/"+created.SessionID+"/stream?untilIdle", "")
	}
}

// benchThinking is how long the model takes to ask for the action.
const benchThinking = 150 * time.Millisecond

// benchModel asks for the call, and then says whether its result was right.
func benchModel(p *project, call benchCall, fromCode bool) {
	action := fmt.Sprintf("```tool %s\n%s\n```", call.tool, encodeJSON(call.args))
	if fromCode {
		action = fmt.Sprintf("```run\nimport tools\nprint(tools.%s.text(**%s))\n```", call.tool, encodeJSON(call.args))
	}
	p.Model.Always(func(r fakeRequest) any {
		if r.last() == "go" {
			time.Sleep(benchThinking)
			return action
		}
		return fmt.Sprint("verdict ", strings.Contains(r.last(), call.want))
	})
}

func benchNeeds(b *testing.B, addon string) {
	if _, err := os.Stat("with_" + addon + ".go"); addon != "" && err != nil {
		b.Skip("this build lacks the add-on")
	}
}

// BenchmarkFeatures reports the median time of a turn with one action, less the model's. For run, that includes start-up.
func BenchmarkFeatures(b *testing.B) {
	for _, feature := range benchFeatures() {
		b.Run(feature.name, func(b *testing.B) {
			benchNeeds(b, feature.addon)
			benchSizes(b, feature.size, func(b *testing.B, n int) {
				p := newProject(b)
				call := feature.prepare(p, n)
				for _, through := range benchInterfaces() {
					b.Run(through.name, func(b *testing.B) {
						benchTurns(b, &project{t: b, Dir: p.Dir, Model: newFakeModel(b)}, through, call)
					})
				}
			})
		})
	}
}

func benchTurns(b *testing.B, p *project, through benchInterface, call benchCall) {
	benchNeeds(b, through.addon)
	benchModel(p, call, through.name == "code")
	turn, times := through.start(p), []float64{}
	for b.Loop() {
		began := time.Now()
		wantHas(b, turn(), "verdict true")
		times = append(times, float64(time.Since(began)-benchThinking))
	}
	b.ReportMetric(benchMedian(times), "ns/op")
}
