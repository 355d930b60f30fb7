package edge

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/edge/store"
	"github.com/ringcdn/ringcdn/edge/transfer"
	"github.com/ringcdn/ringcdn/internal/message"
)

const (
	// confirmTime is how long a fill's waiters wait for the start of a personal
	// response's body, and again for the guest's.
	confirmTime = 10 * time.Second

	// guestRetryTime is how long after an origin's error no guest is sent again.
	guestRetryTime = 3 * time.Second
)

// comparison is the result of a confirmation.
type comparison uint8

const (
	guestFailed comparison = iota // the origin had trouble, which proves nothing
	guestGetsOther
	guestGetsSame
)

// confirmation compares the personal response that a fill got with a guest's.
type confirmation struct {
	e        *Edge
	r, g     *request // the personal request, and the guest's
	f        *fill
	personal message.Response // its head only
	guest    message.Response
}

func (e *Edge) newConfirmation(r *request, f *fill, resp *message.Response) *confirmation {
	r = r.clone()
	return &confirmation{e: e, r: r, g: r.guest(""), f: f, personal: message.Response{Status: resp.Status, Fields: resp.Fields, Length: resp.Length}}
}

// confirm deals with a personal response that could be stored if it were known
// to be for everyone. It asks again as a guest, and if that gets the same,
// stores the guest's response: no byte of the personal one is ever shared.
//
// If pending is true, resp is left for the leader to relay, and the fill is
// published when the guest has been answered.
func (e *Edge) confirm(r *request, f *fill, direct bool, resp *message.Response) (got head, pending bool) {
	switch {
	case !direct && resp.Provenance == message.Confirming:
		// The peer is asking as a guest, and will have the result for the next request.
	case !direct, e.guestDiffers(r):
		return head{refused: policy.Personal}, false
	case !f.joined:
		// Let the next requests queue, so that only one of them asks as a guest.
		e.marks.clear(r.markHash())
	case provedByTag(resp):
		if got, pending = e.newConfirmation(r, f, resp).byTag(resp); !pending {
			return got, false
		}
	default:
		c := e.newConfirmation(r, f, resp)
		body := e.transfers.Sample(&r.site.share, resp)
		if body == nil {
			return head{refused: policy.Memory}, false
		}
		e.tasks.Run(func() { c.byBody(body) })
		pending = true
	}
	resp.Provenance = message.Confirming
	return head{refused: policy.Unconfirmed}, pending
}

// provedByTag reports whether a response's tag is taken as proof of its bytes.
// Pages often have one tag for all users, and are cheap to compare.
func provedByTag(resp *message.Response) bool {
	_, size, _ := transfer.Carried(resp)
	return size > store.BlockSize && policy.StrongTag(resp.Fields) != ""
}

// byTag compares the heads alone. The leader then takes the guest's body in
// place of its own, so that the origin sends only one.
func (c *confirmation) byTag(resp *message.Response) (got head, pending bool) {
	answer := make(chan comparison, 1)
	c.e.tasks.Run(func() {
		found := guestFailed // if it panics
		defer func() { answer <- found }()
		found = c.compareTags(c.e.tasks.Context())
	})
	select {
	case found := <-answer:
		if found != guestGetsSame {
			c.guest.Discard()
			return head{refused: c.refuse(found)}, false
		}
		resp.Discard()
		*resp = c.guest
		return c.e.storeResponse(c.g, c.f, resp), false
	case <-time.After(time.Second + 2*time.Since(c.f.asked)):
		// The origin may have no worker for the guest until the leader has read its body.
		c.e.tasks.Run(func() { c.conclude(<-answer) })
		return head{}, true
	}
}

// byBody reads the start of the personal body, and compares the guest's with it.
func (c *confirmation) byBody(body *transfer.Sample) {
	defer body.Close()
	defer c.e.publish(c.f, head{}) // in case of a panic
	// A slow body still goes to the leader, so the timer frees only the waiters.
	concludeLate := sync.OnceFunc(func() {
		body.Stop()
		c.conclude(guestGetsOther)
	})
	late := time.AfterFunc(confirmTime, concludeLate)
	body.Fill(c.e.tasks.Context())
	if !late.Stop() {
		concludeLate() // waits for the timer's own call to finish
		return
	}
	c.conclude(c.compareBodies(c.e.tasks.Context(), body))
}

