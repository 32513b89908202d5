//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"
	"time"
)

// bridgeTelegram stands in for the Bot API.
type bridgeTelegram struct {
	t       *testing.T
	updates chan string
	sent    chan string
	polled  sync.Map // the offsets that were asked for
}

func (m *bridgeTelegram) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var params map[string]any
	body, _ := io.ReadAll(r.Body)
	json.Unmarshal(body, &params)
	result := "true"
	switch strings.TrimPrefix(r.URL.Path, "/bot1:the-token/") {
	case "getUpdates":
		m.polled.Store(params["offset"], true)
		select {
		case update := <-m.updates:
			result = fmt.Sprintf(`[{"update_id": %v, %s}]`, params["offset"], update)
		case <-r.Context().Done():
		}
	case "sendMessage":
		if params["chat_id"] == "gone" {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		m.sent <- string(encodeJSON(params))
	case "answerCallbackQuery":
	default:
		m.t.Errorf("a request for %s", r.URL.Path)
	}
	fmt.Fprintf(w, `{"ok": true, "result": %s}`, result)
}

func (m *bridgeTelegram) write(user int, text string) {
	m.updates <- fmt.Sprintf(`"message": {"from": {"id": %d}, "chat": {"id": %[1]d, "type": "private"}, "text": %q}`, user, text)
}

func (m *bridgeTelegram) click(user int, data string) {
	m.updates <- fmt.Sprintf(`"callback_query": {"id": "c", "from": {"id": %d}, "message": {"chat": {"id": %[1]d, "type": "private"}}, "data": %q}`, user, data)
}

func (m *bridgeTelegram) next() string {
	select {
	case message := <-m.sent:
		return message
	case <-time.After(time.Minute):
		m.t.Fatal("no message was sent")
		return ""
	}
}

func bridgeTelegramAgent(t *testing.T, script ...any) (*project, *Agent, *bridgeTelegram) {
	m := &bridgeTelegram{t: t, updates: make(chan string, 9), sent: make(chan string, 9)}
	server := httptest.NewServer(m)
	t.Cleanup(server.Close)
	program, err := readText("references/examples/bridge_telegram.py", 1<<20)
	must(t, err)
	p := newProject(t, script...).Write("config.json", manualExample(t, "bridge")).Write("channels/telegram.py", program)
	a := serveAgent(p)
	b := a.Channels["telegram"].(*bridgeChannel)
	b.env = append(b.env, "TELEGRAM_URL="+server.URL, "TELEGRAM_TOKEN=1:the-token", "TELEGRAM_ALLOW=11,12")
	return p, a, m
}

func TestBridgeTelegramExample(t *testing.T) {
	t.Parallel()
	p, a, m := bridgeTelegramAgent(t, "[MEMORY SET a=b]", strings.Repeat("好", 3000))
	a.Approve = []string{"memory_set"}
	d, _ := serveInTest(t, a)
	m.write(99, "let me in")
	m.write(12, "记住")
	question := m.next()
	wantHas(t, question, `"chat_id":"12"`, "Allow memory_set?", `value: \"b\"`)
	yes := pattern(`\w+ approve`)().FindString(question)
	m.click(99, yes)
	m.click(11, yes) // allowed, but not the one who was asked
	wantHas(t, m.next(), `"chat_id":"11"`, "no longer open")
	m.click(12, yes+"d")
	wantHas(t, m.next(), "optionId must be one of")
	m.click(12, yes)
	wantEqual(t, strings.Count(m.next()+m.next(), "好"), 3000)
	wantHas(t, p.Read("workspace/_memory.json"), `"b"`)
	wantHas(t, p.Read(".satchel/sessions/telegram.12.jsonl"), "记住")
	eventually(t, "the stranger is logged", func() bool { return strings.Contains(p.Warnings(), "channel telegram: ignored user 99") })

	go func() {
		wantHas(t, <-m.sent, `"chat_id":"11"`, "Which?")
		m.write(11, "that one")
	}()
	answer, err := openTestSession(t, d.Agent, SessionOptions{}).Question(t.Context(), Question{Prompt: "Which?"})
	must(t, err)
	wantEqual(t, answer.Text, "that one")
}

