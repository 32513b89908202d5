package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// decodeTestBody decodes a response that arrives so many bytes at a time, and returns what it streamed too.
func decodeTestBody(body string, size int) (reply *Reply, shown Delta, err error) {
	endpoint, _ := NewEndpoint(ModelConfig{BaseURL: "http://test/v1"}, new(Secrets))
	source, response := strings.NewReader(body), newResponse(context.Background(), endpoint, time.Hour)
	response.http = &http.Response{StatusCode: 200, Body: io.NopCloser(readerFunc(func(p []byte) (int, error) { return source.Read(p[:min(size, len(p))]) }))}
	response.Reader = bufio.NewReader(readerFunc(response.fill))
	defer response.Close()
	reply, err = decodeChat(response, "origin", func(d Delta) { shown.Text, shown.Reasoning = shown.Text+d.Text, shown.Reasoning+d.Reasoning })
	return reply, shown, err
}

// chatStream makes an event of each delta, and ends the stream.
func chatStream(deltas ...string) (body string) {
	for _, delta := range deltas {
		body += `data: {"choices":[{"delta":` + delta + "}]}\n\n"
	}
	return body + "data: [DONE]\n\n"
}

func callStream(fragments ...string) string {
	for i := range fragments {
		fragments[i] = `{"tool_calls":[` + fragments[i] + `]}`
	}
	return chatStream(fragments...)
}

func spellReply(reply *Reply, err error) string {
	if err != nil {
		return errorCode(err)
	}
	text := reply.Reasoning + "|" + reply.Text
	for _, call := range reply.Calls {
		text += fmt.Sprintf(" %s:%s%s%s%s", call.ID, call.Name, call.Args, call.Extra, headOf(call.Problem, 17))
	}
	return text
}

func dialectCases() map[string][2]string {
	const hi, stop = `data: {"choices":[{"delta":{"content":"hi"}}]}` + "\n\n", `data: {"choices":[{"finish_reason":"stop"}]}`
	return map[string][2]string{
		"keep-alives":         {": PROCESSING\n\n:\n\ndata:\n\nevent: ping\ndata: x\n\n" + hi + "data: [DONE]", "|hi"},
		"CRLF, no space":      {"data:{\"choices\":\r\ndata:[{\"delta\":{\"content\":\"hi\"}}]}\r\n\r\n" + stop, "|hi"},
		"no blank lines":      {strings.TrimSpace(hi) + "\n" + stop + "\ndata: [DONE]\n", "|hi"},
		"no end marker":       {hi, "unavailable"},
		"cut in an event":     {hi + `data: {"choi`, "unavailable"},
		"error event":         {hi + "event: error\ndata: {\"message\":\"Context size has been exceeded\"}\n\n", "context_overflow"},
		"error, then DONE":    {hi + "data: {\"error\":\"boom\"}\n\ndata: [DONE]\n\n", "unavailable"},
		"error finish":        {hi + `data: {"choices":[{"finish_reason":"error"}]}`, "unavailable"},
		"error under 200":     {`{"error":{"code":401,"message":"no"}}`, "key_refused"},
		"error array":         {`[{"error":{"code":400,"message":"no"}}]`, "request_refused"},
		"Azure filters":       {"data: {\"choices\":[],\"id\":\"\",\"created\":\"x\"}\n\ndata: {\"choices\":[{\"content_filter_results\":{}}]}\n\n" + hi + stop, "|hi"},
		"whole body":          {"\n\n" + `{"choices":[{"message":{"content":"hi","reasoning":"r"}}],"error":null}`, "r|hi"},
		"content parts":       {chatStream(`{"content":[{"type":"thinking","thinking":[{"type":"text","text":"r"}]}]}`, `{"content":null}`, `{"content":[{"type":"text","text":"h"}]}`, `{"content":"i"}`), "r|hi"},
		"reasoning twice":     {chatStream(`{"reasoning":"r","reasoning_content":"r"}`, `{"content":"hi"}`), "r|hi"},
		"think tags":          {chatStream(`{"content":"\n<thi"}`, `{"content":"nk>r</th"}`, `{"content":"ink>\n\nhi"}`), "r|hi"},
		"only a closing tag":  {chatStream(`{"content":"r</think>hi"}`), "r|hi"},
		"no closing tag":      {chatStream(`{"content":"<think>r"}`), "r|"},
		"quoted tags":         {chatStream("{\"content\":\"Use `</think>` or the </think> tag; <think>a</think>.\"}"), "|Use `</think>` or the </think> tag; <think>a</think>."},
		"tag in code":         {chatStream("{\"content\":\"```run\\nx = 'a</think>b'\\n```\"}"), "|```run\nx = 'a</think>b'\n```"},
		"interleaved calls":   {callStream(`{"index":1,"id":"a","function":{"name":"f","arguments":null}}`, `{"index":2,"id":"b","function":{"name":"g","arguments":"{\"y\""}}`, `{"index":1,"id":"","function":{"name":"","arguments":"{\"x\":1}"}}`, `{"index":2,"id":"b","function":{"arguments":":2}"}}`), `| a:f{"x":1} b:g{"y":2}`},
		"no index":            {callStream(`{"id":"a","function":{"name":"f","arguments":"{\"x\""}}`, `{"function":{"arguments":":1}"}}`, `{"extra_content":{"s":1}}`, `{"id":"b","function":{"name":"f","arguments":""}}`), `| a:f{"x":1}{"s":1} b:f{}`},
		"all index 0":         {callStream(`{"index":0,"id":"a","function":{"name":"f","arguments":""}}`, `{"index":0,"id":"b","function":{"name":"f","arguments":{"x":1}}}`), `| a:f{} b:f{"x":1}`},
		"no ids":              {callStream(`{"index":0,"function":{"name":"f","arguments":"{\"x\":1}"}}`, `{"index":0,"function":{"name":"f","arguments":"{\"x\":2}"}}`), `| :f{"x":1} :f{"x":2}`},
		"id apart from name":  {callStream(`{"index":0,"function":{"name":"f"}}`, `{"index":0,"id":"a"}`, `{"index":0,"function":{"name":"f","arguments":"{}"}}`), `| a:f{}`},
		"broken arguments":    {callStream(`{"index":0,"id":"a","function":{"name":"f","arguments":"{x"}}`), "| a:f{}The arguments are"},
		"arguments cut short": {`{"choices":[{"finish_reason":"length","message":{"tool_calls":[{"id":"a","function":{"name":"f","arguments":""}}]}}]}`, "| a:f{}The reply was cut"},
	}
}

