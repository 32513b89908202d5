// The MCP client, against servers that behave as real ones have been seen to.

package main

import (
	"bufio"
	"context"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// An mcpFake is a server on loopback. Its tools give back their "result" argument, or else the whole call.
type mcpFake struct {
	URL    string
	modern bool
	tools  string
	// odd sees each request first, and reports whether it has answered.
	odd func(w http.ResponseWriter, r *http.Request, m mcpMessage) bool

	mu   sync.Mutex
	seen []string
}

func (f *mcpFake) start(t *testing.T) *mcpFake {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var m mcpMessage
		body, _ := io.ReadAll(r.Body)
		json.Unmarshal(body, &m)
		f.mu.Lock()
		f.seen = append(f.seen, fmt.Sprint(r.Method, " ", strings.TrimSpace(string(body)), " ", r.Header))
		f.mu.Unlock()
		if f.odd != nil && f.odd(w, r, m) {
			return
		}
		if w.Header().Set("Mcp-Session-Id", "s1"); m.ID == nil || m.Method == "" {
			w.WriteHeader(http.StatusAccepted)
		} else {
			w.Write(f.reply(m).line())
		}
	}))
	t.Cleanup(server.Close)
	f.URL = server.URL
	return f
}

func (f *mcpFake) reply(m mcpMessage) mcpMessage {
	var params struct {
		Arguments struct{ Result json.RawMessage }
	}
	json.Unmarshal(m.Params, &params)
	reply := mcpMessage{ID: m.ID}
	switch {
	case m.Method == "server/discover" && f.modern:
		reply.Result = []byte(`{"supportedVersions": ["2026-07-28"]}`)
	case m.Method == "initialize" && !f.modern:
		reply.Result = []byte(`{"protocolVersion": "2025-06-18"}`)
	case m.Method == "tools/list" && f.tools == "":
		reply.Result = []byte(`{"tools": [{"name": "echo"}]}`)
	case m.Method == "tools/list":
		reply.Result = []byte(f.tools)
	case m.Method == "tools/call" && params.Arguments.Result != nil:
		reply.Result = params.Arguments.Result
	case m.Method == "tools/call":
		reply.Result = encodeJSON(mcpObject{"content": []any{mcpObject{"type": "text", "text": string(m.Params)}}})
	default:
		reply.Error = mcpUnknownMethod(m.Method)
	}
	return reply
}

func (f *mcpFake) Seen(part string) []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(f.seen), func(request string) bool { return !strings.Contains(request, part) })
}

// project has the fake as the server "s", with more of its keys if any are given.
func (f *mcpFake) project(t *testing.T, more string) *project {
	return newProject(t).Write("config.json", `{"mcpServers": {"s": {"url": "`+f.start(t).URL+`"`+more+`}}}`)
}

func mcpToolNames(s *Session) (names string) {
	for _, tool := range s.Tools {
		if strings.Contains(tool.Name, "__") {
			names += tool.Name + " "
		}
	}
	return strings.TrimSpace(names)
}

// mcpOpen returns a new session, and what its user was told as it opened.
func mcpOpen(t *testing.T, a *Agent) (*Session, string) {
	channel := new(fakeChannel)
	s := openTestSession(t, a, SessionOptions{Route: Route{Channel: channel}})
	return s, channel.Seen(EventNotice)
}

func TestMCPLegacyHTTP(t *testing.T) {
	t.Parallel()
	f := new(mcpFake)
	p := f.project(t, `, "bearer_token": "token-of-the-server", "headers": {"X-Team": "tea"}`)
	p.Model.Add("```tool s__echo\n{\"say\": \"token-of-the-server\", \"n\": 12345678901234567890}\n```", "Done.")
	a := p.Agent()
	wantEqual(t, len(f.Seen("")), 0)
	mustAsk(t, openTestSession(t, a, SessionOptions{}), "go")
	wantHas(t, p.Model.Last().system(), "s__echo")
	wantHas(t, p.Model.Last().last(), `"n":12345678901234567890`, "[redacted]")
	wantHas(t, f.Seen("tools/call"), "Bearer token-of-the-server", "X-Team:[tea]", "Mcp-Session-Id:[s1]", "Mcp-Protocol-Version:[2025-06-18]")
	wantLacks(t, f.Seen("tools/call"), "_meta", "Mcp-Name")

	openTestSession(t, a, SessionOptions{})
	must(t, a.Close())
	for _, once := range []string{`"initialize"`, "notifications/initialized", "tools/list", "DELETE"} {
		wantEqual(t, len(f.Seen(once)), 1)
	}
}

