package purge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/ringcdn/ringcdn/internal/testkit"
)

func blogURL(spelling string) Rule { return Rule{Site: "blog", Kind: URL, Value: spelling} }

func wantBlogVerdict(t *testing.T, l *Log, spelling string, since uint64, want Verdict) {
	t.Helper()
	if got := l.Check("blog", spelling, nil, since); got != want {
		t.Errorf("the blog's %s is %v, want %v", spelling, got, want)
	}
}

func neverSweep(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }

func TestFloodThatOutrunsSweepsCostsOnlyItsOwnSite(t *testing.T) {
	dir := t.TempDir()
	l := open(t, Options{Dir: dir, Sweep: neverSweep})
	l.SetEdge("e1")
	old := l.Stamp()
	start(t, l, blogURL("/post"), url("/a"))
	flood(t, l, maxSize)
	testkit.Must(t, l.Save())
	for range 2 {
		wantVerdict(t, l, "/a", old, Hard)
		wantBlogVerdict(t, l, "/post", old, Hard)
		wantBlogVerdict(t, l, "/other", old, Keep)
		if l.bytes() > maxSize {
			t.Errorf("the log has %d bytes", l.bytes())
		}
		l = reopen(t, l, dir)
		l.SetEdge("e1")
		l.CaughtUp()
	}
}

func TestMemberThatMissedAFloodKeepsOtherSites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, away, further := open(t, Options{}), open(t, Options{}), open(t, Options{})
		start(t, a, blogURL("/post"))
		testkit.Must(t, catchUp(away, a))
		begun := a.Stamp()
		flood(t, a, trimSize)
		letTidy()
		if !a.Outdated("shop", begun) || a.Outdated("blog", begun) {
			t.Error("want the flooded site's fills outdated, and only those")
		}

		// The second is told of the blog's purge too, which the first still has.
		for _, c := range []struct {
			l, from *Log
			blog    Verdict
		}{{away, a, Keep}, {further, away, Hard}} {
			c.l.SetEdge(fmt.Sprint("e", c.blog))
			old := c.l.Stamp()
			c.l.Skip(c.from.Since(c.l.Seen()))
			testkit.Must(t, catchUp(c.l, c.from))
			wantVerdict(t, c.l, "/any", old, Hard)
			wantBlogVerdict(t, c.l, "/post", old, c.blog)
			if got := c.l.Check("wiki", "/", nil, old); got != Keep {
				t.Errorf("a site without purges is %v", got)
			}
		}
	})
}

func TestSitesOfRecordsDroppedBeforeARestartAreUnknown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		l := open(t, Options{Dir: dir})
		start(t, l, blogURL("/post"))
		flood(t, l, trimSize)
		letTidy()
		if got := l.Since(nil).LostSites; !slices.Equal(got, []string{"blog", "shop"}) {
			t.Errorf("LostSites = %q", got)
		}
		l = reopen(t, l, dir)
		flood(t, l, trimSize)
		letTidy()
		if u := l.Since(nil); len(u.Lost) == 0 || u.LostSites != nil {
			t.Errorf("after a restart, Lost = %v and LostSites = %q", u.Lost, u.LostSites)
		}
	})
}

func TestPeerNeedNotCatchUpWithAnotherSitesPurges(t *testing.T) {
	sender, peer := open(t, Options{}), open(t, Options{})
	start(t, peer, url("/own"))
	start(t, sender, blogURL("/post"))
	start(t, sender, url("/a"))
	testkit.Must(t, catchUp(peer, sender))
	for i := range 2 * coveredDigests {
		start(t, sender, url(fmt.Sprint("/", i)))
		start(t, peer, url(fmt.Sprint("/", i)))
	}
	if !peer.Covers(sender.VectorOf("blog")) || !peer.Covers(sender.VectorOf("wiki")) || peer.Covers(sender.VectorOf("shop")) {
		t.Error("want a catch-up for the flooded site, and only for that")
	}
	start(t, sender, blogURL("/post"))
	if peer.Covers(sender.VectorOf("blog")) {
		t.Error("the blog's new purge goes unnoticed")
	}
	testkit.Must(t, catchUp(peer, sender))
	sender.Skip(Update{Lost: Vector{"gone": 1}})
	if peer.Covers(sender.VectorOf("blog")) || peer.Covers(sender.VectorOf("wiki")) {
		t.Error("purges of unknown sites go unnoticed")
	}
}

func TestHitsTakeNoLockThatOtherSitesPurgesHold(t *testing.T) {
	l := open(t, Options{})
	old := l.Stamp()
	start(t, l, blogURL("/post"), url("/a"))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.sites["shop"].mu.Lock()
	defer l.sites["shop"].mu.Unlock()
	verdict := make(chan Verdict, 1)
	go func() { verdict <- l.Check("blog", "/post", nil, old) }()
	if got := testkit.Receive(t, verdict, "the check"); got != Hard {
		t.Errorf("verdict = %v, want hard", got)
	}
}

func TestStalledSaveHoldsUpOnlyAcknowledgements(t *testing.T) {
	dir := t.TempDir()
	l, other := open(t, Options{Dir: dir}), open(t, Options{})
	old := l.Stamp()
	l.file.mu.Lock() // as an fsync does
	start(t, other, url("/a"))
	testkit.Must(t, catchUp(l, other))
	wantVerdict(t, l, "/a", old, Hard)
	testkit.Must(t, catchUp(other, l))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := l.AwaitSave(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("AwaitSave during the stall = %v", err)
	}
	l.file.mu.Unlock()
	testkit.Must(t, l.AwaitSave(t.Context()))
	wantVerdict(t, reopen(t, l, dir), "/a", old, Hard)
}

func TestPurgeOfOneEdgeOutlastsItsName(t *testing.T) {
	dir := t.TempDir()
	l := open(t, Options{Dir: dir, Sweep: neverSweep})
	l.SetEdge("first")
	old := l.Stamp()
	l.Skip(Update{Lost: Vector{"x": 5}, LostSites: []string{"shop"}})
	for i := range 3 * recentNames {
		testkit.Must(t, l.Save())
		l = reopen(t, l, dir)
		l.SetEdge(fmt.Sprint("host", i))
		l.CaughtUp()
		wantVerdict(t, l, "/a", old, Hard)
	}
	if len(l.Names) > recentNames+2 {
		t.Errorf("the log keeps the names %q", l.Names)
	}

	// This one was made while the edge was away, under the name that it had.
	old = l.Stamp()
	testkit.Must(t, l.Save())
	l = reopen(t, l, dir)
	l.SetEdge("last")
	l.CaughtUp()
	wantVerdict(t, l, "/a", old, Keep)
	start(t, l, Rule{Site: "shop", Kind: Edge, Value: fmt.Sprint("host", 3*recentNames-1)})
	wantVerdict(t, l, "/a", old, Hard)
}
