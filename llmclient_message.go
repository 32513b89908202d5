// What is said to a model and what comes back, in a form that belongs to no provider.

package main

import (
	"context"
	"encoding/json"
	"slices"
)

// The roles of a Message. The system prompt is not a message: see Request.
const (
	RoleUser      = "user"
	RoleAssistant = "assistant"
	RoleTool      = "tool"
)

// SourceAgent marks a summary, a correction, or a stand-in for a reply that never came.
const SourceAgent = "agent"

// A Message is one item of a conversation. Once stored it is never changed: edit a copy.
type Message struct {
	Role      string  `json:"role"`
	Text      string  `json:"text"`
	Note      string  `json:"note,omitempty"` // a remark from the agent to the model, sent after Text
	Images    []Image `json:"images,omitempty"`
	Source    string  `json:"source,omitempty"` // who wrote it, if not the role's usual author
	Joined    bool    `json:"joined,omitempty"` // it came in the middle of a turn
	Reasoning string  `json:"reasoning,omitempty"`

	Calls []ToolCall `json:"calls,omitempty"`
	Echo  *Echo      `json:"echo,omitempty"`

	CallID string `json:"callId,omitempty"` // the call that a tool message answers
	Failed bool   `json:"failed,omitempty"`
	Pin    string `json:"pin,omitempty"` // names a message that summaries keep, such as a loaded skill
}

// An Image is a picture in a message.
type Image struct {
	MediaType string `json:"mediaType"`
	Data      []byte `json:"data"`
}

// A ToolCall is one action that the model asked for.
type ToolCall struct {
	ID      string          `json:"id"`
	Name    string          `json:"name"`
	Args    json.RawMessage `json:"args"`              // always a JSON object
	Inline  bool            `json:"inline,omitempty"`  // it stands in its message's text
	Problem string          `json:"problem,omitempty"` // if set, the call does not run and this is its result
	Extra   json.RawMessage `json:"extra,omitempty"`   // goes back where the message's Echo does
}

// newToolCall makes a call from what a model wrote. Broken arguments become a correction.
func newToolCall(id, name, args string) ToolCall {
	call := ToolCall{ID: id, Name: name, Args: json.RawMessage("{}")}
	var object map[string]json.RawMessage
	switch err := decodeJSON(args, &object); {
	case oneLine(args, 1) == "":
	case !json.Valid([]byte(args)):
		call.Problem = "The arguments are not valid JSON (" + err.Error() + "). Send one JSON object."
	case err != nil:
		call.Problem = "The arguments must be one JSON object."
	case object != nil:
		call.Args = encodeJSON(json.RawMessage(args))
	}
	return call
}

// An Echo is opaque data, such as signed reasoning, that goes back only to the model it came from.
type Echo struct {
	Origin string                     `json:"origin"` // see Endpoint.Origin
	Fields map[string]json.RawMessage `json:"fields,omitempty"`
}

// A ToolSpec is a tool as a model sees it.
type ToolSpec struct {
	Name        string         `json:"name"`
	Description string         `json:"description"`
	Parameters  map[string]any `json:"parameters"`
}

// A Request asks for one reply. Its messages suit the strictest chat template: a user message is
// first, roles alternate, none is empty, and each call is followed by its result.
type Request struct {
	System   string
	Messages []*Message
	Tools    []ToolSpec     // empty under the inline protocol
	Params   map[string]any // the session's parameters, which win over the endpoint's
	Session  string         // empty for a request that is no part of a conversation
	Prefix   *Prefix        // may be nil
}

// A Reply is a whole answer from a model.
type Reply struct {
	Message
	Cut   bool // it stopped at a length limit or a content filter
	Usage Usage
}

// Usage counts tokens, as far as the server reports them. Cached is a part of Input.
type Usage struct {
	Input  int `json:"inputTokens"`
	Output int `json:"outputTokens"`
	Cached int `json:"cachedTokens"`
}

// A Delta is a piece of a reply on its way, or a notice for the user.
type Delta struct{ Text, Reasoning, Notice string }

// A Backend is a wire protocol to a model. It is used by many sessions at once.
// Complete makes one attempt: it fails with an *LLMError, and the agent decides what follows.
type Backend interface {
	Complete(ctx context.Context, request *Request, stream func(Delta)) (*Reply, error)
}

// A Prefix remembers how a session's last request was encoded. Since the next one extends it,
// a round costs only the encoding of what is new.
type Prefix struct {
	dialect  string
	messages []*Message
	ends     []int
	data     []byte
}

// Encode joins the encodings of messages. The dialect names everything else that encode depends on.
func (p *Prefix) Encode(dialect string, messages []*Message, encode func(*Message) []byte) []byte {
	if p == nil {
		p = new(Prefix)
	}
	same := sharedPrefix(p.messages, messages)
	if same == 0 || dialect != p.dialect {
		*p = Prefix{dialect: dialect}
	} else if same < len(p.messages) {
		// Clipping forces a copy: the transport may still be reading the old bytes.
		p.messages, p.ends, p.data = p.messages[:same], p.ends[:same], slices.Clip(p.data[:p.ends[same-1]])
	}
	for _, m := range messages[len(p.messages):] {
		p.data = append(p.data, encode(m)...)
		p.messages, p.ends = append(p.messages, m), append(p.ends, len(p.data))
	}
	return p.data
}

// sharedPrefix counts the leading messages that are the very same in both lists.
func sharedPrefix(a, b []*Message) (n int) {
	for n < len(a) && n < len(b) && a[n] == b[n] {
		n++
	}
	return n
}
