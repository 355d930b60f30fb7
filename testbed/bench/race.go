package main

import (
	"fmt"
	"slices"
	"time"
)

// entrant is a server under one kind of load.
type entrant struct {
	name string
	pids []int

	// load loads the server for a while, checks the responses, and counts them.
	load func(time.Duration) (requests int64, err error)
}

// score is an entrant's result: the medians over the rounds.
type score struct {
	name      string
	perCPU    float64 // requests per CPU-second of the server
	perSecond float64
}

// race loads the entrants in turn, round after round, so that a noisy moment
// spoils one round of each at most. It prints and returns their scores.
func (b *bench) race(entrants ...entrant) ([]score, error) {
	perCPU, perSecond := make([][]float64, len(entrants)), make([][]float64, len(entrants))
	for range b.rounds {
		for i, e := range entrants {
			requests, used, err := e.run(b.round)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", e.name, err)
			}
			perCPU[i] = append(perCPU[i], float64(requests)/used.Seconds())
			perSecond[i] = append(perSecond[i], float64(requests)/b.round.Seconds())
		}
	}
	scores := make([]score, len(entrants))
	for i, e := range entrants {
		s := score{e.name, quantile(perCPU[i], 0.5), quantile(perSecond[i], 0.5)}
		b.report(s.name, fmt.Sprintf("%7.0f per CPU-second (%.0f to %.0f), %.2f µs each, at %.0f a second",
			s.perCPU, slices.Min(perCPU[i]), slices.Max(perCPU[i]), 1e6/s.perCPU, s.perSecond))
		scores[i] = s
	}
	return scores, nil
}

func (e entrant) run(d time.Duration) (requests int64, used time.Duration, err error) {
	// nginx's cache loader ends by itself, so each process is timed apart.
	before := map[int]time.Duration{}
	for _, pid := range family(e.pids...) {
		if before[pid], err = cpuTime(pid); err != nil {
			return 0, 0, err
		}
	}
	if requests, err = e.load(d); err != nil {
		return 0, 0, err
	}
	for _, pid := range family(e.pids...) {
		after, err := cpuTime(pid)
		if err != nil {
			return 0, 0, err
		}
		used += after - before[pid]
	}
	return requests, used, nil
}

// compare prints the first score over the best of the others. A target of 0 is none.
func (b *bench) compare(scores []score, target float64) {
	best := scores[1]
	for _, s := range scores[2:] {
		if s.perCPU > best.perCPU {
			best = s
		}
	}
	ratio := scores[0].perCPU / best.perCPU
	b.judgeRatio(scores[0].name+" / "+best.name, fmt.Sprintf("%7.2f", ratio), ratio, target)
}

// judgeRatio prints a ratio beside the least that it should be. A target of 0 is none.
func (b *bench) judgeRatio(what, figure string, ratio, target float64) {
	if target == 0 {
		b.report(what, figure)
		return
	}
	b.judge(what, figure, fmt.Sprint(target), ratio >= target)
}

// generator loads a server for a while, and counts the responses.
type generator func(a *arena, s server, w workload, d time.Duration) (int64, error)

// enter warms a server, and returns it as an entrant under a generator.
func (a *arena) enter(s server, w workload, generate generator) (entrant, error) {
	return entrant{name: s.name, pids: s.pids, load: func(d time.Duration) (int64, error) {
		before := a.origin.requests.Load()
		requests, err := generate(a, s, w, d)
		switch fetched := a.origin.requests.Load() - before; {
		case err != nil:
			return 0, err
		case requests == 0:
			return 0, fmt.Errorf("no response in %v", d)
		case w.outcome == hit && fetched > 0, w.outcome != hit && fetched < requests:
			return 0, fmt.Errorf("the origin saw %d of %d requests", fetched, requests)
		}
		return requests, nil
	}}, a.warm(s, w)
}

// raceServers races servers under the same load.
func (a *arena) raceServers(w workload, generate generator, servers ...server) ([]score, error) {
	entrants := make([]entrant, len(servers))
	for i, s := range servers {
		var err error
		if entrants[i], err = a.enter(s, w, generate); err != nil {
			return nil, err
		}
	}
	return a.race(entrants...)
}
