package socket

import "golang.org/x/sys/unix"

// KeepQueueShort makes writes wait while the kernel has over size bytes that
// it has not begun to send. On a slow path it would otherwise queue megabytes
// of one response, and all later ones would have to wait behind them.
func (s *Conn) KeepQueueShort(size int) {
	_ = s.raw.Control(func(fd uintptr) { // if either fails, only latency is lost
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, size)
	})
}
