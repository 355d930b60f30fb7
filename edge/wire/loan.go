package wire

import (
	"net"
	"sync"
	"time"
)

// lentConn is a connection as net/http sees it. Its owner goes on to read it
// for a lingering close, so it must get it back with no read under way.
type lentConn struct {
	net.Conn
	owner    *conn
	returned chan struct{} // closed by giveBack

	reading sync.Mutex // held for a whole read
	unread  []byte
}

func (c *lentConn) Read(p []byte) (int, error) {
	c.reading.Lock()
	defer c.reading.Unlock()
	select {
	case <-c.returned:
		return 0, net.ErrClosed
	default:
	}
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	c.unread = c.unread[n:]
	if len(c.unread) == 0 {
		c.unread = nil
	}
	return n, nil
}

func (c *lentConn) CloseWrite() error {
	c.owner.closeWrite()
	return nil
}

// Close does nothing. net/http calls it as soon as a write fails, while the
// handler and the reads of that request still run.
func (c *lentConn) Close() error { return nil }

// giveBack ends the loan, once net/http has served its last request. Even then
// it may have left a background read, which is ended and waited for.
func (c *lentConn) giveBack() {
	interruptRead(c.Conn)
	c.reading.Lock()
	defer c.reading.Unlock()
	close(c.returned)
}

type readDeadliner interface{ SetReadDeadline(time.Time) error }

// interruptRead fails the read under way, and those that follow.
func interruptRead(r readDeadliner) {
	_ = r.SetReadDeadline(time.Unix(1, 0)) // if it fails, so does the read
}

// loan is a listener that yields one connection, and ends when it is back.
type loan struct {
	conn *lentConn
	lent bool
}

func (l *loan) Accept() (net.Conn, error) {
	if !l.lent {
		l.lent = true
		return l.conn, nil
	}
	<-l.conn.returned
	return nil, net.ErrClosed
}

func (l *loan) Close() error   { return nil }
func (l *loan) Addr() net.Addr { return l.conn.LocalAddr() }
