package store

import (
	"encoding/binary"

	"github.com/cespare/xxhash/v2"
)

// maxFreedBlocks bounds the work of dropping one body. Any blocks beyond it
// are left to be evicted.
const maxFreedBlocks = 1 << 16

// salt seeds the hashes by which both tiers place what they hold. It is
// random, so that a client cannot choose URLs that collide. Collisions cost
// hits only: an entry is identified by its whole key.
type salt uint64

func (s salt) key(key string) uint64 {
	var d xxhash.Digest
	d.ResetWithSeed(uint64(s))
	_, _ = d.WriteString(key) // never fails
	return d.Sum64()
}

// blockName identifies a block.
type blockName struct {
	key   uint64 // the hash of the entry's key
	body  BodyID
	index int64
}

func (s salt) block(e *Entry, index int64) blockName {
	return blockName{s.key(e.Key), e.BodyID, index}
}

func (n blockName) hash() uint64 {
	var text [24]byte
	binary.LittleEndian.PutUint64(text[0:], n.key)
	binary.LittleEndian.PutUint64(text[8:], uint64(n.body))
	binary.LittleEndian.PutUint64(text[16:], uint64(n.index))
	return xxhash.Sum64(text[:])
}

// anyVersion returns a hash that stays the same when the body is fetched again.
func (n blockName) anyVersion() uint64 {
	n.body = 0
	return n.hash()
}

// tag adds to a block's hash, since the disk does not keep its whole name.
func (n blockName) tag() uint32 {
	return uint32(n.body>>32) + uint32(n.index)
}

// variant tells apart the entries of one key.
func (s salt) variant(e *Entry) uint32 {
	return uint32(salt(s.key(e.Vary)).key(e.Variant))
}
