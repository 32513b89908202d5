//go:build linux || darwin

// The supervisor: this same program, run again under another name with an empty environment.
// It reads its orders from a socket and starts the child. When the child exits or the socket closes,
// as it does even if satchel is killed, it ends every descendant and exits with the child's code.

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"
)

const supervisorName = "satchel-supervisor"

// init takes over before main, or a host program's main, or a test's.
func init() {
	if len(os.Args) == 2 && os.Args[0] == supervisorName {
		link, _ := strconv.Atoi(os.Args[1])
		file := os.NewFile(uintptr(link), "link")
		code := supervise(file)
		file.Write(encodeJSON(supervisorReport{ExitCode: &code}))
		syscall.Exit(code)
	}
}

type supervisorLink struct {
	*os.File
	reports *json.Decoder
}

// The supervisor sends one report when the child has started or failed to, and one when all is over.
type supervisorReport struct {
	Error       string
	Confinement bool
	ExitCode    *int
}

func (c *Child) prepare(ctx context.Context) {
	c.Cmd = exec.CommandContext(ctx, ownProgram())
	c.Env, c.SysProcAttr = []string{}, &syscall.SysProcAttr{Setsid: true} // away from the terminal and its Ctrl-C
	c.Cancel = func() error { c.release(); return nil }
}

func (c *Child) release() { c.link.Close() }

// pass hands a file to the child, and returns the number that it will have there.
func (c *Child) pass(f *os.File) string {
	c.ExtraFiles = append(c.ExtraFiles, f)
	return strconv.Itoa(2 + len(c.ExtraFiles))
}

// Start returns once the child is running.
func (c *Child) Start() error {
	ours, theirs, err := socketPair()
	if err != nil {
		return err
	}
	c.link, c.spec.Passed = supervisorLink{ours, json.NewDecoder(ours)}, len(c.ExtraFiles)
	c.Args = []string{supervisorName, c.pass(theirs)}
	isolate(c.SysProcAttr, c.spec.Policy)
	err = c.Cmd.Start()
	if theirs.Close(); err != nil {
		c.release()
		if c.spec.Policy != nil {
			return confinementError(err.Error())
		}
		return err
	}
	ours.Write(append(encodeJSON(c.spec), '\n'))
	report := supervisorReport{Error: "the supervisor ended early", Confinement: c.spec.Policy != nil}
	if c.link.reports.Decode(&report); report.Error == "" {
		return nil
	}
	if c.Wait(); report.Confinement {
		return confinementError(report.Error)
	}
	return errors.New(report.Error)
}

// exitCode is Wait, but for the milliseconds that the kernel then takes to dismantle namespaces.
func (c *Child) exitCode() int {
	var report supervisorReport
	if c.link.reports.Decode(&report); report.ExitCode != nil {
		go c.Wait()
		return *report.ExitCode
	}
	c.Wait()
	return c.ProcessState.ExitCode()
}

func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock() // no child may inherit them in between
	defer syscall.ForkLock.RUnlock()
	pair, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(pair[0])
	syscall.CloseOnExec(pair[1])
	syscall.SetNonblock(pair[0], true) // so that Close interrupts a read
	return os.NewFile(uintptr(pair[0]), "link"), os.NewFile(uintptr(pair[1]), "link"), nil
}

func supervise(link *os.File) (exitCode int) {
	var spec childSpec
	orders := bufio.NewReader(link)
	if line, err := readLine(orders); err != nil || json.Unmarshal(line, &spec) != nil {
		return 125
	}
	sealDescriptors()
	home, err := makeHome(spec)
	if home != "" {
		defer removeHome(home)
	}
	pid := 0
	if err == nil {
		pid, err = spawn(spec, home)
	}
	if err != nil {
		link.Write(encodeJSON(supervisorReport{Error: err.Error(), Confinement: errors.As(err, new(confinementError))}))
		return 125
	}
	link.Write(encodeJSON(supervisorReport{}))
	for fd := range 3 + spec.Passed { // the child's pipes must close when the child closes them
		syscall.Close(fd)
	}
	go func() {
		io.Copy(io.Discard, orders)
		if spec.Grace > 0 {
			syscall.Kill(-pid, syscall.SIGTERM)
			time.Sleep(spec.Grace)
		}
		syscall.Kill(-pid, syscall.SIGKILL)
	}()
	defer killDescendants(pid)
	return awaitExit(pid)
}

// sealDescriptors keeps from the child whatever satchel itself inherited without close-on-exec.
func sealDescriptors() {
	entries, _ := os.ReadDir(descriptorDir)
	for _, entry := range entries {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
}

func makeHome(spec childSpec) (string, error) {
	if !spec.PrivateHome || hasOwnTemp(spec.Policy) {
		return "", nil
	}
	home, err := os.MkdirTemp(envValue(spec.Env, "TMPDIR"), "satchel-")
	if err != nil {
		return "", diskError(err)
	}
	return realPath(home), nil
}

// removeHome also copes with read-only folders, which Go's module cache leaves.
func removeHome(home string) {
	root, err := os.OpenRoot(home)
	if err != nil {
		return
	}
	defer os.RemoveAll(home)
	defer root.Close()
	fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			root.Chmod(path, 0o700)
		}
		return nil
	})
}

// forkChild starts the child from the calling thread, so that it inherits that thread's restrictions.
func forkChild(spec childSpec, home string) (int, error) {
	os.Setenv("PATH", envValue(spec.Env, "PATH"))
	path, err := exec.LookPath(spec.Argv[0])
	if err != nil {
		return 0, err
	}
	attr := &syscall.ProcAttr{Env: withHome(spec.Env, home), Sys: &syscall.SysProcAttr{Setsid: true}}
	for fd := range 3 + spec.Passed {
		attr.Files = append(attr.Files, uintptr(fd))
	}
	pid, err := syscall.ForkExec(path, spec.Argv, attr)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", path, err)
	}
	return pid, nil
}

// resourceLimits apply to each process and file, not to their sum.
func (p *Policy) resourceLimits() map[int]*syscall.Rlimit {
	const fileBytes = 4 << 30
	memory := uint64(p.MemoryMB) << 20
	return map[int]*syscall.Rlimit{
		syscall.RLIMIT_DATA: {Cur: memory, Max: memory}, syscall.RLIMIT_FSIZE: {Cur: fileBytes, Max: fileBytes}, syscall.RLIMIT_CORE: {},
	}
}

// awaitExit reaps orphans until the child itself ends, and returns its code as a shell would.
func awaitExit(child int) int {
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, 0, nil); {
		case err == syscall.ECHILD:
			return 125
		case pid == child && status.Signaled():
			return 128 + int(status.Signal())
		case pid == child:
			return status.ExitStatus()
		}
	}
}
