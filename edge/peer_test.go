package edge_test

import (
	"context"
	"net/http"
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/testkit"
	"github.com/ringcdn/ringcdn/ring"
)

func TestShieldIsPassedOverForHalfAnHourAfterAWrite(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		r.place("e1", "far")
		r.peers.set(asPeer("far; hit", reply(200, "the shield's", anHour)))
		r.origin.set(reply(200, "the origin's", "Cache-Control: max-age=1"))
		time.Sleep(time.Second)
		r.do(t.Context(), request(http.MethodPut, "/a"))
		time.Sleep(29 * time.Minute)
		r.expect(r.get("/a"), "the origin's", "stored")
		time.Sleep(2 * time.Minute)
		r.expect(r.get("/a"), "the shield's", "stored")
	})
}

func TestNewEdgeAsksPreviousHoldersForHalfAnHour(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		r.place("e1", "e1", "e2")
		r.peers.set(asPeer("e2; hit", reply(200, "handed over", anHour)))
		// Only for slots in which e2 comes after e1: one that comes before is leaving, and is always asked.
		var targets []string
		shop, both := testkit.Value(ring.NewSite("shop", nil, "")), ringOf("e1", "e2")
		for target := "/a"; len(targets) < 2; target += "a" {
			if both.Owner(shop.Slot(target)) == "e1" {
				targets = append(targets, target)
			}
		}
		time.Sleep(29 * time.Minute)
		r.expect(r.get(targets[0]), "handed over", "stored")
		time.Sleep(2 * time.Minute)
		r.expect(r.get(targets[1]), "page", "stored")
	})
}

func TestHotCopyFormsAndLastsOnlyItsLease(t *testing.T) {
	for _, said := range []string{"e2; hit", "e2; hit; ttl=60", "up; fwd=miss, e2; x; hit"} {
		onFakeClock(t, func(t *testing.T, r *rig) {
			r.place("e2", "e2")
			r.peers.set(asPeer(said, reply(200, "old", anHour)))
			for range 60 {
				r.get("/a")
			}
			r.expect(r.get("/a"), "old", "e1; hit; detail=hot")
			r.peers.set(asPeer(said, reply(200, "new", anHour)))
			time.Sleep(2 * time.Second)
			r.expect(r.get("/a"), "new", "")
		})
	}
}

func TestPeerThatDoesNotSayWhoFetchedIsNotBelieved(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		r.place("e1", "far")
		for target, c := range map[string]struct{ caching, want string }{
			"/unmarked": {anHour, "page"}, "/marked": {anHour + ", public", "the shield's"},
		} {
			r.peers.set(func(ctx context.Context, req *message.Request, resp *message.Response) error {
				resp.CacheStatus = "far; hit"
				return reply(200, "the shield's", c.caching)(ctx, req, resp)
			})
			r.expect(r.get(target), c.want, "stored")
		}
	})
}
