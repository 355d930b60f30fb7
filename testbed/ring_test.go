package testbed_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ringcdn/ringcdn/testbed"
)

func TestProcessesAgreeOnOwnersAndAKillMovesOnlyTheDeadEdgesURLs(t *testing.T) {
	t.Parallel()
	const urls, victim = 600, "e3"
	cdn := startCDN(t, 5, asProcesses())

	// askEveryone returns each target's owner, once DNS and all edges have named it.
	askEveryone := func() map[string]string {
		owners := map[string]string{}
		for i := range urls {
			target := fmt.Sprintf("/objects/%d.png", i)
			owner := cdn.lookup(testbed.HashedHost(cdn.slot(target))).Name
			edges := cdn.edges()
			for j := range edges {
				edge := edges[(i+j)%len(edges)] // each edge is the first to be asked for some
				resp := cdn.getVia(edge, target)
				if named, _, _ := strings.Cut(resp.cacheStatus(), ";"); named != owner || resp.body != bodyOf(target) {
					t.Fatalf("%s through %s: Cache-Status %q and body %q, but DNS names %s", target, edge, resp.cacheStatus(), resp.body, owner)
				}
			}
			owners[target] = owner
		}
		return owners
	}

	before := askEveryone()
	if got := cdn.origin.allFetches(); got != urls {
		t.Fatalf("origin fetches = %d, want %d", got, urls)
	}

	cdn.kill(victim)
	cdn.settle()

	moved := 0
	for target, owner := range askEveryone() {
		orphaned, wantFetches := before[target] == victim, 1
		if orphaned {
			moved++
			wantFetches++
		}
		if (owner != before[target]) != orphaned {
			t.Errorf("%s went from %s to %s", target, before[target], owner)
		}
		if got := cdn.origin.fetches(target); got != wantFetches {
			t.Errorf("%s, which %s owned, was fetched %d times, want %d", target, before[target], got, wantFetches)
		}
	}
	if moved < urls/8 || moved > urls/3 {
		t.Errorf("%d of %d URLs moved, want about a fifth", moved, urls)
	}
}
