// Package warm runs "ringcdn warm": it keeps the list of URLs, paces them, and
// adds those that playlists and sitemaps name.
//
// It fetches nothing itself. Listings are read here, in the command's process,
// so that none can cost an edge more than its bytes.
package warm

import (
	"context"
	"fmt"
	"hash/maphash"
	"strings"
	"time"

	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/listing"
	"github.com/ringcdn/ringcdn/internal/message"
)

const (
	// maxDepth is how many listings and redirects may lie between a URL and one that was given.
	maxDepth = 5

	// maxLoop is the longest loop of redirects that is looked for. Browsers follow no more.
	maxLoop = 20

	// maxText bounds the bytes of all URLs that listings add.
	maxText = 256 << 20
)

// Run is one command's work. Warm is called concurrently, and the other functions one at a time.
type Run struct {
	Warm   func(context.Context, api.WarmQuery) (api.Warmed, error)
	Header message.Header

	Follow    bool
	MaxListed int     // URLs that listings and redirects may add
	Rate      float64 // URLs begun in a second
	Parallel  int     // URLs under way

	// Done is told what came of each URL, and how many it added.
	Done func(url string, w api.Warmed, added int)

	// Progress is told how the run stands, every ProgressInterval.
	Progress         func(Tally)
	ProgressInterval time.Duration

	queue        []item
	seed         maphash.Seed
	seen         map[uint64]bool
	leadsTo      map[uint64]uint64 // the redirects so far, by hash as in seen
	listed, text int
	tally        Tally
	stored       sample
}

// Tally is how a run stands.
type Tally struct {
	Known, Done, Failed int // URLs
	Bytes               int64
}

type item struct {
	url, listedBy string
	depth         int
	read          bool // it may be a listing
	isListing     bool // it is said to be one
}

type outcome struct {
	item
	warmed api.Warmed
	err    error
}

// All warms the URLs and what they lead to. It ends early only if no member can be asked.
func (r *Run) All(ctx context.Context, urls []string) (Tally, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	r.seed, r.seen, r.leadsTo = maphash.MakeSeed(), map[uint64]bool{}, map[uint64]uint64{}
	for _, url := range urls {
		if !r.knows(url) {
			r.add(item{url: url, read: r.Follow})
		}
	}
	progress, pace := time.NewTicker(r.ProgressInterval), time.NewTimer(0)
	defer progress.Stop()
	outcomes, underWay := make(chan outcome, r.Parallel), 0
	for len(r.queue) > 0 || underWay > 0 {
		var turn <-chan time.Time
		if len(r.queue) > 0 && underWay < r.Parallel {
			turn = pace.C
		}
		select {
		case <-turn:
			pace.Reset(time.Duration(float64(time.Second) / r.Rate))
			next := r.queue[0]
			r.queue, underWay = r.queue[1:], underWay+1
			go func() {
				warmed, err := r.Warm(ctx, api.WarmQuery{URL: next.url, Header: r.Header, ListedBy: next.listedBy, Read: next.read})
				outcomes <- outcome{next, warmed, err}
			}()
		case got := <-outcomes:
			underWay--
			if got.err != nil {
				return r.tally, got.err
			}
			r.finish(got.item, got.warmed)
		case <-progress.C:
			r.Progress(r.tally)
		case <-ctx.Done():
			return r.tally, ctx.Err()
		}
	}
	return r.tally, nil
}

func (r *Run) knows(url string) bool { return r.seen[maphash.String(r.seed, url)] }

func (r *Run) add(it item) {
	r.seen[maphash.String(r.seed, it.url)] = true
	r.queue = append(r.queue, it)
	r.tally.Known++
}

func (r *Run) finish(it item, w api.Warmed) {
	known := r.tally.Known
	if err := r.follow(it, &w); err != nil {
		w.Failures = append(w.Failures, api.WarmFailure{Reason: "not-followed", Advice: strings.ReplaceAll(err.Error(), "\n", "; ")})
	}
	r.tally.Done++
	if len(w.Failures) > 0 {
		r.tally.Failed++
	} else {
		r.tally.Bytes += w.Bytes
		if w.LeadsTo == "" {
			r.stored.offer(w.URL)
		}
	}
	r.Done(it.url, w, r.tally.Known-known)
}

// follow queues what a URL leads to or lists.
func (r *Run) follow(it item, w *api.Warmed) error {
	switch {
	case w.LeadsTo != "":
		next, err := listing.Resolve(w.URL, w.LeadsTo)
		if err != nil {
			return err
		}
		if r.closesLoop(it.url, next) {
			return fmt.Errorf("it redirects to %s, which leads back to it", next)
		}
		return r.addListed(it, item{url: next, read: it.read, isListing: it.isListing})
	case w.Listing == nil && it.isListing && len(w.Failures) == 0:
		return listing.ErrUnknown
	case w.Listing == nil:
		return nil
	}
	links, err := listing.Read(w.URL, w.Listing)
	for _, link := range links {
		if err := r.addListed(it, item{url: link.URL, read: link.Listing, isListing: link.Listing}); err != nil {
			return err
		}
	}
	return err
}

// closesLoop notes a redirect, and reports whether those noted lead back to its start.
func (r *Run) closesLoop(from, to string) bool {
	start := maphash.String(r.seed, from)
	r.leadsTo[start] = maphash.String(r.seed, to)
	at, redirects := start, true
	for hops := 0; redirects && hops < maxLoop; hops++ {
		if at, redirects = r.leadsTo[at]; at == start {
			return true
		}
	}
	return false
}

func (r *Run) addListed(by, it item) error {
	it.listedBy, it.depth = by.url, by.depth+1
	switch {
	case r.knows(it.url):
		return nil
	case it.depth > maxDepth:
		return fmt.Errorf("it is %d playlists, sitemaps or redirects deep; name it yourself", by.depth)
	case r.listed >= r.MaxListed, r.text > maxText:
		return fmt.Errorf("%d URLs have been added by following; raise --max-listed, or warm fewer at a time", r.listed)
	}
	r.add(it)
	r.listed, r.text = r.listed+1, r.text+len(it.url)
	return nil
}
