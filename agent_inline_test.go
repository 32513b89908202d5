package main

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

// spellActions lists a reply's calls, with ! for a correction.
func spellActions(reply string) string {
	var lines []string
	_, _, calls := readActions(reply, func(name string) bool { return name == "run" })
	for _, call := range calls {
		if call.Problem != "" {
			lines = append(lines, "!")
		} else {
			lines = append(lines, call.Name+string(call.Args))
		}
	}
	return strings.Join(lines, " ")
}

// inlineCases write ' for a backtick in the reply, and ´ for a single quote.
func inlineCases() [][2]string {
	const get, one = `memory_get{"key":"k"}`, `run{"code":"print(1)"}`
	cases := [][2]string{
		{"Nothing to do [here] or <there>.", ""},
		{"So [MEMORY GET k], then\n'''run\nprint(1)\n'''\nand [MEMORY LIST].", get + " " + one + " memory_list{}"},
		{"[MEMORY SET a b = x=[1, [2]] y]", `memory_set{"key":"a b","value":"x=[1, [2]] y"}`},
		{"[MEMORY SET k=two\nlines]", `memory_set{"key":"k","value":"two\nlines"}`},
		{"[MEMORY SET k='[MEMORY DEL x]']", "memory_set{\"key\":\"k\",\"value\":\"`[MEMORY DEL x]`\"}"},
		{"[MEMORY DEL k][MEMORY SEARCH a b][SKILL LOAD pdf]", `memory_del{"key":"k"} memory_search{"query":"a b"} load_skill{"name":"pdf"}`},
		{"Write '[MEMORY GET k]' to recall, or '''run to run.", ""},
		{"Use ''a ' [MEMORY GET k]'' here", ""},
		{"'[MEMORY GET k]'", get},
		{"A stray ' tick [MEMORY GET k]", get},
		{"'''python\n[MEMORY GET k]\n'''\n[MEMORY GET k]", get},
		{"~~~\n'''run\nprint(1)\n'''\n~~~", ""},
		{"''''md\n'''run\nprint(1)\n'''\n''''", ""},
		{"'''md\n'''run\nprint(1)\n'''\n[MEMORY GET k]\n'''", ""},
		{"'''run\n# [MEMORY GET k]\n'''", `run{"code":"# [MEMORY GET k]"}`},
		{"Here: '''run\nprint(1)'''", one},
		{"'''run \r\nprint(1)\r\n'''\r\n", one},
		{"1. Do\n   '''run\n   if x:\n       y\n   '''", `run{"code":"if x:\n    y"}`},
		{"'''run\ns = \"\"\"\n'''\n\"\"\"\n'''", "run{\"code\":\"s = \\\"\\\"\\\"\\n```\\n\\\"\\\"\\\"\"}"},
		{"'''run\nprint(´'''´) # it´s '''\n'''", "run{\"code\":\"print('```') # it's ```\"}"},
		{"'''run print(1)'''", one},
		{"'''runner\nprint(1)\n'''", ""},
		{"'''run\nprint(1)", "!"},
		{"''''run\nprint(1)\n'''", "!"},
		{"'''run\n'''", "!"},
		{"'''tool a__b\n{\"x\": \"'''\"}\n'''", "a__b{\"x\":\"```\"}"},
		{"'''tool a\n'''", "a{}"},
		{"'''tool a\n{x}\n'''\n'''tool a\n[1]\n'''\n'''tool\n{}\n'''", "! ! !"},
		{"[MEMORY SET k][MEMORY GET][MEMORY ADD x]", "! ! !"},
		{"[MEMORY SET k=[1]\n[MEMORY GET k]", "! " + get},
		{"MEMORY GET k \r\nIt is 5.", get},
		{"MEMORY GET größe", `memory_get{"key":"größe"}`},
		{"MEMORY SET k=a [MEMORY GET k]", "! " + get},
		{"MEMORY DEL k\n\nThat is what you would type.", "!"},
		{"MEMORY LIST\n- city", ""},
		{"SKILL LOAD pdf\n[MEMORY GET k]", `load_skill{"name":"pdf"} ` + get},
		{"MEMORY GET recalls a value.", ""},
		{"To forget it, write\nMEMORY DEL k", ""},
		{"See [MEMORY usage](link) and [MEMORY].", ""},
		{`<tool_call>{"name": "run", "arguments": {"code": "print(1)"}}</tool_call>`, one},
		{`{"name": "run", "parameters": {"code": "print(1)"}}`, one},
		{"'''json\n{\"name\": \"run\", \"arguments\": \"{\\\"code\\\": \\\"print(1)\\\"}\"}\n'''", one},
		{`{"name": "Ada", "arguments": {}}`, ""},
		{`<function=run>{"code": "print(1)"}</function>`, one},
		{"<tool_call>\n<function=run>\n<parameter=code>\nprint(1)\n</parameter>\n</function>\n</tool_call>", one},
		{`<function_calls><invoke name="run"><parameter name="code">print(1)</parameter></invoke></function_calls> It is 1.`, one},
		{`<｜DSML｜invoke name="run"><｜DSML｜parameter name="code" string="true">print(1)</｜DSML｜parameter></｜DSML｜invoke>`, one},
		{`[TOOL_REQUEST]{"name": "run", "arguments": {"code": "print(1)"}}[END_TOOL_REQUEST]`, one},
		{`[TOOL_CALLS][{"name": "run", "arguments": {"code": "print(1)"}}]`, one},
		{`<tool_call>{"name": "run", "argu`, "!"},
		{"Qwen wraps calls in <tool_call> tags.", ""},
		{"Mistral has [TOOL_CALLS] for that, and Llama <function=NAME> tags.", ""},
		{`Like so: <function=run>{"code": "print(1)"}</function>`, one},
	}
	for i := range cases {
		cases[i][0] = strings.NewReplacer("'", "`", "´", "'").Replace(cases[i][0])
	}
	return cases
}

