package store

import (
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/ringcdn/ringcdn/internal/message"
)

// Get returns the entry of key in memory that match accepts, or nil. Of
// several, it takes the one with the longest Vary, which was made for requests
// most like this one, and then the newest. It counts as a use, and never waits
// for the disk.
func (s *Store) Get(key []byte, match func(*Entry) bool) *Entry {
	return s.InMemory(message.Borrow(key), match)
}

// InMemory is Get for a key that is a string.
func (s *Store) InMemory(key string, match func(*Entry) bool) *Entry {
	newest, entries := s.memory.use(s.salt.key(key), key)
	switch {
	case len(entries) != 1:
		return best(entries, match)
	case match(newest): // reading the slice would cost one more CPU cache miss
		return newest
	}
	return nil
}

func best(entries []*Entry, match func(*Entry) bool) (found *Entry) {
	for _, e := range entries {
		if (found == nil || len(e.Vary) > len(found.Vary)) && match(e) {
			found = e
		}
	}
	return found
}

// Load is like Get, but looks on disk too. It brings all of the key's entries
// into memory, so that Get can choose among them. What a slow disk does not
// supply soon is missing.
func (s *Store) Load(key string, match func(*Entry) bool) *Entry {
	hash := s.salt.key(key)
	_, held := s.memory.use(hash, key)
	if e := best(held, match); e != nil || s.disk == nil {
		return e
	}
	var saved []*Entry
	for v := range s.disk.entries(hash, key, true, s.disk.reads.soon) {
		if !slices.ContainsFunc(held, v.sameVariant) && !slices.ContainsFunc(saved, v.sameVariant) {
			s.promote(hash, v)
			saved = append(saved, v.Entry)
		}
	}
	return best(saved, match)
}

// promote copies an entry to memory, unless it was removed or replaced while it was read.
func (s *Store) promote(hash uint64, v version) {
	s.memory.heapGrew(v.cost() + itemOverhead)
	sh := s.memory.lock(hash)
	held := sh.entriesOf(hash, v.Key)
	if len(held) < MaxVariants && !slices.ContainsFunc(held, v.sameVariant) && s.disk.hasVersion(hash, v) {
		s.memory.set(sh, hash, v.Key, append(slices.Clip(held), v.Entry))
		sh.peek(hash).asks++
	}
	sh.unlock()
	s.memory.trim()
}

// Peek returns all entries of key, from both tiers. It does not count as a use.
func (s *Store) Peek(key string) []*Entry {
	hash := s.salt.key(key)
	entries := slices.Clone(s.memory.entries(hash, key))
	if s.disk != nil {
		for v := range s.disk.entries(hash, key, false, s.disk.reads.soon) {
			if !slices.ContainsFunc(entries, v.sameVariant) {
				entries = append(entries, v.Entry)
			}
		}
	}
	return entries
}

// Put stores e in place of any entry of the same variant, unless that was asked
// for later, and reports whether it did. Past MaxVariants, the key's oldest entry
// goes. It never waits for the disk.
func (s *Store) Put(e *Entry) (stored bool) {
	s.memory.heapGrew(e.cost() + itemOverhead)
	queued, inherited := true, s.copiesToInherit(e)
	s.edit(e.Key, func(hash uint64, old []*Entry) []*Entry {
		stored = !slices.ContainsFunc(old, func(other *Entry) bool { return other.Asked > e.Asked && other.sameVariant(e) })
		if !stored {
			return old
		}
		entries := append(make([]*Entry, 0, len(old)+1), e)
		renewed := false
		for _, other := range old {
			switch {
			case other.sameVariant(e):
				if set := other.Encodings(); set != nil && (set == inherited || other.sameBody(e)) {
					e.encodings.Store(set)
				}
				renewed = s.disk != nil && s.disk.renew(hash, e, other)
			case len(entries) < MaxVariants:
				entries = append(entries, other)
			case s.disk != nil:
				s.disk.dropVersion(hash, versionOf(other))
			}
		}
		if s.disk != nil && !renewed {
			queued = s.disk.putEntry(hash, e)
		}
		return entries
	})
	if !queued {
		s.disk.faults.warn(behind)
	}
	return stored
}

