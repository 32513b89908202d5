package main

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// An httpClient talks to a daemon as a user's program would.
type httpClient struct {
	t          testing.TB
	URL, Token string
	client     *http.Client
}

func newHTTPClient(t testing.TB, address, token string) *httpClient {
	return &httpClient{t, address, token, &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}}
}

func httpServe(t testing.TB, a *Agent) (*httpClient, *httpServer) {
	serveInTest(t, a)
	h := a.Channels["http"].(*httpServer)
	return newHTTPClient(t, h.URL, h.token), h
}

// httpStartProgram runs `satchel serve` as a process, and follows the link that it prints.
func httpStartProgram(p *project) (*httpClient, *exec.Cmd) {
	cmd := p.Command("serve", "--addr", "127.0.0.1:0")
	out, err := cmd.StdoutPipe()
	must(p.t, err)
	must(p.t, cmd.Start())
	p.t.Cleanup(func() { cmd.Wait() })
	line, err := bufio.NewReader(out).ReadString('\n')
	must(p.t, err)
	address, token, _ := strings.Cut(strings.Fields(line)[2], "/#token=")
	return newHTTPClient(p.t, address, token), cmd
}

// open sends a request such as "GET /health". Headers are pairs.
func (c *httpClient) open(route, body string, headers ...string) *http.Response {
	c.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.URL+path, strings.NewReader(body))
	must(c.t, err)
	request.Header.Set("Authorization", "Bearer "+c.Token)
	for ; len(headers) > 0; headers = headers[2:] {
		request.Header.Set(headers[0], headers[1])
	}
	if request.Header.Get("Transfer-Encoding") != "" {
		request.ContentLength = -1
	}
	request.Host = request.Header.Get("Host")
	response, err := c.client.Do(request)
	must(c.t, err)
	return response
}

func (c *httpClient) want(status int, route, body string, headers ...string) string {
	c.t.Helper()
	response := c.open(route, body, headers...)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if must(c.t, err); response.StatusCode != status {
		c.t.Errorf("%s %v: got %d, want %d: %s", route, headers, response.StatusCode, status, clip(string(text), 500, ""))
	}
	return string(text)
}

// start begins a session, and returns its path.
func (c *httpClient) start(message string) string {
	c.t.Helper()
	var reply struct{ SessionID string }
	must(c.t, json.Unmarshal([]byte(c.want(202, "POST /v1/session", fmt.Sprintf(`{"message": %q}`, message))), &reply))
	return "/v1/session/" + reply.SessionID
}

func (c *httpClient) settled(session string) string {
	c.t.Helper()
	return c.want(200, "GET "+session+"/stream?untilIdle", "")
}

type httpLine struct {
	Type string
	Data EventData
	Meta struct {
		SessionID   string
		Index, Head int
	}
}

// follow returns a function that reads the stream up to an event of some type.
func (c *httpClient) follow(path string) func(kind string) []httpLine {
	response := c.open("GET "+path, "")
	c.t.Cleanup(func() { response.Body.Close() })
	decoder := json.NewDecoder(response.Body)
	return func(kind string) (lines []httpLine) {
		c.t.Helper()
		for len(lines) == 0 || lines[len(lines)-1].Type != kind {
			lines = append(lines, httpLine{})
			must(c.t, decoder.Decode(&lines[len(lines)-1]))
		}
		return lines
	}
}

// httpManualBody returns what the curl example in a page of the manual posts.
func httpManualBody(t testing.TB, name string) string {
	page, err := readText("references/"+name+".md", 1<<20)
	must(t, err)
	_, body, _ := strings.Cut(page, " -d '")
	body, _, _ = strings.Cut(body, "'\n")
	return body
}

func httpLast(lines []httpLine) httpLine { return lines[len(lines)-1] }

