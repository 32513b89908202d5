package main

import (
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"
)

func toolfilesProject(t *testing.T, script ...any) *project {
	needSandbox(t, newProject(t).Agent())
	return newProject(t, script...)
}

// toolfilesExample copies an example into tools/, with its server changed to site.
func toolfilesExample(p *project, name, site string) {
	text, err := readText("references/examples/toolfiles/"+name, 1<<20)
	must(p.t, err)
	p.Write("tools/"+name, regexp.MustCompile(`https://[^/]+`).ReplaceAllString(text, site))
}

func TestToolfilesExamples(t *testing.T) {
	t.Parallel()
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"current_condition": [{"temp_C": "21", "uv": 3, "weatherDesc": [{"value": "Sun in %s"}]}], "weather": []}`, r.URL.Path[1:])
	})
	mux.HandleFunc("/res/v1/web/search", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"web": {"results": [{"title": %q, "age": 1, "description": %q}]}}`, r.URL.RawQuery, r.Header.Get("X-Subscription-Token"))
	})
	site := httptest.NewServer(mux)
	defer site.Close()
	p := toolfilesProject(t, "```tool weather\n{\"place\": \"São Paulo\"}\n```\n```tool top_words\n{\"path\": \"a b\", \"count\": 1}\n```",
		fakeCalls{{"web_search", `{"query": "a&b"}`}, {"count_lines", `{"paths": ["a b"]}`}}, "done")
	for _, name := range []string{"weather.json", "web_search.json", "top_words.py", "count_lines.json"} {
		toolfilesExample(p, name, site.URL)
	}
	p.Write("workspace/a b", "x y\nY\n").Env = []string{"BRAVE_API_KEY=swordfish-1"}
	result := p.Run("", "run", "go", "--protocol", "native")
	wantHas(t, result.Stderr, `{"current_condition":[{"temp_C":"21","weatherDesc":[{"value":"Sun in São Paulo"}]}]}`, `{"y": 2}`, "▸ Weather",
		`{"web":{"results":[{"description":"[redacted]","title":"q=a%26b&count=5"}]}}`, "2 a b")
	wantHas(t, p.Model.Last().Raw, "how many words to give")
}

const toolfilesTyped = `from __future__ import annotations
import dataclasses, enum, os, sys
from typing import Annotated, Literal, Optional
import _helper

description = "Try types."
env = ["TOOLFILES_KEY"]
Size = Literal["s", "l"]

class Mode(enum.Enum):
    FAST = "fast"

@dataclasses.dataclass
class Point:
    x: int
    next: Optional[Point] = None

async def execute(size: Size, mode: Mode, points: list[Point], note: Optional[str], *, n: Annotated[float, "a number"] = 1.5):
    """
    Args:
        size (str): how
            big
    :param mode: how fast

    points : list
        where
    """
    print("not a part of the result")
    return [mode.name, points[0].x / n, note, _helper.x, os.environ["TOOLFILES_KEY"], os.getcwd() in sys.path]
`

func TestToolfilesPython(t *testing.T) {
	t.Parallel()
	p := toolfilesProject(t).Write("tools/typed.py", "\ufeff"+strings.ReplaceAll(toolfilesTyped, "\n", "\r\n")).Write("tools/_helper.py", "x = 7")
	p.Write("workspace/_helper.py", "x = 'planted'").Write("private", "hush")
	p.Write("tools/peek.py", "description = 'Read.'\ndef execute(path):\n    print(open(path).read())")
	config, err := LoadConfig(p.Dir, nil)
	must(t, err)
	config.Env["TOOLFILES_KEY"] = "swordfish-1"
	a, err := NewAgent(config)
	must(t, err)
	defer a.Close()
	s := openTestSession(t, a, SessionOptions{})
	wantEqual(t, s.Tool("typed").Schema.signature(),
		`{"size": "s"|"l" (how big), "mode": "fast" (how fast), "points": [{"x": integer, "next"?: any}] (where), "n"?: number (a number), "note"?: string}`)
	call := `{"size": "s", "mode": "fast", "points": [{"x": 3}]`
	wantEqual(t, invokeTool(t, s, "typed", call+`}`).Text, `["FAST", 2.0, null, 7, "[redacted]", false]`)
	wantHas(t, invokeTool(t, s, "typed", call+`, "n": 0}`).Text, `typed.py", line 29`, "ZeroDivisionError")
	wantHas(t, invokeTool(t, s, "typed", call+`, "n": "1"}`).Text, `"n" must be of type number`)
	wantEqual(t, invokeTool(t, s, "peek", `{"path": "_helper.py"}`).Text, "x = 'planted'")
	wantHas(t, invokeTool(t, s, "peek", `{"path": "../private"}`).Text, "outside the sandbox")
}

