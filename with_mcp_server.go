// `satchel mcp`: the agent, its memory and its confined runner as the tools of an MCP server, over stdio.

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"sync"
	"time"
)

// mcpDrainWait lets quick calls finish after the input ends, as when requests are piped in.
const mcpDrainWait = 5 * time.Second

var mcpVersions = []string{mcpModern, mcpLegacy, "2025-06-18", "2025-03-26", "2024-11-05"}

// An mcpService answers one client. Calls of tools run side by side.
type mcpService struct {
	offer   *mcpOffer
	calls   sync.WaitGroup
	cancels sync.Map // from a call's id to its context.CancelFunc

	writing sync.Mutex
	out     io.Writer
}

// mcpParams has the parameters of every method that is served.
type mcpParams struct {
	Meta            map[string]json.RawMessage `json:"_meta"`
	ProtocolVersion string                     `json:"protocolVersion"`
	RequestID       json.RawMessage            `json:"requestId"`
	Cursor          string                     `json:"cursor"`
	Name            string                     `json:"name"`
	Arguments       json.RawMessage            `json:"arguments"`
}

func (p mcpParams) modern() bool { return p.Meta[mcpMetaVersion] != nil }

func mcpServe(ctx context.Context, in *Invocation) error {
	a, err := in.NewAgent()
	if err != nil {
		return err
	}
	defer a.Close()
	service := &mcpService{offer: mcpNewOffer(a), out: in.Stdout}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer service.calls.Wait()
	lines, ended := mcpReadLines(in.Stdin)
	for {
		select {
		case line := <-lines:
			service.receive(ctx, line)
		case <-ctx.Done(): // a signal is one of the ordinary ways for a client to end its server
			return nil
		case err := <-ended:
			if time.AfterFunc(mcpDrainWait, stop); err == io.EOF {
				return nil
			}
			return err
		}
	}
}

// mcpReadLines reads in the background, since a read of stdin cannot be interrupted.
func mcpReadLines(stdin io.Reader) (<-chan []byte, <-chan error) {
	lines, ended := make(chan []byte), make(chan error, 1)
	go func() {
		for r := bufio.NewReaderSize(stdin, 64<<10); ; {
			line, err := readLine(r)
			if err != nil {
				ended <- err
				return
			}
			lines <- bytes.Clone(line)
		}
	}()
	return lines, ended
}

func (v *mcpService) receive(ctx context.Context, line []byte) {
	var request mcpMessage
	switch line = bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff"))); {
	case len(line) == 0:
	case json.Unmarshal(line, &request) == nil && request.Method != "":
		v.handle(ctx, request)
	case !json.Valid(line):
		v.write(mcpMessage{ID: json.RawMessage("null"), Error: &mcpError{Code: mcpCodeParse, Message: "each line must be one JSON value, in UTF-8"}})
	case request.Result == nil && request.Error == nil: // a stray reply gets none
		v.write(mcpMessage{ID: encodeJSON(request.ID), Error: &mcpError{Code: mcpCodeRequest, Message: "a request is one object with a method"}})
	}
}

func (v *mcpService) write(message mcpMessage) {
	line := message.line()
	v.writing.Lock()
	defer v.writing.Unlock()
	v.out.Write(line)
}

func (v *mcpService) handle(ctx context.Context, request mcpMessage) {
	params, err := mcpReadParams(request)
	switch {
	case request.ID == nil:
		if cancel, found := v.cancels.Load(string(params.RequestID)); found && request.Method == "notifications/cancelled" {
			cancel.(context.CancelFunc)()
		}
	case err != nil:
		v.reply(request, params, nil, err)
	case request.Method == "tools/call":
		ctx, cancel := context.WithCancel(ctx)
		v.cancels.Store(string(request.ID), cancel)
		v.calls.Go(func() {
			defer cancel()
			result, err := v.call(ctx, params)
			if v.cancels.Delete(string(request.ID)); ctx.Err() == nil {
				v.reply(request, params, result, err)
			}
		})
	default:
		result, err := v.answer(request.Method, params)
		v.reply(request, params, result, err)
	}
}

