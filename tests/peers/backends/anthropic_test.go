package backends

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go"
	"github.com/anthropics/anthropic-sdk-go/option"
)

func readAnthropic(t *testing.T, url string, stream bool) (r reading) {
	service := anthropic.NewMessageService(option.WithBaseURL(url), option.WithAPIKey(key), option.WithMaxRetries(0))
	params := anthropic.MessageNewParams{Model: "m", MaxTokens: 50}
	message, err := new(anthropic.Message), error(nil)
	if stream {
		events := service.NewStreaming(t.Context(), params)
		for events.Next() {
			checkKnown(t, events.Current().AsAny())
			must(t, message.Accumulate(events.Current()))
		}
		err = events.Err()
	} else {
		message, err = service.New(t.Context(), params)
	}
	if refusal := new(anthropic.Error); errors.As(err, &refusal) && strings.HasSuffix(string(refusal.Type()), "_error") {
		r.status = refusal.StatusCode
	}
	if r.brokeOff = err != nil; r.brokeOff {
		return r
	}
	for _, block := range message.Content {
		if r.text += block.Text; block.Type == "tool_use" {
			r.calls += fmt.Sprintf("%s %s %s;", block.ID, block.Name, block.Input)
		}
	}
	u := message.Usage
	r.stop, r.in, r.cached, r.out = string(message.StopReason), u.InputTokens+u.CacheCreationInputTokens+u.CacheReadInputTokens, u.CacheReadInputTokens, u.OutputTokens
	return r
}

func TestAnthropicMocks(t *testing.T) {
	refusals := map[string]int{"overflow": 400, "key": 401, "busy": 529, "temperature": 400, "ceiling": 400, "nocache": 400, "unsigned": 400}
	checkMocks(t, "anthropic", [3]string{string(anthropic.StopReasonEndTurn), string(anthropic.StopReasonToolUse), string(anthropic.StopReasonMaxTokens)},
		refusals, func(url string, stream bool) reading { return readAnthropic(t, url, stream) })
}

func TestAnthropicRequests(t *testing.T) {
	checkRequests[anthropic.MessageNewParams](t, "anthropic", func(url string) { readAnthropic(t, url, true) }, "X-Api-Key", "Anthropic-Version", "Authorization")
}
