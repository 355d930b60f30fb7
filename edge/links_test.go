// The race detector makes pools drop what they hold.

//go:build !race

package edge_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/edge/site"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/signedlink"
	"github.com/ringcdn/ringcdn/internal/testkit"
	"github.com/ringcdn/ringcdn/origin"
)

func TestSignedHitsAndRefusalsAllocateNothing(t *testing.T) {
	r, newer, older := newRig(t), signedlink.NewKey("newer"), signedlink.NewKey("older")
	r.configure(site.Config{Origin: origin.Config{ClientHost: true}, Access: []site.AccessEntry{{Guards: []site.Guard{site.LinkKeys{newer, older}}}}})
	r.origin.set(reply(http.StatusOK, "segment", anHour+", public"))
	const target = "/film/caf%C3%A9.ts?v=1"
	later := time.Now().Add(time.Hour)
	for token, want := range map[signedlink.Token]int{
		newer.SignTarget("shop", target, later):                 200,
		older.SignPrefix("shop", "/film/", later):               200,
		older.SignPrefix("shop@shop.cdn.test", "/film/", later): 200,
		older.SignPrefix("shop@other.test", "/film/", later):    403,
		newer.SignPrefix("shop", "/show/", later):               403,
		newer.SignTarget("shop", target, time.Unix(1, 0)):       403,
	} {
		link := token.String() + target
		req := request(http.MethodGet, link, "Referer: https://shop.cdn.test/watch")
		r.do(t.Context(), req)
		var resp message.Response
		allocs := testkit.Allocations(t, 100, func() {
			req.Target = link
			resp.Reset()
			if !r.Hit(req, &resp) || resp.Status != want {
				t.Fatalf("%s: status %d, want %d", link, resp.Status, want)
			}
		})
		if allocs > 0 {
			t.Errorf("%s: %v allocations", link, allocs)
		}
	}
}

func BenchmarkSignedHit(b *testing.B) {
	r, key := newRig(b), signedlink.NewKey("key")
	r.configure(site.Config{Access: []site.AccessEntry{{Guards: []site.Guard{site.LinkKeys{key}}}}})
	r.origin.set(reply(http.StatusOK, "segment", anHour+", public"))
	token := key.SignPrefix("shop", "/film/", time.Now().Add(time.Hour))
	link := token.String() + "/film/720p/segment-1.ts"
	req := request(http.MethodGet, link)
	r.do(b.Context(), req)
	var resp message.Response
	for b.Loop() {
		req.Target = link
		resp.Reset()
		if !r.Hit(req, &resp) || resp.Status != http.StatusOK {
			b.Fatal("no hit")
		}
	}
}
