// A stand-in for Feishu on loopback. tests/peers/chat links to this file and runs the official SDK against it,
// so it uses nothing but the standard library and the add-on's frame and WebSocket files.

package main

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

const feishuTestSecret = "the-app-secret"

type feishuMock struct {
	t     testing.TB
	URL   string
	acks  chan feishuFrame
	Links chan net.Conn // each connection, once its first ping has come

	mu     sync.Mutex
	link   net.Conn
	mute   bool // pings go unanswered
	serial int
	token  string
	cards  map[string]*feishuMockCard
	uuids  map[string]string
	calls  []string // those that succeeded, as "METHOD path body"
	refuse func(call string) (status, code int)
}

type feishuMockCard struct {
	sequence  int
	streaming bool
}

// A feishuMockBody has the fields of every request.
type feishuMockBody struct {
	Secret    string `json:"app_secret"`
	AppSecret string
	Type      string `json:"msg_type"`
	Content   string
	UUID      string
	Data      string
	Settings  string
	Sequence  int
}

func newFeishuMock(t testing.TB) *feishuMock {
	m := &feishuMock{t: t, acks: make(chan feishuFrame, 99), Links: make(chan net.Conn, 99), cards: map[string]*feishuMockCard{}, uuids: map[string]string{}}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /ws", m.accept)
	for route, answer := range map[string]func(*http.Request, feishuMockBody) (code int, fields string){
		"POST /callback/ws/endpoint":                              m.endpoint,
		"POST /open-apis/auth/v3/tenant_access_token/internal":    m.signIn,
		"GET /open-apis/bot/v3/info":                              m.always(`"bot":{"open_id":"ou_bot"}`),
		"POST /open-apis/im/v1/messages":                          m.message,
		"POST /open-apis/im/v1/messages/{id}/reply":               m.message,
		"PATCH /open-apis/im/v1/messages/{id}":                    m.always(`"data":{}`),
		"POST /open-apis/im/v1/messages/{id}/reactions":           m.always(`"data":{"reaction_id":"r1"}`),
		"DELETE /open-apis/im/v1/messages/{id}/reactions/r1":      m.always(`"data":{}`),
		"POST /open-apis/cardkit/v1/cards":                        m.newCard,
		"PUT /open-apis/cardkit/v1/cards/{id}":                    m.changeCard,
		"PATCH /open-apis/cardkit/v1/cards/{id}/settings":         m.changeCard,
		"PUT /open-apis/cardkit/v1/cards/{id}/elements/text/{op}": m.changeCard,
	} {
		mux.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) { m.serve(w, r, answer) })
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	m.URL = server.URL
	return m
}

func (m *feishuMock) serve(w http.ResponseWriter, r *http.Request, answer func(*http.Request, feishuMockBody) (int, string)) {
	raw, _ := io.ReadAll(r.Body)
	var body feishuMockBody
	json.Unmarshal(raw, &body)
	m.mu.Lock()
	defer m.mu.Unlock()
	call := fmt.Sprintf("%s %s %s", r.Method, strings.TrimPrefix(r.URL.RequestURI(), "/open-apis"), strings.ReplaceAll(string(raw), `\"`, `"`))
	status, code, fields := 0, 0, ""
	if m.refuse != nil {
		status, code = m.refuse(call)
	}
	switch {
	case code != 0:
	case body.Secret+body.AppSecret == "" && r.Header.Get("Authorization") != "Bearer "+m.token:
		code = 99991663
	case len(raw) > 30<<10 && body.Type != "text":
		code = 230025
	default:
		code, fields = answer(r, body)
	}
	w.Header().Set("Content-Type", "application/json")
	if code == 0 {
		m.calls = append(m.calls, call)
		fmt.Fprintf(w, `{"code":0,"msg":"ok",%s}`, fields)
		return
	}
	w.Header().Set("X-Ogw-Ratelimit-Reset", "0.001")
	w.WriteHeader(cmp.Or(status, http.StatusBadRequest))
	fmt.Fprintf(w, `{"code":%d,"msg":"refused"}`, code)
}

func (m *feishuMock) always(fields string) func(*http.Request, feishuMockBody) (int, string) {
	return func(*http.Request, feishuMockBody) (int, string) { return 0, fields }
}

func (m *feishuMock) newID(prefix string) string {
	m.serial++
	return fmt.Sprint(prefix, m.serial)
}

func (m *feishuMock) signIn(_ *http.Request, body feishuMockBody) (int, string) {
	if body.Secret != feishuTestSecret {
		return 10014, ""
	}
	m.token = cmp.Or(m.token, m.newID("t-access-token-"))
	return 0, fmt.Sprintf(`"tenant_access_token":%q,"expire":7200`, m.token)
}

func (m *feishuMock) endpoint(r *http.Request, body feishuMockBody) (int, string) {
	if body.AppSecret != feishuTestSecret {
		return 1000040343, ""
	}
	return 0, `"data":{"URL":"ws://` + r.Host + `/ws?device_id=1&service_id=7",` +
		`"ClientConfig":{"ReconnectCount":-1,"ReconnectInterval":1,"ReconnectNonce":0,"PingInterval":120}}`
}

func (m *feishuMock) message(_ *http.Request, body feishuMockBody) (int, string) {
	if !json.Valid([]byte(body.Content)) || body.Type == "" {
		return 230001, ""
	} else if m.uuids[body.UUID] == "" || body.UUID == "" {
		m.uuids[body.UUID] = m.newID("om_sent")
	}
	return 0, fmt.Sprintf(`"data":{"message_id":%q}`, m.uuids[body.UUID])
}