func TestToolfilesNetworkIsDeclared(t *testing.T) {
	t.Parallel()
	site := httptest.NewServer(http.NotFoundHandler())
	defer site.Close()
	tool := fmt.Sprintf("import socket\ndescription = 'Connect.'\ndef execute():\n    return bool(socket.create_connection(('127.0.0.1', %s)))\n", parseAddress(site.URL).Port())
	s := toolfilesProject(t).Write("tools/without.py", tool).Write("tools/with.py", tool+"network = True").Session()
	wantEqual(t, invokeTool(t, s, "with", `{}`).Text, "true")
	wantHas(t, invokeTool(t, s, "without", `{}`).Hint, "set network to true in tools/without.py")
}

func TestToolfilesBrokenOnesAreNamed(t *testing.T) {
	t.Parallel()
	const good, head = "description = 'Fine.'\ndef execute(): pass\n", `{"description": "d", "parameters": {"properties": {"x": {}}},` + "\n"
	broken := [][3]string{
		{"syntax.py", good + "def (", "line 3: "},
		{"module.py", good + "import no_such_module", "line 3: no module named no_such_module"},
		{"bare.py", "\ndef execute(): pass", "line 2: there is no description"},
		{"script.py", "open('ran', 'w')", "line 1: there is no `def execute"},
		{"setting.py", good + "env = 'KEY'", "line 3: env must be a list"},
		{"run.py", good, "there is already a tool run"},
		{"two words.py", good, "a tool's name is"},
		{"wide.py", "\xff\xfed\x00", "saved as UTF-16"},
		{"comma.json", head + "}", "line 2, column 1"},
		{"key.json", head + `"comand": []}`, `line 2: unknown key "comand"; the nearest valid one is "command"`},
		{"unused.json", head + `"command": ["echo", "{y}"]}`, `line 1: the parameter "x" is not used`},
		{"type.json", `{"description": "d", "command": ["echo", "{x}"],
"parameters": {"properties": {"x": {"type": "str"}}}}`, `line 2: "str" is not a type`},
		{"shell.json", head + `"command": ["sh", "-c", "echo {x}"]}`, `line 2: "echo {x}": an argument cannot be a part of a script`},
		{"absent.json", head + `"command": ["no-such-program", "{x}"]}`, `line 2: the program "no-such-program"`},
		{"lost.json", head + `"command": ["sh", "lost.sh", "{x}"]}`, `line 2: the script "lost.sh" is not in tools/`},
		{"host.json", head + `"http": {"url": "http://{x}.test/"}}`, `line 2: "url" has an argument in its host`},
		{"unset.json", head + `"http": {"url": "${TOOLFILES_UNSET}/?{x}"}}`, `line 2: "${TOOLFILES_UNSET}/?{x}" needs the environment variable`},
	}
	p := toolfilesProject(t).Write("tools/good.py", good)
	for _, c := range broken {
		p.Write("tools/"+c[0], c[1])
	}
	s := p.Session()
	for _, c := range broken {
		wantHas(t, p.Warnings(), "tools/"+c[0]+": "+c[2])
	}
	wantEqual(t, s.Tool("good").Description, "Fine.")
	wantHas(t, toolfilesDoctor(t.Context(), s.Agent), "tools/syntax.py line 3", "tools/good.py runs confined")
	_, err := os.Stat(p.Dir + "/workspace/ran")
	wantEqual(t, os.IsNotExist(err), true)
}

func TestToolfilesStartPythonOnlyForAChange(t *testing.T) {
	t.Parallel()
	p := toolfilesProject(t).Write("tools/a.py", "description = 'One.'\ndef execute(): pass").Write("tools/b.py", "def (")
	wantEqual(t, p.Agent().Runner.tier != nil, true)
	s := p.Session()
	wantEqual(t, s.Agent.Runner.tier, nil)
	wantEqual(t, s.Tool("a").Description, "One.")
	wantEqual(t, strings.Count(p.Warnings(), "tools/b.py: line 1"), 2)
	p.Write("tools/a.py", "description = 'Two.'\ndef execute(): pass")
	wantEqual(t, p.Session().Tool("a").Description, "Two.")
}

func TestToolfilesIgnoreWhatTheModelCanWrite(t *testing.T) {
	t.Parallel()
	const tool = `{"description": "d", "http": {"url": "http://127.0.0.1/"}}`
	for link, target := range map[string]string{"tools": "workspace", "tools/a.json": "workspace/a.json", "tools/_helper.py": "workspace/a.json"} {
		p := newProject(t).Write("workspace/a.json", tool)
		if link != "tools" {
			p.Write("tools/b.json", tool)
		}
		if os.Symlink(p.Dir+"/"+target, p.Dir+"/"+link) != nil {
			t.Skip("no links here")
		}
		s := p.Session()
		wantHas(t, p.Warnings(), "the model can write there")
		wantEqual(t, s.Tool("a"), nil)
		wantEqual(t, s.Tool("b") != nil, link == "tools/a.json")
	}
}