func TestBridgeOnlySendsOutsideADaemon(t *testing.T) {
	t.Parallel()
	_, a, m := bridgeTelegramAgent(t)
	a.Channels["telegram"].Show("12", Event{Type: EventNotification, Data: EventData{Message: "a trial"}})
	wantHas(t, m.next(), `"chat_id":"12"`, "a trial")
	wantHas(t, a.Channels["telegram"].(courier).Deliver("gone", Event{Type: EventNotification, Data: EventData{Message: "lost"}}), "exit status 1")
	a.Channels["telegram"].Show("", Event{Type: EventNotification, Data: EventData{Message: "last words"}})
	must(t, a.Close())
	wantEqual(t, len(m.sent), 1)
	_, polled := m.polled.Load(0.0)
	wantEqual(t, polled, false)
}

func TestBridgeRestartsAndDrains(t *testing.T) {
	t.Parallel()
	held, release := serveHeld("the answer")
	p := newProject(t, held).Write("channels/pipe", `#!/bin/sh
[ -e started ] && exec cat > got 2>&1
touch started
echo 'not JSON'
echo '{"type": "message", "to": "../A room", "text": "hello"}'
exit 3
`)
	p.Write("config.json", `{"channels": {"env": {"pipe": ["GIVEN"]}}}`)
	a := serveAgent(p)
	a.Config.Env = map[string]string{"GIVEN": "a-long-secret", "KEPT": "another-secret"}
	found, _ := findBridges(a)
	wantHas(t, found[0].env, "GIVEN=a-long-secret")
	wantLacks(t, found[0].env, "KEPT")
	wantEqual(t, a.Secrets.Redact("a-long-secret"), "[redacted]")
	d, stop := serveInTest(t, a)
	eventually(t, "it has started again", func() bool { _, err := os.Stat(p.Dir + "/got"); return err == nil })
	go func() { <-d.Stopping.Done(); release() }()
	must(t, stop())
	wantHas(t, p.Read("got"), `{"to":"../A room","type":"turn.completed"`, "the answer", `"sessionId":"pipe.x.`)
	wantHas(t, p.Warnings(), "no request", "not JSON", "exit status 3", "starting it again")
}

func TestBridgeKeepsAnswersForASlowProgram(t *testing.T) {
	t.Parallel()
	b := &bridgeChannel{}
	for range 3000 {
		b.Show("", Event{Type: EventText, Data: EventData{MessageDelta: strings.Repeat("x", 500)}})
	}
	b.Show("", Event{Type: EventTurnCompleted})
	wantEqual(t, b.outbox.bytes < 1<<20+2000, true)
	wantHas(t, string(b.outbox.lines[len(b.outbox.lines)-1]), EventTurnCompleted)
}

func TestBridgeSkipsWhatItMustNotRun(t *testing.T) {
	t.Parallel()
	const script = "#!/bin/sh\n"
	p := newProject(t).Write("workspace/planted", script).Write("channels/plain.py", "print()").Write("channels/dos.py", "#!/bin/sh\r\n")
	p.Write("channels/_helper", script).Write("channels/twin.py~", script).Write("channels/twin.py", script).Write("channels/twin.sh", script)
	must(t, os.Symlink("../workspace/planted", p.Dir+"/channels/planted"))
	a := serveAgent(p)
	wantEqual(t, len(a.Channels), 1)
	_, err := NewDaemon(a, io.Discard)
	wantHas(t, err, "twin.sh", "already a channel")
	wantHas(t, p.Warnings(), "planted: the model can write there", "plain.py: it is not executable", "dos.py: a BOM or a CRLF")
}

// BenchmarkBridge is a daemon's whole life, with a program that opens many conversations at once and counts the answers.
func BenchmarkBridge(b *testing.B) {
	benchSizes(b, 100, func(b *testing.B, n int) {
		for b.Loop() {
			p := newProject(b).Write("channels/pipe", fmt.Sprintf(`#!/bin/sh
seq -f '{"type": "message", "to": "%%g", "text": "hello"}' %d &
grep -c -m %[1]d turn.completed > answers
exec cat > /dev/null
`, n))
			p.Model.Always("Hello.")
			_, stop := serveInTest(b, serveAgent(p))
			eventually(b, "all are answered", func() bool { return p.Read("answers") == fmt.Sprintln(n) })
			must(b, stop())
		}
	})
}