func TestHTTPIsClosedByDefault(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write("config.json", `{"http": {"hosts": ["agent.example"], "max_body_mb": 0.01}}`)
	c, _ := httpServe(t, serveAgent(p))
	wantEqual(t, p.Read(".satchel/token"), c.Token+"\n")
	for _, header := range []string{"", "Bearer", "Bearer wrong", "Basic " + c.Token} {
		for _, route := range []string{"GET /v1/session", "POST /v1/session", "GET /v1/session/x/stream?token=" + c.Token, "GET /unknown"} {
			c.want(401, route, `{"message": "hi"}`, "Authorization", header)
		}
	}
	c.want(200, "GET /health", "", "Authorization", "")
	for _, origin := range []string{"http://other.example", "null", "http://127.0.0.1:1", "http://localhost"} {
		c.want(403, "GET /v1/session", "", "Origin", origin)
	}
	c.want(403, "GET /v1/session", "", "Host", "other.example", "Origin", "http://other.example")
	c.want(403, "GET /health", "", "Host", "localhost.other.example")
	c.want(200, "GET /v1/session", "", "Origin", c.URL)
	c.want(200, "GET /v1/session", "", "Host", "Agent.example:443")
	c.want(200, "GET /v1/session", "", "Origin", "https://agent.example")
	large := `{"message": "` + strings.Repeat("x", 11000) + `"}`
	wantHas(t, c.want(413, "POST /v1/session", large), "http.max_body_mb")
	c.want(413, "POST /v1/session", large, "Transfer-Encoding", "chunked")
	for _, body := range []string{"", "[]", `{"message": " "}`, `{"mesage": "hi"}`, `{"message": "a"}{}`, `{"images": [{"data": "aGk="}]}`} {
		c.want(400, "POST /v1/session", body)
	}
	c.want(404, "POST /v1/session/none", `{"message": "hi"}`)
	c.want(400, "GET /v1/session/..%2Ftoken/tree", "")
	wantHas(t, c.want(200, "GET /v1/session", ""), `"sessions":[]`)
}

func TestHTTPManualExample(t *testing.T) {
	t.Parallel()
	c, _ := httpServe(t, serveAgent(newProject(t, "42")))
	var reply struct{ SessionID string }
	must(t, json.Unmarshal([]byte(c.want(202, "POST /v1/session", httpManualBody(t, "http"))), &reply))
	wantHas(t, c.settled("/v1/session/"+reply.SessionID), "6 times 7", `"message":"42"`, EventSessionWaiting)
}

func TestHTTPSwitchedOff(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write("config.json", `{"http": {"enabled": false}}`)
	_, err := NewDaemon(serveAgent(p), io.Discard)
	wantHas(t, err, "nothing to serve")
	wantEqual(t, p.Read(".satchel/token"), "")
}

func TestHTTPWithTLSAndAGivenToken(t *testing.T) {
	t.Parallel()
	donor := httptest.NewTLSServer(nil)
	defer donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	must(t, err)
	p := newProject(t).Write("config.json", `{"http": {"tls_cert": "cert.pem", "tls_key": "key.pem"}}`)
	_, err = NewDaemon(serveAgent(p), io.Discard)
	wantHas(t, err, "http.tls_cert", "cert.pem")
	p.Write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: donor.Certificate().Raw})))
	p.Write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	a := serveAgent(p)
	a.Config.Env["SATCHEL_TOKEN"] = "a-given-token"
	c, _ := httpServe(t, a)
	roots := x509.NewCertPool()
	roots.AddCert(donor.Certificate())
	c.client.Transport.(*http.Transport).TLSClientConfig = &tls.Config{RootCAs: roots}
	wantHas(t, c.URL, "https://")
	c.want(200, "GET /v1/session", "", "Authorization", "Bearer a-given-token")
	wantEqual(t, p.Read(".satchel/token"), "")
}

