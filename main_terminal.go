// The terminal as a channel. Replies go to stdout, and all else to stderr.

package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const dim, red, yellow, cyan = "2", "31", "33", "36"

type terminal struct {
	agent       *Agent
	session     atomic.Pointer[Session] // a slash command may change it
	interactive bool                    // a person can type
	lingers     bool                    // another message may follow
	live        bool                    // stderr can be redrawn
	colour      bool
	quiet, json bool
	input       lineReader

	mu       sync.Mutex
	streamed strings.Builder // the text of the current reply
	midLine  bool            // stdout's last line has no end yet
	waiting  *time.Timer     // redraws the indicator; nil when that is off
	label    string
	drawn    bool
	lost     error // from the first write to stdout that failed
}

func newTerminal(a *Agent) *terminal {
	live := isTerminal(os.Stderr) && os.Getenv("TERM") != "dumb"
	t := &terminal{
		agent: a, interactive: isTerminal(os.Stdin), live: live, colour: live && os.Getenv("NO_COLOR") == "",
		quiet: a.Config.Flags.Has("quiet"), json: a.Config.Flags.Has("json"), input: lineReader{stdin: bufio.NewReader(os.Stdin)},
	}
	a.Config.Warn = func(text string) { t.status(yellow, text) }
	a.Channels["terminal"] = t
	return t
}

func isTerminal(f *os.File) bool {
	info, err := f.Stat()
	null, _ := os.Stat(os.DevNull)
	return err == nil && info.Mode()&os.ModeCharDevice != 0 && !os.SameFile(info, null)
}

func (t *terminal) Show(_ string, e Event) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch d := e.Data; {
	case t.json:
		t.print(string(e.Line()))
	case t.quiet && e.Type == EventTurnCompleted:
		t.print(plainText(d.Message) + "\n")
	case e.Type == EventNotice:
		t.line(yellow, d.Message)
	case e.Type == EventNotification:
		t.line(cyan, "✉ "+strings.ReplaceAll(d.Message, "\n", "\n  "))
	case e.Type == EventResult && t.quiet && d.Result.Hint != "":
		t.line(yellow, d.Result.Hint)
	case !t.quiet:
		t.showProgress(e)
	}
	if e.Type == EventTurnFailed && e.Data.Code == "cancelled" {
		t.line(yellow, t.agent.T("Cancelled."))
	} else if e.Type == EventTurnFailed {
		t.line(red, t.agent.T("Error: %s", e.Data.Message))
	}
}

func (t *terminal) showProgress(e Event) {
	switch d := e.Data; e.Type {
	case EventTurnStarted, EventStepStarted:
		t.streamed.Reset()
		t.wait(t.agent.T("waiting for the model"))
	case EventReasoning:
		t.label = t.agent.T("reasoning")
	case EventSummarising:
		t.wait(t.agent.T("summarising"))
	case EventText:
		t.streamed.WriteString(d.MessageDelta)
		t.reply(d.MessageDelta)
	case EventStepFailed, EventStepCompleted:
		t.endLine()
	case EventActions:
		for _, action := range d.Actions {
			t.line(cyan, "▸ "+t.describe(action))
		}
		t.wait(t.agent.T("running"))
	case EventAnswered:
		t.wait(t.agent.T("running"))
	case EventResult:
		t.showResult(d.Result)
	case EventTurnCompleted:
		if d.FinishReason == "stop" && !strings.HasSuffix(strings.TrimSpace(t.streamed.String()), d.Message) { // a hook or a tool gave it
			t.reply(d.Message)
		}
		if t.line(dim, t.describeCost(d)); t.lingers {
			t.line(dim, "")
		}
		t.endWait()
	case EventTurnFailed:
		t.endWait()
	default:
		if d.Extra != nil && d.Message != "" {
			t.line(dim, "  "+d.Message)
		}
	}
}

