package edge

import (
	"context"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/edge/purge"
	"github.com/ringcdn/ringcdn/edge/store"
	"github.com/ringcdn/ringcdn/edge/transfer"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/task"
	"github.com/ringcdn/ringcdn/internal/traffic"
	"github.com/ringcdn/ringcdn/ring"
)

const (
	// maxShared is how many fills a request waits for before it fetches alone.
	maxShared = 3

	// maxRounds is when a request gives up on the store altogether.
	maxRounds = maxShared + 2

	// doubtTime is how long after a fill began others wait for it, if a tag has been
	// purged since. Until its head comes, nobody knows whether it has that tag.
	doubtTime = 3 * time.Second
)

// fill is one fetch meant for the store. The first request to miss leads it,
// and the others wait for its head and then read its body as it arrives.
type fill struct {
	key      fillKey
	site     *servedSite
	slot     ring.Slot
	audience audience
	object   uint64       // hash of site and target
	stamp    uint64       // of the purge log when it began
	asked    time.Time    // when it began
	old      *store.Entry // that it validates or replaces, or nil
	headed   chan struct{}
	joined   bool // it is in the table, so others may wait for it
	whole    bool // it asks for no range, whatever its leader wants

	published atomic.Bool

	// These are set before headed is closed.
	entry    *store.Entry       // nil if the response is not for the store
	download *transfer.Download // nil if the body is not on its way
	peerHit  string             // the Cache-Status of peers, if the response came from the store of one
	failed   bool               // the origin answered 5xx, or not at all
	err      error              // upstream did not answer
}

// fillKey is what requests must agree in to wait for one fill. The first crowd knows
// no Vary yet. Those that its fill could not serve split up by variant and by being personal.
type fillKey struct {
	key           string
	source        source
	vary, variant string
	personal      bool
}

// fills are those under way. Each has a client, a download, or one of its site's
// places for unattended fetches, which bounds their number.
type fills struct {
	shards  [64]fillShard
	storing objectLocks
}

// fillShard is one lock's part of the fills.
type fillShard struct {
	mu    sync.Mutex
	byKey map[fillKey]*fill
	_     [48]byte // keeps locks on separate cache lines
}

// lock returns f's shard, locked. Fills with one key are for one object.
func (t *fills) lock(f *fill) *fillShard {
	sh := &t.shards[f.object%uint64(len(t.shards))]
	sh.mu.Lock()
	return sh
}

func (t *fills) remove(f *fill) {
	sh := t.lock(f)
	defer sh.mu.Unlock()
	if sh.byKey[f.key] == f {
		delete(sh.byKey, f.key)
	}
}

// newFill returns a fill with one client. It must be fetched or abandoned, unless
// join has another take its place.
func (e *Edge) newFill(r *request, a *attempt) *fill {
	f := &fill{
		key:  fillKey{r.key, r.source, a.vary, r.facts.Variant(a.vary), a.round > 0 && r.facts.Personal},
		site: r.site, slot: r.place.Slot, object: r.objectHash(), stamp: e.purges.Stamp(), asked: time.Now(),
		old: a.stale, headed: make(chan struct{}), audience: audience{share: &r.site.share, edge: e.tasks.Context(), clients: 1},
	}
	if r.source != fromOwner {
		e.noteFill(f.slot) // after the stamp is read; see reviewSlots
	}
	// A 304 would bring back what was purged or invalidated since the lookup.
	if f.old != nil && (e.purged(f.old) == purge.Hard || e.mayBeWritten(r.site, f.object, r.began)) {
		f.old = nil
	}
	return f
}

// join adds r to the audience of the fill under way for f's key, and returns
// that. If there is none that r could use, it lists f and returns it.
func (e *Edge) join(r *request, f *fill) *fill {
	sh := e.fills.lock(f)
	defer sh.mu.Unlock()
	if other := sh.byKey[f.key]; other != nil && !e.outdated(r, other) && other.audience.arrive() {
		return other
	}
	if sh.byKey == nil {
		sh.byKey = map[fillKey]*fill{}
	}
	f.joined, sh.byKey[f.key] = true, f
	return f
}

