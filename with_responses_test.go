package main

import (
	"context"
	"testing"
)

func responsesWire() backendWire { return backendWire{Name: "responses", Path: "/responses"} }

func BenchmarkResponsesRounds(b *testing.B) { benchBackend(b, responsesWire()) }

func TestResponsesBackend(t *testing.T) { testBackend(t, responsesWire()) }

func TestResponsesSendsItemsBackInOrder(t *testing.T) {
	t.Parallel()
	p := backendMock(t, responsesWire(), `, "protocol": "native", "params": {"max_tokens": 50, "reasoning_effort": "low", "reasoning": {"summary": "auto"}}`,
		"calls", "unsigned", "text")
	mustAsk(t, p.Session(), "Remember a.")
	wantHas(t, p.Model.Requests()[1].Raw, `"store":false`, `"strict":false`, `"include":["reasoning.encrypted_content"]`, `"max_output_tokens":50`,
		`{"encrypted_content":"SIGNED","id":"rs_1","summary":[],"type":"reasoning"},`+
			`{"content":[{"annotations":[],"text":"On it.","type":"output_text"}],"id":"msg_1","phase":"commentary","role":"assistant","status":"completed","type":"message"},`+
			`{"arguments":"{\"key\":\"a\",\"value\":\"1\"}","call_id":"call_1","id":"fc_1","name":"memory_set","type":"function_call"}`)
	wantHas(t, p.Model.Last().Raw, `"reasoning":{"effort":"low","summary":"auto"}`, "On it.", "saved a")
	wantLacks(t, p.Model.Last().Raw, "SIGNED", `"id":`, "reasoning_effort", "max_tokens")
}

func TestResponsesLeavesOutReasoningOfChangedReply(t *testing.T) {
	t.Parallel()
	p := backendMock(t, responsesWire(), `, "protocol": "native"`, "calls", "text")
	s := p.Session()
	s.AddHooks(Hooks{AfterModel: func(_ context.Context, _ *Session, reply *Reply) error {
		reply.Calls = reply.Calls[:min(1, len(reply.Calls))]
		return nil
	}})
	mustAsk(t, s, "Remember a.")
	wantHas(t, p.Model.Last().Raw, "call_1")
	wantLacks(t, p.Model.Last().Raw, "call_2", "SIGNED", `"id":`)
}