// describe leaves out code that has just been streamed as a part of the reply.
func (t *terminal) describe(action Action) string {
	var args struct{ Code string }
	name := cmp.Or(action.Label, action.ToolName, "?")
	if json.Unmarshal(action.Input, &args); action.ToolName != "run" || args.Code == "" {
		return name + " " + oneLine(string(action.Input), 200)
	} else if strings.Contains(t.streamed.String(), args.Code) && isTerminal(os.Stdout) {
		return name
	}
	return name + "\n" + indented(args.Code, 40)
}

func (t *terminal) showResult(result *ActionResult) {
	style := dim
	if result.IsError {
		style = red
	}
	output, _, _ := strings.Cut("\n"+result.Output, "\n[files written: ")
	if output = strings.TrimPrefix(output, "\n"); output != "" {
		t.line(style, indented(output, 12))
	}
	for _, file := range result.Files[:min(len(result.Files), 20)] {
		t.line(cyan, "  + "+filepath.Join(t.agent.Config.Workspace, file))
	}
	if result.Hint != "" && result.Hint != result.Output {
		t.line(yellow, "  "+result.Hint)
	}
}

// indented sets text off, and keeps about so many of its first and last lines.
func indented(text string, most int) string {
	lines := strings.Split(clip(text, 200*most, ""), "\n")
	if cut := len(lines) - most; cut > 1 {
		lines = slices.Replace(lines, most/2, most/2+cut, fmt.Sprintf("[… %d lines …]", cut))
	}
	return "  " + strings.Join(lines, "\n  ")
}

func (t *terminal) describeCost(d EventData) string {
	took := (time.Duration(d.DurationMs) * time.Millisecond).Seconds()
	if d.Usage.Input+d.Usage.Output == 0 {
		return fmt.Sprintf("%.1fs", took)
	}
	return t.agent.T("%d tokens in (%d cached), %d out · %.1fs", d.Usage.Input, d.Usage.Cached, d.Usage.Output, took)
}

func (t *terminal) reply(text string) {
	t.endWait()
	if text = plainText(text); text != "" {
		t.print(text)
		t.midLine = !strings.HasSuffix(text, "\n")
	}
}

func (t *terminal) print(text string) {
	_, err := os.Stdout.WriteString(text)
	t.lost = cmp.Or(t.lost, diskError(err))
}

// lostOutput keeps a script from taking a cut answer for a whole one.
func (t *terminal) lostOutput() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lost
}

func (t *terminal) endLine() {
	if t.midLine {
		t.print("\n")
		t.midLine = false
	}
}

// status prints a line of the program's own.
func (t *terminal) status(style, text string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.line(style, text)
}

func (t *terminal) line(style, text string) {
	t.erase()
	t.endLine()
	os.Stderr.WriteString(t.styled(style, plainText(text)) + "\n")
}

func (t *terminal) styled(style, text string) string {
	if t.colour {
		return "\x1b[" + style + "m" + text + "\x1b[0m"
	}
	return text
}

// wait shows a live indicator until something else is to be shown.
func (t *terminal) wait(label string) {
	if t.endWait(); !t.live {
		return
	}
	const frame = 100 * time.Millisecond
	began, frames := time.Now(), []rune("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏")
	var timer *time.Timer
	timer = time.AfterFunc(frame, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if waited := time.Since(began); t.waiting == timer {
			t.endLine()
			t.drawn = true
			fmt.Fprint(os.Stderr, "\r\x1b[K", t.styled(dim, fmt.Sprintf("%c %s %.0fs", frames[int(waited/frame)%len(frames)], t.label, waited.Seconds())))
			timer.Reset(frame)
		}
	})
	t.waiting, t.label = timer, label
}

func (t *terminal) endWait() {
	t.waiting = nil
	t.erase()
}

func (t *terminal) stopWaiting() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.endWait()
}

func (t *terminal) erase() {
	if t.drawn {
		os.Stderr.WriteString("\r\x1b[K")
		t.drawn = false
	}
}
