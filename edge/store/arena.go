package store

import (
	"os"
	"sync"
)

// regionSlots is how many slots are mapped at a time.
const regionSlots = 256

// arena hands out slots of BlockSize in a sparse memory file. Blocks there
// can go to a socket by sendfile, and leave no garbage for the collector.
// Only the pages written take memory.
type arena struct {
	file *os.File // nil where the system has no memory files

	mu      sync.Mutex
	regions [][]byte
	free    []int64 // offsets
	taken   int
	closed  bool
}

// take returns an empty slot and its offset, or nil if there is none.
func (a *arena) take() (slot []byte, offset int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.file == nil || a.closed || len(a.free) == 0 && !a.grow() {
		return nil, 0
	}
	last := len(a.free) - 1
	offset, a.free = a.free[last], a.free[:last]
	a.taken++
	const regionSize = regionSlots * BlockSize
	return a.regions[offset/regionSize][offset%regionSize:][:BlockSize], offset
}

func (a *arena) grow() bool {
	start := int64(len(a.regions)) * regionSlots * BlockSize
	region, err := mapRegion(a.file, start, regionSlots*BlockSize)
	if err != nil {
		return false
	}
	a.regions = append(a.regions, region)
	for i := int64(regionSlots - 1); i >= 0; i-- {
		a.free = append(a.free, start+i*BlockSize)
	}
	return true
}

// give takes a slot back. Sockets may still hold its pages, sent but not yet
// acknowledged, so they are cut from the file and never written again.
func (a *arena) give(offset int64) {
	err := punchHole(a.file, offset, BlockSize)
	a.mu.Lock()
	defer a.mu.Unlock()
	if err == nil {
		a.free = append(a.free, offset)
	}
	a.taken--
	a.unmapIfDone()
}

// close releases the file once the last slot is back.
func (a *arena) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closed = true
	a.unmapIfDone()
}

func (a *arena) unmapIfDone() {
	if !a.closed || a.taken > 0 || a.file == nil {
		return
	}
	for _, region := range a.regions {
		unmapRegion(region)
	}
	_ = a.file.Close() // nothing in it is wanted
	a.file, a.regions, a.free = nil, nil, nil
}
