package accesslog

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringcdn/ringcdn/edge"
	"github.com/ringcdn/ringcdn/internal/api"
)

const (
	maxFollowers = 8

	// All followers together get followedBytes of lines in each followInterval.
	// That bounds the time spent on making and sending lines, at any request rate.
	followedBytes  = 512 << 10
	followInterval = 100 * time.Millisecond

	// heartbeat is how often a follower with no lines gets an empty batch.
	heartbeat = 2 * time.Second
)

// Followers are the readers of an edge's live lines. A request never waits for
// one: a line that does not fit its follower's buffer is only counted.
type Followers struct {
	// Tap is given the function to call for each response, or nil while nobody follows.
	Tap func(func(edge.Access))

	mu   sync.Mutex
	list []*follower // replaced, never changed
}

type follower struct {
	filter  Filter
	full    atomic.Bool // spares a request the making of a line that would be dropped
	dropped atomic.Uint64

	mu    sync.Mutex
	lines []byte
}

// Follow sends the lines that match, until ctx ends or send fails. The first
// batch is empty, and no later request is missed without being counted.
func (all *Followers) Follow(ctx context.Context, q api.LogFilter, send func(api.LogBatch) error) error {
	filter, err := NewFilter(q)
	if err != nil {
		return err
	}
	f := &follower{filter: filter}
	if !all.add(f) {
		return fmt.Errorf("it has %d followers already; end another ringcdn logs", maxFollowers)
	}
	defer all.remove(f)
	ticker := time.NewTicker(followInterval)
	defer ticker.Stop()
	var batch api.LogBatch
	for sent := (time.Time{}); ; batch = f.take(batch.Lines) {
		if len(batch.Lines) > 0 || batch.Dropped > 0 || time.Since(sent) >= heartbeat {
			if err := send(batch); err != nil {
				return err
			}
			sent = time.Now()
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return nil
		}
	}
}

// Flush gives any followers the time to get the last lines.
func (all *Followers) Flush() {
	all.mu.Lock()
	followed := len(all.list) > 0
	all.mu.Unlock()
	if followed {
		time.Sleep(2 * followInterval)
	}
}

func (all *Followers) add(f *follower) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(all.list) == maxFollowers {
		return false
	}
	all.set(append(slices.Clone(all.list), f))
	return true
}

func (all *Followers) remove(f *follower) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.set(slices.DeleteFunc(slices.Clone(all.list), func(other *follower) bool { return other == f }))
}

func (all *Followers) set(list []*follower) {
	all.list = list
	if len(list) == 0 {
		all.Tap(nil)
		return
	}
	all.Tap(func(a edge.Access) {
		for _, f := range list {
			switch {
			case !f.filter.matches(&a):
			case f.full.Load():
				f.dropped.Add(1)
			default:
				f.add(&a, followedBytes/len(list))
			}
		}
	})
}

// add goes over room by a line at most, so that even the longest line can be sent.
func (f *follower) add(a *edge.Access, room int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.lines) >= room {
		f.full.Store(true)
		f.dropped.Add(1)
		return
	}
	f.lines = appendLine(f.lines, a)
}

// take returns the lines so far, and goes on in spare.
func (f *follower) take(spare []byte) api.LogBatch {
	f.mu.Lock()
	defer f.mu.Unlock()
	batch := api.LogBatch{Lines: f.lines, Dropped: f.dropped.Swap(0)}
	f.lines = spare[:0]
	f.full.Store(false)
	return batch
}
