// A WebSocket client (RFC 6455) without extensions. net/http does the dialling, TLS and proxies.

package main

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/sha1"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
)

// The opcodes of frames, and the flags of their first two bytes.
const (
	websocketMore, websocketText, websocketBinary = 0, 1, 2
	websocketClose, websocketPing, websocketPong  = 8, 9, 10
	websocketFinal, websocketMasked               = 0x80, 0x80

	websocketMaxBytes = 4 << 20
)

// A websocket has one reader, and any number of writers. Close interrupts them all.
type websocket struct {
	io.Closer
	in      *bufio.Reader
	out     io.Writer
	writing sync.Mutex
}

// A websocketRefusal is an answer other than the upgrade.
type websocketRefusal struct{ *http.Response }

func (r websocketRefusal) Error() string { return "the WebSocket was refused with HTTP " + r.Status }

// dialWebsocket connects to a ws:// or wss:// address. Its errors leave out the address, which may hold a ticket.
func dialWebsocket(ctx context.Context, transport http.RoundTripper, address string) (*websocket, error) {
	target, err := url.Parse(address)
	if err != nil || target.Scheme != "ws" && target.Scheme != "wss" {
		return nil, errors.New("the address is not a ws:// or wss:// URL")
	}
	target.Scheme = strings.Replace(target.Scheme, "ws", "http", 1)
	key := base64.StdEncoding.EncodeToString([]byte(rand.Text()[:16]))
	request := &http.Request{Method: http.MethodGet, URL: target, Header: http.Header{
		"Connection": {"Upgrade"}, "Upgrade": {"websocket"}, "Sec-WebSocket-Version": {"13"}, "Sec-WebSocket-Key": {key},
	}}
	response, err := transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		return nil, err
	}
	conn, upgraded := response.Body.(io.ReadWriteCloser)
	if !upgraded || response.Header.Get("Sec-WebSocket-Accept") != websocketAccept(key) {
		response.Body.Close()
		return nil, websocketRefusal{response}
	}
	return &websocket{Closer: conn, in: bufio.NewReader(conn), out: conn}, nil
}

func websocketAccept(key string) string {
	sum := sha1.Sum([]byte(key + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"))
	return base64.StdEncoding.EncodeToString(sum[:])
}

// read returns the next whole message. It answers pings, and a close, which is io.EOF.
func (w *websocket) read() (kind byte, message []byte, err error) {
	for err == nil {
		head, payload, failed := w.readFrame(websocketMaxBytes - len(message))
		switch opcode := head &^ websocketFinal; {
		case failed != nil:
			err = failed
		case head == websocketFinal|websocketClose:
			w.write(websocketClose, payload[:min(len(payload), 2)])
			err = io.EOF
		case head == websocketFinal|websocketPing:
			err = w.write(websocketPong, payload)
		case head == websocketFinal|websocketPong:
		case opcode > websocketBinary || (opcode == websocketMore) != (kind != 0):
			err = fmt.Errorf("an unexpected WebSocket frame (%#x)", head)
		default:
			if kind, message = kind|opcode, append(message, payload...); head&websocketFinal != 0 {
				return kind, message, nil
			}
		}
	}
	return 0, nil, err
}

// readFrame returns a frame's first byte and its payload, which may have room bytes.
func (w *websocket) readFrame(room int) (head byte, payload []byte, err error) {
	var start [2]byte
	if _, err := io.ReadFull(w.in, start[:]); err != nil {
		return 0, nil, err
	}
	var long [8]byte
	switch size := start[1]; {
	case size&websocketMasked != 0:
		err = errors.New("the server masked a WebSocket frame")
	case size == 126:
		_, err = io.ReadFull(w.in, long[6:])
	case size == 127:
		_, err = io.ReadFull(w.in, long[:])
	default:
		long[7] = size
	}
	if start[0]&websocketClose != 0 { // a control frame
		room = 125
	}
	size := binary.BigEndian.Uint64(long[:])
	if err != nil {
		return 0, nil, err
	} else if size > uint64(room) {
		return 0, nil, fmt.Errorf("a WebSocket message is %w", errTooLong)
	}
	payload = make([]byte, size)
	_, err = io.ReadFull(w.in, payload)
	return start[0], payload, err
}

// write sends a message as one frame.
func (w *websocket) write(opcode byte, payload []byte) error {
	frame := []byte{websocketFinal | opcode}
	switch size := len(payload); {
	case size < 126:
		frame = append(frame, websocketMasked|byte(size))
	case size < 1<<16:
		frame = binary.BigEndian.AppendUint16(append(frame, websocketMasked|126), uint16(size))
	default:
		frame = binary.BigEndian.AppendUint64(append(frame, websocketMasked|127), uint64(size))
	}
	var mask [4]byte
	rand.Read(mask[:])
	frame = append(frame, mask[:]...)
	for i, b := range payload {
		frame = append(frame, b^mask[i%4])
	}
	w.writing.Lock()
	defer w.writing.Unlock()
	_, err := w.out.Write(frame)
	return err
}
