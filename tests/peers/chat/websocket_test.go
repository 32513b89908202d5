package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	peer "github.com/coder/websocket"
)

var errTooLong = errors.New("larger than the limit") // the linked files take it from the core

// echo sends each message back in fragments, after a ping that must be answered. The text "bye" closes.
func echo(ctx context.Context, conn *peer.Conn) error {
	conn.SetReadLimit(-1)
	for {
		kind, message, err := conn.Read(ctx)
		if err != nil {
			return err
		} else if string(message) == "bye" {
			return conn.Close(peer.StatusNormalClosure, "bye")
		}
		go func() {
			if conn.Ping(ctx) != nil {
				return
			}
			w, _ := conn.Writer(ctx, kind)
			for piece := range slices.Chunk(message, 70_000) {
				w.Write(piece)
			}
			w.Close()
		}()
	}
}

func TestWebsocketWithCoder(t *testing.T) {
	for _, secure := range []bool{false, true} {
		ended := make(chan error, 1)
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			conn, err := peer.Accept(w, r, nil)
			if err == nil {
				err = echo(t.Context(), conn)
			}
			ended <- err
		}))
		if server.EnableHTTP2 = secure; secure { // the upgrade must still go over HTTP/1.1
			server.StartTLS()
		} else {
			server.Start()
		}
		defer server.Close()
		socket, err := dialWebsocket(t.Context(), server.Client().Transport, strings.Replace(server.URL, "http", "ws", 1))
		if err != nil {
			t.Fatal(err)
		}
		for _, size := range []int{0, 1, 125, 126, 127, 65535, 65536, websocketMaxBytes} {
			sent := make([]byte, size)
			rand.Read(sent)
			socket.write(websocketBinary, sent)
			if kind, got, err := socket.read(); err != nil || kind != websocketBinary || !bytes.Equal(got, sent) {
				t.Fatalf("%d bytes came back as %d of kind %d: %v", size, len(got), kind, err)
			}
		}
		socket.write(websocketText, []byte("bye"))
		_, _, err = socket.read()
		if socket.Close(); err != io.EOF {
			t.Errorf("the close came as %v", err)
		}
		if err := <-ended; err != nil {
			t.Errorf("the closing handshake failed: %v", err)
		}
	}
}
