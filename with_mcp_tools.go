// An MCP server's tools as the agent's own: listing, naming and calling them, and reading their results.

package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// mcpMaxTools, and as many pages, are far more than a model can choose among. They end a list that has no end.
const mcpMaxTools = 2000

// An mcpTool is a tool as its server lists it.
type mcpTool struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	InputSchema Schema `json:"inputSchema"`

	server   *mcpServer
	mirrored mcpMirrored
	renamed  map[string]string // from an argument's name for the model to its name for the server
}

func (m *mcpServer) listTools(ctx context.Context, c *mcpClient) (tools []*Tool, err error) {
	listed, err := c.listTools(ctx)
	if err != nil {
		return nil, err
	}
	remote := map[string]*mcpTool{}
	for _, raw := range listed {
		tool := &mcpTool{server: m, mirrored: mcpMirrored{}}
		err := decodeJSON(string(raw), tool)
		if tool.Name == "" || m.Tools != nil && !matchesAny(m.Tools, tool.Name) {
			continue
		}
		if err == nil && m.URL != "" && c.version == mcpModern {
			err = tool.mirrored.find(mcpObject(tool.InputSchema), nil, true)
		}
		if err != nil {
			m.agent.Warn("MCP server %s: the tool %q is left out: %v", m.name, oneLine(tool.Name, 80), err)
		} else {
			remote[m.name+"__"+tool.Name] = tool
		}
	}
	labels := slices.Sorted(maps.Keys(remote)) // a stable order keeps the prompt in the model's cache
	for i, name := range mcpSafeNames(labels) {
		tools = append(tools, remote[labels[i]].adopt(name, labels[i]))
	}
	for _, glob := range m.Tools {
		if !slices.ContainsFunc(labels, func(label string) bool { return matchesAny([]string{m.name + "__" + glob}, label) }) {
			m.agent.Warn("MCP server %s has no tool that matches %q in its \"tools\"", m.name, glob)
		}
	}
	return tools, nil
}

// listTools stops at a cursor that it has seen: some servers repeat the last, or end with an empty one.
func (c *mcpClient) listTools(ctx context.Context) (tools []json.RawMessage, err error) {
	params, seen := mcpObject{}, map[string]bool{"": c.version != mcpModern}
	for {
		var page struct {
			Tools      []json.RawMessage
			NextCursor *string
		}
		if err := c.request(ctx, c.version, "tools/list", params, nil, &page); err != nil {
			return nil, err
		}
		if tools = append(tools, page.Tools...); max(len(tools), len(seen)) > mcpMaxTools {
			return nil, fmt.Errorf("its list of tools is %w of %d", errTooLong, mcpMaxTools)
		} else if page.NextCursor == nil || seen[*page.NextCursor] {
			return tools, nil
		}
		params["cursor"], seen[*page.NextCursor] = *page.NextCursor, true
	}
}

var mcpUnsafe = pattern(`[^A-Za-z0-9_-]`)

// mcpSafeNames gives distinct names that every model API accepts: one bad name fails each request.
// A name that is fine stays as it is.
func mcpSafeNames(names []string) (safe []string) {
	const longest = 64
	taken := map[string]bool{}
	for _, name := range names {
		taken[name] = true
	}
	for _, name := range names {
		plain := mcpUnsafe().ReplaceAllString(name, "_")
		if len(plain) > longest || plain != name && taken[plain] {
			plain = fmt.Sprintf("%s_%.4x", headOf(plain, longest-9), sha256.Sum256([]byte(name)))
		}
		safe, taken[plain] = append(safe, plain), true
	}
	return safe
}

// adopt makes the agent's tool. Arguments such as $top are renamed for the same reason as tools are.
func (t *mcpTool) adopt(name, label string) *Tool {
	schema, properties := Schema{}, mcpObject{}
	maps.Copy(schema, t.InputSchema)
	schema["type"], schema["properties"], t.renamed = "object", properties, map[string]string{}
	keys, description := slices.Sorted(maps.Keys(t.InputSchema.properties())), t.Description
	for i, safe := range mcpSafeNames(keys) {
		if properties[safe] = t.InputSchema.properties()[keys[i]]; safe == keys[i] {
			continue
		}
		t.renamed[safe] = keys[i]
		description += fmt.Sprintf(" (Give %s as %s.)", keys[i], safe)
		if at := slices.Index(schema.list("required"), any(keys[i])); at >= 0 {
			schema.list("required")[at] = safe
		}
	}
	return &Tool{Name: name, Label: label, Description: t.server.agent.Secrets.Redact(description), Schema: schema, Run: t.run}
}

