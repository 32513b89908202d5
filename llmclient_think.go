// Reasoning that arrives inside the text, between <think> tags, from servers that do not parse it out.

package main

import "strings"

const thinkOpen, thinkClose = "<think>", "</think>"

// splitReasoning takes the reasoning out of a whole reply. Tags that the answer only quotes stay.
// If the server has already parsed some out, a closing tag alone is such a quotation.
func splitReasoning(content string, parsed bool) (reasoning, text string) {
	if !strings.Contains(content, "think>") {
		return "", strings.TrimSpace(content)
	}
	var thought, answer strings.Builder
	if at := bareThinkEnd(content); at >= 0 && !parsed {
		thought.WriteString(content[:at])
		content = content[at+len(thinkClose):]
	}
	for fenced := false; content != ""; {
		line := content[:lineEnd(content)]
		if trimmed := strings.TrimLeft(line, " \t"); !fenced && strings.HasPrefix(trimmed, thinkOpen) {
			var inside string
			inside, content, _ = strings.Cut(content[len(line)-len(trimmed)+len(thinkOpen):], thinkClose)
			thought.WriteString(inside)
			continue
		}
		fenced = fenced != (strings.Count(line, "```")%2 == 1)
		answer.WriteString(line)
		content = content[len(line):]
	}
	return strings.TrimSpace(thought.String()), strings.TrimSpace(answer.String())
}

// bareThinkEnd finds a closing tag whose opening one was in the prompt, as many templates have it.
func bareThinkEnd(content string) int {
	fences := 0
	for from := 0; ; {
		before, after, found := strings.Cut(content[from:], thinkClose)
		if !found || strings.HasPrefix(strings.TrimSpace(before), thinkOpen) {
			return -1
		}
		fences += strings.Count(before, "```")
		line := before[strings.LastIndexByte(before, '\n')+1:]
		quoted := strings.Count(line, "`")%2 == 1 || strings.ContainsAny(headOf(after, 1), "`\"'") && strings.ContainsAny(tailOf(line, 1), "`\"'")
		inSentence := strings.HasSuffix(line, " ") && strings.IndexAny(after[:min(1, len(after))], " .,;:)") == 0
		paired := strings.Contains(line, thinkOpen) || strings.Contains(before, "\n"+thinkOpen)
		if !paired && (line == "" || fences%2 == 0 && !quoted && !inSentence) {
			return from + len(before)
		}
		from += len(before) + len(thinkClose)
	}
}

// A thinkFilter passes on what is new in a growing reply, a leading <think> block as reasoning.
// It is for display only: what counts is splitReasoning of the whole.
type thinkFilter struct {
	text, reasoning  int // bytes passed on
	thinking, answer bool
	ended            bool // nothing more will come, so nothing is held back
}

func (f *thinkFilter) pass(content, reasoning string, stream func(Delta)) {
	delta := Delta{Reasoning: reasoning[f.reasoning:]}
	rest := content[f.text:]
	if !f.thinking && !f.answer {
		rest, f.thinking = strings.CutPrefix(strings.TrimLeft(rest, " \t\r\n"), thinkOpen)
	}
	if f.thinking {
		thought, after, closed := strings.Cut(rest, thinkClose)
		if open := strings.LastIndexByte(thought, '<'); !closed && !f.ended && open >= 0 && strings.HasPrefix(thinkClose, thought[open:]) {
			thought, after = thought[:open], thought[open:]
		}
		if delta.Reasoning, rest, f.thinking = delta.Reasoning+thought, after, !closed; closed {
			rest = strings.TrimLeft(rest, " \t\r\n")
		}
	}
	if !f.thinking && (f.answer || f.ended || !strings.HasPrefix(thinkOpen, rest)) {
		delta.Text, rest, f.answer = rest, "", true
	}
	f.text, f.reasoning = len(content)-len(rest), len(reasoning)
	if delta != (Delta{}) {
		stream(delta)
	}
}
