// Package simulate compares ways of hashing slots onto edges: how even the
// shares are, how much moves when an edge joins or leaves, and what a lookup
// costs. Every figure is over all 65,536 slots, so only the times vary from
// run to run.
package simulate

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/ringcdn/ringcdn/ring"
)

const (
	// MaxEdges keeps a run to a few seconds: rendezvous hashing visits every
	// edge for every slot.
	MaxEdges = 2000

	// timingSpan is the least time over which lookups are timed.
	timingSpan = 20 * time.Millisecond
)

// result is one row of the table. Shares run from 0 to 1.
type result struct {
	busiest, idlest float64 // an edge's share over the mean
	joining         float64 // the share of slots that change owner
	leaving         float64
	lookup          float64 // nanoseconds
}

// Run prints the comparison for a number of edges. points is how many each
// has on the ring, or 0 to try several counts.
func Run(w io.Writer, edges, points int) error {
	if edges < 2 || edges > MaxEdges {
		return fmt.Errorf("simulate %d edges: need 2 to %d", edges, MaxEdges)
	}
	names := make([]string, edges+1)
	for i := range names {
		names[i] = "e" + strconv.Itoa(i+1)
	}
	leaver := (edges - 1) / 2
	text := fmt.Appendf(nil, "method\tbusiest\tidlest\tmoved on join\tmoved on leave\tlookup\n")
	for _, m := range methods(points) {
		r, err := measure(m, names, leaver)
		if err != nil {
			return fmt.Errorf("simulate %s: %w", m.name, err)
		}
		text = fmt.Appendf(text, "%s\t%.3f\t%.3f\t%.1f%%\t%.1f%%\t%.1f ns\n",
			m.name, r.busiest, r.idlest, 100*r.joining, 100*r.leaving, r.lookup)
	}
	text = fmt.Appendf(text, "ideal\t1.000\t1.000\t%.1f%%\t%.1f%%\t-\n\n", 100/float64(edges+1), 100/float64(edges))
	text = fmt.Appendf(text, "%d edges, %d slots. Busiest and idlest are an edge's share over the mean.\n", edges, ring.Slots)
	text = fmt.Appendf(text, "%s joins; %s leaves. A cluster uses the ring with %d points.\n", names[edges], names[leaver], ring.DefaultPoints)

	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	if _, err := table.Write(text); err != nil {
		return err
	}
	return table.Flush()
}

// measure tries a method on all of names but the last, which joins.
func measure(m method, names []string, leaver int) (result, error) {
	present := names[:len(names)-1]
	var placements [3]placement
	for i, list := range [][]string{present, names, slices.Delete(slices.Clone(present), leaver, leaver+1)} {
		var err error
		if placements[i], err = m.place(list); err != nil {
			return result{}, err
		}
	}
	before := owners(placements[0])
	r := result{
		joining: moved(before, owners(placements[1])),
		leaving: moved(before, owners(placements[2])),
		lookup:  timeLookup(placements[0]),
	}
	r.busiest, r.idlest = balance(before, present)
	return r, nil
}

func owners(owner placement) []string {
	all := make([]string, ring.Slots)
	for slot := range all {
		all[slot] = owner(ring.Slot(slot))
	}
	return all
}

func moved(before, after []string) float64 {
	count := 0
	for slot := range before {
		if before[slot] != after[slot] {
			count++
		}
	}
	return float64(count) / ring.Slots
}

func balance(owners, names []string) (busiest, idlest float64) {
	owned := map[string]float64{}
	for _, name := range owners {
		owned[name] += float64(len(names)) / ring.Slots
	}
	idlest = owned[names[0]]
	for _, name := range names {
		busiest, idlest = max(busiest, owned[name]), min(idlest, owned[name])
	}
	return busiest, idlest
}

func timeLookup(owner placement) (nanoseconds float64) {
	const stride = 40503 // odd, so it visits every slot, in no order that a cache could predict
	start, lookups := time.Now(), 0
	for ; time.Since(start) < timingSpan; lookups += ring.Slots {
		for i := range ring.Slots {
			owner(ring.Slot(i) * stride)
		}
	}
	return float64(time.Since(start).Nanoseconds()) / float64(lookups)
}