func TestHTTPApprovesSteersAndCancels(t *testing.T) {
	t.Parallel()
	held, _ := serveHeld("never")
	p := newProject(t, "[MEMORY SET a=1]", "saved").Write("config.json", `{"approve": ["memory_set"], "serve": {"max_queue": 1}}`)
	c, h := httpServe(t, serveAgent(p))
	session := c.start("remember")
	until := c.follow(session + "/stream")
	answer := `{"inputResponses": [{"requestId": "` + httpLast(until(EventQuestion)).Data.Requests[0].ID + `", "optionId": "approve"}]}`
	wantHas(t, c.want(200, "GET /v1/session", ""), `"title":"remember"`, `"running":true`, `"asking":true`)
	c.want(200, "POST "+session, `{"message": "be brief", "steer": true}`)
	wantHas(t, c.want(429, "POST "+session, `{"message": "more"}`), "serve.max_queue")
	c.want(409, "POST "+session+"/fork", `{"messageId": 0}`)
	c.want(409, "POST /v1/session/"+httpInbox, answer)
	c.want(400, "POST "+session, strings.Replace(answer, "approve", "yes", 1))
	c.want(200, "POST "+session, answer)
	c.want(409, "POST "+session, answer)
	wantEqual(t, httpLast(until(EventTurnCompleted)).Data.Message, "saved")
	wantHas(t, p.Model.Last().last(), "saved a", "be brief")
	wantEqual(t, len(h.Memory.Recent()), 1)

	p.Model.Always(held)
	c.want(200, "POST "+session, `{"message": "wait"}`)
	until(EventStepStarted)
	wantHas(t, c.want(200, "POST "+session+"/cancel", ""), `"cancelled":true`)
	wantEqual(t, httpLast(until(EventTurnFailed)).Data.Code, "cancelled")
	stream := c.open("GET "+session+"/stream", "")
	c.want(200, "DELETE "+session, "")
	_, err := io.ReadAll(stream.Body)
	must(t, err)
	c.want(404, "GET "+session+"/tree", "")
}

func TestHTTPForksAndSwitches(t *testing.T) {
	t.Parallel()
	p := newProject(t, "first answer", "second answer", "third answer")
	c, _ := httpServe(t, serveAgent(p))
	session := c.start("first")
	until := c.follow(session + "/stream")
	first := httpLast(until(EventReceived)).Meta.Head
	until(EventSessionWaiting)
	c.want(400, "POST "+session+"/fork", `{"messageId": 999}`)
	c.want(200, "POST "+session+"/fork", `{"messageId": 0}`)
	c.want(200, "POST "+session, `{"message": "second"}`)
	until(EventSessionWaiting)
	wantLacks(t, p.Model.Last().Raw, "first answer")
	c.want(200, "POST "+session+"/switch", fmt.Sprintf(`{"messageId": %d}`, first))
	c.want(200, "POST "+session, `{"message": "third"}`)
	until(EventSessionWaiting)
	wantHas(t, p.Model.Last().Raw, "first answer")
	wantLacks(t, p.Model.Last().Raw, "second answer")
	wantHas(t, c.want(200, "GET "+session+"/tree", ""), "first answer", "second answer", "third answer")
}

func TestHTTPIndexesOutlastEvictionAndOtherWriters(t *testing.T) {
	t.Parallel()
	p := newProject(t, "the key is sk-0123456789abcdef, 世界", "[MEMORY LIST]", "from the terminal", "last")
	c, h := httpServe(t, serveAgent(p, "--key", "sk-0123456789abcdef"))
	session := c.start("one")
	id, before := strings.TrimPrefix(session, "/v1/session/"), c.settled(session)
	h.Pool.Close(id)
	wantEqual(t, c.settled(session), before)
	wantLacks(t, p.Read(".satchel/sessions/"+id+".jsonl"), "6789")

	elsewhere := openTestSession(t, h.Agent, SessionOptions{ID: id})
	mustAsk(t, elsewhere, "two")
	c.want(409, "POST "+session, `{"message": "three"}`)
	must(t, elsewhere.Close())
	retold := c.settled(session)
	wantHas(t, retold, before, `"toolName":"memory_list"`, "from the terminal")
	c.want(200, "POST "+session, `{"message": "three"}`)
	all := c.settled(session)
	h.Pool.Close(id)
	wantEqual(t, c.settled(session), all)
	wantHas(t, all, retold)
	rest := all
	for i := 0; rest != ""; i, rest = i+1, rest[lineEnd(rest):] {
		wantEqual(t, c.want(200, fmt.Sprintf("GET %s/stream?untilIdle&startIndex=%d", session, i), ""), rest)
	}
	wantHas(t, c.want(200, "GET "+session+"/stream?untilIdle&merge", ""), `"messageDelta":"the key is [redacted], 世界"`)
}

