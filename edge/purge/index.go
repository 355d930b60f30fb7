package purge

import "slices"

// index finds the latest purges of one site that select an object.
type index struct {
	all                         marks
	urls, tags, prefixes, edges map[string]marks
	lastTag                     uint64 // stamp of the latest purge by any tag

	// The distinct lengths of prefixes, ascending. A lookup tries each that
	// fits, so its cost is bounded by the spelling and not by the log.
	lengths []int
}

// marks are the stamps of the latest soft and hard purge of something.
type marks struct{ soft, hard uint64 }

func (m marks) latest(o marks) marks {
	return marks{max(m.soft, o.soft), max(m.hard, o.hard)}
}

func newIndex() *index {
	return &index{urls: map[string]marks{}, tags: map[string]marks{}, prefixes: map[string]marks{}, edges: map[string]marks{}}
}

func (s *index) add(r Rule, stamp uint64) {
	m := marks{hard: stamp}
	if r.Soft {
		m = marks{soft: stamp}
	}
	switch r.Kind {
	case URL:
		s.urls[r.Value] = m.latest(s.urls[r.Value])
	case Tag:
		s.tags[r.Value] = m.latest(s.tags[r.Value])
		s.lastTag = max(s.lastTag, stamp)
	case Edge:
		s.edges[r.Value] = m.latest(s.edges[r.Value])
	case Prefix:
		s.prefixes[r.Value] = m.latest(s.prefixes[r.Value])
		if i, found := slices.BinarySearch(s.lengths, len(r.Value)); !found {
			s.lengths = slices.Insert(s.lengths, i, len(r.Value))
		}
	default: // All, or a later version's kind: purging too much is the safe error
		s.all = m.latest(s.all)
	}
}

func (s *index) find(edges []string, spelling string, tags []string) marks {
	m := s.all.latest(s.urls[spelling])
	for _, edge := range edges {
		m = m.latest(s.edges[edge])
	}
	for _, tag := range tags {
		m = m.latest(s.tags[tag])
	}
	for _, n := range s.lengths {
		if n > len(spelling) {
			break
		}
		m = m.latest(s.prefixes[spelling[:n]])
	}
	return m
}
