package serve

import (
	"errors"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
)

func TestOfficialOpenAIClient(t *testing.T) {
	d, ctx := start(t, "{}"), t.Context()
	client := openai.NewClient(option.WithBaseURL(d.address+"/v1"), option.WithAPIKey(d.token))
	models, err := client.Models.List(ctx)
	check(t, err)
	want(t, models.Data[0].ID, "satchel")

	ask := openai.ChatCompletionNewParams{Model: "satchel", Messages: []openai.ChatCompletionMessageParamUnion{
		openai.SystemMessage("Be terse."), openai.UserMessage("Hello."), openai.AssistantMessage("Hi."), openai.UserMessage("What is 6 times 7?"),
	}}
	d.say("```run\nprint(6 * 7)\n```", "It is 42.")
	completion, err := client.Chat.Completions.New(ctx, ask)
	check(t, err)
	want(t, completion.Choices[0].Message.Content, "It is 42.")
	want(t, completion.Usage.TotalTokens, 680)
	d.wantInRequest("Be terse.", "Hi.", `Output of your code:\n42`)

	d.say("[MEMORY LIST]", "Nothing …", "is stored.")
	ask.StreamOptions.IncludeUsage = openai.Bool(true)
	var whole openai.ChatCompletionAccumulator
	stream := client.Chat.Completions.NewStreaming(ctx, ask)
	for stream.Next() {
		want(t, whole.AddChunk(stream.Current()), true)
	}
	check(t, stream.Err())
	want(t, whole.Choices[0].Message.Content, "Nothing is stored.")
	want(t, whole.Choices[0].FinishReason, "stop")
	want(t, whole.Usage.TotalTokens, 680)

	status := func(_ any, err error) int {
		var failure *openai.Error
		if !errors.As(err, &failure) || failure.Message == "" {
			t.Fatalf("not an API error: %v", err)
		}
		return failure.StatusCode
	}
	want(t, status(client.Models.List(ctx, option.WithAPIKey("wrong"))), 401)
	d.say("400 broken", "400 broken") // had the client retried, it would have used up both
	want(t, status(client.Chat.Completions.New(ctx, ask)), 502)
	for stream = client.Chat.Completions.NewStreaming(ctx, ask); stream.Next(); {
	}
	want(t, strings.Contains(stream.Err().Error(), "broken"), true)
}
