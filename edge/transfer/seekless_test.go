package transfer_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/edge/transfer"
)

// play reads one block as a range of its own, and waits for what that sets off.
func (f *file) play(t *testing.T, index int64) {
	t.Helper()
	span := policy.Span{From: index * block, To: (index + 1) * block}
	f.expect(t, f.reader(t, nil, span), span)
	synctest.Wait()
}

func TestRangesInOrderShareOneFetchThatCannotSeek(t *testing.T) {
	for _, gap := range []time.Duration{0, 80 * time.Millisecond, 4 * time.Second} {
		withFile(t, 64*block, 32*block, func(t *testing.T, f *file) {
			f.noRange = true
			for index := range int64(64) {
				f.play(t, index)
				time.Sleep(gap)
			}
			if fetches, sent := f.fetches.Load(), f.sent.Load(); fetches != 1 {
				t.Errorf("ranges %v apart cost %d fetches of %d MiB in all", gap, fetches, sent/block)
			}
		})
	}
}

func TestASlowReaderOfAWholeBodyNeedsOneFetchThatCannotSeek(t *testing.T) {
	withFile(t, 64*block, 32*block, func(t *testing.T, f *file) {
		f.noRange = true
		d := f.fill()
		r := f.reader(t, d, f.whole())
		defer r.Discard()
		d.Detach()
		for read := 0; read < len(f.bytes); time.Sleep(80 * time.Millisecond) {
			chunk, err := r.Body.Next(t.Context())
			if err != nil {
				t.Fatal(err)
			}
			read += chunk.Size
		}
		if fetches := f.fetches.Load(); fetches != 1 {
			t.Errorf("%d fetches", fetches)
		}
	})
}

func TestAFetchThatCannotSeekWaitsForARangeOnlyAWhileAndInASparePlace(t *testing.T) {
	withFile(t, 64*block, 32*block, func(t *testing.T, f *file) {
		f.noRange = true
		f.play(t, 0)
		time.Sleep(14 * time.Second)
		if f.open.Load() != 1 {
			t.Error("it did not wait")
		}
		time.Sleep(2 * time.Second)
		if f.open.Load() != 0 || !f.share.BeginSpare() {
			t.Error("it keeps its connection or its place")
		}
		f.play(t, 9)
		if f.open.Load() != 0 {
			t.Error("it waits, though the site has no place to spare")
		}
	})
}

func TestNothingIsFetchedAheadWhileRangesAreIgnored(t *testing.T) {
	withFile(t, 64*block, 512*block, func(t *testing.T, f *file) {
		f.share.SetMaxUnattended(64)
		for i, ignored := range []bool{true, false} {
			f.noRange = ignored
			f.play(t, 63*int64(i))
			time.Sleep(time.Minute)
			before := f.fetches.Load()
			f.viewer(transfer.NewRuns(f.manager), 1)(20, 21, 22)
			time.Sleep(time.Minute)
			if ahead := f.fetches.Load() - before; (ahead == 0) != ignored {
				t.Errorf("ranges ignored: %v; %d fetches ahead", ignored, ahead)
			}
		}
	})
}
