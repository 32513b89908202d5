// The session API, and the channel behind it. A conversation of this channel is a session's id.

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"sync"
)

// httpInbox is the session that gets what is sent to the channel with no conversation named.
const httpInbox = "http+inbox"

type httpSessions struct {
	streams   httpStreams
	questions serveQuestions
	listing   sync.Map // a session's id to its historyListing, which costs a read of the journal
}

func (h *httpServer) addSessionRoutes() {
	h.streams.store, h.streams.byID = h.Sessions, map[string]*httpStream{}
	// A hook and not Prepare: a session that its opener prepares does not go on as the agent that it was.
	h.AddHooks(Hooks{Event: h.streams.watch, SessionStart: func(_ context.Context, s *Session) error {
		if s.Route.Channel != Channel(h) {
			return nil
		}
		return h.streams.attach(s)
	}})
	h.Handle("GET /v1/session", h.list)
	h.Handle("POST /v1/session", h.post)
	h.Handle("POST /v1/session/{id}", h.existing(h.post))
	h.Handle("DELETE /v1/session/{id}", h.existing(h.delete))
	h.Handle("GET /v1/session/{id}/stream", h.existing(h.stream))
	h.Handle("GET /v1/session/{id}/tree", h.existing(h.tree))
	h.Handle("POST /v1/session/{id}/fork", h.existing(h.moveHead((*Session).Fork)))
	h.Handle("POST /v1/session/{id}/switch", h.existing(h.moveHead((*Session).Switch)))
	h.Handle("POST /v1/session/{id}/cancel", h.existing(h.cancel))
}

// existing keeps a mistyped id from starting a session.
func (h *httpServer) existing(handle httpHandler) httpHandler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if id := r.PathValue("id"); id != httpInbox && h.Pool.Live(id) == nil {
			if _, err := h.Sessions.Read(id); errors.Is(err, fs.ErrNotExist) {
				return httpErrorf(http.StatusNotFound, "there is no session %q", id)
			} else if err != nil {
				return err
			}
		}
		return handle(w, r)
	}
}

func (h *httpServer) options(id string) SessionOptions {
	return SessionOptions{ID: id, Route: Route{h, id}, Lingers: true}
}

// Show records a session's own events. Of what other sessions send there, it takes the notifications.
func (h *httpServer) Show(to string, event Event) {
	if to == event.Meta.Session && to != "" {
		for _, question := range event.Data.Requests { // first, since the answer may come before Ask is called
			h.questions.open(to, question)
		}
		if stream := h.streams.find(to); stream != nil {
			stream.record(event)
		}
	} else if event.Type == EventNotice || event.Type == EventNotification {
		err := h.Pool.Use(h.options(cmp.Or(to, httpInbox)), func(s *Session) error {
			s.Emit(event.Type, event.Data)
			return nil
		})
		if err != nil {
			h.Warn("A notification was not delivered: %v", err)
		}
	}
}

// Ask waits for a POST with the answer. Another session's question is first shown in the one that to names.
func (h *httpServer) Ask(ctx context.Context, to string, question Question) (answer Answer, err error) {
	defer h.questions.close(question.ID)
	if h.questions.find(question.ID) != nil {
		return h.questions.wait(ctx, question.ID)
	}
	err = h.Pool.Use(h.options(cmp.Or(to, httpInbox)), func(s *Session) error {
		s.Emit(EventQuestion, EventData{Requests: []Question{question}})
		answer, err = h.questions.wait(ctx, question.ID)
		s.Emit(EventAnswered, EventData{Answer: &Answer{question.ID, answer.Option, h.Secrets.Redact(answer.Text)}})
		return err
	})
	return answer, err
}

func (h *httpServer) post(w http.ResponseWriter, r *http.Request) error {
	var body struct {
		Message           string
		Images            []Image
		Steer             bool
		InputResponses    []Answer
		ContinuationToken string // sent by clients of servers that need one
	}
	if err := httpDecode(r, &body, true); err != nil {
		return err
	}
	id, status := r.PathValue("id"), http.StatusOK
	if id == "" {
		id, status = NewSessionID(), http.StatusAccepted
	}
	input := Input{Text: body.Message}
	for _, image := range body.Images {
		picture, err := httpImage(image.Data)
		if err != nil {
			return err
		}
		input.Images = append(input.Images, picture)
	}
	if body.Steer {
		input.Priority = PrioritySteer
	}
	for _, answer := range body.InputResponses {
		if err := h.questions.answer(id, answer); err != nil {
			return err
		}
	}
	reply := map[string]any{"ok": true, "sessionId": id}
	if len(body.InputResponses) == 0 || input.Text != "" || input.Images != nil {
		turn, err := h.Pool.Send(h.options(id), input)
		if err != nil {
			return err
		}
		reply["turnId"] = turn.ID
	}
	return httpReply(w, status, reply)
}

