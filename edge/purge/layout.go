package purge

import (
	"cmp"
	"maps"
	"slices"
)

// A change of origin gives a site's objects new keys, and leaves the old ones in
// the store. Writes then reach only the new keys, so the old objects must stay
// dead if the change is undone, even in a later run. The log therefore keeps, for
// this member alone, the stamp at which each part of a site last changed.

// maxRemoved bounds the removed prefixes and aliases that are remembered for one site.
// Past it, the oldest are forgotten, and the site loses the objects from before them.
const maxRemoved = 1000

// Layout is how a site's keys are divided. It is immutable once the log has it.
type Layout struct {
	Spaces   map[string]uint64 `json:"spaces"`             // those in use, and the stamp since which they are
	Prefixes map[string]uint64 `json:"prefixes,omitempty"` // of origins by path: 0, or the stamp at which it was removed
	Aliases  map[string]uint64 `json:"aliases,omitempty"`  // likewise, of the settings by which one target stands for another
}

// SetLayouts names every site's spaces, prefixes and aliases, with stamps of 0, before a
// config comes into force. The log takes the maps over.
func (l *Log) SetLayouts(next map[string]Layout) {
	if len(next) == 0 {
		return // an edge with no sites takes no writes
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	// With nothing to compare, what is stored counts as stored under this config.
	if l.Layouts != nil {
		for site, layout := range next {
			layout.follow(l.Layouts[site], l.stamp+1)
		}
	}
	if maps.EqualFunc(l.Layouts, next, Layout.equal) {
		return
	}
	l.stamp++
	l.Layouts, l.reshaped = next, true
	l.publish()
	l.SaveSoon()
}

// follow takes over the stamps of the layout before, and gives now to what differs.
func (y Layout) follow(before Layout, now uint64) {
	for space := range y.Spaces {
		since, known := before.Spaces[space]
		if !known {
			since = now
		}
		y.Spaces[space] = since
	}
	noteRemoved(y.Prefixes, before.Prefixes, now)
	noteRemoved(y.Aliases, before.Aliases, now)
	y.trim()
}

// trim brings y within maxRemoved. Every space then dates from the last removal
// that is forgotten, so no object that a removal ended can return.
func (y Layout) trim() {
	stamps := slices.AppendSeq(slices.Collect(maps.Values(y.Prefixes)), maps.Values(y.Aliases))
	removals := slices.DeleteFunc(stamps, func(stamp uint64) bool { return stamp == 0 })
	if len(removals) <= maxRemoved {
		return
	}
	slices.Sort(removals)
	last := removals[len(removals)-maxRemoved-1]
	forgotten := func(_ string, removed uint64) bool { return removed != 0 && removed <= last }
	maps.DeleteFunc(y.Prefixes, forgotten)
	maps.DeleteFunc(y.Aliases, forgotten)
	for space, since := range y.Spaces {
		y.Spaces[space] = max(since, last)
	}
}

func noteRemoved(present, before map[string]uint64, now uint64) {
	for name, removed := range before {
		if _, inUse := present[name]; !inUse {
			present[name] = cmp.Or(removed, now)
		}
	}
}

func (y Layout) equal(other Layout) bool {
	return maps.Equal(y.Spaces, other.Spaces) && maps.Equal(y.Prefixes, other.Prefixes) && maps.Equal(y.Aliases, other.Aliases)
}

// Layout returns a site's layout, which is empty for an unknown site.
func (l *Log) Layout(site string) Layout { return l.position.Load().layouts[site] }
