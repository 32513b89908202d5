package main

import (
	"encoding/json"
	"strings"
	"testing"
)

func anthropicWire() backendWire { return backendWire{Name: "anthropic", Path: "/messages"} }

func BenchmarkAnthropicRounds(b *testing.B) { benchBackend(b, anthropicWire()) }

func TestAnthropicBackend(t *testing.T) { testBackend(t, anthropicWire()) }

// anthropicShape lists a request's messages by role and type of block, with a star where the cache is marked.
func anthropicShape(t *testing.T, r fakeRequest) (shape string) {
	var body struct {
		Messages []struct {
			Role    string
			Content []map[string]any
		}
	}
	must(t, json.Unmarshal([]byte(r.Raw), &body))
	for _, m := range body.Messages {
		shape += " " + m.Role + ":"
		for _, block := range m.Content {
			if shape += " " + block["type"].(string); block["cache_control"] != nil {
				shape += "*"
			}
		}
	}
	return shape[1:]
}

func TestAnthropicCachesAndKeepsThinkingInPlace(t *testing.T) {
	t.Parallel()
	p := backendMock(t, anthropicWire(), `, "protocol": "native"`, "calls", "text", "text", "text")
	s := p.Session()
	mustAsk(t, s, "Remember a.")
	const history = "user: text assistant: thinking text tool_use redacted_thinking tool_use user: tool_result tool_result"
	wantEqual(t, anthropicShape(t, p.Model.Last()), history+"*")
	wantHas(t, p.Model.Last().Raw, `"system":[{"cache_control":{"type":"ephemeral"}`, `{"signature":"SIGNED","thinking":"","type":"thinking"}`, "SEALED")
	wantEqual(t, p.Model.Last().Header.Get("X-Api-Key"), "sk-test-0123456789")
	wantEqual(t, p.Model.Last().Header.Get("Anthropic-Version"), "2023-06-01")

	mustAsk(t, s, "Go on.")
	wantEqual(t, anthropicShape(t, p.Model.Last()), history+" assistant: thinking text user: text*")

	s.Prompt.SetText("new", "A change, after which the old thinking would be refused.")
	s.Refresh()
	mustAsk(t, s, "Go on.")
	wantLacks(t, anthropicShape(t, p.Model.Last()), "thinking")
}

func TestAnthropicAdapts(t *testing.T) {
	t.Parallel()
	p := backendMock(t, anthropicWire(), `, "protocol": "native", "params": {"thinking": {"type": "adaptive"}}`,
		"ceiling", "nocache", "calls", "unsigned", "text")
	mustAsk(t, p.Session(), "Remember a.")
	wantHas(t, p.Model.Requests()[0].Raw, `"max_tokens":32000`)
	wantHas(t, p.Model.Last().Raw, `"max_tokens":8192`, `"thinking":{"type":"adaptive"}`)
	wantLacks(t, p.Model.Last().Raw, "cache_control", "SIGNED")
}

func TestAnthropicEndings(t *testing.T) {
	t.Parallel()
	p := backendMock(t, anthropicWire(), `, "params": {"max_tokens": 50, "cache_control": {"type": "ephemeral", "ttl": "1h"}}`, "wholecut", "declined")
	model := p.Agent().Model
	reply, _, err := backendComplete(t, model)
	must(t, err)
	wantHas(t, reply.Calls[0].Problem, "cut off")
	wantHas(t, p.Model.Last().Raw, `"max_tokens":50,`, `"ttl":"1h"`)
	_, _, err = backendComplete(t, model)
	wantEqual(t, errorCode(err), string(CauseRequest))
}

func TestAnthropicTakesOtherModelsCalls(t *testing.T) {
	t.Parallel()
	p := backendMock(t, anthropicWire(), "", "text")
	_, err := p.Agent().Model.Backend.Complete(t.Context(), &Request{Messages: []*Message{
		{Role: RoleUser, Text: " "},
		{Role: RoleAssistant, Calls: []ToolCall{newToolCall("functions.run:0", "run", "{}")}},
		{Role: RoleTool, CallID: "functions.run:0", Text: "no", Failed: true},
	}}, func(Delta) {})
	must(t, err)
	wantEqual(t, anthropicShape(t, p.Model.Last()), "user: text assistant: tool_use user: tool_result*")
	wantEqual(t, strings.Count(p.Model.Last().Raw, dialect{shortIDs: true}.callID("functions.run:0")), 2)
	wantHas(t, p.Model.Last().Raw, `"is_error":true`, "(empty)")
}

// No request is made here.
func TestAnthropicKeyGoesOnlyToAnthropic(t *testing.T) {
	t.Setenv("ANTHROPIC_API_KEY", "sk-ant-from-the-environment")
	a := newProject(t).Agent()
	for _, c := range [][3]string{
		{"https://api.anthropic.com", "", "sk-ant-from-the-environment"},
		{"https://api.anthropic.com/v1/messages", "chosen", "chosen"},
		{"http://api.anthropic.com/v1", "", ""},
		{"https://gateway.example/v1", "", ""},
	} {
		m, err := a.NewModel(ModelConfig{Backend: "anthropic", BaseURL: c[0], APIKey: c[1]})
		must(t, err)
		key, _ := m.Key(t.Context(), "")
		wantEqual(t, key, c[2])
		wantEqual(t, m.URL.Path, "/v1")
	}
}