func httpImage(data []byte) (Image, error) {
	if image, known := NewImage(data); known {
		return image, nil
	}
	return Image{}, UsageError{errors.New("a picture must be PNG, JPEG, GIF or WebP")}
}

func httpNumber(r *http.Request, name string, fallback int) (int, error) {
	n, err := strconv.Atoi(cmp.Or(r.URL.Query().Get(name), strconv.Itoa(fallback)))
	if err != nil || n < 0 {
		return 0, UsageError{fmt.Errorf("%s is a whole number from 0 up", name)}
	}
	return n, nil
}

func (h *httpServer) running(id string) bool {
	s := h.Pool.Live(id)
	return s != nil && s.Pending() > 0
}

func (h *httpServer) list(w http.ResponseWriter, r *http.Request) error {
	type row struct {
		historyListing
		Running bool `json:"running"`
		Asking  bool `json:"asking"`
	}
	limit, badLimit := httpNumber(r, "limit", 100)
	all, err := h.Sessions.List()
	if err = cmp.Or(badLimit, err); err != nil {
		return err
	}
	rows, asking := []row{}, h.questions.conversations()
	for _, info := range all[:min(limit, len(all))] {
		value, _ := h.listing.Load(info.ID)
		listing, _ := value.(historyListing)
		if !listing.Updated.Equal(info.Updated) {
			listing = historyDescribe(h.Sessions, info)
			h.listing.Store(info.ID, listing)
		}
		rows = append(rows, row{listing, h.running(info.ID), asking[info.ID]})
	}
	return httpReply(w, http.StatusOK, map[string]any{"sessions": rows, "total": len(all)})
}

func (h *httpServer) tree(w http.ResponseWriter, r *http.Request) error {
	id := r.PathValue("id")
	entries, err := h.Sessions.Read(id)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	history := NewHistory(nil, entries)
	return httpReply(w, http.StatusOK, map[string]any{"sessionId": id, "head": history.Head(), "nodes": append([]Node{}, history.Nodes()...)})
}

func (h *httpServer) moveHead(move func(*Session, int) error) httpHandler {
	return func(w http.ResponseWriter, r *http.Request) error {
		var body struct{ MessageID *int }
		id, head := r.PathValue("id"), 0
		if err := httpDecode(r, &body, true); err != nil || body.MessageID == nil {
			return cmp.Or[error](err, UsageError{errors.New("messageId is missing; the session's tree has the ids")})
		}
		err := h.Pool.Use(h.options(id), func(s *Session) error {
			if s.Pending() > 0 {
				return httpErrorf(http.StatusConflict, "a turn is in flight; wait for it, or cancel it")
			} else if err := move(s, *body.MessageID); err != nil {
				return UsageError{err}
			}
			head = s.History.Head()
			s.Emit("history.changed", EventData{})
			return nil
		})
		if err != nil {
			return err
		}
		return httpReply(w, http.StatusOK, map[string]any{"ok": true, "sessionId": id, "head": head})
	}
}

func (h *httpServer) cancel(w http.ResponseWriter, r *http.Request) error {
	return httpReply(w, http.StatusOK, map[string]any{"ok": true, "cancelled": h.Pool.Cancel(r.PathValue("id"))})
}

func (h *httpServer) delete(w http.ResponseWriter, r *http.Request) error {
	id := r.PathValue("id")
	h.Pool.Close(id)
	if err := historyDelete(h.Agent, io.Discard, []string{id}); err != nil {
		return err
	}
	h.listing.Delete(id)
	h.streams.forget(id)
	return httpReply(w, http.StatusOK, map[string]any{"ok": true})
}

// stream gives each reader a place in the session's events, so a slow one holds up nothing but itself.
func (h *httpServer) stream(w http.ResponseWriter, r *http.Request) error {
	id, query := r.PathValue("id"), r.URL.Query()
	next, err := httpNumber(r, "startIndex", 0)
	if err != nil {
		return err
	}
	stream, err := h.streams.hold(id, nil)
	if err != nil {
		return err
	}
	defer h.streams.release(stream)
	w.Header().Set("Content-Type", "application/x-ndjson; charset=utf-8")
	w.Header().Set("X-Accel-Buffering", "no") // or nginx would hold the lines back
	for {
		closing, idle := h.closing.Err() != nil, query.Has("untilIdle") && !h.running(id) // before the read, so that it misses nothing
		batch := stream.read(next, query.Has("merge"))
		if err := httpSend(w, batch.lines); err != nil || batch.deleted {
			return nil
		} else if next = batch.next; batch.lines != nil {
			continue // there may be more, or these may have been the last
		} else if closing || idle && !batch.working {
			return nil
		}
		select {
		case <-batch.changed:
		case <-h.closing.Done():
		case <-r.Context().Done():
			return nil
		}
	}
}
