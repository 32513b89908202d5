//go:build linux || darwin

// The editor's terminal on Linux and macOS: keys come from stdin, and the line is drawn on stderr.

package main

import (
	"cmp"
	"io"
	"os"
	"syscall"
	"time"
	"unsafe"
)

type editorTTY struct {
	found *syscall.Termios // the settings to go back to; nil while they are in force
}

// editorAttach leaves the plain reader in place unless there is a terminal that can be drawn on.
func editorAttach(a *Agent) {
	if editorIsTTY(syscall.Stdin) && editorIsTTY(syscall.Stderr) && os.Getenv("TERM") != "dumb" {
		tty := new(editorTTY)
		a.ReadLine = newEditor(a, tty).readLine
		a.OnClose(func() { tty.setMode(editorReleased) })
	}
}

func editorIoctl[T any](fd int, request uintptr, arg *T) error {
	for {
		if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, uintptr(fd), request, uintptr(unsafe.Pointer(arg))); errno == 0 {
			return nil
		} else if errno != syscall.EINTR {
			return errno
		}
	}
}

func editorIsTTY(fd int) bool { return editorIoctl(fd, editorGetMode, new(syscall.Termios)) == nil }

func (t *editorTTY) setMode(mode editorMode) error {
	if t.found == nil && mode == editorReleased {
		return nil
	} else if t.found == nil {
		found := new(syscall.Termios)
		if err := editorIoctl(syscall.Stdin, editorGetMode, found); err != nil {
			return err
		}
		t.found = found
	}
	settings, markPastes := *t.found, "\x1b[?2004l"
	if mode == editorReleased {
		t.found = nil
	} else {
		settings.Lflag &^= syscall.ICANON | syscall.ECHO | syscall.IEXTEN
		settings.Iflag &^= syscall.ICRNL | syscall.INLCR | syscall.IXON | syscall.ISTRIP
		settings.Cc[syscall.VQUIT] = editorNoKey // it would end the program without a release
		settings.Cc[syscall.VMIN], settings.Cc[syscall.VTIME], markPastes = 0, 0, "\x1b[?2004h"
	}
	if mode == editorEditing {
		// Reads that time out let a cancelled question stop reading, and leave no goroutine to steal the next key.
		settings.Lflag, settings.Cc[syscall.VTIME] = settings.Lflag&^syscall.ISIG, 1
	}
	io.WriteString(t, markPastes)
	return editorIoctl(syscall.Stdin, editorSetMode, &settings)
}

func (*editorTTY) Read(p []byte) (int, error) {
	switch n, err := syscall.Read(syscall.Stdin, p); {
	case n > 0:
		return n, nil
	case err == syscall.EAGAIN: // another program has left the terminal non-blocking
		time.Sleep(20 * time.Millisecond)
	case err != nil && err != syscall.EINTR, !editorIsTTY(syscall.Stdin): // a hang-up also reads as no bytes
		return 0, io.EOF
	}
	return 0, nil
}

func (*editorTTY) Write(p []byte) (int, error) { return os.Stderr.Write(p) }

func (*editorTTY) size() (columns, rows int) {
	var size struct{ rows, columns, _, _ uint16 }
	editorIoctl(syscall.Stderr, syscall.TIOCGWINSZ, &size)
	return cmp.Or(int(size.columns), 80), cmp.Or(int(size.rows), 24)
}

func (t *editorTTY) suspend() {
	t.setMode(editorReleased)
	defer t.setMode(editorEditing)
	syscall.Kill(0, syscall.SIGTSTP)   // the whole job, as the terminal would, which includes a `go run` above us
	time.Sleep(100 * time.Millisecond) // the signal may reach another thread, and so stop this one a moment late
}
