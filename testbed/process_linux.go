package testbed

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// dieWithParent leaves no member behind when a test or benchmark crashes.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

// awaitStopped waits for all threads of a child, which run on for a moment after SIGSTOP.
func awaitStopped(pid int) error {
	for {
		var info unix.Siginfo
		if err := unix.Waitid(unix.P_PID, pid, &info, unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil); err != unix.EINTR {
			return err
		}
	}
}
