package edge

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ringcdn/ringcdn/edge/purge"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/ring"
)

const (
	// tellTimeout is how long a write waits for an edge to drop its copy, and
	// tellTime how long until every live edge has done so, or has a purge for it.
	tellTimeout = time.Second
	tellTime    = 2 * tellTimeout

	// distrustTime is how long after an invalidation an object is fetched only
	// from the origin. A previous holder or the shield may not have heard of it.
	distrustTime = warmTime
)

// invalidateAll invalidates what a successful unsafe request has changed: its
// target, and the URLs of its site that the response names (RFC 9111 §4.4).
// Where names have pages of their own, only those of r's name are affected.
func (e *Edge) invalidateAll(r *request, fields message.Lines) {
	e.invalidateIn(r.sites, r.site, r, r.place.Target, fields)
	// A reload while the origin worked may have given the URL another site or other keys.
	if now := e.sites.Load(); now != r.sites {
		if s := now.of(now.Find(r.clientHost())); s != nil {
			e.invalidateIn(now, s, r, s.Place(r.clientHost(), r.Target).Target, fields)
		}
	}
}

// invalidateIn is invalidateAll for one site of one config, which places r at written.
func (e *Edge) invalidateIn(t *sites, s *servedSite, r *request, written string, fields message.Lines) {
	targets := []string{written}
	for _, name := range [...]string{"Location", "Content-Location"} {
		if !fields.Has(name) {
			continue
		}
		if target, ok := s.Follow(r.Target, fields.Get(name)); ok {
			targets = append(targets, target)
		}
	}
	for _, target := range targets {
		targets = s.AppendTwins(targets, target)
	}
	slices.Sort(targets)
	targets = slices.Compact(targets)
	// The view is read afresh, since edges may have come or gone while the origin worked.
	view := e.view.Load()
	e.atOnce(len(targets), func(i int) {
		named := &request{
			Request: &message.Request{Scheme: r.Scheme, Host: r.clientHost(), Target: targets[i], Proto: r.Proto, Client: r.Client},
			sites:   t, view: view, site: s, place: s.Place(r.clientHost(), targets[i]),
		}
		e.invalidateHere(named)
		if e.cluster != nil {
			e.invalidateElsewhere(named)
		}
	})
}

// atOnce calls work with each number below n, in parallel, and waits for them all.
// The first call is in the caller's goroutine, whose stack has grown already.
func (e *Edge) atOnce(n int, work func(i int)) {
	var others sync.WaitGroup
	defer others.Wait()
	for i := 1; i < n; i++ {
		e.inParallel(&others, func() { work(i) })
	}
	if n > 0 {
		e.tasks.Guard(func() { work(0) })
	}
}

func (e *Edge) invalidateHere(r *request) {
	e.noteWrite(r)
	lasts := true
	for _, key := range r.place.Keys() {
		lasts = e.store.Delete(key) && lasts
	}
	if !lasts && e.cluster != nil {
		// The disk has missed the write, as an absent edge does. Other members keep
		// the purge, and this edge's next run catches up before it uses its disk.
		ctx, cancel := context.WithTimeout(e.tasks.Context(), tellTimeout/2)
		defer cancel()
		e.missed.Note(ctx, r.site.Name, strings.Clone(ring.Spelling(r.place.Target)), []string{e.name})
	}
}

// invalidateElsewhere tells the other edges that may hold r's object, all at
// once. For those that it cannot tell, it leaves a purge to catch up with.
func (e *Edge) invalidateElsewhere(r *request) {
	spelling := ring.Spelling(r.place.Target)
	if _, joined := r.view.States[e.name]; !joined {
		// This edge is starting, and does not know the others yet.
		e.recordMissed([]purge.Rule{{Site: r.site.Name, Kind: purge.URL, Value: strings.Clone(spelling)}}, nil)
		return
	}
	holders := slices.DeleteFunc(r.view.holdersOf(r.place.Slot), func(name string) bool { return name == e.name })
	if len(holders) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(e.tasks.Context(), tellTimeout)
	defer cancel()
	told := make([]bool, len(holders))
	e.atOnce(len(holders), func(i int) {
		if r.view.States[holders[i]] == Down {
			return
		}
		var resp message.Response
		// While a change spreads, the peer may have the name in its key though this edge has not.
		told[i] = e.ask(ctx, r, holders[i], hop{kind: invalidate, host: r.Host}, r.toPeer(methodPeer, nil), &resp)
		resp.Discard()
	})

	var missing []string
	for i, name := range holders {
		if !told[i] {
			missing = append(missing, name)
		}
	}
	if missing != nil {
		e.missed.Note(e.tasks.Context(), r.site.Name, strings.Clone(spelling), missing)
	}
}

func (e *Edge) recordMissed(rules []purge.Rule, silent []string) {
	for _, rule := range rules {
		if rule.Kind == purge.Edge {
			e.log.Warn("an edge has missed too many writes to list, and will drop the site's objects", "edge", rule.Value, "site", rule.Site)
		}
	}
	if err := e.cluster.Record(e.tasks.Context(), rules, silent); err != nil && e.tasks.Context().Err() == nil {
		e.complaints.Error("missed write "+rules[0].Site, "an edge that missed a write may serve the old copy; purge the site", "site", rules[0].Site, "error", err)
	}
}
