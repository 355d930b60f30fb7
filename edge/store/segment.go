package store

import (
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// settleTime is how old a file's last change must be before another is
	// sure to show in its change time, which may count whole seconds.
	settleTime = 1100 * time.Millisecond

	// trustTime is the longest that one check of a block is relied on, since
	// another program may have read its pages back in from a failing medium.
	trustTime = 10 * time.Minute
)

// segment is a data file, which is only appended to, and its index file,
// where a record is removed by zeroing its row. A removal is not a separate
// record that could be lost, so damage can lose an object but not revive one.
type segment struct {
	name        string
	number      uint64
	seed        uint32
	data, index *os.File
	refs        atomic.Int64

	// Guarded by disk.mu.
	handle  uint16 // 0 once it is dropped
	records []record
	size    int64 // of both files
	live    int64 // the part of size that is not removed
	used    int64 // the part of live that has been hit

	trust trust
}

// openSegment opens a segment's files, or with os.O_CREATE makes them.
func openSegment(f *folder, s salt, number uint64, flag int) (*segment, error) {
	seg := &segment{name: segmentName(f.prefix, s, number), number: number, seed: uint32(s) ^ uint32(number)}
	var err error
	if seg.data, err = f.root.OpenFile(seg.name+dataSuffix, os.O_RDWR|flag, 0o600); err != nil {
		return nil, err
	}
	if seg.index, err = f.root.OpenFile(seg.name+indexSuffix, os.O_RDWR|flag, 0o600); err != nil {
		return nil, errors.Join(err, seg.data.Close())
	}
	tuneReads(seg.data)
	seg.refs.Store(1)
	return seg, nil
}

func (seg *segment) retain() { seg.refs.Add(1) }

// release is for readers. Closing a deleted file frees its space, which waits
// for the disk, so it is left to another goroutine.
func (seg *segment) release() {
	if seg.refs.Add(-1) == 0 {
		go seg.close()
	}
}

// retire gives up the index's own reference.
func (seg *segment) retire() {
	if seg.refs.Add(-1) == 0 {
		seg.close()
	}
}

func (seg *segment) close() {
	_, _ = seg.data.Close(), seg.index.Close() // a write that was lost fails its checksum
}

func (seg *segment) readCached(buf []byte, offset int64) bool {
	return readCached(seg.data, buf, offset)
}

func (seg *segment) read(buf []byte, offset int64) error {
	_, err := seg.data.ReadAt(buf, offset)
	if err == io.EOF {
		return errCut
	}
	return err
}

// trust remembers which blocks of a file have passed their checksums, so that
// a hit can go by sendfile without reading them first. A check stands while
// nobody has changed the file and the block has stayed in the page cache.
type trust struct {
	mu      sync.Mutex
	changed int64 // the file's change time, at the checks
	since   time.Time
	checked []bool // by row
}

// observe forgets the checks that no longer stand. It returns the file's
// change time, and whether that is old enough to rely on.
func (seg *segment) observe() (changed int64, settled bool) {
	changed, ok := changeTime(seg.data)
	now := time.Now()
	t := &seg.trust
	t.mu.Lock()
	defer t.mu.Unlock()
	if changed != t.changed || now.Sub(t.since) > trustTime {
		t.changed, t.since, t.checked = changed, now, nil
	}
	return changed, ok && now.UnixNano()-changed > int64(settleTime)
}

// trusted reports whether a block may be sent without being read.
func (p place) trusted() bool {
	// Ask the page cache first. In the other order:
	//
	//  1. We see the old check of a block that has left the page cache.
	//  2. Another request withdraws that check, and reads the block back in.
	//  3. We find the pages cached, and send bytes that nobody has checked yet.
	if !inPageCache(p.seg.data, int64(p.offset), int64(p.length)) {
		return false
	}
	p.seg.observe()
	t := &p.seg.trust
	t.mu.Lock()
	defer t.mu.Unlock()
	return p.number < len(t.checked) && t.checked[p.number]
}

// distrust withdraws a block's check.
func (p place) distrust() {
	t := &p.seg.trust
	t.mu.Lock()
	defer t.mu.Unlock()
	if p.number < len(t.checked) {
		t.checked[p.number] = false
	}
}

// vouch records a check that began when the file had the given change time.
// It reports whether that is still so.
func (p place) vouch(changed int64) bool {
	p.seg.observe()
	t := &p.seg.trust
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.changed != changed {
		return false
	}
	if short := p.number + 1 - len(t.checked); short > 0 {
		t.checked = append(t.checked, make([]bool, short)...)
	}
	t.checked[p.number] = true
	return true
}
