// The editor in the real program, on a pseudo-terminal.

package main

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
)

type editorPTY struct {
	t           *testing.T
	cmd         *exec.Cmd
	keys, inner *os.File
	found       syscall.Termios

	mu     sync.Mutex
	unseen string
}

func editorStart(t *testing.T, p *project) *editorPTY {
	keys, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		t.Skip(err)
	}
	var number, locked int32
	must(t, editorIoctl(int(keys.Fd()), syscall.TIOCSPTLCK, &locked))
	must(t, editorIoctl(int(keys.Fd()), syscall.TIOCGPTN, &number))
	inner, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	must(t, err)
	t.Cleanup(func() { inner.Close(); keys.Close() })
	p.Env = []string{"TERM=xterm", "NO_COLOR=1"}
	pty := &editorPTY{t: t, cmd: p.Command(), keys: keys, inner: inner}
	pty.found = pty.settings()
	pty.cmd.Stdin, pty.cmd.Stdout, pty.cmd.Stderr = inner, inner, inner
	pty.cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	must(t, pty.cmd.Start())
	go io.Copy(pty, keys)
	return pty
}

func (p *editorPTY) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.unseen += string(data)
	return len(data), nil
}

func (p *editorPTY) settings() (settings syscall.Termios) {
	must(p.t, editorIoctl(int(p.inner.Fd()), editorGetMode, &settings))
	return settings
}

// after waits for text to be shown, and then types.
func (p *editorPTY) after(text, keys string) {
	eventually(p.t, fmt.Sprintf("%q is shown", text), func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		_, rest, shown := strings.Cut(p.unseen, text)
		if shown {
			p.unseen = rest
		}
		return shown
	})
	p.keys.WriteString(keys)
}

func (p *editorPTY) wantExit(code int) {
	p.cmd.Wait()
	wantEqual(p.t, p.cmd.ProcessState.ExitCode(), code)
	wantEqual(p.t, p.settings(), p.found)
	p.after("\x1b[?2004l", "")
}

func TestEditorOnATerminal(t *testing.T) {
	t.Parallel()
	asked, typed := make(chan bool), make(chan bool)
	p := newProject(t, func(fakeRequest) any { asked <- true; <-typed; return "[MEMORY SET a=b]" }, "first answer", "second answer")
	p.Write("config.json", `{"approve": ["memory_set"], "llm": {"context_tokens": 1000000}}`)
	pty, long := editorStart(t, p), strings.Repeat("x", 1<<20)
	pty.after("\x1b[J> ", "dropped\x03hi\r")
	<-asked
	pty.keys.WriteString("y\r")
	eventually(t, "the keys have arrived", func() bool {
		var waiting int32
		return editorIoctl(int(pty.inner.Fd()), syscall.TIOCINQ, &waiting) == nil && waiting == 2
	})
	close(typed)
	pty.after("\x1b[J? ", "not now\r")
	pty.after("first answer", editorPasteStart+long+"\rend"+editorPasteEnd+"\r") // perhaps before the prompt is back
	pty.after("second answer", "\x04")
	pty.wantExit(0)
	wantHas(t, p.Model.Requests()[1].last(), "denied by the user: not now")
	wantEqual(t, p.Model.Last().last() == "y"+long+"\nend", true)
	wantEqual(t, p.Read(".satchel/history"), "\"hi\"\n")
	info, err := os.Stat(p.Dir + "/.satchel/history")
	must(t, err)
	wantEqual(t, info.Mode().Perm(), 0o600)
}

func TestEditorRestoresTheTerminalOnASignal(t *testing.T) {
	t.Parallel()
	pty := editorStart(t, newProject(t))
	pty.after("\x1b[J> ", "")
	pty.cmd.Process.Signal(syscall.SIGTERM)
	pty.wantExit(130)
}
