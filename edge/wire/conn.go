package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/socket"
)

// conn is a client's TCP connection, whichever protocol serves it.
type conn struct {
	server *Server
	port   *port
	client netip.Addr
	socket socket.Conn
	stream net.Conn   // the socket, or TLS over it
	queue  queueLimit // of the last response over HTTP/1

	session    session // nil until the protocol is known
	dismiss    func()  // tells the client to leave; nil unless it speaks HTTP/2
	parksEarly bool    // see manyConnections

	// ctx ends when the client goes away. All requests share it, so that none
	// pays for a context of its own.
	ctx    context.Context
	cancel context.CancelFunc

	state atomic.Uint64 // a count of changes above a phase; see enter
	watch watch         // the patrol's own

	seat    seat
	streams atomic.Int32 // of HTTP/2
	stalled atomic.Bool  // as the patrol last found it

	announced bool // client is from a PROXY line
}

// phase says what a connection is waiting for, and so which limit applies.
type phase uint8

const (
	opening    phase = iota // a handshake or the rest of a head
	idle                    // another request
	serving                 // the handler
	untimed                 // nothing: it is a tunnel
	halfClosed              // the far end of a tunnel that the client has ended
	expired                 // its end: it has waited too long for a request
)

func (p phase) hasRequest() bool { return p != opening && p != idle && p != expired }

// nextConn waits for a port's next connection.
func (s *Server) nextConn(from *socket.Acceptor, p *port) (c *conn, err error) {
	c = &conn{server: s, port: p}
	if c.client, err = from.Accept(&c.socket, &s.sockets); err != nil {
		return nil, err
	}
	c.stream, c.seat.occupant = &c.socket, c
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c, nil
}

// enter starts the clock of a phase anew. It reports false if the connection has
// expired, and then no request may begin.
func (c *conn) enter(p phase) (ok bool) {
	for {
		switch state := c.state.Load(); {
		case phase(state) == expired:
			return false
		case c.state.CompareAndSwap(state, (state>>8+1)<<8|uint64(p)):
			return true
		}
	}
}

// expire marks a connection that has waited too long, unless it has left that state
// or is about to. A request that comes at the same moment is thus either served or
// never begun, and so safe to send again. One that had begun would be cut.
func (c *conn) expire(state uint64) (ok bool) {
	return !c.socket.HasInput() && c.state.CompareAndSwap(state, uint64(expired))
}

func (c *conn) phase() phase {
	return phase(c.state.Load())
}

// begin reads what comes before the first request, and chooses the session.
func (c *conn) begin() (ok bool) {
	if !c.takeProxyLine() {
		return false
	}
	protocol := ""
	if c.port.tls != nil {
		if protocol, ok = c.handshake(); !ok {
			return false
		}
	}
	if protocol == "h2" {
		c.session = c.newHTTP2()
	} else {
		c.session = (&lane{conn: c}).serve
	}
	return true
}

// handshake starts TLS, and returns the protocol agreed on.
func (c *conn) handshake() (protocol string, ok bool) {
	secure := tls.Server(&c.socket, c.port.tls)
	err := secure.HandshakeContext(c.ctx)
	if err == nil {
		c.stream = secure
		return secure.ConnectionState().NegotiatedProtocol, true
	}
	c.server.log.Debug("TLS handshake", "client", c.client, "error", err)
	var notTLS tls.RecordHeaderError
	if errors.As(err, &notTLS) && notTLS.Conn != nil {
		_, _ = io.WriteString(&c.socket, plainToTLSPort) // a courtesy
		c.finish()
	}
	return "", false
}

const plainToTLSPort = "HTTP/1.0 400 Bad Request\r\nContent-Type: text/plain\r\n\r\nThis port speaks HTTPS.\n"

// newRequest returns what all of the connection's requests have in common.
func (c *conn) newRequest() message.Request {
	return message.Request{Scheme: c.port.scheme, Client: c.client, Announced: c.announced}
}

// closeWrite tells the client that all was sent. Errors mean that it is gone.
func (c *conn) closeWrite() {
	if secure, ok := c.stream.(*tls.Conn); ok {
		_ = secure.CloseWrite()
	}
	_ = c.socket.CloseWrite()
}

// finish ends the output, and gives the client a moment to end its own.
func (c *conn) finish() {
	c.closeWrite()
	if c.socket.SetReadDeadline(time.Now().Add(lingerTime)) == nil {
		_, _ = io.Copy(io.Discard, &c.socket)
	}
}

func (c *conn) activity() activity {
	switch p := c.phase(); {
	case c.stalled.Load():
		return stalled
	case c.socket.Waits()%2 == 1 || p.hasRequest():
		return working
	case p == idle || p == expired:
		return resting
	}
	return starting
}

func (c *conn) evict() {
	if c.activity() != resting {
		c.socket.ResetOnClose(true) // frees the kernel's buffer too
	}
	c.abort()
}

// abort closes the connection with no farewell from TLS. Any goroutine may
// call it.
func (c *conn) abort() {
	c.cancel()
	_ = c.socket.Close() // it may be closed already
}
