package store

import (
	"os"
	"sync"
	"sync/atomic"

	"github.com/ringcdn/ringcdn/internal/message"
)

// blockOverhead is the heap that a Block itself takes.
const blockOverhead = 128

// Block is up to [BlockSize] bytes of a body. It has one writer, and others
// may read what that has written so far. Its memory is reused after the last
// Release.
type Block struct {
	memory  *memory
	segment *segment // not nil if the block is on disk
	data    []byte   // at full capacity; nil on disk
	file    *os.File // nil if the block is on the heap
	offset  int64
	warm    int64 // how much of data had pages from the start
	length  atomic.Int64

	// lent is set at the block's first hit, from when sockets are given its
	// pages without a copy. A socket refers to them until the client has them,
	// so lent pages are never written again. Those of other blocks are reused.
	lent atomic.Bool

	mu      sync.Mutex
	pins    int   // callers' references
	keepers int   // of those, the ones that Keep has allowed to last
	holds   int   // the store's own
	weight  int64 // what it adds to budget.pinned while it has pins
	charged int64 // for data
}

func (m *memory) newBlock(capacity int) *Block {
	b := &Block{memory: m, pins: 1, weight: int64(capacity)}
	var pages extent
	if capacity > InlineMax {
		pages = m.arena.take()
	}
	if pages.file != nil {
		b.data, b.file, b.offset = pages.data[:capacity], pages.file, pages.offset
		b.charged, b.warm = pages.size, pages.size
	} else {
		b.data, b.charged = make([]byte, capacity), allocation(capacity)
		m.heapGrew(b.charged)
	}
	m.pinned.Add(b.weight)
	m.used.Add(blockOverhead + b.charged)
	m.trim()
	return b
}

// Write appends p, which must fit.
func (b *Block) Write(p []byte) {
	start := b.length.Load()
	end := start + int64(len(p))
	dst := b.data[start:end:len(b.data)]
	if b.file != nil {
		b.memory.fileGrew(int64(len(p)))
	}
	if b.file == nil || end <= b.warm {
		copy(dst, p)
	} else {
		b.chargePages(end)
		b.memory.trim()
		// A system call is cheaper than a fault for each new page.
		if _, err := b.file.WriteAt(p, b.offset+start); err != nil {
			copy(dst, p)
		}
	}
	b.length.Store(end)
}

func wholePages(length int64) int64 { return roundUp(length, int64(os.Getpagesize())) }

// chargePages charges for so many bytes of the memory file.
func (b *Block) chargePages(length int64) {
	change := wholePages(length) - b.charged
	b.memory.addMapped(change)
	b.charged += change
}

// Len returns how many bytes have been written.
func (b *Block) Len() int { return int(b.length.Load()) }

// Cap returns how many bytes the block can hold.
func (b *Block) Cap() int { return max(len(b.data), b.Len()) }

// Chunk returns the bytes from one index up to another; for a block on disk,
// without Data. They are good only while the caller has a reference, so they
// cannot be a response's Data.
func (b *Block) Chunk(from, to int) message.Chunk {
	var chunk message.Chunk
	if length := b.Len(); b.segment == nil {
		chunk.Data = b.data[:length:length]
	}
	if b.segment != nil || b.lent.Load() {
		chunk.File, chunk.Offset = b.file, b.offset
	}
	return chunk.Slice(from, to)
}

// Retain adds a reference.
func (b *Block) Retain() { b.count(1, 0) }

// Release gives up a reference.
func (b *Block) Release() { b.count(-1, 0) }

// Keep asks to hold the caller's reference for as long as a client takes.
// Evicting such a block frees nothing, so they are limited. If the answer is no,
// copy what is needed and Release; if yes, Unkeep before that.
func (b *Block) Keep() bool {
	if b.segment != nil {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	m, size := b.memory, int64(len(b.data))
	if b.keepers == 0 && m.kept.Add(size) > max(m.room()/keptShare, minKept) {
		m.kept.Add(-size)
		m.unkept.Add(1)
		return false
	}
	b.keepers++
	return true
}

// Unkeep undoes a Keep.
func (b *Block) Unkeep() {
	if b.segment != nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.keepers--
	if b.keepers == 0 {
		b.memory.kept.Add(-int64(len(b.data)))
	}
}

func (b *Block) hold()   { b.count(0, 1) }
func (b *Block) unhold() { b.count(0, -1) }

func (b *Block) count(pins, holds int) {
	b.mu.Lock()
	before := min(b.pins, 1)
	b.pins += pins
	b.holds += holds
	if change := min(b.pins, 1) - before; change != 0 {
		b.memory.pinned.Add(int64(change) * b.weight)
	}
	overdrawn, unused := b.pins < 0, b.pins == 0 && b.holds == 0
	b.mu.Unlock()
	if overdrawn {
		panic("store: block released twice")
	}
	if unused {
		b.free()
	}
}

func (b *Block) free() {
	if b.segment != nil {
		b.segment.release()
		return
	}
	b.memory.used.Add(-blockOverhead)
	place := span{b.data[:cap(b.data)], b.file, b.offset}
	if b.file == nil || !b.lent.Load() && b.memory.arena.recycle(extent{place, b.charged}) {
		b.memory.used.Add(-b.charged)
		return
	}
	b.memory.arena.give(place)
	b.memory.addMapped(-b.charged)
}

// finished returns a new reference to b's bytes, without spare capacity.
func (b *Block) finished() *Block {
	length := b.Len()
	if b.file == nil && length < len(b.data) {
		exact := b.memory.newBlock(length) // b may have readers, so it stays as it is
		exact.Write(b.data[:length])
		return exact
	}
	if end := wholePages(int64(length)); b.file != nil && end < b.charged && punchHole(b.file, b.offset+end, b.charged-end) == nil {
		b.chargePages(end)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.memory.pinned.Add(int64(length) - b.weight)
	b.weight = int64(length)
	b.pins++
	return b
}
