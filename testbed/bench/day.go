package main

import (
	"crypto/tls"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ringcdn/ringcdn/testbed"
)

// The day row's load.
const (
	dayEdges    = 3
	dayCacheMiB = 128    // of each edge; all objects together have about 450 MiB
	dayObjects  = 12_000 // the nth most popular is asked for in proportion to 1/n^daySkew
	daySkew     = 0.9
	dayPasses   = 0.05
	dayVisitors = 16 // at a time, each with a connection of its own
	dayStreams  = 5  // at a time on a connection
	dayRequests = 20 // on a connection
	dayWarmUp   = 60_000
)

func dayRows() []row {
	return []row{{"day", "three edges by the plain name, HTTP/2, a Zipf load larger than their caches, 5% passes, 20 requests a connection", inArena(dayRow)}}
}

// daySize gives a hundred objects in a row the same sizes as any other hundred.
func daySize(rank int) int {
	switch percentile := (rank*37 + 11) % 100; {
	case percentile < 30:
		return small
	case percentile < 50:
		return 4 << 10
	case percentile < 80:
		return modest
	case percentile < 99:
		return medium
	}
	return 1 << 20
}

// popularity holds, for each rank, the weight of it and all before it.
type popularity []float64

func newPopularity() (p popularity) {
	sum := 0.0
	for rank := range dayObjects {
		sum += math.Pow(float64(rank+1), -daySkew)
		p = append(p, sum)
	}
	return p
}

func (p popularity) pick() (w workload, object int) {
	if rand.Float64() < dayPasses {
		return workload{size: 4 << 10, outcome: pass, tls: true}, 0
	}
	rank, _ := slices.BinarySearch(p, rand.Float64()*p[len(p)-1])
	return workload{size: daySize(rank), tls: true}, rank
}

func dayRow(a *arena) error {
	ours, err := a.enterDayEdges("ringcdn", nil)
	if err != nil {
		return err
	}
	tiers, err := a.startTiers()
	if err != nil {
		return err
	}
	theirs, err := a.enterDay(tiers)
	if err != nil {
		return err
	}
	scores, err := a.race(ours, theirs)
	if err == nil {
		a.compare(scores, 2)
	}
	return err
}

func (a *arena) enterDayEdges(name string, customize func(*testbed.Spec)) (entrant, error) {
	options := testbed.Options{Edges: dayEdges, Config: memoryConfig(dayCacheMiB), Site: passRule, Customize: customize}
	if _, err := a.startEdges(name, options); err != nil {
		return entrant{}, err
	}
	var edges []server
	for _, edge := range a.bed.Edges() {
		edges = append(edges, server{name: name, pids: []int{edge.PID()}, https: edge.HTTPSAddr()})
	}
	return a.enterDay(edges)
}

func (a *arena) startTiers() (hosts []server, err error) {
	hosts, caches := make([]server, dayEdges), ""
	for i := range hosts {
		if hosts[i], err = a.newServer("two tiers of nginx"); err != nil {
			return nil, err
		}
		caches += "server " + hosts[i].http.String() + "; "
	}
	for i := range hosts {
		values := []string{"@CACHES@", caches, "@CACHE_MIB@", strconv.Itoa(dayCacheMiB)}
		if hosts[i], err = a.configurePeer(hosts[i], "nginx-tiers.conf", values, nginxCommand); err != nil {
			return nil, err
		}
	}
	return hosts, nil
}

// enterDay fills the hosts' caches, and prints their hit ratio as they are then.
func (a *arena) enterDay(hosts []server) (entrant, error) {
	p, trust := newPopularity(), a.trust()
	trust.CurvePreferences = []tls.CurveID{tls.X25519}
	e := entrant{name: hosts[0].name, load: func(d time.Duration) (int64, error) {
		visits, err := a.repeat(d, dayVisitors, func(int) error { return a.visit(hosts[rand.IntN(len(hosts))], trust, p) })
		return visits * dayRequests, err
	}}
	for _, host := range hosts {
		e.pids = append(e.pids, host.pids...)
	}
	for total := int64(0); ; {
		before := a.origin.requests.Load()
		requests, err := e.load(time.Second)
		if err != nil {
			return e, fmt.Errorf("%s: %w", e.name, err)
		}
		if total += requests; total >= dayWarmUp {
			a.report(e.name+": hit ratio", fmt.Sprintf("%7.2f", 1-float64(a.origin.requests.Load()-before)/float64(requests)))
			return e, nil
		}
	}
}

// visit makes one connection, with a full handshake, and its requests.
func (a *arena) visit(host server, trust *tls.Config, p popularity) error {
	transport := http.Transport{TLSClientConfig: trust.Clone(), ForceAttemptHTTP2: true, DisableCompression: true}
	conn, err := transport.NewClientConn(a.ctx, "https", host.https.String())
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }() // all was read
	var streams errgroup.Group
	streams.SetLimit(dayStreams)
	for range dayRequests {
		streams.Go(func() error {
			w, object := p.pick()
			return w.check(getSite(a.ctx, conn, w.url(host)+w.target(object)))
		})
	}
	return streams.Wait()
}
