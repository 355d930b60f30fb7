package traffic

import (
	"cmp"
	"slices"
	"sync/atomic"

	"github.com/ringcdn/ringcdn/ring"
)

// HotRate is how many requests a second for another edge's object an edge must
// exceed to keep a copy. DNS spreads a slot only as far as that would happen.
const HotRate = 50

// slotCounters are one slot's, since they were last taken.
type slotCounters struct {
	bytes   atomic.Uint64
	repeats atomic.Uint32
	latest  atomic.Uint32 // the hash of the object that was asked for last
}

// SlotCounts are what clients had of some slots.
type SlotCounts struct {
	Bytes map[ring.Slot]uint64

	// Repeats counts the requests that were for the same object as the slot's
	// request before. With one object in a slot that is all of them, and with n
	// equally popular ones 1 in n. So it estimates a typical object's requests,
	// and needs no table of objects.
	Repeats map[ring.Slot]uint64
}

// CountObject counts a client's request for the object with a hash. Racing
// calls may miscount one, which an estimate can bear.
func (c *Counters) CountObject(slot ring.Slot, hash uint64) {
	if s := &c.slots[slot]; s.latest.Load() == uint32(hash) {
		s.repeats.Add(1)
	} else {
		s.latest.Store(uint32(hash))
	}
}

// TakeSlots returns the counts of the n slots that sent clients the most bytes
// since the last call, and the bytes of all slots.
func (c *Counters) TakeSlots(n int) (top SlotCounts, total uint64) {
	type load struct {
		slot           ring.Slot
		bytes, repeats uint64
	}
	var loads []load
	for slot := range c.slots {
		if s := &c.slots[slot]; s.bytes.Load() != 0 || s.repeats.Load() != 0 {
			l := load{ring.Slot(slot), s.bytes.Swap(0), uint64(s.repeats.Swap(0))}
			total += l.bytes
			if l.bytes > 0 {
				loads = append(loads, l)
			}
		}
	}
	slices.SortFunc(loads, func(a, b load) int { return cmp.Compare(b.bytes, a.bytes) })
	top = SlotCounts{Bytes: map[ring.Slot]uint64{}, Repeats: map[ring.Slot]uint64{}}
	for _, l := range loads[:min(n, len(loads))] {
		top.Bytes[l.slot], top.Repeats[l.slot] = l.bytes, l.repeats
	}
	return top, total
}
