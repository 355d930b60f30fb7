package node

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ringcdn/ringcdn/dnsfront"
	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/cluster"
	"github.com/ringcdn/ringcdn/internal/view"
)

const (
	reportInterval = time.Second

	// busiestSlots is how many slots an edge reports. A slot that is worth
	// spreading is a large part of an edge's load, so it is among them.
	busiestSlots = 16
)

// load is an edge's work in the last interval.
type load struct {
	requests float64 // a second, from clients and peers
	slots    []api.SlotLoad
}

type slotReport struct {
	Edge string `json:"edge"`
	dnsfront.Report
}

// reportLoad measures the edge's load, and tells the front ends.
func (n *Node) reportLoad() {
	ticker := time.NewTicker(reportInterval)
	defer ticker.Stop()
	var requests, reported uint64
	for since := time.Now(); ; {
		select {
		case <-ticker.C:
		case <-n.life.alive.Done():
			return
		}
		now, stats := time.Now(), n.traffic.Counts()
		report := dnsfront.Report{Interval: now.Sub(since)}
		report.Busiest, report.Total = n.traffic.TakeSlotBytes(busiestSlots)
		n.load.Store(newLoad(stats.Requests+stats.PeerRequests-requests, report))
		// An idle edge says so once.
		if n.cluster != nil && report.Total+reported > 0 {
			n.sendReport(report)
		}
		since, requests, reported = now, stats.Requests+stats.PeerRequests, report.Total
	}
}

func newLoad(requests uint64, report dnsfront.Report) *load {
	seconds := max(report.Interval, time.Millisecond).Seconds()
	l := &load{requests: float64(requests) / seconds}
	for slot, bytes := range report.Busiest {
		l.slots = append(l.slots, api.SlotLoad{Slot: slot, Rate: float64(bytes) / seconds})
	}
	slices.SortFunc(l.slots, func(a, b api.SlotLoad) int { return cmp.Compare(b.Rate, a.Rate) })
	return l
}

// sendReport ignores failures: the next report follows in a second.
func (n *Node) sendReport(report dnsfront.Report) {
	ctx, cancel := context.WithTimeout(n.life.alive, reportInterval)
	defer cancel()
	fronts := view.LiveWith(n.view.Load().Members, cluster.FrontEnd)
	slotsCall.CallAll(ctx, n.cluster.Client(), fronts, slotReport{n.opts.Name, report})
}
