// The Model Context Protocol, both ways: the tools of the servers in "mcpServers", and `satchel mcp`.
//
// This file has the config, and keeps each server running for all of an agent's sessions.
// The client goes on in with_mcp_tools.go and with_mcp_client.go; the server is with_mcp_server.go.

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"
)

const (
	mcpSessionWait  = 10 * time.Second // a session goes on without the servers that take longer
	mcpStartTimeout = 5 * time.Minute  // they keep starting meanwhile, since a launcher may be downloading one
	mcpListLifetime = time.Minute      // not every server can tell us that its tools have changed
)

type mcpConfig struct {
	Type           string   `json:"type" enum:",stdio,http,streamable-http,sse"`
	Disabled       bool     `json:"disabled"`
	Tools          []string `json:"tools"`
	TimeoutSeconds float64  `json:"timeout_seconds" min:"0.001"`

	Command string            `json:"command"`
	Args    []string          `json:"args"`
	Env     map[string]string `json:"env"`
	Cwd     string            `json:"cwd"`

	URL         string            `json:"url"`
	BearerToken string            `json:"bearer_token"`
	Headers     map[string]string `json:"headers"`
	CAFile      string            `json:"ca_file"`
}

func init() {
	register(Addon{
		Name:     "mcp",
		Order:    -10, // hooks that choose among a session's tools must find these there
		Config:   map[string]any{"mcpServers": map[string]mcpConfig{}},
		Commands: []Command{{Name: "mcp", Help: "offer the agent, its memory and its runner to an MCP client, over stdio", Run: mcpServe}},
		Setup:    mcpSetup,
		Doctor:   mcpDoctor,
	})
}

type mcpServers []*mcpServer

// An mcpServer is one entry of the config. It is started when first needed, and again if it has gone.
type mcpServer struct {
	mcpConfig
	name  string
	agent *Agent
	ctx   context.Context // ends when the agent closes
	web   *http.Client

	dialing chan struct{} // a lock that can be given up on; it guards client
	client  *mcpClient

	mu      sync.Mutex // guards the rest
	listing *mcpListing
	changed bool // the server has said that listing is out of date
}

// An mcpListing is one request for a server's tools, shared by the sessions that open meanwhile.
type mcpListing struct {
	began  time.Time
	before []*Tool       // these serve if the server is too busy to answer
	done   chan struct{} // closed once the rest is set
	tools  []*Tool
	err    error
}

func mcpSetup(a *Agent) error {
	var configs map[string]mcpConfig
	if !a.Config.Section("mcpServers", &configs) {
		return nil
	}
	ctx, cancel := context.WithCancel(context.Background())
	servers := stateOf[mcpServers](&a.State)
	a.OnClose(func() { cancel(); servers.close() })
	for _, name := range slices.Sorted(maps.Keys(configs)) {
		server := &mcpServer{mcpConfig: configs[name], name: name, agent: a, ctx: ctx, dialing: make(chan struct{}, 1)}
		if server.Disabled {
			continue
		}
		if err := server.configure(); err != nil {
			return UsageError{fmt.Errorf("%s: \"mcpServers.%s\": %w", a.Config.File, name, err)}
		}
		*servers = append(*servers, server)
	}
	a.AddHooks(Hooks{SessionStart: servers.join})
	return nil
}

// No two underscores in a row, so that SERVER__TOOL can be read in one way only.
var mcpServerName = pattern(`^[A-Za-z0-9]+([_-][A-Za-z0-9]+)*$`)

func (m *mcpServer) configure() error {
	m.hideSecrets()
	switch address := parseAddress(m.URL); {
	case !mcpServerName().MatchString(m.name) || len(m.name) > 32:
		return errors.New("rename it: a name has up to 32 letters and digits, with single - or _ between them")
	case (m.Command == "") == (m.URL == ""):
		return errors.New(`give it either a "command" or a "url"`)
	case m.Type != "" && (m.Type == "stdio") != (m.Command != ""):
		return errors.New(`"type" is stdio with a "command", and http or sse with a "url"; it can be left out`)
	case m.Command != "":
		return nil
	case address.Host == "" || address.Scheme != "http" && address.Scheme != "https":
		return errors.New(`"url" should look like http://localhost:3000/mcp`)
	}
	if m.CAFile = cmp.Or(m.CAFile, m.agent.Config.LLM.CAFile); m.CAFile != "" {
		m.CAFile = m.agent.Config.Path(m.CAFile)
	}
	transport, err := NewTransport(ModelConfig{CAFile: m.CAFile})
	m.web = &http.Client{Transport: transport, CheckRedirect: sameOriginOnly}
	return err
}

