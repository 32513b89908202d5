// seccomp: a list of system calls to refuse, closing what namespaces and Landlock leave open.

package main

import (
	"errors"
	"runtime"
	"strings"
	"syscall"
	"unsafe"
)

// What the filter can answer.
const (
	verdictKill   = 0x80000000
	verdictAllow  = 0x7fff0000
	verdictBroker = 0x7fc00000
	verdictErrno  = 0x00050000
	verdictDeny   = verdictErrno | uint32(syscall.EPERM)
	verdictAbsent = verdictErrno | uint32(syscall.ENOSYS) // libraries then fall back to an older call
)

// syscallNumbers gives each call's number on amd64 and on arm64, which lacks those marked -1.
func syscallNumbers() map[string][2]int {
	return map[string][2]int{
		"open": {2, -1}, "creat": {85, -1}, "openat": {257, 56}, "mknod": {133, -1}, "mknodat": {259, 33}, "truncate": {76, 45},
		"ioctl": {16, 29}, "fcntl": {72, 25}, "socket": {41, 198}, "socketpair": {53, 199}, "clone": {56, 220}, "seccomp": {317, 277},
		"ptrace": {101, 117}, "process_vm_readv": {310, 270}, "process_vm_writev": {311, 271}, "perf_event_open": {298, 241},
		"add_key": {248, 217}, "request_key": {249, 218}, "keyctl": {250, 219}, "bpf": {321, 280}, "userfaultfd": {323, 282},
		"mount": {165, 40}, "umount2": {166, 39}, "pivot_root": {155, 41}, "chroot": {161, 51}, "unshare": {272, 97}, "setns": {308, 268},
		"open_by_handle_at": {304, 265}, "syslog": {103, 116}, "pidfd_send_signal": {424, 424},
		"chmod": {90, -1}, "fchmod": {91, 52}, "fchmodat": {268, 53}, "utimensat": {280, 88},
		"utime": {132, -1}, "utimes": {235, -1}, "futimesat": {261, -1},
		"chown": {92, -1}, "lchown": {94, -1}, "fchown": {93, 55}, "fchownat": {260, 54},
		"setxattr": {188, 5}, "lsetxattr": {189, 6}, "fsetxattr": {190, 7}, "removexattr": {197, 14}, "lremovexattr": {198, 15}, "fremovexattr": {199, 16},
		"shmget": {29, 194}, "shmat": {30, 196}, "shmctl": {31, 195}, "semget": {64, 190}, "semop": {65, 193}, "semctl": {66, 191}, "semtimedop": {220, 192},
		"msgget": {68, 186}, "msgsnd": {69, 189}, "msgrcv": {70, 188}, "msgctl": {71, 187}, "mq_open": {240, 180}, "mq_unlink": {241, 181},
		"prlimit64": {302, 261}, "setpriority": {141, 140}, "ioprio_set": {251, 30},
		"sched_setparam": {142, 118}, "sched_setscheduler": {144, 119}, "sched_setaffinity": {203, 122}, "sched_setattr": {314, 274},
		"kill": {62, 129}, "tkill": {200, 130}, "tgkill": {234, 131}, "rt_sigqueueinfo": {129, 138}, "rt_tgsigqueueinfo": {297, 240},
	}
}

// syscallNumber returns -1 for a call that this architecture lacks.
func syscallNumber(numbers map[string][2]int, name string) int {
	pair, known := numbers[name]
	if !known {
		panic("no number for the system call " + name)
	} else if runtime.GOARCH == "arm64" {
		return pair[1]
	}
	return pair[0]
}

// A filter is a BPF program. Its rules are tried in order.
type filter struct {
	code    []syscall.SockFilter
	numbers map[string][2]int
}

// A test looks at the low 32 bits of one argument: it holds if (argument & mask == value) is as wanted.
type argumentTest struct {
	arg, mask, value uint32
	want             bool
}

