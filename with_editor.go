// The line editor: it reads one message at a time from a terminal.

package main

import (
	"bytes"
	"context"
	"io"
	"slices"
	"strings"
	"unicode"
)

func init() {
	register(Addon{
		Name: "editor", Order: 2000, // last, so that --verbose watches whichever model other add-ons choose
		Flags: []Flag{{"verbose", "", "show each request to the model"}},
		Setup: func(a *Agent) error {
			if a.Config.Flags.Has("verbose") {
				editorShowRequests(a)
			}
			editorAttach(a)
			return nil
		},
	})
}

// An editorTerminal is what the editor needs of the system.
type editorTerminal interface {
	io.ReadWriter // a read that times out returns no bytes and no error
	setMode(editorMode) error
	size() (columns, rows int)
	// suspend stops the program, and returns when the shell lets it go on.
	suspend()
}

type editorMode int

const (
	editorReleased editorMode = iota // as the terminal was found
	// During a turn, Ctrl-C is a signal and other keys wait unseen. The terminal's own editing would
	// garble the reply with its echo, and cut a pasted line at 4 KB or less.
	editorWaiting
	editorDraining // reads do not wait
	editorEditing  // reads wait a tenth of a second
)

// An editor lasts as long as the REPL.
type editor struct {
	agent    *Agent
	terminal editorTerminal
	input    editorInput
	history  editorHistory
	killed   []rune // what Ctrl-Y brings back
	held     []byte // what was typed before a question; it waits for the next message
}

func newEditor(a *Agent, terminal editorTerminal) *editor {
	return &editor{agent: a, terminal: terminal, input: editorInput{source: terminal}, history: editorHistory{agent: a}}
}

// An editorLine is one message while it is being written.
type editorLine struct {
	*editor
	screen   editorScreen
	question bool
	text     []rune
	cursor   int

	entries []string // the history, and last the new line; each with the changes made to it
	entry   int      // which of them text is
	query   string   // what Ctrl-R looks for
	pasting bool     // line ends are arriving faster than anyone types
}

func (e *editor) readLine(ctx context.Context, prompt string) (string, error) {
	line := &editorLine{editor: e, screen: editorScreen{terminal: e.terminal, prompt: prompt}, question: prompt == "? "}
	if !line.question {
		line.entries = e.history.load()
	}
	line.entries, line.entry = append(line.entries, ""), len(line.entries)
	if err := e.takeTypeAhead(line.question); err != nil {
		return "", io.EOF // the terminal has gone away
	}
	defer e.terminal.setMode(editorWaiting)
	if err := line.edit(ctx); err != nil {
		return "", err
	} else if !line.question {
		e.history.add(string(line.text))
	}
	return string(line.text), nil
}

// takeTypeAhead starts editing. What was typed before a question was seen is no answer to it.
func (e *editor) takeTypeAhead(question bool) error {
	in := &e.input
	if err := e.terminal.setMode(editorDraining); err != nil {
		return err
	}
	for in.fill() {
	}
	err := e.terminal.setMode(editorEditing)
	if question {
		for len(in.pending) > 0 && in.fill() { // the rest of a long paste is still on its way
		}
		e.held = bytes.TrimRight(append(e.held, in.take(len(in.pending))...), "\r\n") // it comes back as a draft
	} else {
		in.pending, e.held = append(e.held, in.pending...), nil
	}
	in.ahead = len(in.pending)
	return err
}

// edit takes keys until the line is entered or given up.
func (l *editorLine) edit(ctx context.Context) error {
	defer func() { l.screen.close(l.text) }()
	for changed := true; ; {
		if l.input.idle() && (changed || l.screen.resized()) {
			l.screen.draw(l.text, l.cursor)
			changed = false
		}
		key, err := l.input.next(ctx)
		if changed = changed || key != (editorKey{}); err != nil {
			return err
		} else if key.name == "\r" && l.entered() {
			return nil
		} else if err := l.press(key); err != nil {
			return err
		}
	}
}

// entered tells the Enter key from a line end in a paste that the terminal did not mark: more text follows
// that at once. Of lines typed ahead, that says nothing.
func (l *editorLine) entered() bool {
	if l.pasting && len(l.input.pending) == 0 {
		l.input.fill()
	}
	l.pasting = l.input.textFollows() && l.input.ahead == 0 && !l.question && !l.isCommand()
	return !l.pasting
}

func (l *editorLine) isCommand() bool {
	return slices.ContainsFunc(l.agent.Slash, func(command SlashCommand) bool {
		return strings.HasPrefix(string(l.text[:min(len(l.text), 40)])+" ", "/"+command.Name+" ")
	})
}

