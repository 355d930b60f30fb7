package edge

import (
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringcdn/ringcdn/origin/message"
)

// distrustTime is how long after an invalidation an object is fetched only
// from the origin. A previous holder or the shield may not have heard of it.
const distrustTime = warmTime

// invalidations remembers when each object was last invalidated, by its hash.
type invalidations struct {
	at    [tableSize]atomic.Int64 // uptime; 0 for never
	locks [64]sync.Mutex
}

// lock orders a fill's storing against an invalidation of its object.
func (t *invalidations) lock(hash uint64) *sync.Mutex {
	mu := &t.locks[hash%uint64(len(t.locks))]
	mu.Lock()
	return mu
}

func (t *invalidations) note(hash uint64, now time.Duration) {
	t.at[hash%tableSize].Store(int64(now))
}

func (t *invalidations) since(hash uint64, then time.Duration) bool {
	at := t.at[hash%tableSize].Load()
	return at != 0 && at >= int64(then)
}

// invalidateAll invalidates what a successful unsafe request has changed: its
// target, and the URLs of its site that the response names (RFC 9111 §4.4).
func (e *Edge) invalidateAll(r *request, fields message.Block) {
	targets := []string{r.target}
	for _, name := range [...]string{"Location", "Content-Location"} {
		if target, ok := r.resolve(fields.Get(name)); ok && !slices.Contains(targets, target) {
			targets = append(targets, target)
		}
	}
	for _, target := range targets {
		named := &request{
			Request: &message.Request{Scheme: r.Scheme, Target: target, Proto: r.Proto, Client: r.Client},
			sites:   r.sites, view: r.view, host: r.host, target: target, slot: r.site.router.Slot(target),
		}
		e.invalidateHere(named)
		if e.cluster != nil {
			e.invalidateElsewhere(named)
		}
	}
}

// resolve returns the target that a URL in a response names, if it is of r's site.
func (r *request) resolve(reference string) (string, bool) {
	ref, err := url.Parse(reference)
	if reference == "" || err != nil || (ref.Host != "" && r.sites.find(ref.Host).site != r.site) {
		return "", false
	}
	if ref.Host != "" || !strings.HasPrefix(reference, "/") {
		base, err := url.ParseRequestURI(r.Target)
		if err != nil {
			return "", false
		}
		reference = base.ResolveReference(ref).RequestURI()
	}
	return r.site.router.Target(reference), strings.HasPrefix(reference, "/")
}

func (e *Edge) invalidateHere(r *request) {
	hash := r.objectHash()
	defer e.invalidated.lock(hash).Unlock()
	e.invalidated.note(hash, e.uptime(time.Now()))
	for _, scheme := range schemes {
		e.store.Delete(r.site.key(scheme, r.target))
	}
}

// invalidateElsewhere waits for the owner. The edges that could take its place
// with an old copy, and the owners in other regions, are told just after.
func (e *Edge) invalidateElsewhere(r *request) {
	var resp message.Response
	e.askInTurn(e.ctx, r.view.ring, r, invalidate, r.toPeer(methodPeer, nil), &resp)
	resp.Discard()

	var others []string
	for name := range r.view.Holders.Preference(r.slot) {
		if others = append(others, name); len(others) > maxHolders {
			break
		}
	}
	for region, regionRing := range r.view.Rings {
		if region != r.view.Region {
			others = append(others, regionRing.Owner(r.slot))
		}
	}
	for _, name := range others {
		if name == e.name || name == "" || name == r.view.ring.Owner(r.slot) {
			continue
		}
		tell := func() {
			var resp message.Response
			e.ask(e.ctx, name, hop{kind: invalidate}, r.toPeer(methodPeer, nil), &resp)
			resp.Discard()
		}
		if !e.tasks.try(tell) {
			tell()
		}
	}
}
