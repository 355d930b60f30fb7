package edge

import (
	"context"
	"net/http"
	"time"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/edge/purge"
	"github.com/ringcdn/ringcdn/edge/store"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/traffic"
)

// verdict is what a request may do with an entry of its variant.
type verdict uint8

const (
	unusable   verdict = iota // nothing
	stale                     // validate it, or cover for a failing origin
	refreshing                // serve it, and validate it meanwhile
	fresh                     // serve it
)

// judge answers "may this request have this entry now?" for every protocol
// and path. It allocates nothing unless there has been a purge.
func (e *Edge) judge(r *request, entry *store.Entry, now time.Time) verdict {
	purged := e.purged(entry)
	switch {
	case purged == purge.Hard, purged == purge.Unsure, r.variesOnReplaced(entry.Vary),
		policy.RefuseSharing(entry.Freshness, entry.Personal, &r.facts) != policy.None:
		return unusable
	case purged == purge.Soft:
		return stale
	case r.source == fromOwner:
		return e.judgeLease(r, entry, now)
	case entry.Lease != 0:
		return stale // it was a hot copy, and this edge has taken its owner's place
	case policy.RefuseHit(entry.Freshness, &r.facts, now) == policy.None:
		return fresh
	case policy.RefuseStaleWhileRevalidating(entry.Freshness, &r.facts, now) == policy.None:
		return refreshing
	}
	return stale
}

// attempt is what one request has learnt so far. It takes another round when
// the fill that it waited for turns out to be of no use to it.
type attempt struct {
	round int
	fwd   fwd          // why the store did not answer
	held  *store.Entry // the entry of its variant, usable or not
	stale *store.Entry // to validate, if any
	vary  string       // what this key's responses were last seen to vary on

	waited     bool // for the origin, in an earlier round
	guestTried bool // a guest in its place got nothing that it can use

	incomplete store.BodyID // a body that was validated, and whose missing blocks it could not get
}

// answerStored answers from the store, or notes in a why it cannot.
func (e *Edge) answerStored(ctx context.Context, r *request, a *attempt, resp *message.Response) bool {
	a.fwd, a.stale = fwdURIMiss, nil
	entry := e.store.Load(r.key, func(entry *store.Entry) bool {
		a.fwd, a.vary = fwdVaryMiss, entry.Vary
		return r.selects(entry)
	})
	a.held = entry
	if entry == nil {
		return false
	}
	a.vary = entry.Vary
	if a.incomplete != 0 && entry.BodyID == a.incomplete {
		a.fwd = fwdPartial // another 304 would be of no use
		return false
	}
	switch v := e.judge(r, entry, time.Now()); v {
	case unusable:
		a.fwd = fwdMiss
		if e.purged(entry) == purge.Hard {
			a.fwd, a.held = fwdURIMiss, nil
			e.store.Remove(entry)
		}
	case stale:
		a.fwd, a.stale = fwdStale, entry
	case fresh, refreshing:
		a.fwd = fwdPartial
		if a.round < maxRounds {
			answered := e.answerUsable(ctx, r, entry, v, resp)
			if answered && a.waited && r.result == hitResult {
				r.result = result{outcome: traffic.Collapsed, fwd: fwdURIMiss, collapsed: true}
			}
			return answered
		}
	}
	return false
}

func (e *Edge) answerUsable(ctx context.Context, r *request, entry *store.Entry, v verdict, resp *message.Response) bool {
	fetched, ok := e.answer(ctx, r, entry, nil, resp)
	if !ok {
		return false
	}
	e.noteHit(r)
	if v == refreshing {
		e.refresh(r, entry)
	}
	switch {
	case v == refreshing && r.source != fromOwner:
		r.result = result{outcome: traffic.Stale, detail: detailStale}
	case fetched:
		r.result = result{outcome: traffic.Miss, fwd: fwdPartial}
	}
	return true
}

func (e *Edge) noteHit(r *request) {
	r.result = hitResult
	if r.source == fromOwner {
		r.result = hotResult
		e.heat.add(r.objectHash(), e.uptime(r.began))
	}
}

func (e *Edge) answerNotCached(r *request, resp *message.Response) {
	e.answerLocally(r, resp, http.StatusGatewayTimeout, detailNotCached, "the object is not cached")
}
