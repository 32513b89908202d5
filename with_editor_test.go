package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"
)

// An editorFake types chunks, a read each; an empty one is a pause. When they are used up, it hangs up.
type editorFake struct {
	strings.Builder
	mode          editorMode
	ahead, chunks []string
}

func (f *editorFake) Read(p []byte) (int, error) {
	queue := &f.chunks
	if f.mode == editorDraining {
		if queue = &f.ahead; len(f.ahead) == 0 {
			return 0, nil
		}
	} else if len(f.chunks) == 0 {
		return 0, io.EOF
	}
	n := copy(p, (*queue)[0])
	if (*queue)[0] = (*queue)[0][n:]; (*queue)[0] == "" {
		*queue = (*queue)[1:]
	}
	return n, nil
}

func (f *editorFake) setMode(mode editorMode) error { f.mode = mode; return nil }
func (*editorFake) size() (columns, rows int)       { return 13, 4 }
func (*editorFake) suspend()                        {}

// editorType reads a line. A | parts the chunks.
func editorType(t testing.TB, e *editor, prompt, keys string) string {
	e.terminal.(*editorFake).chunks = strings.Split(keys, "|")
	line, err := e.readLine(t.Context(), prompt)
	if err != nil {
		return err.Error()
	}
	return line
}

func TestEditorKeys(t *testing.T) {
	t.Parallel()
	a := newProject(t).Agent()
	a.Slash = []SlashCommand{{Name: "skill"}, {Name: "skills"}, {Name: "clear"}}
	for keys, want := range map[string]string{
		"wrld\x1b[D\x1bOD\x02o\x01a \x05!\r":           "a world!",
		"one two three\x17\x1bb\x19\x0b\r":             "one three",
		"one two\x1b[1;5D\x15\x1b[3~\x04\r":            "o",
		"你好e\u0301👨\u200d👩\u200d👧\x7f\x7f\x7f\r":       "你",
		"\xe4|\xbd|\xa0\x1b|[|Dx\r":                    "x你",
		"a\x1b||b\x1b[15~\x1b\x1b[Dc\n":                "acb",
		"abc\x1b\rd\x1b[Ax\x1b[By\r":                   "axbc\ndy",
		"/c\t\r":                                       "/clear ",
		"/s\ts\t\r":                                    "/skills ",
		"/clear\rnext":                                 "/clear",
		"a\r\tb\r\n|\rc\r||":                           "a\n\tb\n\nc",
		"\x1b[200~a\r\n\x03\x1b[31mb\r|\x1b[2|01~c\r":  "a\nb\nc",
		"\x1b[200~a" + strings.Repeat("|", 21) + "b\r": "ab",
		"abc\x03": context.Canceled.Error(),
		"\x04x\r": "EOF",
		"unsent":  "EOF",
	} {
		e := newEditor(a, new(editorFake))
		wantEqual(t, editorType(t, e, "> ", keys), want)
		wantEqual(t, e.terminal.(*editorFake).mode, editorWaiting)
	}
}

func TestEditorDrawsALongPasteOnce(t *testing.T) {
	t.Parallel()
	fake := new(editorFake)
	text := editorType(t, newEditor(newProject(t).Agent(), fake), "> ", strings.Repeat(strings.Repeat("x", 1000)+"|", 100)+"|\r")
	wantEqual(t, len(text), 100000)
	wantEqual(t, strings.Count(fake.String(), "\x1b[?7l"), 2) // and the empty prompt before it
}

func TestEditorTypeAhead(t *testing.T) {
	t.Parallel()
	fake := &editorFake{ahead: []string{"one\rtwo\ry"}}
	e := newEditor(newProject(t).Agent(), fake)
	wantEqual(t, editorType(t, e, "> ", ""), "one")
	wantEqual(t, editorType(t, e, "> ", ""), "two")
	wantEqual(t, editorType(t, e, "? ", "es\r||no\r"), "no")
	wantEqual(t, editorType(t, e, "> ", "!\r"), "yes!")
	wantEqual(t, strings.Join(e.history.load(), " "), "one two yes!")
}

func TestEditorHistory(t *testing.T) {
	t.Parallel()
	p := newProject(t)
	p.Write(".satchel/history", strings.Repeat("\"old\"\n", 2*editorHistoryEntries)+"\"torn\n")
	a := p.Agent("--key", "a-secret-key")
	e := newEditor(a, new(editorFake))
	private := []string{"use a-secret-key", " spaced", "DB_PASSWORD=hunter2", "ghp_" + strings.Repeat("a", 36), "see x://me:pw@host"}
	for _, line := range append(private, "first\x1b\rtry", "count the tokens", "count the tokens") {
		editorType(t, e, "> ", line+"\r")
	}
	wantEqual(t, p.Read(".satchel/history"), strings.Repeat("\"old\"\n", editorHistoryEntries-1)+"\"torn\n\"first\\ntry\"\n\"count the tokens\"\n")
	wantEqual(t, editorType(t, e, "> ", "SECRET\x12\r"), private[0])

	e = newEditor(a, new(editorFake))
	wantEqual(t, editorType(t, e, "> ", "\x1b[A\x1b[A\r"), "first\ntry")
	wantEqual(t, editorType(t, e, "> ", "draft\x10\x0e\x0e\r"), "draft")
	wantEqual(t, editorType(t, e, "> ", "t\x12|\x12||\x12\r"), "count the tokens")
	wantEqual(t, editorType(t, e, "? ", "\x1b[A\r"), "")
}

func TestEditorWraps(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"one two three": "[0 8]", "abcdefghijkl": "[0 10]", "a你好世界你好": "[0 5]", "a\n\nb\n": "[0 2 3 5]", "123456789e\u0301x": "[0 11]", "\t\t\t": "[0 2]",
	} {
		wantEqual(t, fmt.Sprint(editorWrap([]rune(text), 10)), want)
	}
	fake := new(editorFake)
	screen := editorScreen{terminal: fake, prompt: "> "}
	screen.draw([]rune("a\nb\nc\n你好\ne"), 7)
	wantEqual(t, plainText(fake.String()), "… b\n  c\n  你好  你")
	wantEqual(t, screen.erase(), "\r\x1b[A\x1b[A\x1b[J")
}

func TestEditorVerbose(t *testing.T) {
	t.Parallel()
	p := newProject(t, "[MEMORY LIST]", "ok")
	out := p.Run("", "run", "--verbose", "--quiet", "--key", "a-secret-key", "hi a-secret-key")
	wantEqual(t, out.Stdout, "ok\n")
	wantHas(t, out.Stderr, "[system] "+p.Model.Last().system()+"\n[user] hi [redacted]\n",
		"(as before, up to message 1)\n[assistant] [MEMORY LIST]\n[user] Result of memory_list")
	files, _ := os.ReadDir(p.Dir + "/.satchel")
	wantEqual(t, slices.ContainsFunc(files, func(f os.DirEntry) bool { return f.Name() == "history" }), false)
}

func BenchmarkEditorPastedLines(b *testing.B) {
	benchSizes(b, 1000, func(b *testing.B, n int) {
		a, text := newProject(b).Agent(), benchLines(n)
		for b.Loop() {
			wantEqual(b, editorType(b, newEditor(a, new(editorFake)), "> ", editorPasteStart+text+editorPasteEnd+"||\r"), text)
		}
	})
}
