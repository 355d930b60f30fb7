package history

import (
	"slices"
	"strings"
	"time"

	"github.com/ringcdn/ringcdn/internal/api"
)

const (
	// sameEvent is how far apart two members may note one event.
	sameEvent = 2 * time.Minute

	// sameRollout is how far apart members may take on one config, for it to be one event.
	sameRollout = 10 * time.Minute
)

// Merge turns all members' notes into at most limit, one for each event, oldest first.
func Merge(notes []Note, limit int) []Note {
	sortByTime(notes)
	return trim(foldRollouts(distinct(withoutFalseDeaths(notes))), limit)
}

// withoutFalseDeaths drops the deaths of members that have said that they stopped.
func withoutFalseDeaths(notes []Note) []Note {
	ended := map[string]time.Time{}
	for _, n := range notes {
		if n.Kind == api.MemberStopped || n.Kind == api.DrainEnded {
			ended[n.Key] = n.Time
		}
	}
	return slices.DeleteFunc(notes, func(n Note) bool { return n.Kind == api.MemberDied && n.Time.Sub(ended[n.Key]).Abs() <= sameEvent })
}

// distinct keeps the first note of each event. A note is of the same event as
// the last with its key, unless that is long ago or its member noted that too.
func distinct(notes []Note) (events []Note) {
	type identity struct {
		kind         api.EventKind
		key, members string
	}
	type sighting struct {
		first time.Time
		by    map[string]time.Time
	}
	last := map[identity]sighting{}
	for _, n := range notes {
		id := identity{kind: n.Kind, key: n.Key}
		if n.Kind == api.ConfigChanged {
			id.members = strings.Join(n.Members, " ")
		}
		s, seen := last[id]
		noted, again := s.by[n.By]
		switch {
		case again && noted.Equal(n.Time): // a copy
		case seen && !again && n.Time.Sub(s.first) <= sameEvent:
			s.by[n.By] = n.Time
		default:
			last[id] = sighting{n.Time, map[string]time.Time{n.By: n.Time}}
			events = append(events, n)
		}
	}
	return events
}

// foldRollouts makes one event of members that took on one config in turn.
func foldRollouts(notes []Note) (events []Note) {
	last := map[string]int{} // by config
	for _, n := range notes {
		if n.Kind == api.ConfigChanged && len(n.Members) == 1 {
			i, seen := last[n.Key]
			if seen && n.Time.Sub(events[i].Time) <= sameRollout && !slices.Contains(events[i].Members, n.Members[0]) {
				events[i].Members = slices.Sorted(slices.Values(slices.Concat(events[i].Members, n.Members)))
				continue
			}
			last[n.Key] = len(events)
		}
		events = append(events, n)
	}
	return events
}
