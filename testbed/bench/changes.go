package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/ringcdn/ringcdn/testbed"
)

// defaultDNSTTL is the config's default, which these rows leave as it is.
const defaultDNSTTL = 10 * time.Second

// changeRows measure what planned changes of the ring cost the origin and clients.
func changeRows() []row {
	return []row{
		{"change-warm", "with 1,000 objects on four edges, one joins and another is drained", warmRow},
		{"change-restart", "every edge restarts in turn, under clients that follow DNS; takes a minute", restartRow},
	}
}

func warmRow(b *bench) error {
	q, err := b.startQuartet(testbed.Options{})
	if err != nil {
		return err
	}
	load := workload{size: small, objects: 1000}
	fetchAll := func() error { return (&arena{bench: b}).fetchAll(server{http: q.Member("e1").HTTPAddr()}, load) }
	if err := fetchAll(); err != nil {
		return err
	}
	fetched, moved := q.origin.requests.Load(), 0

	// change times one change, and then asks for every object again.
	change := func(what string, do func() error) error {
		start := time.Now()
		if err := do(); err != nil {
			return err
		}
		b.report(what, time.Since(start).Round(time.Millisecond).String())
		n, err := q.countMoved(load)
		moved += n
		if err != nil {
			return err
		}
		return fetchAll()
	}
	if err := change("a new edge is on every ring and in DNS after", q.addEdge); err != nil {
		return err
	}
	if err := change("drain, with its wait for the DNS TTL, takes", func() error { return q.drain("e2") }); err != nil {
		return err
	}
	cost := q.origin.requests.Load() - fetched
	b.report("objects that changed owner, which a plain ring fetches", fmt.Sprint(moved))
	b.judge("fetches from the origin", fmt.Sprint(cost), "at most 10", cost <= 10)
	return nil
}

func (q *quartet) addEdge() error {
	m, err := q.NewEdge()
	if err != nil {
		return err
	}
	return q.startEdge(m)
}

func (q *quartet) startEdge(m *testbed.Member) error {
	if err := m.Start(q.bench.ctx); err != nil {
		return err
	}
	return q.Settle(q.bench.ctx)
}

func (q *quartet) drain(name string) error {
	if _, err := q.bench.output(q.bench.binary, "drain", name, "--config", q.ConfigPath()); err != nil {
		return err
	}
	return q.Member(name).Wait(q.bench.ctx)
}

// countMoved brings q.ring up to date, and counts the objects whose owner that changes.
func (q *quartet) countMoved(load workload) (moved int, err error) {
	old := q.ring
	if q.ring, err = q.Ring(""); err != nil {
		return 0, err
	}
	for i := range load.objects {
		if slot := q.site.Slot(load.target(i)); old.Owner(slot) != q.ring.Owner(slot) {
			moved++
		}
	}
	return moved, nil
}

func restartRow(b *bench) error {
	q, err := b.startQuartet(testbed.Options{})
	if err != nil {
		return err
	}
	load := workload{size: small, objects: 200}
	traffic := testbed.Traffic{
		Clients: 24, Pause: 20 * time.Millisecond, Route: q.FollowDNS(q.hashedHost, defaultDNSTTL),
		Targets: load.targets(), Body: func(string) []byte { return q.origin.noise[:small] },
	}
	crowd := traffic.Start(b.ctx)
	defer crowd.Stop()

	var stops, starts []time.Duration
	for _, m := range q.Edges() {
		time.Sleep(2 * time.Second) // for clients to learn its address
		signalled := time.Now()
		if err := m.Shutdown(b.ctx); err != nil {
			return err
		}
		exited := time.Now()
		if err := q.startEdge(m); err != nil {
			return err
		}
		stops, starts = append(stops, exited.Sub(signalled)), append(starts, time.Since(exited))
	}
	tally := crowd.Stop()
	b.judgeFailures(tally)
	b.report("slowest request", tally.Slowest.Round(time.Millisecond).String())
	b.report("from SIGTERM to exit, at most", slices.Max(stops).Round(time.Millisecond).String())
	b.report("from start to being in DNS, at most", slices.Max(starts).Round(time.Millisecond).String())
	return nil
}
