package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"
)

// feishuProject is configured as the manual's example is.
func feishuProject(t testing.TB, script ...any) (*project, *feishuMock) {
	p, m := newProject(t, script...), newFeishuMock(t)
	example := strings.Replace(manualExample(t, "feishu"), `"app_id"`, fmt.Sprintf(`"base_url": %q, "app_secret": %q, "app_id"`, m.URL, feishuTestSecret), 1)
	// The harness takes any base_url for the model's, and would leave that at its default.
	return p.Write("config.json", fmt.Sprintf(`{"llm": {"base_url": %q}, %s`, p.Model.URL, example[1:])), m
}

func feishuServe(t testing.TB, p *project, m *feishuMock) (d *Daemon, stop func()) {
	a := serveAgent(p)
	a.Approve = []string{"memory_set"}
	d, drain := serveInTest(t, a)
	<-m.Links
	return d, func() { must(t, drain()); must(t, a.Close()) }
}

// feishuAwait returns the nth call, from 1, that holds all the parts.
func feishuAwait(m *feishuMock, n int, parts ...string) string {
	m.t.Helper()
	eventually(m.t, fmt.Sprint("Feishu is sent ", parts), func() bool { return len(m.Calls(parts...)) >= n })
	return m.Calls(parts...)[n-1]
}

func feishuButton(card, option string) string {
	return pattern(`\{"id":"\w+","option":"` + option + `"\}`)().FindString(card)
}

func TestFeishuStreamsAndAnswers(t *testing.T) {
	t.Parallel()
	held, release := serveHeld("**Done** <at id=all></at> " + feishuTestSecret)
	p, m := feishuProject(t, "Looking <at id=all></at>. [MEMORY LIST]", held)
	_, stop := feishuServe(t, p, m)
	wantEqual(t, m.Say("om_1", "oc_dm", "ou_you", "hello"), 200)
	wantHas(t, p.Read(".satchel/sessions/feishu.oc_dm.jsonl"), "hello") // before the acknowledgement
	wantHas(t, feishuAwait(m, 1, "/elements/text/content", "✓"), "Looking", "▸ memory_list")
	release()
	stop()
	calls := strings.Join(m.Calls(), "\n")
	order := `(?s)om_1/reactions .*OnIt.*om_1/reply .*card_id.*streaming_mode":false.*\nPUT [^\n]*\*\*Done\*\*.*DELETE .*DONE`
	if !pattern(order)().MatchString(calls) {
		t.Errorf("the calls are missing or out of order:\n%s", calls)
	}
	wantLacks(t, m.Calls("/cards"), "<at", feishuTestSecret)
	wantLacks(t, p.Warnings(), "Feishu")
}

func TestFeishuHearsOnlyWhatIsMeantForIt(t *testing.T) {
	t.Parallel()
	p, m := feishuProject(t, "one", "two")
	_, stop := feishuServe(t, p, m)
	m.Say("om_1", "oc_dm", "ou_stranger", "hi")
	m.Say("om_2", "oc_group", "ou_you", "@_all hi")
	m.Say("om_3", "oc_group", "ou_you", "@_user_1 hi", "ann")
	m.Deliver("im.message.receive_v1", `{"sender":{"sender_id":{"open_id":"ou_you"},"sender_type":"bot"},"message":{"chat_id":"oc_dm","chat_type":"p2p"}}`)
	code, _ := m.Deliver("im.chat.updated_v1", `{}`)
	wantEqual(t, code, 200)
	wantEqual(t, len(m.Calls("/im/")), 0)
	wantHas(t, p.Warnings(), "ou_stranger", "feishu.allow")
	for range 2 {
		m.Say("om_4", "oc_group", "ou_you", "@_user_1 greet @_user_10", strings.Fields("bot b c d e f g h i ann")...)
	}
	stop()
	wantEqual(t, p.Model.Last().last(), "greet @ann")

	_, stop = feishuServe(t, p, m)
	m.Say("om_4", "oc_group", "ou_you", "@_user_1 greet", "bot") // sent again after the restart
	m.Say("om_5", "oc_group", "ou_you", "@_user_1 more", "bot")
	stop()
	wantEqual(t, len(p.Model.Requests()), 2)
	wantHas(t, p.Model.Last().Raw, "greet @ann", "one", "more")
}

