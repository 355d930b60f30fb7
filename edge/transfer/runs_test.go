package transfer_test

import (
	"math/rand/v2"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/edge/store"
	"github.com/ringcdn/ringcdn/edge/transfer"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

// viewer notes ranges of one block each, and reads none: all that is fetched is fetched ahead.
func (f *file) viewer(runs *transfer.Runs, n byte) func(blocks ...int64) {
	up := func() transfer.Upstream { return f }
	return func(blocks ...int64) {
		for _, i := range blocks {
			runs.Note(netip.AddrFrom4([4]byte{192, 0, 2, n}), f.entry, policy.Span{From: i * block, To: (i + 1) * block}, up)
			time.Sleep(100 * time.Millisecond)
		}
	}
}

func TestOnlyOneClientsRangesInOrderAreReadAhead(t *testing.T) {
	for name, c := range map[string]struct {
		blocks []int64
		ahead  int64
	}{
		"two from the start":         {[]int64{0, 1}, 4},
		"two after a seek":           {[]int64{0, 5, 6}, 0},
		"three after a seek":         {[]int64{0, 5, 6, 7}, 6},
		"backwards":                  {[]int64{3, 2, 1, 0}, 0},
		"the same again":             {[]int64{0, 0, 0, 1, 9, 9, 9}, 4},
		"two places that take turns": {[]int64{2, 20, 3, 21, 4, 22, 5, 23, 6}, 10},
		"up to the end":              {[]int64{27, 28, 29}, 2},
	} {
		withFile(t, 32*block, 512*block, func(t *testing.T, f *file) {
			f.viewer(transfer.NewRuns(f.manager), 1)(c.blocks...)
			if got := f.sent.Load(); got != c.ahead*block {
				t.Errorf("%s: fetched %d bytes ahead, want %d blocks", name, got, c.ahead)
			}
		})
	}
	withFile(t, 32*block, 512*block, func(t *testing.T, f *file) {
		runs := transfer.NewRuns(f.manager)
		for i := range 8 {
			f.viewer(runs, byte(i))(int64(i))
		}
		if f.fetches.Load() != 0 {
			t.Error("eight clients' single ranges were taken for one client's run")
		}
	})
}

func TestSeekersAreHardlyEverTakenForPlayers(t *testing.T) {
	withFile(t, 1, 512*block, func(t *testing.T, f *file) {
		const blocks, seekers = 200, 250
		f.entry.Size = blocks * block
		f.changed.Store(true) // so that no body is needed
		runs, random, taken := transfer.NewRuns(f.manager), rand.New(rand.NewPCG(1, 2)), 0
		for n := range seekers {
			for range 20 {
				from := random.Int64N(blocks) * block
				runs.Note(netip.AddrFrom4([4]byte{3: byte(n)}), f.entry, policy.Span{From: from, To: from + block}, func() transfer.Upstream {
					taken++
					return f
				})
			}
		}
		if taken > 1 {
			t.Errorf("%d prefetches for %d seeks", taken, 20*seekers)
		}
	})
}

func TestReadingAheadKeepsWithinTheSitesShare(t *testing.T) {
	for name, c := range map[string]struct{ memory, unattended, want int64 }{
		"half of the unattended fetches": {1024 * block, 6, 3},
		"half of the memory for fills":   {32 * block, 64, 3}, // of 1, 1 and 2 MiB
	} {
		withFile(t, 64*block, c.memory, func(t *testing.T, f *file) {
			f.share.SetMaxUnattended(int(c.unattended))
			f.gate = make(chan struct{})
			runs := transfer.NewRuns(f.manager)
			for i := range int64(6) {
				f.viewer(runs, byte(i))(10*i, 10*i+1, 10*i+2)
			}
			if got := f.fetches.Load(); got != c.want || f.share.TakeRefusedUnattended() {
				t.Errorf("%s: %d fetches under way, want %d and no trouble", name, got, c.want)
			}
			time.Sleep(time.Minute)
			if open := f.open.Load(); open != 0 || !f.share.BeginSpare() {
				t.Errorf("%s: %d stalled fetches were not given up", name, open)
			}
		})
	}
}

func TestOneViewerHasOnlyAFewFetchesUnderWay(t *testing.T) {
	withFile(t, 32*block, 512*block, func(t *testing.T, f *file) {
		f.share.SetMaxUnattended(64)
		f.gate = make(chan struct{})
		view := f.viewer(transfer.NewRuns(f.manager), 1)
		view(10, 11, 12, 13)
		if f.fetches.Load() != 5 {
			t.Errorf("%d fetches under way, want 5", f.fetches.Load())
		}
		close(f.gate)
		synctest.Wait()
		view(14)
		if f.fetches.Load() != 8 || f.sent.Load() != 11*block {
			t.Errorf("once they had ended: %d fetches of %d blocks, want three more, of two each", f.fetches.Load(), f.sent.Load()/block)
		}
	})
}

func TestAViewerWhoseBlocksAreEvictedUnreadHasFewerFetchedAhead(t *testing.T) {
	withFile(t, 24*block, 512*block, func(t *testing.T, f *file) {
		f.share.SetMaxUnattended(64)
		view := f.viewer(transfer.NewRuns(f.manager), 1)
		for i := range int64(24) {
			view(i)
			f.store.DropBlocks(f.entry, 24)
		}
		if wasted := f.sent.Load() / block; wasted > 12 {
			t.Errorf("%d of 24 blocks were fetched in vain", wasted)
		}
	})
}

func TestAFileLargerThanTheCacheIsReadAheadByAPartOfIt(t *testing.T) {
	withFile(t, 64*block, 48*block, func(t *testing.T, f *file) {
		f.viewer(transfer.NewRuns(f.manager), 1)(0, 1)
		if got := f.sent.Load(); got != 3*block {
			t.Errorf("fetched %d bytes ahead, want a sixteenth of the cache", got)
		}
	})
}

func TestFollowingAReaderOfAHeldBodyAllocatesNothing(t *testing.T) {
	withFile(t, 8*block, 512*block, func(t *testing.T, f *file) {
		f.fill().Detach()
		synctest.Wait()
		view := f.viewer(transfer.NewRuns(f.manager), 1)
		if allocs := testkit.Allocations(t, 10, func() { view(0, 1, 2, 3, 4, 5, 6, 7) }); allocs != 0 || f.fetches.Load() != 1 {
			t.Errorf("%v allocations and %d fetches", allocs, f.fetches.Load())
		}
	})
}

func TestAFilmThatIsReadAheadOnceDisplacesNothingThatWasHit(t *testing.T) {
	withFile(t, 20*block, 32*block, func(t *testing.T, f *file) {
		f.share.SetMaxUnattended(64)
		ask := func(f *file) { f.store.InMemory(f.entry.Key, func(*store.Entry) bool { return true }) }
		popular := &file{store: f.store, manager: f.manager, bytes: f.bytes[:16*block], entry: f.entry.Head()}
		popular.entry.Key, popular.entry.Size, popular.entry.BodyID = "popular", 16*block, store.NewBodyID()
		f.store.Put(popular.entry)
		for range 2 {
			popular.expect(t, popular.reader(t, nil, popular.whole()), popular.whole())
			ask(popular)
		}

		f.store.Put(f.entry)
		view := f.viewer(transfer.NewRuns(f.manager), 1)
		for i := range int64(20) {
			view(i)
			f.play(t, i)
			ask(f)
		}
		if !f.store.HoldsAll(popular.entry) {
			t.Error("the popular file lost blocks")
		}
	})
}
