package testbed

import "syscall"

// dieWithParent leaves no member behind when a test or benchmark crashes.
func dieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
