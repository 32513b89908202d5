// What one server wants done differently. It is learned from refusals, since tables of model names rot.

package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// A dialect is a value: adapt returns a new one.
type dialect struct {
	refused        map[string]bool // optional fields, of the request or of a message
	needsReasoning bool            // DeepSeek: "The `reasoning_content` in the thinking mode must be passed back"
	needsSignature bool            // Gemini: "Function call is missing a thought_signature"
	noSystem       bool            // old Gemma templates: "System role not supported"
	shortIDs       bool            // Mistral: "Tool call id was X but must be a-z, A-Z, 0-9, with a length of 9"
	noEcho         bool            // it cannot verify its own signed reasoning, as after an edit or a change of key
}

// A negotiator keeps one server's dialect for all sessions.
type negotiator struct {
	mu      sync.Mutex
	dialect dialect
}

// negotiate posts a request with the wanted parameters, and again for as long as a refusal teaches it something.
func (n *negotiator) negotiate(wanted map[string]any, stream func(Delta), post func(dialect, map[string]any) (*Reply, error)) (*Reply, error) {
	for {
		n.mu.Lock()
		d := n.dialect
		n.mu.Unlock()
		params := d.params(wanted)
		reply, err := post(d, params)
		var refusal *LLMError
		if !errors.As(err, &refusal) {
			return reply, err
		}
		next, change := d.adapt(refusal, params)
		if next == nil {
			return nil, err
		}
		n.mu.Lock()
		n.dialect = *next
		n.mu.Unlock()
		stream(Delta{Notice: change})
	}
}

func (d dialect) callID(id string) string {
	if d.shortIDs {
		return fmt.Sprintf("%x", sha256.Sum256([]byte(id)))[:9]
	}
	return id
}

// otherName returns the other spelling of a parameter, or "": some servers know one, some the other.
func otherName(name string) string {
	return map[string]string{"max_tokens": "max_completion_tokens", "max_completion_tokens": "max_tokens"}[name]
}

// params renames or drops what the server has refused. A null value takes a field out as well.
func (d dialect) params(wanted map[string]any) map[string]any {
	params := map[string]any{}
	for name, value := range wanted {
		if d.refused[name] {
			name = otherName(name)
		}
		if name != "" && !d.refused[name] && value != nil {
			params[name] = value
		}
	}
	return params
}

// adapt returns a dialect that avoids the refusal, or nil, and what the user should know of the change.
// Each change can be made only once, so retrying ends.
func (d dialect) adapt(refusal *LLMError, sent map[string]any) (next *dialect, notice string) {
	if refusal.Cause != CauseRequest {
		return nil, ""
	}
	text := strings.ToLower(refusal.Body)
	switch {
	case !d.needsReasoning && containsAny(text, "must be passed back", "reasoning_content is missing"):
		d.needsReasoning = true
	case !d.needsSignature && strings.Contains(text, "missing a thought_signature"):
		d.needsSignature = true
	case !d.noSystem && containsAny(text, "system role not supported", "only user and assistant roles", "instruction is not enabled"):
		d.noSystem = true
	case !d.shortIDs && containsAny(text, "tool call id", "].id'"):
		d.shortIDs = true
	case !d.noEcho && containsAny(text, "bound to a different conversation", "invalid `signature`", "blocks in the latest assistant message",
		"invalid_encrypted_content", "without its required"):
		d.noEcho = true
	default:
		return d.without(refusal, sent)
	}
	return &d, ""
}

// without gives up the optional field that a refusal names.
func (d dialect) without(refusal *LLMError, sent map[string]any) (next *dialect, notice string) {
	candidates := append(slices.Sorted(maps.Keys(sent)), "reasoning_content", "reasoning_details", "extra_content", "reasoning")
	name := refusal.Names(slices.DeleteFunc(candidates, func(name string) bool { return d.refused[name] }))
	if name == "" {
		return nil, ""
	}
	refused := map[string]bool{name: true}
	maps.Copy(refused, d.refused)
	d.refused = refused
	renamed := otherName(name) != "" && !refused[otherName(name)]
	if sent[name] != nil && name != "stream_options" && !renamed {
		notice = fmt.Sprintf("the server refuses the parameter %q, so it is left out", name)
	}
	return &d, notice
}

// Names returns the one of fields that the server's complaint mentions first, or "".
func (e *LLMError) Names(fields []string) (first string) {
	text := strings.ReplaceAll(e.Body, "include_usage", "stream_options")
	earliest := len(text)
	for _, field := range fields {
		if at := regexp.MustCompile(`\b` + regexp.QuoteMeta(field) + `\b`).FindStringIndex(text); at != nil && at[0] < earliest {
			first, earliest = field, at[0]
		}
	}
	return first
}
