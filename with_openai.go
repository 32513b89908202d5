// The agent as a model: /v1/chat/completions and /v1/models, for any OpenAI client or chat UI.
// The client owns the history, so each request is a session that is never stored, with nobody to approve.
//
// Needs: http

package main

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"
)

const openaiModel = "satchel"

func init() {
	register(Addon{Name: "openai", Setup: func(a *Agent) error {
		onHTTP(a, func(h *httpServer) {
			model := map[string]any{"id": openaiModel, "object": "model", "created": time.Now().Unix(), "owned_by": "satchel"}
			h.Handle("GET /v1/models", func(w http.ResponseWriter, _ *http.Request) error {
				return httpReply(w, http.StatusOK, map[string]any{"object": "list", "data": []any{model}})
			})
			h.Handle("GET /v1/models/"+openaiModel, func(w http.ResponseWriter, _ *http.Request) error {
				return httpReply(w, http.StatusOK, model)
			})
			h.Handle("POST /v1/chat/completions", func(w http.ResponseWriter, r *http.Request) error { return openaiComplete(h, w, r) })
		})
		return nil
	}})
}

type openaiRequest struct {
	Model    string
	Messages []struct {
		Role    string
		Content json.RawMessage
	}
	N             int
	Temperature   *float64
	TopP          *float64 `json:"top_p"`
	Stream        bool
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage"`
	} `json:"stream_options"`
}

// conversation returns the client's instructions, and its other messages, of which the last is the user's.
func (r *openaiRequest) conversation() (instructions string, messages []*Message, err error) {
	for i, given := range r.Messages {
		m, err := openaiMessage(given.Content)
		switch {
		case err != nil:
			return "", nil, fmt.Errorf("messages[%d]: %w", i, err)
		case given.Role == "system" || given.Role == "developer":
			instructions = joinParagraphs(instructions, m.Text)
			continue
		case given.Role == RoleUser || given.Role == RoleAssistant:
			m.Role = given.Role
		case given.Role == RoleTool: // of a call that the client made with another model
			m.Role, m.Source = RoleUser, "tool result"
		default:
			return "", nil, fmt.Errorf("messages[%d]: unknown role %q", i, oneLine(given.Role, 40))
		}
		if strings.TrimSpace(m.Text) != "" || m.Images != nil { // one that held only tool_calls is empty here
			messages = append(messages, m)
		}
	}
	if len(messages) == 0 || messages[len(messages)-1].Role != RoleUser {
		return "", nil, errors.New("messages must end with a user message")
	} else if r.N > 1 {
		return "", nil, errors.New("n must be 1: each answer would run its actions again")
	}
	return instructions, messages, nil
}

// openaiSplit makes one input of the messages since the last reply. Stored apart, they would count as an interrupted turn.
func openaiSplit(messages []*Message) (history []*Message, input Input) {
	start := len(messages)
	for start > 0 && messages[start-1].Role == RoleUser {
		start--
	}
	var texts []string
	for _, m := range messages[start:] {
		texts, input.Images, input.Source = append(texts, m.Text), append(input.Images, m.Images...), cmp.Or(input.Source, m.Source)
	}
	input.Text = strings.Join(texts, "\n\n")
	return messages[:start], input
}

func openaiMessage(content json.RawMessage) (*Message, error) {
	m := new(Message)
	if content == nil || json.Unmarshal(content, &m.Text) == nil {
		return m, nil
	}
	var parts []struct {
		Type, Text string
		Image      struct{ URL string } `json:"image_url"`
	}
	if json.Unmarshal(content, &parts) != nil {
		return nil, errors.New("content is a string, or a list of parts")
	}
	for _, part := range parts {
		if part.Type == "text" {
			m.Text = joinParagraphs(m.Text, part.Text)
			continue
		}
		_, encoded, _ := strings.Cut(part.Image.URL, ";base64,")
		data, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil || !strings.HasPrefix(part.Image.URL, "data:") {
			return nil, errors.New("a part is text, or an image_url with a base64 data: URL; nothing is fetched")
		}
		image, err := httpImage(data)
		if err != nil {
			return nil, err
		}
		m.Images = append(m.Images, image)
	}
	return m, nil
}

func (r *openaiRequest) prepare(s *Session, instructions string, history []*Message) error {
	s.Prompt.SetText("client", instructions)
	for name, value := range map[string]*float64{"temperature": r.Temperature, "top_p": r.TopP} {
		if value != nil {
			s.Params[name] = *value
		}
	}
	for _, m := range history {
		m.Pin = "client" // a summary would be made anew for every request, and the client could not keep it
		if err := s.record(context.Background(), m, 0); err != nil {
			return err
		}
	}
	return nil
}

func openaiComplete(h *httpServer, w http.ResponseWriter, r *http.Request) error {
	var request openaiRequest
	if err := httpDecode(r, &request, false); err != nil {
		return err
	}
	instructions, messages, err := request.conversation()
	if err != nil {
		return UsageError{err}
	}
	history, input := openaiSplit(messages)
	reply := &openaiReply{openaiRequest: &request, w: w, id: newID(), created: time.Now().Unix(), arrived: make(chan struct{}, 1)}
	options := SessionOptions{ID: "openai+" + reply.id, Store: new(MemorySessions), Unattended: true}
	options.Prepare = func(s *Session) error {
		s.Listen(reply.watch)
		return request.prepare(s, instructions, history)
	}
	turn, err := h.Pool.Send(options, input)
	defer h.Pool.Close(options.ID)
	if err != nil {
		return err
	}
	defer context.AfterFunc(r.Context(), turn.Cancel)()
	if request.Stream {
		reply.stream(turn)
		return nil
	}
	return reply.whole(turn)
}

