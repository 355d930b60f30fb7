package warm

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ringcdn/ringcdn/internal/api"
)

const (
	// maxRechecked bounds the URLs that are looked for afterwards, since each costs a call to every edge.
	maxRechecked = 500

	// recheckTime ends the search if a silent edge slows it.
	recheckTime = 30 * time.Second
)

// sample keeps URLs that are evenly spread over a run, the first among them: a cache evicts the oldest.
type sample struct {
	urls     []string
	offered  int
	halvings int // one URL in 1<<halvings is kept
}

func (s *sample) offer(url string) {
	if s.offered%(1<<s.halvings) == 0 && len(s.urls) == maxRechecked {
		for i := range maxRechecked / 2 {
			s.urls[i] = s.urls[2*i]
		}
		s.urls = s.urls[:maxRechecked/2]
		s.halvings++
	}
	if s.offered%(1<<s.halvings) == 0 {
		s.urls = append(s.urls, url)
	}
	s.offered++
}

// Recheck looks for a sample of what [Run.All] stored, since later URLs may have pushed out
// earlier ones. It returns how many it could check, and how many of those some region lacks.
func (r *Run) Recheck(ctx context.Context, locate func(context.Context, string) (api.Location, error)) (checked, lost int) {
	ctx, cancel := context.WithTimeout(ctx, recheckTime)
	defer cancel()
	var located, missing atomic.Int64
	var group errgroup.Group
	group.SetLimit(r.Parallel)
	for _, url := range r.stored.urls {
		group.Go(func() error {
			if l, err := locate(ctx, url); err == nil {
				located.Add(1)
				if isLost(l) {
					missing.Add(1)
				}
			}
			return nil
		})
	}
	_ = group.Wait() // none returns an error
	return int(located.Load()), int(missing.Load())
}

// isLost reports whether some region has edges, and none that may hold a whole copy.
func isLost(l api.Location) bool {
	mayHold := func(edge string) bool {
		return slices.Contains(l.Silent, edge) || slices.Contains(l.CachedOn, edge) && l.Held[edge].Bytes >= l.Held[edge].Size
	}
	lacks := func(region api.RegionLocation) bool {
		return len(region.Preference) > 0 && !slices.ContainsFunc(region.Preference, mayHold)
	}
	return lacks(api.RegionLocation{Preference: l.Preference}) || slices.ContainsFunc(l.Regions, lacks)
}
