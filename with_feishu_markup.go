// Cards, and putting untrusted text on them: it must fit, and must not be able to @ anyone.

package main

import "strings"

// feishuRoom is how much of a request's 30 KB the text of one card may take.
const feishuRoom = 26 << 10

func feishuCard(elements ...feishuObject) feishuObject {
	return feishuObject{"schema": "2.0", "body": feishuObject{"elements": elements}}
}

// feishuTitled gives a card a header, unless the title is empty.
func feishuTitled(card feishuObject, colour, title string) feishuObject {
	if title != "" {
		card["header"] = feishuObject{"template": colour, "title": feishuLabel(title)}
	}
	return card
}

func feishuLabel(text string) feishuObject { return feishuObject{"tag": "plain_text", "content": text} }

// feishuVerbatim is an element in which no markup counts.
func feishuVerbatim(text string) feishuObject {
	return feishuObject{"tag": "div", "text": feishuLabel(text)}
}

func feishuRich(markdown string) feishuObject {
	return feishuObject{"tag": "markdown", "element_id": "text", "content": feishuMarkdown(markdown)}
}

var (
	feishuMentionTag = pattern(`(?i)<(\s*(at|person)\b)`)
	feishuSpanOrTag  = pattern("`[^`\n]+`|<|&#?\\w+;|!+\\[")
)

// feishuUnmention disarms mentions wherever they stand: Feishu may not agree with us on what is code.
func feishuUnmention(text string) string {
	return feishuMentionTag().ReplaceAllString(plainText(text), "＜$1")
}

// feishuMarkdown has tags shown and not obeyed. Pictures become links, as one that was not uploaded fails the card.
func feishuMarkdown(text string) string {
	var out strings.Builder
	fence := ""
	for line := range strings.Lines(feishuUnmention(text)) {
		if fence = feishuFenceAfter(fence, line); fence == "" {
			line = feishuSpanOrTag().ReplaceAllStringFunc(line, feishuEscape)
		}
		out.WriteString(line)
	}
	return out.String()
}

func feishuEscape(found string) string {
	switch found[0] {
	case '<':
		return "&#60;"
	case '&':
		return "&#38;" + found[1:]
	case '!':
		return "["
	}
	return found
}

var feishuFence = pattern("^ *(`{3,20}|~{3,20})[^`]*$")

// feishuFenceAfter returns the fence that is open after a line, given the one that was open before it.
func feishuFenceAfter(open, line string) string {
	switch found := feishuFence().FindStringSubmatch(line); {
	case found == nil:
		return open
	case open == "":
		return found[1]
	case strings.HasPrefix(found[1], open) && strings.TrimSpace(line) == found[1]:
		return ""
	}
	return open
}

// feishuSplit cuts text into pieces that each fit a card, at the ends of lines where it can.
func feishuSplit(text string) (pieces []string) {
	for text != "" {
		piece := headOf(text, feishuRoom)
		// A card travels as JSON inside a JSON string, and escaping adds four bytes to a < or an &.
		for len(encodeJSON(string(encodeJSON(piece))))+4*(strings.Count(piece, "<")+strings.Count(piece, "&")) > feishuRoom {
			piece = headOf(piece, len(piece)*3/4)
		}
		if end := strings.LastIndexByte(piece, '\n'); len(piece) < len(text) && end > len(piece)/2 {
			piece = piece[:end+1]
		}
		pieces, text = append(pieces, piece), text[len(piece):]
	}
	return pieces
}

// feishuPages is feishuSplit for Markdown: a code block that is cut is closed, and opened again on the next page.
func feishuPages(markdown string) []string {
	pages, fence := feishuSplit(markdown), ""
	for i, piece := range pages {
		if fence != "" {
			pages[i] = fence + "\n" + piece
		}
		for line := range strings.Lines(piece) {
			fence = feishuFenceAfter(fence, line)
		}
		if fence != "" {
			pages[i] = strings.TrimSuffix(pages[i], "\n") + "\n" + fence
		}
	}
	return pages
}
