// Windows keeps the plain reader, since its console edits lines and has a history of its own.

package main

import "syscall"

// editorAttach has the console obey the escape sequences of colours and of the waiting indicator.
func editorAttach(a *Agent) {
	const virtualTerminalProcessing = 4
	var mode uint32
	if syscall.GetConsoleMode(syscall.Stderr, &mode) != nil || mode&virtualTerminalProcessing != 0 {
		return
	}
	set := syscall.NewLazyDLL("kernel32.dll").NewProc("SetConsoleMode")
	set.Call(uintptr(syscall.Stderr), uintptr(mode|virtualTerminalProcessing))
	a.OnClose(func() { set.Call(uintptr(syscall.Stderr), uintptr(mode)) })
}
