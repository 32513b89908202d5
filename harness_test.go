// What all tests share: a scripted model server, an agent in a fresh folder, and the program as a process.

package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// TestMain lets the test binary stand in for the program, so that black-box tests need no build.
func TestMain(m *testing.M) {
	if os.Getenv("SATCHEL_TEST_AS_PROGRAM") != "" {
		main()
		return
	}
	for _, name := range []string{"LLM_API_KEY", "OPENAI_API_KEY", "LLM_BASE_URL"} {
		os.Unsetenv(name)
	}
	// A version manager's shim adds 70 ms to each agent that runs code.
	if out, err := exec.Command("python3", "-c", "import sys; print(sys.executable)").Output(); err == nil {
		os.Setenv("PATH", filepath.Dir(strings.TrimSpace(string(out)))+string(os.PathListSeparator)+os.Getenv("PATH"))
	}
	os.Exit(m.Run())
}

// A fakeModel is an OpenAI-compatible server on loopback that plays a script. An item of it is one of:
//
//	string                    a reply, streamed in small pieces
//	fakeCalls                 native tool calls
//	fakeRaw                   a status and the exact bytes
//	func(fakeRequest) any     any of these, decided when the request comes; it may block
type fakeModel struct {
	URL string         // the base URL
	Mux *http.ServeMux // for further paths, such as /props

	mu       sync.Mutex
	script   []any
	always   any // answers once the script is over, if set
	requests []fakeRequest
}

type fakeCalls [][2]string // name, arguments

type fakeRaw struct {
	Status int
	Body   string
	Header map[string]string
}

type fakeRequest struct {
	Raw      string          `json:"-"`
	Header   http.Header     `json:"-"`
	Gone     <-chan struct{} `json:"-"` // closed when the client gives up
	Model    string
	Tools    []struct{ Function ToolSpec }
	Messages []fakeMessage
}

type fakeMessage struct {
	Role    string
	Content any
	CallID  string `json:"tool_call_id"`
	Calls   []struct {
		ID       string
		Function struct{ Name, Arguments string }
	} `json:"tool_calls"`
}

func (m fakeMessage) text() string { return fmt.Sprint(m.Content) }

func (r fakeRequest) system() string { return r.Messages[0].text() }
func (r fakeRequest) last() string   { return r.Messages[len(r.Messages)-1].text() }

// invalid says what the strictest chat template would refuse in the request, or "".
func (r fakeRequest) invalid() string {
	previous, waiting := "system", []string{}
	for i, m := range r.Messages {
		switch {
		case m.Role == "system" && i == 0:
			continue
		case m.Role == "tool" && !slices.Contains(waiting, m.CallID):
			return fmt.Sprintf("message %d is a result without a call", i)
		case m.Role != "tool" && len(waiting) > 0:
			return fmt.Sprintf("message %d comes before the result of a call", i)
		case !slices.Contains([]string{"system user", "user assistant", "assistant user", "assistant tool", "tool tool", "tool assistant"}, previous+" "+m.Role):
			return fmt.Sprintf("message %d: %s follows %s", i, m.Role, previous)
		case strings.TrimSpace(m.text()) == "" && m.Calls == nil:
			return fmt.Sprintf("message %d is empty", i)
		}
		previous, waiting = m.Role, slices.DeleteFunc(waiting, func(id string) bool { return id == m.CallID })
		for _, call := range m.Calls {
			waiting = append(waiting, call.ID)
		}
	}
	if previous == "assistant" || previous == "system" || len(waiting) > 0 {
		return "it does not end with a user message or a last result"
	}
	return ""
}

// newFakeModel starts a server. Every request that it gets must be valid, and be expected by the script.
func newFakeModel(t testing.TB, script ...any) *fakeModel {
	m := &fakeModel{script: script, Mux: http.NewServeMux()}
	m.Mux.HandleFunc("POST /v1/chat/completions", func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		request := fakeRequest{Raw: string(body), Header: r.Header, Gone: r.Context().Done()}
		if err != nil {
			return // the client was cancelled or killed
		} else if err := json.Unmarshal(body, &request); err != nil || request.invalid() != "" {
			t.Errorf("invalid request (%v %s): %s", err, request.invalid(), clip(request.Raw, 3000, ""))
		}
		item := m.next(request)
		if decide, lazy := item.(func(fakeRequest) any); lazy {
			item = decide(request)
		} else if item == nil {
			t.Errorf("a request after the end of the script: %s", clip(request.last(), 500, ""))
		}
		writeFakeReply(w, item)
	})
	server := httptest.NewServer(m.Mux)
	t.Cleanup(server.Close)
	m.URL = server.URL + "/v1"
	return m
}

