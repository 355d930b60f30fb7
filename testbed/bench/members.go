package main

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/ringcdn/ringcdn/internal/task"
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
		name, state string
		make        func() error
	}{
		{"SIGKILL", "down", edge.Kill},
		{"a join", "up", start},
		{"SIGINT", "down", func() error { return edge.Stop(b.ctx) }},
	} {
		allHaveHeard := watchLogs(bed, edge, fmt.Sprintf(`is %s" member=%s `, change.state, edge.Name))
		began := time.Now()
		if err := change.make(); err != nil {
			return err
		}
		// Asking fifty members over and over would slow them down.
		for !allHaveHeard() && b.ctx.Err() == nil && time.Since(began) < time.Minute {
			b.pause(50 * time.Millisecond)
		}
		heard := time.Since(began).Round(10 * time.Millisecond)
		if err := bed.Settle(b.ctx); err != nil {
			return err
		}
		took := time.Since(began).Round(10 * time.Millisecond)
		b.report("all have heard of "+change.name, heard.String())
		b.judge("status and DNS show one ring", took.String(), "10s", took <= 10*time.Second)
	}
	return nil
}

// watchLogs returns a func that reports whether all members but one have
// logged text since.
func watchLogs(bed *testbed.Bed, except *testbed.Member, text string) func() bool {
	before := map[*testbed.Member]int{}
	for _, m := range bed.Members() {
		before[m] = strings.Count(m.Log(), text)
	}
	return func() bool {
		maps.DeleteFunc(before, func(m *testbed.Member, n int) bool { return m == except || strings.Count(m.Log(), text) > n })
		return len(before) == 0
	}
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
	task.Pause(b.ctx, d)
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
