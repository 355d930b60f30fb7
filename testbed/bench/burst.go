package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

const (
	burstMisses     = 3000
	narrowLimit     = 20 // connections
	narrowThinkTime = 10 * time.Millisecond
)

// burstRow tells each server of the origin's limit: ringcdn by
// origin_connections, and nginx by max_conns, which has no queue.
func burstRow(a *arena) error {
	for _, start := range []func(twoSites, *arena) (server, error){twoSites.startEdge, twoSites.replaceWithNginx} {
		counts := newLedger()
		s, err := start(twoSites{troubledOrigin: a.startNarrowOrigin(counts), originConnections: narrowLimit}, a)
		if err != nil {
			return err
		}
		wrong, took, err := a.burst(s, counts)
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		t := counts.snapshot()
		a.report(s.name+": the clients got", fmt.Sprintf("%s, in %.1f s", t.describeAnswers(), took.Seconds()))
		a.report("  the origin", fmt.Sprintf("%d requests, %d connections at once", t.OriginRequests, t.AtOrigin.Peak))
		if s.name == "ringcdn" {
			a.judge("errors", fmt.Sprint(wrong), "0", wrong == 0)
		} else {
			a.report("errors", fmt.Sprint(wrong))
		}
	}
	return nil
}

// burst connects all its clients, and then has each ask for a file of its own.
// It counts those that get anything but a whole 200.
func (a *arena) burst(s server, counts *ledger) (wrong int64, took time.Duration, err error) {
	clients, err := a.network()
	if err != nil {
		return 0, 0, err
	}
	c, err := newCrowd(troublePlan{HTTP: s.http, Clients: clients, CA: a.bed.CAPath()}, plainProtocol, counts)
	if err != nil {
		return 0, 0, err
	}
	ctx, cancel := context.WithTimeout(a.ctx, time.Minute)
	defer cancel()
	conns := make([]connection, burstMisses)
	for i := range conns {
		if conns[i], err = c.connect(ctx, i); err != nil {
			return 0, 0, err
		}
	}
	var (
		right    atomic.Int64
		requests sync.WaitGroup
	)
	start := time.Now()
	for i, conn := range conns { // the server's end closes them
		requests.Go(func() {
			if c.get(ctx, conn, troubledFile(small, i), readAll) {
				right.Add(1)
			}
		})
	}
	requests.Wait()
	return burstMisses - right.Load(), time.Since(start), nil
}

// startNarrowOrigin starts an origin that answers 503 while it has more
// connections than its limit.
func (b *bench) startNarrowOrigin(counts *ledger) netip.AddrPort {
	body := make([]byte, small)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		var open int64
		counts.record(func(t *tally) {
			t.OriginRequests++
			open = t.AtOrigin.Now
		})
		if open > narrowLimit {
			http.Error(w, "too many connections", http.StatusServiceUnavailable)
			return
		}
		time.Sleep(narrowThinkTime)
		w.Header().Set("Cache-Control", "max-age=3600")
		_, _ = w.Write(body) // the client tells of a loss
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			counts.record(func(t *tally) { t.AtOrigin.add(1) })
		case http.StateClosed:
			counts.record(func(t *tally) { t.AtOrigin.add(-1) })
		}
	}
	server.Start()
	b.cleanup(func() error {
		server.Close()
		return nil
	})
	return server.Listener.Addr().(*net.TCPAddr).AddrPort()
}