func (m *fakeModel) next(request fakeRequest) (item any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.requests = append(m.requests, request); len(m.script) == 0 {
		return m.always
	}
	item, m.script = m.script[0], m.script[1:]
	return item
}

// Add extends the script.
func (m *fakeModel) Add(script ...any) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.script = append(m.script, script...)
}

// Always answers every request after the script's end.
func (m *fakeModel) Always(item any) *fakeModel {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.always = item
	return m
}

func (m *fakeModel) Requests() []fakeRequest {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

func (m *fakeModel) Last() fakeRequest {
	requests := m.Requests()
	return requests[len(requests)-1]
}

func writeFakeReply(w http.ResponseWriter, item any) {
	chunk := func(delta map[string]any) {
		fmt.Fprintf(w, "data: %s\n\n", encodeJSON(map[string]any{"choices": []any{map[string]any{"delta": delta}}}))
	}
	switch item := item.(type) {
	case string:
		for piece := range slices.Chunk([]rune(item), 7+len(item)/100) {
			chunk(map[string]any{"content": string(piece)})
		}
	case fakeCalls:
		for i, call := range item {
			function := map[string]string{"name": call[0], "arguments": call[1]}
			chunk(map[string]any{"tool_calls": []any{map[string]any{"index": i, "id": newID(), "function": function}}})
		}
	case fakeRaw:
		for name, value := range item.Header {
			w.Header().Set(name, value)
		}
		w.WriteHeader(cmp.Or(item.Status, 200))
		io.WriteString(w, item.Body)
		return
	default:
		http.Error(w, "the script is over", http.StatusBadRequest)
		return
	}
	io.WriteString(w, `data: {"choices":[{"delta":{},"finish_reason":"stop"}]}`+"\n\n"+
		`data: {"choices":[],"usage":{"prompt_tokens":10,"completion_tokens":5}}`+"\n\ndata: [DONE]\n\n")
}

// A project is an agent's folder with a scripted model.
type project struct {
	t     testing.TB
	Dir   string
	Model *fakeModel
	Env   []string // added to the program's environment

	mu       sync.Mutex
	warnings []string
}

func newProject(t testing.TB, script ...any) *project {
	return &project{t: t, Dir: realPath(t.TempDir()), Model: newFakeModel(t, script...)}
}

// Write makes a file, and its folders. One that starts with #! can be run.
func (p *project) Write(name, content string) *project {
	p.t.Helper()
	path, mode := absolutePath(p.Dir, name), os.FileMode(0o644)
	if strings.HasPrefix(content, "#!") {
		mode = 0o755
	}
	must(p.t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(p.t, os.WriteFile(path, []byte(content), mode))
	return p
}

// Read returns a file's content, or "" if there is none.
func (p *project) Read(name string) string {
	data, _ := os.ReadFile(absolutePath(p.Dir, name))
	return string(data)
}

// flags points the agent at the scripted model, unless the test says where it should go.
func (p *project) flags(args []string) []string {
	var config struct{ LLM, Models json.RawMessage }
	json.Unmarshal([]byte(p.Read("config.json")), &config)
	if slices.Contains(args, "--url") || strings.Contains(string(config.LLM)+string(config.Models), "base_url") {
		return args
	}
	return append([]string{"--url", p.Model.URL}, args...)
}

// TryAgent builds an agent in this process. Flags are pairs, as in "--protocol", "native".
func (p *project) TryAgent(flags ...string) (*Agent, error) {
	given := Flags{}
	for pair := range slices.Chunk(p.flags(flags), 2) {
		given[pair[0][2:]] = append(given[pair[0][2:]], pair[1])
	}
	config, err := LoadConfig(p.Dir, given)
	if err != nil {
		return nil, err
	}
	config.Warn = func(text string) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.warnings = append(p.warnings, text)
	}
	a, err := NewAgent(config)
	if err == nil {
		a.Retry = func(attempt int, err *LLMError) (time.Duration, bool) {
			wait, again := retryWithBackoff(attempt, err)
			return wait / 1000, again
		}
		p.t.Cleanup(func() { must(p.t, a.Close()) })
	}
	return a, err
}

func (p *project) Agent(flags ...string) *Agent {
	p.t.Helper()
	a, err := p.TryAgent(flags...)
	must(p.t, err)
	return a
}

// Session opens a new session of a new agent.
func (p *project) Session(flags ...string) *Session {
	p.t.Helper()
	return openTestSession(p.t, p.Agent(flags...), SessionOptions{})
}

func (p *project) Warnings() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return strings.Join(p.warnings, "\n")
}

