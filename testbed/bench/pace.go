package main

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/ringcdn/ringcdn/internal/task"
)

// ticks yields 0 to n-1 on a fixed schedule, until ctx ends. Unlike a ticker,
// it makes up for those that are late.
func ticks(ctx context.Context, n int, interval time.Duration) iter.Seq[int] {
	return func(yield func(int) bool) {
		start := time.Now()
		for i := range n {
			if !task.Pause(ctx, time.Duration(i)*interval-time.Since(start)) || !yield(i) {
				return
			}
		}
	}
}

// link is a bandwidth that transfers share.
type link struct {
	bytesPerSecond int

	mu   sync.Mutex
	free time.Time // when it has carried all that it was given
}

// carry waits for as long as n more bytes take.
func (l *link) carry(n int) {
	const catchUp = 5 * time.Millisecond // sleeps overrun, which would lower the rate
	l.mu.Lock()
	if earliest := time.Now().Add(-catchUp); l.free.Before(earliest) {
		l.free = earliest
	}
	l.free = l.free.Add(time.Duration(n) * time.Second / time.Duration(l.bytesPerSecond))
	wait := time.Until(l.free)
	l.mu.Unlock()
	time.Sleep(wait)
}
