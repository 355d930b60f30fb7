package testbed_test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"

	"github.com/ringcdn/ringcdn/internal/testkit"
)

func TestBurstOfMissesSharesTheAllowedOriginConnections(t *testing.T) {
	cdn := startCDN(t, 1, withSite("origin_connections: 3"))
	const burst = 60
	edge, held := cdn.edges()[0], newLatch()
	var mu sync.Mutex
	connections := map[string]bool{}
	cdn.origin.handle("*", func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		connections[r.RemoteAddr] = true
		mu.Unlock()
		held.before(reply(200, "ok"))(w, r)
	})
	miss := func(i int) *http.Request { return cdn.request("GET", edge, fmt.Sprint("/", i), nil) }
	var clients sync.WaitGroup
	for i := range burst {
		clients.Go(func() {
			if resp, err := cdn.try(miss(i)); err != nil || resp.StatusCode != http.StatusOK {
				t.Errorf("miss %d: %+v, %v", i, resp, err)
			}
		})
	}
	testkit.Await(t, "three requests to reach the origin", func() bool { return cdn.origin.allFetches() >= 3 })
	held.open()
	clients.Wait()
	if len(connections) != 3 {
		t.Errorf("the origin got %d connections, want 3", len(connections))
	}
}
