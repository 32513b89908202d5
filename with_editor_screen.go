// Drawing the line that is being edited. The editor wraps it itself, and draws only the rows around the cursor,
// so that it can always go back to the first of them.

package main

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode"
)

const editorTab = "    "

type editorScreen struct {
	terminal      editorTerminal
	prompt        string
	columns, rows int
	top           int   // the first row of the text that is shown
	above         []int // the widths of the rows that were drawn, down to the cursor
}

// close leaves the text as ordinary output, which the terminal can wrap and copy as it does any other.
func (s *editorScreen) close(text []rune) {
	const mostBytes = 4000
	s.print(s.styledPrompt() + clip(string(text), mostBytes, " from view"))
}

// print puts a line in the place of what was drawn.
func (s *editorScreen) print(line string) { io.WriteString(s.terminal, s.erase()+line+"\n") }

func (s *editorScreen) clear() {
	s.above = nil
	io.WriteString(s.terminal, "\x1b[H\x1b[2J")
}

func (s *editorScreen) resized() bool {
	columns, rows := s.terminal.size()
	return columns != s.columns || rows != s.rows
}

// erase returns what takes the drawing away. A terminal that has narrowed has folded the rows that became too long.
func (s *editorScreen) erase() string {
	s.columns, s.rows = s.terminal.size()
	up := -1
	for _, width := range s.above {
		up += 1 + max(width-1, 0)/s.columns
	}
	s.above = nil
	return "\r" + editorUp(up) + "\x1b[J"
}

func editorUp(rows int) string { return strings.Repeat("\x1b[A", max(rows, 0)) }

func (s *editorScreen) styledPrompt() string {
	if os.Getenv("NO_COLOR") != "" {
		return s.prompt
	}
	return "\x1b[36m" + s.prompt + "\x1b[0m"
}

// draw works even where the terminal gives a character another width than we do: the terminal's own wrapping
// is off, and the cursor is placed by writing its row again as far as that.
func (s *editorScreen) draw(text []rune, cursor int) {
	out := "\x1b[?7l" + s.erase()
	starts := editorWrap(text, s.columns-len(s.prompt)-1)
	at, exact := slices.BinarySearch(starts, cursor)
	if !exact {
		at--
	}
	height := min(max(s.rows-1, 1), len(starts))
	s.top = min(max(s.top, at-height+1), at, len(starts)-height)
	starts = append(starts, len(text))
	var rows []string
	for row := s.top; row < s.top+height; row++ {
		if rows = append(rows, s.row(row, text[starts[row]:starts[row+1]])); row <= at {
			s.above = append(s.above, len(s.prompt)+editorWidth(text[starts[row]:min(starts[row+1], cursor)]))
		}
	}
	out += strings.Join(rows, "\n") + editorUp(s.top+height-1-at) + "\r" + s.row(at, text[starts[at]:cursor])
	io.WriteString(s.terminal, out+"\x1b[?7h")
}

func (s *editorScreen) row(number int, text []rune) string {
	margin := strings.Repeat(" ", len(s.prompt))
	if number == 0 {
		margin = s.styledPrompt()
	} else if number == s.top {
		margin = fmt.Sprintf("%-*s", len(s.prompt), "…")
	}
	return margin + strings.ReplaceAll(strings.TrimSuffix(string(text), "\n"), "\t", editorTab)
}

// editorWrap returns where each row starts. Rows break after a space, if they have one.
func editorWrap(text []rune, room int) []int {
	starts, used, word := []int{0}, 0, 0 // word is where the last one began
	for i, r := range text {
		width := editorWidth(text[i : i+1])
		if used += width; used > room && used > width && !editorJoined(text[i-1], r) {
			if word <= starts[len(starts)-1] || editorWidth(text[word:i+1]) > room {
				word = i
			}
			starts, used = append(starts, word), editorWidth(text[word:i+1])
		}
		if r == '\n' {
			starts, used = append(starts, i+1), 0
		} else if r == ' ' {
			word = i + 1
		}
	}
	return starts
}

// editorJoined reports whether r belongs to the same visible character as the one before it.
func editorJoined(before, r rune) bool {
	const joiner, firstSkinTone, lastSkinTone = 0x200d, 0x1f3fb, 0x1f3ff
	return before != '\n' && r >= 0x300 &&
		(before == joiner || r == joiner || unicode.In(r, unicode.Mn, unicode.Me) || r >= firstSkinTone && r <= lastSkinTone)
}

func editorWidth(text []rune) (columns int) {
	const asEmoji = 0xfe0f // it widens the narrow character before it
	for _, r := range text {
		switch {
		case r == '\n':
		case r == '\t':
			columns += len(editorTab)
		case r < 0x300 || r == asEmoji:
			columns++
		case editorIsWide(r):
			columns += 2
		case !unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf):
			columns++
		}
	}
	return columns
}

// editorIsWide knows East Asian scripts and emoji. In the blocks of symbols, where widths are mixed, it errs
// to the wide side, which only wraps a row early.
func editorIsWide(r rune) bool {
	for _, block := range [...][2]rune{
		{0x1100, 0x115f}, {0x231a, 0x23f3}, {0x25fd, 0x27bf}, {0x2b1b, 0x2b55}, {0x2e80, 0xa4cf}, {0xa960, 0xa97f}, {0xac00, 0xd7a3},
		{0xf900, 0xfaff}, {0xfe10, 0xfe19}, {0xfe30, 0xfe6f}, {0xff01, 0xff60}, {0xffe0, 0xffe6}, {0x16fe0, 0x1b2ff}, {0x1f000, 0x3fffd},
	} {
		if r <= block[1] {
			return r >= block[0]
		}
	}
	return false
}
