package purge

import (
	"context"
	"maps"
	"slices"
	"sort"
	"time"

	"github.com/ringcdn/ringcdn/internal/logonce"
	"github.com/ringcdn/ringcdn/internal/task"
)

// The log's size is its records' text plus recordOverhead for each.
const (
	recordOverhead = 200

	// Past trimSize the store is swept and the oldest records are dropped,
	// down to keepSize. What is kept is for members that were away.
	trimSize = 12 << 20
	keepSize = 6 << 20

	// At maxSize purges have outrun the sweeps, and the log empties both
	// itself and the cache.
	maxSize = 48 << 20
)

const (
	// sweepGrace lets a request that took an object from the store just
	// before the sweep check it while the records are still there.
	sweepGrace = 250 * time.Millisecond

	sweepRetry = 10 * time.Second
)

func (r Rule) size() int {
	return recordOverhead + len(r.Site) + len(r.Value)
}

// crowded reports whether the log awaits a trim.
func (l *Log) crowded() bool {
	l.mu.RLock()
	defer l.mu.RUnlock()
	return l.size > trimSize
}

// bound keeps the log within its limits. The caller holds l.mu.
func (l *Log) bound(added int) {
	switch {
	case l.size > maxSize:
		l.purgeEverything("purges arrive faster than the cache can be swept")
		l.drop(l.Floor)
	case l.size > trimSize && l.size-added <= trimSize:
		l.wantSweep()
	}
}

func (l *Log) purgeEverything(reason string) {
	l.log.Warn("emptying the cache: " + reason)
	l.stamp++
	l.Floor = l.stamp
	l.horizon.Store(l.Floor)
	l.reshaped = true
	l.wantSweep()
}

func (l *Log) wantSweep() { signal(l.untidy) }

// tidy sweeps and trims on demand, until ctx ends.
func (l *Log) tidy(ctx context.Context, sweep func(context.Context) error) {
	faults := logonce.New(l.log, logonce.UntilCleared)
	for {
		select {
		case <-ctx.Done():
			return
		case <-l.untidy:
		}
		err := l.trim(ctx, sweep)
		if err == nil {
			faults.Clear("trim")
		} else if ctx.Err() == nil {
			faults.Warn("trim", "cannot trim the purge log", "error", err)
			task.Pause(ctx, sweepRetry)
			l.wantSweep()
		}
	}
}

func (l *Log) trim(ctx context.Context, sweep func(context.Context) error) error {
	through := l.planTrim()
	if sweep != nil {
		if err := sweep(ctx); err != nil {
			return err
		}
		task.Pause(ctx, sweepGrace)
	}
	l.mu.Lock()
	l.drop(through)
	if l.size > trimSize {
		l.wantSweep()
	}
	l.mu.Unlock()
	_ = l.Save() // a failure is logged, and the next purge reports it
	return nil
}

// planTrim returns the stamp of the last record to drop, and stops fills
// that began before it from being stored, since the sweep could miss them.
func (l *Log) planTrim() uint64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	var through uint64
	for i, size := 0, l.size; size > keepSize; i++ {
		through = l.records[i].Stamp
		size -= l.records[i].size()
	}
	l.horizon.Store(max(l.horizon.Load(), through))
	return through
}

// drop forgets the records up to a stamp. It replaces the state's slice and
// map, because a save may be reading them.
func (l *Log) drop(through uint64) {
	n := countThrough(l.records, through)
	if n == 0 {
		return
	}
	l.Trimmed = maps.Clone(l.Trimmed)
	for _, r := range l.records[:n] {
		l.Trimmed[r.Source] = max(l.Trimmed[r.Source], r.Number)
	}
	l.records = slices.Clone(l.records[n:])
	l.reshaped = true
	l.reindex()
}

// countThrough returns how many records have at most the given stamp.
func countThrough(records []stamped, stamp uint64) int {
	return sort.Search(len(records), func(i int) bool { return records[i].Stamp > stamp })
}

func (l *Log) reindex() {
	l.index, l.size = index{}, 0
	for _, r := range l.records {
		l.index.add(r.Rule, r.Stamp)
		l.size += r.size()
	}
}