// Command prepares the program to run in the project's folder.
func (p *project) Command(args ...string) *exec.Cmd {
	self, err := os.Executable()
	must(p.t, err)
	cmd := exec.CommandContext(p.t.Context(), self, p.flags(args)...)
	cmd.Dir, cmd.WaitDelay = p.Dir, 5*time.Second
	cmd.Env = slices.Concat(os.Environ(), []string{"SATCHEL_TEST_AS_PROGRAM=1", "GORACE=atexit_sleep_ms=0 halt_on_error=1"}, p.Env)
	return cmd
}

type programResult struct {
	Stdout, Stderr string
	Code           int
}

// Run runs the program to its end.
func (p *project) Run(stdin string, args ...string) programResult {
	p.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := p.Command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		p.t.Fatal(err)
	}
	wantLacks(p.t, stderr.String(), "goroutine 1 [", "DATA RACE")
	return programResult{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

func openTestSession(t testing.TB, a *Agent, options SessionOptions) *Session {
	t.Helper()
	s, err := a.Open(t.Context(), options)
	must(t, err)
	return s
}

// mustAsk runs a turn that must succeed, and returns its answer.
func mustAsk(t testing.TB, s *Session, text string) string {
	t.Helper()
	turn, err := s.Ask(t.Context(), text)
	must(t, err)
	return turn.Answer
}

// invokeTool calls a tool as the model would.
func invokeTool(t testing.TB, s *Session, name, args string) Result {
	return s.Invoke(t.Context(), &Call{ToolCall: newToolCall("", name, args)})
}

// A fakeChannel keeps what it is shown, and answers questions with Reply, or as nobody if that is nil.
type fakeChannel struct {
	Reply func(context.Context, Question) Answer

	mu     sync.Mutex
	events []Event
}

func (c *fakeChannel) Serve(context.Context) error { return nil }

func (c *fakeChannel) Show(_ string, e Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.events = append(c.events, e)
}

func (c *fakeChannel) Ask(ctx context.Context, _ string, q Question) (Answer, error) {
	if c.Reply == nil {
		return Answer{}, ErrNobody
	}
	return c.Reply(ctx, q), nil
}

// Seen returns the events of one type as lines of JSON; with "", all of them.
func (c *fakeChannel) Seen(kind string) (lines string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.events {
		if kind == "" || e.Type == kind {
			lines += string(e.Line())
		}
	}
	return lines
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantEqual[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
}

// wantHas checks the text of a string, an error or anything else.
func wantHas(t testing.TB, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if text := fmt.Sprint(got); !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, clip(text, 4000, ""))
		}
	}
}

func wantLacks(t testing.TB, got any, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if text := fmt.Sprint(got); strings.Contains(text, part) {
			t.Errorf("%q must not be in:\n%s", part, clip(text, 4000, ""))
		}
	}
}

// eventually waits for something that gives no signal, such as a process ending.
func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(60 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// needSandbox skips a test that runs confined code where that cannot be done. In CI it must be possible.
func needSandbox(t testing.TB, a *Agent) {
	t.Helper()
	if _, _, err := a.Runner.Check(); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	} else {
		must(t, err)
	}
}
