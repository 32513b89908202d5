// run_command: a shell command, in the same sandbox as Python. There is no blocklist to get round.

package main

import (
	"context"
	"os"
	"runtime"
)

func init() {
	register(Addon{Name: "command", Doctor: commandDoctor, Setup: func(a *Agent) error {
		a.OfferTool(NewTool("run_command", "Run a shell command in the workspace.", commandRun))
		return nil
	}})
}

func commandRun(ctx context.Context, s *Session, args struct {
	Command string `json:"command"`
}) (Result, error) {
	return s.RunJob(ctx, Job{Command: append(commandShell(), args.Command)})
}

// commandShell prefers bash, which is what models write for. The paths are fixed, since PATH may lead into the workspace.
func commandShell() []string {
	if runtime.GOOS == "windows" {
		return []string{os.Getenv("SYSTEMROOT") + `\System32\WindowsPowerShell\v1.0\powershell.exe`, "-NoProfile", "-NonInteractive", "-Command"}
	}
	if _, err := os.Stat("/bin/bash"); err == nil {
		return []string{"/bin/bash", "-c", "--"}
	}
	return []string{"/bin/sh", "-c", "--"}
}

// commandDoctor catches a gate that stands before one of two equal doors.
func commandDoctor(_ context.Context, a *Agent) []Finding {
	if !matchesAny(a.Config.Tools, "run_command") || matchesAny(a.Approve, "run_command") || !matchesAny(a.Approve, "run") {
		return nil
	}
	return []Finding{{
		Topic: "run_command", Text: a.T("run needs approval, but run_command, which can do the same, does not"),
		Fix: a.T(`add "run_command" to "approve"`),
	}}
}
