// What every handler shares: reading a body, and turning values and errors into responses.

package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"strings"
	"time"
)

type httpError struct {
	error
	status int
}

func httpErrorf(status int, format string, args ...any) error {
	return httpError{fmt.Errorf(format, args...), status}
}

func httpStatus(err error) int {
	var known httpError
	switch {
	case errors.As(err, &known):
		return known.status
	case errors.Is(err, errServeBusy):
		return http.StatusTooManyRequests
	case errors.Is(err, errServeStopping):
		return http.StatusServiceUnavailable
	case errors.Is(err, errTooLong), errors.As(err, new(*http.MaxBytesError)):
		return http.StatusRequestEntityTooLarge
	case errors.Is(err, fs.ErrNotExist):
		return http.StatusNotFound
	case errors.Is(err, errLocked), errors.Is(err, errServeNotOpen):
		return http.StatusConflict
	case errors.As(err, new(UsageError)):
		return http.StatusBadRequest
	}
	return http.StatusInternalServerError
}

// fail answers in the shape that OpenAI's clients understand, so that one shape serves every route.
func (h *httpServer) fail(w http.ResponseWriter, err error) {
	status, message := httpStatus(err), h.Secrets.Redact(err.Error())
	if tooLarge := new(http.MaxBytesError); errors.As(err, &tooLarge) {
		message = fmt.Sprintf("the body is larger than %s (http.max_body_mb)", byteCount(tooLarge.Limit))
	} else if status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	kind := strings.ToLower(strings.ReplaceAll(http.StatusText(status), " ", "_"))
	httpReply(w, status, map[string]any{"ok": false, "error": map[string]string{"message": message, "type": kind}})
}

func httpReply(w http.ResponseWriter, status int, body any) error {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	io.WriteString(w, visibleText(string(encodeJSON(body)))+"\n") // if the client has gone, there is no one to tell
	return nil
}

// httpDecode reads a JSON body into v. With strict, a key that v does not have is an error.
func httpDecode(r *http.Request, v any, strict bool) error {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return UsageError{err}
	}
	text, err := decodeText(body)
	if err != nil {
		return UsageError{fmt.Errorf("the body is %w", err)}
	}
	decoder := json.NewDecoder(strings.NewReader(text))
	if strict {
		decoder.DisallowUnknownFields()
	}
	if err := decoder.Decode(v); err != nil || decoder.More() {
		return UsageError{fmt.Errorf("the body must be one JSON object with this route's keys: %w", cmp.Or(err, errors.New("more follows it")))}
	}
	return nil
}

// httpSend writes a piece of a stream. A reader who takes nothing for a minute is given up.
func httpSend(w http.ResponseWriter, piece []byte) error {
	controller := http.NewResponseController(w)
	controller.SetWriteDeadline(time.Now().Add(time.Minute))
	defer controller.SetWriteDeadline(time.Time{})
	_, err := w.Write(piece)
	return cmp.Or(err, controller.Flush())
}
