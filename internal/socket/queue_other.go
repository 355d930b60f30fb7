//go:build !linux

package socket

func sysLimitQueue(uintptr, int64) {}

func sysRoom(uintptr, int64) int64 { return unknownRoom }