func TestDialects(t *testing.T) {
	for name, c := range dialectCases() {
		for _, size := range []int{1, 4096} {
			reply, _, err := decodeTestBody(c[0], size)
			if got := spellReply(reply, err); got != c[1] {
				t.Errorf("%s, in reads of %d:\ngot  %q\nwant %q", name, size, got, c[1])
			}
		}
	}
	_, shown, _ := decodeTestBody(dialectCases()["think tags"][0], 1)
	wantEqual(t, Delta{Text: strings.TrimSpace(shown.Text), Reasoning: shown.Reasoning}, Delta{Text: "hi", Reasoning: "r"})
}

func TestReplySizes(t *testing.T) {
	t.Parallel()
	long := `{"content":"` + strings.Repeat("x", 3<<20) + `"}`
	reply, _, err := decodeTestBody(chatStream(long), 1<<16)
	must(t, err)
	wantEqual(t, len(reply.Text), 3<<20)
	_, _, err = decodeTestBody(chatStream(long, long, long), 1<<16)
	wantHas(t, err, "limit of 8 MB")
}

func FuzzStream(f *testing.F) {
	for _, c := range dialectCases() {
		f.Add(c[0], uint8(3))
	}
	f.Fuzz(func(t *testing.T, body string, size uint8) {
		whole, _, wholeErr := decodeTestBody(body, 4096)
		cut, _, cutErr := decodeTestBody(body, 1+int(size))
		wantEqual(t, spellReply(cut, cutErr), spellReply(whole, wholeErr))
	})
}

