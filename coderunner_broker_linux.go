// The broker of the Landlock tier. Landlock does not cover chmod and utime, nor signals on older kernels,
// and refusing them breaks shutil.copy2, venv and terminate(). So seccomp passes them to the supervisor.

package main

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"unsafe"
)

type broker struct {
	listener uintptr
	numbers  map[string][2]int
	writable []string
}

// These two mirror the kernel's seccomp_notif and seccomp_notif_resp.
type brokerRequest struct {
	id        uint64
	pid, _    uint32
	number, _ int32
	_         uint64
	args      [6]uint64
}

type brokerAnswer struct {
	id    uint64
	_     int64
	errno int32
	flags uint32
}

func (b broker) serve() {
	const receive, send, proceed = 0xc0502100, 0xc0182101, 1
	for {
		var request brokerRequest
		if _, _, errno := syscall.Syscall(syscall.SYS_IOCTL, b.listener, receive, uintptr(unsafe.Pointer(&request))); errno == syscall.EINTR || errno == syscall.ENOENT {
			continue
		} else if errno != 0 {
			return
		}
		answer := brokerAnswer{id: request.id}
		if isFile, err := b.changeFile(&request); isFile && err != nil {
			errno, _ := err.(syscall.Errno)
			answer.errno = -int32(max(errno, syscall.EPERM))
		} else if !isFile && maySignal(int(request.pid), int(int32(request.args[0]))) {
			answer.flags = proceed // safe, since the target is a number that cannot change under us
		} else if !isFile {
			answer.errno = -int32(syscall.EPERM)
		}
		syscall.Syscall(syscall.SYS_IOCTL, b.listener, send, uintptr(unsafe.Pointer(&answer)))
	}
}

// maySignal allows the caller's own group, and any descendant of the supervisor or a group that one leads.
func maySignal(caller, target int) bool {
	if _, err := os.Stat(fmt.Sprintf("/proc/self/task/%d", caller)); err == nil || target == 0 {
		return true // the first is our own runtime, on the thread that starts the child
	}
	for pid := parentOf(max(target, -target)); pid > 1; pid = parentOf(pid) {
		if pid == os.Getpid() {
			return true
		}
	}
	return false
}

// changeFile performs a chmod or utimensat for the child. It opens the target itself and acts on
// that descriptor, so that swapping a link in between changes nothing.
func (b broker) changeFile(r *brokerRequest) (isFile bool, err error) {
	const currentDir, noFollow = -100, 0x100 // AT_FDCWD, AT_SYMLINK_NOFOLLOW
	is := func(name string) bool { return int(r.number) == syscallNumber(b.numbers, name) }
	dir, name, value, flags := int(int32(r.args[0])), r.args[1], r.args[2], 0
	switch {
	case is("chmod"):
		dir, name, value = currentDir, r.args[0], r.args[1]
	case is("fchmod"):
		name, value = 0, r.args[1]
	case is("utimensat") && r.args[3]&noFollow != 0:
		flags = syscall.O_NOFOLLOW
	case !is("utimensat") && !is("fchmodat"):
		return false, nil
	}
	process := fmt.Sprintf("/proc/%d/", r.pid)
	path := fmt.Sprint(process, "fd/", dir)
	if dir == currentDir {
		path = process + "cwd"
	}
	if text, _, _ := bytes.Cut(peek(process, name, syscall.PathMax), []byte{0}); bytes.HasPrefix(text, []byte("/")) {
		path = strings.Replace(string(text), "/proc/self/", process, 1)
	} else if name != 0 {
		path += "/" + string(text)
	}
	fd, err := syscall.Open(path, openPathOnly|syscall.O_CLOEXEC|flags, 0)
	if err != nil {
		return true, err
	}
	defer syscall.Close(fd)
	path = fmt.Sprint(descriptorDir, "/", fd)
	if real, _ := os.Readlink(path); !slices.ContainsFunc(b.writable, func(dir string) bool { return within(real, dir) }) {
		return true, syscall.EPERM
	}
	if !is("utimensat") {
		return true, syscall.Chmod(path, uint32(value)&0o1777)
	}
	const now = 1<<30 - 1 // UTIME_NOW
	times := [2]syscall.Timespec{{Nsec: now}, {Nsec: now}}
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&times)), unsafe.Sizeof(times)), peek(process, value, int(unsafe.Sizeof(times))))
	return true, syscall.UtimesNano(path, times[:])
}

// peek reads up to n bytes of a process's memory.
func peek(process string, address uint64, n int) []byte {
	memory, err := os.Open(process + "mem")
	if err != nil {
		return nil
	}
	defer memory.Close()
	data := make([]byte, n)
	n, _ = memory.ReadAt(data, int64(address))
	return data[:n]
}