// press acts on a key. Control keys go by their bytes: Ctrl-A is \x01.
func (l *editorLine) press(key editorKey) error {
	if key.name != "\x12" && key != (editorKey{}) {
		l.query = ""
	}
	if to, moves := l.motion(key.name); moves {
		l.cursor = to
		return nil
	}
	switch key.name {
	case "":
		l.insert([]rune(key.text))
	case "\r", "\x1b\r":
		l.insert([]rune{'\n'})
	case "\t":
		l.complete()
	case "\x03":
		return context.Canceled
	case "\x1a":
		l.screen.close(l.text)
		l.terminal.suspend()
	case "\x04", "\x1b[3~": // Ctrl-D, Delete
		if key.name == "\x04" && len(l.text) == 0 {
			return io.EOF
		}
		l.cut(l.step(+1))
	case "\x7f", "\b":
		l.cut(l.step(-1))
	case "\x17", "\x1b\x7f": // Ctrl-W, Alt-Backspace
		l.killed = l.cut(l.word(-1))
	case "\x1bd":
		l.killed = l.cut(l.word(+1))
	case "\x15": // Ctrl-U
		l.killed = l.cut(l.edge(-1))
	case "\x0b": // Ctrl-K
		l.killed = l.cut(l.edge(+1))
	case "\x19": // Ctrl-Y
		l.insert(l.killed)
	case "\x1b[A", "\x10": // Up, Ctrl-P
		l.climb(-1)
	case "\x1b[B", "\x0e": // Down, Ctrl-N
		l.climb(+1)
	case "\x12": // Ctrl-R
		l.search()
	case "\x0c": // Ctrl-L
		l.screen.clear()
	}
	return nil
}

// motion returns where a key puts the cursor, if that is all it does.
func (l *editorLine) motion(key string) (to int, moves bool) {
	switch key {
	case "\x1b[D", "\x02": // Left, Ctrl-B
		return l.step(-1), true
	case "\x1b[C", "\x06": // Right, Ctrl-F
		return l.step(+1), true
	case "\x1b[1;5D", "\x1b[1;3D", "\x1bb": // Ctrl-Left, Alt-Left
		return l.word(-1), true
	case "\x1b[1;5C", "\x1b[1;3C", "\x1bf":
		return l.word(+1), true
	case "\x1b[H", "\x1b[1~", "\x1b[7~", "\x01": // Home, Ctrl-A
		return l.edge(-1), true
	case "\x1b[F", "\x1b[4~", "\x1b[8~", "\x05": // End, Ctrl-E
		return l.edge(+1), true
	}
	return 0, false
}

// skip goes from a position in one direction, past the characters that pass a test.
func (l *editorLine) skip(at, direction int, passes func(rune) bool) int {
	for i := at + min(direction, 0); i >= 0 && i < len(l.text) && passes(l.text[i]); i += direction {
		at += direction
	}
	return at
}

// step goes past one character as people see it: with its accents, or all the parts of an emoji.
func (l *editorLine) step(direction int) int {
	at := min(max(l.cursor+direction, 0), len(l.text))
	for at > 0 && at < len(l.text) && editorJoined(l.text[at-1], l.text[at]) {
		at += direction
	}
	return at
}

func (l *editorLine) word(direction int) int {
	return l.skip(l.skip(l.cursor, direction, unicode.IsSpace), direction, func(r rune) bool { return !unicode.IsSpace(r) })
}

func (l *editorLine) edge(direction int) int {
	return l.skip(l.cursor, direction, func(r rune) bool { return r != '\n' })
}

func (l *editorLine) insert(text []rune) {
	l.text, l.cursor = slices.Insert(l.text, l.cursor, text...), l.cursor+len(text)
}

// cut takes out what lies between the cursor and a position, and returns it.
func (l *editorLine) cut(to int) []rune {
	from, to := min(l.cursor, to), max(l.cursor, to)
	taken := slices.Clone(l.text[from:to])
	l.text, l.cursor = slices.Delete(l.text, from, to), from
	return taken
}

// climb goes to the line above or below or, where there is none, through the history.
func (l *editorLine) climb(direction int) {
	if beyond := l.edge(direction) + direction; beyond >= 0 && beyond <= len(l.text) {
		column := l.cursor - l.edge(-1)
		l.cursor = beyond
		l.cursor = min(l.edge(-1)+column, l.edge(+1))
	} else if entry := l.entry + direction; entry >= 0 && entry < len(l.entries) {
		l.recall(entry)
	}
}

func (l *editorLine) recall(entry int) {
	l.entries[l.entry] = string(l.text)
	l.entry, l.text = entry, []rune(l.entries[entry])
	l.cursor = len(l.text)
}

// search recalls the next older entry that holds what was typed.
func (l *editorLine) search() {
	if l.query == "" {
		l.query = strings.ToLower(string(l.text))
	}
	for entry := l.entry - 1; entry >= 0; entry-- {
		if strings.Contains(strings.ToLower(l.entries[entry]), l.query) {
			l.recall(entry)
			return
		}
	}
}

// complete extends a slash command as far as it is certain, and lists the choices if that is no further.
// Anywhere else, Tab is a tab.
func (l *editorLine) complete() {
	if l.question || l.cursor == 0 || l.text[0] != '/' || l.pasting {
		l.insert([]rune{'\t'})
		return
	}
	typed := string(l.text[:l.cursor])
	var choices []string
	for _, command := range l.agent.Slash {
		if name := "/" + command.Name + " "; strings.HasPrefix(name, typed) {
			choices = append(choices, name)
		}
	}
	if choices == nil {
		return
	}
	common := choices[0]
	for slices.ContainsFunc(choices, func(choice string) bool { return !strings.HasPrefix(choice, common) }) {
		common = headOf(common, len(common)-1)
	}
	if l.insert([]rune(common[len(typed):])); common == typed && len(choices) > 1 {
		slices.Sort(choices)
		l.screen.print(strings.Join(choices, " "))
	}
}