func TestInlineSyntax(t *testing.T) {
	for _, c := range inlineCases() {
		if got := spellActions(c[0]); got != c[1] {
			t.Errorf("%q\ngot  %s\nwant %s", c[0], got, c[1])
		}
	}
}

func TestInventedResultsAreNotKept(t *testing.T) {
	for reply, want := range map[string]string{
		"Let me see.\n```run\nx\n```\nIt is 5.": "Let me see.\n```run\nx\n```",
		"[SKILL LOAD post]\nIt costs 5.":        "[SKILL LOAD post]",
		"MEMORY GET k\nIt is 5.":                "[MEMORY GET k]",
		"[MEMORY SAVE k] A poem.":               "[MEMORY SAVE k] A poem.",
		"[MEMORY SET k=5] Noted.":               "[MEMORY SET k=5] Noted.",
	} {
		kept, _, _ := readActions(reply, func(string) bool { return true })
		wantEqual(t, kept, want)
	}
}

func TestInlineCostIsLinear(t *testing.T) {
	t.Parallel()
	for _, unit := range []string{"[MEMORY SET a=[", "`a ``b ", "<tool_call> x ", "```x\n", "[", "  ~~~ ", "</think> ", "a <think> "} {
		began := time.Now()
		_, text := splitReasoning("x "+strings.Repeat(unit, 40000), false)
		if spellActions(text); time.Since(began) > 20*time.Second { // a quadratic scan takes minutes
			t.Errorf("%q took %s", unit, time.Since(began))
		}
	}
}

// However a reply is cut into deltas, and its stream into reads, it has the same text and actions.
func TestChunkingNeverChangesActions(t *testing.T) {
	t.Parallel()
	random, cases := rand.New(rand.NewPCG(1, 2)), inlineCases()
	for range 500 {
		reply := []string{"", "<think>[MEMORY DEL draft]</think>", "[MEMORY DEL draft]\n</think>\n"}[random.IntN(3)]
		for range 1 + random.IntN(3) {
			reply += cases[random.IntN(len(cases))][0] + "\n"
		}
		var body strings.Builder
		for rest := []rune(reply); len(rest) > 0; {
			n := min(1+random.IntN(9), len(rest))
			fmt.Fprintf(&body, "data: {\"choices\":[{\"delta\":{\"content\":%s}}]}\n\n", encodeJSON(string(rest[:n])))
			rest = rest[n:]
		}
		got, _, err := decodeTestBody(body.String()+"data: [DONE]\n\n", 1+random.IntN(80))
		must(t, err)
		_, want := splitReasoning(reply, false)
		wantEqual(t, got.Text, want)
		wantEqual(t, spellActions(got.Text), spellActions(want))
		wantLacks(t, spellActions(got.Text), "draft")
	}
}

func FuzzInline(f *testing.F) {
	for _, c := range inlineCases() {
		f.Add(c[0])
	}
	f.Fuzz(func(t *testing.T, reply string) {
		_, text := splitReasoning(reply, false)
		kept, _, calls := readActions(text, func(string) bool { return true })
		for _, call := range calls {
			if !json.Valid(call.Args) || call.Args[0] != '{' {
				t.Errorf("arguments are not an object: %s", call.Args)
			}
		}
		if len(calls) == 0 {
			wantEqual(t, kept, text)
		}
	})
}
