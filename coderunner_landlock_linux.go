// Landlock: the kernel's allow-list of paths.

package main

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"unsafe"
)

const (
	sysLandlockCreate, sysLandlockAdd, sysLandlockRestrict = 444, 445, 446

	newestABI = 6 // the last that brings anything used here
	scopedABI = 6 // from here on, Landlock keeps signals and abstract sockets inside

	mayExecute, mayWriteFile, mayReadFile, mayList = 1 << 0, 1 << 1, 1 << 2, 1 << 3
	mayTruncate, mayIoctl                          = 1 << 14, 1 << 15

	mayRead    = mayExecute | mayReadFile | mayList
	mayAll     = 1<<16 - 1
	fileRights = mayExecute | mayWriteFile | mayReadFile | mayTruncate | mayIoctl
)

// applyLandlock restricts the calling thread, and returns the ABI version that it used.
func applyLandlock(policy *Policy, home string) (abi int, err error) {
	version, _, _ := syscall.Syscall(sysLandlockCreate, 0, 0, 1)
	oldest := 1
	if policy.Tier == tierNamespaces {
		oldest = 2 // version 1 forbids renames between folders, and adds nothing to a private root
	}
	// Some kernels claim a version that they then refuse, hence the loop.
	for abi = min(int(version), cmp.Or(policy.MaxABI, newestABI)); abi >= oldest; abi-- {
		rights := [newestABI + 1]uint{1: 13, 14, 15, 15, 16, 16}[abi]
		attr := [3]uint64{1<<rights - 1} // files, network, scopes
		if abi >= scopedABI {
			attr[2] = 3
		}
		if fd, _, errno := syscall.Syscall(sysLandlockCreate, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0); errno == 0 {
			defer syscall.Close(int(fd))
			landlockRules{fd, attr[0]}.addPolicy(policy, home)
			_, _, errno = syscall.Syscall(sysLandlockRestrict, fd, 0, 0)
			return abi, failed("landlock", errno)
		}
	}
	if policy.Tier == tierNamespaces {
		return 0, nil
	}
	return 0, errors.New("this kernel has no Landlock")
}

type landlockRules struct {
	fd      uintptr
	handled uint64
}

func (r landlockRules) addPolicy(policy *Policy, home string) {
	r.allow(home, mayAll)
	r.allow(policy.Workspace, mayAll)
	r.allow("/dev/shm", mayAll&^mayList) // multiprocessing keeps its semaphores there
	r.allow("/dev/null", fileRights)
	if policy.Tier == tierNamespaces {
		r.allow("/", mayRead)
		return
	}
	for _, device := range []string{"/dev/zero", "/dev/random", "/dev/urandom"} {
		r.allow(device, mayReadFile)
	}
	// /proc stays closed even under --read /: it shows other processes' command lines.
	hide := append(slices.Clip(policy.Hide), "/proc", "/dev")
	for _, g := range policy.grants() {
		if g.access == accessRead {
			r.allowAround(g.path, hide)
		}
	}
}

// allowAround opens a folder but for the hidden paths in it. Landlock cannot deny, so their siblings are allowed.
func (r landlockRules) allowAround(path string, hide []string) {
	if !slices.ContainsFunc(hide, func(secret string) bool { return within(secret, path) }) {
		r.allow(path, mayRead)
	} else if !slices.Contains(hide, path) {
		r.allow(path, mayList)
		entries, _ := os.ReadDir(path)
		for _, entry := range entries {
			r.allowAround(filepath.Join(path, entry.Name()), hide)
		}
	}
}

// allow ignores a failure, which can only leave a path closed. It follows no link.
func (r landlockRules) allow(path string, rights uint64) {
	fd, err := syscall.Open(path, openPathOnly|syscall.O_NOFOLLOW|syscall.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer syscall.Close(fd)
	var stat syscall.Stat_t
	if syscall.Fstat(fd, &stat); stat.Mode&syscall.S_IFMT != syscall.S_IFDIR {
		rights &= fileRights
	}
	const pathBeneath = 1
	rule := [2]uint64{rights & r.handled, uint64(fd)}
	syscall.Syscall6(sysLandlockAdd, r.fd, pathBeneath, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
}
