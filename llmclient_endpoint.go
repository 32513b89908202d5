// The HTTP transport to a model server: its address, key, proxy and certificates.

package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
)

// ModelConfig is the "llm" section of the config: one model at one endpoint.
type ModelConfig struct {
	BaseURL        string            `json:"base_url"`
	APIKey         string            `json:"api_key"`
	Model          string            `json:"model"`
	Protocol       string            `json:"protocol" enum:"inline,native"`
	Backend        string            `json:"backend"`
	ContextTokens  int               `json:"context_tokens" min:"0"`
	Stream         *bool             `json:"stream"`
	Params         map[string]any    `json:"params"`
	Headers        map[string]string `json:"headers"`
	KeyCommand     []string          `json:"key_command"`
	CAFile         string            `json:"ca_file"`
	ClientCert     string            `json:"client_cert"`
	ClientKey      string            `json:"client_key"`
	SilenceSeconds float64           `json:"silence_seconds" min:"0"`

	KeyNote string `json:"-"` // which key is sent, or was held back: a 401 says so
}

// Streams reports whether replies are asked for as streams.
func (c ModelConfig) Streams() bool { return c.Stream == nil || *c.Stream }

// An Endpoint makes the HTTP requests of a Backend.
type Endpoint struct {
	ModelConfig
	URL     *url.URL
	Client  *http.Client
	Secrets *Secrets
	// Key returns the key to send. It is told of a key that was just refused, so that it can renew a token.
	Key func(ctx context.Context, refused string) (string, error)
	// Authorize puts the key in a request's header.
	Authorize func(header http.Header, key string)

	reached atomic.Bool
}

// NewEndpoint checks a model's address and certificates. It makes no request.
func NewEndpoint(config ModelConfig, secrets *Secrets) (*Endpoint, error) {
	address, err := url.Parse(strings.TrimSpace(config.BaseURL))
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		shown, _, _ := strings.Cut(config.BaseURL[strings.LastIndexByte(config.BaseURL, '@')+1:], "?") // without a password or key
		return nil, fmt.Errorf("the model's address %q is not an http:// or https:// URL; --url or llm.base_url should look like http://localhost:11434/v1", shown)
	}
	address.Path = strings.TrimSuffix(strings.TrimRight(address.Path, "/"), "/chat/completions")
	transport, err := NewTransport(config)
	if err != nil {
		return nil, err
	}
	password, _ := address.User.Password()
	secrets.Add(config.APIKey, password, address.Query().Get("key"), address.Query().Get("api-key"))
	secrets.AddHeaders(config.Headers)
	e := &Endpoint{ModelConfig: config, URL: address, Secrets: secrets, Client: &http.Client{Transport: transport, CheckRedirect: sameOriginOnly}}
	e.Key = func(context.Context, string) (string, error) { return config.APIKey, nil }
	e.Authorize = func(header http.Header, key string) {
		azure := strings.Contains(address.Path, "/openai/deployments/") || strings.HasSuffix(address.Hostname(), ".azure.com")
		if azure && !strings.HasPrefix(key, "eyJ") { // Entra tokens are JWTs, and go as bearers
			header.Set("Api-Key", key)
		} else {
			header.Set("Authorization", "Bearer "+key)
		}
	}
	return e, nil
}

// NewTransport returns a transport that obeys the proxy variables and uses the config's certificates.
func NewTransport(config ModelConfig) (*http.Transport, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = transport.MaxIdleConns // many sessions talk to one host
	transport.TLSClientConfig = &tls.Config{}
	if config.CAFile != "" {
		pem, err := os.ReadFile(config.CAFile)
		roots, _ := x509.SystemCertPool()
		if roots = cmp.Or(roots, x509.NewCertPool()); !roots.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("ca_file %s: %w", config.CAFile, cmp.Or(err, errors.New("it holds no PEM certificate")))
		}
		transport.TLSClientConfig.RootCAs = roots
	}
	if config.ClientCert != "" || config.ClientKey != "" {
		pair, err := tls.LoadX509KeyPair(config.ClientCert, cmp.Or(config.ClientKey, config.ClientCert))
		if err != nil {
			return nil, fmt.Errorf("client_cert and client_key: %w", err)
		}
		transport.TLSClientConfig.Certificates = []tls.Certificate{pair}
	}
	return transport, nil
}

