//go:build external

package testbed_test

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ringcdn/ringcdn/testbed"
)

// upgradeSizes are a body that is stored with its header, and one of two blocks.
var upgradeSizes = []int{2 << 10, 5 << 18}

// upgradeBatch is one object of each size for each edge, under one prefix.
type upgradeBatch struct {
	cdn          *testCDN
	prefix       string
	cacheControl string
	objects      []*upgradeObject
}

type upgradeObject struct {
	target, owner string
	body          []byte
	fetches       int // what it cost the origin to store
}

// storeBatch publishes a batch, and has each owner store its part.
func (c *testCDN) storeBatch(prefix, cacheControl string) *upgradeBatch {
	c.t.Helper()
	b := &upgradeBatch{cdn: c, prefix: prefix, cacheControl: cacheControl}
	for _, edge := range c.edges() {
		for _, size := range upgradeSizes {
			target := c.targetOwnedBy(edge, fmt.Sprint(prefix, size, "-"))
			b.objects = append(b.objects, &upgradeObject{target: target, owner: edge, body: make([]byte, size)})
		}
	}
	b.edit()
	b.expectAtOwners()
	for _, o := range b.objects {
		c.awaitTrusted(o.owner, o.target)
		o.fetches = c.origin.fetches(o.target)
	}
	return b
}

// edit gives every object a new body at the origin.
func (b *upgradeBatch) edit() {
	for _, o := range b.objects {
		version := fmt.Sprintf("%x", o.body[:8])
		o.body = randomBytes(o.target+version, len(o.body))
		b.cdn.origin.serveBody(o.target, o.body, b.cacheControl, `Etag: "`+version+`"`)
	}
}

// purgeAt edits the batch, and purges it by a request to edge.
func (b *upgradeBatch) purgeAt(edge string) {
	c := b.cdn
	c.t.Helper()
	b.edit()
	if resp := c.purgeVia(edge, b.prefix+".*"); resp.StatusCode != http.StatusOK {
		c.t.Fatalf("PURGE of %s at %s: %s %q", b.prefix, edge, resp.Status, resp.body)
	}
}

// purgeByCommand edits the batch, and purges it by its URLs.
func (b *upgradeBatch) purgeByCommand() {
	b.cdn.t.Helper()
	b.edit()
	args := []string{"purge"}
	for _, o := range b.objects {
		args = append(args, b.cdn.url(o.target))
	}
	b.cdn.run(args...)
}

func (b *upgradeBatch) expectAtOwners() {
	b.cdn.t.Helper()
	for _, o := range b.objects {
		b.expectVia(o.owner, o)
	}
}

func (b *upgradeBatch) expectEverywhere() {
	b.cdn.t.Helper()
	for _, edge := range b.cdn.edges() {
		for _, o := range b.objects {
			b.expectVia(edge, o)
		}
	}
}

func (b *upgradeBatch) expectVia(edge string, o *upgradeObject) {
	b.cdn.t.Helper()
	if resp := b.cdn.getVia(edge, o.target); resp.body != string(o.body) {
		b.cdn.t.Errorf("%s through %s is not the origin's latest: %s, %d bytes (%s)", o.target, edge, resp.Status, len(resp.body), resp.cacheStatus())
	}
}

// awaitTrusted waits until each owner has caught up on purges, and serves what it saved.
func (b *upgradeBatch) awaitTrusted() {
	b.cdn.t.Helper()
	for _, o := range b.objects {
		b.cdn.awaitTrusted(o.owner, o.target)
	}
}

func (b *upgradeBatch) expectNoMoreFetches() {
	b.cdn.t.Helper()
	for _, o := range b.objects {
		if got := b.cdn.origin.fetches(o.target); got != o.fetches {
			b.cdn.t.Errorf("origin fetches of %s, which %s owns = %d, want %d", o.target, o.owner, got, o.fetches)
		}
	}
}

// upgradeLoad is a crowd that asks the edges that are in service.
type upgradeLoad struct {
	*testbed.Crowd
	current atomic.Pointer[testbed.Route]
}

func (c *testCDN) startUpgradeLoad(b *upgradeBatch) *upgradeLoad {
	load := &upgradeLoad{}
	load.use(testbed.Among(c.Edges()...))
	traffic := testbed.Traffic{Clients: 6, Pause: 40 * time.Millisecond, Route: load.route}
	bodies := map[string][]byte{}
	for _, o := range b.objects {
		traffic.Targets, bodies[o.target] = append(traffic.Targets, o.target), o.body
	}
	traffic.Body = func(target string) []byte { return bodies[target] }
	load.Crowd = c.startCrowd(traffic)
	return load
}

func (l *upgradeLoad) use(route testbed.Route) { l.current.Store(&route) }

func (l *upgradeLoad) route(ctx context.Context, client int, target string) (*testbed.Member, error) {
	return (*l.current.Load())(ctx, client, target)
}

// expectServedByEveryEdge waits until the crowd has been served by every running
// edge, and checks that none of its requests has failed.
func (c *testCDN) expectServedByEveryEdge(load *upgradeLoad) {
	c.t.Helper()
	c.expectNoFailure(load.Take())
	unheard := c.edges()
	await(c.t, "every running edge to serve the crowd", func() bool {
		tally := load.Take()
		c.expectNoFailure(tally)
		unheard = slices.DeleteFunc(unheard, func(edge string) bool { return tally.Served[edge] > 0 })
		return len(unheard) == 0
	})
}
