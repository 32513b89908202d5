// The first Linux tier: new namespaces, and a root that holds only what the policy grants.

package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"unsafe"
)

// isolate has the supervisor start in new namespaces, as the same user.
func isolate(attr *syscall.SysProcAttr, policy *Policy) {
	if !hasOwnTemp(policy) {
		return
	}
	attr.Cloneflags = syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWIPC
	if !policy.Network {
		attr.Cloneflags |= syscall.CLONE_NEWNET
	}
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
	const netAdmin, sysAdmin = 12, 21
	attr.AmbientCaps = []uintptr{netAdmin, sysAdmin} // any user but root would lose them at exec
}

// oldRoot is where the machine's own files are while the new root is built.
const oldRoot = "/.old"

// A rootBuilder stops at its first error.
type rootBuilder struct {
	err    error
	frozen []string // made read-only at the end, when nothing more is created in them
}

func enterRoot(policy *Policy) error {
	grants, links := policy.grants(), map[string]string{"/dev/fd": descriptorDir}
	for _, path := range policy.Read {
		links[path] = realPath(path)
	}
	for fd, name := range []string{"stdin", "stdout", "stderr"} {
		links["/dev/"+name] = fmt.Sprint(descriptorDir, "/", fd)
	}
	b := &rootBuilder{frozen: []string{"/"}}
	b.mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE, "")
	b.mount("tmpfs", "/tmp", "tmpfs", syscall.MS_NOSUID, "mode=755")
	b.do("pivot_root", func() error {
		return cmp.Or(os.Mkdir("/tmp"+oldRoot, 0o700), syscall.PivotRoot("/tmp", "/tmp"+oldRoot))
	})
	b.addBasics(policy)
	for _, g := range grants {
		b.addGrant(g, policy.Workspace)
	}
	for path, target := range links { // such as /bin to /usr/bin; most are there already
		if _, err := os.Lstat(path); b.err == nil && err != nil && path != target {
			os.MkdirAll(filepath.Dir(path), 0o755)
			os.Symlink(target, path)
		}
	}
	b.do("umount", func() error { return cmp.Or(syscall.Unmount(oldRoot, syscall.MNT_DETACH), os.Remove(oldRoot)) })
	for _, dir := range b.frozen {
		b.mount("", dir, "", syscall.MS_REMOUNT|syscall.MS_BIND|syscall.MS_RDONLY|syscall.MS_NOSUID, "")
	}
	if !policy.Network {
		b.do("loopback", raiseLoopback)
	}
	b.do("chdir", func() error { return os.Chdir(policy.Workspace) })
	return b.err
}

func (b *rootBuilder) do(step string, f func() error) {
	if b.err == nil {
		if err := f(); err != nil {
			b.err = fmt.Errorf("%s: %w", step, err)
		}
	}
}

func (b *rootBuilder) mount(source, target, kind string, flags uintptr, data string) {
	b.do("mount "+target, func() error { return syscall.Mount(source, target, kind, flags, data) })
}

func (b *rootBuilder) tmpfs(dir, options string) {
	b.do("mkdir", func() error { return os.MkdirAll(dir, 0o755) })
	b.mount("tmpfs", dir, "tmpfs", syscall.MS_NOSUID, options)
}

func (b *rootBuilder) addBasics(policy *Policy) {
	for _, dir := range []string{"/tmp", "/dev/shm"} {
		b.tmpfs(dir, fmt.Sprintf("mode=1777,size=%dm", policy.MemoryMB))
	}
	for _, device := range []string{"/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"} {
		b.bind(oldRoot+device, device, true)
	}
	// Read-only, since user 0 may write /proc/sys without any capability. Containers refuse it; Python does without.
	if b.do("mkdir", func() error { return os.Mkdir("/proc", 0o555) }); b.err == nil {
		syscall.Mount("proc", "/proc", "proc", syscall.MS_RDONLY|syscall.MS_NOSUID|syscall.MS_NODEV|syscall.MS_NOEXEC, "")
	}
}

func (b *rootBuilder) addGrant(g grant, workspace string) {
	if g.path == "/" { // --read /: everything but the folders that must be the sandbox's own
		entries, _ := os.ReadDir(oldRoot)
		for _, entry := range entries {
			if _, err := os.Lstat("/" + entry.Name()); err != nil && entry.IsDir() {
				b.addGrant(grant{"/" + entry.Name(), g.access}, workspace)
			}
		}
		return
	}
	b.pinParents(g.path, workspace)
	if g.access != accessNone {
		b.bind(oldRoot+g.path, g.path, g.access == accessRead)
	} else if info, err := os.Stat(g.path); err == nil && info.IsDir() {
		b.tmpfs(g.path, "mode=755")
		b.frozen = append(b.frozen, g.path)
	} else if err == nil {
		b.bind("/dev/null", g.path, true)
	}
}

// pinParents makes mount points of the folders between the workspace and a protected path.
// Otherwise one could be renamed, and a forgery put in its place.
func (b *rootBuilder) pinParents(path, workspace string) {
	if dir := filepath.Dir(path); dir != workspace && within(dir, workspace) {
		b.pinParents(dir, workspace)
		if !slices.ContainsFunc(b.frozen[1:], func(hidden string) bool { return within(dir, hidden) }) {
			b.mount(dir, dir, "", syscall.MS_BIND|syscall.MS_REC, "")
		}
	}
}

func (b *rootBuilder) bind(source, target string, readOnly bool) {
	b.do("mount point", func() error { return makeMountPoint(source, target) })
	b.mount(source, target, "", syscall.MS_BIND|syscall.MS_REC, "")
	if !readOnly || b.err != nil {
		return
	}
	const mountSetattr, recursive = 442, 0x8000
	path, _ := syscall.BytePtrFromString(target)
	attr := [4]uint64{1} // MOUNT_ATTR_RDONLY
	if _, _, errno := syscall.Syscall6(mountSetattr, 0, uintptr(unsafe.Pointer(path)), recursive, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0); errno == 0 {
		return
	}
	// Before Linux 5.12 a remount misses the mounts below, so bind without them. It must repeat the locked flags.
	var fs syscall.Statfs_t
	b.do("statfs", func() error { return cmp.Or(syscall.Statfs(target, &fs), syscall.Unmount(target, syscall.MNT_DETACH)) })
	b.mount(source, target, "", syscall.MS_BIND, "")
	locked := uintptr(fs.Flags) & (syscall.MS_NOSUID | syscall.MS_NODEV | syscall.MS_NOEXEC)
	b.mount("", target, "", syscall.MS_REMOUNT|syscall.MS_BIND|syscall.MS_RDONLY|locked, "")
}

func makeMountPoint(source, target string) error {
	if _, err := os.Lstat(target); err == nil {
		return nil
	}
	if info, err := os.Stat(source); err != nil {
		return err
	} else if info.IsDir() {
		return os.MkdirAll(target, 0o755)
	}
	return cmp.Or(os.MkdirAll(filepath.Dir(target), 0o755), os.WriteFile(target, nil, 0o644))
}

// raiseLoopback lets code talk to a server that it started itself.
func raiseLoopback() error {
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_DGRAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer syscall.Close(fd)
	request := [40]byte{0: 'l', 1: 'o', syscall.IFNAMSIZ: syscall.IFF_UP}
	_, _, errno := syscall.Syscall(syscall.SYS_IOCTL, uintptr(fd), syscall.SIOCSIFFLAGS, uintptr(unsafe.Pointer(&request)))
	return failed("ioctl", errno)
}
