package edge_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/edge/site"
	"github.com/ringcdn/ringcdn/internal/message"
)

func TestTheMarkOfStripCookiesOutlastsA304AndCostsAHitNoCopy(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		r.origin.set(reply(http.StatusOK, "page", anHour, firstTag, "Set-Cookie: a=b"))
		r.get("/a")
		time.Sleep(2 * time.Hour)
		r.origin.set(reply(http.StatusNotModified, "", anHour, firstTag, "Set-Cookie: a=b"))
		r.get("/a")

		var resp message.Response
		if !r.Hit(request(http.MethodGet, "/a"), &resp) || !resp.Fields.Has("Etag") || resp.Fields.Has(policy.StrippedField) {
			t.Errorf("a hit has the stored fields %q, and its own %q", resp.Fields, resp.Extra)
		}
		r.configure(site.Config{})
		resp.Reset()
		if r.Hit(request(http.MethodGet, "/a"), &resp) {
			t.Error("it is still a hit without the rule")
		}
	}, policy.Rule{StripCookies: true})
}
