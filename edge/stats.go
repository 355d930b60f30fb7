package edge

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/ringcdn/ringcdn/ring"
)

// outcome is how a request was answered.
type outcome uint8

const (
	outcomeLocal outcome = iota
	outcomeHit
	outcomeStale
	outcomeValidated
	outcomeCollapsed
	outcomeMiss
	outcomeForward
	outcomePass
	outcomeError
	outcomeCount
)

func (o outcome) String() string {
	return [...]string{"local", "hit", "stale", "validated", "collapsed", "miss", "forward", "pass", "error"}[o]
}

// Stats are an edge's counts since it started.
type Stats struct {
	Requests     uint64 // from clients
	PeerRequests uint64 // that peers forwarded

	// Hits and Misses count the requests of both kinds that this edge's store
	// answered, without a fetch of their own and with one.
	Hits, Misses uint64

	Bytes      uint64 // of bodies, to clients
	Failovers  uint64 // times that a peer did not answer, and the next was tried
	HandedOver uint64 // responses given to a new owner
	Sites      []SiteStats
}

// SiteStats are the counts for one site's clients.
type SiteStats struct {
	Name          string
	Outcomes      map[string]uint64 // local, hit, stale, validated, collapsed, miss, forward, pass, error
	Statuses      map[string]uint64 // 1xx to 5xx
	Bytes         uint64
	OriginFetches uint64
	OriginErrors  uint64
}

type counters struct {
	client, peer          [outcomeCount]atomic.Uint64
	bytes                 atomic.Uint64
	failovers, handedOver atomic.Uint64
	slotBytes             [1 << 16]atomic.Uint64
}

type siteCounters struct {
	outcomes                           [outcomeCount]atomic.Uint64
	statuses                           [5]atomic.Uint64
	bytes, originFetches, originErrors atomic.Uint64
}

func (e *Edge) countRequest(r *request, status int) {
	e.counters.client[r.outcome].Add(1)
	if r.site != nil {
		r.site.counters.outcomes[r.outcome].Add(1)
		r.site.counters.statuses[min(max(status/100, 1), 5)-1].Add(1)
	}
}

func (e *Edge) countPeer(r *request) { e.counters.peer[r.outcome].Add(1) }

func (e *Edge) countBytes(s *site, slot ring.Slot, n int64) {
	if s != nil && n > 0 {
		e.counters.bytes.Add(uint64(n))
		e.counters.slotBytes[slot].Add(uint64(n))
		s.counters.bytes.Add(uint64(n))
	}
}

// Stats returns the counts as they stand.
func (e *Edge) Stats() Stats {
	c := &e.counters
	stats := Stats{Bytes: c.bytes.Load(), Failovers: c.failovers.Load(), HandedOver: c.handedOver.Load()}
	for o := range outcomeCount {
		client, peer := c.client[o].Load(), c.peer[o].Load()
		stats.Requests += client
		stats.PeerRequests += peer
		switch o {
		case outcomeHit, outcomeStale, outcomeCollapsed:
			stats.Hits += client + peer
		case outcomeMiss, outcomeValidated:
			stats.Misses += client + peer
		}
	}
	byName := e.sites.Load().byName
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		stats.Sites = append(stats.Sites, byName[name].counters.stats(name))
	}
	return stats
}

func (c *siteCounters) stats(name string) SiteStats {
	stats := SiteStats{
		Name: name, Outcomes: map[string]uint64{}, Statuses: map[string]uint64{},
		Bytes: c.bytes.Load(), OriginFetches: c.originFetches.Load(), OriginErrors: c.originErrors.Load(),
	}
	for o := range outcomeCount {
		stats.Outcomes[o.String()] = c.outcomes[o].Load()
	}
	for i := range c.statuses {
		stats.Statuses[strconv.Itoa(i+1)+"xx"] = c.statuses[i].Load()
	}
	return stats
}

// TakeSlotBytes returns the n slots that sent clients the most bytes since
// the last call, and the bytes of all slots.
func (e *Edge) TakeSlotBytes(n int) (top map[ring.Slot]uint64, total uint64) {
	type load struct {
		slot  ring.Slot
		bytes uint64
	}
	var loads []load
	for slot := range e.counters.slotBytes {
		if cell := &e.counters.slotBytes[slot]; cell.Load() != 0 {
			bytes := cell.Swap(0)
			loads, total = append(loads, load{ring.Slot(slot), bytes}), total+bytes
		}
	}
	slices.SortFunc(loads, func(a, b load) int { return cmp.Compare(b.bytes, a.bytes) })
	top = map[ring.Slot]uint64{}
	for _, l := range loads[:min(n, len(loads))] {
		top[l.slot] = l.bytes
	}
	return top, total
}
