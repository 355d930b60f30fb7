package edge

import (
	"context"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/ringcdn/ringcdn/edge/store"
	"github.com/ringcdn/ringcdn/internal/task"
	"github.com/ringcdn/ringcdn/ring"
)

// An edge loses a slot once so many edges come before it that it is no longer told
// of writes. If the slot came back, its objects could be obsolete, so they are
// dropped. Every view is reviewed as it is set, since a loss counts however short it is.
//
// A sweep of a large store takes minutes. Until it ends, the objects count as purged,
// also in the edge's next run.

// maxUnswept bounds the configs whose losses await a sweep, which a stalled disk
// never ends. Past it, the edge purges all that it has.
const maxUnswept = 16

// holdings are the slots that an edge may have objects of, and those that it has lost.
type holdings struct {
	filled  slotSet                   // the slots of the fills begun since the last review
	lostAt  [ring.Slots]atomic.Uint64 // the purge log's stamp when each slot was last lost
	unswept atomic.Pointer[losses]
	lost    chan struct{}        // unswept has grown
	strayed atomic.Pointer[View] // the view, if a slot that is unheld in it was filled since the last review

	mu   sync.Mutex // held for a review, and to change unswept
	used slotMarks  // owned or filled since they were last lost
}

type slotMarks [ring.Slots]bool

// noteFill marks a slot for the next review. A stand-in may fill a slot that it does
// not hold, and crash before that review. So its next run is told to drop all such
// slots, which takes one save for a view, and not one for each slot.
func (e *Edge) noteFill(slot ring.Slot) {
	h := &e.holdings
	h.filled.add(slot)
	v := e.view.Load()
	if h.strayed.Load() == v || e.owns(v, slot) || !e.isUnheld(v, slot) {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if e.view.Load() == v && h.strayed.Swap(v) != v { // a later view's review has seen the mark
		e.setUnswept(*h.unswept.Load())
	}
}

// replaceView puts a view in force, and reviews it.
func (e *Edge) replaceView(v *View) (earlier *View) {
	e.holdings.mu.Lock()
	defer e.holdings.mu.Unlock()
	earlier = e.view.Swap(v)
	e.reviewSlots(earlier, v)
	return earlier
}

// reviewAllSlots is for when the store may have objects of any slot.
func (e *Edge) reviewAllSlots() {
	h := &e.holdings
	h.mu.Lock()
	defer h.mu.Unlock()
	for i := range h.used {
		h.used[i] = true
	}
	v := e.view.Load()
	e.reviewSlots(v, v)
}

// reviewSlots notes the slots that are lost in v, and those that this edge filled
// without holding them in the view before. The caller holds holdings.mu.
func (e *Edge) reviewSlots(before, v *View) {
	h := &e.holdings
	h.strayed.Store(nil) // before the marks, so that no fill counts on it and is left out
	var filled slotMarks
	h.filled.moveTo(&filled)
	stamp := e.purges.Stamp() // after the marks, so that none of their fills has a later one
	var lost []ring.Slot
	for i := range h.used {
		slot := ring.Slot(i)
		owned := v.ring.Owner(slot) == e.name
		h.used[i] = h.used[i] || filled[i] || owned
		if filled[i] && e.isUnheld(before, slot) || h.used[i] && !owned && e.isUnheld(v, slot) {
			h.used[i] = owned
			h.lostAt[i].Store(stamp)
			lost = append(lost, slot)
		}
	}
	e.loseSlots(e.sites.Load(), lost, stamp)
}

// resumeLosses takes up what the last run left unswept. t is this run's first config.
func (e *Edge) resumeLosses(t *sites) {
	e.holdings.mu.Lock()
	defer e.holdings.mu.Unlock()
	e.loseSlots(t, t.slotsOf(e.purges.Unswept()), e.purges.Stamp())
}

// loseSlots purges the objects up to a stamp that t puts in some slots. The caller holds holdings.mu.
func (e *Edge) loseSlots(t *sites, slots []ring.Slot, stamp uint64) {
	if len(slots) == 0 {
		return
	}
	unswept := e.holdings.unswept.Load().with(t, slots, stamp)
	if len(unswept) > maxUnswept {
		e.purges.Distrust("slots are lost faster than the cache can be swept")
		unswept = losses{}
	}
	e.setUnswept(unswept)
	e.purges.Advance() // only now, or an entry could be checked at the new stamp and kept
	task.Signal(e.holdings.lost)
}

// setUnswept's caller holds holdings.mu.
func (e *Edge) setUnswept(l losses) {
	e.holdings.unswept.Store(&l)
	if v := e.holdings.strayed.Load(); v != nil {
		l = l.with(e.sites.Load(), e.unheldSlots(v), e.purges.Stamp())
	}
	e.purges.SetUnswept(l.forNextRun())
}

func (e *Edge) unheldSlots(v *View) (slots []ring.Slot) {
	for i := range ring.Slots {
		if e.isUnheld(v, ring.Slot(i)) {
			slots = append(slots, ring.Slot(i))
		}
	}
	return slots
}

// isUnheld reports whether this edge is up, and yet not told of a slot's writes.
func (e *Edge) isUnheld(v *View, slot ring.Slot) bool {
	region := v.Known[v.Region]
	if region.Len() <= holdersUp || v.States[e.name] != Up {
		return false
	}
	for name := range v.holdersIn(region, slot) {
		if name == e.name {
			return false
		}
	}
	return true
}

// dropUnheld runs for the edge's life, and drops the objects of lost slots.
func (e *Edge) dropUnheld(ctx context.Context) {
	h := &e.holdings
	for awaitSignal(ctx, h.lost) {
		lost := *h.unswept.Load()
		if len(lost) == 0 {
			continue
		}
		if e.store.Sweep(ctx, lost.include) != nil {
			continue // the files may still have the objects, so the losses stay for the next sweep
		}
		h.mu.Lock()
		e.setUnswept(h.unswept.Load().without(lost))
		h.mu.Unlock()
	}
}

// becameUnheld reports whether dropUnheld may have come too early for a fill's entry:
//
//  1. The fill begins.
//  2. Its slot is lost, and dropUnheld finds nothing of the fill's to drop.
//  3. A write passes this edge by. The slot may then come back.
//  4. The fill stores the version from before the write.
//
// If the site has been rerouted, or removed, nothing shows where its writes went meanwhile.
// Call it after the entry is stored, so that dropUnheld sees to any later change.
func (e *Edge) becameUnheld(f *fill, entry *store.Entry) bool {
	now := e.sites.Load().named(f.site.Name)
	if now == nil || now.siteState != f.site.siteState || now.formerRouter != f.site.formerRouter {
		return true
	}
	return entry.Lease == 0 && f.stamp <= e.holdings.lostAt[f.slot].Load()
}

// slotSet is a set of slots that takes no lock.
type slotSet [ring.Slots / 64]atomic.Uint64

func (s *slotSet) add(slot ring.Slot) { s[slot/64].Or(1 << (slot % 64)) }

// moveTo marks the set's slots in marks, and empties the set.
func (s *slotSet) moveTo(marks *slotMarks) {
	for i := range s {
		for word := s[i].Swap(0); word != 0; word &= word - 1 {
			marks[64*i+bits.TrailingZeros64(word)] = true
		}
	}
}
