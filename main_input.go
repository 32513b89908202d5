// Reading from the terminal: lines, and the answers to questions.

package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A lineReader reads only on demand, and keeps a read that was given up for the next caller.
type lineReader struct {
	asking  sync.Mutex // one question at a time, though subagents run side by side
	giveWay func()     // ends the last prompt's read, and waits for that; guarded by asking
	stdin   *bufio.Reader
	pending func() (string, error)
}

// readMessage reads at the prompt. A turn that nobody waits for, such as one that a subagent's receipt
// starts, may ask a question meanwhile. That takes the keyboard, and the prompt comes back after it.
func (t *terminal) readMessage(ctx context.Context) (string, error) {
	for {
		reading, cancel := context.WithCancel(ctx)
		ended := make(chan struct{})
		t.input.asking.Lock()
		t.input.giveWay = func() { cancel(); <-ended }
		t.input.asking.Unlock()
		line, err := t.readLine(reading, "> ")
		gaveWay := err != nil && err == reading.Err() && ctx.Err() == nil
		cancel()
		if close(ended); !gaveWay {
			return line, err
		}
	}
}

func (t *terminal) readLine(ctx context.Context, prompt string) (string, error) {
	t.stopWaiting()
	if t.interactive && t.agent.ReadLine != nil {
		return t.agent.ReadLine(ctx, prompt)
	} else if t.interactive {
		os.Stderr.WriteString(t.styled(cyan, prompt))
	}
	line, err := t.input.next(ctx)
	if err != nil && t.interactive {
		os.Stderr.WriteString("\n")
	}
	return line, err
}

func (r *lineReader) next(ctx context.Context) (string, error) {
	if r.pending == nil {
		r.pending = sync.OnceValues(r.read)
	}
	line, err := interruptible(ctx, r.pending)
	if err == nil || err != ctx.Err() {
		r.pending = nil
	}
	return line, err
}

func (r *lineReader) read() (string, error) {
	line, err := readLine(r.stdin)
	if err != nil && !errors.Is(err, errTooLong) {
		return "", io.EOF // such as a terminal that has gone away
	}
	text, decodeErr := decodeText(line)
	if decodeErr != nil {
		decodeErr = fmt.Errorf("this line was %w", decodeErr)
	}
	return text, cmp.Or(err, decodeErr)
}

// Ask puts a question to whoever is at the terminal. Piped input is never an answer.
func (t *terminal) Ask(ctx context.Context, _ string, q Question) (Answer, error) {
	if !t.interactive {
		return Answer{}, ErrNobody
	}
	t.input.asking.Lock()
	defer t.input.asking.Unlock()
	if t.input.giveWay != nil {
		t.input.giveWay()
	}
	t.stopWaiting()
	t.dropTypeAhead(ctx)
	t.status(yellow, describeQuestion(q))
	for ctx.Err() == nil {
		line, err := t.readLine(ctx, "? ")
		if err == io.EOF {
			return Answer{Option: OptionDeny}, nil
		} else if err != nil {
			if ctx.Err() == nil && errors.Is(err, context.Canceled) { // Ctrl-C, which a line editor reads as a key
				t.session.Load().Cancel()
			}
			return Answer{}, err
		}
		if answer, understood := readAnswer(q, strings.TrimSpace(line)); understood {
			return answer, nil
		}
	}
	return Answer{}, ctx.Err()
}

// dropTypeAhead discards lines typed before a question was shown, since they cannot be its answer.
// A line editor does that itself.
func (t *terminal) dropTypeAhead(ctx context.Context) {
	for err := error(nil); err == nil && t.agent.ReadLine == nil; {
		moment, cancel := context.WithTimeout(ctx, 50*time.Millisecond)
		_, err = t.input.next(moment)
		cancel()
	}
}

func describeQuestion(q Question) string {
	var choices []string
	for i, option := range q.Options {
		choices = append(choices, fmt.Sprintf("[%s] %s", optionKey(option, i), option.Label))
	}
	return trimNewlines(q.Text() + "\n" + strings.Join(choices, "  "))
}

func optionKey(option Option, i int) string {
	return cmp.Or(map[string]string{OptionApprove: "y", OptionDeny: "n", OptionAlways: "a"}[option.ID], strconv.Itoa(i+1))
}

// readAnswer takes an option's key or name. In an approval, anything else is a no with that as its reason:
// "yes, but not the backups" is not a yes.
func readAnswer(q Question, line string) (answer Answer, understood bool) {
	for i, option := range q.Options {
		spellings := []string{optionKey(option, i), option.ID, option.Label, map[string]string{OptionApprove: "yes", OptionDeny: "no"}[option.ID]}
		if line != "" && slices.ContainsFunc(spellings, func(s string) bool { return strings.EqualFold(s, line) }) {
			return Answer{Option: option.ID}, true
		}
	}
	if slices.ContainsFunc(q.Options, func(o Option) bool { return o.ID == OptionDeny }) {
		return Answer{Option: OptionDeny, Text: refusalWord().ReplaceAllString(line, "")}, true
	}
	return Answer{Text: line}, q.Options == nil
}

var refusalWord = pattern(`^(?i:n\s|no?[,:])\s*`) // but not the start of "no backups"
