package store

import (
	"os"
	"sync"
)

const (
	// The kernel locks a file for each write and each hole, so blocks are spread
	// over several.
	memoryFiles = 8

	// regionSpans is how many spans of a file are mapped at a time.
	regionSpans = 64
	regionSize  = regionSpans * BlockSize

	// maxWarm bounds the pages that free spans keep.
	maxWarm = 4 << 20
)

// arena divides sparse memory files into spans of BlockSize, one for each block.
// Blocks there can go to a socket without a copy, and leave no garbage for the
// collector. Only the pages written take memory.
type arena struct {
	mu      sync.Mutex
	files   []*os.File // none where the system has no memory files
	length  int64      // of each file
	regions [][]byte
	free    []span // with no pages
	taken   int
	closed  bool

	// Getting new pages from the kernel is half the cost of a miss, so a few
	// free spans keep theirs.
	warm      []extent
	warmBytes int64
}

// span is the place of one block.
type span struct {
	data   []byte
	file   *os.File // nil if the block is on the heap
	offset int64
}

// extent is a span, and how much of its start has pages.
type extent struct {
	span
	size int64
}

func (a *arena) open() {
	for range memoryFiles {
		if f := newMemoryFile(); f != nil {
			a.files = append(a.files, f)
		}
	}
}

// take returns a span, which has no file if there is none.
func (a *arena) take() (e extent) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case a.closed:
		return e
	case len(a.warm) > 0:
		e, a.warm = a.warm[len(a.warm)-1], a.warm[:len(a.warm)-1]
		a.warmBytes -= e.size
	case len(a.free) > 0 || a.grow():
		e.span, a.free = a.free[len(a.free)-1], a.free[:len(a.free)-1]
	default:
		return e
	}
	a.taken++
	return e
}

// grow adds a region to each file, and lists their spans so that the files take turns.
func (a *arena) grow() bool {
	var added []span
	for _, f := range a.files {
		if region, err := mapRegion(f, a.length, regionSize); err == nil {
			a.regions, added = append(a.regions, region), append(added, span{region, f, a.length})
		}
	}
	if added == nil {
		return false
	}
	a.length += regionSize
	for at := int64(regionSize - BlockSize); at >= 0; at -= BlockSize {
		for _, region := range added {
			a.free = append(a.free, span{region.data[at:][:BlockSize:BlockSize], region.file, region.offset + at})
		}
	}
	return true
}

// recycle takes a span back with its pages, and reports whether it had room for them.
func (a *arena) recycle(e extent) bool {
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
func (a *arena) give(s span) {
	err := punchHole(s.file, s.offset, BlockSize)
	a.mu.Lock()
	defer a.mu.Unlock()
	if err == nil {
		a.free = append(a.free, s)
	}
	a.taken--
	a.unmapIfDone()
}

// close releases the files once the last span is back.
func (a *arena) close() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.closed = true
	a.unmapIfDone()
}

func (a *arena) unmapIfDone() {
	if !a.closed || a.taken > 0 {
		return
	}
	for _, region := range a.regions {
		unmapRegion(region)
	}
	for _, f := range a.files {
		_ = f.Close() // nothing in it is wanted
	}
	a.files, a.regions, a.free, a.warm = nil, nil, nil, nil
}
