package edge_test

import (
	"net/http"
	"net/netip"
	"testing"

	"github.com/ringcdn/ringcdn/edge/match"
	"github.com/ringcdn/ringcdn/edge/site"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

// guardedRig lets only 192.0.2.1 have images, and only from its own pages.
func guardedRig(t testing.TB) *rig {
	networks := []netip.Prefix{netip.MustParsePrefix("192.0.2.1/32")}
	for i := range 10_000 {
		networks = append(networks, netip.PrefixFrom(netip.AddrFrom4([4]byte{10, byte(i / 100), byte(i % 100 * 2)}), 24))
	}
	r := newRig(t)
	r.configure(site.Config{Access: []site.AccessEntry{
		{Matcher: match.Matcher{Paths: []string{"/img/*"}}, Guards: []site.Guard{site.NewAllowList(networks, nil), &site.RefererList{None: true}}},
		{Matcher: match.Matcher{Methods: []string{"DELETE"}}, Guards: []site.Guard{site.DenyAll{}}},
	}})
	r.origin.set(reply(http.StatusOK, "image", anHour+", public", `Etag: "v1"`, "Content-Type: image/png"))
	return r
}

func TestGuardedHitsAndRefusalsAllocateNothing(t *testing.T) {
	r := guardedRig(t)
	for _, target := range []string{"/img/a.png", "/IMG/a%20b+c.png?V=1", "/img/x/../a.png"} {
		for referer, want := range map[string]int{"https://Shop.cdn.test/": 200, "https://Evil.test/": 403} {
			req := request(http.MethodGet, target, "Referer: "+referer)
			r.do(t.Context(), req)
			var resp message.Response
			allocs := testkit.Allocations(t, 100, func() {
				resp.Reset()
				if !r.Hit(req, &resp) || resp.Status != want {
					t.Fatalf("%s from %s: status %d", target, referer, resp.Status)
				}
			})
			if allocs > 0 {
				t.Errorf("%s from %s: %v allocations", target, referer, allocs)
			}
		}
	}
}

func BenchmarkAccess(b *testing.B) {
	for _, c := range []struct{ name, target, client string }{
		{"unguarded", "/css/a.png", "192.0.2.1"}, {"admitted", "/img/a.png", "192.0.2.1"},
		{"respelled", "/img/A%20b.png", "192.0.2.1"}, {"refused", "/img/a.png", "192.0.2.2"},
	} {
		b.Run(c.name, func(b *testing.B) {
			r, req := guardedRig(b), request(http.MethodGet, c.target)
			req.Client = netip.MustParseAddr(c.client)
			r.do(b.Context(), req)
			r.timeHits(b, req)
		})
	}
}
