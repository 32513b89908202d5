// Confinement on Linux, in two tiers. Both drop every privilege and add Landlock and seccomp.
//
//	namespaces  a private root, network and process table, in which the rest of the machine does not exist
//	landlock    for where namespaces are forbidden, as in Docker and Ubuntu 24.04; a broker covers Landlock's gaps

package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"unsafe"
)

const (
	tierNamespaces = "namespaces"
	tierLandlock   = "landlock"
	descriptorDir  = "/proc/self/fd"
	openPathOnly   = 0x200000 // O_PATH
)

func confinementTiers() []*Tier {
	return []*Tier{
		{Name: tierNamespaces, Summary: "confined by namespaces and seccomp (tier A)", Hides: true},
		{Name: tierLandlock, Summary: "confined by Landlock and seccomp (tier B)"},
	}
}

// ownProgram is the running binary itself, even if its file has been replaced.
func ownProgram() string { return "/proc/self/exe" }

func hasOwnTemp(policy *Policy) bool { return policy != nil && policy.Tier == tierNamespaces }

func spawn(spec childSpec, home string) (pid int, err error) {
	const setChildSubreaper = 36
	prctl(setChildSubreaper, 1) // orphans come to us, however they detach
	policy := spec.Policy
	if policy == nil {
		return forkChild(spec, home)
	}
	if policy.Tier == tierNamespaces {
		if home, err = "/tmp", enterRoot(policy); err != nil {
			return 0, confinementError(err.Error())
		}
	}
	prctl(syscall.PR_SET_DUMPABLE, 0) // the child may not look into its supervisor
	// Only a throwaway thread is restricted. While it lives it shares the child's Landlock domain,
	// so it is gone before the child is reported as started and given its job.
	thread := make(chan int)
	go func() {
		runtime.LockOSThread()
		if err = restrictThread(policy, home); err != nil {
			err = confinementError(err.Error())
		} else {
			pid, err = forkChild(spec, home)
		}
		thread <- syscall.Gettid()
	}()
	for tid := <-thread; syscall.Tgkill(os.Getpid(), tid, 0) == nil; {
		runtime.Gosched()
	}
	for resource, limit := range policy.resourceLimits() { // it fails where the limit is already lower
		syscall.Syscall6(syscall.SYS_PRLIMIT64, uintptr(pid), uintptr(resource), uintptr(unsafe.Pointer(limit)), 0, 0, 0)
	}
	return pid, err
}

func restrictThread(policy *Policy, home string) error {
	const setNoNewPrivileges = 38
	header, none := [2]uint32{0x20080522}, [6]uint32{} // capabilities, version 3
	_, _, errno := syscall.RawSyscall(syscall.SYS_CAPSET, uintptr(unsafe.Pointer(&header)), uintptr(unsafe.Pointer(&none)), 0)
	if err := cmp.Or(failed("capset", errno), prctl(setNoNewPrivileges, 1)); err != nil {
		return err
	}
	abi, err := applyLandlock(policy, home)
	if err == nil {
		err = checkCanary(policy)
	}
	if err != nil {
		return err
	}
	return applySeccomp(policy, abi, home)
}

// checkCanary proves the confinement from inside, since Landlock can succeed and yet fail on some file systems.
func checkCanary(policy *Policy) error {
	if _, err := os.ReadFile(policy.Canary); err == nil {
		return errors.New("a private file stayed readable")
	}
	const namelessFile = 0x400000 | syscall.O_DIRECTORY // O_TMPFILE
	fd, err := syscall.Open(policy.Workspace, namelessFile|syscall.O_WRONLY|syscall.O_CLOEXEC, 0o600)
	if err == nil {
		syscall.Close(fd)
	} else if err == syscall.EACCES || err == syscall.EROFS || err == syscall.EPERM {
		return fmt.Errorf("%s (%w); make it writable, and run satchel as its owner", workspaceUnwritable, err)
	}
	return nil
}

// killDescendants returns when none is left. Each death hands us the next generation.
func killDescendants(child int) {
	for syscall.Kill(-child, syscall.SIGKILL); ; {
		if pid, err := syscall.Wait4(-1, nil, syscall.WNOHANG, nil); err == syscall.ECHILD {
			return
		} else if pid > 0 {
			continue
		}
		if os.Getpid() == 1 {
			syscall.Kill(-1, syscall.SIGKILL) // all others in our namespace
			continue
		}
		entries, _ := os.ReadDir("/proc")
		for _, entry := range entries {
			if pid, _ := strconv.Atoi(entry.Name()); pid > 0 && parentOf(pid) == os.Getpid() {
				syscall.Kill(-pid, syscall.SIGKILL)
				syscall.Kill(pid, syscall.SIGKILL)
			}
		}
	}
}

func parentOf(pid int) (parent int) {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fmt.Sscanf(string(stat[bytes.LastIndexByte(stat, ')')+1:]), " %c %d", new(rune), &parent)
	return parent
}

func prctl(option, value uintptr) error {
	_, _, errno := syscall.RawSyscall6(syscall.SYS_PRCTL, option, value, 0, 0, 0, 0)
	return failed("prctl", errno)
}

func failed(call string, errno syscall.Errno) error {
	if errno == 0 {
		return nil
	}
	return os.NewSyscallError(call, errno)
}
