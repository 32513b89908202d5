// Calls that leak as text, in the syntax that a model was trained on. They are recovered or corrected.

package main

import (
	"cmp"
	"encoding/json"
	"strings"
)

// leakStart matches the opening of each known form, and leakEnds gives its closing.
var leakStart = pattern(`^(<tool_call>|<function=|<function_calls>|<invoke name=|<｜DSML｜|<｜tool▁calls▁begin｜>|<\|tool_call|<\|python_tag\|>|\[TOOL_REQUEST\]|\[TOOL_CALLS\])`)

func leakEnd(opening string) string {
	return map[string]string{
		"<tool_call>": "</tool_call>", "<function=": "</function>", "<function_calls>": "</function_calls>",
		"<invoke name=": "</invoke>", "[TOOL_REQUEST]": "[END_TOOL_REQUEST]",
	}[opening]
}

// leak reads a leaked call, if one starts here. A marker that a sentence only mentions is none.
func (s *actionScanner) leak() bool {
	start, rest := s.at, s.text[s.at:]
	opening := leakStart().FindString(headOf(rest, 40))
	if opening == "" {
		return false
	}
	body := rest[len(opening):]
	if _, startsLine := s.indentBefore(start); !startsLine && strings.ContainsAny(tailOf(opening, 1), ">]=") && !leakBody().MatchString(headOf(body, 100)) {
		return false
	}
	s.at = len(s.text)
	if closing := leakEnd(opening); closing != "" {
		if inside, after, closed := strings.Cut(body, closing); closed {
			body, s.at = inside+closing, len(s.text)-len(after)
		}
	}
	calls := taggedCalls(opening + body)
	if calls == nil {
		calls = jsonCalls(strings.TrimSuffix(body, leakEnd(opening)))
	}
	if calls == nil {
		call := correction("", "That tool call could not be read, so it did not run. Ask for actions as the system prompt shows.")
		call.Inline = true
		calls = []ToolCall{call}
	}
	s.found = append(s.found, foundAction{calls: calls, start: start, end: s.at, block: true, leaked: true})
	return true
}

var (
	leakBody        = pattern(`^[\w".>-]*\s*[{[<]`) // the rest of a name, and then arguments
	taggedCall      = pattern(`(?s)<(?:function=|(?:｜DSML｜)?invoke name=")([\w.-]+)"?>?(.*?)</(?:｜DSML｜)?(?:function|invoke)>`)
	taggedParameter = pattern(`(?s)<(?:｜DSML｜)?parameter(?:=| name=")([\w.-]+)([^>]*)>\n?(.*?)\n?</(?:｜DSML｜)?parameter>`)
)

// taggedCalls reads the XML-like forms. Their values have no types, so Call.resolve's check may correct one.
func taggedCalls(text string) (calls []ToolCall) {
	for _, match := range taggedCall().FindAllStringSubmatch(text, -1) {
		args := map[string]any{}
		for _, parameter := range taggedParameter().FindAllStringSubmatch(match[2], -1) {
			name, value := parameter[1], parameter[3]
			coreText := name == "value" || name == "key" || name == "code" || name == "query"
			if args[name] = value; !coreText && !strings.Contains(parameter[2], `string="true"`) && json.Valid([]byte(value)) {
				args[name] = json.RawMessage(value)
			}
		}
		if len(args) > 0 {
			match[2] = string(encodeJSON(args))
		}
		calls = append(calls, newToolCall("", match[1], match[2]))
	}
	return calls
}

// jsonCalls reads {"name": ..., "arguments": ...}, or a list of them.
func jsonCalls(text string) (calls []ToolCall) {
	if text = strings.TrimSpace(text); strings.HasPrefix(text, "{") {
		text = "[" + strings.ReplaceAll(text, "}\n{", "},{") + "]"
	}
	var list []struct {
		Name                  string
		Arguments, Parameters json.RawMessage
	}
	if json.Unmarshal([]byte(text), &list) != nil {
		return nil
	}
	for _, item := range list {
		args := cmp.Or(string(item.Arguments), string(item.Parameters))
		if item.Name == "" || args == "" {
			return nil
		}
		json.Unmarshal([]byte(args), &args) // it may be JSON inside a string
		calls = append(calls, newToolCall("", item.Name, args))
	}
	return calls
}

// wholeReplyCall recognises a reply that is nothing but calls as bare JSON. They must name
// real tools, since the user may have asked for JSON of just that shape.
func wholeReplyCall(reply string, known func(string) bool) ([]ToolCall, bool) {
	if inside, fenced := strings.CutPrefix(reply, "```json\n"); fenced {
		reply = strings.TrimSuffix(inside, "```")
	}
	if !strings.Contains(headOf(reply, 200), `"name"`) {
		return nil, false
	}
	calls := jsonCalls(reply)
	for _, call := range calls {
		if !known(call.Name) {
			return nil, false
		}
	}
	return calls, calls != nil
}