func TestClassification(t *testing.T) {
	for _, c := range []struct {
		status int
		body   string
		want   string // cause, window, wait
	}{
		{400, `{"error":{"code":"context_length_exceeded","message":"Input tokens exceed the configured limit of 8000 tokens."}}`, "context_overflow 8000 0s"},
		{400, `{"message":"This model's maximum context length is 4096 tokens. However, you requested 99 output tokens"}`, "context_overflow 4096 0s"},
		{400, `{"error":"The number of tokens to keep from the initial prompt is greater than the context length"}`, "context_overflow 0 0s"},
		{500, `{"error":"no user query found in messages"}`, "context_overflow 0 0s"},
		{400, `The input (9000 tokens) is longer than the model's context length (8192 tokens)`, "context_overflow 8192 0s"},
		{400, `Prompt contains 40000 tokens, too large for model with 32768 maximum context length`, "context_overflow 32768 0s"},
		{400, `[{"error":{"message":"The input token count (9) exceeds the maximum number of tokens allowed (1048576)"}}]`, "context_overflow 1048576 0s"},
		{400, `prompt is too long: 210000 tokens > 200000 maximum`, "context_overflow 200000 0s"},
		{413, `Request too large for model x on tokens per minute (TPM): Limit 8000, Requested 9000`, "context_overflow 8000 0s"},
		{400, ``, "context_overflow 0 0s"},
		{429, `Too many tokens, please wait`, "unavailable 0 0s"},
		{429, `{"error":{"code":"insufficient_quota"}}`, "out_of_quota 0 0s"},
		{429, `check your quota and billing {"retryDelay": "45.8s"}`, "unavailable 0 45.8s"},
		{429, `{"quotaId":"RequestsPerDayPerProject","retryDelay":"4s"}`, "out_of_quota 0 4s"},
		{429, `Please try again in 1m4.77s. See billing`, "unavailable 0 1m4.77s"},
		{402, `Insufficient Balance`, "out_of_quota 0 0s"},
		{529, `overloaded_error`, "unavailable 0 0s"},
		{500, `Conversation roles must alternate`, "request_refused 0 0s"},
		{400, `{"error":{"code":"tool_use_failed"}}`, "unavailable 0 0s"},
		{400, `llama3 does not support tools`, "tools_refused 0 0s"},
		{404, `No endpoints found that support tool use`, "tools_refused 0 0s"},
		{400, `Function tools with reasoning_effort are not supported for gpt in /v1/chat/completions`, "tools_refused 0 0s"},
		{429, `You have passed the rate allowed for images`, "unavailable 0 0s"},
		{400, `That is not allowed on a provisioned deployment`, "request_refused 0 0s"},
		{500, `image input is not supported - hint: you may need to provide the mmproj`, "images_refused 0 0s"},
		{404, `{"error":{"message":"model 'x' not found"}}`, "unknown_model 0 0s"},
		{404, `404 page not found`, "unreachable 0 0s"},
	} {
		e := classify(c.status, nil, c.body)
		wantEqual(t, fmt.Sprint(e.Cause, " ", e.Window, " ", e.Wait, " ", c.body), c.want+" "+c.body)
	}
	wantEqual(t, classify(429, http.Header{"Retry-After": {"1.5"}}, "").Wait, 1500*time.Millisecond)
	wantEqual(t, classify(503, http.Header{"Retry-After": {"9"}, "Retry-After-Ms": {"20"}}, "").Wait, 20*time.Millisecond)
	wantEqual(t, classify(500, http.Header{"X-Should-Retry": {"false"}}, "").Cause, CauseRequest)
	for _, body := range []string{`{"error":"why"}`, `[{"error":{"message":"why"}}]`, `{"message":{"detail":[{"msg":"why"}]}}`,
		`{"error":{"message":"Provider returned error","metadata":{"raw":"{\"error\":{\"message\":\"why\"}}"}}}`} {
		wantEqual(t, classify(400, nil, body).Message, "HTTP 400: why")
	}
}

func TestRefusedParametersAreRenamedOrDroppedAndRemembered(t *testing.T) {
	t.Parallel()
	p := newProject(t,
		fakeRaw{Status: 400, Body: `{"error":{"message":"Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.","param":"max_tokens"}}`},
		fakeRaw{Status: 400, Body: `{"error":{"message":"Only the default (1) value is supported","param":"temperature"}}`},
		fakeRaw{Status: 422, Body: `{"detail":[{"type":"extra_forbidden","loc":["body","stream_options"]}]}`},
		fakeRaw{Status: 500, Body: `System role not supported`}, "one", "two")
	s := p.Write("config.json", `{"llm": {"params": {"max_tokens": 9, "temperature": 0, "seed": 1}}}`).Session()
	mustAsk(t, s, "first")
	wantEqual(t, mustAsk(t, s, "second"), "two")
	wantHas(t, p.Model.Last().Raw, `"max_completion_tokens":9`, `"seed":1`, `"content":"You are`, `\n\nfirst"`)
	wantLacks(t, p.Model.Last().Raw, `"max_tokens"`, "temperature", "stream_options", `"system"`)
}

