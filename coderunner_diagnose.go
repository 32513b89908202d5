// Why a run failed, when the reason lies in the set-up and not in the code.

package main

import (
	"fmt"
	"path/filepath"
	"slices"
)

var (
	missingModule = pattern(`No module named '?([\w-]+)`)
	deniedPath    = pattern(`(?m)\[Errno (?:1|2|13|30)\] [^:]+: '([^']+)'|(/[^\s:']+)'?: (?:No such file|Permission denied|Read-only file)`)
)

// diagnose returns a line that stops the model from retrying in vain, and the fix for the user.
func (r *Runner) diagnose(stderr string, job Job) (cause, fix string) {
	stderr = tailOf(stderr, 4<<10)
	python, _ := r.python()
	if match := missingModule().FindStringSubmatch(stderr); match != nil && python != nil {
		return fmt.Sprintf("%s is not installed; use the standard library", match[1]),
			fmt.Sprintf("To provide %s, install its package with: %s -m pip install", match[1], python.Executable)
	}
	if r.Unconfined {
		return "", ""
	}
	socketDenied := containsAny(stderr, "socket.py") && containsAny(stderr, "Operation not permitted")
	if !r.Network && !job.Network && (socketDenied || containsAny(stderr, "Network is unreachable", "name resolution", "Name or service not known",
		"nodename nor servname", "Connection refused", "Could not resolve host", "Cannot assign requested address")) {
		return "there is no network in the sandbox", `To allow the network, set "runner": {"network": true} in config.json.`
	}
	if matches := deniedPath().FindAllStringSubmatch(stderr, -1); matches != nil {
		last := matches[len(matches)-1]
		return r.diagnosePath(r.Workspace.absolute(last[1]+last[2]), containsAny(stderr, "Read-only file", "Permission denied", "not permitted"))
	}
	return "", ""
}

func (r *Runner) diagnosePath(path string, denied bool) (cause, fix string) {
	w := r.Workspace
	system := slices.ContainsFunc(systemPaths(false), func(dir string) bool { return within(path, dir) })
	switch readable := w.CanRead(path) || system; {
	case w.CanWrite(path), readable && !denied:
		return "", ""
	case readable:
		return path + " is read-only; write in the current folder", ""
	case w.hidden(realPath(path)):
		return path + " belongs to the agent and is hidden from code", ""
	}
	return path + " is outside the sandbox; use the current folder",
		fmt.Sprintf("To let code read it, start with --read %s or add it to runner.read.", filepath.Clean(path))
}
