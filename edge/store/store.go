// Package store holds an edge's responses, in memory and on disk.
package store

import (
	"context"
	"fmt"
	"iter"
	"log/slog"
	"math/rand/v2"
	"slices"

	"github.com/ringcdn/ringcdn/origin/message"
)

// maxFreedBlocks bounds the work of dropping one body. Any blocks beyond it
// are left to be evicted.
const maxFreedBlocks = 1 << 16

// Options configure a store.
type Options struct {
	Memory int64  // bytes, overhead and the disk's index included
	Disk   int64  // bytes; 0 for no disk tier
	Dir    string // a folder for the store alone. Give it even if Disk is 0, so that what it holds is dropped
	Epoch  string // what was saved under another epoch is dropped
	Log    *slog.Logger

	// HeapRoom, if set, is told how much Go heap the store may take, garbage
	// included, whenever that changes: 1.25 × Memory less the blocks that are
	// outside the heap. It is meant for debug.SetMemoryLimit, and must not
	// call the store.
	HeapRoom func(bytes int64)
}

// Stats are a store's figures.
type Stats struct {
	Objects     int64  // entries in memory
	Bytes       int64  // all that counts towards Options.Memory
	Evictions   uint64 // entries pushed out of memory
	DiskObjects int64  // entries on disk, whether or not they are in memory too
	DiskBytes   int64  // the size of the files
	DiskErrors  uint64 // reads and writes that failed, and records found damaged
	DiskSkipped uint64 // entries and blocks not written, because the disk was behind or failing
}

// Store is safe for concurrent use.
type Store struct {
	salt   salt
	memory memory
}

// Open returns a store.
func Open(o Options) (*Store, error) {
	if o.Memory <= 0 {
		return nil, fmt.Errorf("cache memory is %d bytes, need more than 0", o.Memory)
	}
	s := &Store{salt: salt(rand.Uint64())}
	s.memory.init()
	s.memory.heapRoom = o.HeapRoom
	s.Resize(o.Memory)
	s.memory.arena.file = newMemoryFile()
	return s, nil
}

// Close empties the store. Blocks that callers hold stay good until they are released.
func (s *Store) Close() {
	s.memory.capacity.Store(0)
	s.memory.trim()
	s.memory.arena.close()
}

// Resize changes Options.Memory.
func (s *Store) Resize(memory int64) {
	s.memory.capacity.Store(memory)
	s.memory.trim()
	s.memory.report()
}

// Get returns the newest entry of key in memory that match accepts, or nil.
// It counts as a use, and never waits for the disk.
func (s *Store) Get(key []byte, match func(*Entry) bool) *Entry {
	text := message.Borrow(key)
	return first(s.memory.entries(s.salt.key(text), text, true), match)
}

func first(entries []*Entry, match func(*Entry) bool) *Entry {
	if i := slices.IndexFunc(entries, match); i >= 0 {
		return entries[i]
	}
	return nil
}

// Load is like Get, but looks on disk too.
func (s *Store) Load(key string, match func(*Entry) bool) *Entry {
	return first(s.memory.entries(s.salt.key(key), key, true), match)
}

// Peek returns all entries of key, from both tiers. It does not count as a use.
func (s *Store) Peek(key string) []*Entry {
	return slices.Clone(s.memory.entries(s.salt.key(key), key, false))
}

// Put stores e in place of any entry of the same variant. Past MaxVariants,
// the key's oldest entry goes.
func (s *Store) Put(e *Entry) {
	s.edit(e.Key, func(old []*Entry) []*Entry {
		entries := append(make([]*Entry, 0, len(old)+1), e)
		for _, other := range old {
			if !other.sameVariant(e) && len(entries) < MaxVariants {
				entries = append(entries, other)
			}
		}
		return entries
	})
}

// Remove drops e, unless another version has replaced it.
func (s *Store) Remove(e *Entry) {
	s.edit(e.Key, func(old []*Entry) []*Entry {
		return slices.DeleteFunc(slices.Clone(old), func(other *Entry) bool {
			return other.sameVariant(e) && other.sameVersion(e)
		})
	})
}

// Delete drops all entries of key.
func (s *Store) Delete(key string) {
	s.edit(key, func([]*Entry) []*Entry { return nil })
}

// edit replaces key's entries in memory, and frees the blocks that they no longer use.
func (s *Store) edit(key string, change func(old []*Entry) []*Entry) {
	hash := s.salt.key(key)
	sh := s.memory.lock(hash)
	old := sh.entriesOf(hash, key)
	entries := change(old)
	s.memory.set(sh, hash, key, entries)
	sh.mu.Unlock()
	for _, e := range old {
		if e.BodyID != 0 && !slices.ContainsFunc(entries, func(kept *Entry) bool { return kept.BodyID == e.BodyID }) {
			s.DropBlocks(e, e.blocks())
		}
	}
	s.memory.trim()
}

// NewBlock returns an empty block of at most BlockSize, with one reference.
// It never fails: other things are evicted to make room.
func (s *Store) NewBlock(capacity int) *Block {
	return s.memory.newBlock(capacity)
}

// PutBlock stores b, which is finished, as a block of e's body. The caller
// keeps its reference. e need not have been put yet, nor its Size be known.
func (s *Store) PutBlock(e *Entry, index int64, b *Block) {
	b = b.finished()
	defer b.Release()
	s.memory.putBlock(s.salt.block(e, index), b)
}

// Block returns a block of e's body for the caller to release, or nil. It
// may wait for the disk.
func (s *Store) Block(e *Entry, index int64) *Block {
	return s.memory.block(s.salt.block(e, index))
}

// MemoryBlock is like Block, but gives nil where that would wait for the disk.
func (s *Store) MemoryBlock(e *Entry, index int64) *Block {
	return s.memory.block(s.salt.block(e, index))
}

// FirstMissing returns the first of e's blocks from first to last, inclusive,
// that neither tier has, or -1. It never waits for the disk.
func (s *Store) FirstMissing(e *Entry, first, last int64) int64 {
	for name := s.salt.block(e, first); name.index <= last; name.index++ {
		if !s.memory.hasBlock(name) {
			return name.index
		}
	}
	return -1
}

// DropBlocks frees the first count blocks of a body that no entry uses.
func (s *Store) DropBlocks(e *Entry, count int64) {
	for name := s.salt.block(e, 0); name.index < min(count, maxFreedBlocks); name.index++ {
		s.memory.withBlock(name, s.memory.remove)
	}
}

// Holdable reports whether a body is small enough, against the capacity, to
// be worth fetching whole when nobody reads it.
func (s *Store) Holdable(size int64) bool {
	return size <= s.memory.room()/8
}

// Strained reports whether the blocks that callers hold, which cannot be
// evicted, take so much memory that no new block fill should start.
func (s *Store) Strained() bool { return s.memory.strained() }

// Hottest yields the entries of both tiers, the most used first. It holds no
// lock meanwhile.
func (s *Store) Hottest() iter.Seq[*Entry] {
	return slices.Values(s.memory.hottest())
}

// Sweep drops the entries that remove accepts, of those put before the call.
func (s *Store) Sweep(ctx context.Context, remove func(*Entry) bool) error {
	for _, e := range s.memory.hottest() {
		if remove(e) {
			s.Remove(e)
		}
	}
	return ctx.Err()
}

// Stats returns the current figures.
func (s *Store) Stats() Stats {
	return Stats{Objects: s.memory.objects.Load(), Bytes: s.memory.used.Load(), Evictions: s.memory.evictions.Load()}
}