func TestReasoningGoesBackOnlyWhereItBelongs(t *testing.T) {
	t.Parallel()
	thoughtful := fakeRaw{Body: chatStream(`{"reasoning_content":"hmm","reasoning_details":[{"type":"t","index":0,"text":"a"}]}`,
		`{"reasoning_details":[{"type":"t","index":0,"text":"b"},{"type":"t","index":0,"signature":"s"}]}`,
		`{"tool_calls":[{"id":"c","function":{"name":"memory_list"},"extra_content":{"google":{"thought_signature":"sig"}}}]}`)}
	p := newProject(t, thoughtful, "one", fakeRaw{Status: 400, Body: `property 'reasoning_content' is unsupported`}, "two",
		fakeRaw{Status: 400, Body: "The `reasoning_content` in the thinking mode must be passed back"},
		fakeRaw{Status: 400, Body: "Function call is missing a thought_signature"}, fakeRaw{Status: 400, Body: "Tool call id was c but must be 9 long"}, "three")
	s := p.Session("--protocol", "native")
	mustAsk(t, s, "go")
	wantHas(t, p.Model.Last().Raw, `"reasoning_content":"hmm"`, `[{"index":0,"signature":"s","text":"ab","type":"t"}]`, `"thought_signature":"sig"`)
	mustAsk(t, s, "again")
	wantLacks(t, p.Model.Last().Raw, "hmm")
	s.Model, _ = s.Agent.ModelNamed("another")
	mustAsk(t, s, "elsewhere")
	wantHas(t, p.Model.Last().Raw, `"reasoning_content":" "`, "skip_thought_signature_validator")
	wantLacks(t, p.Model.Last().Raw, "hmm", `"sig"`, "reasoning_details", `"id":"c"`)
}

func TestWindowIsLearnedFromEachServer(t *testing.T) {
	t.Parallel()
	for path, body := range map[string]string{
		"/props":         `{"default_generation_settings":{"n_ctx":4321}}`,
		"/api/ps":        `{"models":[{"name":"llama3:latest","context_length":4321}]}`,
		"/api/v1/models": `{"models":[{"key":"llama3","max_context_length":99999,"loaded_instances":[{"config":{"context_length":4321}}]}]}`,
		"/v1/models":     `{"data":[{"id":"other","max_model_len":1},{"id":"llama3","max_model_len":4321}]}`,
	} {
		p := newProject(t)
		p.Model.Mux.HandleFunc(path, func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, body) })
		p.Model.Mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, `{"error":"Unexpected endpoint"}`) })
		wantEqual(t, p.Agent().Model.ContextTokens(t.Context()), 4321)
	}
}

func TestCorporateNetwork(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Api-Key") != "token-number-2" {
			http.Error(w, "expired: "+r.Header.Get("Api-Key"), http.StatusUnauthorized)
			return
		}
		writeFakeReply(w, fmt.Sprint(r.URL, " ", r.Header.Get("X-Team"), " ", len(r.TLS.PeerCertificates)))
	}))
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: tls.RequireAnyClientCert}, slog.NewLogLogger(slog.DiscardHandler, 0)
	server.StartTLS()
	defer server.Close()
	key, _ := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	p := newProject(t).Write("ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	p.Write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	p.Write("login", "#!/bin/sh\necho >> logins; echo token-number-$(grep -c '' logins)")
	address := `{"llm": {"base_url": "` + server.URL + `/openai/deployments/d/?api-version=1"`
	_, err := p.Write("config.json", address+"}}").Session().Ask(t.Context(), "hi")
	wantHas(t, err, "llm.ca_file")
	p.Write("config.json", address+`, "ca_file": "ca.pem", "client_cert": "ca.pem", "client_key": "key.pem", "headers": {"X-Team": "a"}, "key_command": ["./login"]}}`)
	wantEqual(t, mustAsk(t, p.Session(), "hi"), "/openai/deployments/d/chat/completions?api-version=1 a 1")
}

