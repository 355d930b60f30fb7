// Package store holds an edge's responses: in a segmented LRU in memory, and
// in an optional tier on disk that everything is written through to.
//
// An [Entry] is a response's head, with its body if that is small. A larger
// body is a series of blocks, each stored and evicted by itself, so an object
// may be held in part and may exceed memory. The store knows no cache rule.
//
// Both tiers are bounded in bytes. Nothing that was removed or replaced comes
// back, unless the disk fails and [Store.Delete] says so, and nothing is returned
// from disk unless it has passed its checksum.
// A full, failing, stalled or damaged disk costs hits, and no call returns an
// error for it but Sweep, which promises that its removals last, and Save and
// Restore, which carry the memory over a restart.
package store

import (
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync/atomic"
)

// Options configure a store.
type Options struct {
	Memory int64  // bytes, overhead and the disk's index included
	Disk   int64  // bytes; 0 for no disk tier
	Dir    string // a folder for the store alone. Give it even if Disk is 0, so that what it holds is dropped
	Epoch  string // what was saved under another epoch is dropped
	Log    *slog.Logger

	// HeapRoom, if set, is told how much Go heap the store may take, garbage
	// included, whenever that changes: 1.2 × Memory less the blocks that are
	// outside the heap. It is meant for debug.SetMemoryLimit, and must not
	// call the store. The store then also holds less whenever the collector
	// is short of room.
	HeapRoom func(bytes int64)
}

// Stats are a store's figures.
type Stats struct {
	Objects      int64  // entries in memory
	Bytes        int64  // all that counts towards Options.Memory
	Evictions    uint64 // entries pushed out of memory
	KeepsRefused uint64 // times that [Block.Keep] found no room
	DiskObjects  int64  // entries on disk, whether or not they are in memory too
	DiskBytes    int64  // the size of the files
	DiskErrors   uint64 // reads and writes that failed, and records found damaged
	DiskSkipped  uint64 // entries and blocks not written, because the disk was behind or failing
	DiskSlow     uint64 // reads given up, and so missed, because the disk was slow or stalled
}

// Store is safe for concurrent use.
type Store struct {
	salt     salt
	memory   memory
	disk     *disk // nil if there is none
	diskSize int64
	dir      string
	claimed  atomic.Int64 // by ClaimSpare

	savedStays atomic.Bool // Restore could not remove its file
}

// Open returns a store with all that its folder held. It fails if another
// process has the folder; other trouble with the disk is only logged.
func Open(o Options) (*Store, error) {
	switch {
	case o.Memory <= 0:
		return nil, fmt.Errorf("open cache: memory is %d bytes, need more than 0", o.Memory)
	case o.Disk > 0 && o.Dir == "":
		return nil, errors.New("open cache: a disk tier needs a folder")
	}
	s := &Store{salt: salt(rand.Uint64()), diskSize: o.Disk, dir: o.Dir}
	s.memory.init()
	s.memory.heap.setRoom = o.HeapRoom
	s.Resize(o.Memory)
	if err := s.openFolder(o); err != nil {
		return nil, fmt.Errorf("open cache: %w", err)
	}
	s.memory.arena.open()
	return s, nil
}

func (s *Store) openFolder(o Options) (err error) {
	faults := newFaults(o.Log, o.Dir)
	switch {
	case o.Disk > 0:
		if s.disk, err = openDisk(o, &s.memory, faults); err == nil {
			s.salt = s.disk.salt
		}
	case o.Dir != "":
		if err = emptyFolder(o.Dir); err != nil && !errors.Is(err, errLocked) {
			faults.fail(unwanted, err)
			return nil
		}
	}
	return err
}

// Close writes what is queued, and empties memory. Blocks that callers hold
// stay good until they are released.
func (s *Store) Close() {
	if s.disk != nil {
		s.disk.saveRenewals()
		s.disk.close()
	}
	s.memory.capacity.Store(0)
	s.memory.trim()
	s.memory.arena.close()
}

// Resize changes Options.Memory.
func (s *Store) Resize(memory int64) { s.memory.resize(memory) }

// Holdable reports whether a body is small enough, against the capacity, to
// be worth fetching whole when nobody reads it.
func (s *Store) Holdable(size int64) bool {
	return s.memory.holdable(size) || size <= s.diskSize/holdableShare
}

// Fits reports whether a body is no larger than one of the tiers.
func (s *Store) Fits(size int64) bool { return s.Holdable(size / holdableShare) }

// Room returns the memory that is there for objects and for fills in flight.
func (s *Store) Room() int64 { return s.memory.room() }

// spareMargin is the part of the memory that ClaimSpare leaves, as a divisor.
const spareMargin = 16

// ClaimSpare reports whether so many more bytes fit in memory with nothing evicted,
// and leave a margin for other new objects. If so, later calls count them
// as taken, until release.
func (s *Store) ClaimSpare(bytes int64) (release func(), ok bool) {
	if bytes < 0 || bytes > s.memory.room() {
		return nil, false
	}
	bytes += itemOverhead + min(bytes, BlockSize) // a fill may hold its last part twice
	release = func() { s.claimed.Add(-bytes) }
	if s.claimed.Add(bytes) > s.memory.spare()-s.memory.room()/spareMargin {
		release()
		return nil, false
	}
	return release, true
}

// HottestInMemory is [Store.Hottest] without the entries that are only on disk.
func (s *Store) HottestInMemory() iter.Seq[*Entry] { return slices.Values(s.memory.hottest()) }

// Reserve takes memory from the cache for work that is done outside the Go heap,
// until Unreserve. It fails if that would evict objects that have been hit.
func (s *Store) Reserve(bytes int64) bool {
	m := &s.memory
	if bytes > m.unprotected() {
		return false
	}
	m.addMapped(bytes)
	m.trim()
	m.fileGrew(bytes)
	return true
}

// Unreserve undoes a Reserve that succeeded.
func (s *Store) Unreserve(bytes int64) { s.memory.addMapped(-bytes) }

// Stats returns the current figures.
func (s *Store) Stats() Stats {
	m := &s.memory
	stats := Stats{Objects: m.objects.Load(), Bytes: m.used.Load(), Evictions: m.evictions.Load()}
	stats.KeepsRefused = m.unkept.Load()
	if d := s.disk; d != nil {
		stats.DiskErrors, stats.DiskSkipped = d.faults.errors.Load(), d.faults.skipped.Load()
		stats.DiskSlow = d.faults.slow.Load()
		d.mu.Lock()
		defer d.mu.Unlock()
		stats.DiskObjects, stats.DiskBytes = d.index.entries, d.index.size
	}
	return stats
}
