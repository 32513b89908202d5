// MCP with a child process: a line of JSON for each message.

package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// mcpExitWait is how long a server has to exit by itself before it is sent signals.
const mcpExitWait = time.Second

var errMCPExited = errors.New("it exited")

type mcpStdio struct {
	client *mcpClient
	lines  chan []byte
	gone   chan struct{} // closed when the server and all that it started have ended
}

func mcpOpenStdio(_ context.Context, c *mcpClient) (mcpTransport, error) {
	child, err := c.server.child()
	if err != nil {
		return nil, err
	}
	var stderr headAndTail
	child.Stderr = &stderr
	stdin, inErr := child.StdinPipe()
	stdout, outErr := child.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, err
	} else if err := child.Start(); err != nil {
		return nil, err
	}
	t := &mcpStdio{client: c, lines: make(chan []byte, 16), gone: make(chan struct{})}
	hangUp := func() {
		stdin.Close()
		time.AfterFunc(mcpExitWait, child.Stop)
	}
	context.AfterFunc(c.ctx, hangUp)
	go t.write(stdin)
	go func() {
		defer close(t.gone)
		if err := t.read(stdout); err != io.EOF {
			c.end(err)
		}
		hangUp()
		child.Wait()
		c.end(fmt.Errorf("%w with code %d: %s", errMCPExited, child.ProcessState.ExitCode(), mcpLastWords(c.server.agent.Secrets.Redact(stderr.String()))))
	}()
	return t, nil
}

// mcpLastWords keeps both ends: Node names an error before its stack, and Python after.
func mcpLastWords(stderr string) string {
	return cmp.Or(oneLine(clip(plainText(stderr), 900, ""), 1000), "it wrote nothing to stderr")
}

// child prepares the server's process. That is not confined, so nothing that it runs may be the model's to write.
func (m *mcpServer) child() (*Child, error) {
	dir, env := m.agent.Config.Path(m.Cwd), BasicEnvironment()
	for name, value := range m.Env {
		env = append(env, name+"="+value)
	}
	program := m.Command
	if filepath.Base(program) != program {
		program = absolutePath(dir, program)
	}
	program, err := exec.LookPath(program)
	if err != nil {
		return nil, fmt.Errorf("%w; \"command\" is a program on PATH or the path of one, and its arguments go in \"args\"", err)
	}
	if _, err := os.Stat(dir); err != nil {
		return nil, fmt.Errorf("\"cwd\": %w", err)
	}
	code := []string{program, dir}
	words := strings.Fields(strings.ReplaceAll(strings.Join(m.Args, " "), "=", " ")) // as in sh -c, or --require=FILE
	for _, arg := range append(words, m.Args...) {
		if path := absolutePath(dir, arg); mcpLooksLikeCode(path) {
			code = append(code, path)
		}
	}
	if i := slices.IndexFunc(code, m.agent.Workspace.Exposed); i >= 0 {
		return nil, fmt.Errorf("the model can write %s, and a server runs unconfined; move it out of the workspace", code[i])
	}
	child := m.agent.Workspace.NewChild(context.Background(), append([]string{program}, m.Args...), env)
	child.Dir = dir
	return child, nil
}

// mcpLooksLikeCode tells a script from the data that a server may well be given in the workspace.
func mcpLooksLikeCode(path string) bool {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
		return true
	}
	const scripts = ".py .pyz .js .mjs .cjs .ts .mts .sh .bash .ps1 .bat .cmd .rb .pl .php .lua .go .jar .dll"
	return slices.Contains(strings.Fields(scripts), strings.ToLower(filepath.Ext(path)))
}

func (t *mcpStdio) read(stdout io.Reader) error {
	for r := bufio.NewReaderSize(stdout, 64<<10); ; {
		line, err := readLine(r)
		if err != nil {
			return err
		}
		if reply := t.client.receive(line); reply != nil {
			ctx, cancel := context.WithTimeout(t.client.ctx, mcpCourtesy)
			t.send(ctx, *reply, nil)
			cancel()
		}
	}
}

// write has a goroutine to itself, so that a server that stops reading keeps nobody from giving up.
func (t *mcpStdio) write(stdin io.Writer) {
	for {
		select {
		case line := <-t.lines:
			stdin.Write(line) // if the server is gone, read finds out why
		case <-t.client.ctx.Done():
			return
		}
	}
}

func (t *mcpStdio) send(ctx context.Context, message mcpMessage, _ http.Header) error {
	select {
	case t.lines <- message.line():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-t.client.ctx.Done():
		return context.Cause(t.client.ctx)
	}
}

func (t *mcpStdio) close() { <-t.gone }
