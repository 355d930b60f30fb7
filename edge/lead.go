package edge

import (
	"context"
	"errors"
	"net/http"
	"sync/atomic"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/edge/store"
	"github.com/ringcdn/ringcdn/edge/transfer"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/traffic"
)

// lead runs a fill, and answers the request that began it. It reports false if
// the request must go round again.
func (e *Edge) lead(ctx context.Context, r *request, a *attempt, f *fill, resp *message.Response) bool {
	got, how := e.awaitOwnFill(ctx, r, a, f, resp)
	if how != arrived {
		return how == covered
	}
	if got.download != nil {
		defer got.download.Detach()
	}
	switch {
	case f.failed && e.coverWithStale(ctx, r, a, resp):
		return true
	case f.err != nil:
		e.fillFailed(r, a.fwd, f.err, resp)
		return true
	case got.again:
		return false
	case r.needsOwnRequest(resp):
		resp.Discard()
		e.pass(ctx, r, policy.VaryAll, resp)
		return true
	case got.entry == nil:
		e.relay(ctx, r, a.fwd, got.refused, resp)
		return true
	}

	nearerOrigin, wait := resp.CacheStatus, resp.OriginWait
	resp.Reset()
	if _, ok := e.answer(ctx, r, got.entry, got.download, resp); !ok {
		switch {
		case got.validated && transfer.Resumable(got.entry):
			a.incomplete = got.entry.BodyID // the blocks that are held stay good
		case ctx.Err() == nil:
			e.store.Remove(got.entry)
		}
		return false
	}
	// A 304's own fields go to the client only with a cookie, which keeps other caches from storing them.
	// The cookie that a stand-in guest got would replace the client's own session.
	if got.leaderOnly.Has("Set-Cookie") && !r.standIn {
		resp.Remove(got.leaderOnly.Has)
		resp.Extra = append(resp.Extra, got.leaderOnly...)
	}
	resp.OriginWait = wait
	resp.CacheStatus, r.result = nearerOrigin, result{outcome: traffic.Miss, fwd: a.fwd, detail: detail(got.refused)}
	if got.validated {
		r.result.outcome = traffic.Validated
	}
	return true
}

// awaitOwnFill fetches f's head. Only if a stale copy may have to be served
// meanwhile does that take another goroutine.
func (e *Edge) awaitOwnFill(ctx context.Context, r *request, a *attempt, f *fill, resp *message.Response) (head, waited) {
	if !e.mayCover(r, a) {
		f.audience.ledBy(ctx, !f.joined)
		return e.fetchHead(r, f, resp), arrived
	}
	var (
		got     = head{again: true} // if it panics
		fetched message.Response
		ready   = make(chan struct{})
		claimed atomic.Bool // set by the fetch when it ends, and by the leader if it goes; the second discards the response
	)
	asker := r.clone()
	asker.Interims = r.Interims
	e.tasks.Run(func() {
		defer close(ready)
		got = e.fetchHead(asker, f, &fetched)
		if claimed.Swap(true) {
			got.discard(&fetched)
		}
	})
	how := e.await(ctx, r, a, f, ready, resp)
	switch {
	case how == arrived:
		*resp = fetched
		return got, how
	case claimed.Swap(true):
		got.discard(&fetched)
	}
	return head{}, how
}

// needsOwnRequest reports whether a fill's response depends on something that
// the fill sent otherwise than r's client did.
func (r *request) needsOwnRequest(resp *message.Response) bool {
	if !resp.Fields.Has("Vary") {
		return false
	}
	vary := policy.VaryOf(resp.Fields)
	return r.variesOnName(vary) || !r.facts.AsSent && r.facts.VariesOnReplaced(vary)
}

// head is what a fill's response turned out to be.
type head struct {
	entry      *store.Entry       // to answer from; if nil, the response is to be relayed
	download   *transfer.Download // the leader is attached to it, and must detach
	refused    policy.Reason      // why it is not stored, or None
	validated  bool
	leaderOnly message.Lines // the fields of a 304 that are not stored, such as a cookie
	again      bool          // the response was of no use, so the request must go round again
}

// discard lets go of a response that no client will get.
func (got head) discard(resp *message.Response) {
	if got.download != nil {
		got.download.Detach()
	}
	resp.Discard()
}