func TestToolfilesHazards(t *testing.T) {
	t.Parallel()
	f := &toolfile{toolfileSpec: toolfileSpec{Parameters: map[string]any{
		"properties": map[string]any{"x": map[string]any{}, "maybe": map[string]any{}}, "required": []any{"x"},
	}}}
	for commands, hazardous := range map[string]bool{
		"{x}, sh -c {x}, env bash -o pipefail -c {x}, python3 {x}, python3 -m {x}, node --eval={x}, awk {x}, sed s/a/{x}/, ssh host {x}, ls -{x}, ls --{x}=1, head -n {maybe}": true,
		"ls {x}, head -n {x}, ls --sort={maybe}, ls -- {maybe}, sh -c cat sh {x}, python3 a.py -f {x}, awk {print} {x}, sh -c ${x}":                                            false,
	} {
		for command := range strings.SplitSeq(commands, ", ") {
			items := strings.Fields(command)
			if reason := f.hazard(items[:len(items)-1], items[len(items)-1]); (reason != "") != hazardous {
				t.Errorf("%s: %q", command, reason)
			}
		}
	}
}

func TestToolfilesCommand(t *testing.T) {
	t.Parallel()
	p := toolfilesProject(t).Write("tools/show.sh", `printf '<%s>' "$@"`).Write("workspace/show.sh", "echo planted")
	s := p.Write("tools/show.json", `{"description": "d", "parameters": {"properties": {"a": {}, "b": {}}}, "command": ["sh", "show.sh", "--a={a}", "{b}"]}`).Session()
	wantEqual(t, invokeTool(t, s, "show", `{"a": "-1 {b}", "b": ["$(id); *", 2]}`).Text, "<--a=-1 {b}><$(id); *><2>")
	wantEqual(t, invokeTool(t, s, "show", `{"b": true}`).Text, "<true>")
	wantHas(t, invokeTool(t, s, "show", `{"b": ["x", "--help"]}`).Text, "{b} may not start with -")
}

func TestToolfilesRequest(t *testing.T) {
	t.Parallel()
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("a redirect left the server") }))
	defer other.Close()
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/v/away" {
			http.Redirect(w, r, other.URL, http.StatusTemporaryRedirect)
		}
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %s [%s] %s", r.Method, r.RequestURI, r.Header.Get("X-Note"), body)
	}))
	defer site.Close()
	p := newProject(t)
	for name, body := range map[string]string{"json": `{"v": "{v}", "in": ["id {id}"]}`, "form": `{"v": "{v}"}`} {
		p.Write("tools/"+name+".json", `{"description": "d", "parameters": {"properties": {"id": {}, "v": {}}, "required": ["id"]},
			"http": {"url": "`+site.URL+`/v/{id}?v={v}&x=1", "headers": {"X-Note": "{v}"}, "`+name+`": `+body+`}}`)
	}
	s := p.Session()
	for _, c := range [][3]string{
		{"json", `{"id": "a/b?#\"", "v": [1, 2]}`, `POST /v/a%2Fb%3F%23%22?v=1&v=2&x=1 [[1,2]] {"in":["id a/b?#\""],"v":[1,2]}`},
		{"json", `{"id": 5}`, `POST /v/5?x=1 [] {"in":["id 5"]}`},
		{"form", `{"id": 5, "v": "${PATH}&a"}`, `POST /v/5?v=%24%7BPATH%7D%26a&x=1 [${PATH}&a] v=%24%7BPATH%7D%26a`},
		{"form", `{"id": ".."}`, "{id} may not be empty"},
		{"form", `{"id": "a/../b"}`, "{id} may not be empty"},
		{"form", `{"id": 5, "v": "a\r\nX-Other: b"}`, "invalid header field value"},
		{"form", `{"id": "away"}`, "HTTP 307"},
	} {
		wantHas(t, invokeTool(t, s, c[0], c[1]).Text, c[2])
	}
}

func TestToolfilesTrustTheModelsCA(t *testing.T) {
	t.Parallel()
	site := httptest.NewTLSServer(http.NotFoundHandler())
	defer site.Close()
	p := newProject(t).Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: site.Certificate().Raw})))
	p.Write("config.json", `{"llm": {"ca_file": "ca.pem"}}`).Write("tools/get.json", `{"description": "Get.", "http": {"url": "`+site.URL+`"}}`)
	wantHas(t, invokeTool(t, p.Session(), "get", "{}").Text, "HTTP 404")
}