// conclude publishes a fill whose leader has gone on without it.
func (c *confirmation) conclude(found comparison) {
	defer c.guest.Discard()
	defer c.e.publish(c.f, head{}) // in case of a panic
	if found != guestGetsSame {
		c.e.publish(c.f, head{refused: c.refuse(found)})
		return
	}
	got := c.e.storeResponse(c.g, c.f, &c.guest)
	c.e.noteCacheability(c.r, c.f, got, c.guest.Status)
	c.e.publish(c.f, got)
	if got.download != nil {
		got.download.Detach()
	}
}

// refuse returns why the response is not stored, and keeps further guests from being sent for a while.
func (c *confirmation) refuse(found comparison) policy.Reason {
	if found == guestFailed {
		c.e.markGuestDiffers(c.r, guestRetryTime)
		return policy.Unconfirmed
	}
	c.e.markGuestDiffers(c.r, markTime)
	return policy.Personal
}

// compareHeads asks as the guest, whose response must also be one to store and share.
func (c *confirmation) compareHeads(ctx context.Context) comparison {
	asked, guest := time.Now(), &c.guest
	err := c.e.fetchFromOrigin(ctx, c.g, c.g.fillFields(c.f, nil), guest)
	if err != nil || guest.Status >= http.StatusInternalServerError || guest.Status == http.StatusTooManyRequests {
		return guestFailed
	}
	f := policy.NewFreshness(wholeStatus(guest), guest.Fields, policy.Born(guest.Fields, asked))
	if !policy.SameHead(&c.personal, guest) || !f.SameForAll() || policy.RefuseStore(f, guest.Fields, false, &c.g.facts) != policy.None {
		return guestGetsOther
	}
	return guestGetsSame
}

// compareTags compares the heads, and takes their tags as proof of the bodies.
func (c *confirmation) compareTags(ctx context.Context) comparison {
	found := c.compareHeads(ctx)
	if found == guestGetsSame && (!provedByTag(&c.guest) || !policy.SameBytes(c.personal.Fields, c.guest.Fields)) {
		return guestGetsOther
	}
	return found
}

// compareBodies compares the heads, and then all of a body that fits in a block,
// or else its first block and its validators.
func (c *confirmation) compareBodies(ctx context.Context, body *transfer.Sample) comparison {
	start, whole, err := body.Start()
	if err != nil {
		return guestFailed
	}
	if found := c.compareHeads(ctx); found != guestGetsSame {
		return found
	}
	_, size, _ := transfer.Carried(&c.personal)
	if (!whole || size > int64(len(start))) && !policy.SameValidators(c.personal.Fields, c.guest.Fields) {
		return guestGetsOther
	}
	ctx, cancel := context.WithTimeout(ctx, confirmTime)
	defer cancel()
	return compareStart(ctx, start, whole, &c.guest)
}

// compareStart reads guest's body for as long as it agrees with start, which
// may be the whole of the other body. If it does, guest gets back what was read.
func compareStart(ctx context.Context, start []byte, whole bool, guest *message.Response) comparison {
	guest.Body = transfer.Slice(guest, 0, -1)
	for left := start; ; {
		chunk, err := guest.Body.Next(ctx)
		n := min(len(left), chunk.Size)
		switch {
		case err == io.EOF && whole && len(left) == 0:
			guest.DropBody()
			guest.Data, guest.Length = bytes.Clone(start), int64(len(start))
			return guestGetsSame
		case err != nil && err != io.EOF:
			return guestFailed
		case err != nil, !bytes.Equal(left[:n], chunk.Data[:n]), whole && n < chunk.Size:
			return guestGetsOther
		case n < chunk.Size:
			guest.Data = append(bytes.Clone(start), chunk.Data[n:]...)
			return guestGetsSame
		}
		left = left[n:]
	}
}
