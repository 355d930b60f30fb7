package purge

import (
	"maps"
	"sync"
	"sync/atomic"
)

// siteLog is one site's part of the log. It has a lock of its own, so a flood
// of purges for one site holds up no hit of another.
type siteLog struct {
	horizon atomic.Uint64          // fills begun before it are outdated
	digest  atomic.Pointer[string] // of the log, just after the site's last purge

	mu    sync.RWMutex
	index *index

	size int // of its records; Log.mu guards it
}

// sites is not changed once a [position] shares it.
type sites map[string]*siteLog

// site returns a site's part, which it makes if need be. The caller holds l.mu.
func (l *Log) site(name string) *siteLog {
	s := l.sites[name]
	if s == nil {
		s = &siteLog{index: newIndex()}
		if !l.ownsSites {
			copied := sites{}
			maps.Copy(copied, l.sites)
			l.sites, l.ownsSites = copied, true
		}
		l.sites[name], l.touched[s] = s, struct{}{}
	}
	return s
}

func (s *siteLog) add(r stamped) {
	s.size += r.size()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.index.add(r.Rule, r.Stamp)
}

func (s *siteLog) find(edges []string, spelling string, tags []string) marks {
	if s == nil {
		return marks{}
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.index.find(edges, spelling, tags)
}

// TagPurged reports whether any tag of a site was purged after the stamp since.
func (l *Log) TagPurged(site string, since uint64) bool {
	s := l.position.Load().sites[site]
	if s == nil {
		return false
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	return since < s.index.lastTag
}

// reindex builds each site's index aside, so that its hits do not wait.
func (l *Log) reindex() {
	indexes, sizes := map[*siteLog]*index{}, map[*siteLog]int{}
	l.size = 0
	for _, r := range l.records {
		s := l.site(r.Site)
		if indexes[s] == nil {
			indexes[s] = newIndex()
		}
		indexes[s].add(r.Rule, r.Stamp)
		sizes[s] += r.size()
		l.size += r.size()
	}
	for _, s := range l.sites {
		built := indexes[s]
		if built == nil {
			built = newIndex()
		}
		s.mu.Lock()
		s.index, s.size = built, sizes[s]
		s.mu.Unlock()
	}
}
