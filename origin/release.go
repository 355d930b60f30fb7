package origin

import (
	"fmt"
	"time"
)

var errStreams = fmt.Errorf("%w: the site's event streams and WebSockets have used their share of descriptors; raise the limit on open files", ErrBusy)

// beginStream ends c's turn, so that it counts only against the budget of descriptors.
func (c *conn) beginStream() error {
	g := c.server.gate
	g.update(func() {
		files, account := &g.pool.files, &g.files
		files.charge(account, -1)
		if c.streaming = files.spare(&c.tenant.streams) > 0; c.streaming {
			account = &c.tenant.streams
			g.endTurn(c.tenant)
		}
		files.charge(account, 1)
	})
	if !c.streaming {
		return errStreams
	}
	return nil
}

// release ends an exchange whose response has been read to its end.
func (c *conn) release() {
	c.returnReader()
	if ok, lag := c.reusable(); !ok {
		c.close(lag)
		return
	}
	c.socket.ctx = nil
	c.trimScratch()
	c.idleSince = time.Now()
	s, g := c.server, c.server.gate
	if g.takeBack(c) {
		return
	}
	g.pool.mu.Lock()
	defer g.pool.mu.Unlock()
	if c.streaming {
		g.pool.files.charge(&c.tenant.streams, -1)
		g.pool.files.charge(&g.files, 1)
	} else {
		g.endTurn(c.tenant)
	}
	c.tenant, c.streaming = nil, false
	g.putIdle(c)
	g.settle()
	if s.retired {
		g.retire(s) // only now, so that a request still queued for s can have c
	}
}

// takeBack locks g alone and makes c idle, unless that would leave anything to settle.
func (g *gate) takeBack(c *conn) bool {
	g.lockAlone()
	defer g.unlockAlone()
	wanted := len(g.queued) > 0 || len(g.pool.shortOfFiles) > 0
	if wanted || c.streaming || c.server.retired || len(g.clients) == 0 || len(g.idle) >= g.mostIdle(g.turns-1) {
		return false
	}
	g.endTurn(c.tenant)
	c.tenant = nil
	g.putIdle(c)
	return true
}

// close ends an exchange and its connection, which counts against the limit
// for lag more. Any later call does nothing.
func (c *conn) close(lag time.Duration) {
	c.closeSocket()
	g := c.server.gate
	g.update(func() {
		switch {
		case c.tenant == nil:
		case c.streaming:
			g.pool.files.charge(&c.tenant.streams, -1)
		default:
			g.pool.files.charge(&g.files, -1)
			g.endTurnAfter(lag, c.tenant)
		}
		c.tenant = nil
	})
}

// closeSocket skips TLS's closing alert, which could block.
func (c *conn) closeSocket() {
	_ = c.socket.Close()
	if !c.closed.Swap(true) {
		c.server.open.Add(-1)
	}
}
