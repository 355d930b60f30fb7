//go:build !linux

package testbed

import "syscall"

// dieWithParent has nothing to ask for here: only [Bed.Close] ends members.
func dieWithParent() *syscall.SysProcAttr { return nil }

// awaitStopped has no portable way to wait.
func awaitStopped(int) error { return nil }
