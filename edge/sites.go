package edge

import (
	"hash/maphash"

	"github.com/ringcdn/ringcdn/edge/site"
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
	seed     maphash.Seed
}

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
		served := &servedSite{Site: s, origin: e.connect(s.Origin), counters: counters[s.Name], seed: maphash.MakeSeed()}
		if previous := old.named(s.Name); previous != nil {
			served.seed = previous.seed
		}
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
