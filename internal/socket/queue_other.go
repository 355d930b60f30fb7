//go:build !linux

package socket

// KeepQueueShort does nothing on this system.
func (*Conn) KeepQueueShort(int) {}