func TestHTTPStreamEndsWhatWasLeftQueued(t *testing.T) {
	t.Parallel()
	held, _ := serveHeld("never")
	p := newProject(t, held, "at last")
	c, h := httpServe(t, serveAgent(p))
	session := c.start("one")
	id := strings.TrimPrefix(session, "/v1/session/")
	eventually(t, "the model is asked", func() bool { return len(p.Model.Requests()) == 1 })
	c.want(200, "POST "+session, `{"message": "two"}`)
	h.Pool.Close(id)
	closed := c.settled(session)
	c.want(200, "POST "+session, `{"message": "three"}`)
	all := c.settled(session)
	wantHas(t, all, closed, `"message":"two"`, `"code":"interrupted"`, "at last")
	wantEqual(t, strings.Count(all, EventTurnStarted), strings.Count(all, EventSessionWaiting))
	h.Pool.Close(id)
	wantEqual(t, c.settled(session), all)
}

func TestHTTPSurvivesAKillAndDrains(t *testing.T) {
	if t.Parallel(); runtime.GOOS == "windows" {
		t.Skip("needs SIGTERM")
	}
	held, release := serveHeld("drained")
	p := newProject(t, "[MEMORY SET a=1]", held).Write("config.json", `{"approve": ["memory_set"]}`)
	c, program := httpStartProgram(p)
	session, token := c.start("remember"), c.Token
	seen := httpLast(c.follow(session + "/stream")(EventQuestion)).Meta.Index
	must(t, program.Process.Kill())
	program.Wait()

	c, program = httpStartProgram(p)
	wantEqual(t, c.Token, token)
	until := c.follow(fmt.Sprintf("%s/stream?startIndex=%d", session, seen+1))
	wantEqual(t, until(EventAnswered)[0].Meta.Index, seen+1+httpMaxUnsaved)
	wantEqual(t, until(EventTurnFailed)[0].Data.Code, "interrupted")
	c.want(200, "POST "+session, `{"message": "go on"}`)
	until(EventStepStarted)
	must(t, program.Process.Signal(syscall.SIGTERM))
	eventually(t, "it drains", func() bool {
		response := c.open("GET /health", "")
		return response.Body.Close() == nil && response.StatusCode == 503
	})
	c.want(503, "POST /v1/session", `{"message": "late"}`)
	release()
	wantEqual(t, httpLast(until(EventTurnCompleted)).Data.Message, "drained")
	must(t, program.Wait())
	wantHas(t, p.Model.Last().Raw, "remember", "Interrupted")
}

func TestHTTPAsTheDefaultChannel(t *testing.T) {
	t.Parallel()
	p := newProject(t, "[MEMORY SET a=1]", "fine").Write("config.json", `{"approve": ["memory_set"], "channels": {"default": "http"}}`)
	c, h := httpServe(t, serveAgent(p))
	inbox := "/v1/session/" + httpInbox
	until := c.follow(inbox + "/stream")
	h.Fallback.Channel.Show(h.Fallback.To, Event{Type: EventNotification, Data: EventData{Message: "the report is ready"}})
	wantEqual(t, httpLast(until(EventNotification)).Data.Message, "the report is ready")
	turn, err := h.Pool.Send(SessionOptions{}, Input{Text: "unattended"})
	must(t, err)
	question := httpLast(until(EventQuestion)).Data.Requests[0]
	watch := c.follow("/v1/session/" + turn.Session.ID + "/stream")
	c.want(200, "POST "+inbox, `{"inputResponses": [{"requestId": "`+question.ID+`", "optionId": "deny", "text": "not today"}]}`)
	wantEqual(t, httpLast(watch(EventTurnCompleted)).Data.Message, "fine")
	wantHas(t, p.Model.Last().last(), "not today")
}

