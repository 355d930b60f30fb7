package top

import (
	"hash/maphash"
	"math/bits"
	"slices"
	"unsafe"
)

// list finds the names with the highest counts in a stream, in bounded room.
//
// It is the algorithm of Misra and Gries. Each name earns credit as it is
// counted. When the list is full, the median credit is taken from all, and
// those left with none are dropped. So a name with more than 2/n of the
// stream's weight keeps its place in a list of n. Its count is what it has got
// since it came in, which is exact if it has never been dropped.
type list struct {
	entries []entry
	names   []byte
	index   []uint16 // open addressing: 0 is free, and n stands for entries[n-1]
}

type entry struct {
	counts [periods]uint64 // the present period first
	credit uint64
	hash   uint32
	end    uint32 // of its name, which begins where that of the entry before ends
}

// room is a list's capacity.
type room struct{ entries, names int }

const (
	minEntries, maxEntries = 2, 1024
	minNames               = 32
)

func (r room) indexSize() int { return 1 << bits.Len(uint(r.entries*3/2)) }

func (r room) bytes() int {
	if r.entries == 0 {
		return 0
	}
	return int(unsafe.Sizeof(list{})) + r.entries*int(unsafe.Sizeof(entry{})) + r.names + 2*r.indexSize()
}

func (l *list) room() room { return room{cap(l.entries), cap(l.names)} }

func (l *list) fits(name string) bool {
	return len(l.entries) < cap(l.entries) && len(l.names)+len(name) <= cap(l.names)
}

// roomFor returns the next larger room, which has a place for name.
func (l *list) roomFor(name string) room {
	r := l.room()
	if len(l.entries) == r.entries {
		r.entries = max(2*r.entries, minEntries)
	}
	for r.names = max(r.names, minNames); len(l.names)+len(name) > r.names; {
		r.names *= 2
	}
	return r
}

func (l *list) name(i int) []byte {
	if i == 0 {
		return l.names[:l.entries[0].end]
	}
	return l.names[l.entries[i-1].end:l.entries[i].end]
}

func hashOf(seed maphash.Seed, name string) uint32 { return uint32(maphash.String(seed, name)) }

// find returns the entry for a name, or nil.
func (l *list) find(name string, hash uint32) *entry {
	if len(l.index) == 0 {
		return nil
	}
	mask := uint32(len(l.index) - 1)
	for at := hash & mask; l.index[at] != 0; at = (at + 1) & mask {
		if i := int(l.index[at] - 1); l.entries[i].hash == hash && string(l.name(i)) == name {
			return &l.entries[i]
		}
	}
	return nil
}

// insert adds a name that fits.
func (l *list) insert(name string, hash uint32) *entry {
	l.names = append(l.names, name...)
	l.entries = append(l.entries, entry{hash: hash, end: uint32(len(l.names))})
	l.link(len(l.entries) - 1)
	return &l.entries[len(l.entries)-1]
}

func (l *list) link(i int) {
	mask := uint32(len(l.index) - 1)
	at := l.entries[i].hash & mask
	for l.index[at] != 0 {
		at = (at + 1) & mask
	}
	l.index[at] = uint16(i + 1)
}

// halve drops about half of the entries, and at least one.
func (l *list) halve() {
	// The median of a few is near enough, and much cheaper than that of all.
	var few [32]uint64
	credits := few[:min(len(few), len(l.entries))]
	for i := range credits {
		credits[i] = l.entries[i*len(l.entries)/len(credits)].credit
	}
	slices.Sort(credits)
	median := credits[(len(credits)-1)/2]
	l.filter(func(e *entry) bool {
		e.credit -= min(e.credit, median)
		return e.credit > 0
	})
}

// age begins a new period, and drops the names that have no count left.
func (l *list) age() {
	l.filter(func(e *entry) bool {
		copy(e.counts[1:], e.counts[:])
		e.counts[0] = 0
		e.credit = min(e.credit, e.count())
		return e.count() > 0
	})
}

func (e *entry) count() (sum uint64) {
	for _, n := range e.counts {
		sum += n
	}
	return sum
}

// filter drops the entries for which edit returns false, in place.
func (l *list) filter(edit func(*entry) bool) {
	entries, names := l.entries[:0], l.names[:0]
	start := uint32(0)
	for i := range l.entries {
		e := &l.entries[i]
		name := l.names[start:e.end]
		start = e.end
		if edit(e) {
			names = append(names, name...)
			e.end = uint32(len(names))
			entries = append(entries, *e)
		}
	}
	l.entries, l.names = entries, names
	l.relink()
}

func (l *list) relink() {
	clear(l.index)
	for i := range l.entries {
		l.link(i)
	}
}

// resize moves the list to a room that its entries fit in.
func (l *list) resize(r room) {
	if r.entries == 0 {
		*l = list{}
		return
	}
	l.entries = append(make([]entry, 0, r.entries), l.entries...)
	l.names = append(make([]byte, 0, r.names), l.names...)
	l.index = make([]uint16, r.indexSize())
	l.relink()
}

// snug returns the least room that the entries fit in.
func (l *list) snug() room {
	if len(l.entries) == 0 {
		return room{}
	}
	powerOfTwo := func(n int) int { return 1 << bits.Len(uint(n-1)) }
	return room{powerOfTwo(max(len(l.entries), minEntries)), powerOfTwo(max(len(l.names), minNames))}
}
