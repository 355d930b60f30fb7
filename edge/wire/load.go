package wire

import "sync/atomic"

// Load counts what clients make a server hold memory for.
type Load struct {
	TCP, QUIC int // connections

	// Transfers are the HTTP/2 and HTTP/3 streams, and the TCP connections that
	// have none but are in a handshake, a head, a response or a tunnel.
	Transfers int
}

// load is kept without work for a small hit.
type load struct {
	quic    atomic.Int64
	streams atomic.Int64
	busy    atomic.Int64 // TCP connections, as the patrol last found them

	slowQueues atomic.Int64 // bytes that the kernel holds for slow clients, likewise
}

// Load takes constant time, and may lag by half a second.
func (s *Server) Load() Load {
	quic := int(s.load.quic.Load())
	return Load{TCP: max(s.Connections()-quic, 0), QUIC: quic, Transfers: int(s.load.streams.Load() + s.load.busy.Load())}
}

// isTransfer reports whether c holds more than an idle connection does, other
// than for its streams.
func (c *conn) isTransfer() bool {
	if c.streams.Load() > 0 || !c.socket.Heard() {
		return false
	}
	return c.phase() != idle || c.socket.Waits()%2 == 1
}

func (c *conn) countStreams(change int) {
	c.streams.Add(int32(change))
	c.server.load.streams.Add(int64(change))
}
