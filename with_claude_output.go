// One run of the claude program, which prints a JSON object on each line.

package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"
)

type claudeLine struct {
	Type, Subtype string
	Tools         []string       // system/init
	Event         anthropicEvent // stream_event

	Result     string // this and the rest: result
	Errors     []string
	Failed     bool   `json:"is_error"`
	Status     int    `json:"api_error_status"`
	StopReason string `json:"stop_reason"`
	Session    string `json:"session_id"`
	Usage      anthropicUsage
}

type claudeRun struct {
	stream          func(Delta)
	secrets         *Secrets
	text, reasoning strings.Builder
	result          *claudeLine
}

// run lets the program end by itself after its result, since that is when it saves the conversation.
func (r *claudeRun) run(child *Child, patience time.Duration) (*Reply, error) {
	const afterResult = 5 * time.Second
	var stderr headAndTail
	child.Stderr = &stderr
	stdout, err := child.StdoutPipe()
	if err == nil {
		err = child.Start()
	}
	if err != nil {
		return nil, r.failure(0, err.Error())
	}
	watchdog := time.AfterFunc(patience, child.Stop)
	for lines := bufio.NewReader(stdout); err == nil && r.result == nil; {
		var line []byte
		if line, err = readLine(lines); err == nil {
			watchdog.Reset(patience)
			err = r.add(line)
		}
	}
	silent := !watchdog.Reset(afterResult)
	defer watchdog.Stop()
	if err != nil && err != io.EOF {
		child.Stop()
	}
	io.Copy(io.Discard, stdout)
	switch exit := child.Wait(); {
	case r.result != nil:
		return r.reply()
	case silent:
		return nil, &LLMError{Cause: CauseBusy, Message: fmt.Sprintf("claude: nothing came for %s (llm.silence_seconds)", patience)}
	case err != io.EOF:
		return nil, r.failure(0, err.Error())
	case stderr.total > 0:
		return nil, r.failure(0, tailOf(stderr.String(), 400))
	default:
		return nil, &LLMError{Cause: CauseBusy, Message: fmt.Sprintf("claude ended without a result: %v", cmp.Or(exit, io.ErrUnexpectedEOF))}
	}
}

// add skips what it does not know: the program prints ever more types of line, and now and then plain text.
func (r *claudeRun) add(data []byte) error {
	var line claudeLine
	decodeLoosely(data, &line)
	switch piece := line.Event.Delta; {
	case line.Type == "system" && line.Subtype == "init" && len(line.Tools) > 0:
		return fmt.Errorf("it was stopped, as it kept tools of its own (%s), which would run outside the sandbox", strings.Join(line.Tools, ", "))
	case line.Type == "system" && line.Subtype == "api_retry":
		r.stream(Delta{Notice: "claude got no reply, and is trying again"})
	case line.Type == "result":
		r.result = &line
	case piece.Text+piece.Thinking != "":
		r.text.WriteString(piece.Text)
		r.reasoning.WriteString(piece.Thinking)
		r.stream(Delta{Text: piece.Text, Reasoning: piece.Thinking})
	}
	if r.text.Len()+r.reasoning.Len() > maxReplyBytes {
		return fmt.Errorf("the reply is %w of %s", errTooLong, byteCount(maxReplyBytes))
	}
	return nil
}

func (r *claudeRun) reply() (*Reply, error) {
	result := r.result
	if result.Failed { // its subtype is "success" even then
		return nil, r.failure(result.Status, cmp.Or(result.Result, strings.Join(result.Errors, "; "), result.Subtype))
	}
	if r.text.Len() == 0 {
		r.stream(Delta{Text: result.Result})
	}
	message := Message{Role: RoleAssistant, Text: strings.TrimSpace(cmp.Or(result.Result, r.text.String())), Reasoning: r.reasoning.String()}
	return &Reply{Message: message, Cut: anthropicCut(result.StopReason), Usage: result.Usage.total()}, nil
}

// failure classifies what the program said. Without a status it is no trouble of the API's, so waiting will not help.
func (r *claudeRun) failure(status int, text string) error {
	e := classify(cmp.Or(status, http.StatusOK), nil, r.secrets.Redact(text))
	if e.Message = "claude: " + e.Message; status == 0 && e.Cause == CauseBusy {
		e.Cause = CauseAddress
	}
	switch {
	case e.Cause == CauseKey || containsAny(text, "/login", "Not logged in"):
		e.Cause, e.Message = CauseKey, e.Message+"\nRun claude once and sign in, or set ANTHROPIC_API_KEY."
	case e.Cause == CauseModel || status == http.StatusNotFound:
		e.Cause, e.Message = CauseModel, e.Message+"\nChoose one of its models, as with --model sonnet."
	case strings.Contains(text, "unknown option"):
		e.Message += "\nThis version is too old to be run with its tools and hooks off: run claude update."
	}
	return e
}
