//go:build !linux

package testbed

import "syscall"

// dieWithParent does nothing on this system, so only [Bed.Close] ends members.
func dieWithParent() *syscall.SysProcAttr { return nil }

// awaitStopped has no portable way to wait.
func awaitStopped(int) error { return nil }
