package simulate

import (
	"fmt"

	"github.com/cespare/xxhash/v2"

	"github.com/ringcdn/ringcdn/ring"
)

// placement names the edge that owns a slot.
type placement func(ring.Slot) string

type method struct {
	name  string
	place func(edges []string) (placement, error)
}

func methods(points int) []method {
	counts := []int{points}
	if points == 0 {
		counts = []int{1, 16, 160, 1024, ring.DefaultPoints}
	}
	list := []method{{"modulo", modulo}}
	for _, count := range counts {
		name := fmt.Sprintf("ring, %d points", count)
		if count == 1 {
			name = "ring, 1 point"
		}
		list = append(list, method{name, onRing(count)})
	}
	return append(list, method{"jump", jump}, method{"rendezvous", rendezvous})
}

func modulo(edges []string) (placement, error) {
	return func(slot ring.Slot) string { return edges[int(slot)%len(edges)] }, nil
}

func onRing(points int) func([]string) (placement, error) {
	return func(names []string) (placement, error) {
		edges := make([]ring.Edge, len(names))
		for i, name := range names {
			edges[i] = ring.Edge{Name: name, Weight: 1}
		}
		r, err := ring.New(edges, points)
		return r.Owner, err
	}
}

// jump is Lamping and Veach's method: a slot draws the cluster sizes at which
// it would move to the newest edge. Edges have numbers and no names, so one
// that leaves from the middle renumbers all those after it.
func jump(edges []string) (placement, error) {
	return func(slot ring.Slot) string {
		owner, state := 0, uint64(slot)
		for {
			state = scramble(state)
			uniform := float64(state>>11+1) / (1 << 53) // in (0, 1]
			next := float64(owner+1) / uniform
			if next >= float64(len(edges)) {
				return edges[owner]
			}
			owner = int(next)
		}
	}, nil
}

// rendezvous gives a slot to the edge that scores highest for it.
func rendezvous(edges []string) (placement, error) {
	seeds := make([]uint64, len(edges))
	for i, name := range edges {
		seeds[i] = xxhash.Sum64String(name)
	}
	return func(slot ring.Slot) string {
		owner, best := 0, uint64(0)
		for i, seed := range seeds {
			if score := scramble(seed ^ uint64(slot)); score > best {
				owner, best = i, score
			}
		}
		return edges[owner]
	}, nil
}

// scramble is a cheap hash of a number, so that the times are the methods' own.
func scramble(x uint64) uint64 {
	const golden = 0x9e3779b97f4a7c15 // 2⁶⁴ over the golden ratio
	x = (x + golden) * golden
	x = (x ^ x>>32) * golden
	return x ^ x>>29
}
