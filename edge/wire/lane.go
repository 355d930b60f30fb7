package wire

import (
	"bytes"

	"github.com/ringcdn/ringcdn/internal/socket"
)

// lane serves the plain requests of one HTTP/1.1 connection.
type lane struct {
	*conn
	*workspace // nil while the connection is idle
	outcome    outcome
}

// outcome is why the lane stopped, if it has.
type outcome uint8

const (
	goOn     outcome = iota
	broken           // the connection failed, or a body was cut
	ended            // the client has no more requests
	closed           // the server wants no more requests
	handOver         // the next request is for net/http
)

func (c *conn) serveLane() {
	l := &lane{conn: c}
	if c.socket.Poll(l.step) != nil {
		return
	}
	unread := bytes.Clone(l.unread)
	l.release()
	switch l.outcome {
	case ended:
		c.closeWrite()
	case closed:
		c.finish()
	case handOver:
		c.serveNetHTTP(unread)
	}
}

// step serves all that has arrived, and reports whether the lane has stopped.
func (l *lane) step() (done bool) {
	if l.workspace == nil {
		l.workspace = l.server.buffers.workspace()
	}
	for l.outcome == goOn {
		kept := copy(l.in[:], l.unread)
		n, err := l.stream.Read(l.in[kept:])
		l.unread = l.in[:kept+n]
		switch {
		case n > 0:
			l.serveUnread()
		case err != socket.ErrDrained:
			l.outcome = ended
		default:
			if kept == 0 {
				l.release()
			}
			return false
		}
	}
	return true
}

func (l *lane) release() {
	l.unread, l.out = nil, l.out[:0]
	l.server.buffers.workspaces.Put(l.workspace)
	l.workspace = nil
}

// serveUnread answers the whole requests in the buffer, small ones in one write.
func (l *lane) serveUnread() {
	for l.outcome == goOn && len(l.unread) > 0 {
		v := l.parse(l.unread)
		if v == incomplete && len(l.unread) < maxLaneHead {
			break
		}
		if v != accepted {
			l.outcome = handOver
			break
		}
		l.enter(serving)
		l.outcome = l.answer()
		l.unread = l.unread[l.size:]
	}
	if l.flush() != nil {
		l.outcome = broken
	}
	switch {
	case l.outcome != goOn:
	case len(l.unread) == 0:
		l.enter(idle)
	case l.phase() != opening: // else a trickle would keep restarting the clock
		l.enter(opening)
	}
}

// answer serves the request that was just parsed.
func (l *lane) answer() outcome {
	defer l.resp.Discard()
	// The request is reused, and the handler may have changed these for the last one.
	l.req.Scheme, l.req.Client = l.port.scheme, l.client
	hit := l.server.handler.Hit(&l.req, &l.resp)
	if !hit {
		if l.flush() != nil {
			return broken
		}
		l.server.handler.Serve(l.ctx, l.req.Clone(), &l.resp)
	}
	last := l.close || l.server.isClosing()
	switch {
	case l.respond(hit, last) != nil:
		return broken
	case !last:
		return goOn
	case l.close && len(l.unread) == l.size:
		return ended
	}
	return closed
}
