// MCP over HTTP. In streamable HTTP, each POST's response holds its reply, as JSON or as events.
// In the older HTTP+SSE, one stream of events names the address to POST to, and then carries every reply.

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

var (
	errMCPForgotten = errors.New("it no longer knows our session")
	errMCPCut       = errors.New("the connection ended before its answer came")
)

// An mcpRefusal is an HTTP status that is not a success.
type mcpRefusal struct {
	status int
	error
}

func (r *mcpRefusal) Unwrap() error { return r.error }

// fetch makes one request with the server's credentials. The caller closes the response, if there is no error.
func (m *mcpServer) fetch(ctx context.Context, method, address string, body []byte, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("User-Agent", "satchel")
	request.Header.Set("Accept", "text/event-stream")
	if body != nil {
		request.Header.Set("Accept", "application/json, text/event-stream")
		request.Header.Set("Content-Type", "application/json")
	}
	if m.BearerToken != "" {
		request.Header.Set("Authorization", "Bearer "+m.BearerToken)
	}
	for name, value := range m.Headers {
		request.Header.Set(name, value)
	}
	maps.Copy(request.Header, header)
	response, err := m.web.Do(request)
	if failure := new(url.Error); errors.As(err, &failure) {
		return nil, failure.Err // without the URL, whose path can be a secret
	} else if response.StatusCode/100 != 2 {
		defer response.Body.Close()
		return nil, m.refusal(response)
	}
	return response, nil
}

func (m *mcpServer) refusal(response *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
	reason := errors.New(oneLine(m.agent.Secrets.Redact(string(body)), 200))
	var reply mcpMessage
	switch status := response.StatusCode; {
	case status == http.StatusUnauthorized || status == http.StatusForbidden:
		reason = errors.New(`give it a valid "bearer_token" or "headers"; satchel has no OAuth sign-in`)
	case status/100 == 3:
		reason = errors.New(`it redirects elsewhere; put the final address in "url"`)
	case json.Unmarshal(body, &reply) == nil && reply.Error != nil:
		reason = reply.Error
	}
	return &mcpRefusal{response.StatusCode, fmt.Errorf("HTTP %s: %w", response.Status, reason)}
}

type mcpHTTP struct {
	client  *mcpClient
	session atomic.Pointer[string] // the Mcp-Session-Id of a legacy server that gave one
}

func mcpOpenHTTP(_ context.Context, c *mcpClient) (mcpTransport, error) {
	return &mcpHTTP{client: c}, nil
}

func (t *mcpHTTP) fetch(ctx context.Context, method string, body []byte, header http.Header) (*http.Response, error) {
	if session := t.session.Load(); session != nil {
		header = header.Clone()
		header.Set("Mcp-Session-Id", *session)
	}
	return t.client.server.fetch(ctx, method, t.client.server.URL, body, header)
}

func (t *mcpHTTP) send(ctx context.Context, message mcpMessage, header http.Header) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	defer context.AfterFunc(t.client.server.ctx, hangUp)()
	response, err := t.fetch(ctx, http.MethodPost, message.line(), header)
	if t.forgotten(err) {
		t.client.end(errMCPForgotten)
		return errMCPForgotten
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	if session := response.Header.Get("Mcp-Session-Id"); message.Method == "initialize" && session != "" {
		t.session.Store(&session)
	}
	switch kind := response.Header.Get("Content-Type"); {
	case message.Method == "" || message.ID == nil:
		return nil
	case strings.HasPrefix(kind, "text/event-stream"):
		return t.follow(ctx, hangUp, response, message, header)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxLineBytes+1))
	if len(body) > maxLineBytes {
		return fmt.Errorf("its answer is %w of %s", errTooLong, byteCount(maxLineBytes))
	} else if t.client.receive(body); t.client.awaits(message.ID) {
		return cmp.Or(err, errors.New(`what it sent is not an MCP answer; check "url"`))
	}
	return nil
}

