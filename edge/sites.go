package edge

import (
	"hash/maphash"

	"github.com/ringcdn/ringcdn/edge/site"
	"github.com/ringcdn/ringcdn/edge/transfer"
	"github.com/ringcdn/ringcdn/internal/traffic"
)

// sites is one config as this edge serves it. It is immutable.
type sites struct {
	*site.Set
	served []*servedSite // by [site.Site.Index]
	access func(Access)
}

// servedSite is a site with what an edge keeps for it.
type servedSite struct {
	*site.Site
	origin   Origin
	counters *traffic.SiteCounters
	*siteState
}

// siteState is what an edge has learnt of a site, and what the site holds. It
// outlives reloads.
type siteState struct {
	seed   maphash.Seed
	share  transfer.Share
	writes writes
	health health
}

const (
	// maxUnattended bounds a site's fetches that no client is waiting for. They
	// may also take only a quarter of its connections to the origin.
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
	for _, s := range set.Sites {
		served := &servedSite{Site: s, origin: e.connect(s.Origin), counters: counters[s.Name]}
		if previous := old.named(s.Name); previous != nil {
			served.siteState = previous.siteState
		} else {
			served.siteState = &siteState{seed: maphash.MakeSeed()}
		}
		served.share.SetMaxUnattended(min(max(s.Origin.Connections/4, 1), maxUnattended))
		served.writes.setLimit(maxWrites / len(set.Sites))
		next.served = append(next.served, served)
	}
	e.sites.Store(next)
	for _, s := range old.served {
		s.origin.Close()
	}
}

// of returns nil for nil.
func (t *sites) of(s *site.Site) *servedSite {
	if s == nil {
		return nil
	}
	return t.served[s.Index]
}

func (t *sites) named(name string) *servedSite { return t.of(t.Named(name)) }
