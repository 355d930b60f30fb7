package origin

import (
	"slices"
	"sync"
	"time"
)

const (
	// maxIdle is how many idle connections are kept to one server.
	maxIdle = 512
	// idleTime is how long they are kept, at least; twice that at most.
	idleTime = 30 * time.Second
	// safeIdleTime is below any common server's keep-alive timeout, so a
	// connection this fresh will not be closed under a request that cannot be
	// repeated.
	safeIdleTime = time.Second
)

// idleConns holds a server's idle connections, oldest first.
type idleConns struct {
	mu     sync.Mutex
	conns  []*conn
	reaper *time.Timer // nil while there is nothing to reap
	closed bool
}

// take returns the newest idle connection that is still good.
func (p *idleConns) take(replayable bool) (*conn, bool) {
	for {
		p.mu.Lock()
		last := len(p.conns) - 1
		if last < 0 || !replayable && time.Since(p.conns[last].idleSince) > safeIdleTime {
			p.mu.Unlock()
			return nil, false
		}
		c := p.conns[last]
		p.conns = slices.Delete(p.conns, last, last+1)
		p.mu.Unlock()
		if c.quiet() {
			return c, true
		}
		c.close()
	}
}

func (p *idleConns) put(c *conn) {
	c.idleSince = time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed || len(p.conns) == maxIdle {
		c.close()
		return
	}
	p.conns = append(p.conns, c)
	if p.reaper == nil {
		p.reaper = time.AfterFunc(idleTime, p.reap)
	}
}

func (p *idleConns) reap() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns = slices.DeleteFunc(p.conns, func(c *conn) bool {
		old := time.Since(c.idleSince) >= idleTime
		if old {
			c.close()
		}
		return old
	})
	if len(p.conns) == 0 {
		p.reaper = nil
		return
	}
	p.reaper.Reset(idleTime)
}

func (p *idleConns) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.conns {
		c.close()
	}
	if p.reaper != nil {
		p.reaper.Stop()
	}
	p.conns, p.closed = nil, true
}
