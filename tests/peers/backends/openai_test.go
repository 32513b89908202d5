package backends

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"github.com/openai/openai-go/v3/responses"
)

func openaiOptions(url string) []option.RequestOption {
	return []option.RequestOption{option.WithBaseURL(url + "/v1"), option.WithAPIKey(key), option.WithMaxRetries(0)}
}

func openaiFailure(err error) reading {
	if refusal := new(openai.Error); errors.As(err, &refusal) && refusal.Message != "" && refusal.Code != "" {
		return reading{status: refusal.StatusCode}
	}
	return reading{brokeOff: true}
}

func readChat(t *testing.T, url string, stream bool) reading {
	service, params := openai.NewChatCompletionService(openaiOptions(url)...), openai.ChatCompletionNewParams{Model: "m"}
	var sum openai.ChatCompletionAccumulator
	whole, err := &sum.ChatCompletion, error(nil)
	if stream {
		chunks := service.NewStreaming(t.Context(), params)
		for chunks.Next() {
			if checkKnown(t, chunks.Current(), "reasoning"); !sum.AddChunk(chunks.Current()) {
				t.Errorf("the SDK cannot add %s", chunks.Current().RawJSON())
			}
		}
		err = chunks.Err()
	} else {
		whole, err = service.New(t.Context(), params)
	}
	if err != nil {
		return openaiFailure(err)
	}
	choice, u := whole.Choices[0], whole.Usage
	r := reading{text: choice.Message.Content, stop: choice.FinishReason, in: u.PromptTokens, cached: u.PromptTokensDetails.CachedTokens, out: u.CompletionTokens}
	for _, call := range choice.Message.ToolCalls {
		r.calls += fmt.Sprintf("%s %s %s;", call.ID, call.Function.Name, call.Function.Arguments)
	}
	return r
}

func readResponses(t *testing.T, url string, stream bool) reading {
	service, params := responses.NewResponseService(openaiOptions(url)...), responses.ResponseNewParams{Model: "m"}
	whole, err, deltas := new(responses.Response), error(nil), ""
	if stream {
		events := service.NewStreaming(t.Context(), params)
		for events.Next() {
			event := events.Current()
			if checkKnown(t, event.AsAny()); event.AsAny() == nil {
				t.Errorf("the SDK knows no event %s", event.Type)
			} else if delta, isText := event.AsAny().(responses.ResponseTextDeltaEvent); isText {
				deltas += delta.Delta
			}
			*whole = event.Response
		}
		err = events.Err()
	} else {
		whole, err = service.New(t.Context(), params)
	}
	if err != nil || whole.Status == responses.ResponseStatusFailed && whole.Error.Message != "" {
		return openaiFailure(err)
	}
	u := whole.Usage
	r := reading{text: whole.OutputText(), stop: string(whole.Status), in: u.InputTokens, cached: u.InputTokensDetails.CachedTokens, out: u.OutputTokens}
	if stream && deltas != r.text {
		t.Errorf("the deltas make %q, but the text is %q", deltas, r.text)
	}
	for _, item := range whole.Output {
		checkKnown(t, item.AsAny())
		if call, isCall := item.AsAny().(responses.ResponseFunctionToolCall); isCall {
			r.calls += fmt.Sprintf("%s %s %s;", call.CallID, call.Name, call.Arguments)
		}
	}
	return r
}

func TestChatMocks(t *testing.T) {
	checkMocks(t, "chat", [3]string{"stop", "tool_calls", "length"}, map[string]int{"overflow": 400, "key": 401, "busy": 429, "temperature": 400},
		func(url string, stream bool) reading { return readChat(t, url, stream) })
}

func TestChatRequests(t *testing.T) {
	checkRequests[openai.ChatCompletionNewParams](t, "chat", func(url string) { readChat(t, url, true) }, "Authorization")
}

func TestResponsesMocks(t *testing.T) {
	checkMocks(t, "responses", [3]string{"completed", "completed", "incomplete"},
		map[string]int{"overflow": 400, "key": 401, "busy": 429, "temperature": 400, "unsigned": 400},
		func(url string, stream bool) reading { return readResponses(t, url, stream) })
}

// responsesParams reads a message that has an id as the output message that it is. Left alone, the SDK takes it for a plain one.
type responsesParams struct{ responses.ResponseNewParams }

func (p *responsesParams) UnmarshalJSON(body []byte) error {
	var raw struct{ Input []json.RawMessage }
	err := errors.Join(json.Unmarshal(body, &raw), p.ResponseNewParams.UnmarshalJSON(body))
	for i, item := range raw.Input {
		if bytes.Contains(item, []byte(`"id":"msg_`)) {
			message := new(responses.ResponseOutputMessageParam)
			err = errors.Join(err, json.Unmarshal(item, message))
			p.Input.OfInputItemList[i] = responses.ResponseInputItemUnionParam{OfOutputMessage: message}
		}
	}
	return err
}

func TestResponsesRequests(t *testing.T) {
	checkRequests[responsesParams](t, "responses", func(url string) { readResponses(t, url, true) }, "Authorization")
}
