package store

import (
	"fmt"
	"testing"
)

// readThrough reads a file as one request does, storing the blocks that are
// missing. It reads each of those two blocks later, like a reader behind its
// download, and returns the number of hits.
func readThrough(t *testing.T, s *Store, key string, blocks int64) (hits int64) {
	t.Helper()
	e := s.Load(key, anyEntry)
	if e == nil {
		e = &Entry{Key: key, BodyID: NewBodyID(), Size: blocks * BlockSize}
		s.Put(e)
	}
	data := make([]byte, BlockSize)
	for i := range blocks {
		if b := s.Block(e, i); b != nil {
			b.Release()
			hits++
			continue
		}
		b := s.NewBlock(BlockSize)
		b.Write(data)
		s.PutBlock(e, i, b)
		b.Release()
		if s.disk != nil && i%4 == 0 {
			settle(t, s)
		}
		if b = s.Block(e, max(i-2, 0)); b == nil {
			t.Fatalf("%s: block %d is gone two blocks later", key, i-2)
		}
		b.Release()
	}
	return hits
}

// underPressure runs a story against each tier of 32 MiB, and checks that it
// spares objects that were hit before it.
func underPressure(t *testing.T, story func(*testing.T, *Store)) {
	onDisk, _ := diskOptions(t, 16*mib, 32*mib)
	for name, o := range map[string]Options{"memory": {Memory: 32 * mib}, "disk": onDisk} {
		t.Run(name, func(t *testing.T) {
			s := open(t, o)
			replay(t, s, "/hot/", 60, 100*kib)
			if s.disk != nil {
				settle(t, s)
				emptyMemory(s)
			}
			replay(t, s, "/hot/", 60, 100*kib)
			story(t, s)
			if got := replay(t, s, "/hot/", 60, 100*kib); got != 60 {
				t.Errorf("hot objects left = %d of 60", got)
			}
		})
	}
}

func TestOversizedFileKeepsHitsOnItsHead(t *testing.T) {
	t.Parallel()
	underPressure(t, func(t *testing.T, s *Store) {
		readThrough(t, s, "/film", 96)
		for range 2 {
			if hits := readThrough(t, s, "/film", 96); hits < 16 {
				t.Errorf("hits = %d blocks, want half of the tier's 32", hits)
			}
		}
	})
}

func TestOversizedFilesDoNotAddUpToAFlush(t *testing.T) {
	t.Parallel()
	underPressure(t, func(t *testing.T, s *Store) {
		for i := range 6 {
			readThrough(t, s, fmt.Sprint("/film", i/2), 40)
		}
	})
}

func TestColdDownloadsSpareWhatWasHit(t *testing.T) {
	t.Parallel()
	underPressure(t, func(t *testing.T, s *Store) {
		for i := range 40 {
			readThrough(t, s, fmt.Sprint("/cold", i), 4)
		}
	})
}

func TestFilePlayedOnceByRangesIsNotProtected(t *testing.T) {
	t.Parallel()
	s := open(t, Options{Memory: 32 * mib})
	e := &Entry{Key: "/film", BodyID: NewBodyID(), Size: 16 * BlockSize}
	s.Put(e)
	for i := range e.blocks() {
		s.Load(e.Key, anyEntry)
		b := s.NewBlock(BlockSize)
		b.Write(make([]byte, BlockSize))
		s.PutBlock(e, i, b)
		b.Release()
		s.Block(e, i).Release()
	}
	if got := s.memory.bytes[protected].Load(); got > 2*BlockSize {
		t.Errorf("protected bytes = %d, want the first block only", got)
	}
}

func TestHeldBlocksDoNotEmptyTheCache(t *testing.T) {
	t.Parallel()
	s := open(t, Options{Memory: 8 * mib})
	replay(t, s, "/hot/", 100, 20*kib)
	replay(t, s, "/hot/", 100, 20*kib)
	for i := range 10 {
		defer s.Block(put(s, fmt.Sprint("/held", i), BlockSize), 0).Release()
	}
	if got := replay(t, s, "/hot/", 100, 20*kib); got != 100 {
		t.Errorf("hot objects left = %d of 100", got)
	}
}

func TestBlocksAreSpreadOverFilesAndFreedOutsideLocks(t *testing.T) {
	t.Parallel()
	s := open(t, Options{Memory: 32 * mib})
	e := put(s, "/a", 4*BlockSize)
	descriptors := map[uintptr]bool{}
	for i := range e.blocks() {
		b := s.Block(e, i)
		descriptors[b.file.Fd()] = true
		b.Release()
	}
	if len(s.memory.arena.files) > 0 && len(descriptors) != 4 {
		t.Errorf("4 blocks are in %d files", len(descriptors))
	}
	before := s.Stats().Bytes
	s.memory.withBlock(s.salt.block(e, 0), func(sh *shard, it *item) {
		s.memory.remove(sh, it)
		if s.Stats().Bytes <= before-BlockSize {
			t.Error("a block was freed under its shard's lock")
		}
	})
	if s.Stats().Bytes > before-BlockSize {
		t.Error("the block was never freed")
	}
}

func TestObjectsHitOnlyInMemoryOutlastColdWritesOnDisk(t *testing.T) {
	t.Parallel()
	o, _ := diskOptions(t, 16*mib, 32*mib)
	s := open(t, o)
	replay(t, s, "/hot/", 60, 100*kib)
	replay(t, s, "/hot/", 60, 100*kib)
	settle(t, s)
	s.Resize(mib) // as when fills and the disk's queue take the room
	s.Resize(o.Memory)
	for i := range 20 {
		readThrough(t, s, fmt.Sprint("/cold", i), 4)
	}
	if got := replay(t, s, "/hot/", 60, 100*kib); got != 60 {
		t.Errorf("hot objects left = %d of 60", got)
	}
}
