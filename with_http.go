// The HTTP server of `satchel serve`. It runs code for whoever gets in, so it is closed by default:
// this file is every check that a request passes before a handler sees it.
//
// Needs: serve, history

package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
)

func init() {
	register(Addon{
		Name:   "http",
		Config: map[string]any{"http": httpConfig{}},
		Setup: func(a *Agent) error {
			onServe(a, startHTTP)
			return nil
		},
		Doctor: httpDoctor,
	})
}

type httpConfig struct {
	Enabled   bool     `json:"enabled"`
	Addr      string   `json:"addr"`
	Hosts     []string `json:"hosts"`
	CertFile  string   `json:"tls_cert"`
	KeyFile   string   `json:"tls_key"`
	MaxBodyMB float64  `json:"max_body_mb" min:"0.001"`
}

func readHTTPConfig(c *Config) (config httpConfig, given bool) {
	config = httpConfig{Enabled: true, Addr: "127.0.0.1:2000", MaxBodyMB: 32}
	given = c.Section("http", &config)
	config.Addr = cmp.Or(c.Flags.Get("addr"), config.Addr)
	return config, given
}

// An httpServer is the channel named "http", and the place where other add-ons put their routes.
type httpServer struct {
	*Daemon
	httpSessions
	URL string

	config          httpConfig
	token           string
	listener        net.Listener
	tls             *tls.Config // nil without TLS
	public, private http.ServeMux
	closing         context.Context // ends after the last turn
}

// An httpHandler's error, which must come before it writes, becomes the response.
type httpHandler func(http.ResponseWriter, *http.Request) error

type httpExtensions []func(*httpServer)

// onHTTP, called from an add-on's Setup, has addRoutes called if the server starts.
func onHTTP(a *Agent, addRoutes func(*httpServer)) {
	extensions := stateOf[httpExtensions](&a.State)
	*extensions = append(*extensions, addRoutes)
}

// Handle adds a route that needs the token.
func (h *httpServer) Handle(pattern string, handle httpHandler) {
	h.private.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if err := handle(w, r); err != nil {
			h.fail(w, err)
		}
	})
}

func startHTTP(d *Daemon) (err error) {
	h := &httpServer{Daemon: d}
	if h.config, _ = readHTTPConfig(d.Config); !h.config.Enabled {
		return nil
	}
	if h.tls, err = h.config.loadTLS(d.Agent); err != nil {
		return err
	}
	if h.token, err = httpToken(d.Agent); err != nil {
		return err
	}
	d.Secrets.Add(h.token)
	if err := h.listen(); err != nil {
		return err
	}
	h.public.HandleFunc("GET /health", h.health)
	h.addSessionRoutes()
	for _, addRoutes := range *stateOf[httpExtensions](&d.State) {
		addRoutes(h)
	}
	d.Channels["http"] = h
	return nil
}

func (c httpConfig) loadTLS(a *Agent) (*tls.Config, error) {
	if c.CertFile == "" && c.KeyFile == "" {
		return nil, nil
	}
	cert, key := a.Config.Path(c.CertFile), a.Config.Path(c.KeyFile)
	if a.Workspace.Exposed(cert) || a.Workspace.Exposed(key) || a.Workspace.CanRead(key) {
		return nil, UsageError{fmt.Errorf("%s: http.tls_cert or http.tls_key is within the model's reach; move it beside the config", a.Config.File)}
	}
	pair, err := tls.LoadX509KeyPair(cert, key)
	if err != nil {
		return nil, UsageError{fmt.Errorf("%s: http.tls_cert and http.tls_key must each name a PEM file: %w", a.Config.File, err)}
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}}, nil
}

// httpToken keeps a generated token, so that links and clients outlast a restart.
func httpToken(a *Agent) (string, error) {
	if token := strings.TrimSpace(a.Config.Getenv("SATCHEL_TOKEN")); token != "" {
		return token, nil
	}
	path := a.StatePath("token")
	text, err := readText(path, 4096)
	if token := strings.TrimSpace(text); token != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return token, err
	}
	token := rand.Text()
	return token, writeDurably(path, []byte(token+"\n"))
}

func (h *httpServer) listen() error {
	host, port, err := net.SplitHostPort(h.config.Addr)
	if err != nil {
		return UsageError{fmt.Errorf("--addr or http.addr is HOST:PORT, as in 127.0.0.1:2000: %w", err)}
	}
	host = cmp.Or(host, "127.0.0.1") // Go would take ":2000" for every interface; that must be asked for by name
	if h.listener, err = net.Listen("tcp", net.JoinHostPort(host, port)); err != nil {
		return fmt.Errorf("%w; choose another address with --addr", err)
	}
	h.OnClose(func() { h.listener.Close() })
	bound, scheme := h.listener.Addr().(*net.TCPAddr), "https"
	if h.tls == nil {
		scheme = "http"
	}
	if h.tls == nil && !bound.IP.IsLoopback() {
		h.Warn("Listening beyond this machine without TLS: anyone on the way can read the token. Set http.tls_cert and http.tls_key.")
	}
	if len(h.token) < 16 && !bound.IP.IsLoopback() {
		h.Warn("SATCHEL_TOKEN is short enough to be guessed. Use 16 random characters or more, or unset it.")
	}
	if bound.IP.IsUnspecified() {
		host = "localhost"
	}
	h.config.Hosts = append(h.config.Hosts, host)
	h.URL = scheme + "://" + net.JoinHostPort(host, fmt.Sprint(bound.Port))
	return nil
}

