//go:build !unix

package origin

import (
	"net"
	"time"
)

// peeker finds out by a very short read whether a connection has news.
type peeker struct{ tcp *net.TCPConn }

func (p *peeker) init(tcp *net.TCPConn) { p.tcp = tcp }

// quiet reports whether the connection is open with nothing to read. If not,
// it may have lost a byte.
func (p *peeker) quiet() bool {
	err := p.tcp.SetReadDeadline(time.Now().Add(100 * time.Microsecond))
	if err == nil {
		_, err = p.tcp.Read(make([]byte, 1))
	}
	return expired(err)
}