// hideSecrets goes by names, since most settings are paths and modes that results must be able to show.
func (m *mcpServer) hideSecrets() {
	secrets := m.agent.Secrets
	secrets.Add(m.BearerToken)
	secrets.AddHeaders(m.Headers)
	secrets.AddHeaders(m.Env)
	for _, value := range slices.AppendSeq(append([]string{m.URL}, m.Args...), maps.Values(m.Env)) {
		if address, err := url.Parse(value); err == nil {
			password, _ := address.User.Password()
			secrets.Add(password)
			for name, values := range address.Query() {
				secrets.AddHeaders(map[string]string{name: values[0]})
			}
		}
	}
}

// join gives a session the tools of every server that is ready in time.
func (servers *mcpServers) join(ctx context.Context, s *Session) error {
	for i, listing := range servers.list() {
		tools, err := listing.await(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			s.Notice("Going on without the MCP server %s: %v", (*servers)[i].name, err)
		}
		for _, tool := range tools {
			if matchesAny(s.Approve, tool.Label) { // "approve" may spell a name as its server does
				s.Approve = append(s.Approve, tool.Name)
			}
		}
		s.AddTool(tools...)
	}
	return nil
}

// list asks all the servers at once.
func (servers *mcpServers) list() (listings []*mcpListing) {
	for _, server := range *servers {
		listings = append(listings, server.list())
	}
	return listings
}

func (m *mcpServer) list() *mcpListing {
	m.mu.Lock()
	defer m.mu.Unlock()
	next := &mcpListing{began: time.Now(), done: make(chan struct{})}
	if last := m.listing; last != nil {
		if !last.finished() || last.err == nil && !m.changed && time.Since(last.began) < mcpListLifetime {
			return last
		}
		next.before = last.tools
	}
	m.listing, m.changed = next, false
	go func() {
		defer close(next.done)
		next.err = m.use(m.ctx, mcpStartTimeout, func(ctx context.Context, c *mcpClient) (err error) {
			next.tools, err = m.listTools(ctx, c)
			return err
		})
	}()
	return next
}

func (m *mcpServer) toolsChanged() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.changed = true
}

func (l *mcpListing) finished() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

// await counts from the listing's start, so that a server that hangs does not hold up every session in turn.
func (l *mcpListing) await(ctx context.Context) ([]*Tool, error) {
	select {
	case <-l.done:
	case <-ctx.Done():
	case <-time.After(time.Until(l.began.Add(mcpSessionWait))):
	}
	if l.finished() {
		return l.tools, l.err
	} else if l.before != nil {
		return l.before, nil
	}
	return nil, fmt.Errorf("it was not ready within %s; a later session gets its tools if it is by then", mcpSessionWait)
}

// use runs f with a live connection. It runs again only if the server turned it away unread.
func (m *mcpServer) use(ctx context.Context, limit time.Duration, f func(context.Context, *mcpClient) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("no answer came within %s", limit))
	defer cancel()
	for again := true; ; again = false {
		client, err := m.connect(ctx)
		if err == nil {
			err = f(ctx, client)
		}
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		} else if !again || !errors.Is(err, errMCPForgotten) {
			return err
		}
	}
}

func (m *mcpServer) connect(ctx context.Context) (client *mcpClient, err error) {
	select {
	case m.dialing <- struct{}{}:
		defer func() { <-m.dialing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if m.client != nil && m.client.ctx.Err() != nil {
		m.client.close()
		m.client = nil
	}
	if err = m.ctx.Err(); err == nil && m.client == nil {
		m.client, err = m.dial(ctx)
	}
	return m.client, err
}

func (servers *mcpServers) close() {
	var closing sync.WaitGroup
	for _, server := range *servers {
		closing.Go(func() { server.connect(context.Background()) }) // once the agent has closed, this only hangs up
	}
	closing.Wait()
}

func mcpDoctor(ctx context.Context, a *Agent) (findings []Finding) {
	servers := stateOf[mcpServers](&a.State)
	for i, listing := range servers.list() {
		server := (*servers)[i]
		finding := Finding{Topic: "mcp " + server.name}
		if address := parseAddress(server.URL); server.URL != "" { // the rest of a URL can be a secret
			finding.Addresses = []string{address.Scheme + "://" + address.Host}
		}
		if tools, err := listing.await(ctx); err != nil {
			finding.Text = a.Secrets.Redact(err.Error())
			finding.Fix = a.T("check \"mcpServers.%s\" in %s, or give it \"disabled\": true", server.name, a.Config.File)
		} else if server.URL != "" {
			finding.Text = a.T("%d tools", len(tools))
		} else {
			finding.Text = a.T("%d tools; it runs unconfined, and makes its own connections", len(tools))
		}
		findings = append(findings, finding)
	}
	return findings
}