func argIs(arg, value uint32) argumentTest    { return argumentTest{arg, ^uint32(0), value, true} }
func argIsNot(arg, value uint32) argumentTest { return argumentTest{arg, ^uint32(0), value, false} }
func argHas(arg, bits uint32) argumentTest    { return argumentTest{arg, bits, 0, false} }

const (
	bpfLoad    = syscall.BPF_LD | syscall.BPF_W | syscall.BPF_ABS
	bpfAnd     = syscall.BPF_ALU | syscall.BPF_AND | syscall.BPF_K
	bpfIfEqual = syscall.BPF_JMP | syscall.BPF_JEQ | syscall.BPF_K
	bpfIfAbove = syscall.BPF_JMP | syscall.BPF_JGT | syscall.BPF_K
	bpfReturn  = syscall.BPF_RET | syscall.BPF_K
)

func (f *filter) op(code uint16, k uint32, skipIfTrue, skipIfFalse int) {
	f.code = append(f.code, syscall.SockFilter{Code: code, K: k, Jt: uint8(skipIfTrue), Jf: uint8(skipIfFalse)})
}

// rule gives the verdict on each of the named calls, when all the tests hold.
func (f *filter) rule(verdict uint32, names string, tests ...argumentTest) {
	for name := range strings.FieldsSeq(names) {
		number := syscallNumber(f.numbers, name)
		if number < 0 {
			continue
		}
		f.op(bpfLoad, 0, 0, 0)
		f.op(bpfIfEqual, uint32(number), 0, 3*len(tests)+1)
		for i, test := range tests {
			f.op(bpfLoad, 16+8*test.arg, 0, 0)
			f.op(bpfAnd, test.mask, 0, 0)
			if rest := 3*(len(tests)-i-1) + 1; test.want {
				f.op(bpfIfEqual, test.value, 0, rest)
			} else {
				f.op(bpfIfEqual, test.value, rest, 0)
			}
		}
		f.op(bpfReturn, verdict, 0, 0)
	}
}

func (f *filter) addCommonRules(architecture uint32) {
	f.op(bpfLoad, 4, 0, 0)
	f.op(bpfIfEqual, architecture, 1, 0)
	f.op(bpfReturn, verdictKill, 0, 0)
	// From 425 on, calls are new: io_uring, clone3, openat2, the mount API, x32 and whatever comes next.
	// They take their arguments where a filter cannot look, so only a few plain ones exist here.
	f.op(bpfLoad, 0, 0, 0)
	const pidfdOpen, closeRange, faccessat2, epollPwait2 = 434, 436, 439, 441
	for i, plain := range []uint32{pidfdOpen, closeRange, faccessat2, epollPwait2} {
		f.op(bpfIfEqual, plain, 5-i, 0)
	}
	f.op(bpfIfAbove, 424, 0, 1)
	f.op(bpfReturn, verdictAbsent, 0, 0)

	f.rule(verdictDeny, `ptrace process_vm_readv process_vm_writev perf_event_open add_key request_key keyctl bpf userfaultfd
		mount umount2 pivot_root chroot unshare setns open_by_handle_at syslog`)
	const anyNamespace, setFileFlags, setFileAttributes = 0x7e020000, 0x40086602, 0x401c5820
	f.rule(verdictDeny, "clone", argHas(0, anyNamespace))
	for _, request := range []uint32{syscall.TIOCSTI, setFileFlags, setFileAttributes} {
		f.rule(verdictDeny, "ioctl", argIs(1, request))
	}
	f.rule(verdictDeny, "socket socketpair", argIsNot(0, syscall.AF_UNIX), argIsNot(0, syscall.AF_INET), argIsNot(0, syscall.AF_INET6))
	// A set-uid file in the workspace would lend our rights to any user of the machine.
	f.rule(verdictDeny, "chmod fchmod creat mknod", argHas(1, syscall.S_ISUID))
	f.rule(verdictDeny, "fchmodat mknodat", argHas(2, syscall.S_ISUID))
	const creating = syscall.O_CREAT | 0x400000 // or O_TMPFILE
	f.rule(verdictDeny, "open", argHas(1, creating), argHas(2, syscall.S_ISUID))
	f.rule(verdictDeny, "openat", argHas(2, creating), argHas(3, syscall.S_ISUID))
}