// forgotten recognises a session that has expired. The rule is 404, but the TypeScript examples send 400.
func (t *mcpHTTP) forgotten(err error) bool {
	refusal := new(mcpRefusal)
	return t.session.Load() != nil && errors.As(err, &refusal) &&
		(refusal.status == 404 || refusal.status == 400 && containsAny(strings.ToLower(err.Error()), "session", "not initialized"))
}

// follow reads events up to the reply. A legacy server may cut the stream, and expect us to ask for the rest.
// The request itself is never sent again, since the tool may have run.
func (t *mcpHTTP) follow(ctx context.Context, hangUp func(), response *http.Response, request mcpMessage, header http.Header) (err error) {
	version, lastID, pause := header.Get("Mcp-Protocol-Version"), "", time.Second
	for {
		for event, err := range readSSE(bufio.NewReader(response.Body)) {
			if errors.Is(err, errTooLong) {
				return err
			}
			if ms, err := strconv.ParseUint(event.Retry, 10, 31); err == nil {
				pause = time.Duration(max(ms, 10)) * time.Millisecond
			}
			lastID = cmp.Or(event.ID, lastID)
			if reply := t.client.receive(event.Data); reply != nil {
				t.client.tell(*reply, mcpHeader(version))
			}
			if !t.client.awaits(request.ID) { // reading to the end keeps the connection for the next call
				defer time.AfterFunc(50*time.Millisecond, hangUp).Stop()
				io.Copy(io.Discard, response.Body)
				return nil
			}
		}
		if response.Body.Close(); lastID == "" || version == mcpModern || !sleep(ctx, pause) {
			return errMCPCut
		}
		header := mcpHeader(version)
		header.Set("Last-Event-Id", lastID)
		if response, err = t.fetch(ctx, http.MethodGet, nil, header); err != nil {
			return fmt.Errorf("%w: %v", errMCPCut, err)
		}
	}
}

func (t *mcpHTTP) close() {
	ctx, cancel := context.WithTimeout(context.Background(), mcpCourtesy)
	defer cancel()
	if t.session.Load() != nil {
		if response, err := t.fetch(ctx, http.MethodDelete, nil, mcpHeader(t.client.version)); err == nil {
			response.Body.Close()
		}
	}
	t.client.server.web.CloseIdleConnections()
}

type mcpSSE struct {
	client   *mcpClient
	endpoint string
}

func mcpOpenSSE(ctx context.Context, c *mcpClient) (mcpTransport, error) {
	t, ready := &mcpSSE{client: c}, make(chan struct{})
	go func() { c.end(t.listen(ready)) }()
	select {
	case <-ready:
		return t, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-c.ctx.Done():
		return nil, context.Cause(c.ctx)
	}
}

func (t *mcpSSE) listen(ready chan<- struct{}) error {
	server := t.client.server
	response, err := server.fetch(t.client.ctx, http.MethodGet, server.URL, nil, nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	for event, err := range readSSE(bufio.NewReader(response.Body)) {
		switch {
		case err != nil:
			return fmt.Errorf("%w: %v", errMCPCut, err)
		case t.endpoint != "":
			if reply := t.client.receive(event.Data); reply != nil {
				t.send(t.client.ctx, *reply, nil)
			}
		case event.Name == "endpoint":
			endpoint, err := response.Request.URL.Parse(string(event.Data))
			if err != nil || !sameOrigin(endpoint, response.Request.URL) {
				return errors.New("it asks for messages at another host, which is not sent the credentials or anything else")
			}
			t.endpoint = endpoint.String()
			close(ready)
		}
	}
	return errMCPCut
}

func (t *mcpSSE) send(ctx context.Context, message mcpMessage, header http.Header) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	defer context.AfterFunc(t.client.ctx, hangUp)()
	response, err := t.client.server.fetch(ctx, http.MethodPost, t.endpoint, message.line(), header)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, io.LimitReader(response.Body, 4<<10)) // keeps the connection
	return err
}

func (t *mcpSSE) close() { t.client.server.web.CloseIdleConnections() }