func (m *feishuMock) newCard(_ *http.Request, body feishuMockBody) (int, string) {
	id := m.newID("card")
	m.cards[id] = &feishuMockCard{streaming: strings.Contains(body.Data, `"streaming_mode":true`)}
	return 0, fmt.Sprintf(`"data":{"card_id":%q}`, id)
}

func (m *feishuMock) changeCard(r *http.Request, body feishuMockBody) (int, string) {
	card := m.cards[r.PathValue("id")]
	switch {
	case card == nil:
		return 200740, ""
	case body.Sequence <= card.sequence:
		return 300317, ""
	case r.PathValue("op") == "content" && !card.streaming:
		return 300309, ""
	case body.Settings != "":
		card.streaming = strings.Contains(body.Settings, "true")
	}
	card.sequence = body.Sequence
	return 0, `"data":{}`
}

// With changes the mock's fields.
func (m *feishuMock) With(change func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
}

// Calls returns those that hold all the parts.
func (m *feishuMock) Calls(parts ...string) (calls []string) {
	m.With(func() { calls = slices.Clone(m.calls) })
	return slices.DeleteFunc(calls, func(call string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(call, part) })
	})
}

func (m *feishuMock) accept(w http.ResponseWriter, r *http.Request) {
	conn, buffered, _ := http.NewResponseController(w).Hijack()
	defer conn.Close()
	fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: %s\r\n\r\n",
		websocketAccept(r.Header.Get("Sec-WebSocket-Key")))
	m.With(func() { m.link = conn })
	announce := sync.OnceFunc(func() { m.Links <- conn })
	for message := feishuMockRead(buffered.Reader); message != nil; message = feishuMockRead(buffered.Reader) {
		frame, _ := decodeFeishuFrame(message)
		var mute bool
		if m.With(func() { mute = m.mute }); frame.header("type") != "ping" {
			m.acks <- frame
		} else if announce(); !mute {
			m.Push(feishuMockFrame(0, "pong"))
		}
	}
}

// feishuMockRead returns the next message, or nil if it is not a whole, masked, binary one.
func feishuMockRead(in *bufio.Reader) []byte {
	var head [2]byte
	if _, err := io.ReadFull(in, head[:]); err != nil || head[0] != 0x82 || head[1] < 0x80 {
		return nil
	}
	size := uint16(head[1] & 0x7f)
	if size == 126 {
		binary.Read(in, binary.BigEndian, &size)
	}
	masked := make([]byte, 4+int(size))
	io.ReadFull(in, masked)
	for i := range int(size) {
		masked[4+i] ^= masked[i%4]
	}
	return masked[4:]
}

func feishuMockFrame(method uint64, kind string) feishuFrame {
	return feishuFrame{{id: 1, number: 41}, {id: 2, number: 1 << 40}, {id: 3, number: 7}, {id: 4, number: method}}.withHeader("type", kind)
}

// Push sends a frame over the newest connection.
func (m *feishuMock) Push(frame feishuFrame) {
	wire := frame.encode()
	head := binary.BigEndian.AppendUint16([]byte{0x82, 126}, uint16(len(wire)))
	if len(wire) < 126 {
		head = []byte{0x82, byte(len(wire))}
	}
	m.With(func() { m.link.Write(append(head, wire...)) })
}

// Deliver sends an event in two frames, the second half first, and returns the code and the data of its acknowledgement.
func (m *feishuMock) Deliver(kind, event string) (code int, data string) {
	m.t.Helper()
	var id string
	m.With(func() { id = m.newID("frame") })
	payload := fmt.Appendf(nil, `{"schema":"2.0","header":{"event_id":%q,"event_type":%q},"event":%s}`, id, kind, event)
	frame := feishuMockFrame(1, "event").withHeader("message_id", id).withHeader("sum", "2")
	m.Push(frame.withHeader("seq", "1").withPayload(payload[len(payload)/2:]))
	m.Push(frame.withHeader("seq", "0").withPayload(payload[:len(payload)/2]))
	var ack struct {
		Code int
		Data []byte
	}
	select {
	case got := <-m.acks:
		if json.Unmarshal(got.data(8), &ack) != nil || got.header("message_id") != id || got.header("biz_rt") == "" || got[1].number != 1<<40 {
			m.t.Errorf("a wrong acknowledgement: %q", got.encode())
		}
	case <-time.After(time.Minute):
		m.t.Fatal("no acknowledgement came")
	}
	return ack.Code, string(ack.Data)
}

// Say delivers a text message. A chat whose id has "group" in it is one. The mentions are @_user_1 and so on.
func (m *feishuMock) Say(id, chat, user, text string, mentions ...string) (code int) {
	m.t.Helper()
	kind := map[bool]string{true: "group", false: "p2p"}[strings.Contains(chat, "group")]
	content, _ := json.Marshal(map[string]string{"text": text})
	for i, who := range mentions {
		mentions[i] = fmt.Sprintf(`{"key":"@_user_%d","id":{"open_id":"ou_%s"},"name":%[2]q}`, i+1, who)
	}
	code, _ = m.Deliver("im.message.receive_v1", fmt.Sprintf(`{"sender":{"sender_id":{"open_id":%q},"sender_type":"user"},"message":`+
		`{"message_id":%q,"chat_id":%q,"chat_type":%q,"message_type":"text","content":%q,"mentions":[%s]}}`, user, id, chat, kind, content, strings.Join(mentions, ",")))
	return code
}

// Click presses a button, and returns what the user is shown.
func (m *feishuMock) Click(chat, user, value string) string {
	m.t.Helper()
	_, shown := m.Deliver("card.action.trigger", fmt.Sprintf(`{"operator":{"open_id":%q},"action":{"value":%s},"context":{"open_chat_id":%q}}`, user, value, chat))
	return shown
}