func mcpReadParams(request mcpMessage) (params mcpParams, refusal *mcpError) {
	if request.Params != nil {
		if err := json.Unmarshal(request.Params, &params); err != nil {
			return params, &mcpError{Code: mcpCodeParams, Message: err.Error()}
		}
	}
	var version string
	switch err := json.Unmarshal(params.Meta[mcpMetaVersion], &version); {
	case !params.modern() && request.Method != "server/discover":
	case err == nil && !slices.Contains(mcpVersions, version):
		refusal = &mcpError{Code: mcpCodeVersion, Message: "unsupported protocol version", Data: mcpObject{"supported": mcpVersions, "requested": version}}
	case err != nil || params.Meta[mcpMetaCapabilities] == nil:
		refusal = &mcpError{Code: mcpCodeParams, Message: "_meta needs " + mcpMetaVersion + " and " + mcpMetaCapabilities}
	}
	return params, refusal
}

func (v *mcpService) reply(request mcpMessage, params mcpParams, result mcpObject, refusal *mcpError) {
	if refusal != nil {
		v.write(mcpMessage{ID: request.ID, Error: refusal})
		return
	}
	if params.modern() {
		result["resultType"], result["_meta"] = "complete", mcpObject{mcpMetaServer: mcpIdentity()}
		if request.Method != "tools/call" {
			result["ttlMs"], result["cacheScope"] = 0, "private"
		}
	}
	v.write(mcpMessage{ID: request.ID, Result: encodeJSON(result)})
}

// answer serves the methods that take no time.
func (v *mcpService) answer(method string, params mcpParams) (mcpObject, *mcpError) {
	capabilities := mcpObject{"tools": mcpObject{}}
	switch {
	case method == "server/discover":
		return mcpObject{"supportedVersions": mcpVersions, "capabilities": capabilities}, nil
	case method == "initialize" && !params.modern():
		version := mcpVersions[max(slices.Index(mcpVersions, params.ProtocolVersion), 1)]
		return mcpObject{"protocolVersion": version, "capabilities": capabilities, "serverInfo": mcpIdentity()}, nil
	case method == "ping" && !params.modern():
		return mcpObject{}, nil
	case method == "tools/list" && params.Cursor != "":
		return nil, &mcpError{Code: mcpCodeParams, Message: "unknown cursor: the list has one page"}
	case method == "tools/list":
		return mcpObject{"tools": v.offer.list()}, nil
	}
	return nil, mcpUnknownMethod(method)
}

func (v *mcpService) call(ctx context.Context, params mcpParams) (mcpObject, *mcpError) {
	result, err := v.offer.call(ctx, newToolCall("", params.Name, string(params.Arguments)), v.progress(params.Meta["progressToken"]))
	if refusal := new(mcpError); errors.As(err, &refusal) {
		return nil, refusal
	} else if err != nil {
		result = Result{Text: v.offer.agent.Secrets.Redact(err.Error()), Failed: true}
	}
	return mcpObject{"content": []any{mcpObject{"type": "text", "text": result.Text}}, "isError": result.Failed}, nil
}

// progress reports a turn's steps, which keeps a client from giving up on a slow model.
func (v *mcpService) progress(token json.RawMessage) func(Event) {
	var mu sync.Mutex
	var count int
	var last time.Time
	return func(e Event) {
		mu.Lock()
		defer mu.Unlock()
		if token == nil || e.Type != EventActions && time.Since(last) < time.Second {
			return
		}
		doing := ""
		for _, action := range e.Data.Actions {
			doing = action.ToolName
		}
		count, last = count+1, time.Now()
		params := mcpObject{"progressToken": token, "progress": count, "message": cmp.Or(doing, "thinking")}
		v.write(mcpMessage{Method: "notifications/progress", Params: encodeJSON(params)})
	}
}