// outdated reports whether a request that has just come should not wait for f.
func (e *Edge) outdated(r *request, f *fill) bool {
	if e.mayBeWritten(f.site, f.object, f.asked) || e.purges.Outdated(f.site.Name, f.stamp) {
		return true
	}
	if task.Closed(f.headed) {
		// While a long download runs, its entry may expire, be purged or outlast its lease.
		return f.entry == nil || e.purged(f.entry) != purge.Keep || f.download != nil && f.download.Trickles() ||
			policy.RefuseHit(f.entry.Freshness, &r.facts, time.Now()) != policy.None ||
			f.entry.Lease != 0 && time.Duration(f.entry.Lease) <= e.now()
	}
	// Its tags are not known yet. If one was purged, its waiters will find that out.
	return f.stamp < e.purges.Stamp() && e.purges.Check(f.site.Name, ring.Spelling(r.place.Target), nil, f.stamp) != purge.Keep
}

// fill answers a request that the store could not, or reports false if it
// must go round again.
func (e *Edge) fill(ctx context.Context, r *request, a *attempt, resp *message.Response) bool {
	uncacheable := e.knownUncacheable(r)
	switch {
	case r.facts.OnlyIfCached:
		e.answerNotCached(r, resp)
		return true
	case ctx.Err() != nil:
		e.failed(r, a.fwd, ctx.Err(), resp)
		return true
	case a.held != nil && r.variesOnReplaced(a.held.Vary):
		e.pass(ctx, r, policy.VaryAll, resp)
		return true
	case e.wantsGuest(r, a):
		return e.fillAsGuest(ctx, r, a, resp)
	case r.facts.FillsAsGuest():
		e.pass(ctx, r, policy.Personal, resp)
		return true
	case !r.canFill():
		e.pass(ctx, r, policy.Authorization, resp)
		if resp.Status >= http.StatusInternalServerError {
			e.coverWithStale(ctx, r, a, resp)
		}
		return true
	case a.round >= maxRounds,
		// The origin can answer these with less than a fill would ask for.
		uncacheable && a.stale == nil && (r.facts.Altered || r.Method == http.MethodHead):
		e.pass(ctx, r, policy.Uncacheable, resp)
		e.reconsider(r, resp)
		return true
	}

	f := e.newFill(r, a)
	if uncacheable || a.round >= maxShared {
		return e.lead(ctx, r, a, f, resp)
	}
	if other := e.join(r, f); other != f {
		return e.follow(ctx, r, a, other, resp)
	}
	if e.storedMeanwhile(r, a) {
		e.abandon(f)
		return false
	}
	return e.lead(ctx, r, a, f, resp)
}

// canFill reports whether a fill may be made of r: either it may be changed,
// or it needs no change.
func (r *request) canFill() bool {
	return !r.facts.AsSent || r.Method == http.MethodGet && r.Target == r.place.Target && r.facts.FillsAsSent()
}

// storedMeanwhile reports whether a fill ended between r's lookup and its join.
func (e *Edge) storedMeanwhile(r *request, a *attempt) bool {
	if a.fwd == fwdPartial {
		return false
	}
	entry := e.store.InMemory(r.key, r.selects)
	return entry != nil && entry != a.stale && e.judge(r, entry, time.Now()) == fresh
}

// abandon ends a fill that brings nothing for the store.
func (e *Edge) abandon(f *fill) {
	f.audience.dismiss()
	e.publish(f, head{})
}

// fillFailed answers a request whose fill got no response.
func (e *Edge) fillFailed(r *request, fwd fwd, err error, resp *message.Response) {
	if !e.isStopping() {
		e.failed(r, fwd, err, resp)
		return
	}
	// The error says that the fetch was cancelled, but not by the client, who may still be there.
	e.answerLocally(r, resp, http.StatusServiceUnavailable, detailOriginError, "the edge is stopping")
	r.result.outcome, r.result.fwd = traffic.Error, fwd
}
