// Checks of `satchel serve` against the official OpenAI client and a real browser.
package serve

import (
	"bufio"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"satchel/tests/peers/harness"
)

// A daemon is the real binary, with a model that says whatever the test puts in replies.
type daemon struct {
	t                    *testing.T
	binary, dir, model   string
	address, token, link string
	process              *exec.Cmd

	replies chan string // a reply ends with a piece that does not end in "…"
	mu      sync.Mutex
	request string // the model's last
}

func start(t *testing.T, config string) *daemon {
	d := &daemon{t: t, binary: harness.Build(t), dir: t.TempDir(), replies: make(chan string, 100)}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /v1/chat/completions", d.complete)
	model := httptest.NewServer(mux)
	t.Cleanup(model.Close)
	d.model = model.URL + "/v1"
	d.write("config.json", config)
	d.run("127.0.0.1:0")
	t.Cleanup(d.kill)
	return d
}

func (d *daemon) write(name, content string) string {
	path := filepath.Join(d.dir, name)
	check(d.t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(d.t, os.WriteFile(path, []byte(content), 0o644))
	return path
}

func (d *daemon) run(addr string) {
	d.process = exec.Command(d.binary, "serve", "--addr", addr, "--url", d.model)
	d.process.Dir, d.process.Stderr = d.dir, os.Stderr
	out, err := d.process.StdoutPipe()
	check(d.t, err)
	check(d.t, d.process.Start())
	line, err := bufio.NewReader(out).ReadString('\n')
	check(d.t, err)
	d.link = strings.Fields(line)[2]
	d.address, d.token, _ = strings.Cut(d.link, "/#token=")
}

func (d *daemon) kill() {
	d.process.Process.Kill()
	d.process.Wait()
}

func (d *daemon) say(pieces ...string) {
	for _, piece := range pieces {
		d.replies <- piece
	}
}

func (d *daemon) complete(w http.ResponseWriter, r *http.Request) {
	var body json.RawMessage
	json.NewDecoder(r.Body).Decode(&body)
	d.mu.Lock()
	d.request = string(body)
	d.mu.Unlock()
	for more := true; more; w.(http.Flusher).Flush() {
		select {
		case piece := <-d.replies:
			if refusal, refused := strings.CutPrefix(piece, "400 "); refused {
				http.Error(w, refusal, http.StatusBadRequest)
				return
			}
			piece, more = strings.CutSuffix(piece, "…")
			text, _ := json.Marshal(piece)
			fmt.Fprintf(w, "data: {\"choices\":[{\"delta\":{\"content\":%s}}]}\n\n", text)
		case <-r.Context().Done():
			return
		}
	}
	fmt.Fprint(w, `data: {"choices":[{"delta":{},"finish_reason":"stop"}],"usage":{"prompt_tokens":300,"completion_tokens":40}}`+"\n\ndata: [DONE]\n\n")
}

func (d *daemon) wantInRequest(parts ...string) {
	d.t.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, part := range parts {
		if !strings.Contains(d.request, part) {
			d.t.Errorf("%q is missing from the model's request: %.3000s", part, d.request)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %#v, want %#v", got, want)
	}
}
