// A response being read, and the explanation of whatever goes wrong with it.

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// A Response is the body of a request that succeeded so far. It gives up on a server that falls silent.
type Response struct {
	*bufio.Reader
	BeforeRead func() // if set, it is called whenever the buffer is used up

	endpoint *Endpoint
	http     *http.Response
	ctx      context.Context
	cancel   context.CancelCauseFunc
	patience time.Duration
	watchdog *time.Timer
}

var errSilent = errors.New("the server fell silent")

func newResponse(ctx context.Context, endpoint *Endpoint, patience time.Duration) *Response {
	r := &Response{endpoint: endpoint, patience: patience}
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	r.watchdog = time.AfterFunc(patience, func() { r.cancel(errSilent) })
	return r
}

func (r *Response) open(request *http.Request) (err error) {
	if r.http, err = r.endpoint.Client.Do(request); err != nil {
		return err
	}
	r.endpoint.reached.Store(true)
	r.Reader = bufio.NewReader(readerFunc(r.fill))
	if r.http.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(io.LimitReader(r, 64<<10))
		return r.Refusal(body)
	}
	if r.firstByte() == '<' {
		return r.explain(&LLMError{Cause: CauseAddress, Message: "a web page came back"})
	}
	return nil
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (r *Response) fill(p []byte) (int, error) {
	if r.BeforeRead != nil {
		r.BeforeRead()
	}
	r.watchdog.Reset(r.patience)
	return r.http.Body.Read(p)
}

// firstByte skips the blank lines that some servers send as keep-alives, and a BOM.
func (r *Response) firstByte() byte {
	for {
		b, err := r.ReadByte()
		if err != nil || strings.IndexByte(" \t\r\n\ufeff", b) < 0 {
			if err == nil {
				r.UnreadByte()
			}
			return b
		}
	}
}

// IsJSON tells a whole body from a stream by looking, since servers ignore "stream" and mislabel both.
func (r *Response) IsJSON() bool { return r.firstByte() == '{' || r.firstByte() == '[' }

// ExpectEnd says that the reply is whole, so that a server that never closes costs only a moment.
func (r *Response) ExpectEnd() { r.patience = 2 * time.Second }

// Drain reads to the end of a finished stream, which lets the connection be used again.
func (r *Response) Drain() {
	r.patience = 50 * time.Millisecond
	r.Discard(64 << 10)
}

// Close ends the request.
func (r *Response) Close() {
	r.watchdog.Stop()
	if r.http != nil {
		r.http.Body.Close()
	}
	r.cancel(nil)
}

// Refusal classifies an error that the server sent, as a body or in the middle of a stream.
func (r *Response) Refusal(body []byte) *LLMError {
	return r.explain(classify(r.http.StatusCode, r.http.Header, r.endpoint.Secrets.Redact(string(bytes.TrimSpace(body)))))
}

// Failure classifies any error met while connecting or reading. A cancelled request is not a failure.
func (r *Response) Failure(err error) error {
	if wrapped := new(url.Error); errors.As(err, &wrapped) {
		err = wrapped.Err // its text would repeat the URL, query and all
	}
	e, op := &LLMError{Cause: CauseBusy, Message: r.endpoint.Secrets.Redact(err.Error())}, new(net.OpError)
	switch cause := context.Cause(r.ctx); {
	case errors.As(err, new(*LLMError)):
		return err
	case cause == errSilent:
		e.Message = fmt.Sprintf("nothing came for %s (llm.silence_seconds)", r.patience)
	case cause != nil:
		return r.ctx.Err()
	case errors.Is(err, errTooLong):
		e.Cause = CauseRequest
	case errors.As(err, new(*tls.CertificateVerificationError)):
		e.Cause, e.Message = CauseAddress, e.Message+"; for a private CA set llm.ca_file"
	case errors.As(err, &op) && op.Op == "remote error":
		e.Cause, e.Message = CauseAddress, e.Message+"; the server may need llm.client_cert and llm.client_key"
	case errors.As(err, &op) && (op.Op == "dial" || op.Op == "proxyconnect") && !r.endpoint.reached.Load():
		// A server that has answered before may be restarting. One that never has is not worth waiting for.
		e.Cause, e.Message = CauseAddress, "cannot connect ("+e.Message+"); is the server running?"
	case errors.Is(err, http.ErrSchemeMismatch), strings.Contains(e.Message, "invalid header"):
		e.Cause = CauseAddress
	case r.http != nil:
		e.Message = "the reply broke off: " + e.Message
	}
	return r.explain(e)
}

// explain says where the error came from and adds the fix.
func (r *Response) explain(e *LLMError) *LLMError {
	e.Message = r.endpoint.Address() + ": " + e.Message
	switch e.Cause {
	case CauseKey:
		e.Message += "\n" + cmp.Or(r.endpoint.KeyNote, "No key was sent: give one with --key or LLM_API_KEY.")
	case CauseAddress:
		e.Message += "\nCheck --url or llm.base_url: it is the server's API address, which usually ends in /v1."
	case CauseImages:
		e.Message += fmt.Sprintf("\nThe model %q cannot see pictures: choose one with vision.", r.endpoint.Model)
	}
	return e
}
