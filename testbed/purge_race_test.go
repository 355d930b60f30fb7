package testbed_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// e2 fills from the shield e1 all through a long purge that it starts itself.
// No fill may pass for one from after the purge and bring e1's old copy.
func TestPurgeHoldsAgainstFillsFromTheShield(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 2, withRegions(2), withSite("purge: {allow: [127.0.0.0/8]}"))
	var tags strings.Builder
	for i := range 3000 {
		fmt.Fprint(&tags, " t", i)
	}
	const objects = 200
	for round := range 3 {
		target := func(i int64) string { return fmt.Sprintf("/%d/%d", round, i) }
		cdn.origin.handle("*", content([]byte("old"), cacheForAnHour, "Surrogate-Key: t0"))
		for i := range int64(objects) {
			cdn.getVia("e1", target(i))
		}
		cdn.origin.handle("*", content([]byte("new"), cacheForAnHour, "Surrogate-Key: t0"))

		var next atomic.Int64
		var browsing sync.WaitGroup
		for range 4 {
			browsing.Go(func() {
				for i := next.Add(1); i < objects; i = next.Add(1) {
					if _, err := cdn.try(cdn.request(http.MethodGet, "e2", target(i), nil)); err != nil {
						t.Error(err)
					}
				}
			})
		}
		resp := cdn.do(cdn.request("PURGE", "e2", "/", nil, "Surrogate-Key:"+tags.String()))
		browsing.Wait()
		// On a slow machine others may acknowledge too late, but e2 has applied it.
		if resp.StatusCode != http.StatusOK && !strings.Contains(resp.body, "not acknowledged") {
			t.Fatalf("PURGE: %s %q", resp.Status, resp.body)
		}
		for i := range int64(objects) {
			if resp := cdn.getVia("e2", target(i)); resp.body != "new" {
				t.Fatalf("%s = %q (%s) after the purge", target(i), resp.body, resp.cacheStatus())
			}
		}
	}
}
