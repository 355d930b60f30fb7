package edge_test

import (
	"net/http"
	"testing"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

func TestHitsAfterARedirectToTheOwnerAllocateNothing(t *testing.T) {
	r := newRig(t, policy.Rule{ToOwner: new(true)})
	for _, header := range [][]string{nil, {"Origin: null", "Referer: https://shop.cdn.test:8443/"}} {
		req := request(http.MethodGet, "/img/a.png", header...) // on its hashed name
		r.do(t.Context(), req)
		var resp message.Response
		allocs := testkit.Allocations(t, 100, func() {
			resp.Reset()
			if !r.Hit(req, &resp) || resp.Status != http.StatusOK {
				t.Fatalf("%q: no hit", header)
			}
		})
		if allocs != 0 {
			t.Errorf("%q: %v allocations", header, allocs)
		}
	}
}
