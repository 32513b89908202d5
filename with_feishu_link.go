// The long connection, over which Feishu sends messages and clicks: finding it, keeping it alive, and coming back.

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

type feishuLink struct {
	api  *feishuAPI
	warn func(error)
	// ready is called before each connection. handle returns what a click is answered with; its error has the event sent again.
	ready  func(context.Context) error
	handle func(payload []byte) (feishuObject, error)

	timing feishuTiming
}

// feishuTiming is set by the server, in seconds.
type feishuTiming struct{ PingInterval, ReconnectInterval, ReconnectNonce float64 }

// update keeps the old interval where the new one is missing or zero, which would mean a flood.
func (t *feishuTiming) update(config []byte) {
	old := *t
	if json.Unmarshal(config, t); t.PingInterval <= 0 {
		t.PingInterval = old.PingInterval
	}
	if t.ReconnectInterval <= 0 {
		t.ReconnectInterval = old.ReconnectInterval
	}
}

// run stays connected until ctx ends. It gives up only if Feishu refuses the app before it was ever connected:
// later, a daemon that ended would take its other channels with it.
func (l *feishuLink) run(ctx context.Context) error {
	l.timing = feishuTiming{PingInterval: 120, ReconnectInterval: 120, ReconnectNonce: 30}
	for worked, backoff := false, time.Second; ; {
		socket, service, err := l.connect(ctx)
		wait := min(backoff, seconds(l.timing.ReconnectInterval))
		if backoff = 2 * wait; err == nil {
			err = l.listen(ctx, socket, service)
			worked, backoff, wait = true, time.Second, min(wait, time.Second)+seconds(rand.Float64()*l.timing.ReconnectNonce)
		}
		if ctx.Err() != nil {
			return nil
		} else if !worked && feishuHopeless(err) {
			return err
		}
		l.warn(err)
		sleep(ctx, wait)
	}
}

func feishuHopeless(err error) bool {
	if refusal := (websocketRefusal{}); errors.As(err, &refusal) {
		return refusal.Header.Get("Handshake-Status") == "403" || refusal.Header.Get("Handshake-Autherrcode") == strconv.Itoa(feishuConnectionLimit)
	}
	_, passing := feishuPassing(err)
	return !passing
}

// connect asks for an address each time, since one is good for a single connection.
func (l *feishuLink) connect(ctx context.Context) (socket *websocket, service uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := l.ready(ctx); err != nil {
		return nil, 0, err
	}
	reply, err := l.api.request(ctx, http.MethodPost, "/callback/ws/endpoint", "", feishuObject{"AppID": l.api.AppID, "AppSecret": l.api.AppSecret})
	if feishuRefused(err, feishuNotHere) {
		return nil, 0, fmt.Errorf("%w; feishu.base_url is https://open.feishu.cn for Feishu, and https://open.larksuite.com for Lark", err)
	} else if err != nil {
		return nil, 0, err
	}
	l.timing.update(reply.Data.ClientConfig)
	if address, err := url.Parse(reply.Data.URL); err == nil {
		service, _ = strconv.ParseUint(address.Query().Get("service_id"), 10, 31)
	}
	socket, err = dialWebsocket(ctx, l.api.client.Transport, reply.Data.URL)
	if refusal := (websocketRefusal{}); errors.As(err, &refusal) {
		err = fmt.Errorf("%w %s", err, refusal.Header.Get("Handshake-Msg"))
	}
	return socket, service, err
}

// listen handles frames, one at a time, until the connection fails.
func (l *feishuLink) listen(ctx context.Context, socket *websocket, service uint64) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	context.AfterFunc(ctx, func() { socket.Close() })
	pings := time.NewTicker(seconds(l.timing.PingInterval))
	defer pings.Stop()
	go func() {
		for ctx.Err() == nil && socket.write(websocketBinary, feishuPing(service).encode()) == nil {
			select {
			case <-pings.C:
			case <-ctx.Done():
			}
		}
	}()
	for pieces := (feishuPieces{}); ctx.Err() == nil; {
		// Writes succeed long after the other end has gone, so only what arrives shows that it is there.
		interval := l.timing.PingInterval
		silence := time.AfterFunc(seconds(2*interval+min(5, 10*interval)), func() { cancel(errors.New("no answer to pings")) })
		if err := l.receive(socket, pieces); err != nil {
			cancel(err)
		}
		if silence.Stop(); l.timing.PingInterval != interval {
			pings.Reset(seconds(l.timing.PingInterval))
		}
	}
	return fmt.Errorf("the long connection ended: %w", context.Cause(ctx))
}

func (l *feishuLink) receive(socket *websocket, pieces feishuPieces) error {
	kind, message, err := socket.read()
	if err != nil || kind != websocketBinary {
		return err
	}
	frame, err := decodeFeishuFrame(message)
	if err != nil {
		return err
	}
	switch frame.header("type") {
	case "pong":
		l.timing.update(frame.data(feishuPayload))
	case "event":
		if payload := pieces.join(frame); payload != nil {
			return socket.write(websocketBinary, l.acknowledge(frame, payload).encode())
		}
	}
	return nil
}

func (l *feishuLink) acknowledge(frame feishuFrame, payload []byte) feishuFrame {
	began, ack := time.Now(), feishuObject{"code": http.StatusOK}
	if answer, err := l.handle(payload); err != nil {
		l.warn(err)
		ack["code"] = http.StatusInternalServerError
	} else if answer != nil {
		ack["data"] = encodeJSON(answer) // as bytes, it goes in base64
	}
	return frame.withHeader("biz_rt", fmt.Sprint(time.Since(began).Milliseconds())).withPayload(encodeJSON(ack))
}