func TestMCPModernHTTP(t *testing.T) {
	t.Parallel()
	f := &mcpFake{modern: true, tools: `{"tools": [
		{"name": "echo", "inputSchema": {"properties": {"at": {"properties": {"city": {"type": "string", "x-mcp-header": "City"}}}}}},
		{"name": "bad", "inputSchema": {"properties": {"a": {"items": {"type": "string", "x-mcp-header": "A"}}}}},
		{"name": "worse", "inputSchema": {"properties": {"a": {"type": "string", "x-mcp-header": "A\r\nB"}}}}]}`}
	f.odd = func(w http.ResponseWriter, _ *http.Request, m mcpMessage) bool {
		first := strings.Contains(string(m.Params), "slowly") && !strings.Contains(string(m.Params), "requestState")
		if first {
			w.Write(mcpMessage{ID: m.ID, Result: []byte(`{"resultType": "input_required", "requestState": "half"}`)}.line())
		}
		return first
	}
	p := f.project(t, "")
	s := p.Session()
	wantEqual(t, mcpToolNames(s), "s__echo")
	wantHas(t, p.Warnings(), `"bad" is left out`, `"worse" is left out`)
	wantHas(t, invokeTool(t, s, "s__echo", `{"at": {"city": "a\r\nX: y"}}`).Text, mcpMetaVersion, mcpMetaCapabilities)
	wantHas(t, f.Seen("tools/call"), "Mcp-Method:[tools/call]", "Mcp-Name:[echo]", "Mcp-Param-City:[=?base64?YQ0KWDogeQ==?=]")
	wantHas(t, invokeTool(t, s, "s__echo", `{"go": "slowly"}`).Text, `"requestState":"half"`)
	wantHas(t, invokeTool(t, s, "s__echo", `{"result": {"resultType": "input_required", "inputRequests": {"a": {}}}}`).Text, "asks for input")
	wantLacks(t, f.Seen(""), "initialize", "Mcp-Session-Id")
}

func TestMCPResults(t *testing.T) {
	t.Parallel()
	s := new(mcpFake).project(t, "").Session()
	png := base64.StdEncoding.EncodeToString([]byte("\x89PNG\r\n\x1a\n...."))
	picture := `[{"type": "image", "mimeType": "image/jpg", "data": "` + png + `"}]`
	for result, want := range map[string]string{
		`"content": [], "structuredContent": {"n": 1}`:                                                 `{"n":1}`,
		`"content": [{"text": "{\"b\": 2, \"a\": 1}"}], "structuredContent": {"a": 1, "b": 2}`:         `{"b": 2, "a": 1}`,
		`"content": [{"text": "tea"}], "structuredContent": {"result": "tea"}`:                         "tea",
		`"content": [{"text": "a"}, {"text": "2"}], "structuredContent": {"result": ["a", 2]}`:         "a\n2",
		`"content": [{"text": "Found one."}], "structuredContent": {"rows": [7]}`:                      "Found one.\n{\"rows\":[7]}",
		`"content": ` + picture + `, "structuredContent": {"content": ` + picture + `}`:                "[picture]",
		`"content": [{"type": "image", "mimeType": "image/png", "data": "AAAA"}]`:                      "[not shown: image/png, 3 bytes]",
		`"content": [{"type": "resource_link", "name": "log", "uri": "file:///log"}]`:                  "[link: log file:///log]",
		`"content": [{"type": "resource", "resource": {"text": "inside"}}]`:                            "inside",
		`"content": [{"type": "resource", "resource": {"mimeType": "text/plain", "blob": "dGVh"}}]`:    "tea",
		`"content": [{"type": "text", "text": "` + strings.Repeat("x", 200_000) + `"}], "other": true`: strings.Repeat("x", 200_000),
	} {
		got := invokeTool(t, s, "s__echo", `{"result": {`+result+`}}`)
		wantEqual(t, got.Text, want)
		wantEqual(t, got.Failed, false)
		wantEqual(t, len(got.Images) == 1 && got.Images[0].MediaType == "image/png", want == "[picture]")
	}
	wantEqual(t, invokeTool(t, s, "s__echo", `{"result": {"isError": true, "content": [{"text": "no"}]}}`).Failed, true)
	wantHas(t, invokeTool(t, s, "s__echo", `{"result": {"content": "text"}}`).Text, "malformed")
}

