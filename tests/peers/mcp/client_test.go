// satchel as the client of real servers, on every transport.

package mcp

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"satchel/tests/peers/harness"
)

func stdio(argv ...string) object { return object{"command": argv[0], "args": argv[1:]} }

// listening starts a server. The namespace is ours alone, so any port is free.
func listening(t *testing.T, port, path string, argv ...string) object {
	server := exec.CommandContext(t.Context(), argv[0], argv[1:]...)
	server.Env = []string{"PORT=" + port}
	check(t, server.Start())
	t.Cleanup(func() { server.Wait() })
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		if conn, err := net.Dial("tcp", "127.0.0.1:"+port); err == nil {
			conn.Close()
			return object{"url": "http://127.0.0.1:" + port + path}
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

// An example is a call and a part of its result. Only one that starts with ! may fail.
type example struct {
	call
	result string
}

// try makes the calls, and then times the first.
func try(t *testing.T, name, binary string, server object, examples ...example) {
	t.Run(name, func(t *testing.T) {
		var calls []call
		for _, e := range examples {
			calls = append(calls, e.call)
		}
		outcomes, request := drive(t, binary, server, append(calls, slices.Repeat(calls[:1], 200)...)...)
		for i, e := range examples {
			part, fails := strings.CutPrefix(e.result, "!")
			if want(t, outcomes[i].Output, part); outcomes[i].IsError != fails {
				t.Errorf("%s: %+v", e.Name, outcomes[i])
			}
			if part == "[picture]" {
				want(t, request, "data:image/png;base64,")
			}
			if len(outcomes[i].Output) > 30_000 {
				t.Logf("the large %s took %s", e.Name, outcomes[i].took)
			}
		}
		var times []time.Duration
		for _, o := range outcomes[len(examples):] {
			want(t, o.Output, examples[0].result)
			times = append(times, o.took)
		}
		t.Logf("median of %d calls: %s", len(times), median(times))
	})
}

func TestServers(t *testing.T) {
	goServer := installed(t, "bin/everything-server")
	binary, dir := harness.Build(t), t.TempDir()

	note, large := filepath.Join(dir, "茶.txt"), filepath.Join(dir, "large.txt")
	check(t, os.WriteFile(large, []byte(strings.Repeat("a line of text\n", 350_000)+"the end"), 0o600))
	try(t, "filesystem/stdio", binary, stdio(node(t, "server-filesystem", dir)...),
		example{call{"list_directory", object{"path": dir}}, "large.txt"},
		example{call{"write_file", object{"path": note, "content": "green\ntea"}}, "wrote"},
		example{call{"read_text_file", object{"path": note}}, "green\ntea"},
		example{call{"read_text_file", object{"path": large}}, "a line of text\nthe end"},
		example{call{"read_text_file", object{}}, `!"path" is required`},
		example{call{"read_text_file", object{"path": filepath.Join(dir, "absent")}}, "!ENOENT"})

	for name, server := range map[string]object{
		"stdio": stdio(node(t, "server-everything", "stdio")...),
		"http":  listening(t, "3101", "/mcp", node(t, "server-everything", "streamableHttp")...),
		"sse":   listening(t, "3102", "/sse", node(t, "server-everything", "sse")...),
	} {
		try(t, "everything/"+name, binary, server,
			example{call{"echo", object{"message": "茶"}}, "Echo: 茶"},
			example{call{"get-sum", object{"a": 2, "b": 3.5}}, "5.5"},
			example{call{"get-tiny-image", object{}}, "[picture]"},
			example{call{"get-structured-content", object{"location": "Chicago"}}, `"temperature"`},
			example{call{"get-resource-links", object{"count": 2}}, "[link: "},
			example{call{"get-resource-reference", object{}}, "plaintext resource"},
			example{call{"trigger-long-running-operation", object{"duration": 0.2, "steps": 2}}, "completed"})
	}

	for name, server := range map[string]object{
		"stdio":       stdio(goServer),
		"http":        listening(t, "3103", "/mcp", goServer, "-http", "127.0.0.1:3103"),
		"legacy-http": listening(t, "3104", "/mcp", goServer, "-http", "127.0.0.1:3104", "-stateless=false"),
	} {
		try(t, "go/"+name, binary, server,
			example{call{"test_simple_text", object{}}, "simple text"},
			example{call{"test_image_content", object{}}, "[picture]"},
			example{call{"test_audio_content", object{}}, "[not shown: audio/wav"},
			example{call{"test_embedded_resource", object{}}, "embedded resource"},
			example{call{"test_x_mcp_header", object{"region": "北 1", "level": 2}}, "北 1"},
			example{call{"test_sampling", object{"prompt": "hi"}}, "!"},
			example{call{"test_error_handling", object{}}, "!error"})
	}
	try(t, "go/sse", binary, listening(t, "3105", "/greeter1", installed(t, "bin/sse"), "-host", "127.0.0.1", "-port", "3105"),
		example{call{"greet1", object{"name": "tea"}}, "Hi tea"})
}
