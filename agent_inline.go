// The inline syntax: finding the actions in a reply's text. It is a pure function of the whole reply.

package main

import (
	"fmt"
	"slices"
	"strings"
)

// readActions returns a reply's text as it is kept, its prose alone, and its calls in the order written.
// Known says whether a name is a tool's.
func readActions(reply string, known func(string) bool) (kept, prose string, calls []ToolCall) {
	if call, isCall := wholeReplyCall(reply, known); isCall {
		return "", "", call
	}
	reply = bareRead().ReplaceAllString(reply, "[$1]$2")
	scanner := actionScanner{text: reply}
	scanner.bareWrite()
	scanner.scan()
	var keptText, proseText strings.Builder
	from, awaited := 0, false
	for _, action := range scanner.found {
		keptText.WriteString(reply[from:action.start])
		proseText.WriteString(reply[from:action.start])
		if !action.leaked { // a leak that is kept breeds more
			keptText.WriteString(reply[action.start:action.end])
		}
		from, awaited, calls = action.end, awaited || action.awaited(), append(calls, action.calls...)
	}
	// Models invent the result that they should wait for, and an answer built on that. Neither is kept.
	if proseText.WriteString(reply[from:]); !awaited {
		keptText.WriteString(reply[from:])
	}
	return strings.TrimSpace(keptText.String()), strings.TrimSpace(proseText.String()), calls
}

type foundAction struct {
	calls         []ToolCall
	start, end    int
	block, leaked bool
}

// awaited reports whether the action has a result that the model cannot know.
func (a foundAction) awaited() bool {
	return a.block || slices.Contains([]string{"memory_get", "memory_list", "memory_search", "load_skill"}, a.calls[0].Name)
}

// Small models drop the brackets of an action that opens their reply. One that only reads is mended.
// One that writes may be prose, or cut off. It is corrected, unless it is a plain SET and all of a finished reply.
var (
	bareRead  = pattern(`^((?:MEMORY GET|SKILL LOAD) [\pL\pN_.-]+)([ \r]*(?:\n|$))`)
	bareSet   = pattern(`^MEMORY SET [\pL\pN_.-]+=(?:[^\[\]\n.,]|[.,][\pL\pN])+$`)
	bareWrite = pattern(`^MEMORY (?:SET [^\s=\[]+=|DEL [^\s\[]+[ \r]*(?:\n|$))`)
)

type actionScanner struct {
	text  string
	at    int
	found []foundAction
}

func (s *actionScanner) bareWrite() {
	if s.at = len(bareWrite().FindString(s.text)); s.at > 0 {
		s.add(0, false, correction("", "Without square brackets, that did not run. To run it, write [MEMORY SET key=value] or [MEMORY DEL key]."))
	}
}

func (s *actionScanner) scan() {
	for s.at < len(s.text) {
		i := strings.IndexAny(s.text[s.at:], "`~[<")
		if i < 0 {
			return
		}
		s.at += i
		rest := s.text[s.at:]
		switch {
		case rest[0] == '`' || strings.HasPrefix(rest, "~~~"):
			s.ticks()
		case bracketAction().MatchString(headOf(rest, 40)):
			s.bracket()
		case !s.leak():
			s.at++
		}
	}
}

func (s *actionScanner) add(start int, block bool, call ToolCall) {
	call.Inline = true
	s.found = append(s.found, foundAction{calls: []ToolCall{call}, start: start, end: s.at, block: block})
}

func inlineCall(name string, args map[string]string) ToolCall {
	return ToolCall{Name: name, Args: encodeJSON(args)}
}

func correction(name, format string, args ...any) ToolCall {
	return ToolCall{Name: name, Args: []byte("{}"), Problem: fmt.Sprintf(format, args...)}
}

// indentBefore returns the white space between a place and the start of its line, if nothing else is there.
func (s *actionScanner) indentBefore(at int) (indent string, startsLine bool) {
	before := strings.TrimRight(s.text[:at], " \t")
	if before != "" && before[len(before)-1] != '\n' {
		return "", false
	}
	return s.text[len(before):at], true
}

