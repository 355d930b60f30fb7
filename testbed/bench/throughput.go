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
	modest = 16 << 10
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
	null     starter   // of a server that does no work, if one is to run too
}

func throughputRows() []row {
	nginxOnly := []starter{nginx, nginxNoPush}
	return []row{
		{"hit-1k", "HTTP/1.1 hits of 1 KiB",
			duel{load: workload{size: small}, target: 1.15, null: nullServer}.run},
		{"hit-browser", "HTTP/1.1 hits of 1 KiB, with a browser's headers and cookies",
			duel{load: workload{size: small, header: browserHeader()}, target: 1.2, null: nullServer}.run},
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
			duel{load: workload{size: small, tls: true, streams: 1}, target: 1.4}.run},
		{"h2-16k", "the same of 16 KiB", duel{load: workload{size: modest, tls: true, streams: 1}, target: 1.3}.run},
		{"h2-100k", "the same of 100 KiB", duel{load: workload{size: medium, tls: true, streams: 1}, target: 1.3}.run},
		{"h2-4m", "the same of 4 MiB", duel{load: workload{size: large, tls: true, streams: 1}, target: 1.3}.run},
		{"h2-16", "HTTP/2 hits of 1 KiB, 16 streams a connection",
			duel{load: workload{size: small, tls: true, streams: 16}, target: 1.5}.run},
		{"connect", "HTTP/1.1 hits of 1 KiB, each on a new connection",
			duel{load: workload{size: small, header: []string{"Connection: close"}}, target: 1}.run},
		{"forward", "hits of 1 KiB forwarded to their owner, over 10,000 URLs; both tiers' CPU counts", forwardRow(small, 10_000, 1.5)},
		{"forward-100k", "the same of 100 KiB, over 1,000 URLs", forwardRow(medium, 1000, 1.3)},
		{"forward-4m", "the same of 4 MiB, over 32 URLs", forwardRow(large, 32, 1.3)},
		{"miss-1k", "misses of 1 KiB, stored in a full cache of 64 MiB", missDuel(small, 1).run},
		{"miss-16k", "the same of 16 KiB", missDuel(modest, 1).run},
		{"miss-100k", "the same of 100 KiB", missDuel(medium, 1.2).run},
		{"pass", "1 KiB passed through, with no cache", passDuel(workload{size: small}).run},
		{"pass-100k", "the same of 100 KiB", passDuel(workload{size: medium}).run},
		{"pass-h2", "1 KiB passed through over HTTP/2", passDuel(workload{size: small, tls: true, streams: 1}).run},
		{"pass-h2-100k", "the same of 100 KiB", passDuel(workload{size: medium, tls: true, streams: 1}).run},
		{"post", "POSTs of 1 KiB, answered with 1 KiB", passDuel(workload{size: small, upload: small}).run},
		{"post-tls", "the same under TLS", passDuel(workload{size: small, upload: small, tls: true}).run},
		{"disk-100k", "disk hits of 100 KiB, from the page cache",
			diskDuel(workload{size: medium}, 0.9).run},
		{"disk-4m", "disk hits of 4 MiB, from the page cache",
			diskDuel(workload{size: large}, 0.9).run},
	}
}

// missDuel has a small cache, which the warm-up fills, so that eviction counts
// as it does in service. nginx keeps its 1 GiB, and evicts nothing.
func missDuel(size int, target float64) duel {
	const cacheMiB = 64
	load := workload{size: size, objects: cacheMiB << 20 / size, outcome: miss}
	return duel{load: load, target: target, cacheMiB: cacheMiB, peers: []starter{nginx, haproxy}, null: nullRelayFor(load)}
}

// nullRelayFor returns nil for a load that the relay could not carry in single reads, or at all.
func nullRelayFor(load workload) starter {
	if load.tls || max(load.size, load.upload) > modest {
		return nil
	}
	return nullRelay
}

func memoryConfig(mib int) string { return fmt.Sprintf("cache: {memory: %dMiB}", mib) }

// diskDuel has memory hold a sixteenth of the objects, which are asked for in turn.
func diskDuel(load workload, target float64) duel {
	load.objects = 256 << 20 / load.size
	load.settle = 3 * time.Second // until its files have been quiet for a while, an edge checks a block at each use
	return duel{load: load, target: target, options: testbed.Options{Config: "cache: {memory: 16MiB, disk: 2GiB}"}, peers: []starter{nginx, nginxNoPush}}
}

const passRule = "rules: [{path: /pass/*, bypass: true}]"

// passDuel goes past every cache. A GET needs a rule for that, and a POST none.
func passDuel(load workload) duel {
	load.outcome = pass
	d := duel{load: load, target: 1, peers: []starter{nginx, atFront(haproxy), h2o(load)}, null: nullRelayFor(load)}
	if load.upload == 0 {
		d.options.Site = passRule
	}
	return d
}

// atFront has a peer asked at its ports for a first tier.
func atFront(start starter) starter {
	return func(a *arena) (server, error) {
		s, err := start(a)
		s.http, s.https = s.front, s.frontTLS
		return s, err
	}
}

func (d duel) run(b *bench) error {
	return inArena(func(a *arena) error {
		if d.peers == nil {
			d.peers = []starter{nginx, nginxNoPush, haproxy, h2o(d.load)}
		}
		if d.cacheMiB != 0 {
			a.cacheMiB, d.options.Config = d.cacheMiB, memoryConfig(d.cacheMiB)
		}
		if d.null != nil {
			d.peers = append(d.peers, d.null)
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
		if last := len(scores) - 1; d.null != nil {
			a.compare([]score{scores[0], scores[last]}, 0)
			scores = scores[:last]
		}
		a.compare(scores, d.target)
		return nil
	})(b)
}

func forwardRow(size, objects int, target float64) func(*bench) error {
	return func(b *bench) error {
		load, err := ownedByE2(size, objects)
		if err != nil {
			return err
		}
		return duel{load: load, target: target, options: testbed.Options{Edges: 2}, peers: []starter{atFront(nginx), atFront(nginxNoPush)}}.run(b)
	}
}

// ownedByE2 returns a load that the first of two edges must forward.
func ownedByE2(size, objects int) (workload, error) {
	load := workload{size: size}
	both, err := ring.New([]ring.Edge{{Name: "e1", Weight: 1}, {Name: "e2", Weight: 1}}, ring.DefaultPoints)
	if err != nil {
		return load, err
	}
	site, err := ring.NewSite(testbed.Site, nil, "")
	if err != nil {
		return load, err
	}
	for i := 0; len(load.names) < objects; i++ {
		if name := strconv.Itoa(i); both.Owner(site.Slot(load.prefix()+name)) == "e2" {
			load.names = append(load.names, name)
		}
	}
	return load, nil
}
