package store

import (
	"runtime/metrics"
	"slices"
	"sync"
	"sync/atomic"
)

// sizeClasses are the sizes to which the runtime rounds small allocations up.
var sizeClasses = func() (sizes []int) {
	for n := 0; n <= InlineMax; n++ {
		n = cap(slices.Grow([]byte(nil), n))
		sizes = append(sizes, n)
	}
	return sizes
}()

// allocation returns the heap that n bytes take.
func allocation(n int) int64 {
	const heapPage = 8 << 10
	if i, _ := slices.BinarySearch(sizeClasses, n); i < len(sizeClasses) {
		return int64(sizeClasses[i])
	}
	return roundUp(int64(n), heapPage)
}

// heapWatch keeps the heap and the memory file, together, within the bound.
//
// Counting bytes is not enough. The runtime cannot move objects, so a few
// small ones that stay in use keep the pages of all their evicted neighbours.
// When that leaves the collector no room under its limit, the store holds
// less, and takes the memory back as the room returns.
type heapWatch struct {
	setRoom func(bytes int64) // nil if the store does not have the process to itself
	added   atomic.Int64      // bytes stored since the last look

	mu      sync.Mutex
	room    int64 // as last set
	samples [2]metrics.Sample
}

// heapRoomStep is the least change worth reporting, as that stops the world.
const heapRoomStep = 4 << 20

// grew notes new bytes, and now and then looks at the heap.
func (b *budget) grew(bytes int64) {
	if b.heap.setRoom == nil {
		return
	}
	step := min(max(b.capacity.Load()/128, 256<<10), heapRoomStep)
	if b.heap.added.Add(bytes) < step || !b.heap.mu.TryLock() {
		return
	}
	defer b.heap.mu.Unlock()
	b.reportRoom(heapRoomStep)
	b.yield(b.heap.added.Swap(0))
}

// reportRoom reports the heap's room, if it has changed by at least so much.
func (b *budget) reportRoom(change int64) {
	capacity := b.capacity.Load()
	room := capacity/4 + max(capacity-b.mapped.Load(), 0)
	if b.heap.setRoom != nil && max(room-b.heap.room, b.heap.room-room) >= change {
		b.heap.room = room
		b.heap.setRoom(room)
	}
}

// yield gives a step of memory to the collector, or takes half of one back.
func (b *budget) yield(step int64) {
	samples := b.heap.samples[:]
	samples[0].Name, samples[1].Name = "/gc/heap/goal:bytes", "/gc/heap/live:bytes"
	metrics.Read(samples)
	goal, live := int64(samples[0].Value.Uint64()), int64(samples[1].Value.Uint64())
	capacity := b.capacity.Load()
	if goal-live >= min(capacity/12, live/4) {
		step /= -2
	}
	b.yielded.Store(min(max(b.yielded.Load()+step, 0), (capacity-b.index.Load())/4*3))
}

// resize sets the capacity, and evicts what no longer fits.
func (l *lru) resize(capacity int64) {
	l.heap.mu.Lock()
	defer l.heap.mu.Unlock()
	l.capacity.Store(capacity)
	l.yielded.Store(0)
	l.trim()
	l.reportRoom(0)
}