var fenceLabel = pattern(`^[ \t]*(?:(run)(?:[ \t]+(?:python3?|py))?|tool(?:[ \t]+([^\s{]+))?)[ \t\r]*(?:\n|$|\{)`)

// ticks handles a run of backticks or tildes: an action's fence, another fence, or a span.
func (s *actionScanner) ticks() {
	start := s.at
	after := strings.TrimLeft(s.text[start:], s.text[start:start+1])
	s.at = len(s.text) - len(after)
	marks := s.text[start:s.at]
	indent, startsLine := s.indentBefore(start)
	label := fenceLabel().FindStringSubmatch(headOf(after, 200))
	if len(marks) >= 3 && label != nil && (startsLine || !strings.HasSuffix(label[0], "{") && strings.HasSuffix(label[0], "\n")) {
		s.at += len(strings.TrimSuffix(label[0], "{"))
		s.add(start, true, s.block(marks, indent, label[1] != "", label[2]))
		return
	}
	end := closingTicks(after, marks)
	switch {
	case end >= 0 && marks[0] == '`':
		s.span(start, after[:end], s.at+end+len(marks), startsLine)
	case len(marks) >= 3 && (startsLine || marks[0] == '`' && otherLabel().MatchString(headOf(after, 40))):
		s.skipFence(marks)
	}
}

var otherLabel = pattern(`^[\w+#-]*\r?\n`)

// closingTicks finds the same marks again on this line.
func closingTicks(text, marks string) int {
	for at := 0; ; {
		i := strings.IndexAny(text[at:], "\n"+marks[:1])
		if i < 0 || text[at+i] == '\n' {
			return -1
		}
		at += i
		run := len(text[at:]) - len(strings.TrimLeft(text[at:], marks[:1]))
		if run == len(marks) {
			return at
		}
		at += run
	}
}

// span skips quoted text. An action in backticks on a line of its own is meant, though, not quoted.
func (s *actionScanner) span(start int, inside string, end int, startsLine bool) {
	s.at = end
	if after := strings.TrimLeft(s.text[end:], " \t\r"); !startsLine || after != "" && after[0] != '\n' {
		return
	}
	if code, isRun := strings.CutPrefix(inside, "run "); isRun && strings.HasPrefix(s.text[start:], "```") {
		s.add(start, true, inlineCall("run", map[string]string{"code": strings.TrimSpace(code)}))
	} else if inside = strings.TrimSpace(inside); bracketAction().MatchString(inside) {
		inner := actionScanner{text: inside}
		if inner.bracket(); inner.at == len(inside) {
			s.add(start, false, inner.found[0].calls[0])
		}
	}
}

// skipFence passes over a fence that is not an action. A labelled fence inside it is an example, and nests.
func (s *actionScanner) skipFence(marks string) {
	s.at += lineEnd(s.text[s.at:])
	for depth := 1; depth > 0 && s.at < len(s.text); {
		line := s.text[s.at:][:lineEnd(s.text[s.at:])]
		s.at += len(line)
		line = strings.TrimSpace(line)
		if label := strings.TrimLeft(line, marks[:1]); strings.HasPrefix(line, marks) && label == "" {
			depth--
		} else if strings.HasPrefix(line, marks) && fenceLabel().MatchString(label) {
			depth++
		}
	}
}

// block reads the body of a run or tool fence.
func (s *actionScanner) block(marks, indent string, isRun bool, tool string) ToolCall {
	if isRun {
		tool = "run"
	}
	body := s.text[s.at:]
	end := codeEnd(body, marks)
	if end < 0 {
		s.at = len(s.text)
		return correction(tool, "The block was not closed, so it did not run. Close its strings, and end it with a line of %s.", marks)
	}
	s.at = len(s.text) - len(strings.TrimLeft(body[end:], marks[:1]))
	body = strings.TrimRight(body[:end], " \t\r\n")
	switch {
	case tool == "":
		return correction("", "Name the tool after the fence: ```tool NAME")
	case !isRun:
		return newToolCall("", tool, body)
	case body == "":
		return correction(tool, "The run block is empty.")
	}
	code := strings.ReplaceAll(strings.ReplaceAll("\n"+body, "\r\n", "\n"), "\n"+indent, "\n")
	return inlineCall(tool, map[string]string{"code": code[1:]})
}

