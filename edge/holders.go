package edge

import (
	"context"
	"iter"
	"slices"

	"github.com/ringcdn/ringcdn/edge/site"
	"github.com/ringcdn/ringcdn/edge/store"
	"github.com/ringcdn/ringcdn/ring"
)

// holdersUp is how many edges that are up may have a copy from one slot, in each region.
const holdersUp = max(maxTries, 1+maxHolders)

// holdersOf returns the edges that may have a copy from a slot and be asked for
// it, today or when they return.
func (v *View) holdersOf(slot ring.Slot) []string {
	var holders []string
	for _, region := range v.Known {
		holders = slices.AppendSeq(holders, v.holdersIn(region, slot))
	}
	return append(holders, v.Unplaced...)
}

// holdersIn yields those of one region: the owner, the edges that could stand in
// for it or hand over to it, and any between them that are leaving or down.
func (v *View) holdersIn(region *ring.Ring, slot ring.Slot) iter.Seq[string] {
	return func(yield func(string) bool) {
		up := 0
		for name := range region.Preference(slot) {
			if v.States[name] == Up {
				up++
			}
			if !yield(name) || up == holdersUp {
				return
			}
		}
	}
}

// listing reports how the cluster lists an edge. This one counts as away while
// its disk misses writes, so that each URL is purged once for all that time.
func (e *Edge) listing(name string) (live, known bool) {
	if name == e.name && e.store.Behind() {
		return false, true
	}
	state, known := e.view.Load().States[name]
	return known && state != Down, known
}

// hasReturns reports whether an edge is up that was down or leaving in an earlier view.
func (v *View) hasReturns(earlier *View) bool {
	for name, state := range v.States {
		if was, known := earlier.States[name]; known && was != Up && state == Up {
			return true
		}
	}
	return false
}

// followReturns runs for the edge's life, and drops the copies that it made for edges
// that have since returned. That waits for other edges, so SetView cannot do it.
func (e *Edge) followReturns(ctx context.Context) {
	for awaitSignal(ctx, e.returns) {
		e.dropCopies(ctx)
	}
}

func awaitSignal(ctx context.Context, signal <-chan struct{}) bool {
	select {
	case <-ctx.Done():
		return false
	case <-signal:
		return true
	}
}

// slotOf reports false for a hot copy, and for an entry whose site is gone.
func (t *sites) slotOf(entry *store.Entry) (ring.Slot, bool) {
	name, _, target := site.SplitKey(entry.Key)
	s := t.Named(name)
	if s == nil || entry.Lease != 0 {
		return 0, false
	}
	return s.Place("", target).Slot, true
}