type mcpResult struct {
	Content           json.RawMessage
	StructuredContent any
	IsError           bool

	ResultType    string
	InputRequests mcpObject
	RequestState  *string
}

func (t *mcpTool) run(ctx context.Context, call *Call) (Result, error) {
	given, args := mcpObject{}, mcpObject{}
	if err := decodeJSON(string(call.Args), &given); err != nil {
		return Result{}, err
	}
	for name, value := range given {
		args[cmp.Or(t.renamed[name], name)] = value
	}
	var result mcpResult
	err := t.server.use(ctx, seconds(cmp.Or(t.server.TimeoutSeconds, 300)), func(ctx context.Context, c *mcpClient) (err error) {
		result, err = t.call(ctx, c, args)
		return err
	})
	if err != nil {
		return Result{}, fmt.Errorf("MCP server %s: %w", t.server.name, err)
	}
	return result.read()
}

// call goes on for as long as a modern server hands back a state to be called again with.
func (t *mcpTool) call(ctx context.Context, c *mcpClient, args mcpObject) (mcpResult, error) {
	params, header := mcpObject{"name": t.Name, "arguments": args}, t.mirrored.header(t.Name, args)
	for pause := time.Duration(0); ; pause = min(2*pause+10*time.Millisecond, time.Second) {
		var result mcpResult
		if err := c.request(ctx, c.version, "tools/call", params, header, &result); err != nil || result.ResultType != "input_required" {
			return result, err
		} else if len(result.InputRequests) > 0 || result.RequestState == nil {
			return result, errors.New("the tool asks for input, which satchel cannot give")
		} else if params["requestState"] = *result.RequestState; !sleep(ctx, pause) {
			return result, ctx.Err()
		}
	}
}

func (r mcpResult) read() (Result, error) {
	var parts []mcpContent
	if r.Content != nil {
		if err := json.Unmarshal(r.Content, &parts); err != nil {
			return Result{}, fmt.Errorf("the tool ran, but its result is malformed: %w", err)
		}
	}
	result, texts := Result{Failed: r.IsError}, []string{}
	for _, part := range parts {
		texts = append(texts, cmp.Or(part.Resource, &part).read(&result))
	}
	if r.StructuredContent != nil && !r.repeats(r.StructuredContent, texts) {
		texts = append(texts, string(encodeJSON(r.StructuredContent)))
	}
	result.Text = strings.Join(texts, "\n")
	return result, nil
}

// read returns a part's text, or a line in its place, and adds a picture to the result.
func (c *mcpContent) read(result *Result) string {
	if c.Type == "resource_link" {
		return fmt.Sprintf("[link: %s %s]", c.Name, c.URI)
	} else if c.Data == "" && c.Blob == "" {
		return c.Text
	}
	data, err := base64.StdEncoding.DecodeString(c.Data + c.Blob)
	switch image, isPicture := NewImage(data); {
	case err != nil:
	case isPicture:
		result.Images = append(result.Images, image)
		return "[picture]"
	case strings.HasPrefix(c.MimeType, "text/"):
		if text, err := decodeText(data); err == nil {
			return text
		}
	}
	return fmt.Sprintf("[not shown: %s, %s]", cmp.Or(c.MimeType, "data"), byteCount(int64(len(data))))
}

// repeats reports whether structured content says only what the other content does, in the ways that SDKs
// copy one to the other. Either can hold the only copy, and a second one would double what the model reads.
func (r mcpResult) repeats(structured any, texts []string) bool {
	same := func(value any, text string) bool {
		var parsed any
		return value == any(text) || decodeJSON(text, &parsed) == nil && sameJSON(parsed, value)
	}
	if same(structured, strings.Join(texts, "\n")) {
		return true
	}
	switch value := structured.(type) {
	case []any:
		return slices.EqualFunc(value, texts, same) || same(value, string(r.Content))
	case mcpObject:
		return len(value) == 1 && r.repeats(slices.Collect(maps.Values(value))[0], texts)
	}
	return false
}
