package purge

import (
	"strconv"

	"github.com/cespare/xxhash/v2"
)

// position is how far a log has got, for those who read it without the lock.
// Its stamp and digest change in one step, at the end of a change. Otherwise:
//
//   - With the stamp first, a fill takes the new stamp and sends the old digest.
//     The peer sees no need to catch up, and its old copy passes for a new one.
//   - With the digest first, this edge tells a peer that it has caught up, and
//     answers with an entry that it last checked at the old stamp.
type position struct {
	stamp  uint64
	digest string // of the version vector

	// Copies, so that hits need not take the log's lock.
	floor, unsureBelow uint64
	base               string
	names              []string
	sites              sites
	layouts            map[string]Layout
}

// Stamp returns the log's position, which is never 0. It rises whenever the
// answer of [Log.Check] could change, and over restarts.
func (l *Log) Stamp() uint64 {
	return l.position.Load().stamp
}

// Advance raises the stamp with no purge, so that objects which were checked at
// the last one are checked again.
func (l *Log) Advance() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stamp++
	l.publish()
}

// publish ends a change, by showing it to those who take no lock.
func (l *Log) publish() {
	p := &position{stamp: l.stamp, digest: l.digest(), floor: l.Floor, names: l.Names, base: l.base, sites: l.sites, layouts: l.Layouts}
	if l.unsure {
		p.unsureBelow = l.First
	}
	// Before the stamp. A fill may send a digest that is newer than its stamp, but not an older one.
	digest := p.digest
	for s := range l.touched {
		s.digest.Store(&digest)
	}
	clear(l.touched)
	l.ownsSites = false
	l.position.Store(p)
	l.covered.Add(digest, struct{}{})
}

// Vector returns a digest of the version vector, short enough to go with
// every peer request. It is "" for a log that has seen nothing.
func (l *Log) Vector() string {
	return l.position.Load().digest
}

// VectorOf is like [Log.Vector], for a request about one site: it is the digest
// from just after that site's last purge. A peer that covers it has all of the
// site's purges, and need not catch up with those of others.
func (l *Log) VectorOf(site string) string {
	p := l.position.Load()
	if s := p.sites[site]; s != nil {
		return *s.digest.Load()
	}
	return p.base
}

// Covers reports whether the log is known to have all that another had, given
// the other's [Log.Vector] or [Log.VectorOf]. When it is not, merge what the
// other has now.
func (l *Log) Covers(digest string) bool {
	return digest == "" || digest == l.Vector() || l.vouched.Contains(digest) || l.covered.Contains(digest)
}

func (l *Log) advance(source string, n uint64) {
	if old := l.seen[source]; old < n {
		l.sum += hashElement(source, n) - hashElement(source, old)
		l.seen[source] = n
	}
}

func hashElement(source string, n uint64) uint64 {
	if n == 0 {
		return 0
	}
	return xxhash.Sum64String(source + "#" + strconv.FormatUint(n, 10))
}

func (l *Log) digest() string {
	if len(l.seen) == 0 {
		return ""
	}
	return strconv.FormatUint(l.sum, 16)
}
