// Text for people: translating it, shortening it, and keeping it from driving a terminal.

package main

import (
	"crypto/rand"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// A Catalog maps English format strings to translations. A nil one speaks English.
type Catalog map[string]string

// T formats text that a person will read. Text for the model is never translated.
func (c Catalog) T(format string, args ...any) string {
	if translated, ok := c[format]; ok {
		return fmt.Sprintf(translated, args...)
	}
	return fmt.Sprintf(format, args...)
}

// pattern compiles a regular expression on first use, which keeps it out of start-up.
// Inlined at each use, it would add 80 KB to the binary.
//
//go:noinline
func pattern(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

var escapeSequence = pattern(`\x1b(\[[0-?]*[ -/]*[@-~]|[\]P_^X][^\x07\x1b\n]*(\x07|\x1b\\))`)

// plainText removes whatever a terminal would obey. Whole sequences go for tidiness;
// the safety is in dropping every control character, however a sequence was split.
func plainText(text string) string {
	if strings.Contains(text, "\x1b") {
		text = escapeSequence().ReplaceAllString(text, "")
	}
	return strings.Map(func(r rune) rune {
		if isControl(r) {
			return -1
		}
		return r
	}, text)
}

// visibleText spells out what plainText would drop, for text that must be seen exactly. JSON stays valid.
func visibleText(text string) string {
	var out strings.Builder
	for _, r := range text {
		if !isControl(r) && !unicode.Is(unicode.Cf, r) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.Encode([]rune{r}) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// isControl includes the bidirectional overrides, which can make code read as other code.
func isControl(r rune) bool {
	return unicode.IsControl(r) && r != '\n' && r != '\t' || r >= 0x202a && r <= 0x202e || r >= 0x2066 && r <= 0x2069
}

// A plainWriter passes on plainText of what it is given.
type plainWriter struct{ io.Writer }

func (w plainWriter) Write(p []byte) (int, error) {
	_, err := io.WriteString(w.Writer, plainText(string(p)))
	return len(p), err
}

// headOf returns at most the first n bytes of text, in whole characters.
func headOf(text string, n int) string {
	if len(text) <= n {
		return text
	}
	for n > 0 && !utf8.RuneStart(text[n]) {
		n--
	}
	return text[:n]
}

// tailOf returns at most the last n bytes of text, in whole characters.
func tailOf(text string, n int) string {
	from := max(len(text)-n, 0)
	for from < len(text) && !utf8.RuneStart(text[from]) {
		from++
	}
	return text[from:]
}

// oneLine folds text into a line of about n bytes at most.
func oneLine(text string, n int) string {
	text = strings.Join(strings.Fields(text), " ")
	if len(text) > n {
		return headOf(text, n) + "…"
	}
	return text
}

// joinParagraphs joins two paragraphs, either of which may be empty.
func joinParagraphs(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "\n\n" + b
}

// lineEnd returns where the first line of text ends, its newline included.
func lineEnd(text string) int {
	if i := strings.IndexByte(text, '\n'); i >= 0 {
		return i + 1
	}
	return len(text)
}

func byteCount(n int64) string {
	switch {
	case n >= 1<<20:
		return fmt.Sprintf("%.4g MB", float64(n)/(1<<20))
	case n >= 1<<10:
		return fmt.Sprintf("%d KB", n>>10)
	}
	return fmt.Sprintf("%d bytes", n)
}

// containsAny reports whether text holds one of the phrases.
func containsAny(text string, phrases ...string) bool {
	for _, phrase := range phrases {
		if strings.Contains(text, phrase) {
			return true
		}
	}
	return false
}

// nearest returns the choice that is the fewest edits from word, or "" if there are none.
func nearest(word string, choices []string) string {
	best, least := "", 0
	word = strings.ToLower(headOf(word, 100))
	for _, choice := range choices {
		lower := strings.ToLower(choice)
		d := editDistance(word, lower)
		if len(word) > 2 && strings.Contains(lower, word) { // people leave parts out: timeout for timeout_seconds
			d = min(d, 2)
		}
		if best == "" || d < least {
			best, least = choice, d
		}
	}
	return best
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// newID returns nine letters and digits: the only form of call id that every server accepts.
func newID() string { return strings.ToLower(rand.Text()[:9]) }

// seconds converts a length of time as the config spells it.
func seconds(n float64) time.Duration { return time.Duration(min(n, 1e9) * float64(time.Second)) }

// clip keeps about n bytes from the two ends of text, and says what was cut. The advice follows that.
func clip(text string, n int, advice string) string {
	if len(text) <= n {
		return text
	}
	return fmt.Sprintf("%s\n[… %s cut%s …]\n%s", headOf(text, n*2/3), byteCount(int64(len(text)-n)), advice, tailOf(text, n/3))
}
