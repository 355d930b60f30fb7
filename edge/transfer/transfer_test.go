package transfer_test

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/edge/store"
	"github.com/ringcdn/ringcdn/edge/transfer"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

func TestReadersOfAMissingRangeShareOneFetch(t *testing.T) {
	withFile(t, 4*block, 32<<20, func(t *testing.T, f *file) {
		f.gate = make(chan struct{})
		span := policy.Span{From: block + 5, To: 3*block - 5}
		readers := []*message.Response{f.reader(t, nil, span), f.reader(t, nil, span), f.reader(t, nil, span)}
		close(f.gate)
		for _, r := range readers {
			f.expect(t, r, span)
		}
		if fetches, sent := f.fetches.Load(), f.sent.Load(); fetches != 1 || sent != 2*block {
			t.Errorf("%d fetches of %d bytes, want one of two blocks", fetches, sent)
		}
	})
}

func TestEntryIsStoredBeforeItsReaderSeesTheEnd(t *testing.T) {
	withFile(t, 100_000, 32<<20, func(t *testing.T, f *file) {
		d := f.fill()
		defer d.Detach()
		r := f.reader(t, d, f.whole())
		defer r.Discard()
		for read := 0; read < len(f.bytes); {
			read += testkit.Value(r.Body.Next(t.Context())).Size
		}
		if f.stored.Load() == nil {
			t.Error("the last byte came before the entry was stored")
		}
	})
}

func TestBodyTooLargeToHoldKeepsPaceWithItsReaderAndEndsWithIt(t *testing.T) {
	withFile(t, 40*block, 8<<20, func(t *testing.T, f *file) {
		d := f.fill()
		r := f.reader(t, d, f.whole())
		d.Detach()
		time.Sleep(time.Hour)
		r.Discard()
		synctest.Wait()
		if sent, open := f.sent.Load(), f.open.Load(); sent > 3*block || open != 0 {
			t.Errorf("upstream sent %d bytes, and has %d bodies open", sent, open)
		}
		if d.Attach() {
			t.Error("a reader attached to a download that had been given up")
		}
	})
}

func TestReaderLeftBehindFetchesWhatWasEvicted(t *testing.T) {
	withFile(t, 24*block, 8<<20, func(t *testing.T, f *file) {
		d := f.fill()
		fast, slow := f.reader(t, d, f.whole()), f.reader(t, d, f.whole())
		d.Detach()
		f.expect(t, fast, f.whole())
		f.expect(t, slow, f.whole())
	})
}

func TestCutBodyGoesOnByRangeUnlessItHasChanged(t *testing.T) {
	for _, changed := range []bool{false, true} {
		withFile(t, 3*block, 32<<20, func(t *testing.T, f *file) {
			f.cutAt.Store(block + block/2)
			f.changed.Store(changed)
			d := f.fill()
			defer d.Detach()
			f.store.Put(f.entry)
			r := f.reader(t, d, f.whole())
			if !changed {
				f.expect(t, r, f.whole())
			} else if err := r.Copy(t.Context(), io.Discard); !errors.Is(err, transfer.ErrChanged) {
				t.Errorf("the body ended with %v", err)
			}
		})
	}
}

func TestRangeWaitsFiveSecondsForAnUnknownSize(t *testing.T) {
	withFile(t, 2*block, 32<<20, func(t *testing.T, f *file) {
		f.entry.Size, f.gate = -1, make(chan struct{})
		d, began := f.fill(), time.Now()
		defer d.Detach()
		if size := d.AwaitSize(t.Context()); size != -1 || time.Since(began) != 5*time.Second {
			t.Errorf("size %d after %v", size, time.Since(began))
		}
		close(f.gate)
		if size := d.AwaitSize(t.Context()); size != 2*block || f.stored.Load().Size != size {
			t.Errorf("size %d, stored as %+v", size, f.stored.Load())
		}
	})
}

func TestASampleGivesItsClientEveryByte(t *testing.T) {
	for _, size := range []int64{0, 100, block, 2*block + 1} {
		withFile(t, size, 32<<20, func(t *testing.T, f *file) {
			var resp message.Response
			f.respond(http.StatusOK, f.whole(), &resp)
			sample := f.manager.Sample(&f.share, &resp)
			go func() {
				defer sample.Close()
				sample.Fill(t.Context())
				if start, whole, err := sample.Start(); err != nil || whole != (size <= block) || !bytes.Equal(start, f.bytes[:min(size, block)]) {
					t.Errorf("of %d bytes it has %d, whole %v, %v", size, len(start), whole, err)
				}
			}()
			f.expect(t, &resp, f.whole())
			synctest.Wait()
		})
	}
}

