package origin

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

func TestHungOriginsLeaveDescriptorsForAnother(t *testing.T) {
	const files, requests = 80, 100
	pool := poolOf(files)
	clients := make([]*Client, 9)
	for i := range clients {
		clients[i] = clientOf(pool, Config{}, holdingOrigin(t))
		defer clients[i].Close()
	}
	for _, c := range clients[1:] {
		hang(t, c, requests)
		testkit.Await(t, "the requests to start or queue", func() bool { n := countsOf(c); return n.turns+n.waiting == requests })
	}
	for range assuredFiles {
		begin(t, clients[0], "/part")
	}
	if got := countsOf(clients[0]).files; got > files {
		t.Errorf("%d descriptors are open, of %d", got, files)
	}
}

func TestFreedDescriptorsGoToAnOriginThatWaits(t *testing.T) {
	pool := poolOf(44)
	first, second := clientOf(pool, Config{}, holdingOrigin(t)), clientOf(pool, Config{}, holdingOrigin(t))
	defer first.Close()
	defer second.Close()
	stop := hang(t, first, 30)
	awaitCounts(t, first, counts{turns: 30, files: 30})
	hang(t, second, 30)
	awaitCounts(t, second, counts{turns: 10, waiting: 20, files: 40})
	stop()
	awaitCounts(t, second, counts{turns: 30, files: 30})
}

func TestIdleConnectionsYieldToAnOriginThatWaits(t *testing.T) {
	pool, finish := poolOf(44), make(chan struct{})
	first := clientOf(pool, Config{}, startOrigin(t, func(http.ResponseWriter, *http.Request) { <-finish }))
	second := clientOf(pool, Config{}, holdingOrigin(t))
	defer first.Close()
	defer second.Close()
	for range 30 {
		go func() { _, _, _ = fetch(t, first, request("GET", "/")) }()
	}
	awaitCounts(t, first, counts{turns: 30, files: 30})
	close(finish)
	awaitCounts(t, first, counts{idle: 30, files: 30})
	hang(t, second, 18)
	testkit.Await(t, "all to be under way", func() bool { return countsOf(second).turns == 18 })
}

func TestStreamsLeaveDescriptorsForRequests(t *testing.T) {
	c := clientOf(poolOf(44), Config{Connections: 1}, holdingOrigin(t))
	defer c.Close()
	for range 15 {
		begin(t, c, "/socket")
		begin(t, c, "/events")
	}
	if err := c.Fetch(t.Context(), request("GET", "/events"), new(message.Response)); !errors.Is(err, ErrBusy) || !strings.Contains(err.Error(), "open files") {
		t.Errorf("a stream beyond the site's share: %v", err)
	}
	mustFetch(t, c, request("GET", "/"))
}

func TestHostsThatRedirectsLeadToShareOneLimit(t *testing.T) {
	mirrors := make(chan string, 4)
	for range cap(mirrors) {
		mirrors <- holdingOrigin(t)
	}
	c := newClient(t, Config{Connections: 2, FollowRedirects: 1}, startOrigin(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", <-mirrors+"/hang")
		w.WriteHeader(http.StatusFound)
	}))
	hang(t, c, cap(mirrors))
	testkit.Await(t, "two to be under way and two to wait", func() bool {
		c.pool.mu.Lock()
		defer c.pool.mu.Unlock()
		g := c.elsewhere.gate
		return g.turns == 2 && g.tenant("").queue.Len() == 2
	})
}

func TestFewTransfersHoldALargeBuffer(t *testing.T) {
	var b buffers
	first := b.largeOr(mediumBuffer)
	for range maxLargeBuffers - 1 {
		b.largeOr(mediumBuffer)
	}
	if got := len(*b.largeOr(mediumBuffer)); got != mediumBuffer {
		t.Errorf("with all the large buffers lent, got one of %d bytes", got)
	}
	b.put(first)
	if got := len(*b.largeOr(mediumBuffer)); got != largeBuffer {
		t.Errorf("with one returned, got one of %d bytes", got)
	}
}
