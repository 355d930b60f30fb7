package edge

import (
	"strings"
	"time"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/edge/store"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/ring"
)

// request is a request with all that the edge has worked out about it.
type request struct {
	*message.Request
	hop   hop
	began time.Time
	sites *sites
	view  *View

	host
	target string
	slot   ring.Slot
	facts  policy.Request
	source source

	key     string       // set once the request has left the hit path
	entry   *store.Entry // that it was answered from, or nil
	standIn bool         // the edge made it, as a guest in a personal request's place
	outcome outcome
}

// source is where a fill for a request comes from. Each source asks only
// those listed before it, so no mix of views can make two fills wait for
// each other.
type source uint8

const (
	fromOrigin  source = iota // this edge is the owner, or stands in for it
	fromShield                // likewise, outside the default region
	fromOwner                 // another edge is the owner; what is stored here is on lease
	fromDrainer               // the edge that sent the request, and no one else
)

// place finds a request's site and slot, and reports whether it has a site.
func (e *Edge) place(r *request, req *message.Request, h hop) bool {
	r.Request, r.hop, r.began = req, h, time.Now()
	r.sites, r.view = e.sites.Load(), e.view.Load()
	if h.kind == fromClient {
		r.host = r.sites.find(req.Host)
	} else {
		r.site = r.sites.byName[req.Host]
	}
	if r.site == nil {
		return false
	}
	r.target = r.site.router.Target(req.Target)
	r.slot = r.site.router.Slot(r.target)
	var rule policy.Rule
	if i := policy.Match(r.site.Rules, req, r.target); i >= 0 {
		rule = r.site.Rules[i]
	}
	r.facts = policy.Read(req, rule, policy.Site{NegativeTTL: r.site.NegativeTTL, Anonymous: r.site.Origin.S3 != nil})

	switch {
	case h.kind == fromClient && !e.owns(r.view, r.slot):
		r.source = fromOwner
	case h.kind == pull:
		r.source = fromDrainer
	case h.kind != shield:
		r.keep()
	}
	return true
}

// keep makes this edge answer as the owner does.
func (r *request) keep() {
	r.source = fromOrigin
	if r.view.Region != r.view.Shield {
		r.source = fromShield
	}
}

// own returns a copy of r that borrows nothing, for work that outlasts it.
func (r *request) own() *request {
	c := *r
	c.Request = r.Clone()
	c.target = strings.Clone(r.target)
	c.hop = hop{kind: hopKind(strings.Clone(string(r.hop.kind))), first: r.hop.first, from: strings.Clone(r.hop.from), host: strings.Clone(r.hop.host)}
	c.facts.Rebind(c.Request)
	return &c
}

// clientHost returns the Host that the client sent, to whichever edge.
func (r *request) clientHost() string {
	switch {
	case r.hop.kind == fromClient:
		return r.Host
	case r.hop.host != "" && r.sites.find(r.hop.host).site == r.site:
		return r.hop.host
	}
	return r.site.firstName
}

// variesOnReplaced reports whether a response that varies so depends on
// something that a fill sends otherwise than r's client did.
func (r *request) variesOnReplaced(vary string) bool {
	return vary != "" && (r.facts.VariesOnReplaced(vary) ||
		strings.Contains(vary, forwardedHost) && !strings.EqualFold(r.clientHost(), r.site.firstName))
}

// selects reports whether an entry under r's key is r's variant.
func (r *request) selects(entry *store.Entry) bool {
	return r.facts.Selects(entry.Vary, entry.Variant)
}
