// Feishu and Lark as a channel: a bot with a session for each chat.
//
// Needs: serve

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

func init() {
	register(Addon{Name: "feishu", Config: map[string]any{"feishu": feishuConfig{}}, Setup: setUpFeishu, Doctor: feishuDoctor})
}

type feishuConfig struct {
	AppID     string   `json:"app_id"`
	AppSecret string   `json:"app_secret"`
	BaseURL   string   `json:"base_url"`
	Allow     []string `json:"allow"`
	Chat      string   `json:"chat"`
}

type feishuChannel struct {
	api   *feishuAPI
	agent *Agent
	pool  *servePool // nil unless the agent is served; then the channel can only send

	// These two belong to the goroutine that reads the long connection.
	bot  string
	seen feishuSeen

	sending context.Context // outlasts Serve, so that the last answers get out
	pending atomic.Int32    // what is still to be sent

	mu        sync.Mutex
	chats     map[string]*feishuChat
	questions []*feishuQuestion // the open ones, oldest first
}

// setUpFeishu adds the channel to every agent, and not only a daemon, so that notify and a trial of a schedule can send.
func setUpFeishu(a *Agent) error {
	config := feishuConfig{BaseURL: "https://open.feishu.cn"}
	if !a.Config.Section("feishu", &config) {
		return nil
	}
	config.AppSecret, config.BaseURL = cmp.Or(a.Config.Getenv("FEISHU_APP_SECRET"), config.AppSecret), strings.TrimRight(config.BaseURL, "/")
	a.Secrets.Add(config.AppSecret)
	client := &http.Client{Transport: http.DefaultTransport, Timeout: 20 * time.Second, CheckRedirect: sameOriginOnly}
	c := &feishuChannel{api: &feishuAPI{feishuConfig: config, client: client, secrets: a.Secrets}, agent: a, chats: map[string]*feishuChat{}}
	var stop func()
	c.sending, stop = context.WithCancel(context.Background())
	a.Channels["feishu"] = c
	a.OnClose(func() { c.flush(); stop() })
	onServe(a, func(d *Daemon) error {
		if err := config.check(); err != nil {
			return UsageError{fmt.Errorf("%s: %w", a.Config.File, err)}
		}
		c.pool = d.Pool
		return c.seen.load(a)
	})
	return nil
}

func (c feishuConfig) check() error {
	switch base, err := url.Parse(c.BaseURL); {
	case c.AppID == "":
		return errors.New("feishu.app_id is missing; it is in the developer console, and starts with cli_")
	case c.AppSecret == "":
		return errors.New("feishu has no secret; set FEISHU_APP_SECRET, or feishu.app_secret")
	case err != nil || base.Host == "" || base.Scheme != "https" && !(base.Scheme == "http" && isLoopback(base.Hostname())):
		return errors.New("feishu.base_url should look like https://open.feishu.cn")
	}
	for _, user := range c.Allow {
		if !strings.HasPrefix(user, "ou_") {
			return fmt.Errorf("feishu.allow: %q is no open id; those start with ou_, and are printed when someone writes to the bot", user)
		}
	}
	return nil
}

func feishuDoctor(_ context.Context, a *Agent) []Finding {
	c, on := a.Channels["feishu"].(*feishuChannel)
	if !on {
		return nil
	}
	finding := Finding{Topic: "feishu", Text: a.T("app %s, allowed users: %d", c.api.AppID, len(c.api.Allow))}
	finding.Addresses = []string{c.api.BaseURL, a.T("the WebSocket address that %s gives out", c.api.BaseURL)}
	if err := c.api.check(); err != nil {
		finding.Fix = err.Error()
	} else if len(c.api.Allow) == 0 {
		finding.Fix = c.nobodyAllowed()
	}
	return []Finding{finding}
}

func (c *feishuChannel) nobodyAllowed() string {
	return c.agent.T("feishu.allow is empty, so nobody can talk to the bot. Write to it, and satchel serve prints your open id.")
}

func (c *feishuChannel) warn(err error) { c.agent.Warn("Feishu: %v", err) }

func (c *feishuChannel) Serve(ctx context.Context) error {
	if len(c.api.Allow) == 0 {
		c.agent.Warn("%s", c.nobodyAllowed())
	}
	link := &feishuLink{api: c.api, warn: c.warn, ready: c.identify, handle: c.handle}
	if err := link.run(ctx); err != nil {
		return errors.New(c.agent.Secrets.Redact("feishu: " + err.Error()))
	}
	return nil
}

// identify learns the bot's own id, by which mentions are known. It is also the clearest test of the secret.
func (c *feishuChannel) identify(ctx context.Context) error {
	if c.bot != "" {
		return nil
	}
	reply, err := c.api.call(ctx, http.MethodGet, "/bot/v3/info", nil)
	if c.bot = reply.Bot.ID; err == nil && c.bot == "" {
		c.agent.Warn("Feishu: the app has no bot id, so groups are ignored. Enable the bot in the developer console.")
	}
	return err
}

func (c *feishuChannel) Show(to string, event Event) {
	if chat := c.chat(to); chat != nil {
		chat.later(func() { chat.show(event) })
	} else if event.Type == EventNotification {
		c.agent.Warn("Feishu: no chat is named, so this was not sent (set feishu.chat): %s", event.Data.Message)
	}
}

func (c *feishuChannel) Deliver(to string, event Event) error {
	chat, sent := c.chat(to), make(chan error, 1)
	if err := c.api.check(); err != nil || chat == nil {
		return cmp.Or(err, errors.New("no chat is named; set feishu.chat"))
	}
	chat.later(func() { sent <- chat.notify(event.Data.Message) })
	select {
	case err := <-sent:
		return err
	case <-time.After(30 * time.Second): // the caller may be holding up the daemon's stop
		return errors.New("it is still waiting for Feishu, and may yet arrive")
	}
}

// chat returns the chat of that id, or the default one, or nil.
func (c *feishuChannel) chat(id string) *feishuChat {
	c.mu.Lock()
	defer c.mu.Unlock()
	if id = cmp.Or(id, c.api.Chat); id != "" && c.chats[id] == nil {
		c.chats[id] = &feishuChat{feishuChannel: c, id: id, origins: map[string]string{}}
	}
	return c.chats[id]
}

// flush gives what is still to be sent a last chance.
func (c *feishuChannel) flush() {
	ctx, cancel := context.WithTimeout(c.sending, 15*time.Second)
	defer cancel()
	for c.pending.Load() > 0 && sleep(ctx, 10*time.Millisecond) {
	}
	if ctx.Err() != nil {
		c.agent.Warn("Feishu: some messages could not be sent in time.")
	}
}