func TestProxyVariables(t *testing.T) {
	t.Parallel()
	p := newProject(t, "through the proxy")
	p.Env = []string{"HTTP_PROXY=" + strings.TrimSuffix(p.Model.URL, "/v1"), "NO_PROXY=", "no_proxy="}
	wantEqual(t, p.Run("", "--url", "http://model.invalid/v1", "run", "--quiet", "hi").Stdout, "through the proxy\n")
}

func TestRedirectsStayOnTheServer(t *testing.T) {
	t.Parallel()
	elsewhere := newFakeModel(t)
	p := newProject(t, fakeRaw{Status: 307, Header: map[string]string{"Location": elsewhere.URL + "/chat/completions"}})
	_, err := p.Session("--key", "a-secret-key").Ask(t.Context(), "hi")
	wantHas(t, err, "HTTP 307", "--url")
}

func TestSilenceIsRetriedAndAnOpenStreamIsNoDelay(t *testing.T) {
	t.Parallel()
	calls := make(chan string, 2)
	calls <- ""
	calls <- chatStream(`{"content":"hi"}`)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		io.Copy(io.Discard, r.Body)
		io.WriteString(w, <-calls)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	defer server.Close()
	s := newProject(t).Write("config.json", `{"llm": {"silence_seconds": 2}}`).Session("--url", server.URL)
	var failure *LLMError
	s.AddHooks(Hooks{ModelError: func(_ context.Context, _ *Session, f *Failure) { errors.As(f.Err, &failure) }})
	wantEqual(t, mustAsk(t, s, "go"), "hi")
	wantHas(t, failure, "nothing came for 2s")
}

func TestFragmentsThatRepeatTheNameCostLittle(t *testing.T) {
	t.Parallel()
	var calls chatCalls
	var delta chatCallDelta
	delta.Function.Name, delta.Function.Arguments = "run", encodeJSON(`{"code": "`)
	began := time.Now()
	for range 50000 {
		calls.add(delta, false)
		delta.Function.Arguments = encodeJSON("sixteen bytes...")
	}
	if wantEqual(t, len(calls.list), 1); time.Since(began) > 10*time.Second { // reading it all each time takes a minute
		t.Errorf("it took %s", time.Since(began))
	}
}

// The files are what llama-server b9222 and Ollama 0.24 sent: see tests/peers/models/capture.sh.
func TestRealServersBytes(t *testing.T) {
	t.Parallel()
	for file, want := range map[string]string{
		"llama-server/text.200": "Oslo", "llama-server/tagged-call.200": `:memory_get{"key":"city"}`, "llama-server/overflow.400": "context_overflow",
		"ollama/text.200": "Norway", "ollama/call.200": `:memory_get{"key":"city"}`, "ollama/no-tools.400": "tools_refused",
		"ollama/unknown-model.404": "unknown_model",
	} {
		body, err := readFile("tests/fixtures/"+file+".txt", 1<<20)
		must(t, err)
		status, _ := strconv.Atoi(tailOf(file, 3))
		model := newProject(t, fakeRaw{Status: status, Body: string(body)}).Agent().Model
		request := &Request{System: "Be brief.", Messages: []*Message{{Role: RoleUser, Text: "hi"}}}
		wantHas(t, spellReply(model.Backend.Complete(t.Context(), request, func(Delta) {})), want)
	}
	cut, err := readFile("tests/fixtures/ollama/overflow.200.txt", 1<<20)
	must(t, err)
	s, channel := watchedSession(newProject(t, fakeRaw{Body: string(cut)}))
	_, err = s.Ask(t.Context(), strings.Repeat("word ", 9000))
	wantHas(t, errorCode(err)+channel.Seen(EventNotice), "context_overflow", "about 4096 tokens")
}

func TestAClosedConnectionIsNoFailure(t *testing.T) {
	t.Parallel()
	var seen sync.Map
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		io.Copy(io.Discard, r.Body)
		if _, reused := seen.LoadOrStore(r.RemoteAddr, true); reused {
			panic(http.ErrAbortHandler)
		}
		writeFakeReply(w, "ok")
	}))
	defer server.Close()
	s, channel := watchedSession(newProject(t), "--url", server.URL)
	wantEqual(t, mustAsk(t, s, "one")+mustAsk(t, s, "two")+channel.Seen(EventStepFailed), "okok")
}
