// The official conformance scenarios that apply to a client of tools. references/mcp.md lists those left out.

package mcp

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"strings"
	"testing"

	"satchel/tests/peers/harness"
)

const legacy, modern = "2025-11-25", "2026-07-28"

var scenarios = map[string]struct {
	versions []string
	calls    []call
}{
	"initialize":                {[]string{"2025-06-18", legacy}, nil},
	"tools_call":                {[]string{"2025-06-18", legacy, modern}, []call{{"add_numbers", object{"a": 2, "b": 3}}}},
	"sse-retry":                 {[]string{legacy}, []call{{"test_reconnection", object{}}}},
	"request-metadata":          {[]string{modern}, nil},
	"http-standard-headers":     {[]string{modern}, []call{{"test_headers", object{}}}},
	"http-custom-headers":       {[]string{modern}, nil}, // the suite names the calls
	"http-invalid-tool-headers": {[]string{modern}, []call{{"valid_tool", object{"region": "us-west1"}}}},
	"json-schema-ref-no-deref":  {[]string{modern}, nil},
}

func TestConformance(t *testing.T) {
	suite := node(t, "conformance", "client", "--command", os.Args[0]+" -test.run=^TestDriver$")
	t.Setenv("SATCHEL", harness.Build(t))
	for name, scenario := range scenarios {
		for _, version := range scenario.versions {
			t.Run(name+"/"+version, func(t *testing.T) {
				run := exec.Command(suite[0], append(suite[1:], "--scenario", name, "--spec-version", version)...)
				run.Dir = t.TempDir()
				out, err := run.CombinedOutput()
				if err != nil {
					t.Fatalf("%v\n%s", err, out)
				}
				_, summary, _ := strings.Cut(string(out), "Test Results:")
				want(t, summary, " 0 failed, 0 warnings")
				t.Log(strings.Join(strings.Fields(summary), " "))
			})
		}
	}
}

// TestDriver is the command that the suite runs, with the address of its server.
func TestDriver(t *testing.T) {
	name := os.Getenv("MCP_CONFORMANCE_SCENARIO")
	if name == "" {
		t.Skip("the suite runs it")
	}
	context := struct{ ToolCalls []call }{scenarios[name].calls}
	if given := os.Getenv("MCP_CONFORMANCE_CONTEXT"); given != "" {
		check(t, json.Unmarshal([]byte(given), &context))
	}
	outcomes, _ := drive(t, os.Getenv("SATCHEL"), object{"url": flag.Arg(0)}, context.ToolCalls...)
	for _, o := range outcomes {
		if o.IsError {
			t.Error(o.Output)
		}
	}
}
