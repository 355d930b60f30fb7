package edge_test

import (
	"cmp"
	"context"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

// withRanges is an origin whose one-block file has these fields.
func withRanges(lines ...string) script {
	return func(ctx context.Context, req *message.Request, resp *message.Response) error {
		if req.Header.Has("Range") {
			return reply(206, "page", append(lines, firstTag, "Content-Range: bytes 0-3/4")...)(ctx, req, resp)
		}
		return reply(200, "page", append(lines, firstTag)...)(ctx, req, resp)
	}
}

func TestExplainForetellsWhatRequestsGet(t *testing.T) {
	const public = anHour + ", public"
	for name, c := range map[string]struct {
		method           string
		header, response []string
		shared           bool
		refused          string
	}{
		"a personal HEAD":               {method: "HEAD", header: []string{"Cookie: a"}, response: []string{anHour}},
		"a personal range":              {header: []string{"Cookie: a", "Range: bytes=1-2"}, response: []string{anHour}},
		"a signed GET":                  {header: []string{"Authorization: a"}, response: []string{public}},
		"a signed HEAD":                 {method: "HEAD", header: []string{"Authorization: a"}, response: []string{public}, refused: "authorization"},
		"a signed range":                {header: []string{"Authorization: a", "Range: bytes=1-2"}, response: []string{public}, refused: "authorization"},
		"a page for each name":          {response: []string{anHour, "Vary: X-Forwarded-Host"}, refused: "vary"},
		"a shared page":                 {shared: true, header: []string{"Cookie: a"}, response: []string{anHour}},
		"a shared page for each cookie": {shared: true, header: []string{"Cookie: a"}, response: []string{anHour, "Vary: Cookie"}, refused: "personal"},
		"a shared page for each login":  {shared: true, header: []string{"Authorization: a"}, response: []string{public, "Vary: Authorization"}, refused: "personal"},
		"only if cached":                {header: []string{"Cache-Control: only-if-cached"}, response: []string{anHour}, refused: "only-if-cached"},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, r *rig) {
				r.origin.set(withRanges(c.response...))
				req := request(cmp.Or(c.method, http.MethodGet), "/a", c.header...)
				x := testkit.Value(r.Explain(t.Context(), api.LocateQuery{URL: "https://" + req.Host + req.Target, Method: req.Method, Header: req.Header}))
				if x.Reason != c.refused || x.Cacheable != (c.refused == "") {
					t.Errorf("cacheable is %v for the reason %q, want the reason %q", x.Cacheable, x.Reason, c.refused)
				}

				r.do(t.Context(), req)
				synctest.Wait()
				want := "; hit"
				if c.refused != "" {
					want = "detail=" + c.refused
				}
				if got := r.do(t.Context(), req).cacheStatus; !strings.HasSuffix(got, want) {
					t.Errorf("the second request got %q, want %q", got, want)
				}
			}, policy.Rule{Shared: c.shared})
		})
	}
}

func TestExplainKnowsThatARangeNeedsAValidator(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		r.origin.set(func(ctx context.Context, req *message.Request, resp *message.Response) error {
			if req.Header.Has("Range") {
				return reply(206, strings.Repeat("x", 1<<20), anHour, "Content-Range: bytes 0-1048575/2097152")(ctx, req, resp)
			}
			return reply(200, strings.Repeat("x", 2<<20), anHour)(ctx, req, resp)
		})
		req := request(http.MethodGet, "/a", "Range: bytes=0-1")
		x := testkit.Value(r.Explain(t.Context(), api.LocateQuery{URL: "https://" + req.Host + req.Target, Header: req.Header}))
		if got := r.do(t.Context(), req).cacheStatus; x.Reason != "no-validator" || x.Advice == "" || !strings.HasSuffix(got, x.Reason) {
			t.Errorf("the reason is %q with the advice %q, and the request got %q", x.Reason, x.Advice, got)
		}
	})
}
