package wire

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ringcdn/ringcdn/internal/message"
)

// HealthPath is where load balancers ask whether to send clients here.
const HealthPath = "/.ringcdn/health"

// Proxies says what stands between clients and a server.
type Proxies struct {
	Trusted  []netip.Prefix // may say who the client is
	Protocol bool           // they say it in a PROXY line

	// PublicHTTPS is the port at which clients reach HTTP/3. Zero stands for the one bound.
	PublicHTTPS uint16

	// OfferHTTP3 tells clients of that port. It is served either way.
	OfferHTTP3 bool
}

// proxies is the Proxies in force.
type proxies struct {
	Proxies
	altSvc message.Lines // "" without PublicHTTPS
	warned atomic.Bool   // of a missing PROXY line
}

// SetProxies takes effect from the next request. A connection keeps the address
// that its PROXY line gave.
func (s *Server) SetProxies(p Proxies) {
	next := &proxies{Proxies: p}
	if p.PublicHTTPS != 0 {
		next.altSvc = altSvcFor(p.PublicHTTPS)
	}
	s.proxies.Store(next)
}

func (p *proxies) trusts(addr netip.Addr) bool {
	return slices.ContainsFunc(p.Trusted, func(network netip.Prefix) bool { return network.Contains(addr.WithZone("")) })
}

func altSvcFor(port uint16) message.Lines {
	return message.Lines("").With("Alt-Svc", fmt.Sprintf(`h3=":%d"; ma=86400`, port))
}

// entrance stands between every protocol and the server's handler. It settles
// who the client is, answers health checks, and offers HTTP/3.
type entrance struct {
	server *Server
	next   message.Handler
	altSvc message.Lines // names the port bound; "" if HTTP/3 is not offered here
}

func (e *entrance) Hit(req *message.Request, resp *message.Response) bool {
	if e.server.health != nil && isHealthCheck(req.Target) {
		e.server.answerHealth(req, resp)
		return true
	}
	if p := e.server.proxies.Load(); len(p.Trusted) > 0 && !p.settle(req) {
		e.server.warnOfNoLine(p, req)
	}
	hit := e.next.Hit(req, resp)
	if hit && e.offersHTTP3(req) {
		e.offerHTTP3(resp)
	}
	return hit
}

func (e *entrance) Serve(ctx context.Context, req *message.Request, resp *message.Response) {
	offers := e.offersHTTP3(req)
	e.next.Serve(ctx, req, resp)
	if offers && resp.Status >= http.StatusOK {
		e.offerHTTP3(resp)
	}
}

// offersHTTP3 is false behind a proxy, which would not pass QUIC on, or not with
// the client's address.
func (e *entrance) offersHTTP3(req *message.Request) bool {
	return e.altSvc != "" && e.server.proxies.Load().OfferHTTP3 && !req.Announced && req.Standing != message.Relayed
}

func (e *entrance) offerHTTP3(resp *message.Response) {
	resp.Extra = append(resp.Extra, cmp.Or(e.server.proxies.Load().altSvc, e.altSvc)...)
}

// warnOfNoLine warns once for each config, and not of the front ends' probes,
// whose Host is a reserved name.
func (s *Server) warnOfNoLine(p *proxies, req *message.Request) {
	if !p.warned.Load() && !strings.HasSuffix(req.Host, ".invalid") && !p.warned.Swap(true) {
		s.log.Warn("a trusted address sent a request with no PROXY line; if it is a load balancer, have it send one "+
			"to every port, or its clients can write their own; if not, take it out of trusted_proxies", "address", req.Client)
	}
}

func isHealthCheck(target string) bool {
	rest, ok := strings.CutPrefix(target, HealthPath)
	return ok && (rest == "" || rest[0] == '?')
}

// answerHealth takes OPTIONS too, which is what HAProxy sends by default.
func (s *Server) answerHealth(req *message.Request, resp *message.Response) {
	status, text := http.StatusOK, "ok"
	if req.Method != http.MethodGet && req.Method != http.MethodHead && req.Method != http.MethodOptions {
		status, text = http.StatusMethodNotAllowed, "ask with GET"
		resp.Add("Allow", "GET, HEAD, OPTIONS")
	} else if err := s.health(); err != nil {
		status, text = http.StatusServiceUnavailable, err.Error()
	}
	resp.Status, resp.Length = status, int64(len(text)+1)
	resp.Fields = "Content-Type: text/plain; charset=utf-8\r\nCache-Control: no-store\r\n"
	resp.Add("Date", time.Now().UTC().Format(http.TimeFormat))
	if req.Method != http.MethodHead {
		resp.Data = []byte(text + "\n")
	}
}
