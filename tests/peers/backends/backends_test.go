// Checks of tests/mocks, and of the requests that satchel sends, with the vendors' own SDKs. Nothing leaves loopback.
package backends

import (
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"image/png"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"satchel/tests/peers/harness"
)

const key = "sk-test-0123456789"

type request struct {
	path   string
	header http.Header
	body   []byte
}

// serve plays the named parts of an API's mocks. It returns the server's root, and what has been posted to it.
func serve(t *testing.T, api string, names ...string) (string, func() []request) {
	mocks, err := os.ReadFile("../../mocks/" + api + ".txt")
	must(t, err)
	var mu sync.Mutex
	var requests []request
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if r.Method != http.MethodPost || len(requests) == len(names) {
			http.NotFound(w, r)
			return
		}
		_, part, _ := strings.Cut(string(mocks), "\n== "+names[len(requests)]+" ")
		part, _, _ = strings.Cut(part, "\n== ")
		status, body, _ := strings.Cut(part, "\n")
		sent, _ := io.ReadAll(r.Body)
		requests = append(requests, request{r.URL.Path, r.Header, sent})
		if w.Header().Set("Content-Type", "text/event-stream"); strings.HasPrefix(body, "{") {
			w.Header().Set("Content-Type", "application/json")
		}
		code, _ := strconv.Atoi(status)
		w.WriteHeader(code)
		io.WriteString(w, body)
	}))
	t.Cleanup(server.Close)
	return server.URL, func() []request {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(requests)
	}
}

// A reading is what an SDK makes of a mock.
type reading struct {
	text, calls, stop string
	in, cached, out   int64
	status            int // of a refusal
	brokeOff          bool
}

// checkMocks has read ask a server with the SDK. Stops are the API's words for an answer, calls and the length limit.
func checkMocks(t *testing.T, api string, stops [3]string, refusals map[string]int, read func(url string, stream bool) reading) {
	const calls = `call_1 memory_set {"key":"a","value":"1"};call_2 memory_list {};`
	for name, want := range map[string]reading{
		"text":  {text: "Hello, wörld.", stop: stops[0]},
		"calls": {text: "On it.", calls: calls, stop: stops[1]},
		"whole": {text: "On it.", calls: calls, stop: stops[1]},
		"cut":   {stop: stops[2]},
	} {
		url, _ := serve(t, api, name)
		got := read(url, name != "whole")
		if want.in, want.cached, want.out = 120, 100, 7; name == "cut" {
			got.calls = "" // each SDK has its own way with half a call
		}
		if got != want {
			t.Errorf("%s: got %+v, want %+v", name, got, want)
		}
	}
	if url, _ := serve(t, api, "midway"); !read(url, true).brokeOff {
		t.Error("midway: the SDK saw no failure")
	}
	for name, status := range refusals {
		if url, _ := serve(t, api, name); read(url, true).status != status {
			t.Errorf("%s: the SDK saw no refusal with a message and status %d", name, status)
		}
	}
}

// checkKnown fails for each field of a decoded value that the SDK does not know, apart from those allowed.
func checkKnown(t *testing.T, value any, allowed ...string) {
	switch v := reflect.ValueOf(value); v.Kind() {
	case reflect.Slice:
		for i := range v.Len() {
			checkKnown(t, v.Index(i).Interface(), allowed...)
		}
	case reflect.Struct:
		if meta := v.FieldByName("JSON"); meta.IsValid() && meta.FieldByName("ExtraFields").IsValid() {
			for _, name := range meta.FieldByName("ExtraFields").MapKeys() {
				if !slices.Contains(allowed, name.String()) {
					t.Errorf("%T has no field %s", value, name)
				}
			}
		}
		for i := range v.NumField() {
			if field := v.Type().Field(i); field.IsExported() && field.Name != "JSON" {
				checkKnown(t, v.Field(i).Interface(), allowed...)
			}
		}
	}
}

// checkRequests has satchel talk under each protocol, with a picture. Each body must come unchanged through the SDK's
// Params, which drop what they do not know, and the path and the named headers must be those of the SDK's own request.
func checkRequests[Params any](t *testing.T, api string, send func(url string), headers ...string) {
	url, sent := serve(t, api, "text")
	send(url)
	theirs, binary := sent()[0], harness.Build(t)
	for protocol, names := range map[string][]string{"inline": {"text", "text"}, "native": {"calls", "text", "text"}} {
		url, sent := serve(t, api, names...)
		converse(t, binary, map[string]any{
			"backend": strings.TrimPrefix(api, "chat"), "base_url": url + "/v1", "api_key": key, "protocol": protocol, "params": map[string]any{"max_tokens": 50},
		})
		if len(sent()) != len(names) {
			t.Fatalf("%s: %d requests", protocol, len(sent()))
		}
		for _, ours := range sent() {
			for _, name := range append(headers, "Content-Type") {
				if ours.header.Get(name) != theirs.header.Get(name) || ours.path != theirs.path {
					t.Errorf("%s: %s %q, but the SDK has %s %q", name, ours.path, ours.header.Get(name), theirs.path, theirs.header.Get(name))
				}
			}
			if lost := lostIn[Params](t, ours.body); lost != nil {
				t.Errorf("%s: the SDK does not take %q of %s", protocol, lost, ours.body)
			}
			if lostIn[Params](t, []byte(strings.Replace(string(ours.body), `"role":"user"`, `"role":"user","nonesuch":1`, 1))) == nil {
				t.Error("the SDK takes a made-up field, so this check proves nothing")
			}
		}
	}
}

func converse(t *testing.T, binary string, llm map[string]any) {
	dir := t.TempDir()
	config, _ := json.Marshal(map[string]any{"llm": llm})
	must(t, os.WriteFile(filepath.Join(dir, "config.json"), config, 0o600))
	picture, err := os.Create(filepath.Join(dir, "dot.png"))
	must(t, err)
	must(t, errors.Join(png.Encode(picture, image.NewGray(image.Rect(0, 0, 1, 1))), picture.Close()))
	cmd := exec.Command(binary, "--attach", "dot.png")
	cmd.Dir, cmd.Env, cmd.Stdin = dir, []string{"PATH=" + os.Getenv("PATH")}, strings.NewReader("Remember a.\nThanks.\n")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

// lostIn returns the paths of the values that change on their way through Params.
func lostIn[Params any](t *testing.T, body []byte) (lost []string) {
	var params Params
	must(t, json.Unmarshal(body, &params))
	again, err := json.Marshal(params)
	must(t, err)
	before, after := leaves(t, body), leaves(t, again)
	for _, path := range slices.Sorted(maps.Keys(before)) {
		if strings.HasSuffix(path, "/content") && after[path] == nil {
			after[path] = after[path+"/0/text"] // Anthropic's SDK spells a string as a block
		}
		// The SDKs add stream themselves. Chat's reasoning goes back only to a server that sent it, which OpenAI does not.
		if before[path] != after[path] && path != "/stream" && !strings.HasSuffix(path, "/reasoning") {
			lost = append(lost, path)
		}
	}
	return lost
}

func leaves(t *testing.T, body []byte) map[string]any {
	found := map[string]any{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for name, inner := range value {
				walk(path+"/"+name, inner)
			}
		case []any:
			for i, inner := range value {
				walk(fmt.Sprint(path, "/", i), inner)
			}
		default:
			found[path] = value
		}
	}
	var value any
	must(t, json.Unmarshal(body, &value))
	walk("", value)
	return found
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
