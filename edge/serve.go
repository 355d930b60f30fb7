package edge

import (
	"context"
	"net/http"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/internal/message"
)

// Hit answers a client from memory, if it can.
func (e *Edge) Hit(req *message.Request, resp *message.Response) bool {
	var r request
	if !e.place(&r, req, hop{}) || r.gate() != open || !e.hit(&r, resp) {
		return false
	}
	e.finish(&r, resp)
	return true
}

// Serve answers a client.
func (e *Edge) Serve(ctx context.Context, req *message.Request, resp *message.Response) {
	if req.Host == ProbeHost {
		e.answerProbe(resp)
		return
	}
	r := new(request)
	e.place(r, req, hop{})
	if !e.answerItself(ctx, r, resp) {
		e.serve(ctx, r, resp)
	}
	e.finish(r, resp)
}

// serve answers a request whose site and slot are known.
func (e *Edge) serve(ctx context.Context, r *request, resp *message.Response) {
	if why := r.facts.Pass; why != policy.None {
		e.pass(ctx, r, why, resp)
		return
	}
	// A peer's request never has this source: with different rings, it could go round forever.
	if r.source == fromOwner && !e.wantsLease(r) {
		if e.forward(ctx, r, resp) {
			return
		}
		r.keep()
	}
	// This edge is the owner, stands in for it, or keeps a hot copy.
	r.key = r.site.key(r.Scheme, r.target)
	var a attempt
	e.answerOrFill(ctx, r, &a, resp)
	switch resp.Status {
	case http.StatusRequestedRangeNotSatisfiable:
		e.askIfGrown(ctx, r, resp)
	case http.StatusNotFound, http.StatusGone:
		if r.facts.Personal && r.entry == nil && a.held != nil {
			e.recheckAsGuest(r, a.held)
		}
	}
}

func (e *Edge) answerOrFill(ctx context.Context, r *request, a *attempt, resp *message.Response) {
	for !e.answerStored(ctx, r, a, resp) && !e.fill(ctx, r, a, resp) {
		a.round++
	}
}

// hit answers with a fresh entry that is in memory. It waits for nothing, and
// allocates nothing for a small body.
func (e *Edge) hit(r *request, resp *message.Response) bool {
	if r.facts.Pass != policy.None {
		return false
	}
	var buf [256]byte
	entry := e.store.Get(r.site.appendKey(buf[:0], r.Scheme, r.target), r.selects)
	if entry == nil || e.judge(r, entry, r.began) != fresh || !e.answerFromMemory(r, entry, resp) {
		return false
	}
	e.markHit(r, resp)
	return true
}
