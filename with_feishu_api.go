// Feishu's REST API: the token, retries, and sending messages.

package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// The error codes that are acted on.
const (
	feishuRecalled                       = 230011
	feishuChatRate, feishuAppRate        = 230020, 99991400
	feishuQuotaSpent                     = 99991403
	feishuClickInProgress                = 200810
	feishuBadToken, feishuBadAppToken    = 99991663, 99991664
	feishuMalformedToken                 = 99991671
	feishuSystemBusy, feishuInternal     = 1, 1000040343
	feishuConnectionLimit, feishuNotHere = 1000040350, 1000040351
)

// feishuObject is JSON on its way out.
type feishuObject = map[string]any

type feishuAPI struct {
	feishuConfig
	client  *http.Client
	secrets *Secrets

	mu      sync.Mutex
	token   string
	renewAt time.Time
}

// A feishuReply has the fields of every reply that is read.
type feishuReply struct {
	Code   int
	Msg    string
	Token  string `json:"tenant_access_token"`
	Expire float64
	Bot    feishuUser
	Data   struct {
		Card         string `json:"card_id"`
		Message      string `json:"message_id"`
		Reaction     string `json:"reaction_id"`
		URL          string
		ClientConfig json.RawMessage
	}
}

type feishuUser struct {
	ID string `json:"open_id"`
}

// A feishuError is a call that Feishu answered, and refused.
type feishuError struct {
	code, status int
	text, logID  string
	wait         time.Duration
}

func (e *feishuError) Error() string {
	return fmt.Sprintf("Feishu answered %q (code %d, HTTP %d, log id %s)", oneLine(e.text, 300), e.code, e.status, cmp.Or(e.logID, "none"))
}

func feishuRefused(err error, codes ...int) bool {
	var refusal *feishuError
	return errors.As(err, &refusal) && slices.Contains(codes, refusal.code)
}

// feishuPassing reports whether a failure may go away by itself, and how long Feishu asked us to wait.
func feishuPassing(err error) (wait time.Duration, passing bool) {
	var refusal *feishuError
	if !errors.As(err, &refusal) {
		return 0, true
	}
	busy := feishuRefused(err, feishuChatRate, feishuAppRate, feishuClickInProgress, feishuSystemBusy, feishuInternal)
	return refusal.wait, refusal.code != feishuQuotaSpent && (busy || refusal.status == http.StatusTooManyRequests || refusal.status >= 500)
}

func (api *feishuAPI) request(ctx context.Context, method, path, token string, body feishuObject) (reply feishuReply, err error) {
	var content io.Reader
	if body != nil {
		content = bytes.NewReader(encodeJSON(body))
	}
	request, err := http.NewRequestWithContext(ctx, method, api.BaseURL+path, content)
	if err != nil {
		return reply, err
	}
	request.Header.Set("Content-Type", "application/json; charset=utf-8")
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := api.client.Do(request)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	if err := json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&reply); err != nil {
		reply.Code, reply.Msg = feishuSystemBusy, "something other than JSON"
	}
	if reply.Code != 0 || response.StatusCode != http.StatusOK {
		wait, _ := strconv.ParseFloat(response.Header.Get("X-Ogw-Ratelimit-Reset"), 64)
		return reply, &feishuError{reply.Code, response.StatusCode, reply.Msg, response.Header.Get("X-Tt-Logid"), seconds(min(wait, 60))}
	}
	return reply, nil
}

// accessToken returns a valid token other than the one that was refused.
func (api *feishuAPI) accessToken(ctx context.Context, refused string) (string, error) {
	api.mu.Lock()
	defer api.mu.Unlock()
	if api.token != refused && time.Now().Before(api.renewAt) {
		return api.token, nil
	}
	reply, err := api.request(ctx, http.MethodPost, "/open-apis/auth/v3/tenant_access_token/internal", "", feishuObject{"app_id": api.AppID, "app_secret": api.AppSecret})
	if err != nil {
		return "", fmt.Errorf("signing in with feishu.app_id and the app's secret: %w", err)
	}
	api.secrets.Add(reply.Token)
	// The wall clock, since the monotonic one stands still while a machine sleeps.
	api.token, api.renewAt = reply.Token, time.Now().Round(0).Add(seconds(reply.Expire)-3*time.Minute)
	return api.token, nil
}

// call makes a request below /open-apis, and repeats it after a stale token or a passing failure.
func (api *feishuAPI) call(ctx context.Context, method, path string, body feishuObject) (reply feishuReply, err error) {
	const retries = 3
	var token, refused string
	for attempt := 0; ; attempt++ {
		if token, err = api.accessToken(ctx, refused); err == nil {
			reply, err = api.request(ctx, method, "/open-apis"+path, token, body)
		}
		if refused == "" && feishuRefused(err, feishuBadToken, feishuBadAppToken, feishuMalformedToken) {
			refused = token
			continue
		}
		if wait, passing := feishuPassing(err); err == nil || !passing || attempt >= retries || !sleep(ctx, cmp.Or(wait, time.Second<<attempt)) {
			return reply, err
		}
	}
}

// A feishuPlace is a chat or a user's open id, and perhaps a message there to reply to.
type feishuPlace struct{ chat, message string }

// send returns the id of the new message. Its uuid keeps a repeated request from sending it twice.
func (api *feishuAPI) send(ctx context.Context, to feishuPlace, kind string, content feishuObject) (string, error) {
	body := feishuObject{"msg_type": kind, "content": string(encodeJSON(content)), "uuid": newID()}
	if to.message != "" {
		if reply, err := api.call(ctx, http.MethodPost, feishuMessagePath(to.message)+"/reply", body); !feishuRefused(err, feishuRecalled) {
			return reply.Data.Message, err
		}
	}
	idType := "chat_id"
	if body["receive_id"] = to.chat; strings.HasPrefix(to.chat, "ou_") {
		idType = "open_id"
	}
	reply, err := api.call(ctx, http.MethodPost, "/im/v1/messages?receive_id_type="+idType, body)
	return reply.Data.Message, err
}

// react returns the id of the reaction. A failure is not worth telling anyone.
func (api *feishuAPI) react(ctx context.Context, message, emoji string) string {
	reply, _ := api.call(ctx, http.MethodPost, feishuMessagePath(message)+"/reactions", feishuObject{"reaction_type": feishuObject{"emoji_type": emoji}})
	return reply.Data.Reaction
}

func feishuMessagePath(id string) string { return "/im/v1/messages/" + url.PathEscape(id) }
