// What MCP's client and server share: JSON-RPC messages, protocol versions and the content of results.

package main

import (
	"encoding/json"
	"fmt"
)

// The modern protocol is stateless: each request carries its version in _meta.
// The legacy ones agree on a version once, in an initialize request.
const (
	mcpModern = "2026-07-28"
	mcpLegacy = "2025-11-25"

	mcpMetaVersion      = "io.modelcontextprotocol/protocolVersion"
	mcpMetaCapabilities = "io.modelcontextprotocol/clientCapabilities"
	mcpMetaClient       = "io.modelcontextprotocol/clientInfo"
	mcpMetaServer       = "io.modelcontextprotocol/serverInfo"
)

const (
	mcpCodeParse   = -32700
	mcpCodeRequest = -32600
	mcpCodeMethod  = -32601
	mcpCodeParams  = -32602
	mcpCodeVersion = -32022
)

type mcpObject = map[string]any

func mcpIdentity() mcpObject { return mcpObject{"name": "satchel", "version": version()} }

// An mcpMessage with a Method is a request, or without an ID a notification. Any other is a reply.
type mcpMessage struct {
	ID     json.RawMessage `json:"id,omitempty"`
	Method string          `json:"method,omitempty"`
	Params json.RawMessage `json:"params,omitempty"`
	Result json.RawMessage `json:"result,omitempty"`
	Error  *mcpError       `json:"error,omitempty"`
}

func (m mcpMessage) line() []byte {
	return append(encodeJSON(struct {
		JSONRPC string `json:"jsonrpc"`
		mcpMessage
	}{"2.0", m}), '\n')
}

type mcpError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Data    any    `json:"data,omitempty"`
}

func (e *mcpError) Error() string {
	return fmt.Sprintf("%s (error %d)", oneLine(e.Message, 2000), e.Code)
}

func mcpUnknownMethod(method string) *mcpError {
	return &mcpError{Code: mcpCodeMethod, Message: "satchel does not offer " + oneLine(method, 80)}
}

// An mcpContent is one part of a tool's result, or the resource inside one.
type mcpContent struct {
	Type     string      `json:"type"`
	Text     string      `json:"text"`
	MimeType string      `json:"mimeType"`
	Data     string      `json:"data"`
	Blob     string      `json:"blob"`
	URI      string      `json:"uri"`
	Name     string      `json:"name"`
	Resource *mcpContent `json:"resource"`
}
