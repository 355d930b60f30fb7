package socket

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
)

// overtaken has so many goroutines join b over and over, and returns the share of
// the calls during which another was made.
func overtaken(b *Burst, goroutines int) float64 {
	const each = 20 * burstSpan
	var calls, waits atomic.Int64
	var all sync.WaitGroup
	for range goroutines {
		all.Go(func() {
			for range each {
				own := calls.Add(1)
				b.Join()
				if calls.Load() != own {
					waits.Add(1)
				}
				runtime.Gosched() // as if for the next request
			}
		})
	}
	all.Wait()
	return float64(waits.Load()) / float64(calls.Load())
}

func TestWritesWaitForEachOtherOnlyInACrowd(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var b Burst
	if share := overtaken(&b, 4*minBurst); share < 0.9 {
		t.Errorf("in a crowd, %.2f of the writes waited, want nearly all", share)
	}
	if share := overtaken(&b, 2); share > 0.1 {
		t.Errorf("after the crowd had gone, %.2f of the writes waited, want nearly none", share)
	}
}
