package store

// Strained reports whether the blocks that callers hold take so much memory
// that no new block fill should start.
func (s *Store) Strained() bool { return s.memory.strained() }
