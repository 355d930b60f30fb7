package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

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
