// Starting a sandbox: what it may reach, which tier of confinement holds it, and its pipes.

package main

import (
	"bufio"
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

//go:embed assets/python/bootstrap.py
var pythonBootstrap string

// A Tier is a way to confine code. Each platform lists its own in confinementTiers, strongest first.
type Tier struct {
	Name    string
	Summary string // for the banner
	Hides   bool   // it can protect a path inside the workspace
}

// A Policy is all that confined code may do. Its paths are absolute.
type Policy struct {
	Tier      string
	Workspace string   // read-write
	Read      []string // read-only
	Protect   []string // read-only, although inside the workspace
	Hide      []string // out of reach, although inside one of the others
	Canary    string   // a file that must prove unreadable before any code runs
	Network   bool
	MemoryMB  int
	MaxABI    int
}

// files returns what each of the policy's paths now leads to, or nil.
func (p *Policy) files() (files []fs.FileInfo) {
	for _, path := range slices.Concat([]string{p.Workspace}, p.Read, p.Protect, p.Hide) {
		info, _ := os.Stat(path)
		files = append(files, info)
	}
	return files
}

// systemPaths are what programs need in order to start. They hold no secrets.
func systemPaths(network bool) []string {
	paths := []string{"/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store", "/sys/devices/system/cpu"}
	etc := `alternatives ld.so.cache ld.so.conf ld.so.conf.d localtime timezone passwd group nsswitch.conf hosts mime.types os-release
		fonts matplotlibrc ssl/certs ssl/cert.pem ssl/openssl.cnf pki/tls/certs pki/tls/openssl.cnf pki/ca-trust ca-certificates crypto-policies`
	if network {
		etc += " resolv.conf gai.conf host.conf services protocols"
	}
	for name := range strings.FieldsSeq(etc) {
		paths = append(paths, "/etc/"+name)
	}
	return paths
}

// A sandbox is a confined process. If it is Python, it waits for its job.
type sandbox struct {
	tier           *Tier
	files          []fs.FileInfo // those of its policy, when it started
	child          *Child
	input          io.WriteCloser
	calls          *bufio.Reader
	callsEnd       io.Closer
	stdout, stderr headAndTail
	done           chan struct{}
	exitCode       int
}

// send may fail when the script has ended, which its exit code tells better.
func (b *sandbox) send(value any) { b.input.Write(append(encodeJSON(value), '\n')) }

func (b *sandbox) stop() {
	b.child.Stop()
	<-b.done
	b.callsEnd.Close()
}

// workspaceUnwritable starts the one failure of a tier that running unconfined is no answer to.
const workspaceUnwritable = "code cannot write the workspace"

// start tries each tier until one works, and keeps to that one: a later failure never means a weaker tier.
func (r *Runner) start(job Job) (*sandbox, error) {
	python, err := r.python()
	if err == nil && job.Trusted && r.Workspace.Exposed(python.Executable) {
		python, err = nil, errors.New("tool files need a Python that the model cannot change; set runner.python to one outside the workspace")
	}
	if err != nil && job.Command == nil {
		return nil, err
	}
	var reasons []string
	for _, tier := range r.tiers() {
		box, err := r.startIn(tier, python, job)
		if err == nil {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.tier = tier
			return box, nil
		}
		if !errors.As(err, new(confinementError)) {
			return nil, err
		}
		reasons = append(reasons, tier.Name+": "+err.Error())
	}
	if len(reasons) > 0 && strings.Contains(reasons[0], workspaceUnwritable) {
		return nil, errors.New(reasons[0][strings.Index(reasons[0], workspaceUnwritable):])
	}
	return nil, fmt.Errorf(`code cannot be confined here (%s), so it does not run. %s`, cmp.Or(strings.Join(reasons, "; "), "no sandbox for this system"),
		`Use Linux, macOS or WSL2; or, to run it with all your rights, set runner.unconfined to true and "approve": ["run"] in config.json`)
}

func (r *Runner) tiers() []*Tier {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.Unconfined {
		return []*Tier{{Name: "unconfined", Summary: "NOT CONFINED (runner.unconfined): code has all your rights"}}
	} else if r.tier != nil {
		return []*Tier{r.tier}
	}
	return slices.DeleteFunc(confinementTiers(), func(t *Tier) bool {
		return r.Tier != "" && t.Name != r.Tier || r.Workspace.HoldsAgent() && !t.Hides
	})
}

func (r *Runner) startIn(tier *Tier, python *Interpreter, job Job) (*sandbox, error) {
	argv := job.Command
	if argv == nil {
		// -c puts the current folder on the import path, where a planted json.py would run first.
		// -u costs a talkative script time, but a timeout then loses none of its output.
		argv = []string{python.Executable, "-u", "-c", `import sys; sys.path[:] = filter(None, sys.path); exec(sys.argv.pop())`, r.likelyPrelude(), pythonBootstrap}
	}
	child := newChild(context.Background(), argv, r.environment(python, job))
	child.Dir, child.spec.Grace, child.spec.PrivateHome = r.Workspace.Dir, 0, true
	policy := r.policy(tier, python, job)
	if !r.Unconfined {
		child.spec.Policy = policy
	}
	box := &sandbox{tier: tier, files: policy.files(), child: child, done: make(chan struct{})}
	if err := box.launch(job.Command == nil); err != nil {
		return nil, err
	}
	if job.Command != nil {
		box.input.Close()
		return box, nil
	}
	defer time.AfterFunc(time.Minute, child.Stop).Stop() // a cold network disk can be this slow; nothing else is
	if _, err := readLine(box.calls); err != nil {
		box.stop()
		return nil, fmt.Errorf("%s did not start (%s); name another in runner.python, or add what it needs to runner.read",
			python.Executable, oneLine(tailOf(box.stderr.String(), 400), 400))
	}
	return box, nil
}

func (b *sandbox) launch(python bool) (err error) {
	var ours, theirs [3]*os.File // stdout, stderr, calls
	for i := 0; i < len(ours) && err == nil; i++ {
		ours[i], theirs[i], err = os.Pipe()
		defer theirs[i].Close()
	}
	if err == nil && python {
		b.child.spec.Env = append(b.child.spec.Env, "SATCHEL_CALLS="+b.child.pass(theirs[2]))
	}
	if b.child.Stdout, b.child.Stderr = theirs[0], theirs[1]; err == nil {
		b.input, err = b.child.StdinPipe()
	}
	if err == nil {
		err = b.child.Start()
	}
	if err != nil {
		for _, pipe := range ours {
			pipe.Close()
		}
		return err
	}
	b.calls, b.callsEnd = bufio.NewReader(ours[2]), ours[2]
	go b.collect(ours)
	return nil
}

func (b *sandbox) collect(pipes [3]*os.File) {
	defer close(b.done)
	var copying sync.WaitGroup
	for i, to := range []*headAndTail{&b.stdout, &b.stderr} {
		copying.Go(func() {
			io.Copy(to, pipes[i])
			pipes[i].Close()
		})
	}
	b.exitCode = b.child.exitCode()
	for _, pipe := range pipes { // on macOS a process that detached may still hold them
		pipe.SetReadDeadline(time.Now().Add(5 * time.Second))
	}
	copying.Wait()
}

func (r *Runner) policy(tier *Tier, python *Interpreter, job Job) *Policy {
	w, network := r.Workspace, r.Network || job.Network
	policy := &Policy{
		Tier: tier.Name, Workspace: w.Dir, Read: slices.Concat(systemPaths(network), w.Read, w.SkillDirs, job.Read),
		Protect: w.protected(), Hide: w.Hidden, Canary: filepath.Join(w.StateDir, ".gitignore"),
		Network: network, MemoryMB: r.MemoryMB, MaxABI: r.maxABI,
	}
	if python != nil {
		policy.Read = append(policy.Read, python.Paths...)
	}
	return policy
}

func (r *Runner) environment(python *Interpreter, job Job) []string {
	env := append(BasicEnvironment(), "AGENT_WORKSPACE="+r.Workspace.Dir, "PYTHONUTF8=1", "PYTHONDONTWRITEBYTECODE=1", "MPLBACKEND=Agg")
	if python != nil {
		path := filepath.Dir(python.Executable) + string(os.PathListSeparator) + os.Getenv("PATH")
		env = append(env, "PATH="+path, "PYTHONUSERBASE="+python.UserBase)
	}
	return slices.Concat(env, r.Environ, job.Env)
}

// keptOutput is how much of the start, and of the end, of each stream is kept.
const keptOutput = 512 << 10

// A headAndTail keeps the two ends of what is written to it, however much that is.
type headAndTail struct {
	head, tail []byte
	total      int64
}

func (h *headAndTail) Write(p []byte) (int, error) {
	n := min(len(p), keptOutput-len(h.head))
	h.head, h.tail, h.total = append(h.head, p[:n]...), append(h.tail, p[n:]...), h.total+int64(len(p))
	if len(h.tail) > 2*keptOutput {
		h.tail = h.tail[:copy(h.tail, h.tail[len(h.tail)-keptOutput:])]
	}
	return len(p), nil
}

func (h *headAndTail) String() string {
	tail, gap := h.tail[max(len(h.tail)-keptOutput, 0):], ""
	if cut := h.total - int64(len(h.head)+len(tail)); cut > 0 {
		gap = fmt.Sprintf("\n[… %s cut …]\n", byteCount(cut))
	}
	return strings.ToValidUTF8(string(h.head)+gap+string(tail), "\ufffd")
}
