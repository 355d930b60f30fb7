package edge

import (
	"context"
	"net/http"
	"time"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/edge/store"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/traffic"
)

// guest returns r as a guest would send it: without the credentials that vary
// does not name. r must borrow nothing.
func (r *request) guest(vary string) *request {
	g, req := *r, *r.Request
	req.Header = r.facts.GuestHeader(vary)
	g.Request, g.entry, g.standIn = &req, nil, true
	g.facts.Rebind(&req)
	return &g
}

// askerOf returns the request that asks for more of an entry's body on r's
// behalf. A guest's body is continued by a guest, so that no user's bytes get into it.
func (r *request) askerOf(entry *store.Entry) *request {
	if !entry.Personal && r.facts.PersonalBeyond(entry.Vary) {
		return r.guest(entry.Vary)
	}
	return r
}

// wantsGuest reports whether r's fill is to be made without its credentials.
func (e *Edge) wantsGuest(r *request, a *attempt) bool {
	switch {
	case !r.facts.Personal, r.standIn, a.guestTried:
		return false
	case a.stale != nil:
		return r.facts.FillsAsGuest() || r.facts.ValidatesAsGuest(a.stale.Freshness, a.stale.Vary)
	}
	return r.facts.FillsAsGuest() && !e.guestDiffers(r)
}

// fillAsGuest has a guest fill the store, and answers r from that. If the
// guest gets nothing that r may share, it reports false, and r asks for itself.
func (e *Edge) fillAsGuest(ctx context.Context, r *request, a *attempt, resp *message.Response) bool {
	kept := ""
	if !r.facts.FillsAsGuest() {
		kept = a.stale.Vary
	}
	g := r.guest(kept)
	e.answerOrFill(ctx, g, &attempt{vary: a.vary}, resp)
	switch {
	case resp.Status >= http.StatusInternalServerError, g.result.outcome == traffic.Error:
		// Asking again would double the load on an origin that is failing.
		resp.Remove(isSetCookie)
	case !e.mayShare(r, g.entry):
		resp.Discard()
		a.guestTried = true
		transient := policy.Reason(g.result.detail).Transient() || g.entry != nil && e.purgedInAnyWay(g.entry)
		if r.facts.FillsAsGuest() && !transient {
			e.markGuestDiffers(r, markTime)
		}
		return false
	}
	r.entry, r.result = g.entry, g.result
	return true
}

// mayShare reports whether r may be answered from a guest's entry, which may be nil.
func (e *Edge) mayShare(r *request, entry *store.Entry) bool {
	return entry != nil && r.selects(entry) && e.judge(r, entry, time.Now()) != unusable
}

// recheckAsGuest finds out in the background whether an entry is obsolete,
// when the origin's answer to a personal request suggests so.
func (e *Edge) recheckAsGuest(r *request, entry *store.Entry) {
	if !r.standIn && r.facts.PersonalBeyond(entry.Vary) && e.firstThisSecond(r, markGuestAsked) {
		e.validateInBackground(r.clone().guest(entry.Vary), entry)
	}
}

func (e *Edge) guestDiffers(r *request) bool {
	return e.marks.has(r.markHash()+markGuestDiffers, e.uptime(r.began))
}

// markGuestDiffers has personal requests like r go to the origin alone, with no
// guest, for a while.
func (e *Edge) markGuestDiffers(r *request, while time.Duration) {
	expiry := e.now() + while
	e.marks.set(r.markHash(), expiry)
	e.marks.set(r.markHash()+markGuestDiffers, expiry)
}

func isSetCookie(name string) bool { return name == "Set-Cookie" }
