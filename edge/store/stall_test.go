package store

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/internal/testkit"
)

// stallReads has the page cache hold nothing, and the device answer no request
// until resume is called. begun counts the reads that reach the device.
func stallReads(t *testing.T, s *Store) (begun *atomic.Int64, resume func()) {
	begun, gate, r := new(atomic.Int64), make(chan struct{}), s.disk.reads
	r.patience = 200 * time.Millisecond
	r.cached = func(*segment, []byte, int64) bool { return false }
	r.device = func(seg *segment, buf []byte, offset int64) error {
		begun.Add(1)
		<-gate
		return seg.read(buf, offset)
	}
	resume = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(resume)
	return begun, resume
}

func TestStalledDiskCostsOnlyHits(t *testing.T) {
	t.Parallel()
	o, log := diskOptions(t, 8*mib, 64*mib)
	s := open(t, o)
	large := put(s, "/large", 2*BlockSize)
	putMixed(t, s, 50)
	emptyMemory(s)
	begun, resume := stallReads(t, s)

	var crowd sync.WaitGroup
	for i := range 2000 {
		crowd.Go(func() {
			if s.Load(fmt.Sprint("/", i%50), anyEntry) != nil || s.Block(large, 1) != nil {
				t.Error("a stalled disk supplied something")
			}
		})
	}
	crowd.Wait()
	testkit.Await(t, "a read to reach the device", func() bool { return begun.Load() > 0 })
	if got := begun.Load(); got > maxReads {
		t.Errorf("reads under way = %d, want at most %d", got, maxReads)
	}

	s.disk.reads.patience = time.Hour // the stall is known, so nobody may wait
	if s.Load("/1", anyEntry) != nil || len(s.Peek("/1")) > 0 || s.Block(large, 0) != nil || s.FirstMissing(large, 0, 1) != 0 {
		t.Error("a stalled disk offers something")
	}
	put(s, "/new", 50*kib)
	if !holds(t, s, "/new", 50*kib) {
		t.Error("memory stores nothing during a stall")
	}
	s.Delete("/2") // while reads of it are under way

	resume()
	testkit.Await(t, "the tier to recover", func() bool { return !s.disk.reads.stalled() })
	if got := countMixed(t, s, 50); got != 49 || holds(t, s, "/2", mixedSize(2)) || !holds(t, s, "/large", 2*BlockSize) {
		t.Errorf("objects afterwards = %d, want the large one and 49, without /2", got)
	}
	if got := s.Stats(); got.DiskErrors != 0 || got.DiskSlow < 4000 {
		t.Errorf("Stats = %+v, want slow reads and no errors", got)
	}
	testkit.Await(t, "the stall to be logged", func() bool { return strings.Contains(log.String(), string(stalled)) })
	saidOnce(t, log, stalled)
}

func TestWritesDoNotEachWaitForAStalledWriter(t *testing.T) {
	t.Parallel()
	r := newRound()
	r.awaitBriefly()
	done := make(chan struct{})
	go func() {
		defer close(done)
		for range 1000 { // minutes, if each waited
			r.awaitBriefly()
		}
	}()
	testkit.Receive(t, done, "removals to stop waiting")
}

// gatedWriter holds up every write until it is closed.
type gatedWriter chan struct{}

func (g gatedWriter) Write(p []byte) (int, error) {
	<-g
	return len(p), nil
}

func TestDeleteSaysWhatAStalledWriterLeavesInTheFiles(t *testing.T) {
	t.Parallel()
	o, _ := diskOptions(t, 8*mib, 64*mib)
	gate := make(gatedWriter)
	o.Log = slog.New(slog.NewTextHandler(gate, nil))
	s := open(t, o)
	resume := sync.OnceFunc(func() { close(gate) })
	defer resume()
	put(s, "/a", 10)
	removed := put(s, "/removed", 10)
	settle(t, s)
	testkit.Must(t, s.disk.index.segments[0].index.Close()) // the writer will stall as it logs its failure

	s.Delete("/a")
	testkit.Await(t, "the writer to stall", func() bool { return s.Stats().DiskErrors > 0 })
	s.Remove(removed)
	put(s, "/queued", 10)
	for key, want := range map[string]bool{"/a": false, "/removed": false, "/queued": true, "/absent": true} {
		if got := s.Delete(key); got != want {
			t.Errorf("Delete(%q) = %t, want %t", key, got, want)
		}
	}
	if !s.Behind() {
		t.Error("the store is not behind")
	}
	resume()
	testkit.Await(t, "the writer to catch up", func() bool { return !s.Behind() && s.Delete("/a") && s.Delete("/removed") })
}

// cancelStalled starts a walk over 50 objects on a stalled disk, and cancels it once
// it reads. It returns the store, whose disk works again, when the walk has ended.
func cancelStalled(t *testing.T, walk func(context.Context, *Store)) *Store {
	o, _ := diskOptions(t, 8*mib, 64*mib)
	s := open(t, o)
	putMixed(t, s, 50)
	emptyMemory(s)
	begun, resume := stallReads(t, s)
	defer resume()
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		walk(ctx, s)
	}()
	testkit.Await(t, "the walk to read", func() bool { return begun.Load() > 0 })
	cancel()
	testkit.Receive(t, ended, "the walk to end")
	return s
}

func TestSweepOfAStalledDiskEndsWithItsContext(t *testing.T) {
	t.Parallel()
	var err error
	s := cancelStalled(t, func(ctx context.Context, s *Store) { err = s.Sweep(ctx, anyEntry) })
	if !errors.Is(err, context.Canceled) {
		t.Errorf("Sweep = %v, want it cancelled", err)
	}
	if got := s.Stats(); got.DiskErrors != 0 || got.DiskObjects != 50 {
		t.Errorf("Stats = %+v, want 50 objects and no errors", got)
	}
}

func TestHottestOfAStalledDiskEndsWithItsContext(t *testing.T) {
	t.Parallel()
	cancelStalled(t, func(ctx context.Context, s *Store) { _ = slices.Collect(s.Hottest(ctx)) })
}
