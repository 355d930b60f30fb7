package edge

import (
	"hash/maphash"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/edge/transfer"
	"github.com/ringcdn/ringcdn/internal/message"
)

const (
	// tableSize is the size of the tables that remember something of an
	// object by its hash. A collision costs a fetch, never a wrong answer.
	tableSize = 1 << 16

	// markTime is how long requests for a key that was found uncacheable wait for no other's fill.
	markTime = 2 * time.Minute
)

// objectHash identifies a request's site, target and any name in its key. It is
// seeded, so that no client can choose what collides.
func (r *request) objectHash() uint64 {
	hash := maphash.String(r.site.seed, r.place.Target)
	if r.place.Name != "" {
		hash += maphash.String(r.site.seed, r.place.Name)
	}
	return hash
}

// What is added to an object's hash, so that one table holds all of its marks.
const (
	// Kinds of request that fare differently: a page may be cached for guests
	// only, and a file only whole.
	markPersonal = 1 << iota
	markPartial
	markHTTPS

	markGuestDiffers // a guest gets another answer than a personal request
	markSizeAsked    // the origin was just asked whether the body has grown
	markGuestAsked   // it was just asked, as a guest, whether the object is gone
)

// markHash identifies the object and the kind of request.
func (r *request) markHash() uint64 {
	hash := r.objectHash()
	if r.facts.Personal {
		hash += markPersonal
	}
	if r.facts.Range != "" || r.Method == http.MethodHead {
		hash += markPartial
	}
	if r.Scheme == "https" {
		hash += markHTTPS
	}
	return hash
}

// firstThisSecond reports whether r is the first request for its object to
// claim a mark in the present second.
func (e *Edge) firstThisSecond(r *request, mark uint64) bool {
	hash, now := r.objectHash()+mark, e.now()
	cell := newMark(hash, now+time.Second)
	return e.marks[hash%tableSize].Swap(cell) != cell
}

func (e *Edge) knownUncacheable(r *request) bool {
	return e.marks.has(r.markHash(), e.uptime(r.began))
}

// marks is a set of hashes that expire. A cell holds a hash's upper half and
// its expiry in seconds of uptime.
type marks [tableSize]atomic.Uint64

const lowerHalf = 1<<32 - 1

func newMark(hash uint64, expiry time.Duration) uint64 {
	return hash&^lowerHalf | uint64(expiry/time.Second)
}

func (m *marks) set(hash uint64, expiry time.Duration) {
	m[hash%tableSize].Store(newMark(hash, expiry))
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

// noteCacheability notes whether waiting for a fill of r's key is any use.
func (e *Edge) noteCacheability(r *request, f *fill, got head, status int) {
	if f.failed || got.again || status == http.StatusRequestedRangeNotSatisfiable {
		return
	}
	switch now := time.Now(); {
	case got.refused == policy.None && policy.RefuseHit(got.entry.Freshness, &r.facts, now) == policy.None:
		e.marks.clear(r.markHash())
	case !got.refused.Transient():
		e.marks.set(r.markHash(), e.uptime(now)+markTime)
	}
}

// reconsider forgets that r's key is uncacheable if a passed response shows
// otherwise. Ranges all pass while it is marked, so no fill would find out.
func (e *Edge) reconsider(r *request, resp *message.Response) {
	inParts := r.facts.Range != "" || r.Method == http.MethodHead
	if _, _, ok := transfer.Carried(resp); !ok || inParts && policy.StrongValidator(resp.Fields) == "" {
		return
	}
	f := policy.NewFreshness(http.StatusOK, resp.Fields, policy.Born(resp.Fields, r.began))
	why := policy.RefuseStore(f, resp.Fields, resp.Provenance != message.Guest, &r.facts)
	storable := why == policy.None || why == policy.Unconfirmed && !e.guestDiffers(r)
	if storable && policy.RefuseHit(f, &r.facts, time.Now()) == policy.None {
		e.marks.clear(r.markHash())
	}
}
