// Package ring decides which edge holds a URL.
//
// A [Site] hashes a URL to a [Slot], and a [Ring] gives each slot a
// preference list of edges, owner first. Front ends and edges never consult
// each other about this: given the same edges, they compute the same lists.
// Removing an edge changes the owner only of the slots that it owned.
//
// Rings and sites are immutable, so goroutines share them without locks.
//
// The mapping is frozen. Slots appear in published host names, and a change
// would send those names to the wrong edges.
package ring

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strconv"

	"github.com/cespare/xxhash/v2"
)

const (
	// DefaultPoints is how many points an edge of weight 1 has in a cluster.
	DefaultPoints = 4096

	// MaxEdges and MaxPoints bound a ring, and so the memory to build it.
	MaxEdges  = math.MaxUint16
	MaxPoints = 1 << 25
)

// Edge is a member of a ring. Its share is in proportion to its Weight.
type Edge struct {
	Name   string
	Weight float64
}

// Ring maps slots to edges. A nil Ring is empty.
type Ring struct {
	edges       []Edge // by name
	owned       []int  // how many slots each edge owns
	fingerprint uint64

	// Once the points are in order their hashes are of no more use.
	points []uint16 // each point's edge
	first  []uint32 // each slot's first point
	owner  []uint16 // each slot's owner: points[first[slot]], in less cache
}

// New builds the ring on which an edge of weight 1 has the given number of
// points. The order of edges does not matter, and there may be none.
func New(edges []Edge, points int) (*Ring, error) {
	r := &Ring{edges: slices.Clone(edges), owned: make([]int, len(edges))}
	slices.SortFunc(r.edges, func(a, b Edge) int { return cmp.Compare(a.Name, b.Name) })
	counts, err := pointCounts(r.edges, points)
	if err != nil {
		return nil, fmt.Errorf("build ring: %w", err)
	}
	if len(edges) == 0 {
		return r, nil
	}
	r.points, r.first = placePoints(r.edges, counts)
	r.owner = make([]uint16, Slots)
	for slot, point := range r.first {
		r.owner[slot] = r.points[point]
		r.owned[r.points[point]]++
	}
	var text []byte
	for i, e := range r.edges {
		text = fmt.Appendf(text, "%q%d", e.Name, counts[i])
	}
	r.fingerprint = xxhash.Sum64(text)
	return r, nil
}

// pointCounts checks edges, which are sorted, and returns how many points each has.
func pointCounts(edges []Edge, points int) ([]int, error) {
	if points < 1 {
		return nil, fmt.Errorf("%d points an edge, need 1 or more", points)
	}
	if len(edges) > MaxEdges {
		return nil, fmt.Errorf("%d edges, the limit is %d", len(edges), MaxEdges)
	}
	counts, total := make([]int, len(edges)), 0.0
	for i, e := range edges {
		switch {
		case e.Name == "":
			return nil, errors.New("an edge has no name")
		case i > 0 && e.Name == edges[i-1].Name:
			return nil, fmt.Errorf("two edges are named %q", e.Name)
		case e.Weight <= 0 || math.IsNaN(e.Weight):
			return nil, fmt.Errorf("edge %q has weight %v, need more than 0", e.Name, e.Weight)
		}
		// The conversion forbids a fused multiply-add, which rounds otherwise.
		count := max(1, math.Floor(float64(e.Weight*float64(points))+0.5))
		total += count
		if total > MaxPoints {
			return nil, fmt.Errorf("more than %d points in all; use smaller weights", MaxPoints)
		}
		counts[i] = int(count)
	}
	return counts, nil
}

