package ring_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/ringcdn/ringcdn/ring"
)

// eachCluster calls check with random edges and point counts, the same on every run.
func eachCluster(t *testing.T, check func(t *testing.T, random *rand.Rand, edges []ring.Edge, points int)) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			edges := make([]ring.Edge, 2+random.IntN(12))
			for i := range edges {
				edges[i] = ring.Edge{Name: fmt.Sprintf("e%d-%d", random.IntN(99), i), Weight: 0.1 + 2*random.Float64()}
			}
			check(t, random, edges, []int{1, 7, 160, ring.DefaultPoints}[seed%4])
		})
	}
}

func TestJoinOrLeaveMovesOnlyThatEdgesSlots(t *testing.T) {
	eachCluster(t, func(t *testing.T, _ *rand.Rand, edges []ring.Edge, points int) {
		with, without, changed := mustRing(t, edges, points), mustRing(t, edges[1:], points), edges[0].Name
		for n := range ring.Slots {
			slot := ring.Slot(n)
			if owner := with.Owner(slot); owner != changed && owner != without.Owner(slot) {
				t.Fatalf("slot %v moved from %s to %s", slot, owner, without.Owner(slot))
			}
			if n%97 != 0 {
				continue
			}
			rest := slices.DeleteFunc(slices.Collect(with.Preference(slot)), func(name string) bool { return name == changed })
			if got := slices.Collect(without.Preference(slot)); !slices.Equal(got, rest) {
				t.Fatalf("slot %v prefers %v, want %v", slot, got, rest)
			}
		}
		if with.Fingerprint() == without.Fingerprint() {
			t.Error("different rings have one fingerprint")
		}
	})
}

func TestOrderOfJoiningDoesNotMatter(t *testing.T) {
	eachCluster(t, func(t *testing.T, random *rand.Rand, edges []ring.Edge, points int) {
		first := mustRing(t, edges, points)
		random.Shuffle(len(edges), func(i, j int) { edges[i], edges[j] = edges[j], edges[i] })
		second := mustRing(t, edges, points)
		for n := range ring.Slots {
			if slot := ring.Slot(n); first.Owner(slot) != second.Owner(slot) {
				t.Fatalf("slot %v is %s's or %s's", slot, first.Owner(slot), second.Owner(slot))
			}
		}
		if first.Fingerprint() != second.Fingerprint() {
			t.Error("the same ring has two fingerprints")
		}
	})
}

// The definition is one sorted list of points and a walk along it.
func TestPreferenceFollowsTheDefinition(t *testing.T) {
	type point struct {
		hash uint64
		name string
	}
	eachCluster(t, func(t *testing.T, random *rand.Rand, edges []ring.Edge, points int) {
		var all []point
		for _, e := range edges {
			for i := range max(1, int(e.Weight*float64(points)+0.5)) {
				all = append(all, point{xxhash.Sum64String(fmt.Sprint(e.Name, "#", i)), e.Name})
			}
		}
		slices.SortFunc(all, func(a, b point) int { return cmp.Compare(a.hash, b.hash) })
		r := mustRing(t, edges, points)
		for _, slot := range []ring.Slot{0, math.MaxUint16, ring.Slot(all[0].hash >> 48), ring.Slot(random.Uint32())} {
			at, _ := slices.BinarySearchFunc(all, uint64(slot)<<48, func(p point, hash uint64) int { return cmp.Compare(p.hash, hash) })
			var want []string
			for ; len(want) < len(edges); at++ {
				if name := all[at%len(all)].name; !slices.Contains(want, name) {
					want = append(want, name)
				}
			}
			if got := slices.Collect(r.Preference(slot)); !slices.Equal(got, want) {
				t.Errorf("slot %v prefers %v, want %v", slot, got, want)
			}
		}
	})
}

// Without the "#", e1's point 11 would be e11's point 1, and e1 would win every tie.
func TestNamesThatExtendEachOtherShareNoPoints(t *testing.T) {
	r := mustRing(t, []ring.Edge{{"e1", 1}, {"e11", 1}, {"e111", 1}}, ring.DefaultPoints)
	for _, e := range r.Edges() {
		if share := r.Share(e.Name); math.Abs(share-1.0/3) > 0.015 {
			t.Errorf("%s has %.3f of the slots, want a third", e.Name, share)
		}
	}
}

func TestLargeRingListsEveryEdgeOnce(t *testing.T) {
	r := mustRing(t, equalEdges(2100), 2)
	list := slices.Sorted(r.Preference(7))
	if len(list) != 2100 || len(slices.Compact(list)) != 2100 {
		t.Errorf("%d entries for 2100 edges", len(list))
	}
}

func TestEmptyRingOwnsNothing(t *testing.T) {
	for _, r := range []*ring.Ring{nil, mustRing(t, nil, 1)} {
		if r.Owner(1) != "" || slices.Collect(r.Preference(1)) != nil || r.Share("e1") != 0 || r.Has("e1") || r.Fingerprint() != 0 || len(r.Edges()) != 0 {
			t.Errorf("%v does not act as empty", r)
		}
	}
}

func TestNewNamesWhatIsWrong(t *testing.T) {
	for want, edges := range map[string][]ring.Edge{
		"no name":         {{"", 1}},
		`named "a"`:       {{"a", 1}, {"b", 1}, {"a", 2}},
		"weight 0":        {{"a", 0}},
		"weight NaN":      {{"a", math.NaN()}},
		"smaller weights": {{"a", math.Inf(1)}},
	} {
		if _, err := ring.New(edges, ring.DefaultPoints); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("New(%v) = %v, want an error with %q", edges, err, want)
		}
	}
}

func TestLookupAllocatesNothing(t *testing.T) {
	r, site := mustRing(t, equalEdges(10), 160), mustSite(t, "shop", []string{"utm_*"}, "")
	long := "/" + strings.Repeat("x", 500)
	allocations := testing.AllocsPerRun(100, func() {
		for _, sent := range [...]string{"/img/a%2F.png?v=2", "/a?v=1&utm_source=x", long} {
			slot := site.Slot(site.Target(sent))
			listed := 0
			for name := range r.Preference(slot) {
				listed++
				if listed == 1 && name != r.Owner(slot) {
					t.Error("the owner is not first")
				}
			}
		}
		ring.SplitLabel("94bf--shop")
	})
	if allocations != 0 {
		t.Errorf("%v allocations, want 0", allocations)
	}
}

func equalEdges(n int) []ring.Edge {
	edges := make([]ring.Edge, n)
	for i := range edges {
		edges[i] = ring.Edge{Name: fmt.Sprint("e", i+1), Weight: 1}
	}
	return edges
}

func BenchmarkNew(b *testing.B) {
	for _, n := range []int{10, 100, 1000} {
		b.Run(fmt.Sprint(n, " edges"), func(b *testing.B) {
			for b.Loop() {
				mustRing(b, equalEdges(n), ring.DefaultPoints)
			}
		})
	}
}

func BenchmarkLookup(b *testing.B) {
	r, site := mustRing(b, equalEdges(10), ring.DefaultPoints), mustSite(b, "shop", nil, "")
	for b.Loop() {
		r.Owner(site.Slot(site.Target("/static/img/product-1234.png?v=2")))
	}
}
