// One classification of everything a server can refuse with: retry, shrink, or stop and explain.

package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// A Cause says why a request failed, and so what can be done about it.
type Cause string

// CauseBusy is worth a retry, and CauseOverflow a shorter request. After the others the same request cannot work.
const (
	CauseBusy     Cause = "unavailable"
	CauseOverflow Cause = "context_overflow"
	CauseTools    Cause = "tools_refused"
	CauseImages   Cause = "images_refused"
	CauseRequest  Cause = "request_refused"
	CauseKey      Cause = "key_refused"
	CauseQuota    Cause = "out_of_quota"
	CauseModel    Cause = "unknown_model"
	CauseAddress  Cause = "unreachable"
)

// An LLMError is a failed request. It holds no secrets.
type LLMError struct {
	Cause   Cause
	Message string        // for the user, with the fix where there is one
	Body    string        // what the server sent
	Wait    time.Duration // how long the server asked us to wait
	Window  int           // the context size, if an overflow stated it
}

func (e *LLMError) Error() string { return e.Message }

// classify reads the raw body, because every server has its own envelope and statuses mislead:
// llama.cpp reports a template error as 500, and LM Studio an overflow as 200.
func classify(status int, header http.Header, body string) *LLMError {
	e := &LLMError{Body: body, Message: serverMessage(body), Wait: retryAfter(header, body)}
	if status == http.StatusOK {
		status = cmp.Or(firstNumber(statusInBody().FindStringSubmatch(body)), status)
	}
	if status != http.StatusOK {
		e.Message = strings.TrimSuffix(fmt.Sprintf("HTTP %d: %s", status, e.Message), ": ")
	}
	text := strings.ToLower(body)
	if e.Cause = causeInText(status, text); e.Cause == "" {
		e.Cause = causeOfStatus(status, header, text)
	}
	if e.Cause == CauseOverflow {
		e.Window = firstNumber(windowInBody().FindStringSubmatch(text))
	}
	return e
}

var (
	statusInBody = pattern(`"(?:code|status)":\s*"?([45]\d\d)\b`)
	windowInBody = pattern(`n_ctx\\?"?:\s*(\d+)|(?:context (?:length|size|window)(?: is| of only| of)?|configured limit of|tokens allowed|model length of|: limit) \(?(\d+)|(\d+) maximum`)
	waitInBody   = pattern(`(?:"retryDelay":\s*"|(?:try again|retry) in )((?:[\d.]+(?:ms|s|m|h))+)`)
	unknownModel = pattern(`model.{0,120}(not[ _]found|does not exist|not a valid)|(invalid|unknown|no such) model`)
	noVision     = pattern(`(support|expected|invalid content type|allowed).{0,60}\b(image|vision|multimodal)|\b(image|vision|multimodal).{0,60}(not|only) (support|allow|enabled)|mmproj|not a multimodal|missing data required for image`)
)

func causeInText(status int, text string) Cause {
	switch {
	case status == 401 || status == 403:
		return CauseKey
	case containsAny(text, "context_length_exceeded", "exceed_context_size", "maximum context length", "context size", "context window",
		"than the context length", "model's context length", "max context length", "maximum model length", "maximum prompt length",
		"prompt is too long", "prompt too long", "input is too long", "reduce the length of the messages", "exceed the configured limit",
		"maximum number of tokens allowed", "request too large", "request_too_large", "no user query found", "context overflow", "exceed context limit"):
		return CauseOverflow
	case containsAny(text, "does not support tools", "enable-auto-tool-choice", "support tool use", "requires --jinja", "function tools with",
		"tools is not supported", "tools are not supported", "tool calling is not supported", "function calling is not", "param: tools", `"param":"tools"`):
		return CauseTools
	case containsAny(text, "insufficient_quota", "credit balance is too low"), status == 429 && containsAny(text, "perday", "limit: 0"):
		return CauseQuota
	case containsAny(text, "tool_use_failed", "error parsing tool call", "model called a tool"):
		return CauseBusy // a bad sample: the next one may be fine
	case status == 429 || status >= 502: // the loose patterns below would stop a retry that is due
	case noVision().MatchString(text):
		return CauseImages
	case unknownModel().MatchString(text):
		return CauseModel
	case containsAny(text, "roles must alternate", "must be at the beginning", "system role not supported", "jinja exception", "raise_exception"):
		return CauseRequest
	}
	return ""
}

func causeOfStatus(status int, header http.Header, text string) Cause {
	switch should := header.Get("X-Should-Retry"); {
	case should == "true", status == 402 && header.Get("Retry-After") != "":
		return CauseBusy
	case status == 402:
		return CauseQuota
	case status == 413, status == 400 && text == "":
		return CauseOverflow
	case status == 404, status == 405, status >= 300 && status < 400, status == 200 && strings.Contains(text, "unexpected endpoint"):
		return CauseAddress
	case should == "false", status == 200 && strings.Contains(text, "invalid_request"):
		return CauseRequest
	case status == 200, status == 408, status == 409, status == 429, status >= 500:
		return CauseBusy
	}
	return CauseRequest
}

func firstNumber(match []string) int {
	for _, group := range match {
		if n, err := strconv.Atoi(group); err == nil {
			return n
		}
	}
	return 0
}

// serverMessage digs the sentence for people out of an error body.
func serverMessage(body string) string {
	var value any
	json.Unmarshal([]byte(body), &value)
	return oneLine(cmp.Or(messageIn(value), body), 400)
}

func messageIn(value any) string {
	switch value := value.(type) {
	case string:
		if strings.HasPrefix(value, "{") { // a gateway quoting the provider behind it
			return serverMessage(value)
		}
		return value
	case []any:
		if len(value) > 0 {
			return messageIn(value[0])
		}
	case map[string]any:
		for _, key := range []string{"metadata", "raw", "message", "error", "detail", "msg"} {
			if message := messageIn(value[key]); message != "" {
				return message
			}
		}
	}
	return ""
}

func retryAfter(header http.Header, body string) time.Duration {
	spellings := []string{header.Get("Retry-After-Ms") + "ms", header.Get("Retry-After") + "s"}
	for _, spelling := range append(spellings, waitInBody().FindStringSubmatch(body)...) {
		if wait, err := time.ParseDuration(spelling); err == nil {
			return wait
		}
	}
	if at, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return time.Until(at)
	}
	return 0
}
