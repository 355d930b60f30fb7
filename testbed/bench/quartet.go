package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/ringcdn/ringcdn/ring"
	"github.com/ringcdn/ringcdn/testbed"
)

// quartet is four edges and a front end, with default settings.
type quartet struct {
	*testbed.Bed
	bench  *bench
	origin *origin
	site   *ring.Site
	ring   *ring.Ring
}

func (b *bench) startQuartet(options testbed.Options) (q *quartet, err error) {
	q = &quartet{bench: b}
	if q.origin, err = b.startOrigin(); err != nil {
		return nil, err
	}
	if q.site, err = ring.NewSite(testbed.Site, nil, ""); err != nil {
		return nil, err
	}
	options.Edges, options.FrontEnds, options.Origin = 4, 1, q.origin.url()
	if q.Bed, err = b.startCDN(options); err != nil {
		return nil, err
	}
	q.ring, err = q.Ring("")
	return q, err
}

func (q *quartet) hashedHost(target string) string { return testbed.HashedHost(q.site.Slot(target)) }

// ownedBy returns a target of that size and owner.
func (q *quartet) ownedBy(edge string, size int) string {
	for i := 0; ; i++ {
		if target := objectPrefix(size) + strconv.Itoa(i); q.ring.Owner(q.site.Slot(target)) == edge {
			return target
		}
	}
}

// startUnderLoad starts a quartet, caches 500 small objects, and keeps asking
// for them at all edges but e2.
func (b *bench) startUnderLoad(options testbed.Options) (*quartet, *testbed.Crowd, error) {
	q, err := b.startQuartet(options)
	if err != nil {
		return nil, nil, err
	}
	load := workload{size: small, objects: 500}
	if err := (&arena{bench: b}).fetchAll(server{http: q.Member("e1").HTTPAddr()}, load); err != nil {
		return nil, nil, err
	}
	traffic := testbed.Traffic{
		Clients: 48, Pause: 20 * time.Millisecond, Route: testbed.Among(q.Member("e1"), q.Member("e3"), q.Member("e4")),
		Targets: load.targets(), Body: func(string) []byte { return q.origin.noise[:small] },
	}
	return q, traffic.Start(b.ctx), nil
}

// download starts to fetch target through e1.
func (q *quartet) download(target string) (io.ReadCloser, error) {
	resp, err := getSite(q.bench.ctx, &http.Transport{DisableKeepAlives: true}, "http://"+q.Member("e1").HTTPAddr().String()+target)
	if err != nil {
		return nil, err
	}
	return resp.Body, nil
}

// readBlocks checks n repeats of the origin's noise, and times the slowest.
func (q *quartet) readBlocks(body io.Reader, n int) (slowest time.Duration, err error) {
	block := make([]byte, len(q.origin.noise))
	for range n {
		start := time.Now()
		if _, err := io.ReadFull(body, block); err != nil || !bytes.Equal(block, q.origin.noise) {
			return 0, cmp.Or(err, errors.New("wrong bytes"))
		}
		slowest = max(slowest, time.Since(start))
	}
	return slowest, nil
}

// awaitNames waits until the edges that DNS gives for host, in eight answers,
// are as wanted.
func (q *quartet) awaitNames(host string, patience time.Duration, wanted func(named []string) bool) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		var named []string
		for range 8 {
			edge, err := q.Lookup(q.bench.ctx, host, netip.Prefix{})
			if err != nil {
				return err
			}
			named = append(named, edge.Name)
		}
		slices.Sort(named)
		if wanted(slices.Compact(slices.Clone(named))) {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after %v, DNS still answers %s with %v", patience, host, named)
		}
	}
}
