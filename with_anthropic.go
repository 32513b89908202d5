// The back end for Anthropic's Messages API: "llm": {"backend": "anthropic"}.
// Unlike Anthropic's compatible endpoint, it caches the prompt and keeps signed thinking between tool calls.

package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
)

func init() {
	register(Addon{Name: "anthropic", Backends: map[string]func(*Agent, *Model) (Backend, error){"anthropic": newAnthropicClient}})
}

// anthropicMaxTokens is sent since the API demands a limit. Thinking counts against it, so it is generous.
const anthropicMaxTokens = 32000

type anthropicClient struct {
	endpoint *Endpoint
	negotiator
	ceiling atomic.Int64 // of max_tokens, once a refusal has stated one
}

func newAnthropicClient(a *Agent, m *Model) (Backend, error) {
	// Anthropic's own clients are given the address without /v1, so that is how it is often written.
	m.URL.Path = strings.TrimSuffix(strings.TrimSuffix(m.URL.Path, "/messages"), "/v1") + "/v1"
	headers := map[string]string{"Anthropic-Version": "2023-06-01"}
	for name, value := range m.Headers {
		headers[http.CanonicalHeaderKey(name)] = value
	}
	m.Headers, m.Probe = headers, m.Window
	m.Authorize = func(header http.Header, key string) { header.Set("X-Api-Key", key) }
	chosen := m.KeyCommand != nil || m.APIKey != "" && m.APIKey != a.Config.Getenv("OPENAI_API_KEY")
	if key := strings.TrimSpace(a.Config.Getenv("ANTHROPIC_API_KEY")); key != "" && !chosen && m.Address() == "https://api.anthropic.com/v1" {
		a.Secrets.Add(key)
		m.Key, m.KeyNote = func(context.Context, string) (string, error) { return key, nil }, "The key from ANTHROPIC_API_KEY was sent."
	}
	return &anthropicClient{endpoint: m.Endpoint}, nil
}

func (c *anthropicClient) Complete(ctx context.Context, request *Request, stream func(Delta)) (*Reply, error) {
	wanted := map[string]any{"cache_control": map[string]string{"type": "ephemeral"}}
	maps.Copy(wanted, c.endpoint.Params)
	maps.Copy(wanted, request.Params)
	limit := anthropicMaxTokens
	for _, name := range []string{"max_completion_tokens", "max_tokens"} { // taken out, so that it is never dropped
		json.Unmarshal(encodeJSON(wanted[name]), &limit)
		delete(wanted, name)
	}
	digests := sync.OnceValue(func() []string { return anthropicDigests(request) })
	return c.negotiate(wanted, stream, func(d dialect, params map[string]any) (*Reply, error) {
		encoder := anthropicEncoder{dialect: d, endpoint: c.endpoint, request: request, digests: digests}
		response, err := c.post(ctx, encoder, params, limit)
		if err != nil {
			return nil, err
		}
		defer response.Close()
		reply, layout, err := decodeAnthropic(response, stream)
		if layout != nil && len(request.Tools) > 0 {
			reply.Echo = &Echo{Origin: c.endpoint.Origin(), Fields: map[string]json.RawMessage{
				"blocks": encodeJSON(layout), "after": encodeJSON(digests()[len(request.Messages)]),
			}}
		}
		return reply, err
	})
}

var anthropicCeiling = pattern(`max_tokens: \d+ > (\d+)`)

// post lowers max_tokens for a model that writes less, and for a server that counts it against a small context.
func (c *anthropicClient) post(ctx context.Context, encoder anthropicEncoder, params map[string]any, limit int) (*Response, error) {
	for {
		limit = min(limit, cmp.Or(int(c.ceiling.Load()), limit))
		response, err := c.endpoint.Post(ctx, "/messages", encoder.body(params, limit)...)
		var refusal *LLMError
		if !errors.As(err, &refusal) || !containsAny(refusal.Body, "max_tokens", "output tokens") {
			return response, err
		}
		ceiling := cmp.Or(firstNumber(anthropicCeiling().FindStringSubmatch(refusal.Message)), refusal.Window/5)
		if ceiling == 0 || ceiling >= limit {
			return nil, err
		}
		c.ceiling.Store(int64(ceiling))
	}
}

// anthropicDigests returns, at each index n, a name for the prompt, the tools and the first n messages together.
func anthropicDigests(request *Request) []string {
	hash := sha256.New()
	add := func(values ...any) string {
		for _, value := range values {
			text := fmt.Sprintf("%s", value)
			fmt.Fprintf(hash, "%d:%s", len(text), text)
		}
		return fmt.Sprintf("%.12x", hash.Sum(nil))
	}
	digests := []string{add(request.System, encodeJSON(request.Tools))}
	for _, m := range request.Messages {
		for _, image := range m.Images {
			add(image.Data)
		}
		for _, call := range m.Calls {
			add(call.ID, call.Name, call.Args)
		}
		digests = append(digests, add(m.Role, m.Text))
	}
	return digests
}
