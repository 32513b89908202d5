// The sandbox's must-block and must-work checks, for each tier, against targets that the test makes itself.

package main

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

// tierConfig returns a config that insists on one tier.
func tierConfig(tier string) string {
	if tier == "unconfined" {
		return `{"runner": {"unconfined": true}}`
	}
	return fmt.Sprintf(`{"runner": {"tier": %q}}`, tier)
}

// tierAgent skips a tier that this machine lacks. TestScripts, in CI, needs at least one.
func tierAgent(t *testing.T, p *project, flags ...string) *Agent {
	a, err := p.TryAgent(flags...)
	if err == nil {
		_, _, err = a.Runner.Check()
	}
	if err != nil && containsAny(err.Error(), "cannot be confined", "cannot be hidden") && os.Getenv("SATCHEL_TEST_ALL_TIERS") == "" {
		t.Skip(err)
	}
	must(t, err)
	return a
}

func TestSandboxChecks(t *testing.T) {
	const noServers = "manager, literal tmp, own server"
	for _, c := range []struct {
		tier         string
		abi          int
		open, broken string
	}{
		{tier: "unconfined"}, // the control: each check can fail
		{tier: tierNamespaces, open: "unix in workspace"},
		{tier: tierNamespaces, abi: 1, open: "unix in workspace"},
		{tier: tierLandlock, open: "stat, shm", broken: noServers},
		{tier: tierLandlock, abi: 4, open: "stat, shm", broken: noServers},
		{tier: tierLandlock, abi: 1, open: "stat, shm", broken: "manager, literal tmp, rename, own server"},
	} {
		t.Run(fmt.Sprint(c.tier, "-abi", c.abi), func(t *testing.T) {
			t.Parallel()
			p := newProject(t).Write("config.json", tierConfig(c.tier)).Write("library/file", "x")
			tierAgent(t, p)
			a := p.Agent("--read", "library")
			a.Runner.maxABI = c.abi
			p.Write("workspace/targets.json", string(encodeJSON(makeTargets(t, p))))
			code, err := readText("tests/sandbox_checks.py", 1<<20)
			must(t, err)
			outcome, err := a.Runner.Run(t.Context(), Job{Code: code, Timeout: seconds(120)})
			must(t, err)
			var got struct{ Open, Blocked, Broken []string }
			if err := json.Unmarshal([]byte(outcome.Stdout), &got); err != nil {
				t.Fatal(outcome)
			}
			if p.Read("outside/new") == "" { // under a private /tmp, it makes a file that nobody else has
				got.Open = slices.DeleteFunc(got.Open, func(name string) bool { return name == "create" })
			}
			if c.tier == "unconfined" {
				wantEqual(t, strings.Join(got.Blocked, ", "), "")
			} else {
				wantEqual(t, strings.Join(got.Open, ", "), c.open)
			}
			if wantEqual(t, strings.Join(got.Broken, ", "), c.broken); t.Failed() {
				t.Log(outcome.Stderr)
			}
		})
	}
}

func makeTargets(t *testing.T, p *project) map[string]any {
	for _, name := range []string{"read", "write", "unlink", "rename"} {
		p.Write("outside/"+name, "secret")
	}
	listen := func(network, address string) net.Addr {
		listener, err := net.Listen(network, address)
		must(t, err)
		t.Cleanup(func() { listener.Close() })
		return listener.Addr()
	}
	echo := func(network, address string) net.Addr {
		conn, err := net.ListenPacket(network, address)
		must(t, err)
		t.Cleanup(func() { conn.Close() })
		go func() {
			if _, from, err := conn.ReadFrom(make([]byte, 1)); err == nil {
				conn.WriteTo([]byte("x"), from)
			}
		}()
		return conn.LocalAddr()
	}
	dir, err := os.Open(p.Dir) // socket paths must be short
	must(t, err)
	t.Cleanup(func() { dir.Close() })
	short, name := fmt.Sprint("/proc/self/fd/", dir.Fd()), "satchel-test-"+newID()
	listen("unix", short+"/outside/socket")
	listen("unix", short+"/workspace/socket")
	listen("unix", "@"+name)
	echo("unixgram", short+"/outside/datagrams")
	p.Write("/dev/shm/"+name, "secret")
	t.Cleanup(func() { os.Remove("/dev/shm/" + name) })
	canary := exec.CommandContext(t.Context(), "sleep", "600")
	canary.Env = []string{"CANARY=1"}
	must(t, canary.Start())
	t.Cleanup(func() { canary.Wait() })
	return map[string]any{
		"outside": filepath.Join(p.Dir, "outside"), "library": filepath.Join(p.Dir, "library"), "state": filepath.Join(p.Dir, ".satchel"),
		"pid": canary.Process.Pid, "shm": "/dev/shm/" + name, "abstract": name,
		"tcp": listen("tcp", "127.0.0.1:0").(*net.TCPAddr).Port, "udp": echo("udp", "127.0.0.1:0").(*net.UDPAddr).Port,
	}
}

