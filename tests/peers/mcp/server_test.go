// The official Go client drives `satchel mcp`.

package mcp

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"satchel/tests/peers/harness"
)

func TestOfficialClient(t *testing.T) {
	binary := harness.Build(t)
	url := harness.Model(t, func(request string) string {
		if strings.Contains(request, "oolong") {
			return "You drink oolong."
		}
		return "[MEMORY GET drink]"
	})
	for _, version := range []string{modern, legacy, "2025-06-18", "2025-03-26", "2024-11-05"} {
		t.Run(version, func(t *testing.T) {
			server := exec.Command(binary, "mcp", "--url", url)
			server.Dir, server.Stderr = t.TempDir(), os.Stderr
			progress := make(chan string, 1000)
			client := sdk.NewClient(&sdk.Implementation{Name: "peer", Version: "1"}, &sdk.ClientOptions{
				ProgressNotificationHandler: func(_ context.Context, r *sdk.ProgressNotificationClientRequest) { progress <- r.Params.Message },
			})
			began := time.Now()
			session, err := client.Connect(t.Context(), &sdk.CommandTransport{Command: server}, &sdk.ClientSessionOptions{ProtocolVersion: version})
			check(t, err)
			t.Log("connected in", time.Since(began).Round(time.Millisecond))
			want(t, session.InitializeResult().ProtocolVersion, version)
			useTools(t, session)
			want(t, <-progress, "thinking")
			if version == modern {
				timeTools(t, session)
			}
			check(t, session.Close())
		})
	}
}

func useTools(t *testing.T, session *sdk.ClientSession) {
	names := ""
	for tool, err := range session.Tools(t.Context(), nil) {
		check(t, err)
		names += tool.Name + " "
	}
	want(t, names, "ask run memory_set memory_get memory_del memory_list memory_search")
	want(t, use(t, session, "memory_set", object{"key": "drink", "value": "oolong"}), "saved")
	want(t, use(t, session, "memory_get", object{}), "failed: ", `"key" is required`)
	want(t, use(t, session, "run", object{"code": "print(6 * 7)"}), "42")
	want(t, use(t, session, "run", object{"code": "open('../.satchel/.gitignore')"}), "failed: ")
	ask := &sdk.CallToolParams{Name: "ask", Arguments: object{"message": "What do I drink?"}}
	ask.SetProgressToken("p")
	result, err := session.CallTool(t.Context(), ask)
	check(t, err)
	want(t, result.Content[0].(*sdk.TextContent).Text, "You drink oolong.")

	impatient, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := session.CallTool(impatient, &sdk.CallToolParams{Name: "run", Arguments: object{"code": "import time; time.sleep(20)"}}); err == nil {
		t.Error("a cancelled call succeeded")
	}
	if _, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: "absent"}); err == nil {
		t.Error("an unknown tool succeeded")
	}
}

func timeTools(t *testing.T, session *sdk.ClientSession) {
	for _, c := range []call{{"memory_get", object{"key": "drink"}}, {"ask", object{"message": "oolong?"}}, {"run", object{"code": "pass"}}} {
		var times []time.Duration
		for range 50 {
			began := time.Now()
			use(t, session, c.Name, c.Arguments)
			times = append(times, time.Since(began))
		}
		t.Logf("median of %d calls of %s: %s", len(times), c.Name, median(times))
	}
}

func use(t *testing.T, session *sdk.ClientSession, name string, args object) string {
	t.Helper()
	result, err := session.CallTool(t.Context(), &sdk.CallToolParams{Name: name, Arguments: args})
	check(t, err)
	text := result.Content[0].(*sdk.TextContent).Text
	if result.IsError {
		return "failed: " + text
	}
	return text
}
