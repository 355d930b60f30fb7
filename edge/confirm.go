package edge

import (
	"bytes"
	"context"
	"io"
	"sync"
	"time"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/edge/store"
	"github.com/ringcdn/ringcdn/edge/transfer"
	"github.com/ringcdn/ringcdn/internal/message"
)

// confirmTime is how long a fill's waiters wait for the start of a personal
// response's body, and again for the guest's.
const confirmTime = 10 * time.Second

// confirm deals with a personal response that could be stored if it were known
// to be for everyone. It asks again as a guest, and if that gets the same,
// stores the guest's response: no byte of the personal one is ever shared.
//
// If pending is true, resp is left for the leader to relay, and the fill is
// published when the guest has been answered.
func (e *Edge) confirm(ctx context.Context, r *request, f *fill, direct bool, resp *message.Response) (got head, pending bool) {
	got.refused = policy.Unconfirmed
	switch {
	case !direct && resp.Provenance == message.Confirming:
		return got, false // the peer will have it for the next request
	case !direct, e.guestDiffers(r):
		return head{refused: policy.Personal}, false
	case !f.joined:
		// Let the next requests queue, so that only one of them asks as a guest.
		e.marks.clear(r.markHash())
		resp.Provenance = message.Confirming
		return got, false
	}
	if provedByHead(resp) {
		var guest message.Response
		g := r.guest("")
		if !e.askGuest(ctx, g, resp, &guest) || !provedByHead(&guest) || !policy.SameBytes(resp.Fields, guest.Fields) {
			guest.Discard()
			e.markGuestDiffers(r)
			return head{refused: policy.Personal}, false
		}
		// The leader takes the guest's body too, so that the origin sends it once.
		resp.Discard()
		*resp = guest
		return e.storeResponse(g, f, resp), false
	}

	personal := message.Response{Status: resp.Status, Fields: resp.Fields, Length: resp.Length}
	body, owned := transfer.NewReadAhead(e.store, resp), r.clone()
	e.tasks.Run(func() { e.confirmByBody(owned, f, &personal, body) })
	resp.Provenance = message.Confirming
	return got, true
}

// provedByHead reports whether a response's tag stands for its bytes: see [trustedByTag].
func provedByHead(resp *message.Response) bool {
	_, size, _ := transfer.Carried(resp)
	return trustedByTag(&store.Entry{Size: size, Fields: resp.Fields})
}

func (e *Edge) confirmByBody(r *request, f *fill, personal *message.Response, body *transfer.ReadAhead) {
	defer body.Close()
	giveUp := sync.OnceFunc(func() {
		body.Stop()
		e.markGuestDiffers(r)
		e.abandon(f)
	})
	// A slow body still goes to the leader, so the timer frees only the waiters.
	late := time.AfterFunc(confirmTime, giveUp)
	body.Fill(e.tasks.Context())

	var guest message.Response
	defer guest.Discard()
	g := r.guest("")
	if !late.Stop() || !e.guestGetsSame(e.tasks.Context(), g, personal, body, &guest) {
		giveUp()
		return
	}
	got := e.storeResponse(g, f, &guest)
	e.noteCacheability(r, f, got, guest.Status)
	e.publish(f, got)
	if got.download != nil {
		got.download.Detach()
	}
}

// askGuest reports whether g gets a head like the personal one, that may be
// stored and shared.
func (e *Edge) askGuest(ctx context.Context, g *request, personal, guest *message.Response) bool {
	asked := time.Now()
	if e.fetchFromOrigin(ctx, g, g.fillFields(nil), guest) != nil || !policy.SameHead(personal, guest) {
		return false
	}
	f := policy.NewFreshness(wholeStatus(guest), guest.Fields, policy.Born(guest.Fields, asked))
	return f.SameForAll() && policy.RefuseStore(f, guest.Fields, false, &g.facts) == policy.None
}

// guestGetsSame is askGuest that compares the bodies too: all of one that fits
// in a block, and else the first block and the validators. If they agree,
// guest is left with its whole body.
func (e *Edge) guestGetsSame(ctx context.Context, g *request, personal *message.Response, body *transfer.ReadAhead, guest *message.Response) bool {
	start, whole, err := body.Start()
	if err != nil || !e.askGuest(ctx, g, personal, guest) {
		return false
	}
	if _, size, _ := transfer.Carried(personal); !whole || size > int64(len(start)) {
		if !policy.SameValidators(personal.Fields, guest.Fields) {
			return false
		}
	}
	ctx, cancel := context.WithTimeout(ctx, confirmTime)
	defer cancel()
	guest.Body = transfer.Slice(guest, 0, -1)
	for left := start; ; {
		chunk, err := guest.Body.Next(ctx)
		n := min(len(left), chunk.Size)
		switch {
		case err == io.EOF && whole && len(left) == 0:
			guest.DropBody()
			guest.Data, guest.Length = bytes.Clone(start), int64(len(start))
			return true
		case err != nil, !bytes.Equal(left[:n], chunk.Data[:n]), whole && n < chunk.Size:
			return false
		case n < chunk.Size:
			guest.Data = append(bytes.Clone(start), chunk.Data[n:]...)
			return true
		}
		left = left[n:]
	}
}