func TestHTTPSlowReaderStallsNobody(t *testing.T) {
	t.Parallel()
	p := newProject(t, "ready", "read")
	c, h := httpServe(t, serveAgent(p))
	session := c.start("hello")
	defer c.open("GET "+session+"/stream", "").Body.Close()
	c.settled(session)
	s := h.Pool.Live(strings.TrimPrefix(session, "/v1/session/"))
	for range 8 { // more than sockets hold
		s.Emit(EventText, EventData{MessageDelta: strings.Repeat("x", 1<<20)})
	}
	until := c.follow(fmt.Sprint(session, "/stream?startIndex=", h.streams.find(s.ID).next))
	c.want(200, "POST "+session, `{"message": "again"}`)
	wantEqual(t, httpLast(until(EventTurnCompleted)).Data.Message, "read")
}

// httpCrowd has n sessions stream at once, each with its own text. It calls peak while all are in flight.
func httpCrowd(c *httpClient, model *fakeModel, n int, peak func()) {
	var asked, done sync.WaitGroup
	release := make(chan struct{})
	model.Always(func(r fakeRequest) any {
		<-release
		return strings.Repeat(r.last()+" ", 20) + "end"
	})
	asked.Add(n)
	for i := range n {
		done.Go(func() {
			ready := sync.OnceFunc(asked.Done)
			defer ready()
			message, text := fmt.Sprintf("word-%d", i), ""
			session := c.start(message)
			until := c.follow(session + "/stream")
			lines := until(EventStepStarted)
			ready()
			for index, line := range append(lines, until(EventSessionWaiting)...) {
				text += line.Data.MessageDelta
				wantEqual(c.t, fmt.Sprint("/v1/session/", line.Meta.SessionID, " ", line.Meta.Index), fmt.Sprint(session, " ", index))
			}
			wantEqual(c.t, text, strings.Repeat(message+" ", 20)+"end")
		})
	}
	asked.Wait()
	eventually(c.t, "every request has reached the model", func() bool { return len(model.Requests()) == n || c.t.Failed() })
	peak()
	close(release)
	done.Wait()
}

func TestHTTPSessionsAtOnceMixNothing(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	c, _ := httpServe(t, serveAgent(p))
	httpCrowd(c, p.Model, 50, func() {})
}

// BenchmarkHTTPThousandSessions checks every event of 1,000 turns at once, and reports the daemon's resident memory.
func BenchmarkHTTPThousandSessions(b *testing.B) {
	for b.Loop() {
		p := newProject(b)
		c, program := httpStartProgram(p)
		report := func(field, unit string) {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", program.Process.Pid)) // Linux only
			var kb float64
			if _, rest, found := strings.Cut(string(status), field); found {
				fmt.Sscan(rest, &kb)
				b.ReportMetric(kb/1024, unit)
			}
		}
		httpCrowd(c, p.Model, 1000, func() { report("VmRSS:", "MB-in-flight") })
		report("VmHWM:", "MB-peak")
		must(b, program.Process.Kill())
	}
}

func TestHTTPGoesOnAsTheSessionsAgent(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("with_agents.go"); err != nil {
		t.Skip("there are no agent files in this build")
	}
	p := newProject(t, "one", "two").Write("agents/clerk.md", "---\ndescription: Counts.\ntools: [memory_get]\n---\nYou are the clerk.")
	wantEqual(t, p.Run("", "run", "--agent", "clerk", "--session", "narrow", "hi").Code, 0)
	c, h := httpServe(t, serveAgent(p))
	c.want(200, "POST /v1/session/narrow", `{"message": "again"}`)
	c.settled("/v1/session/narrow")
	wantHas(t, p.Model.Last().system(), "You are the clerk.")
	wantEqual(t, h.Pool.Live("narrow").Tool("run"), nil)
}