// codeEnd finds the closing fence: the first that is in neither a string nor a comment.
// Backticks mean nothing to Python or JSON anywhere else, so code can hold them freely.
func codeEnd(code, marks string) int {
	quote := "" // or "#"
	for i := 0; i < len(code); i++ {
		switch rest := code[i:]; {
		case rest[0] == '\n' && len(quote) == 1:
			quote = ""
		case quote == "#":
		case quote != "" && rest[0] == '\\':
			i++
		case quote != "" && strings.HasPrefix(rest, quote):
			i, quote = i+len(quote)-1, ""
		case quote != "":
		case strings.HasPrefix(rest, marks):
			return i
		case strings.HasPrefix(rest, `"""`) || strings.HasPrefix(rest, "'''"):
			i, quote = i+2, rest[:3]
		case rest[0] == '"' || rest[0] == '\'' || rest[0] == '#':
			quote = rest[:1]
		}
	}
	return -1
}

var bracketAction = pattern(`^\[(MEMORY|SKILL)[ \t]+([A-Z]+|set|get|del|list|search|load)(?:[\s:]|\]|$)`)

// bracket reads an action in square brackets. An unclosed one ends at the paragraph, or the next action.
func (s *actionScanner) bracket() {
	start, match := s.at, bracketAction().FindStringSubmatch(headOf(s.text[s.at:], 40))
	for depth := 0; s.at < len(s.text); s.at++ {
		switch rest := s.text[s.at:]; {
		case rest[0] == '[':
			depth++
		case rest[0] == ']' && depth > 1:
			depth--
		case rest[0] == ']':
			argument := s.text[min(start+len(match[0]), s.at):s.at]
			s.at++
			s.add(start, false, bracketCall(match[1]+" "+strings.ToUpper(match[2]), strings.TrimSpace(argument)))
			return
		case rest[0] == '\n' && valueBreak().MatchString(headOf(rest, 10)):
			s.add(start, false, unclosedBracket(match[1]))
			return
		}
	}
	s.add(start, false, unclosedBracket(match[1]))
}

var valueBreak = pattern("^\n(\r?\n|```|\\[MEMORY |\\[SKILL )")

func unclosedBracket(kind string) ToolCall {
	return correction("", "[%s ... has no closing ], so it did not run. Brackets in a value must be balanced.", kind)
}

func bracketCall(verb, argument string) ToolCall {
	key, value, paired := strings.Cut(argument, "=")
	key = strings.TrimSpace(key)
	switch {
	case verb == "MEMORY SET" && paired && key != "":
		return inlineCall("memory_set", map[string]string{"key": key, "value": strings.TrimSpace(value)})
	case verb == "MEMORY LIST":
		return inlineCall("memory_list", map[string]string{})
	case argument == "":
	case verb == "MEMORY GET":
		return inlineCall("memory_get", map[string]string{"key": argument})
	case verb == "MEMORY DEL":
		return inlineCall("memory_del", map[string]string{"key": argument})
	case verb == "MEMORY SEARCH":
		return inlineCall("memory_search", map[string]string{"query": argument})
	case verb == "SKILL LOAD":
		return inlineCall("load_skill", map[string]string{"name": argument})
	}
	return correction("", "[%s] is malformed. The forms are [MEMORY SET key=value], [MEMORY GET key], [MEMORY DEL key], "+
		"[MEMORY LIST], [MEMORY SEARCH words] and [SKILL LOAD name].", oneLine(verb+" "+argument, 60))
}