// Remove drops e, unless another version has replaced it. It never waits for the disk.
func (s *Store) Remove(e *Entry) {
	v := version{Entry: e}
	if s.disk != nil {
		v = versionOf(e)
	}
	s.remove(v)
}

func (s *Store) remove(v version) {
	s.edit(v.Key, func(hash uint64, old []*Entry) []*Entry {
		if s.disk != nil {
			s.disk.dropVersion(hash, v)
		}
		return slices.DeleteFunc(slices.Clone(old), func(other *Entry) bool {
			return other.sameVariant(v.Entry) && other.sameVersion(v.Entry) || v.renews(other)
		})
	})
}

// Delete drops all entries of key. If any were on disk it waits, briefly, until
// they are gone from the files too. It reports false if a restart could bring them back.
func (s *Store) Delete(key string) (lasts bool) {
	var (
		dropped uint64 // the key's hash
		r       *round
	)
	s.edit(key, func(hash uint64, _ []*Entry) []*Entry {
		if s.disk != nil {
			dropped, r = hash, s.disk.dropKey(hash)
		}
		return nil
	})
	return (s.disk == nil || s.disk.awaitErased(dropped, r)) && !s.savedStays.Load()
}

// Behind reports whether the disk is stalled or cannot be changed, so that deletions may not last.
func (s *Store) Behind() bool { return s.disk != nil && s.disk.isBehind() || s.savedStays.Load() }

// edit replaces key's entries in memory, with its shard locked, and frees the
// blocks that they no longer use.
func (s *Store) edit(key string, change func(hash uint64, old []*Entry) []*Entry) {
	hash := s.salt.key(key)
	sh := s.memory.lock(hash)
	old := sh.entriesOf(hash, key)
	entries := change(hash, old)
	s.memory.set(sh, hash, key, entries)
	sh.unlock()
	for _, e := range old {
		if e.BodyID != 0 && !usesBody(entries, e.BodyID) {
			s.DropBlocks(e, e.blocks())
		}
	}
	s.memory.trim()
}

func usesBody(entries []*Entry, id BodyID) bool {
	return slices.ContainsFunc(entries, func(e *Entry) bool { return e.BodyID == id })
}

// Hottest yields the entries of both tiers, each once, the most used first.
// It holds no lock meanwhile. Once ctx has ended it yields no more from the disk.
func (s *Store) Hottest(ctx context.Context) iter.Seq[*Entry] {
	return func(yield func(*Entry) bool) {
		seen := map[uint64]struct{}{}
		id := func(e *Entry) uint64 { return s.salt.key(e.Key) + uint64(s.salt.variant(e)) }
		for _, e := range s.memory.hottest() {
			if s.disk != nil {
				seen[id(e)] = struct{}{}
			}
			if !yield(e) {
				return
			}
		}
		if s.disk == nil {
			return
		}
		for v := range s.disk.all(ctx) {
			if _, again := seen[id(v.Entry)]; !again && !yield(v.Entry) {
				return
			}
		}
	}
}

// Sweep drops the entries that remove accepts, of all that were put before
// the call. If it returns nil, not even a power cut brings them back.
func (s *Store) Sweep(ctx context.Context, remove func(*Entry) bool) error {
	// The disk goes first. In the other order:
	//
	//  1. The sweep of memory misses an entry that is only on disk.
	//  2. A request copies that entry to memory.
	//  3. The disk evicts it before the sweep gets there, and the copy survives.
	if s.disk != nil {
		s.disk.countSweeps(1)
		defer s.disk.countSweeps(-1)
		for v := range s.disk.all(ctx) {
			if remove(v.Entry) {
				s.remove(v)
			}
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	for e := range s.memory.all() {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if remove(e) {
			s.Remove(e)
		}
	}
	if s.disk == nil {
		return nil
	}
	if err := s.disk.sync(ctx); err != nil {
		return fmt.Errorf("sweep the disk cache: %w", err)
	}
	return nil
}