// placePoints returns the edge of each point, in order round the ring, and
// each slot's first point. It deals the points into their slots and sorts
// only within those, which is several times quicker than one large sort.
func placePoints(edges []Edge, counts []int) (points []uint16, first []uint32) {
	hashes := pointHashes(edges, counts)
	first = make([]uint32, Slots)
	for _, hash := range hashes {
		first[hash>>slotShift]++
	}
	total := uint32(0)
	for slot, count := range first {
		first[slot], total = total, total+count
	}

	// Within a slot the top bits are equal, so shifting them out leaves room
	// for the edge's index, which orders equal points by name.
	keys, next := make([]uint64, total), slices.Clone(first)
	for edge, count := range counts {
		for _, hash := range hashes[:count] {
			slot := hash >> slotShift
			keys[next[slot]] = hash<<slotBits | uint64(edge)
			next[slot]++
		}
		hashes = hashes[count:]
	}
	for slot := range first {
		slices.Sort(keys[first[slot]:next[slot]])
		first[slot] %= total // past the last point, wrap round
	}
	points = make([]uint16, total)
	for i, key := range keys {
		points[i] = uint16(key)
	}
	return points, first
}

// pointHashes returns the hash of every point, edge by edge. Hashing apart from
// placing lets the processor overlap the cache misses of the placing.
func pointHashes(edges []Edge, counts []int) []uint64 {
	total := 0
	for _, count := range counts {
		total += count
	}
	hashes := make([]uint64, 0, total)
	for edge, e := range edges {
		prefix := slices.Grow([]byte(e.Name+"#"), len("33554432"))
		for i := range counts[edge] {
			hashes = append(hashes, xxhash.Sum64(strconv.AppendInt(prefix, int64(i), 10)))
		}
	}
	return hashes
}

// Len returns the number of edges.
func (r *Ring) Len() int {
	if r == nil {
		return 0
	}
	return len(r.edges)
}

// Edges returns the edges, sorted by name.
func (r *Ring) Edges() []Edge {
	if r == nil {
		return nil
	}
	return slices.Clone(r.edges)
}

// Owner returns the name of the edge that owns slot, or "" if r is empty.
func (r *Ring) Owner(slot Slot) string {
	if r.Len() == 0 {
		return ""
	}
	return r.edges[r.owner[slot]].Name
}

// Preference yields the name of every edge, in the order that slot tries them.
func (r *Ring) Preference(slot Slot) iter.Seq[string] {
	return func(yield func(string) bool) {
		r.Walk(slot, func(edge int) bool { return yield(r.edges[edge].Name) })
	}
}

// Walk is [Ring.Preference] for callers that keep a table beside
// [Ring.Edges]: it calls visit with each edge's index until visit returns false.
func (r *Ring) Walk(slot Slot, visit func(edge int) bool) {
	if r.Len() == 0 {
		return
	}
	owner := r.owner[slot]
	if !visit(int(owner)) {
		return
	}
	var onStack [32]uint64
	seen := onStack[:]
	if len(r.edges) > 64*len(seen) {
		seen = make([]uint64, len(r.edges)/64+1)
	}
	seen[owner/64] |= 1 << (owner % 64)
	for point, left := int(r.first[slot]), len(r.edges)-1; left > 0; {
		point++
		if point == len(r.points) {
			point = 0
		}
		edge := r.points[point]
		if seen[edge/64]&(1<<(edge%64)) != 0 {
			continue
		}
		if !visit(int(edge)) {
			return
		}
		seen[edge/64] |= 1 << (edge % 64)
		left--
	}
}

// Share returns the fraction of all slots that the named edge owns. It is 0
// for an edge that is not on the ring.
func (r *Ring) Share(name string) float64 {
	i, ok := r.index(name)
	if !ok {
		return 0
	}
	return float64(r.owned[i]) / Slots
}

// Has reports whether the named edge is on the ring.
func (r *Ring) Has(name string) bool {
	_, ok := r.index(name)
	return ok
}

func (r *Ring) index(name string) (int, bool) {
	if r == nil {
		return 0, false
	}
	return slices.BinarySearchFunc(r.edges, name, func(e Edge, name string) int { return cmp.Compare(e.Name, name) })
}

// Fingerprint is the same for rings with the same points, and 0 for an empty one.
func (r *Ring) Fingerprint() uint64 {
	if r == nil {
		return 0
	}
	return r.fingerprint
}
