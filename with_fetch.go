// web_fetch: a page as readable text. with_fetch_guard.go decides where it may go.

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"
)

// fetchMaxBytes counts after decompression.
const fetchMaxBytes = 8 << 20

type fetchConfig struct {
	PrivateHosts   []string                     `json:"private_hosts"`
	OnlyHosts      []string                     `json:"only_hosts"`
	Headers        map[string]map[string]string `json:"headers"` // by origin
	Proxy          string                       `json:"proxy"`
	TrustProxy     bool                         `json:"trust_proxy"`
	CAFile         string                       `json:"ca_file"`
	TimeoutSeconds float64                      `json:"timeout_seconds" min:"0.001"`
}

func init() {
	register(Addon{Name: "fetch", Config: map[string]any{"fetch": fetchConfig{}}, Setup: fetchSetup, Doctor: fetchDoctor})
}

func fetchConfigOf(c *Config) fetchConfig {
	config := fetchConfig{TimeoutSeconds: 30}
	if c.Section("fetch", &config); config.CAFile != "" || c.LLM.CAFile != "" {
		config.CAFile = c.Path(cmp.Or(config.CAFile, c.LLM.CAFile))
	}
	return config
}

func fetchSetup(a *Agent) error {
	config := fetchConfigOf(a.Config)
	password, _ := parseAddress(config.Proxy).User.Password()
	a.Secrets.Add(password)
	for _, headers := range config.Headers {
		a.Secrets.AddHeaders(headers)
	}
	guard := sync.OnceValues(func() (*fetchGuard, error) { return fetchNewGuard(config) })
	if a.Config.Section("fetch", new(fetchConfig)) {
		if _, err := guard(); err != nil {
			return UsageError{fmt.Errorf("%s: %w", a.Config.File, err)}
		}
	}
	a.OfferTool(NewTool("web_fetch", "Read a web page as text.", func(ctx context.Context, s *Session, args struct {
		URL string `json:"url"`
	}) (Result, error) {
		guard, err := guard()
		if err != nil {
			return Result{}, err
		}
		return guard.fetch(ctx, args.URL, s.Agent.Secrets)
	}))
	return nil
}

func fetchDoctor(_ context.Context, a *Agent) []Finding {
	if !slices.Contains(a.Tools, a.Builtins["web_fetch"]) {
		return nil
	}
	config := fetchConfigOf(a.Config)
	finding := Finding{Topic: "web_fetch", Text: a.T("reaches only the listed hosts"), Addresses: slices.Concat(config.OnlyHosts, config.PrivateHosts)}
	if config.OnlyHosts == nil {
		finding.Text = a.T("reaches any public host; fetch.only_hosts narrows that")
		finding.Addresses = slices.Concat([]string{"*"}, finding.Addresses, slices.Sorted(maps.Keys(config.Headers)))
	}
	if config.Proxy != "" {
		finding.Addresses = append(finding.Addresses, parseAddress(config.Proxy).Host)
	}
	return []Finding{finding}
}

func (g *fetchGuard) fetch(ctx context.Context, address string, secrets *Secrets) (Result, error) {
	limit := seconds(g.TimeoutSeconds)
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("the page did not arrive within %s", limit))
	defer cancel()
	if address = strings.TrimSpace(address); !strings.Contains(address, "://") {
		address = "https://" + address
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return Result{}, err
	}
	request.URL.RawQuery = strings.ReplaceAll(request.URL.RawQuery, " ", "%20") // as a browser would
	response, err := (&http.Client{Transport: g}).Do(request)
	if refusal := new(fetchRefusal); errors.As(err, &refusal) {
		return Result{Text: "refused: " + refusal.reason, Hint: refusal.fix, Failed: true}, nil
	} else if err != nil {
		return Result{}, cmp.Or(context.Cause(ctx), err)
	}
	defer response.Body.Close()
	text, err := fetchText(response)
	if response.StatusCode >= 300 {
		return Result{}, errors.New(joinParagraphs("HTTP "+response.Status, oneLine(secrets.Redact(text), 500))) // half a secret would pass redaction
	} else if err != nil {
		return Result{}, cmp.Or(context.Cause(ctx), err)
	}
	return Result{Text: cmp.Or(text, "(the page has no text; it may need JavaScript)")}, nil
}

var fetchTextual = pattern(`^text/|[/+](json|xml|yaml|javascript|x-ndjson|toml)$`)

func fetchText(response *http.Response) (string, error) {
	body, err := io.ReadAll(io.LimitReader(response.Body, fetchMaxBytes+1))
	if err != nil {
		return "", err
	}
	kind, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	if kind == "" || kind == "application/octet-stream" {
		kind, _, _ = strings.Cut(http.DetectContentType(body), ";")
	}
	if !fetchTextual().MatchString(kind) {
		return "", fmt.Errorf("it is %s, and only text can be fetched", kind)
	}
	text := strings.TrimPrefix(headOf(string(body), fetchMaxBytes), "\ufeff")
	if kind == "text/html" || kind == "application/xhtml+xml" {
		text = fetchReadable(text, response.Request.URL)
	}
	if !utf8.ValidString(text) {
		text = "[the page is not UTF-8, so some characters are lost]\n" + strings.ToValidUTF8(text, "\ufffd")
	}
	if len(body) > fetchMaxBytes {
		text += "\n[cut: only the first " + byteCount(fetchMaxBytes) + " were fetched]"
	}
	return text, nil
}

// fetchPort returns the port that a URL means.
func fetchPort(address *url.URL) string {
	if address.Scheme == "https" {
		return cmp.Or(address.Port(), "443")
	}
	return cmp.Or(address.Port(), "80")
}
