//go:build !linux

package socket

// KeepQueueShort does nothing on this system.
func (*Conn) KeepQueueShort(int) {}

func sysRoom(uintptr, int64) int64 { return unknownRoom }
