package history

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/ringcdn/ringcdn/internal/api"
)

const (
	// maxEvents bounds the events that a member keeps, of all sorts together.
	maxEvents = 2000

	// maxText is where an event's text is cut, and maxMembers its list of members.
	maxText    = 300
	maxMembers = 8
)

// Note is an event as one member saw it. Its JSON is stored, and passes
// between members of different releases.
type Note struct {
	api.Event

	// Key is the same in all members' notes of one event. It may be used again
	// when the same thing happens again.
	Key string `json:"key"`

	By string `json:"by"` // the member that noted it
}

// bounded returns n with its texts cut to their limits.
func (n Note) bounded() Note {
	n.Time = n.Time.UTC()
	n.Kind, n.Site, n.By = api.EventKind(cut(string(n.Kind), 32)), cut(n.Site, maxName), cut(n.By, maxName)
	n.Text, n.Key = cut(n.Text, maxText), cut(n.Key, maxText)
	members := n.Members[:min(len(n.Members), maxMembers)]
	n.Members = nil
	for _, name := range members {
		n.Members = append(n.Members, cut(name, maxName))
	}
	return n
}

// cut returns a copy of text, since a purge's text may be part of a large request.
func cut(text string, size int) string {
	if len(text) > size {
		text = text[:size-len("…")] + "…"
	}
	return strings.Clone(strings.ToValidUTF8(text, "?"))
}

// sortOf groups the kinds of event that share their room.
func sortOf(kind api.EventKind) api.EventKind {
	switch kind {
	case api.Purged, api.ConfigChanged:
		return kind
	case api.Applied:
		return api.ConfigChanged
	case api.TroubleBegan, api.TroubleEnded:
		return api.TroubleBegan
	}
	return api.MemberJoined
}

// trim keeps limit notes, in their order, which is oldest first. The sorts of
// event take turns to keep their newest, and within a sort, so do the sites.
func trim(notes []Note, limit int) []Note {
	if len(notes) <= limit {
		return notes
	}
	type group struct {
		sort api.EventKind
		site string
	}
	order, turn := make([]int, len(notes)), make([]int, len(notes))
	for i := range order {
		order[i] = len(notes) - 1 - i
	}
	takeTurns := func(groupOf func(Note) group) {
		seen := map[group]int{}
		for _, i := range order {
			g := groupOf(notes[i])
			turn[i] = seen[g]
			seen[g]++
		}
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(turn[a], turn[b]) })
	}
	takeTurns(func(n Note) group { return group{sortOf(n.Kind), n.Site} })
	takeTurns(func(n Note) group { return group{sort: sortOf(n.Kind)} })
	slices.Sort(order[:limit])
	kept := make([]Note, limit)
	for at, i := range order[:limit] {
		kept[at] = notes[i]
	}
	return kept
}

// addNotes appends to a list that is trimmed whenever it is a quarter over maxEvents.
func addNotes(list []Note, notes ...Note) []Note {
	for _, n := range notes {
		if list = append(list, n.bounded()); len(list) >= maxEvents*5/4 {
			list = trim(list, maxEvents)
		}
	}
	return list
}

// Note records an event that this member has seen. It never waits for the disk.
func (h *History) Note(key string, e api.Event) {
	h.noting.Lock()
	defer h.noting.Unlock()
	h.fresh = addNotes(h.fresh, Note{Event: e, Key: key, By: h.opts.Member})
}

// NoteQuery asks a member for its notes.
type NoteQuery struct {
	Site     string    `json:"site,omitempty"`
	From     time.Time `json:"from"`
	Limit    int       `json:"limit"`
	Troubles bool      `json:"troubles,omitempty"` // and nothing else
}

// NotesFor returns the query for the notes behind some events.
func NotesFor(q api.EventsQuery, now time.Time) NoteQuery {
	since := min(cmp.Or(q.Since, api.HistoryLength), api.HistoryLength)
	return NoteQuery{Site: q.Site, From: now.Add(-since), Limit: min(max(cmp.Or(q.Limit, 100), 1), maxEvents)}
}

// Notes returns this member's notes, and its copies of others'.
func (h *History) Notes(q NoteQuery) []Note {
	h.mu.Lock()
	h.noting.Lock()
	notes := slices.Concat(h.notes, h.fresh)
	h.noting.Unlock()
	h.mu.Unlock()
	notes = slices.DeleteFunc(notes, func(n Note) bool {
		return n.Time.Before(q.From) || q.Site != "" && n.Site != "" && n.Site != q.Site || q.Troubles && sortOf(n.Kind) != api.TroubleBegan
	})
	sortByTime(notes)
	// Several notes can turn out to be one event.
	return trim(notes, 2*min(max(q.Limit, 0), maxEvents))
}

func sortByTime(notes []Note) {
	slices.SortStableFunc(notes, func(a, b Note) int { return a.Time.Compare(b.Time) })
}
