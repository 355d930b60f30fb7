package store

import "sync"

// readers are the bodies that are being read, which keep their blocks when
// their entry is replaced or removed. There are no more of them than transfers.
type readers [64]readerShard

type readerShard struct {
	mu     sync.Mutex
	bodies map[BodyID]reading
}

type reading struct {
	readers int
	unused  int64 // blocks to free after the last reader
}

func (r *readers) lock(id BodyID) *readerShard {
	sh := &r[uint64(id>>1)%uint64(len(r))] // an id's last bit is always set
	sh.mu.Lock()
	return sh
}

// free calls drop to free a body's first count blocks, unless it is being read.
func (r *readers) free(id BodyID, count int64, drop func()) {
	sh := r.lock(id)
	defer sh.mu.Unlock()
	body, read := sh.bodies[id]
	if !read {
		drop()
		return
	}
	body.unused = max(body.unused, count)
	sh.bodies[id] = body
}

// BeginRead keeps e's blocks from being freed with e, until EndRead. It pins
// nothing: they can still be evicted.
func (s *Store) BeginRead(e *Entry) {
	sh := s.memory.readers.lock(e.BodyID)
	defer sh.mu.Unlock()
	if sh.bodies == nil {
		sh.bodies = map[BodyID]reading{}
	}
	body := sh.bodies[e.BodyID]
	body.readers++
	sh.bodies[e.BodyID] = body
}

// EndRead undoes one BeginRead.
func (s *Store) EndRead(e *Entry) {
	sh := s.memory.readers.lock(e.BodyID)
	body := sh.bodies[e.BodyID]
	body.readers--
	if body.readers > 0 {
		sh.bodies[e.BodyID] = body
	} else {
		delete(sh.bodies, e.BodyID)
	}
	sh.mu.Unlock()
	if body.readers == 0 && body.unused > 0 && !usesBody(s.memory.entries(s.salt.key(e.Key), e.Key), e.BodyID) {
		s.DropBlocks(e, body.unused)
	}
}
