package main

import (
	"context"
	"strings"
	"testing"

	lark "github.com/larksuite/oapi-sdk-go/v3"
	"github.com/larksuite/oapi-sdk-go/v3/event/dispatcher"
	"github.com/larksuite/oapi-sdk-go/v3/event/dispatcher/callback"
	cardkit "github.com/larksuite/oapi-sdk-go/v3/service/cardkit/v1"
	im "github.com/larksuite/oapi-sdk-go/v3/service/im/v1"
	"github.com/larksuite/oapi-sdk-go/v3/ws"
)

func TestSDKTakesTheMocksEvents(t *testing.T) {
	m, heard := newFeishuMock(t), make(chan string, 1)
	handler := dispatcher.NewEventDispatcher("", "").
		OnP2MessageReceiveV1(func(_ context.Context, e *im.P2MessageReceiveV1) error {
			message := e.Event.Message
			heard <- strings.Join([]string{*e.Event.Sender.SenderId.OpenId, *message.ChatId, *message.Content, *message.Mentions[0].Id.OpenId}, " ")
			return nil
		}).
		OnP2CardActionTrigger(func(_ context.Context, e *callback.CardActionTriggerEvent) (*callback.CardActionTriggerResponse, error) {
			text := e.Event.Operator.OpenID + " " + e.Event.Context.OpenChatID + " " + e.Event.Action.Value["option"].(string)
			return &callback.CardActionTriggerResponse{Toast: &callback.Toast{Type: "info", Content: text}}, nil
		})
	client := ws.NewClient("cli_events", feishuTestSecret, ws.WithDomain(m.URL), ws.WithEventHandler(handler), ws.WithAutoReconnect(false))
	failed := make(chan error, 1)
	go func() { failed <- client.Start(t.Context()) }()
	select {
	case <-m.Links:
	case err := <-failed:
		t.Fatal(err)
	}
	if code := m.Say("om_1", "oc_group", "ou_you", "@_user_1 你好", "bot"); code != 200 {
		t.Fatalf("the message was acknowledged with %d", code)
	}
	if got := <-heard; got != `ou_you oc_group {"text":"@_user_1 你好"} ou_bot` {
		t.Errorf("the SDK heard %s", got)
	}
	if shown := m.Click("oc_dm", "ou_you", `{"id":"q","option":"approve"}`); !strings.Contains(shown, "ou_you oc_dm approve") {
		t.Errorf("the click was answered with %s", shown)
	}
}

// Each kind of call that satchel makes is made here by the SDK, which knows its path, method and fields.
func TestSDKCallsTheMock(t *testing.T) {
	m, ctx := newFeishuMock(t), t.Context()
	client := lark.NewClient("cli_calls", feishuTestSecret, lark.WithOpenBaseUrl(m.URL))
	check := func(reply interface{ Success() bool }, err error) {
		t.Helper()
		if err != nil || !reply.Success() {
			t.Fatalf("%v %v", err, reply)
		}
	}
	const text = `{"text":"hi"}`
	sent, err := client.Im.Message.Create(ctx, im.NewCreateMessageReqBuilder().ReceiveIdType("chat_id").
		Body(im.NewCreateMessageReqBodyBuilder().ReceiveId("oc_dm").MsgType("text").Content(text).Uuid("u").Build()).Build())
	check(sent, err)
	message := *sent.Data.MessageId
	check(client.Im.Message.Reply(ctx, im.NewReplyMessageReqBuilder().MessageId(message).
		Body(im.NewReplyMessageReqBodyBuilder().MsgType("text").Content(text).Build()).Build()))
	check(client.Im.Message.Patch(ctx, im.NewPatchMessageReqBuilder().MessageId(message).
		Body(im.NewPatchMessageReqBodyBuilder().Content("{}").Build()).Build()))
	reacted, err := client.Im.MessageReaction.Create(ctx, im.NewCreateMessageReactionReqBuilder().MessageId(message).
		Body(im.NewCreateMessageReactionReqBodyBuilder().ReactionType(im.NewEmojiBuilder().EmojiType("OnIt").Build()).Build()).Build())
	check(reacted, err)
	check(client.Im.MessageReaction.Delete(ctx, im.NewDeleteMessageReactionReqBuilder().MessageId(message).ReactionId(*reacted.Data.ReactionId).Build()))

	cards := client.Cardkit.V1
	made, err := cards.Card.Create(ctx, cardkit.NewCreateCardReqBuilder().
		Body(cardkit.NewCreateCardReqBodyBuilder().Type("card_json").Data(`{"config":{"streaming_mode":true}}`).Build()).Build())
	check(made, err)
	card := *made.Data.CardId
	check(cards.CardElement.Content(ctx, cardkit.NewContentCardElementReqBuilder().CardId(card).ElementId("text").
		Body(cardkit.NewContentCardElementReqBodyBuilder().Content("so far").Sequence(1).Build()).Build()))
	check(cards.Card.Settings(ctx, cardkit.NewSettingsCardReqBuilder().CardId(card).
		Body(cardkit.NewSettingsCardReqBodyBuilder().Settings(`{"config":{"streaming_mode":false}}`).Sequence(2).Build()).Build()))
	check(cards.Card.Update(ctx, cardkit.NewUpdateCardReqBuilder().CardId(card).
		Body(cardkit.NewUpdateCardReqBodyBuilder().Card(cardkit.NewCardBuilder().Type("card_json").Data("{}").Build()).Sequence(3).Build()).Build()))
}
