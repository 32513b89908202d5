package main

import (
	"os"
	"syscall"
	"unsafe"
)

func lockFile(f *os.File, wait bool) error {
	const failAtOnce, exclusive, lockViolation = 1, 2, syscall.Errno(33)
	flags := uintptr(exclusive)
	if !wait {
		flags |= failAtOnce
	}
	// Windows locks keep readers out too, so lock a byte far past the end.
	region := syscall.Overlapped{OffsetHigh: 1 << 30}
	lock := syscall.NewLazyDLL("kernel32.dll").NewProc("LockFileEx")
	switch ok, _, err := lock.Call(f.Fd(), flags, 0, 1, 0, uintptr(unsafe.Pointer(&region))); {
	case ok != 0:
		return nil
	case err == lockViolation:
		return errLocked
	default:
		return os.NewSyscallError("LockFileEx", err)
	}
}

// unlockFile has nothing to do: no child gets the handle, so closing it is enough.
func unlockFile(*os.File) {}
