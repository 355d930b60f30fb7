package main

import (
	"fmt"
	"time"

	"github.com/ringcdn/ringcdn/ring"
	"github.com/ringcdn/ringcdn/testbed"
)

func memberRows() []row {
	return []row{
		{"members-50", "fifty members: the time until all have one ring, and the cost of an idle one", fiftyMembersRow},
		{"members-ring", "the time to rebuild the ring", ringRebuildRow},
	}
}

func fiftyMembersRow(b *bench) error {
	origin, err := b.startOrigin()
	if err != nil {
		return err
	}
	bed, err := b.startCDN(testbed.Options{Edges: 49, FrontEnds: 1, Origin: origin.url()})
	if err != nil {
		return err
	}
	if err := b.reportIdle(bed); err != nil {
		return err
	}
	edge := bed.Member("e30")
	start := func() error { return edge.Start(b.ctx) }
	for _, change := range []struct {
		name string
		make func() error
	}{
		{"SIGKILL", edge.Kill},
		{"a join", start},
		{"SIGINT", func() error { return edge.Stop(b.ctx) }},
	} {
		began := time.Now()
		if err := change.make(); err != nil {
			return err
		}
		if err := bed.Settle(b.ctx); err != nil {
			return err
		}
		took := time.Since(began).Round(10 * time.Millisecond)
		b.judge("one ring after "+change.name, took.String(), "10s", took <= 10*time.Second)
	}
	return nil
}

func (b *bench) reportIdle(bed *testbed.Bed) error {
	const quiet, watched = 5 * time.Second, 10 * time.Second
	b.pause(quiet)
	groups := []struct {
		name    string
		members []*testbed.Member
		pids    []int
		before  time.Duration
	}{{name: "an idle edge, mean", members: bed.Edges()}, {name: "the idle front end", members: bed.FrontEnds()}}
	for i := range groups {
		g := &groups[i]
		for _, m := range g.members {
			g.pids = append(g.pids, m.PID())
		}
		var err error
		if g.before, err = cpuTime(g.pids...); err != nil {
			return err
		}
	}
	b.pause(watched)
	for _, g := range groups {
		after, err := cpuTime(g.pids...)
		if err != nil {
			return err
		}
		resident, err := statusBytes("VmRSS", g.pids...)
		if err != nil {
			return err
		}
		n := float64(len(g.pids))
		b.report(g.name, fmt.Sprintf("%.2f%% of a core, %.0f MiB resident", 100*(after-g.before).Seconds()/watched.Seconds()/n, float64(resident)/(1<<20)/n))
	}
	return nil
}

// pause waits, unless the benchmark is interrupted.
func (b *bench) pause(d time.Duration) {
	select {
	case <-b.ctx.Done():
	case <-time.After(d):
	}
}

func ringRebuildRow(b *bench) error {
	for _, size := range []int{10, 100, 1000} {
		edges := make([]ring.Edge, size)
		for i := range edges {
			edges[i] = ring.Edge{Name: fmt.Sprint("e", i+1), Weight: 1}
		}
		times := make([]time.Duration, b.rounds)
		for i := range times {
			start := time.Now()
			if _, err := ring.New(edges, ring.DefaultPoints); err != nil {
				return err
			}
			times[i] = time.Since(start)
		}
		b.report(fmt.Sprint(size, " edges"), quantile(times, 0.5).Round(10*time.Microsecond).String())
	}
	return nil
}
