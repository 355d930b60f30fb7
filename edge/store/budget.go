package store

import (
	"sync"
	"sync/atomic"
)

const (
	// minPinned lets the smallest cache fill a few blocks at once.
	minPinned = 8 * BlockSize

	// A body is holdable if holdableShare of them fit in a tier.
	holdableShare = 8

	// heapRoomStep is how far the memory file grows or shrinks between two
	// reports. Changing the runtime's limit stops the world, so they are rare.
	heapRoomStep = 4 << 20
)

// budget counts what the store holds against Options.Memory.
type budget struct {
	capacity atomic.Int64
	used     atomic.Int64 // everything, whether or not it can be evicted
	pinned   atomic.Int64 // blocks that callers hold; one being filled counts in full
	queued   atomic.Int64 // what waits to be written to disk
	index    atomic.Int64 // the disk's index
	mapped   atomic.Int64 // the memory file, which is outside the heap

	heapRoom func(bytes int64)
	mu       sync.Mutex   // keeps reports in order
	reported atomic.Int64 // mapped, at the last report
}

func (b *budget) exceeded() bool { return b.used.Load() > b.capacity.Load() }

// room returns the memory that is left for objects.
func (b *budget) room() int64 { return b.capacity.Load() - b.index.Load() }

func (b *budget) holdable(size int64) bool { return size <= b.room()/holdableShare }

// hasSpare reports whether size bytes fit with nothing evicted. Evicting one
// block frees up to BlockSize, which is not spare.
func (b *budget) hasSpare(size int64) bool {
	return b.used.Load()+size+2*BlockSize < b.capacity.Load()
}

func (b *budget) strained() bool {
	room := b.room()
	return b.pinned.Load() > max(min(room/4*3, room-b.queued.Load()), minPinned)
}

func (b *budget) addMapped(n int64) {
	b.used.Add(n)
	if drift := b.mapped.Add(n) - b.reported.Load(); max(drift, -drift) >= heapRoomStep {
		b.report()
	}
}

func (b *budget) report() {
	b.mu.Lock()
	defer b.mu.Unlock()
	capacity, mapped := b.capacity.Load(), b.mapped.Load()
	b.reported.Store(mapped)
	if b.heapRoom != nil {
		b.heapRoom(capacity/4 + max(capacity-mapped, 0))
	}
}