type openaiReply struct {
	*openaiRequest
	w       http.ResponseWriter
	id      string
	created int64

	mu      sync.Mutex
	work    []byte // what the client has not yet been sent
	cut     bool   // the server cut the last reply short
	arrived chan struct{}
}

func (r *openaiReply) object(kind string, choices ...map[string]any) map[string]any {
	return map[string]any{
		"id": "chatcmpl-" + r.id, "object": kind, "created": r.created, "model": cmp.Or(r.Model, openaiModel),
		"choices": append([]map[string]any{}, choices...),
	}
}

func (r *openaiReply) finishReason(turn *Turn) string {
	if turn.Limited || r.cut {
		return "length"
	}
	return "stop"
}

func openaiUsage(u Usage) map[string]any {
	return map[string]any{
		"prompt_tokens": u.Input, "completion_tokens": u.Output, "total_tokens": u.Input + u.Output,
		"prompt_tokens_details": map[string]int{"cached_tokens": u.Cached},
	}
}

func openaiFailure(turn *Turn) (status int, body map[string]any) {
	status, code := http.StatusBadGateway, errorCode(turn.Err)
	if Cause(code) == CauseOverflow {
		status, code = http.StatusBadRequest, "context_length_exceeded"
	}
	message := turn.Session.Agent.Secrets.Redact(turn.Err.Error())
	return status, map[string]any{"error": map[string]string{"message": message, "type": "turn_failed", "code": code}}
}

func (r *openaiReply) whole(turn *Turn) error {
	if <-turn.Done(); turn.Err != nil {
		r.w.Header().Set("X-Should-Retry", "false") // OpenAI's clients would ask again, and the actions run twice
		status, body := openaiFailure(turn)
		return httpReply(r.w, status, body)
	}
	message := map[string]string{"role": RoleAssistant, "content": turn.Session.Agent.Secrets.Redact(turn.Answer)}
	body := r.object("chat.completion", map[string]any{"index": 0, "message": message, "finish_reason": r.finishReason(turn)})
	body["usage"] = openaiUsage(turn.Usage)
	return httpReply(r.w, http.StatusOK, body)
}

// watch gathers the work as it happens. Until the turn ends, no text is known to be the answer,
// and this protocol cannot take any back. So all of it goes as reasoning, and the answer follows.
func (r *openaiReply) watch(event Event) {
	text := event.Data.MessageDelta + event.Data.ReasoningDelta
	switch event.Type {
	case EventResult:
		text = "\n\n> " + event.Data.Result.ToolName + ": " + oneLine(event.Data.Result.Output, 300) + "\n\n"
	case EventNotice:
		text = "\n\n> " + event.Data.Message + "\n\n"
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.work = append(r.work, text...); event.Type == EventMessage {
		r.cut = event.Data.FinishReason == "length"
	}
	select {
	case r.arrived <- struct{}{}:
	default:
	}
}

func (r *openaiReply) send(body any) error {
	return httpSend(r.w, []byte("data: "+visibleText(string(encodeJSON(body)))+"\n\n"))
}

func (r *openaiReply) sendDelta(delta map[string]string, finish any) error {
	return r.send(r.object("chat.completion.chunk", map[string]any{"index": 0, "delta": delta, "finish_reason": finish}))
}

func (r *openaiReply) sendWork() error {
	r.mu.Lock()
	work := string(r.work)
	r.work = nil
	r.mu.Unlock()
	if work == "" {
		return nil
	}
	return r.sendDelta(map[string]string{"reasoning_content": work}, nil)
}

func (r *openaiReply) stream(turn *Turn) {
	r.w.Header().Set("Content-Type", "text/event-stream")
	r.w.Header().Set("X-Accel-Buffering", "no")
	for err := r.sendDelta(map[string]string{"role": RoleAssistant, "content": ""}, nil); err == nil; {
		select {
		case <-r.arrived:
			err = r.sendWork()
		case <-time.After(15 * time.Second): // proxies give up on a silent response
			err = r.sendDelta(map[string]string{}, nil)
		case <-turn.Done():
			r.sendWork()
			r.sendEnd(turn)
			return
		}
	}
}

func (r *openaiReply) sendEnd(turn *Turn) {
	if turn.Err != nil {
		_, body := openaiFailure(turn)
		r.send(body)
		return
	}
	r.sendDelta(map[string]string{"content": turn.Session.Agent.Secrets.Redact(turn.Answer)}, nil)
	r.sendDelta(map[string]string{}, r.finishReason(turn))
	if r.StreamOptions.IncludeUsage {
		body := r.object("chat.completion.chunk")
		body["usage"] = openaiUsage(turn.Usage)
		r.send(body)
	}
	httpSend(r.w, []byte("data: [DONE]\n\n"))
}
