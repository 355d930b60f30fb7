package main

import (
	"fmt"
	"strconv"
	"time"

	"github.com/ringcdn/ringcdn/ring"
	"github.com/ringcdn/ringcdn/testbed"
)

const (
	small  = 1 << 10
	medium = 100 << 10
	large  = 4 << 20
)

// duel is a row in which ringcdn and its peers get the same load.
type duel struct {
	load     workload
	target   float64 // over the best peer; 0 for none
	options  testbed.Options
	cacheMiB int       // of ringcdn and HAProxy, if not the default
	peers    []starter // nil for all of them
	null     bool      // the server that does no work runs too
}

func throughputRows() []row {
	nginxOnly := []starter{nginx, nginxNoPush}
	// Memory holds a sixteenth of the objects, and they are asked for in turn.
	const onDisk = 256 << 20
	// Until its files have been quiet for a while, an edge checks a block at each use.
	const settle = 3 * time.Second
	disk := testbed.Options{Config: "cache: {memory: 16MiB, disk: 2GiB}"}
	return []row{
		{"hit-1k", "HTTP/1.1 hits of 1 KiB",
			duel{load: workload{size: small}, target: 1.15, null: true}.run},
		{"hit-browser", "HTTP/1.1 hits of 1 KiB, with a browser's headers and cookies",
			duel{load: workload{size: small, header: browserHeader()}, target: 1.15, null: true}.run},
		{"hit-100k", "HTTP/1.1 hits of 100 KiB",
			duel{load: workload{size: medium}, target: 1}.run},
		{"hit-4m", "HTTP/1.1 hits of 4 MiB",
			duel{load: workload{size: large}, target: 1}.run},
		{"hit-range", "HTTP/1.1 hits of a 1 KiB range of 4 MiB",
			duel{load: workload{size: large, header: []string{"Range: bytes=2000000-2001023"}, status: 206, bodySize: small}, peers: nginxOnly}.run},
		{"hit-304", "HTTP/1.1 hits answered with 304",
			duel{load: workload{size: small, header: []string{"If-None-Match: " + originETag}, status: 304}, peers: nginxOnly}.run}, // wrk cannot read HAProxy's,
		{"tls-1k", "HTTP/1.1 hits of 1 KiB under TLS",
			duel{load: workload{size: small, tls: true}, target: 1.4}.run},
		{"tls-100k", "HTTP/1.1 hits of 100 KiB under TLS",
			duel{load: workload{size: medium, tls: true}, target: 1}.run},
		{"h2-1", "HTTP/2 hits of 1 KiB, one stream a connection",
			duel{load: workload{size: small, tls: true, streams: 1}, target: 1.5}.run},
		{"h2-16", "HTTP/2 hits of 1 KiB, 16 streams a connection",
			duel{load: workload{size: small, tls: true, streams: 16}, target: 1.5}.run},
		{"forward", "hits of 1 KiB forwarded to their owner, over 10,000 URLs; both tiers' CPU counts", forwardRow},
		{"miss-1k", "misses of 1 KiB, stored in a full cache of 64 MiB", missDuel(small, 1.5).run},
		{"miss-100k", "misses of 100 KiB, stored in a full cache of 64 MiB", missDuel(medium, 1).run},
		{"pass", "1 KiB passed through, with no cache",
			duel{load: workload{size: small, outcome: pass}, target: 0.8, peers: []starter{nginx, atFront(haproxy)},
				options: testbed.Options{Site: "rules: [{path: /pass/*, bypass: true}]"}}.run},
		{"disk-100k", "disk hits of 100 KiB, from the page cache",
			duel{load: workload{size: medium, objects: onDisk / medium, settle: settle}, target: 0.9, options: disk, peers: nginxOnly}.run},
		{"disk-4m", "disk hits of 4 MiB, from the page cache",
			duel{load: workload{size: large, objects: onDisk / large, settle: settle}, target: 0.9, options: disk, peers: nginxOnly}.run},
	}
}

// missDuel has a small cache, which the warm-up fills, so that eviction counts
// as it does in service. nginx keeps its 1 GiB, and evicts nothing.
func missDuel(size int, target float64) duel {
	const cacheMiB = 64
	return duel{load: workload{size: size, objects: cacheMiB << 20 / size, outcome: miss}, target: target,
		cacheMiB: cacheMiB, peers: []starter{nginx, haproxy}}
}

// atFront has a peer asked at its third port.
func atFront(start starter) starter {
	return func(a *arena) (server, error) {
		s, err := start(a)
		s.http = s.front
		return s, err
	}
}

func (d duel) run(b *bench) error {
	return inArena(func(a *arena) error {
		if d.peers == nil {
			d.peers = []starter{nginx, nginxNoPush, haproxy}
		}
		if d.cacheMiB != 0 {
			a.cacheMiB, d.options.Config = d.cacheMiB, fmt.Sprintf("cache: {memory: %dMiB}", d.cacheMiB)
		}
		if d.null {
			d.peers = append(d.peers, nullServer)
		}
		servers, err := a.startAll(d.options, d.peers...)
		if err != nil {
			return err
		}
		generate := wrk
		if d.load.streams > 0 {
			generate = h2load
		}
		scores, err := a.raceServers(d.load, generate, servers...)
		if err != nil {
			return err
		}
		if last := len(scores) - 1; d.null {
			a.compare([]score{scores[0], scores[last]}, 0)
			scores = scores[:last]
		}
		a.compare(scores, d.target)
		return nil
	})(b)
}

// forwardRow asks e1 for objects that e2 owns.
func forwardRow(b *bench) error {
	both, err := ring.New([]ring.Edge{{Name: "e1", Weight: 1}, {Name: "e2", Weight: 1}}, ring.DefaultPoints)
	if err != nil {
		return err
	}
	site, err := ring.NewSite(testbed.Site, nil, "")
	if err != nil {
		return err
	}
	load := workload{size: small}
	for i := 0; len(load.names) < 10_000; i++ {
		if name := strconv.Itoa(i); both.Owner(site.Slot(load.prefix()+name)) == "e2" {
			load.names = append(load.names, name)
		}
	}
	return duel{load: load, target: 1.5, options: testbed.Options{Edges: 2}, peers: []starter{atFront(nginx), atFront(nginxNoPush)}}.run(b)
}
