// `satchel mcp`, as a process.

package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

const mcpTestMeta = `"_meta": {"` + mcpMetaVersion + `": "` + mcpModern + `", "` + mcpMetaCapabilities + `": {}}`

func TestMCPServerProtocol(t *testing.T) {
	t.Parallel()
	exchanges := [][2]string{
		{`"method": "initialize", "params": {"protocolVersion": "2024-11-05"}`, `"protocolVersion":"2024-11-05"`},
		{`"method": "initialize", "params": {"protocolVersion": "1999-01-01"}`, `"protocolVersion":"2025-11-25"`},
		{`"method": "ping"`, `"result":{}`},
		{`"method": "tools/list"`, `"name":"ask"`},
		{`"method": "tools/list", "params": {"cursor": "x"}`, "-32602"},
		{`"method": "tools/list", "params": {` + mcpTestMeta + `}`, `"resultType":"complete"`},
		{`"method": "server/discover", "params": {` + mcpTestMeta + `}`, `"supportedVersions":["2026-07-28",`},
		{`"method": "server/discover"`, "-32602"},
		{`"method": "tools/list", "params": {"_meta": {"` + mcpMetaVersion + `": "2099-01-01"}}`, `"requested":"2099-01-01"`},
		{`"method": "resources/list"`, "-32601"},
		{`"method": 5`, "-32600"},
		{`"method": "tools/call", "params": {"name": "load_skill"}`, "-32602"},
		{`"method": "tools/call", "params": {"name": "ask", "arguments": {"text": "hi"}}`, `"isError":true`},
		{`"method": "tools/call", "params": {"name": "ask", "arguments": {"message": "hi", "session": "../x"}}`, "no session id"},
		{`"method": "tools/call", "params": {"name": "memory_del", "arguments": {"key": "k"}}`, "needs approval"},
	}
	input := "\ufeff" + `{"method": "notifications/initialized"}` + "\r\n\n{oops\n" + `{"id": "stray", "result": {}}` + "\n"
	for i, exchange := range exchanges {
		input += fmt.Sprintf(`{"jsonrpc": "2.0", "id": %d, %s}`+"\n", i, exchange[0])
	}
	got := newProject(t).Write("config.json", `{"approve": ["memory_del"]}`).Run(input, "mcp")
	replies := map[string]string{}
	for line := range strings.Lines(got.Stdout) {
		var reply mcpMessage
		must(t, json.Unmarshal([]byte(line), &reply))
		replies[string(reply.ID)] = line
	}
	for i, exchange := range exchanges {
		wantHas(t, replies[fmt.Sprint(i)], exchange[1])
	}
	wantHas(t, replies["null"], "-32700")
	wantEqual(t, strings.Count(got.Stdout, "\n"), len(exchanges)+1)
	wantEqual(t, got.Code, 0)
}

func TestMCPServerTools(t *testing.T) {
	t.Parallel()
	asked, gone := make(chan bool), make(chan bool)
	p := newProject(t, "[MEMORY GET drink]", "Tea.", "Still tea.", "Who?", fakeRaw{Status: 401, Body: "bad key-of-the-model"},
		func(r fakeRequest) any { close(asked); <-r.Gone; close(gone); return "" })
	needSandbox(t, p.Write("config.json", "{}").Agent())
	cmd := p.Command("mcp", "--key", "key-of-the-model")
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	must(t, cmd.Start())
	lines := bufio.NewScanner(stdout)
	send := func(id, tool, args string) {
		fmt.Fprintf(stdin, `{"id": %q, "method": "tools/call", "params": {"name": %q, "arguments": %s, "_meta": {"progressToken": 9}}}`+"\n", id, tool, args)
	}
	call := func(tool, args string) (heard string) {
		for send("c", tool, args); !strings.Contains(heard, `"id":"c"`) && lines.Scan(); {
			heard += lines.Text()
		}
		return heard
	}
	wantHas(t, call("memory_set", `{"key": "drink", "value": "tea"}`), `"isError":false`)
	wantHas(t, call("run", `{"code": "print(6 * 7); open('../config.json')"}`), "42", `"isError":true`)
	wantHas(t, call("ask", `{"message": "What do I drink?", "session": "a"}`), `"message":"memory_get"`, `"progressToken":9`, `"text":"Tea."`)
	wantHas(t, p.Model.Last().last(), "tea")
	call("ask", `{"message": "And now?", "session": "a"}`)
	wantHas(t, p.Model.Last().Raw, "What do I drink?")
	wantHas(t, p.Read(".satchel/sessions/mcp+a.jsonl"), "Still tea.")
	call("ask", `{"message": "And now?"}`)
	wantLacks(t, p.Model.Last().Raw, "What do I drink?")
	refused := call("ask", `{"message": "Again."}`)
	wantHas(t, refused, `"isError":true`)
	wantLacks(t, refused, "key-of-the-model")

	send("slow", "ask", `{"message": "Take your time."}`)
	<-asked
	wantHas(t, call("memory_get", `{"key": "drink"}`), `"text":"tea"`)
	fmt.Fprintln(stdin, `{"method": "notifications/cancelled", "params": {"requestId": "slow"}}`)
	<-gone
	for stdin.Close(); lines.Scan(); {
		wantLacks(t, lines.Text(), `"slow"`)
	}
	must(t, cmd.Wait())
}

func BenchmarkMCPServerCalls(b *testing.B) {
	benchSizes(b, 1000, func(b *testing.B, n int) {
		p, input := newProject(b).Write("workspace/_memory.json", `{"k": "value"}`), ""
		for id := range n {
			input += fmt.Sprintf(`{"id": %d, "method": "tools/call", "params": {"name": "memory_get", "arguments": {"key": "k"}}}`+"\n", id)
		}
		for b.Loop() {
			wantEqual(b, strings.Count(p.Run(input, "mcp").Stdout, `"text":"value"`), n)
		}
	})
}
