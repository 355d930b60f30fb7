//go:build external

package testbed_test

import (
	"strings"
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/testbed/wan"
)

func TestDistantOwnerIsWaitedForAndAFrozenOneIsNot(t *testing.T) {
	overWAN(t, 2, func(cdn *testCDN, network *wan.Network) {
		target := cdn.targetOwnedBy("e2", "/file/")
		file := randomBytes(target, 24<<20)
		cdn.origin.serveBody(target, file, cacheForAnHour, `Etag: "1"`)
		cdn.getVia("e2", target)
		network.Impair(75*time.Millisecond, 0)
		expect := func(from string) {
			start := time.Now()
			if resp := cdn.getVia("e1", target); resp.body != string(file) || !strings.HasPrefix(resp.cacheStatus(), from) {
				cdn.t.Errorf("got %d bytes with Cache-Status %q, want the file from %s", len(resp.body), resp.cacheStatus(), from)
			}
			cdn.t.Logf("24 MiB from %s took %v", from, time.Since(start))
		}
		expect("e2")
		if got := cdn.origin.fetches(target); got != 1 {
			cdn.t.Errorf("origin fetches = %d, want 1", got)
		}
		must(cdn.t, cdn.member("e2").Freeze())
		expect("e1")
	})
}