// sameOriginOnly keeps keys and conversations from following a redirect to another server.
func sameOriginOnly(next *http.Request, via []*http.Request) error {
	if len(via) > 5 || !sameOrigin(next.URL, via[0].URL) || next.Method != via[0].Method {
		return http.ErrUseLastResponse
	}
	return nil
}

func sameOrigin(a, b *url.URL) bool { return a.Scheme == b.Scheme && strings.EqualFold(a.Host, b.Host) }

// isLoopback reports whether a host name means this machine.
func isLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}

// Address is the base URL without credentials or a query, fit to be shown.
func (e *Endpoint) Address() string { return e.URL.Scheme + "://" + e.URL.Host + e.URL.Path }

// Origin identifies the endpoint and model that an Echo belongs to.
func (e *Endpoint) Origin() string { return e.Address() + " " + e.Model }

// Post sends JSON, given in pieces, to a path below the base URL. Any status but 200 is an *LLMError.
func (e *Endpoint) Post(ctx context.Context, path string, body ...[]byte) (*Response, error) {
	key, err := e.Key(ctx, "")
	if err != nil {
		return nil, err
	}
	response, err := e.send(ctx, http.MethodPost, e.URL.Path+path, key, body)
	var refusal *LLMError
	if !errors.As(err, &refusal) {
		return response, err
	}
	if refusal.Cause == CauseKey {
		if renewed, err := e.Key(ctx, key); err == nil && renewed != key {
			return e.send(ctx, http.MethodPost, e.URL.Path+path, renewed, body)
		}
	}
	if refusal.Cause == CauseModel {
		refusal.Message += e.offerModels(ctx)
	}
	return nil, refusal
}

// Query decodes the answer at an absolute path of the server. With a body it is a POST.
func (e *Endpoint) Query(ctx context.Context, path string, answer any, body ...[]byte) error {
	key, err := e.Key(ctx, "")
	if err != nil {
		return err
	}
	method := http.MethodGet
	if body != nil {
		method = http.MethodPost
	}
	response, err := e.send(ctx, method, path, key, body)
	if err != nil {
		return err
	}
	defer response.Close()
	return json.NewDecoder(io.LimitReader(response, maxLineBytes)).Decode(answer)
}

func (e *Endpoint) send(ctx context.Context, method, path, key string, body [][]byte) (*Response, error) {
	// There is no limit on a whole request: a local model can read a long prompt for many minutes.
	response := newResponse(ctx, e, seconds(cmp.Or(e.SilenceSeconds, 1800)))
	address := *e.URL
	address.Path, address.RawPath = path, ""
	request, err := http.NewRequestWithContext(response.ctx, method, address.String(), nil)
	if err == nil {
		e.fill(request, key, body)
		err = response.open(request)
	}
	if err != nil {
		defer response.Close()
		return nil, response.Failure(err)
	}
	return response, nil
}

func (e *Endpoint) fill(request *http.Request, key string, body [][]byte) {
	request.Header.Set("User-Agent", "satchel")
	if key != "" {
		e.Authorize(request.Header, key)
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
		// This is not sent. It lets net/http go on at once when a kept connection proves closed, as llama-server's do.
		request.Header["Idempotency-Key"] = nil
		request.GetBody = func() (io.ReadCloser, error) {
			pieces := net.Buffers(slices.Clone(body))
			return io.NopCloser(&pieces), nil
		}
		request.Body, _ = request.GetBody()
	}
	for _, piece := range body {
		request.ContentLength += int64(len(piece))
	}
	if request.ContentLength > 0 && request.ContentLength < 4<<10 { // small enough to share a packet with the header
		request.Body = io.NopCloser(bytes.NewReader(bytes.Join(body, nil)))
	}
	for name, value := range e.Headers {
		request.Header.Set(name, value)
	}
}
