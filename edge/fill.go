package edge

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/edge/purge"
	"github.com/ringcdn/ringcdn/edge/store"
	"github.com/ringcdn/ringcdn/edge/transfer"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/traffic"
)

const (
	// maxShared is how many fills a request waits for before it fetches alone.
	maxShared = 3

	// maxRounds is when a request gives up on the store altogether.
	maxRounds = maxShared + 2
)

// fill is one fetch meant for the store. The first request to miss leads it,
// and the others wait for its head and then read its body as it arrives.
type fill struct {
	key    fillKey
	object uint64       // hash of site and target
	stamp  uint64       // of the purge log when it began
	asked  time.Time    // when it began
	old    *store.Entry // that it validates or replaces, or nil
	headed chan struct{}
	joined bool // it is in the table, so others may wait for it
	whole  bool // it asks for no range, whatever its leader wants

	// These are set before headed is closed.
	entry    *store.Entry       // nil if the response is not for the store
	download *transfer.Download // nil if the body is not on its way
	failed   bool               // the origin answered 5xx, or not at all
	err      error              // upstream did not answer
}

// fillKey is what requests must agree in to wait for one fill. At first that
// is little; those whom a fill did not serve then split up by what they learnt.
type fillKey struct {
	key           string
	source        source
	vary, variant string
	personal      bool
}

// fills are those under way. Each has a request, or a download of bounded memory.
type fills struct {
	mu    sync.Mutex
	byKey map[fillKey]*fill
}

func (t *fills) remove(f *fill) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byKey[f.key] == f {
		delete(t.byKey, f.key)
	}
}

func (e *Edge) newFill(r *request, a *attempt) *fill {
	f := &fill{
		key:    fillKey{r.key, r.source, a.vary, r.facts.Variant(a.vary), a.round > 0 && r.facts.Personal},
		object: r.objectHash(), stamp: e.purges.Stamp(), asked: time.Now(),
		old: a.stale, headed: make(chan struct{}),
	}
	// A 304 would bring back what was purged or invalidated since the lookup.
	if f.old != nil && (e.purged(f.old) == purge.Hard || e.invalidated.since(f.object, e.uptime(r.began))) {
		f.old = nil
	}
	return f
}

// join returns the fill under way for f's key, or else registers f and
// returns that. A fill from before a purge or an invalidation is passed over.
func (e *Edge) join(f *fill) *fill {
	e.fills.mu.Lock()
	defer e.fills.mu.Unlock()
	if other := e.fills.byKey[f.key]; other != nil && !e.outdated(other) {
		return other
	}
	if e.fills.byKey == nil {
		e.fills.byKey = map[fillKey]*fill{}
	}
	f.joined, e.fills.byKey[f.key] = true, f
	return f
}

func (e *Edge) outdated(f *fill) bool {
	if e.invalidated.since(f.object, e.uptime(f.asked)) {
		return true
	}
	select {
	case <-f.headed:
		return f.entry == nil || e.purgedInAnyWay(f.entry)
	default:
		// Until its tags are known, any purge may be about it.
		return f.stamp < e.purges.Stamp()
	}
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
		return e.lead(ctx, ctx, r, a, f, resp)
	}
	if other := e.join(f); other != f {
		return e.follow(ctx, r, a, other, resp)
	}
	if e.storedMeanwhile(r, a) {
		e.abandon(f)
		return false
	}
	// Others will wait for this fetch, so it must not end with r's client.
	return e.lead(ctx, e.tasks.Context(), r, a, f, resp)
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
	entry := e.store.Get([]byte(r.key), r.selects)
	return entry != nil && entry != a.stale && e.judge(r, entry, time.Now()) == fresh
}

// abandon ends a fill that brings nothing for the store.
func (e *Edge) abandon(f *fill) {
	e.fills.remove(f)
	close(f.headed)
}

// follow waits for another request's fill, and answers from it if that would
// be a fresh hit.
func (e *Edge) follow(ctx context.Context, r *request, a *attempt, f *fill, resp *message.Response) bool {
	select {
	case <-f.headed:
	case <-ctx.Done():
		return false
	}
	switch {
	case f.failed && e.coverWithStale(ctx, r, a, resp):
		return true
	case f.err != nil:
		e.failed(r, a.fwd, f.err, resp)
		r.result.collapsed = true
		return true
	case f.failed && f.entry == nil:
		a.round = max(a.round, maxShared-1) // an error page is no one else's
		return false
	case f.entry == nil:
		return false
	case f.entry == a.held && a.fwd == fwdPartial:
		e.fills.remove(f) // it brought the very entry whose missing blocks r could not get
		return false
	}
	a.vary = f.entry.Vary
	if !r.selects(f.entry) || e.judge(r, f.entry, time.Now()) < refreshing {
		return false
	}
	if f.download != nil {
		if !f.download.Attach() {
			return false
		}
		defer f.download.Detach()
	}
	if _, ok := e.answer(ctx, r, f.entry, f.download, resp); !ok {
		e.fills.remove(f) // it is too far along for newcomers, who can share a new one
		return false
	}
	r.result = result{outcome: traffic.Collapsed, fwd: a.fwd, collapsed: true}
	return true
}

// refresh validates an entry in the background, unless a fill is at it already.
func (e *Edge) refresh(served *request, entry *store.Entry) {
	r := served.clone()
	if r.facts.FillsAsGuest() || r.facts.ValidatesAsGuest(entry.Freshness, entry.Vary) {
		r = r.guest(entry.Vary)
	}
	if r.canFill() {
		e.validateInBackground(r, entry)
	} else {
		e.recheckAsGuest(r, entry)
	}
}

func (e *Edge) validateInBackground(r *request, entry *store.Entry) {
	a := &attempt{fwd: fwdStale, stale: entry, vary: entry.Vary}
	f := e.newFill(r, a)
	if e.join(f) != f {
		return
	}
	started := !e.storedMeanwhile(r, a) && e.tryInBackground(func() {
		var resp message.Response
		got := e.fetchHead(e.tasks.Context(), r, f, &resp)
		if got.download != nil {
			got.download.Detach()
		}
		resp.Discard()
		// This user's answer says nothing of the entry, which would be served stale until a guest came.
		if got.refused != policy.None && got.refused != policy.Unconfirmed && !f.failed && r.facts.Personal {
			e.recheckAsGuest(r, entry)
		}
	})
	if !started {
		e.abandon(f)
	}
}
