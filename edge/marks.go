package edge

import (
	"hash/maphash"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	// tableSize is the size of the tables that remember something of an
	// object by its hash. A collision costs a fetch, never a wrong answer.
	tableSize = 1 << 16

	// markTime is how long a key that was found uncacheable skips the queue.
	markTime = 2 * time.Minute
)

// objectHash identifies a request's site and target. It is seeded, so that no
// client can choose what collides.
func (r *request) objectHash() uint64 {
	return maphash.String(r.site.seed, r.target)
}

// markHash tells apart the kinds of request for one object that fare
// differently: a page may be cached for guests only, and a file only whole.
func (r *request) markHash() uint64 {
	hash := r.objectHash()
	if r.facts.Personal {
		hash++
	}
	if r.facts.Range != "" || r.Method == http.MethodHead {
		hash += 2
	}
	if r.Scheme == "https" {
		hash += 4
	}
	return hash
}

func (e *Edge) knownUncacheable(r *request) bool {
	return e.uncacheable.has(r.markHash(), e.uptime(r.began))
}

// marks is a set of hashes that expire. A cell holds a hash's upper half and
// its expiry in seconds of uptime.
type marks [tableSize]atomic.Uint64

const lowerHalf = 1<<32 - 1

func (m *marks) set(hash uint64, now time.Duration) {
	m[hash%tableSize].Store(hash&^lowerHalf | uint64((now+markTime)/time.Second))
}

func (m *marks) has(hash uint64, now time.Duration) bool {
	cell := m[hash%tableSize].Load()
	return cell>>32 == hash>>32 && cell&lowerHalf > uint64(now/time.Second)
}

func (m *marks) clear(hash uint64) {
	if cell := m[hash%tableSize].Load(); cell>>32 == hash>>32 {
		m[hash%tableSize].CompareAndSwap(cell, 0)
	}
}
