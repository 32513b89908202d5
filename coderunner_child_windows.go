// On Windows there is no supervisor. A job object ends a child's descendants when its handle closes.

package main

import (
	"context"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"unsafe"
)

type supervisorLink struct {
	job  syscall.Handle
	home string
}

func confinementTiers() []*Tier { return nil }

func (c *Child) prepare(ctx context.Context) {
	c.Cmd = exec.CommandContext(ctx, c.spec.Argv[0], c.spec.Argv[1:]...)
	c.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP} // Ctrl-C is ours
}

// pass hands a file to the child, and returns the number that it will have there.
func (c *Child) pass(f *os.File) string {
	handle := syscall.Handle(f.Fd())
	syscall.SetHandleInformation(handle, syscall.HANDLE_FLAG_INHERIT, syscall.HANDLE_FLAG_INHERIT)
	c.SysProcAttr.AdditionalInheritedHandles = append(c.SysProcAttr.AdditionalInheritedHandles, handle)
	return strconv.Itoa(int(handle))
}

// Start starts the child.
func (c *Child) Start() (err error) {
	if c.spec.PrivateHome {
		if c.link.home, err = os.MkdirTemp("", "satchel-"); err != nil {
			return diskError(err)
		}
	}
	c.Env = withHome(c.spec.Env, c.link.home)
	if err = c.Cmd.Start(); err != nil {
		c.release()
		return err
	}
	c.link.job = killOnClose(c.Process.Pid)
	return nil
}

func (c *Child) exitCode() int {
	c.Wait()
	return c.ProcessState.ExitCode()
}

func killOnClose(pid int) syscall.Handle {
	const extendedLimits, killOnJobClose, setQuota = 9, 0x2000, 0x100
	kernel := syscall.NewLazyDLL("kernel32.dll")
	job, _, _ := kernel.NewProc("CreateJobObjectW").Call(0, 0)
	limits := [18]uint64{2: killOnJobClose} // JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	kernel.NewProc("SetInformationJobObject").Call(job, extendedLimits, uintptr(unsafe.Pointer(&limits)), unsafe.Sizeof(limits))
	if process, err := syscall.OpenProcess(setQuota|syscall.PROCESS_TERMINATE, false, uint32(pid)); err == nil {
		kernel.NewProc("AssignProcessToJobObject").Call(job, uintptr(process))
		syscall.CloseHandle(process)
	}
	return syscall.Handle(job)
}

func (c *Child) release() {
	syscall.CloseHandle(c.link.job)
	os.RemoveAll(c.link.home)
}
