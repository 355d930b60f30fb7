package store

import (
	"os"
	"sync"
)

const (
	// regionSpans is how many spans are mapped at a time.
	regionSpans = 256
	regionSize  = regionSpans * BlockSize

	// maxWarm bounds the pages that free spans keep.
	maxWarm = 4 << 20
)

// arena divides a sparse memory file into spans of BlockSize, one for each block.
// Blocks there can go to a socket without a copy, and leave no garbage for the
// collector. Only the pages written take memory.
type arena struct {
	file *os.File // nil where the system has no memory files

	mu      sync.Mutex
	regions [][]byte
	free    []int64 // offsets of spans with no pages
	taken   int
	closed  bool

	// Getting new pages from the kernel is half the cost of a miss, so a few
	// free spans keep theirs.
	warm      []extent
	warmBytes int64
}

// extent is the start of a span, as far as it has pages.
type extent struct{ offset, size int64 }

// take returns a span, or nil if there is none.
func (a *arena) take() ([]byte, extent) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var e extent
	switch {
	case a.file == nil || a.closed:
		return nil, e
	case len(a.warm) > 0:
		e, a.warm = a.warm[len(a.warm)-1], a.warm[:len(a.warm)-1]
		a.warmBytes -= e.size
	case len(a.free) > 0 || a.grow():
		e.offset, a.free = a.free[len(a.free)-1], a.free[:len(a.free)-1]
	default:
		return nil, e
	}
	a.taken++
	return a.regions[e.offset/regionSize][e.offset%regionSize:][:BlockSize], e
}

func (a *arena) grow() bool {
	start := int64(len(a.regions)) * regionSize
	region, err := mapRegion(a.file, start, regionSize)
	if err != nil {
		return false
	}
	a.regions = append(a.regions, region)
	for i := int64(regionSpans - 1); i >= 0; i-- {
		a.free = append(a.free, start+i*BlockSize)
	}
	return true
}

// keep takes a span back with its pages, and reports whether it had room for them.
func (a *arena) keep(e extent) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.closed || e.size == 0 || a.warmBytes+e.size > maxWarm {
		return false
	}
	a.warm, a.warmBytes = append(a.warm, e), a.warmBytes+e.size
	a.taken--
	return true
}

// give takes a span back, and cuts its pages from the file. A socket that
// is still sending those pages keeps them unchanged.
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

// close releases the file once the last span is back.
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
	a.file, a.regions, a.free, a.warm = nil, nil, nil, nil
}
