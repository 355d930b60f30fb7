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
	"strings"
	"time"

	"github.com/ringcdn/ringcdn/ring"
	"github.com/ringcdn/ringcdn/testbed"
)

// failoverRows time what clients see when an edge fails or a URL gets hot.
func failoverRows() []row {
	return []row{
		{"failover-kill", "one of four edges gets SIGKILL under load", func(b *bench) error {
			return b.loseEdge((*testbed.Member).Kill)
		}},
		{"failover-freeze", "one of four edges gets SIGSTOP under load", func(b *bench) error {
			return b.loseEdge((*testbed.Member).Freeze)
		}},
		{"failover-saturated", "one of four edges shares its core with 1,000 busy connections for 15 s", inArena(saturatedRow)},
		{"hot-url", "one URL of 256 KiB draws all the load on four edges; takes three minutes", hotRow},
	}
}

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
		Body: func(string) []byte { return q.origin.noise[:small] },
	}
	for i := range load.objects {
		traffic.Targets = append(traffic.Targets, load.target(i))
	}
	return q, traffic.Start(b.ctx), nil
}

func (b *bench) judgeFailures(tally testbed.Tally) {
	b.judge("requests that failed", fmt.Sprintf("%d of %d", tally.Failed, tally.Requests), "none", tally.Failed == 0)
	if tally.Err != nil {
		b.report("the first", tally.Err.Error())
	}
}

func (b *bench) judgeDuration(what string, took, limit time.Duration) {
	b.judge(what, took.Round(time.Millisecond).String(), "at most "+limit.String(), took <= limit)
}

func (b *bench) loseEdge(strike func(*testbed.Member) error) error {
	q, crowd, err := b.startUnderLoad(testbed.Options{})
	if err != nil {
		return err
	}
	defer crowd.Stop()
	const blocks = 64
	file, err := q.download(q.ownedBy("e2", blocks*len(q.origin.noise)))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }() // it has been read, or has failed
	if _, err := q.readBlocks(file, 1); err != nil {
		return err
	}

	struck := time.Now()
	if err := strike(q.Member("e2")); err != nil {
		return err
	}
	var pause time.Duration
	downloaded := make(chan error, 1)
	go func() {
		var err error
		pause, err = q.readBlocks(file, blocks-1)
		downloaded <- err
	}()
	host := q.hashedHost(q.ownedBy("e2", small))
	if err := q.awaitNames(host, time.Minute, func(named []string) bool { return !slices.Contains(named, "e2") }); err != nil {
		return err
	}
	b.judgeDuration("DNS stops naming it after", time.Since(struck), 3*time.Second)
	if err := <-downloaded; err != nil {
		return fmt.Errorf("download: %w", err)
	}
	b.report("a 64 MiB download is whole; its longest pause", pause.Round(time.Millisecond).String())

	time.Sleep(time.Until(struck.Add(12 * time.Second))) // past gossip's verdict
	tally := crowd.Stop()
	b.judgeFailures(tally)
	b.judgeDuration("slowest request", tally.Slowest, 2*time.Second)
	return nil
}

// download starts to fetch target through e1.
func (q *quartet) download(target string) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(q.bench.ctx, http.MethodGet, "http://"+q.Member("e1").HTTPAddr().String()+target, nil)
	if err != nil {
		return nil, err
	}
	req.Host = testbed.Host
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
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

func saturatedRow(a *arena) error {
	q, crowd, err := a.startUnderLoad(testbed.Options{Customize: func(spec *testbed.Spec) {
		if spec.Name == "e2" {
			spec.Command = pinned(a.cores.server, a.binary)
		}
	}})
	if err != nil {
		return err
	}
	defer crowd.Stop()
	fetched := q.origin.requests.Load()
	wrk := pinned(a.cores.server, "wrk", "-t1", "-c1000", "-d15", "-H", "Host: "+testbed.Host,
		"http://"+q.Member("e2").HTTPAddr().String()+q.ownedBy("e2", small))
	out, err := a.output(wrk[0], wrk[1:]...)
	if err != nil {
		return err
	}
	var rate float64
	if err := scan(out, "Requests/sec:", "%f", &rate); err != nil || rate == 0 {
		return fmt.Errorf("wrk got no response: %s", out)
	}
	a.report("hits a second from that edge", fmt.Sprintf("%.0f", rate))
	tally := crowd.Stop()
	a.judgeFailures(tally)
	a.report("slowest request at the other edges", tally.Slowest.Round(time.Millisecond).String())

	// Any edge that stood in would have had to fetch.
	failovers, changes := q.origin.requests.Load()-fetched, 0
	for _, m := range q.Members() {
		changes += strings.Count(m.Log(), "member is down") + strings.Count(m.Log(), "fails the DNS probe")
	}
	a.judge("fetches by stand-ins", fmt.Sprint(failovers), "none", failovers == 0)
	a.judge("times it left the ring or DNS", fmt.Sprint(changes), "none", changes == 0)
	return nil
}
