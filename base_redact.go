// Redaction: the secrets that an agent knows, and their removal from any text that leaves it.

package main

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"
)

// Shorter values are placeholders such as "ollama" or "1"; replacing those would garble ordinary text.
const minSecretBytes = 8

// isPlaceholder also knows the longer stand-ins for a key that local servers suggest.
func isPlaceholder(value string) bool {
	return len(value) < minSecretBytes || slices.Contains([]string{"lm-studio", "lmstudio", "not-needed", "anything", "placeholder"}, value)
}

// Secrets is a set of values to hide. The zero value is ready, and safe for concurrent use.
type Secrets struct {
	mu     sync.RWMutex
	values []string // longest first, so that one inside another leaves no remains
}

// Add hides values from now on.
func (s *Secrets) Add(values ...string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, value := range values {
		escaped := encodeJSON(value)
		for _, form := range []string{value, string(escaped[1 : len(escaped)-1])} {
			if !isPlaceholder(value) && !slices.Contains(s.values, form) {
				s.values = append(s.values, form)
			}
		}
	}
	sortBy(s.values, func(a, b string) int { return len(b) - len(a) })
}

// Redact returns text without the secrets.
func (s *Secrets) Redact(text string) string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, value := range s.values {
		text = strings.ReplaceAll(text, value, "[redacted]")
	}
	return text
}

// AddHeaders hides the values of the headers, or variables, whose names say that they carry credentials.
func (s *Secrets) AddHeaders(headers map[string]string) {
	for name, value := range headers {
		if containsAny(strings.ToLower(name), "auth", "key", "token", "secret", "cookie", "passw") {
			s.Add(value, value[strings.LastIndexByte(value, ' ')+1:])
		}
	}
}

// RedactJSON is Redact for a JSON object. What is not one, or would no longer be, becomes empty.
func (s *Secrets) RedactJSON(object json.RawMessage) json.RawMessage {
	if redacted := []byte(s.Redact(string(object))); json.Valid(redacted) {
		return redacted
	}
	return json.RawMessage("{}")
}
