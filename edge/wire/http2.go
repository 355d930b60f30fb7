package wire

import (
	"golang.org/x/net/http2"
)

func (c *conn) serveHTTP2() {
	c.enter(untimed)
	server := &http2.Server{IdleTimeout: c.server.limits.Idle}
	server.ServeConn(c.stream, &http2.ServeConnOpts{
		Context: c.ctx,
		Handler: &adapter{server: c.server, shared: c.newRequest(), altSvc: c.port.altSvc},
	})
}