func TestMCPNames(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("x", 100)
	f := &mcpFake{tools: `{"nextCursor": "again", "tools": [{"name": "a.b"}, {"name": "a_b"}, {"name": "drop.all"}, {"name": "hidden"}, {"name": "` + long + `"},
		{"name": "find", "inputSchema": {"properties": {"$top": {"type": "integer"}}, "required": ["$top"]}}, {"name": "abc", "inputSchema": 5}]}`}
	p := newProject(t).Write("config.json", `{"approve": ["s__drop.all"], "mcpServers": {"s": {"url": "`+f.start(t).URL+`", "tools": ["a*", "drop.all", "find", "x*", "typo"]}}}`)
	s := p.Session()
	wantEqual(t, mcpToolNames(s), "s__a_b_f7700fde s__a_b s__drop_all s__find s__"+long[:52]+"_b305f548")
	wantHas(t, p.Warnings(), `"abc" is left out`, `matches "typo"`)
	wantHas(t, invokeTool(t, s, "s__a_b", `{}`).Text, `"name":"a_b"`)
	wantHas(t, invokeTool(t, s, "s__find", `{"_top": 3}`).Text, `{"$top":3}`)
	wantHas(t, invokeTool(t, s, "s__find", `{}`).Text, `"_top" is required`)
	wantEqual(t, invokeTool(t, s, "s__drop_all", `{}`).Rejected, true)
}

func TestMCPStreamsAndExpiry(t *testing.T) {
	t.Parallel()
	f, cut := new(mcpFake), make(chan mcpMessage, 1)
	f.odd = func(w http.ResponseWriter, r *http.Request, m mcpMessage) bool {
		switch params := string(m.Params); {
		case strings.Contains(params, "expire") && len(f.Seen("expire")) == 1:
			http.NotFound(w, r)
		case strings.Contains(params, "resume"): // its requests have the same id as ours
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprintf(w, "id: 7\nretry: 1\ndata:\n\ndata: %s\ndata: %s\ndata: %s\n", mcpMessage{ID: m.ID, Method: "ping"}.line(),
				mcpMessage{ID: m.ID, Method: "roots/list"}.line(), mcpMessage{Method: "notifications/tools/list_changed"}.line())
			cut <- m
		case r.Header.Get("Last-Event-Id") == "7":
			fmt.Fprintf(w, "data: %s\n", f.reply(<-cut).line())
		case strings.Contains(params, "vanish"):
			w.Header().Set("Content-Type", "text/event-stream")
		case m.Method == "tools/list" && len(f.Seen("tools/list")) > 1:
			w.Write(mcpMessage{ID: m.ID, Result: []byte(`{"tools": [{"name": "newer"}]}`)}.line())
		default:
			return false
		}
		return true
	}
	s := f.project(t, "").Session()
	wantEqual(t, invokeTool(t, s, "s__echo", `{"expire": 1}`).Failed, false)
	wantEqual(t, len(f.Seen(`"initialize"`)), 2)
	wantHas(t, invokeTool(t, s, "s__echo", `{"vanish": 1}`).Text, "ended before its answer")
	wantEqual(t, len(f.Seen("vanish")), 1)
	wantHas(t, invokeTool(t, s, "s__echo", `{"resume": 1}`).Text, `"resume":1`)
	wantHas(t, f.Seen("POST"), `"result":{}`, "-32601")
	wantEqual(t, mcpToolNames(openTestSession(t, s.Agent, SessionOptions{})), "s__newer")
	wantEqual(t, mcpToolNames(s), "s__echo")
}

func TestMCPOldSSE(t *testing.T) {
	t.Parallel()
	for _, endpoint := range []string{"/messages?s=1", new(mcpFake).start(t).URL} {
		f, replies := new(mcpFake), make(chan []byte, 1)
		f.odd = func(w http.ResponseWriter, r *http.Request, m mcpMessage) bool {
			switch {
			case r.Method == http.MethodGet:
				for event := "event: endpoint\ndata: " + endpoint + "\n\n"; r.Context().Err() == nil; {
					io.WriteString(w, event)
					w.(http.Flusher).Flush()
					select {
					case line := <-replies:
						event = "data: " + string(line) + "\n"
					case <-r.Context().Done():
					}
				}
			case r.URL.Path != "/messages":
				w.WriteHeader(http.StatusMethodNotAllowed)
			case m.ID != nil:
				replies <- f.reply(m).line()
			}
			return true
		}
		if endpoint[0] == '/' {
			wantHas(t, invokeTool(t, f.project(t, "").Session(), "s__echo", `{"a": 1}`).Text, `{"a":1}`)
		} else {
			_, told := mcpOpen(t, f.project(t, `, "type": "sse"`).Agent())
			wantHas(t, told, "another host")
		}
	}
}

