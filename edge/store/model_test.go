package store

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/ringcdn/ringcdn/internal/testkit"
)

// putVersion stores a version of a variant, whose body says which it is.
func putVersion(s *Store, key, variant string, stamp uint64) *Entry {
	body := versionBody(key, variant, stamp)
	e := newEntry(key, body)
	e.Variant, e.Stamp = variant, stamp
	return fill(s, e, body)
}

func versionBody(key, variant string, stamp uint64) []byte {
	return content(fmt.Sprint(key, variant, stamp), []int{0, 300, 9 * kib, 40 * kib}[stamp%4])
}

func checkBody(t *testing.T, s *Store, e *Entry) (whole bool) {
	body, whole := bodyOf(t, s, e)
	if whole && !bytes.Equal(body, versionBody(e.Key, e.Variant, e.Stamp)) {
		t.Errorf("%s at %d has wrong bytes", e.Key, e.Stamp)
	}
	return whole
}

// A store may forget when it is full, but never returns anything except the
// last version put. With room on disk it forgets nothing.
func TestStoreFollowsAModel(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		roomy := seed%2 == 0
		o, log := diskOptions(t, 256*kib, 3*mib)
		if roomy {
			o.Disk = 1 << 30
		}
		s, random := open(t, o), rand.New(rand.NewPCG(seed, 0))
		type name struct{ key, variant string }
		model, history := map[name]uint64{}, []*Entry{putVersion(s, "/", "", 0)}
		for stamp := uint64(1); stamp < 2500; stamp++ {
			n := name{fmt.Sprint("/", random.IntN(60)), fmt.Sprint(random.IntN(2))}
			switch op := random.IntN(200); {
			case op < 80:
				history, model[n] = append(history, putVersion(s, n.key, n.variant, stamp)), stamp
			case op < 95:
				old := history[max(len(history)-1-random.IntN(100), 0)]
				s.Remove(old)
				if model[name{old.Key, old.Variant}] == old.Stamp {
					delete(model, name{old.Key, old.Variant})
				}
			case op < 100:
				s.Delete(n.key)
				delete(model, name{n.key, "0"})
				delete(model, name{n.key, "1"})
			case op < 110:
				settle(t, s)
			case op == 110:
				s.Close()
				s = open(t, o)
			case op == 111 && stamp%4 == 0:
				testkit.Must(t, s.Sweep(context.Background(), func(e *Entry) bool { return e.Stamp%3 == 0 }))
				for n, version := range model {
					if version%3 == 0 {
						delete(model, n)
					}
				}
			default:
				e := s.Load(n.key, func(e *Entry) bool { return e.Variant == n.variant })
				if e != nil && e.Stamp != model[n] || !checkBody(t, s, e) && roomy && model[n] != 0 {
					t.Fatalf("seed %d, step %d: %v is %+v, want version %d", seed, stamp, n, e, model[n])
				}
			}
		}
		s.Close()
		if got := s.Stats(); got.Bytes != s.memory.index.Load() || s.memory.queued.Load() != 0 || s.memory.pinned.Load() != 0 || log.String() != "" {
			t.Errorf("seed %d: after Close, Stats = %+v; log = %q", seed, got, log)
		}
	}
}

// Each key has one writer, which publishes the oldest version that may be
// seen, while readers keep moving entries from disk to memory.
func TestRacesReviveNothing(t *testing.T) {
	t.Parallel()
	o, _ := diskOptions(t, 128*kib, 3*mib)
	s := open(t, o)
	var floors [8]atomic.Uint64
	var writers, readers sync.WaitGroup
	var done atomic.Bool
	for i := range floors {
		writers.Go(func() {
			key := fmt.Sprint("/", i)
			for stamp := uint64(1); stamp < 200; stamp++ {
				e := putVersion(s, key, "", stamp)
				floors[i].Store(stamp)
				settle(t, s)
				if stamp%3 == 0 {
					continue
				}
				switch {
				case stamp%50 == 1:
					if err := s.Sweep(context.Background(), func(e *Entry) bool { return e.Key == key }); err != nil {
						t.Error(err)
					}
				case stamp%3 == 1:
					s.Remove(e)
				default:
					s.Delete(key)
				}
				floors[i].Store(stamp + 1)
			}
		})
	}
	for range 2 {
		readers.Go(func() {
			for i := 0; !done.Load(); i = (i + 1) % len(floors) {
				floor := floors[i].Load()
				if e := s.Load(fmt.Sprint("/", i), anyEntry); e != nil {
					checkBody(t, s, e)
					if e.Stamp < floor {
						t.Errorf("%s: version %d was seen after %d", e.Key, e.Stamp, floor)
					}
				}
				emptyMemory(s)
				runtime.Gosched()
			}
		})
	}
	writers.Wait()
	done.Store(true)
	readers.Wait()
	s.Close()
	for e := range open(t, o).Hottest(t.Context()) {
		t.Errorf("%s is back after a restart, at version %d", e.Key, e.Stamp)
	}
}