func TestFeishuApprovals(t *testing.T) {
	t.Parallel()
	p, m := feishuProject(t, "[MEMORY SET a=*1*] [MEMORY SET b=2] [MEMORY SET c=3]", "over")
	_, stop := feishuServe(t, p, m)
	m.Say("om_1", "oc_dm", "ou_you", "remember")
	card := feishuAwait(m, 1, "button")
	wantHas(t, card, `*1*`, "Allow memory_set?")
	wantLacks(t, card, "markdown")
	yes := feishuButton(card, OptionApprove)
	wantHas(t, m.Click("oc_dm", "ou_stranger", yes), "not allowed")
	wantHas(t, m.Click("oc_other", "ou_you", yes), "no longer open")
	wantLacks(t, p.Read("workspace/_memory.json"), "*1*")
	shown := m.Click("oc_dm", "ou_you", yes)
	wantHas(t, shown, `"raw"`, "Answered: yes")
	wantLacks(t, shown, "button")

	second := feishuAwait(m, 2, "button")
	wantHas(t, m.Click("oc_dm", "ou_you", yes), "no longer open") // the old card does not approve the new step
	m.Click("oc_dm", "ou_you", feishuButton(second, OptionDeny))
	feishuAwait(m, 3, "button")
	m.Say("om_2", "oc_dm", "ou_you", "yes, but later")
	stop()
	wantHas(t, p.Model.Last().last(), "no reason given", "denied by the user: yes, but later")
	wantHas(t, p.Read("workspace/_memory.json"), "*1*")
	wantLacks(t, p.Read("workspace/_memory.json"), `"b"`, `"c"`)
	wantEqual(t, len(m.Calls("PATCH /im/", "Answered")), 1)
}

func TestFeishuAsTheDefaultChannel(t *testing.T) {
	t.Parallel()
	p, m := feishuProject(t)
	d, _ := feishuServe(t, p, m)
	d.Fallback.Channel.Show(d.Fallback.To, Event{Type: EventNotification, Data: EventData{Message: "disk is full"}})
	wantHas(t, feishuAwait(m, 1, "disk is full"), "receive_id_type=open_id", "ou_you")
	s, answers := openTestSession(t, d.Agent, SessionOptions{}), make(chan string)
	ask := func(ctx context.Context, prompt string) {
		answer, err := s.Question(ctx, Question{Prompt: prompt})
		answers <- fmt.Sprint(answer.Text, err)
	}
	go ask(t.Context(), "Which disk?")
	feishuAwait(m, 1, "Which disk?")
	m.Say("om_1", "oc_dm", "ou_you", "sdb")
	wantEqual(t, <-answers, "sdb<nil>")

	ctx, cancel := context.WithCancel(t.Context())
	go ask(ctx, "Sure?")
	feishuAwait(m, 1, "Sure?")
	cancel()
	wantHas(t, <-answers, "canceled")
	feishuAwait(m, 1, "PATCH /im/", "Not answered")
	go ask(t.Context(), strings.Repeat("long ", 200_000))
	wantHas(t, <-answers, "too long to be shown whole")
}

func TestFeishuStopClearAndFailure(t *testing.T) {
	t.Parallel()
	held, _ := serveHeld("never")
	p, m := feishuProject(t, held, fakeRaw{Status: 400, Body: "no such thing"})
	_, stop := feishuServe(t, p, m)
	m.Say("om_1", "oc_dm", "ou_you", "first")
	eventually(t, "the model is asked", func() bool { return len(p.Model.Requests()) == 1 })
	m.Say("om_2", "oc_dm", "ou_you", "/clear")
	feishuAwait(m, 1, "om_2/reply", "still running")
	m.Say("om_3", "oc_dm", "ou_you", "/stop")
	feishuAwait(m, 1, "DELETE")
	m.Say("om_4", "oc_dm", "ou_you", "/clear")
	m.Say("om_5", "oc_dm", "ou_you", "second")
	stop()
	wantLacks(t, p.Model.Last().Raw, `"first"`)
	wantHas(t, m.Calls("PUT"), "Cancelled.", "Failed", "no such thing")
	wantEqual(t, len(m.Calls(`streaming_mode":false`)), 2)
	wantEqual(t, len(m.Calls("DONE")), 0)
}