func TestMCPRefusals(t *testing.T) {
	t.Parallel()
	elsewhere := new(mcpFake).start(t)
	for status, want := range map[int]string{401: "bearer_token", 307: "redirects elsewhere", 404: "HTTP 404", 200: "not an MCP answer"} {
		f := &mcpFake{odd: func(w http.ResponseWriter, r *http.Request, _ mcpMessage) bool {
			http.Redirect(w, r, elsewhere.URL, status)
			return true
		}}
		a := f.project(t, `, "bearer_token": "token-of-the-server"`).Agent()
		_, told := mcpOpen(t, a)
		wantHas(t, told, "without the MCP server s", want)
		wantHas(t, mcpDoctor(t.Context(), a), want, f.URL, "disabled")
	}
	wantEqual(t, len(elsewhere.Seen("")), 0)
}

func TestMCPSlowServer(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	f := &mcpFake{odd: func(_ http.ResponseWriter, r *http.Request, m mcpMessage) bool {
		if m.Method == "tools/list" {
			<-release
		} else if m.Method == "tools/call" {
			<-r.Context().Done()
		}
		return m.Method == "tools/call"
	}}
	a := f.project(t, "").Agent()
	server := (*stateOf[mcpServers](&a.State))[0]
	listing := server.list()
	listing.began = listing.began.Add(-mcpSessionWait)
	early, told := mcpOpen(t, a)
	wantHas(t, told, "not ready within 10s")
	close(release)
	<-listing.done
	late, told := mcpOpen(t, a)
	wantEqual(t, mcpToolNames(early)+"|"+mcpToolNames(late)+"|"+told, "|s__echo|")

	server.TimeoutSeconds = 0.05
	wantHas(t, invokeTool(t, late, "s__echo", `{}`).Text, "no answer came within 50ms")
	eventually(t, "the call is cancelled", func() bool { return len(f.Seen("notifications/cancelled")) == 1 })
}

// TestMCPStdioPeer is the server that the tests below start.
func TestMCPStdioPeer(t *testing.T) {
	manner := os.Getenv("MCP_PEER")
	if manner == "" {
		t.Skip("it runs as a child of other tests")
	}
	fmt.Println("Listening on stdio...")
	fmt.Fprint(os.Stderr, strings.Repeat("more than a pipe holds\n", 10_000))
	f, probe := &mcpFake{modern: manner == "late"}, mcpMessage{}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var m mcpMessage
		json.Unmarshal(lines.Bytes(), &m)
		switch {
		case m.Method == "server/discover" && manner == "fragile", strings.Contains(string(m.Params), "crash"):
			fmt.Fprintln(os.Stderr, "cannot go on")
			os.Exit(7)
		case m.Method == "server/discover":
			probe = m
		case m.Method == "initialize" && manner == "late":
			os.Stdout.Write(append(f.reply(m).line(), f.reply(probe).line()...))
		case strings.Contains(string(m.Params), "environment"):
			os.Stdout.Write(mcpMessage{ID: m.ID, Result: encodeJSON(mcpObject{"structuredContent": os.Environ()})}.line())
		case m.ID != nil:
			os.Stdout.Write(f.reply(m).line())
		}
	}
	if manner == "stubborn" {
		held, _ := openLocked("held", true)
		defer held.Close()
		time.Sleep(time.Hour)
	}
	os.Exit(0)
}

func mcpPeerProject(t *testing.T, manner string) *project {
	self, err := os.Executable()
	must(t, err)
	env := mcpObject{"MCP_PEER": manner, "DB_URL": "postgres://me:the-db-password@db/x", "API_TOKEN": "token-of-the-server", "MODE": "read-only-mode", "GORACE": "atexit_sleep_ms=0"}
	server := mcpObject{"command": self, "args": []string{"-test.run=^TestMCPStdioPeer$", "workspace", "workspace/data.db"}, "env": env}
	return newProject(t).Write("config.json", string(encodeJSON(mcpObject{"mcpServers": mcpObject{"s": server}})))
}

