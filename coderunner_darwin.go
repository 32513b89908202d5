// Confinement on macOS: sandbox-exec with a profile that denies by default.

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

const descriptorDir = "/dev/fd"

func confinementTiers() []*Tier {
	return []*Tier{{Name: "seatbelt", Summary: "confined by sandbox-exec", Hides: true}}
}

func ownProgram() string {
	path, _ := os.Executable()
	return path
}

func isolate(*syscall.SysProcAttr, *Policy) {}

func hasOwnTemp(*Policy) bool { return false }

// killDescendants cannot reach one that has left the process group. It stays confined.
func killDescendants(child int) { syscall.Kill(-child, syscall.SIGKILL) }

func spawn(spec childSpec, home string) (int, error) {
	if spec.Policy == nil {
		return forkChild(spec, home)
	}
	for resource, limit := range spec.Policy.resourceLimits() {
		syscall.Setrlimit(resource, limit) // it fails where the limit is already lower
	}
	wrapper := seatbeltCommand(spec.Policy, home)
	canary := `if /bin/cat "$1"; then echo "a private file stayed readable"; exit 1; fi 2>/dev/null; test -w .`
	if out, err := exec.Command(wrapper[0], slices.Concat(wrapper[1:], []string{"/bin/sh", "-c", canary, "sh", spec.Policy.Canary})...).CombinedOutput(); err != nil {
		return 0, confinementError(fmt.Sprintf("%v %s", err, oneLine(string(out), 200)))
	}
	spec.Argv = slices.Concat(wrapper, spec.Argv)
	return forkChild(spec, home)
}

// The sysctls are listed one by one, because kern.procargs2 would show the agent's environment.
const seatbeltBase = `(version 1)
(deny default)
(allow process-fork process-exec ipc-posix-sem ipc-posix-shm file-read-metadata)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read (sysctl-name-prefix "hw.") (sysctl-name-prefix "machdep.cpu.") (sysctl-name-prefix "kern.os")
  (sysctl-name "kern.version" "kern.hostname" "kern.argmax" "kern.maxfilesperproc" "kern.usrstack64" "vm.loadavg"))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/" "/dev/random" "/dev/urandom" "/dev/zero") (subpath "/System/Library") (subpath "/System/Cryptexes")
  (subpath "/System/Volumes/Preboot/Cryptexes") (subpath "/private/var/db/timezone") (subpath "/private/var/select")
  (subpath "/opt/homebrew/Cellar") (subpath "/opt/homebrew/opt") (subpath "/opt/homebrew/lib"))
(allow file-read* file-write-data (literal "/dev/null") (subpath "/dev/fd"))
`

const seatbeltNetwork = `(allow system-socket)
(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow mach-lookup (global-name "com.apple.trustd.agent" "com.apple.SystemConfiguration.configd" "com.apple.SystemConfiguration.DNSConfiguration"))
`

// seatbeltCommand passes paths as parameters, so that none is read as profile syntax. Later rules win.
func seatbeltCommand(policy *Policy, home string) []string {
	var profile strings.Builder
	command := []string{"/usr/bin/sandbox-exec"}
	rule := func(action, filter, path string) {
		fmt.Fprintf(&profile, "(%s (%s (param \"P%d\")))\n", action, filter, len(command))
		command = append(command, "-D", fmt.Sprintf("P%d=%s", len(command), path))
	}
	if profile.WriteString(seatbeltBase); policy.Network {
		profile.WriteString(seatbeltNetwork)
	}
	rule("allow file-read* file-write*", "subpath", home)
	for _, g := range policy.grants() {
		switch g.access {
		case accessWrite:
			rule("allow file-read* file-write*", "subpath", g.path)
		case accessRead:
			rule("allow file-read*", "subpath", g.path)
			rule("deny file-write*", "subpath", g.path)
		case accessNone:
			rule("deny file-read-data file-write*", "subpath", g.path)
		}
	}
	for _, path := range slices.Concat(policy.Hide, policy.Protect) {
		for dir := filepath.Dir(path); within(dir, policy.Workspace) && dir != "/"; dir = filepath.Dir(dir) {
			rule("deny file-write-unlink", "literal", dir) // or it could be renamed, and a forgery put in its place
		}
	}
	return append(command, "-p", profile.String())
}
