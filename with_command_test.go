package main

import "testing"

func TestCommand(t *testing.T) {
	t.Parallel()
	p := newProject(t, fakeCalls{{"run_command", `{"command": "echo b a | tr ' ' '\\n' | sort > out; cat out"}`}}, "done")
	s := p.Write("config.json", `{"tools": ["run_command"], "approve": ["run"]}`).Write("private", "hush").Session("--protocol", "native")
	needSandbox(t, s.Agent)
	mustAsk(t, s, "sort")
	wantEqual(t, p.Model.Last().last(), "a\nb\n[files written: out]")

	result := invokeTool(t, s, "run_command", `{"command": "cat ../private; echo x > ../private; cat; exit 3"}`)
	wantEqual(t, result.Failed, true)
	wantHas(t, result.Text, "[exit code 3]")
	wantLacks(t, result.Text, "hush")
	wantEqual(t, p.Read("private"), "hush")
	wantHas(t, commandDoctor(t.Context(), s.Agent), `add "run_command" to "approve"`)

	s.Agent.Runner.TimeoutSeconds = 0.05
	wantHas(t, invokeTool(t, s, "run_command", `{"command": "sleep 100"}`).Text, "timed out")
}