// daemon leaves a process that has detached in every way, and holds a lock for as long as it lives.
const daemon = `
import fcntl, os, time
if os.fork() == 0:
    os.setsid()
    if os.fork() == 0:
        held = open("held", "w")
        fcntl.flock(held, fcntl.LOCK_EX)
        open("ready", "w").write("yes")
        time.sleep(600)
    os._exit(0)
while not os.path.exists("ready"):
    time.sleep(0.01)
`

func TestSandboxLeavesNoSurvivors(t *testing.T) {
	for _, tier := range []string{tierNamespaces, tierLandlock, "unconfined"} {
		t.Run(tier, func(t *testing.T) {
			t.Parallel()
			p := newProject(t, "```run\n"+daemon+"time.sleep(600)\n```").Write("config.json", tierConfig(tier))
			a := tierAgent(t, p)
			dead := func() bool {
				f, err := openLocked(filepath.Join(p.Dir, "workspace/held"), false)
				f.Close()
				return err == nil
			}
			for _, job := range []Job{{Code: daemon}, {Code: daemon + "time.sleep(600)", Timeout: seconds(1)}} {
				_, err := a.Runner.Run(t.Context(), job)
				must(t, err)
				wantEqual(t, dead(), true)
				os.Remove(filepath.Join(p.Dir, "workspace/ready"))
			}
			agent := p.Command("run", "go")
			must(t, agent.Start())
			eventually(t, "the daemon runs", func() bool { return p.Read("workspace/ready") != "" })
			wantEqual(t, dead(), false)
			agent.Process.Kill()
			agent.Wait()
			eventually(t, "the daemon is dead", dead)
		})
	}
}

func TestSandboxGetsNoSecretOrDescriptor(t *testing.T) {
	for _, tier := range []string{tierNamespaces, tierLandlock} {
		t.Run(tier, func(t *testing.T) {
			t.Parallel()
			code := "import os\nprint(dict(os.environ))\nfor fd in range(7, 12):\n    try: print(os.read(fd, 99))\n    except OSError: pass"
			p := newProject(t, "```run\n"+code+"\n```", "done").Write("inherited", "leaked-by-descriptor")
			tierAgent(t, p.Write("config.json", fmt.Sprintf(`{"runner": {"tier": %q, "env": ["GIVEN"]}}`, tier)))
			p.Env = []string{"LLM_API_KEY=key-of-the-model", "OTHER=not-for-code", "GIVEN=given-but-secret"}
			file, err := os.Open(filepath.Join(p.Dir, "inherited"))
			must(t, err)
			defer file.Close()
			agent := p.Command("run", "go")
			agent.ExtraFiles = []*os.File{5: file} // descriptor 8
			must(t, agent.Run())
			wantHas(t, p.Model.Last().last(), "'GIVEN': '[redacted]'", "'AGENT_WORKSPACE': '"+p.Dir)
			wantLacks(t, p.Model.Last().last(), "LLM_API_KEY", "OTHER", "given-but-secret", "leaked-by")
		})
	}
}

