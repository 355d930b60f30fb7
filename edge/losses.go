package edge

import (
	"maps"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/ringcdn/ringcdn/edge/purge"
	"github.com/ringcdn/ringcdn/edge/store"
	"github.com/ringcdn/ringcdn/ring"
)

// losses has the stamps at which slots were lost, by the config that says which
// objects are in them. It is immutable.
type losses map[*sites]*slotStamps

// slotStamps has 0 for a slot that is not lost.
type slotStamps [ring.Slots]uint64

func (l losses) with(t *sites, slots []ring.Slot, stamp uint64) losses {
	lostAt := new(slotStamps)
	if earlier := l[t]; earlier != nil {
		*lostAt = *earlier
	}
	for _, slot := range slots {
		lostAt[slot] = stamp
	}
	next := maps.Clone(l)
	next[t] = lostAt
	return next
}

func (l losses) without(swept losses) losses {
	next := maps.Clone(l)
	maps.DeleteFunc(next, func(t *sites, lostAt *slotStamps) bool { return swept[t] == lostAt })
	return next
}

func (l losses) include(entry *store.Entry) bool {
	for t, lostAt := range l {
		if slot, ok := t.slotOf(entry); ok && entry.Stamp <= lostAt[slot] {
			return true
		}
	}
	return false
}

// mixedRouting stands for several routings, and equals none.
const mixedRouting = "mixed"

// forNextRun sums l up. It needs no stamps, since a new run has only older objects.
func (l losses) forNextRun() (u purge.Unswept) {
	for t, lostAt := range l {
		switch routing := t.routing(); {
		case u.Slots == nil:
			u.Slots, u.Routing = make([]byte, ring.Slots/8), routing
		case routing != u.Routing:
			u.Routing = mixedRouting
		}
		for slot, stamp := range lostAt {
			if stamp != 0 {
				u.Slots[slot/8] |= 1 << (slot % 8)
			}
		}
	}
	return u
}

// slotsOf returns the slots that have u's objects under t. If the routing has
// changed, that could be any.
func (t *sites) slotsOf(u purge.Unswept) (slots []ring.Slot) {
	if u.Slots == nil {
		return nil
	}
	all := u.Routing != t.routing() || len(u.Slots) != ring.Slots/8
	for slot := range ring.Slots {
		if all || u.Slots[slot/8]&(1<<(slot%8)) != 0 {
			slots = append(slots, ring.Slot(slot))
		}
	}
	return slots
}

// routing is a digest of the settings that give a stored object its slot.
func (t *sites) routing() string {
	var sum uint64
	for _, s := range t.Sites {
		if s.RouteBy != "" {
			sum += xxhash.Sum64String(s.Name + " " + s.RouteBy)
		}
	}
	return strconv.FormatUint(sum, 16)
}
