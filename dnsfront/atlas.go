package dnsfront

import (
	"encoding/binary"
	"math"
	"math/bits"
	"net/netip"
	"slices"
)

// atlas divides one family's addresses into ranges, each in one region and
// none in the same as its neighbour. A range's ends tell how wide a subnet an
// answer holds for, however the networks that made it were nested.
type atlas struct {
	ranges []addressRange // in order, from address 0; each ends where the next starts

	// index[n] is how many ranges start before the addresses whose top
	// indexBits are n. It spares a search most of its cache misses.
	index []uint32
}

const indexBits = 16

type addressRange struct {
	start  position
	region regionID
}

// position is an address as a 128-bit number. IPv4 fills the top 32 bits.
type position struct{ high, low uint64 }

func positionOf(addr netip.Addr) position {
	b := addr.As16()
	if addr.Is4() {
		return position{high: uint64(binary.BigEndian.Uint32(b[12:])) << 32}
	}
	return position{binary.BigEndian.Uint64(b[:]), binary.BigEndian.Uint64(b[8:])}
}

func (p position) less(q position) bool {
	return p.high < q.high || p.high == q.high && p.low < q.low
}

// after returns the first position past the prefix of p of the given length,
// or false if that prefix runs to the last address.
func (p position) after(length int) (position, bool) {
	low, carry := bits.Add64(p.low|math.MaxUint64>>max(0, length-64), 1, 0)
	high, carry := bits.Add64(p.high|math.MaxUint64>>length, 0, carry)
	return position{high, low}, carry == 0
}

func (p position) previous() position {
	low, borrow := bits.Sub64(p.low, 1, 0)
	return position{p.high - borrow, low}
}

// partsFrom returns the length of the shortest prefix of p that does not hold q.
func (p position) partsFrom(q position) int {
	if p.high != q.high {
		return bits.LeadingZeros64(p.high^q.high) + 1
	}
	return 64 + bits.LeadingZeros64(p.low^q.low) + 1
}

func newAtlas(everywhere regionID) *atlas {
	return &atlas{ranges: []addressRange{{region: everywhere}}}
}

// holding returns the index of the range that holds p, given that those
// before from start at or before p and those from to on start after it.
func (a *atlas) holding(p position, from, to int) int {
	for from < to {
		if middle := (from + to) / 2; p.less(a.ranges[middle].start) {
			to = middle
		} else {
			from = middle + 1
		}
	}
	return from - 1
}

// paint puts a network in a region, whatever it was in before.
func (a *atlas) paint(network netip.Prefix, region regionID) {
	start := positionOf(network.Masked().Addr())
	from, to := a.holding(start, 0, len(a.ranges)), len(a.ranges)
	if a.ranges[from].start != start {
		from++
	}
	stroke := []addressRange{{start, region}}
	if end, ok := start.after(network.Bits()); ok {
		last := a.holding(end, from, len(a.ranges))
		stroke, to = append(stroke, addressRange{end, a.ranges[last].region}), last+1
	}
	a.ranges = slices.Replace(a.ranges, from, to, stroke...)
}

// finish joins neighbours and builds the index. It comes after the last paint.
func (a *atlas) finish() {
	a.ranges = slices.Clone(slices.CompactFunc(a.ranges, func(x, y addressRange) bool { return x.region == y.region }))
	a.index = make([]uint32, 1<<indexBits+1)
	for _, r := range a.ranges {
		a.index[r.start.high>>(64-indexBits)+1]++
	}
	for n := range 1 << indexBits {
		a.index[n+1] += a.index[n]
	}
}

func (a *atlas) locate(addr netip.Addr) (region regionID, scope int) {
	p := positionOf(addr)
	top := p.high >> (64 - indexBits)
	i := a.holding(p, int(a.index[top]), int(a.index[top+1]))
	if i > 0 {
		scope = p.partsFrom(a.ranges[i].start.previous())
	}
	if i+1 < len(a.ranges) {
		scope = max(scope, p.partsFrom(a.ranges[i+1].start))
	}
	return a.ranges[i].region, scope
}
