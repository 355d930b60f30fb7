package edge

import (
	"cmp"
	"hash/maphash"

	"github.com/ringcdn/ringcdn/edge/site"
	"github.com/ringcdn/ringcdn/edge/transfer"
	"github.com/ringcdn/ringcdn/internal/top"
	"github.com/ringcdn/ringcdn/internal/traffic"
	"github.com/ringcdn/ringcdn/ring"
)

// sites is one config as this edge serves it. It is immutable.
type sites struct {
	*site.Set
	served  []*servedSite // by [site.Site.Index], each with its own origin
	leaders []*top.Site   // likewise
	access  func(Access)
}

// servedSite is a site with what an edge keeps for it, and for one of its origins.
type servedSite struct {
	*site.Site
	origin   Origin
	health   *health       // of that origin; it outlives reloads
	byOrigin []*servedSite // the site with each of its origins, by [site.Origin.Number]
	counters *traffic.SiteCounters
	*siteState

	formerRouter *ring.Site // before the last change of slots; nil if there was none in this run

	noteQueueing func() // bound once, since a method value is an allocation
}

// siteState is what an edge has learnt of a site, and what the site holds. It
// outlives reloads.
type siteState struct {
	seed   maphash.Seed
	share  transfer.Share
	writes writes
}

const (
	// maxUnattended bounds a site's fetches that no client is waiting for. They
	// may also take only a quarter of its connections to any origin.
	maxUnattended = 64

	// maxWrites is how many written URLs the edge remembers, of all sites together.
	maxWrites = 1 << 17
)

// Configure replaces the sites. Stored objects, transfers under way, counts and
// connections to origins are kept.
//
// access is called for each response to a client. It may be nil, and must
// neither wait nor keep the strings.
func (e *Edge) Configure(set *site.Set, access func(Access)) {
	old, next := e.sites.Load(), &sites{Set: set, access: access}
	var names []string
	for _, s := range set.Sites {
		names = append(names, s.Name)
	}
	counters := e.counters.SetSites(names)
	next.leaders = e.leaders.SetSites(names)
	for _, s := range set.Sites {
		next.served = append(next.served, e.serveSite(s, old.named(s.Name), counters[s.Name]))
		next.served[s.Index].writes.setLimit(maxWrites / len(set.Sites))
	}
	e.gate.ConfigureLogins(set)
	e.purges.SetLayouts(set.Layouts())
	e.purges.SetHosts(set.Hosts())
	if len(old.Sites) == 0 && len(set.Sites) > 0 {
		e.resumeLosses(next)
	}
	e.sites.Store(next)
	rerouted := false
	for _, s := range old.served {
		now := set.Named(s.Name)
		rerouted = rerouted || now != nil && now.RouteBy != s.RouteBy
		for _, with := range s.byOrigin {
			with.origin.Close()
		}
	}
	if rerouted {
		e.reviewAllSlots()
	}
}

// serveSite connects to a site's origins. previous is the site before a reload, or nil.
func (e *Edge) serveSite(s *site.Site, previous *servedSite, counters *traffic.SiteCounters) *servedSite {
	state, healths := &siteState{seed: maphash.MakeSeed()}, map[string]*health{}
	var formerRouter *ring.Site
	if previous != nil {
		state, formerRouter = previous.siteState, cmp.Or(s.FormerRouter(previous.Site), previous.formerRouter)
		for i, o := range previous.Origins {
			healths[o.Prefix] = previous.byOrigin[i].health
		}
	}
	byOrigin, connections := make([]*servedSite, len(s.Origins)), s.Origin.Connections
	for i, o := range s.Origins {
		byOrigin[i] = &servedSite{
			Site: s, origin: e.connect(o.Config), health: cmp.Or(healths[o.Prefix], new(health)),
			byOrigin: byOrigin, counters: counters, siteState: state, formerRouter: formerRouter,
		}
		byOrigin[i].noteQueueing = watchedOrigin{e, byOrigin[i]}.noteQueueing
		connections = min(connections, o.Connections)
	}
	state.share.SetMaxUnattended(min(max(connections/4, 1), maxUnattended))
	return byOrigin[0]
}

// of returns how one of t's sites is served, or nil for nil.
func (t *sites) of(s *site.Site) *servedSite {
	if s == nil {
		return nil
	}
	return t.served[s.Index]
}

func (t *sites) named(name string) *servedSite { return t.of(t.Named(name)) }
