package main

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ringcdn/ringcdn/testbed"
)

func hotRow(b *bench) error {
	q, err := b.startQuartet(testbed.Options{})
	if err != nil {
		return err
	}
	const size, ttl = 256 << 10, 10 * time.Second
	target, start := q.ownedBy("e2", size), time.Now()
	crowd := testbed.Traffic{
		Clients: 400, Pause: time.Second / 2, Targets: []string{target}, Route: q.FollowDNS(q.hashedHost, ttl),
		Body: func(string) []byte { return q.origin.noise[:size] },
	}.Start(b.ctx)
	defer crowd.Stop()
	if err := q.awaitNames(q.hashedHost(target), time.Minute, func(named []string) bool { return len(named) == 4 }); err != nil {
		return err
	}
	b.report("DNS names all four edges after", time.Since(start).Round(time.Millisecond).String())

	// Each client asks once in each half second, and keeps its answer for the TTL.
	var all testbed.Tally
	for even := false; !even && time.Since(start) < time.Minute; {
		time.Sleep(crowd.Pause)
		tally := crowd.Take()
		all.Requests, all.Failed, all.Err = all.Requests+tally.Requests, all.Failed+tally.Failed, cmp.Or(all.Err, tally.Err)
		even = tally.Imbalance(4) <= 1.5
	}
	b.judgeDuration("no edge serves over 1.5 times the mean after", time.Since(start), 10*time.Second)
	crowd.Stop()
	b.judgeFailures(all)
	fetches := q.origin.requests.Load()
	b.judge("origin fetches", fmt.Sprint(fetches), "1", fetches == 1)

	start = time.Now()
	err = q.awaitNames(q.hashedHost(target), 5*time.Minute, func(named []string) bool { return slices.Equal(named, []string{"e2"}) })
	if err == nil {
		b.report("load gone, DNS names the owner alone after", time.Since(start).Round(time.Second).String())
	}
	return err
}
