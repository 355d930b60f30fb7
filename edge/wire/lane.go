package wire

import (
	"net/http"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/socket"
)

// lane serves the plain requests of one HTTP/1.1 connection.
type lane struct {
	*conn
	*workspace // nil while the connection is idle
	outcome    outcome
	pieces     int    // reads that have left the current head incomplete
	blanks     int    // CRs and LFs that may yet come before the next head
	partial    []byte // the start of a head, while the connection is parked
}

// outcome is why the lane stopped, if it has.
type outcome uint8

const (
	goOn      outcome = iota
	broken            // the connection failed, or a body was cut
	ended             // the client has no more requests
	closed            // the server wants no more requests
	uploading         // the request that was parsed has more of its body to come
	handOver          // the next request is for net/http
)

// serve is the lane's [session].
func (l *lane) serve() (quiet bool) {
	err := l.poll(l.step)
	for err == nil && l.outcome == uploading {
		l.outcome = l.answerUpload()
		l.endBatch()
		err = l.poll(l.step)
	}
	var unread []byte
	if l.workspace != nil {
		unread = append(unread, l.unread...)
		l.release()
	}
	switch {
	case err == socket.ErrQuiet:
		l.partial = unread
		return true
	case l.outcome == ended:
		l.closeWrite()
	case l.outcome == closed:
		l.finish()
	case l.outcome == handOver:
		l.serveNetHTTP(unread)
	}
	return false
}

// step serves all that has arrived, and reports whether the lane has stopped.
func (l *lane) step() (done bool) {
	if l.workspace == nil {
		l.workspace = borrow[workspace](&l.server.buffers.workspaces)
		l.unread, l.partial = l.partial, nil
	}
	for l.outcome == goOn {
		if l.in == nil {
			l.in = borrow[input](&l.server.buffers.inputs)
		}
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

// releaseInput gives back the read buffer before what may be a long wait,
// unless more requests are in it. Of the request, only its method stays.
func (l *lane) releaseInput() {
	if len(l.unread) > 0 {
		return
	}
	clear(l.req.Header[:cap(l.req.Header)])
	l.req.Host, l.req.Target, l.unread = "", "", nil
	l.server.buffers.inputs.Put(l.in)
	l.in = nil
}

// serveUnread answers the whole requests in the buffer, small ones in one write.
func (l *lane) serveUnread() {
	for l.outcome == goOn && l.skipBlanks() {
		v := l.parse(l.unread)
		if v == incomplete && len(l.unread) < maxLaneHead && l.pieces < maxLanePieces {
			l.pieces++
			break
		}
		l.pieces = 0
		if v != accepted {
			l.outcome = handOver
			break
		}
		if !l.enter(serving) {
			l.outcome = ended
			break
		}
		l.unread = l.unread[l.size:]
		if l.req.Method == http.MethodPost {
			l.blanks = maxBlanks
		}
		if l.req.Length > int64(len(l.unread)) {
			l.outcome = uploading
			break
		}
		l.outcome = l.answerWhole()
	}
	l.endBatch()
}

// maxBlanks is as many as net/http skips. Some clients send a line end after the
// body of a POST (RFC 9112 §2.2).
const maxBlanks = 4

// skipBlanks reports whether any input is left.
func (l *lane) skipBlanks() (more bool) {
	for len(l.unread) > 0 {
		if l.blanks == 0 || l.unread[0] != '\r' && l.unread[0] != '\n' {
			l.blanks = 0
			return true
		}
		l.unread, l.blanks = l.unread[1:], l.blanks-1
	}
	return false
}

// endBatch sends the answers so far, and starts the clock for what comes next.
func (l *lane) endBatch() {
	if l.outcome == ended || l.outcome == closed {
		l.socket.Cork()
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

// answer serves the request that was just parsed. body is nil unless it is still arriving.
func (l *lane) answer(body *upload) outcome {
	defer func() {
		l.req.Body = nil
		l.resp.Discard()
	}()
	// The request is reused, and the handler may have changed these for the last one.
	l.req.Scheme, l.req.Client, l.req.Announced, l.req.Standing = l.port.scheme, l.client, l.announced, message.Direct
	hit := l.port.handler.Hit(&l.req, &l.resp)
	if !hit {
		if l.flush() != nil {
			return broken
		}
		req := l.req.Clone()
		l.releaseInput()
		message.ServeWithInterims(l.ctx, l.port.handler, req, &l.resp, l)
		if l.resp.OriginWait > 0 {
			l.server.sockets.Relayed.Join()
		}
	} else if l.resp.Body != nil || len(l.resp.Data) > maxRecord {
		l.releaseInput()
	}
	l.limitQueue(&l.resp, hit)
	last := l.close || l.server.isClosing() || !body.nearlyRead()
	switch {
	case l.respond(hit, last) != nil:
		return broken
	case !last:
		return goOn
	// A line end may yet follow a body, and closing with it unread would reset the connection.
	case l.close && len(l.unread) == 0 && !l.sized:
		return ended
	}
	return closed
}