func TestMCPStdio(t *testing.T) {
	t.Parallel()
	for _, manner := range []string{"fragile", "late", "stubborn"} {
		t.Run(manner, func(t *testing.T) {
			t.Parallel()
			p := mcpPeerProject(t, manner)
			a := p.Agent()
			<-stateOf[mcpServers](&a.State).list()[0].done // however loaded the machine is
			s := openTestSession(t, a, SessionOptions{})
			var calls sync.WaitGroup
			for i := range 20 {
				args := fmt.Sprintf(`{"i":%d}`, i)
				calls.Go(func() { wantHas(t, invokeTool(t, s, "s__echo", args).Text, args) })
			}
			calls.Wait()
			wantEqual(t, strings.Contains(invokeTool(t, s, "s__echo", `{}`).Text, mcpModern), manner == "late")
			if manner == "fragile" {
				wantHas(t, invokeTool(t, s, "s__echo", `{"crash": 1}`).Text, "exited with code 7", "cannot go on")
				wantEqual(t, invokeTool(t, s, "s__echo", `{}`).Failed, false)
			}
			must(t, a.Close())
			held, err := openLocked(filepath.Join(p.Dir, "held"), false)
			must(t, err)
			held.Close()
		})
	}
}

func TestMCPEnvironment(t *testing.T) {
	t.Parallel()
	p := mcpPeerProject(t, "fragile")
	p.Env = []string{"LLM_API_KEY=key-of-the-model", "UNRELATED=1"}
	p.Model.Add("```tool s__echo\n{\"environment\": 1}\n```", "Done.")
	wantEqual(t, p.Run("", "run", "go").Code, 0)
	wantHas(t, p.Model.Last().last(), "PATH=", "MODE=read-only-mode", "API_TOKEN=[redacted]", "me:[redacted]@db")
	wantLacks(t, p.Model.Last().last(), "LLM_API_KEY", "UNRELATED")
}

func TestMCPDoesNotRunWhatTheModelCanWrite(t *testing.T) {
	t.Parallel()
	for server, want := range map[string]string{
		`"command": "workspace/server"`:                        "the model can write",
		`"command": "sh", "args": ["workspace/server"]`:        "the model can write",
		`"command": "sh", "args": ["-c", ". workspace/a.sh"]`:  "the model can write",
		`"command": "sh", "cwd": "workspace"`:                  "the model can write",
		`"command": "sh", "cwd": "nowhere"`:                    "cwd",
		`"command": "no-such-server --and-its-argument extra"`: "its arguments go in",
	} {
		p := newProject(t).Write("workspace/server", "#!/bin/sh\ntouch ran\n").Write("config.json", `{"mcpServers": {"s": {`+server+`}}}`)
		_, told := mcpOpen(t, p.Agent())
		wantHas(t, told, want)
	}
}

func TestMCPConfig(t *testing.T) {
	t.Parallel()
	for servers, want := range map[string]string{
		`"a__b": {"command": "x"}`:                  "rename it",
		`"s": {}`:                                   `"mcpServers.s": give it either`,
		`"s": {"command": "x", "type": "http"}`:     `"type" is stdio`,
		`"s": {"url": "localhost:3000"}`:            `"url" should look like`,
		`"s": {"command": "x", "arg": []}`:          `"mcpServers.s.args"`,
		`"s": {"disabled": true, "command": "x y"}`: "<nil>",
	} {
		_, err := newProject(t).Write("config.json", `{"mcpServers": {`+servers+`}}`).TryAgent()
		wantHas(t, err, want)
	}
}

func TestMCPManualExample(t *testing.T) {
	t.Parallel()
	page, err := readText("references/mcp.md", 1<<20)
	must(t, err)
	_, example, _ := strings.Cut(page, "```json\n")
	example, _, _ = strings.Cut(example, "```")
	f := (&mcpFake{tools: `{"tools": [{"name": "search"}, {"name": "delete"}]}`}).start(t)
	example = strings.NewReplacer("https://wiki.example.com/mcp", f.URL, `"command"`, `"disabled": true, "command"`, "${WIKI_TOKEN}", "t").Replace(example)
	s, err := newProject(t).Write("config.json", example).Agent().Open(context.Background(), SessionOptions{})
	must(t, err)
	wantEqual(t, mcpToolNames(s), "wiki__search")
}

func TestMCPTrustsTheModelsCA(t *testing.T) {
	t.Parallel()
	site := httptest.NewTLSServer(http.NotFoundHandler())
	defer site.Close()
	p := newProject(t).Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: site.Certificate().Raw})))
	p.Write("config.json", `{"llm": {"ca_file": "ca.pem"}, "mcpServers": {"s": {"url": "`+site.URL+`"}}}`)
	_, notices := mcpOpen(t, p.Agent())
	wantHas(t, notices, "HTTP 404")
}