// addLandlockTierRules stands in for the namespaces. Brokered is the verdict on calls that the broker judges.
func (f *filter) addLandlockTierRules(policy *Policy, abi int, brokered uint32) {
	if !policy.Network {
		f.rule(verdictDeny, "socket")
	}
	f.rule(verdictDeny, "socket", argIs(0, syscall.AF_UNIX))
	// A datagram pair can still send to any path; a stream pair, which asyncio needs, cannot.
	f.rule(verdictDeny, "socketpair", argumentTest{1, 0xf, syscall.SOCK_STREAM, false}, argumentTest{1, 0xf, syscall.SOCK_SEQPACKET, false})
	f.rule(verdictDeny, `shmget shmat shmctl semget semop semctl semtimedop msgget msgsnd msgrcv msgctl mq_open mq_unlink
		chown lchown fchown fchownat utime utimes futimesat ioprio_set`)
	f.rule(verdictErrno|uint32(syscall.ENOTSUP), "setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr")
	f.rule(verdictDeny, "prlimit64 setpriority sched_setparam sched_setscheduler sched_setaffinity sched_setattr", argIsNot(0, 0))
	f.rule(verdictDeny, "setpriority", argIsNot(1, 0))
	f.rule(brokered, "chmod fchmod fchmodat utimensat")
	if abi < scopedABI {
		const setOwnerEx, setFileOwner = 15, 0x8901 // more ways to have SIGIO sent to a process
		f.rule(brokered, "kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo")
		f.rule(verdictAbsent, "pidfd_send_signal")
		f.rule(verdictDeny, "fcntl", argIs(1, syscall.F_SETOWN))
		f.rule(verdictDeny, "fcntl", argIs(1, setOwnerEx))
		f.rule(verdictDeny, "ioctl", argIs(1, setFileOwner))
		f.rule(verdictDeny, "ioctl", argIs(1, syscall.SIOCSPGRP))
	}
	if abi < 3 { // Landlock does not see truncation yet
		f.rule(verdictDeny, "truncate")
		for arg, name := range map[uint32]string{1: "open", 2: "openat"} {
			f.rule(verdictDeny, name, argHas(arg, syscall.O_TRUNC), argumentTest{arg, 3, syscall.O_WRONLY, false}, argumentTest{arg, 3, syscall.O_RDWR, false})
		}
	}
}

// applySeccomp restricts the calling thread.
func applySeccomp(policy *Policy, abi int, home string) error {
	architecture := map[string]uint32{"amd64": 0xc000003e, "arm64": 0xc00000b7}[runtime.GOARCH]
	if architecture == 0 {
		return errors.New("system calls are known for amd64 and arm64 only")
	}
	numbers := syscallNumbers()
	install := func(brokered uint32, flags uintptr) (uintptr, syscall.Errno) {
		f := &filter{numbers: numbers}
		if f.addCommonRules(architecture); policy.Tier == tierLandlock {
			f.addLandlockTierRules(policy, abi, brokered)
		}
		f.op(bpfReturn, verdictAllow, 0, 0)
		const setFilter = 1
		program := syscall.SockFprog{Len: uint16(len(f.code)), Filter: &f.code[0]}
		listener, _, errno := syscall.Syscall(uintptr(syscallNumber(numbers, "seccomp")), setFilter, flags, uintptr(unsafe.Pointer(&program)))
		return listener, errno
	}
	if policy.Tier == tierLandlock {
		const newListener = 8
		if listener, errno := install(verdictBroker, newListener); errno == 0 {
			go broker{listener, numbers, []string{policy.Workspace, home}}.serve()
			return nil
		} // WSL2 may have taken the only listener. What the broker would judge is then refused.
	}
	_, errno := install(verdictDeny, 0)
	return failed("seccomp", errno)
}
