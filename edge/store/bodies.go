package store

// NewBlock returns an empty block of at most BlockSize, with one reference.
// It never fails: other things are evicted to make room.
func (s *Store) NewBlock(capacity int) *Block {
	return s.memory.newBlock(capacity)
}

// PutBlock stores b, which came from NewBlock and is finished, as a block of
// e's body. The caller keeps its reference. e need not have been put yet, nor
// its Size be known. It never waits for the disk.
func (s *Store) PutBlock(e *Entry, index int64, b *Block) {
	b = b.finished()
	defer b.Release()
	name := s.salt.block(e, index)
	if s.disk != nil && e.Lease == 0 && !s.disk.putBlock(name, b) {
		s.disk.faults.warn(behind)
	}
	s.memory.putBlock(name, b)
}

// Block returns a block of e's body for the caller to release, or nil. It
// may wait for the disk.
func (s *Store) Block(e *Entry, index int64) *Block { return s.block(e, index, true) }

// MemoryBlock is like Block, but gives nil where that would wait for the
// disk. A block that has been checked and is in the page cache needs no wait.
func (s *Store) MemoryBlock(e *Entry, index int64) *Block { return s.block(e, index, false) }

func (s *Store) block(e *Entry, index int64, mayWait bool) *Block {
	name := s.salt.block(e, index)
	if b := s.memory.block(name); b != nil || s.disk == nil {
		return b
	}
	return s.disk.block(name, mayWait)
}

// FirstMissing returns the first of e's blocks from first to last, inclusive,
// that neither tier has, or -1. It never waits for the disk.
func (s *Store) FirstMissing(e *Entry, first, last int64) int64 {
	for name := s.salt.block(e, first); name.index <= last; name.index++ {
		if !s.memory.hasBlock(name) && (s.disk == nil || !s.disk.hasBlock(name)) {
			return name.index
		}
	}
	return -1
}

// DropBlocks frees the first count blocks of a body that no entry uses, once
// nobody reads it.
func (s *Store) DropBlocks(e *Entry, count int64) {
	s.memory.readers.free(e.BodyID, count, func() {
		for name := range s.salt.body(e, count) {
			s.memory.dropBlock(name)
			if s.disk != nil {
				s.disk.dropBlock(name)
			}
		}
	})
}
