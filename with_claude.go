// The back end that uses the local claude program as a plain model: "llm": {"backend": "claude"}.
// Its own tools, hooks and MCP servers are off, so every action still goes through satchel's sandbox.
//
// Needs: anthropic

package main

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

func init() {
	register(Addon{
		Name: "claude", Config: map[string]any{"claude": claudeConfig{}}, Doctor: claudeDoctor,
		Backends: map[string]func(*Agent, *Model) (Backend, error){"claude": newClaudeClient},
	})
}

type claudeConfig struct {
	Command string   `json:"command"`
	Env     []string `json:"env"` // further variables that it gets, such as a cloud's credentials
}

type claudeClient struct {
	claudeConfig
	agent *Agent
	model *Model
}

func newClaudeClient(a *Agent, m *Model) (Backend, error) {
	c := &claudeClient{agent: a, model: m}
	a.Config.Section("claude", &c.claudeConfig)
	if c.Command = cmp.Or(c.Command, "claude"); strings.ContainsAny(c.Command, `/\`) {
		c.Command = a.Config.Path(c.Command)
	}
	m.URL = &url.URL{Scheme: "cli", Host: "claude"} // base_url is not used, and must not be shown as if it were
	return c, nil
}

// Complete resumes the program's own conversation if that holds exactly this history, and otherwise starts one.
func (c *claudeClient) Complete(ctx context.Context, request *Request, stream func(Delta)) (*Reply, error) {
	if len(request.Tools) > 0 {
		return nil, &LLMError{Cause: CauseTools, Message: "claude runs with tool calling off"}
	}
	if err := os.MkdirAll(c.agent.StatePath("claude"), 0o700); err != nil {
		return nil, diskError(err)
	}
	last := len(request.Messages) - 1
	if id := c.takeBookmark(request); id != "" {
		reply, err := c.converse(ctx, request, request.Messages[last:], stream, "--resume", id)
		if refusal := new(LLMError); !errors.As(err, &refusal) || !strings.Contains(refusal.Body, "No conversation found") {
			return reply, err
		}
	} else if request.Session == "" {
		return c.converse(ctx, request, request.Messages, stream, "--no-session-persistence")
	}
	return c.converse(ctx, request, request.Messages, stream)
}

// bookmark names the file that holds the id of the conversation which has these messages, and no more.
func (c *claudeClient) bookmark(request *Request, messages []*Message) string {
	digests := anthropicDigests(&Request{System: request.System, Messages: messages})
	name := sha256.Sum256(encodeJSON([]string{request.Session, c.model.Model, digests[len(messages)]}))
	return filepath.Join(c.agent.StatePath("claude"), fmt.Sprintf("%.12x", name))
}

var claudeSessionID = pattern(`^\w[\w-]*$`)

// takeBookmark removes it, since even an attempt that fails may add to the conversation.
func (c *claudeClient) takeBookmark(request *Request) (id string) {
	path := c.bookmark(request, request.Messages[:len(request.Messages)-1])
	if data, err := readFile(path, 200); err == nil && os.Remove(path) == nil && claudeSessionID().Match(data) {
		return string(data)
	}
	return ""
}

// converse sends the messages that the program lacks, and leaves a bookmark for the next request.
func (c *claudeClient) converse(ctx context.Context, request *Request, news []*Message, stream func(Delta), flags ...string) (*Reply, error) {
	prompt := filepath.Join(c.agent.StatePath("claude"), "prompt-"+newID())
	if err := os.WriteFile(prompt, []byte(request.System), 0o600); err != nil {
		return nil, diskError(err)
	}
	defer os.Remove(prompt)
	child, err := c.child(ctx, append(flags, "--system-prompt-file", prompt))
	if err != nil {
		return nil, err
	}
	child.Stdin = bytes.NewReader(claudeInput(news))
	run := &claudeRun{stream: stream, secrets: c.agent.Secrets}
	reply, err := run.run(child, seconds(cmp.Or(c.model.SilenceSeconds, 1800)))
	if err = cmp.Or(ctx.Err(), err); err == nil && request.Session != "" {
		kept, _, _ := readActions(reply.Text, func(string) bool { return false })
		history := append(slices.Clip(request.Messages), &Message{Role: RoleAssistant, Text: kept})
		os.WriteFile(c.bookmark(request, history), []byte(run.result.Session), 0o600) // without it, the history is sent again
	}
	return reply, err
}

func (c *claudeClient) child(ctx context.Context, flags []string) (*Child, error) {
	program, err := exec.LookPath(c.Command)
	if err == nil && c.agent.Workspace.Exposed(program) {
		err = fmt.Errorf("%s is in the workspace, where the model could change it", program)
	}
	if err != nil {
		return nil, &LLMError{Cause: CauseAddress, Message: err.Error() + "\nInstall Claude Code outside the workspace, or give its path in claude.command."}
	}
	argv := []string{
		program, "-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose", "--include-partial-messages",
		"--tools", "", "--strict-mcp-config", "--disable-slash-commands", "--safe-mode", "--model", c.model.Model,
	}
	child := c.agent.Workspace.NewChild(ctx, append(argv, flags...), c.environment())
	child.Dir = c.agent.StatePath("claude") // it obeys settings in its folder, and older versions resume only in the same one
	return child, nil
}

// environment holds the program's own login and the way to the network, but no key that is meant for another.
func (c *claudeClient) environment() []string {
	env := BasicEnvironment(strings.Fields("CLAUDE_CONFIG_DIR XDG_CONFIG_HOME NODE_EXTRA_CA_CERTS SSL_CERT_FILE " +
		"HTTP_PROXY HTTPS_PROXY NO_PROXY http_proxy https_proxy no_proxy")...)
	// Without these, a key or a conversation that is meant for a gateway or a cloud would go to Anthropic.
	for _, name := range []string{"ANTHROPIC_BASE_URL", "CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY"} {
		if value := c.agent.Config.Getenv(name); value != "" {
			env = append(env, name+"="+value)
		}
	}
	logins := append([]string{"ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"}, c.Env...)
	return slices.Concat(env, c.agent.Config.SecretEnvironment(logins), []string{
		"CLAUDE_CODE_DISABLE_ATTACHMENTS=1", // or code that prints "@/etc/passwd" would have that file read for it
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
	})
}

// claudeInput returns one user message, which is all that the program takes. Several are spelled out in it.
func claudeInput(messages []*Message) []byte {
	var blocks []map[string]any
	if len(messages) > 1 {
		blocks = anthropicContent(&Message{Text: "This is our conversation so far. Reply to its last message, without these tags."})
	}
	for _, m := range messages {
		text := m.Text
		if len(messages) > 1 || strings.HasPrefix(strings.TrimSpace(text), "/") { // which would be a command to the program
			text = fmt.Sprintf("<%s>\n%s\n</%[1]s>", m.Role, strings.NewReplacer("</user>", `<\/user>`, "</assistant>", `<\/assistant>`).Replace(text))
		}
		blocks = append(blocks, anthropicContent(&Message{Text: text, Images: m.Images})...)
	}
	return append(encodeJSON(map[string]any{"type": "user", "message": map[string]any{"role": RoleUser, "content": blocks}}), '\n')
}

func claudeDoctor(_ context.Context, a *Agent) []Finding {
	if a.Model.ModelConfig.Backend != "claude" {
		return nil
	}
	address := cmp.Or(a.Config.Getenv("ANTHROPIC_BASE_URL"), "https://api.anthropic.com")
	return []Finding{{Topic: "claude", Text: a.T("the program signs in and connects by its own settings"), Addresses: []string{address}}}
}
