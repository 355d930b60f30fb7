//go:build unix

package origin

import (
	"net"
	"syscall"
)

// peeker asks the kernel, without waiting, whether a connection has news.
type peeker struct {
	raw  syscall.RawConn
	peek func(fd uintptr) // made once, so that asking allocates nothing
	err  error
	one  [1]byte
}

func (p *peeker) init(tcp *net.TCPConn) {
	p.raw, _ = tcp.SyscallConn() // fails only for a nil connection
	p.peek = func(fd uintptr) { _, p.err = syscall.Read(int(fd), p.one[:]) }
}

// quiet reports whether the connection is open with nothing to read. If not,
// it may have lost a byte.
func (p *peeker) quiet() bool {
	return p.raw.Control(p.peek) == nil && p.err == syscall.EAGAIN
}