var errPanicked = errors.New("the fill ended in a panic")

// fetchHead asks upstream, starts storing what may be stored, and tells the
// fill's waiters, whatever happens.
func (e *Edge) fetchHead(r *request, f *fill, resp *message.Response) (got head) {
	defer f.audience.dismiss()
	returned := false
	defer func() {
		if !returned {
			f.err, f.failed = errPanicked, true
			e.publish(f, head{})
		}
	}()
	got, pending := e.fetchAndStore(r, f, resp)
	if !pending {
		e.noteCacheability(r, f, got, resp.Status)
		e.publish(f, got)
	}
	returned = true
	return got
}

// fetchAndStore leaves f unpublished. If pending is true, a confirmation will publish it.
func (e *Edge) fetchAndStore(r *request, f *fill, resp *message.Response) (got head, pending bool) {
	ctx := &f.audience
	direct, err := e.fetch(ctx, r, r.fillFields(f, f.old), f.old == nil || f.old.Lease != 0, resp)
	if err == nil && f.switchToWhole(r, resp) {
		direct, err = e.fetch(ctx, r, r.fillFields(f, f.old), false, resp)
	}
	f.err, f.failed = err, err != nil || resp.Status >= http.StatusInternalServerError || upstreamResult(resp).isCover()
	if !direct && !f.failed {
		f.peerHit = r.view.ifPeerHit(resp.CacheStatus)
		r.site.health.answered.Store(int64(e.now()))
	}
	switch {
	case f.err != nil:
	case resp.Status == http.StatusNotModified && f.old != nil:
		got = e.storeValidation(r, f, resp)
	default:
		got = e.storeResponse(r, f, resp)
	}
	if got.refused == policy.Unconfirmed && got.entry == nil {
		return e.confirm(r, f, direct, resp)
	}
	return got, false
}

// publish tells a fill's waiters what came of it. Only the first call counts.
func (e *Edge) publish(f *fill, got head) {
	if f.published.Swap(true) {
		return
	}
	if got.refused == policy.None {
		f.entry, f.download = got.entry, got.download
	}
	if f.download == nil {
		e.fills.remove(f)
	}
	close(f.headed)
}

// switchToWhole discards a spoiled part, and reports whether f must then ask again, with no range.
func (f *fill) switchToWhole(r *request, resp *message.Response) bool {
	if !isSpoiledPart(resp) || r.facts.AsSent {
		return false
	}
	resp.Discard()
	f.whole = true
	return true
}

// isSpoiledPart reports whether a 206 was compressed after it was cut, as by
// Express's compression filter. Only the whole response is then of any use.
func isSpoiledPart(resp *message.Response) bool {
	return wholeStatus(resp) == http.StatusPartialContent && resp.Fields.Has("Content-Encoding")
}

// fillFields returns the range and conditions that a fill sends.
func (r *request) fillFields(f *fill, stale *store.Entry) message.Header {
	if r.facts.AsSent {
		return nil
	}
	var fields message.Header
	// The owner's copy may have changed within its Last-Modified second.
	if stale != nil && (r.source != fromOwner || policy.StrongValidator(stale.Fields) != "") {
		fields = policy.Conditions(stale.Fields)
	}
	if span, ok := r.firstBlocks(); ok && !f.whole {
		fields = append(fields, message.Field{Name: "Range", Value: span.Range()})
	}
	return fields
}

// firstBlocks returns the whole blocks that a fill starts with, if the
// request may need less than the whole body.
func (r *request) firstBlocks() (policy.Span, bool) {
	first := policy.Span{To: store.BlockSize}
	if r.Method == http.MethodHead {
		return first, true
	}
	spans, ok := policy.ParseRange(nil, r.facts.Range, policy.Unbounded)
	if !ok || len(spans) == 0 || wantsAll(r.facts.Range) {
		return first, false
	}
	if spans[0].From > policy.Unbounded/2 {
		return first, true // counted from the end, so the size must come first
	}
	from := transfer.BlockOf(spans[0].From)
	to := min(transfer.BlockOf(spans[0].To-1)+1, from+transfer.MaxRun)
	return policy.Span{From: from * store.BlockSize, To: to * store.BlockSize}, true
}
