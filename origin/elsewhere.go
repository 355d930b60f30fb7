package origin

import (
	"errors"
	"net/netip"
	"net/url"
	"sync"
	"syscall"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// maxElsewhere is how many hosts that redirects led to keep idle connections.
const maxElsewhere = 16

// elsewhere holds the servers, other than the origin's, that redirects led to.
type elsewhere struct {
	gate *gate

	mu      sync.Mutex
	servers *simplelru.LRU[destination, *server]
	closed  bool
}

type destination struct {
	scheme, host string
	limit        reach
}

func newElsewhere(g *gate) *elsewhere {
	// It fails only for a size below one.
	servers, _ := simplelru.NewLRU(maxElsewhere, func(_ destination, s *server) {
		g.update(func() { g.retire(s) })
	})
	return &elsewhere{gate: g, servers: servers}
}

func (e *elsewhere) server(c *Client, to *url.URL, limit reach) *server {
	e.mu.Lock()
	defer e.mu.Unlock()
	key := destination{to.Scheme, to.Host, limit}
	s, ok := e.servers.Get(key)
	if !ok {
		s = newServer(&c.config, &url.URL{Scheme: to.Scheme, Host: to.Host}, "")
		s.gate, s.addresses = e.gate, newAddresses(&c.pool.redirectNames, to.Hostname())
		s.dialer.Control, s.retired = limit.admits, e.closed
		e.servers.Add(key, s)
	}
	return s
}

func (e *elsewhere) close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.servers.Purge()
	e.closed = true
}

// reach says how near to the edge an address is. An open redirect must not
// let the public read what only the edge can reach, so a redirect may lead
// no nearer than the origin is.
type reach int32

const (
	public reach = iota
	private
	loopback
	forbidden // link-local, where clouds keep credentials, and what is no host at all
)

var errTooNear = errors.New("a redirect may not lead to an address more private than the origin's")

func reachOf(hostPort string) reach {
	addrPort, err := netip.ParseAddrPort(hostPort)
	switch addr := addrPort.Addr().Unmap(); {
	case addr.IsLoopback():
		return loopback
	case err != nil, !addr.IsGlobalUnicast():
		return forbidden
	case addr.IsPrivate(), netip.MustParsePrefix("100.64.0.0/10").Contains(addr): // RFC 6598
		return private
	}
	return public
}

// admits checks an address after the name was resolved, just before connecting.
func (r reach) admits(_, address string, _ syscall.RawConn) error {
	if reachOf(address) > min(r, loopback) {
		return errTooNear
	}
	return nil
}
