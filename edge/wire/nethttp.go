package wire

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
)

// netHTTPSlack is what net/http adds to its MaxHeaderBytes.
const netHTTPSlack = 4 << 10

// serveNetHTTP has net/http serve the rest of the connection, unread first.
func (c *conn) serveNetHTTP(unread []byte) {
	if c.phase() != opening {
		c.enter(opening)
	}
	lent := &lentConn{Conn: c.stream, owner: c, unread: unread, returned: make(chan struct{})}
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	server := &http.Server{
		Handler:                      &adapter{server: c.server, shared: c.newRequest(), altSvc: c.port.altSvc, conn: c},
		Protocols:                    &protocols,
		MaxHeaderBytes:               MaxHeaderBytes - netHTTPSlack,
		ReadHeaderTimeout:            c.server.limits.Header,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     slog.NewLogLogger(c.server.log.Handler(), slog.LevelDebug),
		BaseContext:                  func(net.Listener) context.Context { return c.ctx },
		ConnState: func(_ net.Conn, state http.ConnState) {
			switch state {
			case http.StateActive:
				c.enter(serving)
			case http.StateIdle:
				c.enter(idle)
			case http.StateHijacked:
				c.enter(untimed)
			}
		},
	}
	_ = server.Serve(&loan{conn: lent}) // always net.ErrClosed
	c.finish()
}

// lentConn is a connection as net/http sees it. Close only gives it back.
type lentConn struct {
	net.Conn
	owner    *conn
	unread   []byte
	once     sync.Once
	returned chan struct{}
}

func (c *lentConn) Read(p []byte) (int, error) {
	if len(c.unread) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.unread)
	if c.unread = c.unread[n:]; len(c.unread) == 0 {
		c.unread = nil
	}
	return n, nil
}

func (c *lentConn) CloseWrite() error {
	c.owner.closeWrite()
	return nil
}

func (c *lentConn) Close() error {
	c.once.Do(func() { close(c.returned) })
	return nil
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
