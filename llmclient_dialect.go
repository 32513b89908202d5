// What one server wants done differently. It is learned from refusals, since tables of model names rot.

package main

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// A dialect is a value: adapt returns a new one.
type dialect struct {
	refused        map[string]bool // optional fields, of the request or of a message
	needsReasoning bool            // DeepSeek: "The `reasoning_content` in the thinking mode must be passed back"
	needsSignature bool            // Gemini: "Function call is missing a thought_signature"
	noSystem       bool            // old Gemma templates: "System role not supported"
	shortIDs       bool            // Mistral: "Tool call id was X but must be a-z, A-Z, 0-9, with a length of 9"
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
