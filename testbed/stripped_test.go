package testbed_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestAPageSetsItsCookieAgainOnceStripCookiesIsGone(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 2)
	cdn.reconfigure(withSite("rules: [{strip_cookies: true}]"))
	cdn.origin.serveBody("/form", []byte(strings.Repeat("<p>text</p>", 500)), cacheForAnHour, strongTag, "Content-Type: text/html", "Set-Cookie: csrf=1")
	cdn.origin.serve("/logo", cacheForAnHour)
	expectCookie := func(want string) {
		t.Helper()
		for _, edge := range cdn.edges() {
			for _, field := range []string{"Accept: */*", "Accept-Encoding: gzip", "Range: bytes=0-1", "If-None-Match: *"} {
				header := cdn.getVia(edge, "/form", field).Header
				if header.Get("Set-Cookie") != want || strings.Contains(fmt.Sprint(header), "Ringcdn") {
					t.Errorf("through %s with %s: %v, want the cookie %q and no field of the edge's own", edge, field, header, want)
				}
			}
			cdn.getVia(edge, "/logo")
		}
	}
	expectCookie("")
	for _, edge := range cdn.edges() { // the saved cache keeps what an entry lacks
		cdn.stop(edge)
		cdn.start(edge)
		cdn.settle()
	}
	expectCookie("")
	door{cdn, "e1"}.expectFetches("/form", 1)

	cdn.reconfigure()
	expectCookie("csrf=1")
	door{cdn, "e1"}.expectFetches("/logo", 1)
}
