package purge

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ringcdn/ringcdn/internal/message"
)

// While a host name leads to another site, its purges and writes go to that one.
// A site that gets a name back may therefore hold obsolete objects, and is purged.
//
// Unlike a change of [Layout], that takes a record, which spreads as any does. An
// edge that was down all along has seen no change. And while a config spreads, the
// edges that are late still take the name's writes for the other site, so each
// edge starts a purge of its own.

// maxFormerNames bounds the names that sites have had and have no more, of all sites
// together. Past it, some sites are purged, so that their past can be forgotten.
const maxFormerNames = 10_000

// hostHistory has the sites that each name or wildcard has led to, the latest last.
// It is immutable once the log has it.
type hostHistory map[string][]string

// SetHosts gives the site of each name, "*.parent" and "*", before a config comes
// into force. It purges the sites that get back a name which another has had.
func (l *Log) SetHosts(siteOf map[string]string) {
	if len(siteOf) == 0 {
		return // the edge is closing, and its sites have lost no name
	}
	l.mu.Lock()
	defer l.unlock()
	next, regainers := l.Hosts.follow(siteOf)
	forgotten := next.trim(siteOf)
	if len(forgotten) == 0 && maps.EqualFunc(l.Hosts, next, slices.Equal) {
		return
	}
	l.Hosts, l.reshaped = next, true
	defer l.SaveSoon()
	var rules []Rule
	for _, site := range slices.Sorted(maps.Keys(regainers)) {
		l.warnings = append(l.warnings, "purging site "+site+": it has "+regainers[site]+" back from another site, which took its purges and writes")
		rules = append(rules, Rule{Site: site, Kind: All})
	}
	for _, site := range forgotten {
		l.warnings = append(l.warnings, "purging site "+site+": too many former host names are remembered, and its own are forgotten")
		rules = append(rules, Rule{Site: site, Kind: All})
	}
	if len(rules) == 0 {
		return
	}
	if _, err := l.start(rules); err != nil {
		l.purgeEverything(err.Error())
		l.publish()
	}
}

// follow returns the history with one more config, and for each site that gets
// names back, one of them.
func (h hostHistory) follow(siteOf map[string]string) (next hostHistory, regainers map[string]string) {
	next, regainers = hostHistory{}, map[string]string{}
	maps.Copy(next, h)
	inHistory, inConfig := closestIn(h), closestIn(siteOf)
	for name, site := range siteOf {
		if _, known := h[name]; known {
			continue
		}
		wildcard := inHistory(name)
		next[name] = h[wildcard]
		// The site is purged below, which leaves nothing from when it had the wildcard.
		// If that were remembered, each new name under it would purge the site again.
		if h.hasLeft(wildcard, site) {
			next[wildcard] = without(next[wildcard], site)
		}
	}
	for name, sites := range next {
		site := siteOf[inConfig(name)]
		if next.hasLeft(name, site) {
			regainers[site] = name
		}
		if site != "" { // a name with no site takes no purge and no write
			next[name] = append(without(sites, site), site)
		}
		if _, listed := siteOf[name]; !listed && slices.Equal(next[name], []string{site}) {
			delete(next, name) // it stays with its only site, by a wildcard, whose history will do
		}
	}
	return next, regainers
}

// trim brings h within maxFormerNames, and returns the sites that must be purged for
// that. Those that are gone lose nothing by it, so they come first, and then those
// with the most former names.
func (h hostHistory) trim(siteOf map[string]string) (forgotten []string) {
	present := map[string]int{} // 1 for each site of the config
	for _, site := range siteOf {
		present[site] = 1
	}
	for {
		former, total := h.formerNames(siteOf)
		if total <= maxFormerNames {
			return forgotten
		}
		sites := slices.SortedFunc(maps.Keys(former), func(a, b string) int {
			return cmp.Or(present[a]-present[b], len(former[b])-len(former[a]), cmp.Compare(a, b))
		})
		for ; total > maxFormerNames; sites = sites[1:] {
			site := sites[0]
			for _, name := range former[site] {
				if h[name] = without(h[name], site); len(h[name]) == 0 {
					delete(h, name)
				}
			}
			forgotten, total = append(forgotten, site), total-len(former[site])
		}
	}
}

// formerNames lists by site the names that a purge of it would let h forget. The latest
// of a name's several sites must stay, since it shows that the others have left.
func (h hostHistory) formerNames(siteOf map[string]string) (former map[string][]string, total int) {
	former = map[string][]string{}
	for name, sites := range h {
		if _, listed := siteOf[name]; listed || len(sites) > 1 {
			sites = sites[:len(sites)-1]
		}
		for _, site := range sites {
			former[site] = append(former[site], name)
		}
		total += len(sites)
	}
	return former, total
}

// hasLeft reports whether a name has led to a site, and to another since.
func (h hostHistory) hasLeft(name, site string) bool {
	at := slices.Index(h[name], site)
	return at >= 0 && at < len(h[name])-1
}

func without(sites []string, site string) []string {
	return slices.DeleteFunc(slices.Clone(sites), func(s string) bool { return s == site })
}

// closestIn returns a function that finds the key of a table which a name or wildcard
// falls under, or "" if there is none.
func closestIn[V any](table map[string]V) func(name string) string {
	keys := message.NewHosts[string]()
	for key := range table {
		keys.Add(key, key)
	}
	return func(name string) string {
		if key, ok := keys.Listed(name); ok {
			return key
		}
		return keys.Closest(name)
	}
}
