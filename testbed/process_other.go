//go:build !linux

package testbed

import "syscall"

// dieWithParent has nothing to ask for here: only [Bed.Close] ends members.
func dieWithParent() *syscall.SysProcAttr { return nil }
