// A connection to an MCP server: agreeing on a version, and matching replies to requests.

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

const (
	mcpProbeWait = 2 * time.Second // some legacy servers never answer a method that they do not know
	mcpCourtesy  = 2 * time.Second // for messages that nobody waits on
)

// An mcpTransport carries messages out. What comes back, it hands to mcpClient.receive.
type mcpTransport interface {
	// send may return before the reply has come. Only HTTP has a use for the header.
	send(ctx context.Context, message mcpMessage, header http.Header) error
	close()
}

// An mcpClient is safe for concurrent use once it is dialled.
type mcpClient struct {
	server    *mcpServer
	transport mcpTransport
	version   string

	ctx     context.Context // ends with the connection, and its cause says why
	end     context.CancelCauseFunc
	lastID  atomic.Int64
	waiting sync.Map // from a request's id to the chan mcpMessage for its reply
}

// dial tries the modern protocol, then the legacy one, then whatever old servers of that kind need.
func (m *mcpServer) dial(ctx context.Context) (*mcpClient, error) {
	if m.Command != "" {
		client, err := m.open(ctx, mcpOpenStdio, (*mcpClient).negotiate)
		if errors.Is(err, errMCPExited) { // some do, on hearing anything before initialize
			return m.open(ctx, mcpOpenStdio, (*mcpClient).initialize)
		}
		return client, err
	}
	if m.Type == "sse" {
		return m.open(ctx, mcpOpenSSE, (*mcpClient).initialize)
	}
	client, err := m.open(ctx, mcpOpenHTTP, (*mcpClient).negotiate)
	if refusal := new(mcpRefusal); errors.As(err, &refusal) && slices.Contains([]int{400, 404, 405}, refusal.status) {
		if client, err := m.open(ctx, mcpOpenSSE, (*mcpClient).initialize); err == nil {
			return client, nil
		}
	}
	return client, err
}

func (m *mcpServer) open(ctx context.Context, transport func(context.Context, *mcpClient) (mcpTransport, error), greet func(*mcpClient, context.Context) error) (c *mcpClient, err error) {
	c = &mcpClient{server: m}
	c.ctx, c.end = context.WithCancelCause(m.ctx)
	if c.transport, err = transport(ctx, c); err != nil {
		c.end(err)
		return nil, err
	}
	if err := greet(c, ctx); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *mcpClient) close() {
	c.end(errors.New("the connection was closed"))
	c.transport.close()
}

func (c *mcpClient) negotiate(ctx context.Context) error {
	probe, stop := context.WithCancel(ctx)
	defer stop()
	var modern atomic.Bool
	go func() {
		modern.Store(c.discover(probe))
		stop()
	}()
	if sleep(probe, mcpProbeWait); !modern.Load() {
		err := c.initialize(ctx)
		if err == nil {
			return nil
		}
		// A modern server that was slow to start answers the probe late, and then refuses initialize.
		if sleep(probe, mcpProbeWait); !modern.Load() {
			return err
		}
	}
	c.version = mcpModern
	return nil
}

// discover reports whether the server speaks the modern protocol. Legacy ones fail it in every possible way.
func (c *mcpClient) discover(ctx context.Context) bool {
	var result struct{ SupportedVersions []string }
	err := c.request(ctx, mcpModern, "server/discover", nil, nil, &result)
	if refusal := new(mcpError); errors.As(err, &refusal) && refusal.Code == mcpCodeVersion {
		if data, _ := refusal.Data.(mcpObject); slices.Contains(Schema(data).list("supported"), any(mcpModern)) {
			c.request(ctx, mcpModern, "server/discover", nil, nil, &result)
		}
	}
	return slices.Contains(result.SupportedVersions, mcpModern)
}

func (c *mcpClient) initialize(ctx context.Context) error {
	var result struct{ ProtocolVersion string }
	params := mcpObject{"protocolVersion": mcpLegacy, "capabilities": mcpObject{}, "clientInfo": mcpIdentity()}
	if err := c.request(ctx, "", "initialize", params, nil, &result); err != nil {
		return err
	}
	c.version = result.ProtocolVersion
	return c.transport.send(ctx, mcpMessage{Method: "notifications/initialized"}, mcpHeader(c.version))
}

// request sends a request in the given version of the protocol, and decodes the reply into result.
func (c *mcpClient) request(ctx context.Context, version, method string, params mcpObject, modernHeader http.Header, result any) error {
	header, all := mcpHeader(version), mcpObject{}
	if maps.Copy(all, params); version == mcpModern {
		all["_meta"] = mcpObject{mcpMetaVersion: version, mcpMetaCapabilities: mcpObject{}, mcpMetaClient: mcpIdentity()}
		header.Set("Mcp-Method", method)
		maps.Copy(header, modernHeader)
	}
	id := strconv.FormatInt(c.lastID.Add(1), 10)
	reply, err := c.exchange(ctx, mcpMessage{ID: json.RawMessage(id), Method: method, Params: encodeJSON(all)}, header)
	if err != nil {
		// Over modern HTTP, hanging up has said it already.
		if ctx.Err() != nil && method == "tools/call" && (version != mcpModern || c.server.Command != "") {
			c.tell(mcpMessage{Method: "notifications/cancelled", Params: encodeJSON(mcpObject{"requestId": json.RawMessage(id)})}, header)
		}
		return err
	} else if reply.Error != nil {
		return reply.Error
	} else if err := decodeJSON(string(reply.Result), result); err != nil {
		return fmt.Errorf("its answer to %s is malformed: %w", method, err)
	}
	return nil
}

func (c *mcpClient) exchange(ctx context.Context, request mcpMessage, header http.Header) (mcpMessage, error) {
	replies := make(chan mcpMessage, 1)
	c.waiting.Store(string(request.ID), replies)
	defer c.waiting.Delete(string(request.ID))
	err := c.transport.send(ctx, request, header)
	if err == nil {
		select {
		case reply := <-replies:
			return reply, nil
		case <-ctx.Done():
			err = ctx.Err()
		case <-c.ctx.Done():
			err = context.Cause(c.ctx)
		}
	}
	if len(replies) > 0 { // a server may answer and hang up in one breath
		return <-replies, nil
	}
	return mcpMessage{}, err
}

func (c *mcpClient) awaits(id json.RawMessage) bool {
	_, waiting := c.waiting.Load(string(id))
	return waiting
}

// tell sends a message that has no reply, and does not mind if that fails.
func (c *mcpClient) tell(message mcpMessage, header http.Header) {
	ctx, cancel := context.WithTimeout(c.ctx, mcpCourtesy)
	defer cancel()
	c.transport.send(ctx, message, header)
}

// receive takes one message, and returns the reply if it needs one. It skips log lines, which many servers mix in.
func (c *mcpClient) receive(data []byte) (reply *mcpMessage) {
	var message mcpMessage
	switch err := json.Unmarshal(data, &message); {
	case err != nil:
	case message.Method == "" && (message.Result != nil || message.Error != nil):
		if replies, found := c.waiting.LoadAndDelete(string(message.ID)); found {
			replies.(chan mcpMessage) <- message
		}
	case message.Method == "notifications/tools/list_changed":
		c.server.toolsChanged()
	case message.Method == "ping" && message.ID != nil:
		return &mcpMessage{ID: message.ID, Result: json.RawMessage("{}")}
	case message.Method != "" && message.ID != nil:
		return &mcpMessage{ID: message.ID, Error: mcpUnknownMethod(message.Method)}
	}
	return nil
}

func mcpHeader(version string) http.Header {
	header := http.Header{}
	if version != "" {
		header.Set("Mcp-Protocol-Version", version)
	}
	return header
}