// Serve answers requests until ctx ends.
func (h *httpServer) Serve(ctx context.Context) error {
	h.closing = ctx
	server := &http.Server{
		Handler: h, TLSConfig: h.tls, ErrorLog: log.New(plainWriter{h.out}, "", 0),
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 5 * time.Minute, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
	}
	h.announce()
	failed := make(chan error, 1)
	go func() {
		if h.tls != nil {
			failed <- server.ServeTLS(h.listener, "", "")
		} else {
			failed <- server.Serve(h.listener)
		}
	}()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	lastEvents, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	server.Shutdown(lastEvents)
	server.Close()
	return nil
}

// announce puts the token after a #, which browsers send to no server. Say would redact it.
func (h *httpServer) announce() {
	if strings.TrimSpace(h.Config.Getenv("SATCHEL_TOKEN")) != "" {
		h.Say("Serving on %s (the token is SATCHEL_TOKEN)", h.URL)
	} else {
		fmt.Fprintln(h.out, h.T("Serving on %s", h.URL+"/#token="+url.QueryEscape(h.token)))
	}
}

func (h *httpServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Security-Policy", "sandbox; default-src 'none'; frame-ancestors 'none'")
	limit := int64(min(h.config.MaxBodyMB, 1<<20) * (1 << 20))
	_, public := h.public.Handler(r)
	switch err := h.checkSender(r); {
	case err != nil:
		h.fail(w, err)
	case public != "":
		h.public.ServeHTTP(w, r)
	case !h.hasToken(r):
		w.Header().Set("WWW-Authenticate", "Bearer")
		h.fail(w, httpErrorf(http.StatusUnauthorized, "send the header Authorization: Bearer TOKEN, with SATCHEL_TOKEN or what is in .satchel/token"))
	case r.ContentLength > limit:
		h.fail(w, &http.MaxBytesError{Limit: limit})
	default:
		r.Body = http.MaxBytesReader(w, r.Body, limit)
		h.private.ServeHTTP(w, r)
	}
}

// checkSender keeps out the web pages of other sites, also one whose name has been made to resolve to us.
func (h *httpServer) checkSender(r *http.Request) error {
	host := (&url.URL{Host: r.Host}).Hostname()
	local, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	certified := h.tls != nil && h.tls.Certificates[0].Leaf.VerifyHostname(host) == nil
	if !isLoopback(host) && !local.IP.Equal(net.ParseIP(host)) && !certified && !h.listed(host) {
		return httpErrorf(http.StatusForbidden, "this server does not go by the name %q; if it should, add that to http.hosts", oneLine(host, 100))
	}
	origin := r.Header.Get("Origin")
	from := parseAddress(origin)
	proxied := !isLoopback(from.Hostname()) && isLoopback(host) && h.listed(from.Hostname()) // a proxy has replaced Host
	if origin != "" && !strings.EqualFold(from.Host, r.Host) && !proxied {
		return httpErrorf(http.StatusForbidden, "requests from other origins are refused")
	}
	return nil
}

func (h *httpServer) listed(host string) bool {
	return slices.ContainsFunc(h.config.Hosts, func(name string) bool { return strings.EqualFold(name, host) })
}

func (h *httpServer) hasToken(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	given, want := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(h.token)) // so that the time does not tell its length
	return strings.EqualFold(scheme, "Bearer") && subtle.ConstantTimeCompare(given[:], want[:]) == 1
}

func (h *httpServer) health(w http.ResponseWriter, _ *http.Request) {
	if h.Stopping.Err() != nil {
		h.fail(w, errServeStopping)
	} else {
		httpReply(w, http.StatusOK, map[string]any{"ok": true})
	}
}

func httpDoctor(_ context.Context, a *Agent) []Finding {
	config, given := readHTTPConfig(a.Config)
	if !given || !config.Enabled {
		return nil
	}
	finding := Finding{Topic: "http", Text: a.T("serve listens on %s, and needs a token", config.Addr)}
	host, _, _ := net.SplitHostPort(config.Addr)
	if secure, err := config.loadTLS(a); err != nil {
		finding.Fix = err.Error()
	} else if secure == nil && host != "" && !isLoopback(host) {
		finding.Fix = a.T("set http.tls_cert and http.tls_key, or the token crosses the network unencrypted")
	}
	return []Finding{finding}
}