func TestFeishuAnswerSurvivesRefusals(t *testing.T) {
	t.Parallel()
	p, m := feishuProject(t, `tables <AT user_id="all">`)
	_, stop := feishuServe(t, p, m)
	limited, reactions := 2, 0
	m.With(func() {
		m.token = ""
		m.refuse = func(call string) (int, int) {
			switch {
			case strings.Contains(call, "/reactions"):
				reactions++
				return 429, feishuQuotaSpent
			case strings.Contains(call, `"markdown"`):
				return 400, 230099
			case strings.Contains(call, "/reply"):
				return 400, feishuRecalled
			case strings.Contains(call, "receive_id_type") && limited > 0:
				limited--
				return 429, feishuAppRate
			}
			return 0, 0
		}
	})
	m.Say("om_1", "oc_dm", "ou_you", "hello")
	stop()
	wantHas(t, m.Calls("receive_id_type=chat_id", `"msg_type":"text"`), "tables ＜AT")
	wantEqual(t, len(m.Calls("tenant_access_token")), 2)
	m.With(func() { wantEqual(t, reactions, 2) }) // OnIt and DONE, once each
}

func TestFeishuLongAnswerArrivesWhole(t *testing.T) {
	t.Parallel()
	p, m := feishuProject(t, strings.Repeat("<\"汉\">\n", 4000)+"```py\n"+strings.Repeat("x = '字'\n", 4000)+"```")
	_, stop := feishuServe(t, p, m)
	m.Say("om_1", "oc_dm", "ou_you", "hello")
	stop()
	pages := append(m.Calls("PUT", `"card":`), m.Calls("/reply", "markdown")...)
	wantEqual(t, strings.Count(fmt.Sprint(pages), "汉")+strings.Count(fmt.Sprint(pages), "字"), 8000)
	for _, page := range pages {
		wantEqual(t, strings.Count(page, "```")%2, 0)
	}
}

func TestFeishuRenewsStreaming(t *testing.T) {
	t.Parallel()
	p, m := feishuProject(t)
	c := p.Agent().Channels["feishu"].(*feishuChannel)
	chat := c.chat("oc_dm")
	chat.show(Event{Type: EventTurnStarted})
	chat.progress.since, chat.progress.text = time.Now().Add(-9*time.Minute), []byte("still here")
	chat.refresh(chat.progress)
	wantEqual(t, len(m.Calls("/settings", "true"))+len(m.Calls("/content", "still here")), 2)
}

func TestFeishuReconnects(t *testing.T) {
	t.Parallel()
	p, m := feishuProject(t, "back")
	feishuServe(t, p, m)
	m.With(func() { m.mute = true })
	m.Push(feishuMockFrame(0, "pong").withPayload([]byte(`{"PingInterval":0.005,"ReconnectInterval":0.01}`)))
	<-m.Links
	wantHas(t, p.Warnings(), "no answer to pings")
	m.Say("om_1", "oc_dm", "ou_you", "hello")
	feishuAwait(m, 1, "PUT", "back")
	wantEqual(t, len(m.Calls("/callback/ws/endpoint")), 2)
}

func TestFeishuStartUpErrors(t *testing.T) {
	t.Parallel()
	for _, c := range [][3]string{
		{feishuTestSecret, "a-wrong-secret", "signing in"}, {feishuTestSecret, "", "FEISHU_APP_SECRET"},
		{`["ou_you"]`, `["*"]`, "no open id"}, {`"app_id"`, `"base_url": "open.feishu.cn", "app_id"`, "base_url should"}, {"", "", "open.larksuite.com"},
	} {
		p, m := feishuProject(t)
		m.With(func() {
			m.refuse = func(call string) (int, int) { return 200, feishuNotHere * strings.Count(call, "/callback/") }
		})
		d, err := NewDaemon(serveAgent(p.Write("config.json", strings.Replace(p.Read("config.json"), c[0], c[1], 1))), io.Discard)
		if err == nil {
			err = d.Run(t.Context())
		}
		wantHas(t, err, c[2])
	}
}

