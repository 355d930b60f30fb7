package limit

const (
	// firstGroups is the least that a shard starts with. It is about a page.
	firstGroups = 4

	// cacheShare is the part of the cache's memory that the table may take.
	cacheShare = 6
)

// Cache is what gives up memory for the table.
type Cache interface {
	Room() int64
	Reserve(bytes int64) bool
}

// TakeMemoryFrom has the table grow at the cache's expense. It is called before any
// request. A shard's first size is always allowed, so that even the smallest edge counts.
func (l *Limiter) TakeMemoryFrom(cache Cache) {
	l.table.mayGrow = func(from, to int64) bool {
		if from > 0 && to*shardCount > cache.Room()/cacheShare {
			return false
		}
		// Reserve may wait for the collector, which a request must not. It refuses
		// only more than a quarter of the cache at once.
		l.tasks.Go(func() { cache.Reserve(to - from) })
		return true
	}
}

// grow doubles a shard, if it may. Sizes are the largest one halved again and
// again, so the last step is a doubling too.
func (t *table) grow(s *shard) bool {
	from, to := len(s.groups), t.largest
	for to/2 > max(from, firstGroups) {
		to /= 2
	}
	if to == from || t.mayGrow != nil && !t.mayGrow(int64(from*groupBytes), int64(to*groupBytes)) {
		return false
	}
	s.resize(to)
	return true
}

// resize moves a shard's counts to n new groups, or with none frees its memory.
// A shard that has doubled is half empty, so they all find a place.
func (s *shard) resize(n int) {
	old, unmap := s.groups, s.unmap
	if unmap != nil {
		defer unmap()
	}
	if n == 0 {
		s.groups, s.unmap = nil, nil
		return
	}
	s.groups, s.unmap = allocate(n)
	for at := range old {
		for i, c := range &old[at].counts {
			c.flags &^= pinned
			if c.isIdle(s.now) {
				continue
			}
			key := old[at].keys[i]
			if g, place := vacancy(s.pair(key), s.now); g != nil {
				g.keys[place], g.counts[place] = key, c
			}
		}
	}
}