func TestDownloadStops32MiBPastItsLastReader(t *testing.T) {
	withFile(t, 60*block, 512<<20, func(t *testing.T, f *file) {
		f.fill().Detach()
		synctest.Wait()
		if sent, open := f.sent.Load(), f.open.Load(); sent < 32*block || sent > 33*block || open != 0 {
			t.Errorf("upstream sent %d bytes, and has %d bodies open", sent, open)
		}
	})
}

func TestUnattendedDownloadsAreFewAndMustMove(t *testing.T) {
	withFile(t, 2*block, 64<<20, func(t *testing.T, f *file) {
		f.gate = make(chan struct{})
		kept := f.fill()
		kept.Detach()
		for range 3 {
			f.fill().Detach()
		}
		time.Sleep(time.Second)
		if open := f.open.Load(); open != 2 || !kept.Trickles() {
			t.Errorf("%d downloads go on, want 2 that newcomers pass over", open)
		}
		time.Sleep(10 * time.Second)
		if open := f.open.Load(); open != 0 || !f.share.BeginUnattended() {
			t.Errorf("%d silent downloads go on, or keep their places", open)
		}
	})
}

// exhaust starts downloads of a size for a share until there is no memory for more.
func (f *file) exhaust(size int64, share *transfer.Share) (started []*transfer.Download) {
	other := &file{store: f.store, manager: f.manager, bytes: make([]byte, size), gate: make(chan struct{})}
	for {
		resp := message.Response{Status: http.StatusOK, Length: size, Body: &body{other, other.whole()}}
		d := f.manager.Start(sharing{other, share}, &store.Entry{Status: http.StatusOK, Size: size, BodyID: store.NewBodyID()}, other, false, &resp)
		if d == nil {
			return started
		}
		started = append(started, d)
	}
}

type sharing struct {
	*file
	share *transfer.Share
}

func (s sharing) Share() *transfer.Share { return s.share }

func TestMemoryForFillsIsDividedAndComesBack(t *testing.T) {
	withFile(t, 0, 144<<20, func(t *testing.T, f *file) {
		var sick, healthy transfer.Share
		for range 2 {
			films, pages, others := f.exhaust(9*block, &sick), f.exhaust(block, &sick), f.exhaust(9*block, &healthy)
			if len(films) != 12 || len(pages) != 8 || len(others) != 1 {
				t.Errorf("of 36 MiB, one site got %d films and %d pages, and another %d films", len(films), len(pages), len(others))
			}
			for _, d := range slices.Concat(films, pages, others) {
				d.Detach()
			}
			synctest.Wait()
		}
	})
}

func TestBodyOfUnknownLengthIsRelayedWhenMemoryRunsOut(t *testing.T) {
	withFile(t, 3*block, 32<<20, func(t *testing.T, f *file) {
		f.exhaust(9*block, &f.share)
		f.entry.Size = -1
		d := f.fill()
		r := f.reader(t, d, policy.Span{To: policy.Unbounded})
		d.Detach()
		f.expect(t, r, f.whole())
		if f.stored.Load() != nil || f.fetches.Load() != 1 {
			t.Errorf("%d fetches, and stored as %+v", f.fetches.Load(), f.stored.Load())
		}
	})
}

func TestReadersCopyWhatTheyMayNotKeep(t *testing.T) {
	withFile(t, 20*block, 24<<20, func(t *testing.T, f *file) {
		f.expect(t, f.reader(t, nil, f.whole()), f.whole())
		readers, kept := map[*message.Response]policy.Span{}, 0
		for from := int64(0); from < f.entry.Size; from += block {
			r := f.reader(t, nil, policy.Span{From: from, To: f.entry.Size})
			first := testkit.Value(r.Body.Next(t.Context()))
			readers[r], kept = policy.Span{From: from + int64(first.Size), To: f.entry.Size}, kept+first.Size
		}
		if kept > 5*block {
			t.Errorf("stalled readers hold %d bytes", kept)
		}
		for r, rest := range readers {
			f.expect(t, r, rest)
		}
	})
}

func TestDownloadGivesBackMemoryAndThenItsConnectionToAStalledReader(t *testing.T) {
	withFile(t, 40*block, 32<<20, func(t *testing.T, f *file) {
		d := f.fill()
		r := f.reader(t, d, f.whole())
		d.Detach()
		time.Sleep(2 * time.Second)
		others := f.exhaust(9*block, &f.share)
		if len(others) != 2 || f.open.Load() != 1 {
			t.Errorf("%d more downloads fit, want as many as with none; %d bodies are open", len(others), f.open.Load())
		}
		time.Sleep(15 * time.Second)
		if f.open.Load() != 0 {
			t.Error("the connection is still held")
		}
		f.expect(t, r, f.whole())
	})
}
