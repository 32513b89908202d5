// Package mcp checks satchel against other people's MCP servers, clients and conformance suite:
//
//	./setup.sh /some/folder && MCP_PEERS=/some/folder go test -v .
//
// Some of those programs listen on every interface, so it all runs in a network namespace with only loopback.
package mcp

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"satchel/tests/peers/harness"
)

type object = map[string]any

func TestMain(m *testing.M) {
	if os.Getenv("MCP_PEERS_ISOLATED") != "" {
		os.Exit(m.Run())
	}
	isolated := exec.Command("unshare", append([]string{"-rn", "sh", "-c", `ip link set lo up && exec "$@"`, "sh"}, os.Args...)...)
	isolated.Env = append(os.Environ(), "MCP_PEERS_ISOLATED=1")
	isolated.Stdout, isolated.Stderr = os.Stdout, os.Stderr
	if err := isolated.Run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// installed returns a path in the folder that setup.sh filled.
func installed(t *testing.T, path string) string {
	if os.Getenv("MCP_PEERS") == "" {
		t.Skip("run setup.sh, and set MCP_PEERS to its folder")
	}
	return filepath.Join(os.Getenv("MCP_PEERS"), path)
}

func node(t *testing.T, name string, args ...string) []string {
	return append([]string{installed(t, "node/bin/node"), installed(t, "node_modules/@modelcontextprotocol/"+name+"/dist/index.js")}, args...)
}

type call struct {
	Name      string
	Arguments object
}

type outcome struct {
	Output  string
	IsError bool
	took    time.Duration
}

// drive has a scripted model make the calls on one server. It returns their outcomes, and the model's last request.
func drive(t *testing.T, binary string, server object, calls ...call) (outcomes []outcome, request string) {
	t.Helper()
	actions := "Here goes.\n"
	for _, c := range calls {
		args, _ := json.Marshal(c.Arguments)
		actions += fmt.Sprintf("```tool s__%s\n%s\n```\n", c.Name, args)
	}
	var last atomic.Value
	url := harness.Model(t, func(request string) string {
		if last.Swap(request) == nil {
			return actions
		}
		return "Done."
	})
	run := exec.Command(binary, "run", "--json", "--url", url, "go")
	run.Dir, run.Stderr = t.TempDir(), os.Stderr
	config, _ := json.Marshal(object{"mcpServers": object{"s": server}})
	check(t, os.WriteFile(filepath.Join(run.Dir, "config.json"), config, 0o600))
	events, err := run.Output()
	check(t, err)
	var began time.Time
	for line := range bytes.Lines(events) {
		var event struct {
			Type string
			Data struct {
				Message string
				Result  outcome
			}
			Meta struct{ At time.Time }
		}
		switch check(t, json.Unmarshal(line, &event)); event.Type {
		case "notice":
			t.Error(event.Data.Message)
		case "actions.requested":
			began = event.Meta.At
		case "action.result":
			event.Data.Result.took = event.Meta.At.Sub(began)
			outcomes = append(outcomes, event.Data.Result)
		}
	}
	if len(outcomes) != len(calls) {
		t.Fatalf("%d of %d calls were made", len(outcomes), len(calls))
	}
	return outcomes, last.Load().(string)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func want(t *testing.T, got string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from: %.2000s", part, got)
		}
	}
}

func median(times []time.Duration) time.Duration {
	slices.Sort(times)
	return times[len(times)/2].Round(time.Microsecond)
}