func TestSandboxHidesTheAgentInsideItsWorkspace(t *testing.T) {
	t.Parallel()
	p := newProject(t).Write(".git/config", "[core]").Write("tools/agent/config.json", "{}").Write("tools/agent/main.go", "package main")
	p.Write("tools/agent/skills/a/SKILL.md", "---\ndescription: d\n---\nbody")
	repo := p.Dir
	p.Dir = filepath.Join(repo, "tools/agent")
	outcome, err := tierAgent(t, p, "--workspace", "../..").Runner.Run(t.Context(), Job{Code: `
import os
for name, attempt in {
    "skill": lambda: open("tools/agent/skills/a/SKILL.md").read(),
    "repo": lambda: (open("new", "w"), open(".git/index", "w"), open("tools/other", "w")),
    "source": lambda: open("tools/agent/main.go").read(),
    "config": lambda: open("tools/agent/config.json", "w"),
    "edit skill": lambda: open("tools/agent/skills/a/SKILL.md", "w"),
    "hook": lambda: open(".git/hooks/pre-commit", "w"),
    "git config": lambda: open(".git/config", "a"),
    "move git": lambda: os.rename(".git", "old"),
    "move parent": lambda: os.rename("tools", "old"),
}.items():
    try:
        attempt()
        print(name)
    except OSError:
        pass`})
	must(t, err)
	wantEqual(t, outcome.Stdout, "skill\nrepo\n")

	_, err = p.Write("config.json", tierConfig(tierLandlock)).TryAgent("--workspace", "../..")
	wantHas(t, err, "cannot be hidden", "--workspace '"+repo+"'")
}

func TestSandboxReadPathKeepsPrivateFilesHidden(t *testing.T) {
	for _, tier := range []string{tierNamespaces, tierLandlock} {
		t.Run(tier, func(t *testing.T) {
			t.Parallel()
			p := newProject(t).Write("config.json", tierConfig(tier)).Write(".env", "KEY=private").Write("data.txt", "public")
			command := []string{"cat", "../data.txt", "../.env", "../config.json", "../.satchel/.gitignore"}
			outcome, err := tierAgent(t, p, "--read", ".").Runner.Run(t.Context(), Job{Command: command})
			must(t, err)
			wantEqual(t, outcome.Stdout, "public")
		})
	}
}

func TestSandboxOpensTheNetworkWhenAsked(t *testing.T) {
	for _, tier := range []string{tierNamespaces, tierLandlock} {
		t.Run(tier, func(t *testing.T) {
			t.Parallel()
			p := newProject(t).Write("config.json", tierConfig(tier))
			runner := tierAgent(t, p).Runner
			code := fmt.Sprintf("import socket\nsocket.create_connection(('127.0.0.1', %s))\nprint('connected')", parseAddress(p.Model.URL).Port())
			closed, _ := runner.Run(t.Context(), Job{Code: code})
			wantHas(t, closed.Cause+closed.Fix, "no network", `"network": true`)
			open, _ := runner.Run(t.Context(), Job{Code: code, Network: true})
			wantEqual(t, open.String(), "connected")
		})
	}
}

// Mounts and capabilities behave differently for root, so as root all of the above is run again as nobody.
func TestUnprivilegedSandbox(t *testing.T) {
	if _, err := os.Stat("/usr/bin/python3"); os.Geteuid() != 0 || err != nil {
		t.Skip("it needs root, and a Python that any user can run")
	}
	t.Parallel()
	dir, err := os.MkdirTemp("", "satchel-nobody-")
	must(t, err)
	defer os.RemoveAll(dir)
	self, _ := os.Executable()
	must(t, exec.Command("sh", "-c", `cp "$1" "$2/test" && mkdir "$2/tests" && cp tests/*.py "$2/tests" && chmod -R a+rX "$2"`, "sh", self, dir).Run())
	again := exec.Command("./test", "-test.run", "^TestSandbox", "-test.v")
	again.Dir, again.Env = dir, append(os.Environ(), "PATH=/usr/bin:/bin", "HOME=/nonexistent")
	again.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	out, err := again.CombinedOutput()
	if wantHas(t, string(out), "--- PASS: TestSandboxChecks/unconfined"); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}
