package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestDoctorHealthy(t *testing.T) {
	t.Parallel()
	p := newProject(t, "[MEMORY SET doctor=ok]")
	needSandbox(t, newProject(t).Agent())
	p.Model.Mux.HandleFunc("/v1/models", func(w http.ResponseWriter, _ *http.Request) {
		io.WriteString(w, `{"data": [{"id": "llama3", "max_model_len": 32768}]}`)
	})
	url := strings.Replace(p.Model.URL, "//", "//me:pw@", 1) + "?sig=abc"
	p.Write("config.json", `{"llm": {"base_url": "`+url+`"}, "runner": {"network": true}}`).Write("skills/tea.md", "---\ndescription: Brew.\n---\n")
	got := p.Run("", "doctor")
	wantEqual(t, got.Code, 0)
	wantHas(t, got.Stdout, "confined by", "1: tea", "run, memory_set", "llama3 replied", "32768 tokens", "inline: the model asked",
		"address model        "+p.Model.URL+"\n", "any address")
	wantLacks(t, got.Stdout, "FAULT", "pw@", "abc")
	wantLacks(t, p.Read("workspace/_memory.json"), "doctor")
	_, err := p.Agent().LatestSession()
	wantHas(t, err, "no session")
}

func TestDoctorGivesAFixForEachFault(t *testing.T) {
	t.Parallel()
	p := newProject(t, fakeRaw{Status: 400, Body: "llama3 does not support tools"}, strings.Repeat("Ramble. ", 500))
	p.Write("config.json", `{"llm": {"protocol": "native", "context_tokens": 100}, "runner": {"python": "none"},
		"skills": {"paths": ["skills", "gone"]}, "tools": ["nonesuch"], "approve": ["memory_sett"]}`).Write("skills/bad.md", "no header")
	got := p.Run("", "doctor", "--json")
	wantEqual(t, got.Code, 1)
	var faults []string
	for line := range strings.Lines(got.Stdout) {
		var finding struct{ Status, Topic, Fix string }
		if must(t, json.Unmarshal([]byte(line), &finding)); finding.Status == "fault" && finding.Fix != "" {
			faults = append(faults, finding.Topic)
		}
	}
	wantEqual(t, strings.Join(faults, " "), "start-up start-up python skills protocol context")
	wantHas(t, got.Stdout, "bad.md", "nonesuch", "guards nothing", "took no action")
}

func TestDoctorBlamesThePartThatFailed(t *testing.T) {
	t.Parallel()
	for want, refusal := range map[string]fakeRaw{
		"FAULT   key":      {Status: 401, Body: "bad key sk-not-for-a-report"},
		"FAULT   model":    {Status: 404, Body: "model llama3 not found"},
		"FAULT   endpoint": {Status: 404, Body: "no such page"},
	} {
		got := newProject(t, refusal).Write("config.json", `{"runner": {"python": "none"}}`).Run("", "doctor", "--key", "sk-not-for-a-report")
		wantHas(t, got.Stdout, want, "checked once the model replies")
		wantLacks(t, got.Stdout, "sk-not-for-a-report")
	}
}

func TestDoctorWithABrokenConfig(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write("skills/tea.md", "---\ndescription: Brew.\n---\n") // any request would fail the test
	got := p.Write("config.json", `{"llm": {"modle": "m"}, "max_rounds": "5", "workspace": "here", "runner": {"python": "none"}}`).Run("", "doctor")
	wantEqual(t, got.Code, 2)
	wantHas(t, got.Stdout, "llm.model", `"max_rounds" must be`, "correct runner.python", "1: tea", "here\n", p.Model.URL)
	got = p.Write("config.json", "{\n\"a\": 1,\n}").Run("", "doctor")
	wantHas(t, got.Stdout, "line 3", "python", "1: tea")
}

func TestDoctorReportsAddons(t *testing.T) {
	t.Parallel()
	var out strings.Builder
	report := &doctorReport{out: &out, secrets: new(Secrets), addresses: map[string][]string{}}
	check := func(findings ...Finding) Addon {
		return Addon{Doctor: func(context.Context, *Agent) []Finding { return findings }}
	}
	doctorAddons(t.Context(), nil, []Addon{
		check(Finding{Topic: "one", Text: "up\x1b[2J", Addresses: []string{"https://u:p@a.example/x?token=t"}}),
		{},
		check(Finding{Topic: "two", Text: "down", Fix: "start it", Addresses: []string{"https://a.example/x"}}),
	}, report)
	report.fault("three", errors.New("broken\nits own fix"), "a general one")
	wantEqual(t, report.end(true), 2)
	wantEqual(t, oneLine(out.String(), 500),
		"ok one up FAULT two down fix: start it FAULT three broken fix: its own fix This config may contact: address one, two https://a.example/x")
}
