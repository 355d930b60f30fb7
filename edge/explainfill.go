package edge

import (
	"context"
	"time"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/edge/store"
	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/message"
)

// explainFill asks the origin as a fill would, and judges its answer, which it leaves in resp.
// Each verdict comes from a function that a real fill calls, so that the two agree.
func (e *Edge) explainFill(ctx context.Context, x *api.Explanation, client *request, resp *message.Response) error {
	client.actAsOwner()
	client.key = client.place.Key(client.Scheme)
	r := client
	if r.facts.FillsAsGuest() {
		r = r.guest("")
	}
	if !explainCanFill(x, r) {
		return nil
	}
	f := &fill{stamp: e.purges.Stamp(), asked: time.Now()} // in no table, so nothing waits for it
	if err := e.fetchToExplain(ctx, r, f, resp); err != nil {
		return err
	}
	redirected := r.facts.Personal && r.facts.MayHaveBeenRedirected(resp.Fields) && !e.guestGetsPrivate(ctx, r)
	explainResponse(x, resp, redirected)

	entry, why := e.entryOf(r, f, resp)
	if r.needsOwnRequest(resp) {
		why = policy.VaryAll
	}
	if why == policy.Unconfirmed {
		if confirmed := e.confirmedEntry(ctx, r, f, resp); confirmed != nil {
			x.Add("guest", "asked again without credentials, and got the same, which is stored")
			entry, why = confirmed, policy.None
		} else {
			x.Add("guest", "asked again without credentials, and did not get the same")
		}
	}
	if why == policy.None && r != client && !e.mayShare(client, entry) {
		explainUnshared(x, client, entry)
		return nil
	}
	judged{status: entry.Status, freshness: entry.Freshness, why: why, redirected: redirected}.conclude(x, r)
	if x.Stored {
		client.result = hitResult
		client.explainCompression(x, &message.Response{Status: entry.Status, Fields: entry.Fields, Length: entry.Size})
	}
	return nil
}

// explainCanFill reports whether a miss of r is filled, and else says what becomes of it.
func explainCanFill(x *api.Explanation, r *request) bool {
	switch {
	case r.facts.OnlyIfCached:
		x.Add("answer", "unless another request has stored it, 504, from the edge")
		x.Reason, x.Advice = string(detailNotCached), "the request says only-if-cached, so it is never fetched; send it without"
	case !r.canFill():
		x.Add("pass", "unless another request has stored it, this edge relays it to the origin as it is")
		x.Reason = string(policy.Authorization)
		x.Advice = "a request with Authorization may be signed, so the edge cannot change it; " +
			"only a GET with no range, condition or ignored parameter can store its response"
	default:
		return true
	}
	return false
}

// fetchToExplain is the fetch of [Edge.fetchAndStore], with no peer asked.
func (e *Edge) fetchToExplain(ctx context.Context, r *request, f *fill, resp *message.Response) error {
	err := e.fetchFromOrigin(ctx, r, r.fillFields(f, nil), resp)
	if err == nil && f.switchToWhole(r, resp) {
		err = e.fetchFromOrigin(ctx, r, r.fillFields(f, nil), resp)
	}
	return err
}

func explainResponse(x *api.Explanation, resp *message.Response, redirected bool) {
	x.Status, x.Vary, x.Fields = resp.Status, policy.VaryOf(resp.Fields), cachingFields(resp.Fields, redirected)
	x.Add("origin", "status %d", resp.Status)
	for _, line := range x.Fields {
		x.Add("", "%s", line)
	}
	if redirected {
		x.Add("followed", "a redirect that may be for this user alone, so the edge itself marks the response private")
	}
}

// explainUnshared is for a client that may not have what a guest fetched in its place.
func explainUnshared(x *api.Explanation, client *request, entry *store.Entry) {
	x.Add("pass", "the guest's response is stored, but not for this request, which this edge relays to the origin")
	x.Reason = string(policy.Personal)
	x.Advice = "the response varies on " + entry.Vary + ", which shared does not override; if it is the same for everyone, have the origin leave that out of Vary"
	if credentials := client.facts.Credentials(); len(credentials) == 1 && credentials[0] == "Cookie" {
		x.Advice += ", or give the rule strip_cookies: true"
	}
}

// guestGetsPrivate tells the origin's own CDN-Cache-Control from the one that
// the origin client adds after a personal request's redirect.
func (e *Edge) guestGetsPrivate(ctx context.Context, r *request) bool {
	var resp message.Response
	defer resp.Discard()
	return e.fetchFromOrigin(ctx, r.guest(""), nil, &resp) == nil && policy.SaysPrivate(resp.Fields.Get("Cdn-Cache-Control"))
}

// confirmedEntry returns the entry that a guest's response would make, if that is the same as r's, or nil.
func (e *Edge) confirmedEntry(ctx context.Context, r *request, f *fill, resp *message.Response) *store.Entry {
	c := e.newConfirmation(r, f, resp)
	defer c.guest.Discard()
	found := guestFailed
	if provedByTag(resp) {
		found = c.compareTags(ctx)
	} else if body := e.transfers.Sample(&r.site.share, resp); body != nil {
		defer body.Close()
		body.Fill(ctx)
		found = c.compareBodies(ctx, body)
	}
	if found != guestGetsSame {
		return nil
	}
	entry, _ := e.entryOf(c.g, f, &c.guest) // the comparison has judged it
	return entry
}