func TestFeishuMarkdown(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"a < b && [c](https://x.test/?d&e)":  "a &#60; b && [c](https://x.test/?d&e)",
		"<font color=red>&lt;at id=all>":     "&#60;font color=red>&#38;lt;at id=all>",
		"< At\nid=all><a\x00t id=all>":       "＜ At\nid=all>＜at id=all>",
		"!![p](https://x.test/p.png)":        "[p](https://x.test/p.png)",
		"`a<b` and `<at id=all>`":            "`a<b` and `＜at id=all>`",
		"```c\n<atomic> <at id=all>\n```\n<": "```c\n<atomic> ＜at id=all>\n```\n&#60;",
	} {
		wantEqual(t, feishuMarkdown(text), want)
	}
	post := feishuMessage{Type: "post", Mentions: []feishuMention{{Key: "@_user_1", ID: feishuUser{"ou_bot"}}},
		Content: `{"title":"T","content":[[{"tag":"at","user_id":"@_user_1"},{"tag":"a","text":"see","href":"u"}],[{"tag":"code_block","text":"x\n"}]]}`}
	wantEqual(t, post.text("ou_bot"), "T\n[see](u)\n```\nx\n```")
}

func TestFeishuWire(t *testing.T) {
	t.Parallel()
	ping := feishuPing(7).encode()
	wantEqual(t, hex.EncodeToString(ping), "08001000180720002a0c0a0474797065120470696e67")
	for _, damaged := range [][]byte{ping[:len(ping)-1], {8}, {0x2a, 0xff, 0xff, 0xff, 0xff, 0x7f}, bytes.Repeat([]byte{0xff}, 11)} {
		_, err := decodeFeishuFrame(damaged)
		wantHas(t, err, "damaged")
	}
	for _, c := range [][2]string{{"2", "2"}, {"2", "-1"}, {"999999999", "0"}} {
		pieces := feishuPieces{}
		wantEqual(t, len(pieces.join(feishuFrame{}.withHeader("sum", c[0]).withHeader("seq", c[1]).withPayload(ping)))+len(pieces), 0)
	}
	for wire, want := range map[string]string{
		"\x02\x01a\x89\x00\x8a\x00\x80\x01b": "ab<nil>", "\x88\x02\x03\xe8": "EOF", "\x82\x05ab": "unexpected EOF",
		"\x82\x7f\xff\xff\xff\xff\xff\xff\xff\xff": "limit", "\x89\x7e\x00\x7e": "limit", "\x82\x81": "masked",
		"\x80\x00": "unexpected", "\x02\x00\x82\x00": "unexpected", "\xc2\x00": "unexpected", "\x09\x00": "unexpected",
	} {
		_, message, err := (&websocket{in: bufio.NewReader(strings.NewReader(wire)), out: io.Discard}).read()
		wantHas(t, fmt.Sprint(string(message), err), want)
	}
}

func TestFeishuSaysWhetherItDelivered(t *testing.T) {
	t.Parallel()
	p, m := feishuProject(t)
	courier, event := p.Agent().Channels["feishu"].(courier), Event{Type: EventNotification, Data: EventData{Message: "sales rose"}}
	must(t, courier.Deliver("", event))
	wantEqual(t, len(m.Calls("sales rose")), 1)
	m.With(func() { m.refuse = func(string) (int, int) { return 400, 230002 } })
	wantHas(t, courier.Deliver("", event), "230002")
}

// BenchmarkFeishuMessages is a daemon's whole life, with a day's messages in twenty chats.
func BenchmarkFeishuMessages(b *testing.B) {
	benchSizes(b, 200, func(b *testing.B, n int) {
		for b.Loop() {
			p, m := feishuProject(b)
			p.Model.Always("Hello.")
			_, stop := feishuServe(b, p, m)
			for i := range n {
				wantEqual(b, m.Say(fmt.Sprintf("om_%032x", i), fmt.Sprint("oc_", i%20), "ou_you", "hello"), 200)
			}
			stop()
			wantEqual(b, len(m.Calls("DONE")), n)
		}
	})
}
