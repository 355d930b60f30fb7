package store

import (
	"math"
	"sync"
	"sync/atomic"
)

// What is new starts on probation and is evicted from there, so a crawl cannot
// flush what has been used twice. The tails of oversized bodies have a short
// list of their own, so that they do not flush probation either.
const (
	probation = iota
	protected
	passing
	lists
)

const (
	shardBits = 5
	shards    = 1 << shardBits

	// protectedPercent is the share of memory that probation cannot take.
	protectedPercent = 75

	// minPassing lets a block outlast the readers just behind its download.
	minPassing = 4 * BlockSize

	// maxOverdraft is how far the budget may be exceeded, rather than empty a
	// small cache for the sake of memory that eviction cannot free.
	maxOverdraft = 32 << 20

	// itemOverhead is the heap that an item takes with its list of entries, its
	// place in a half-empty map and its ghost.
	itemOverhead = 128 + 8 + 40 + 8
)

// item is what the LRU orders: all the entries of one key, or one block.
type item struct {
	hash    uint64
	tick    uint64 // the clock at its last use
	size    int64
	list    uint8
	noGhost bool // its return would be no sign of reuse
	unasked bool // a block that was fetched ahead, and has not been read

	// asks counts the requests that have found the entries. A block has its
	// entry's count from when it was stored.
	asks uint32

	entries []*Entry // newest first

	// Copies from entries[0]. In a large cache each pointer that is followed
	// misses the CPU's cache, and these save a hit two such misses.
	newest *Entry
	key    string

	newer, older *item // in its list

	block *Block
	name  blockName
}

// ghost returns the hash by which an item is remembered after its eviction.
func (it *item) ghost() uint64 {
	if it.block != nil {
		return it.name.anyVersion()
	}
	return it.hash
}

// shard is one lock's part of the LRU. It has no capacity of its own: the
// victim is always the oldest item of any shard, so even a cache of a few
// blocks behaves as one list.
type shard struct {
	mu    sync.Mutex
	items map[uint64]*item
	lists [lists]itemList

	// ghosts remembers roughly as many evicted items as the shard holds. One
	// that returns is protected at once; otherwise a new working set that is
	// larger than probation could never displace an old one.
	ghosts []uint32

	removed []*Block // for unlock to free

	_ [64]byte // keeps locks on separate cache lines
}

// lru is a sharded, segmented LRU, bounded in bytes.
type lru struct {
	budget
	shards [shards]shard

	// oldest is a lower bound on the tick of the oldest item of each shard's lists.
	// Hits do not update it; takeOldest does, which reads a whole row each time.
	oldest [lists][shards]atomic.Uint64

	clock     atomic.Uint64 // hits only read it, unless they promote
	frozen    atomic.Bool   // uses move nothing
	bytes     [lists]atomic.Int64
	objects   atomic.Int64
	evictions atomic.Uint64

	// If set, these are called with the item's shard locked.
	evicting, unprotecting func(*item)
}

func (l *lru) init() {
	for i := range l.shards {
		l.shards[i].items = map[uint64]*item{}
	}
}

func shardOf(hash uint64) uint64 { return hash >> (64 - shardBits) }

// lock returns the shard of hash, locked.
func (l *lru) lock(hash uint64) *shard {
	sh := &l.shards[shardOf(hash)]
	sh.mu.Lock()
	return sh
}

// unlock frees the blocks that were removed under the lock. That takes a
// system call, for which hits must not wait.
func (sh *shard) unlock() {
	if sh.removed == nil {
		sh.mu.Unlock()
		return
	}
	removed := sh.removed
	sh.removed = nil
	sh.mu.Unlock()
	for _, b := range removed {
		b.unhold()
	}
}

// peek finds an item without counting a use.
func (sh *shard) peek(hash uint64) *item { return sh.items[hash] }

// touch makes an item the newest of its list, or of the protected one.
func (l *lru) touch(sh *shard, it *item, promote bool) {
	if l.frozen.Load() {
		return
	}
	if promote && it.list != protected {
		l.unlink(sh, it)
		l.link(sh, it, protected)
		return
	}
	// Passing blocks go in the order of arrival: one that has been read is less
	// wanted than the next, not more.
	if it.list == passing {
		return
	}
	// An item used since the last insertion is as new as any, and moving it
	// would cost a large cache several CPU cache misses.
	if now := l.clock.Load(); it.tick != now {
		sh.lists[it.list].remove(it)
		sh.lists[it.list].push(it)
		it.tick = now
	}
}

// insert adds an item, in place of any with its hash.
func (l *lru) insert(sh *shard, it *item, p part) {
	if old := sh.peek(it.hash); old != nil {
		l.remove(sh, old)
	}
	list := uint8(probation)
	it.noGhost = p != ordinary
	switch ghost := it.ghost(); {
	case p == tail:
		list = passing
	case p == ordinary && len(sh.ghosts) > 0 && *sh.ghost(ghost) == fingerprint(ghost):
		*sh.ghost(ghost), list = 0, protected
		if it.block == nil {
			it.asks++ // it was asked for before its eviction
		}
	}
	sh.items[it.hash] = it
	l.link(sh, it, list)
	l.used.Add(itemOverhead)
}

func (l *lru) remove(sh *shard, it *item) {
	l.setEntries(sh, it, nil)
	l.unlink(sh, it)
	delete(sh.items, it.hash)
	l.used.Add(-itemOverhead)
	if it.block != nil {
		sh.removed = append(sh.removed, it.block)
	}
}

// setEntries replaces the entries of an item that is linked.
func (l *lru) setEntries(sh *shard, it *item, entries []*Entry) {
	l.charge(it, weightOf(entries).minus(weightOf(it.entries)))
	l.objects.Add(int64(len(entries) - len(it.entries)))
	sh.dropEncodings(it.entries, entries)
	it.entries = entries
	if len(entries) > 0 {
		it.newest, it.key = entries[0], entries[0].Key
	}
}

func weightOf(entries []*Entry) (w weight) {
	for _, e := range entries {
		w = w.plus(e.encodingsWeight())
		w.heap += e.cost()
	}
	return w
}

// charge changes the size of an item that is linked.
func (l *lru) charge(it *item, change weight) {
	l.used.Add(change.heap)
	l.bytes[it.list].Add(change.heap + change.blocks)
	it.size += change.heap + change.blocks
}

func (l *lru) link(sh *shard, it *item, list uint8) {
	it.list, it.tick = list, l.clock.Add(1)
	if sh.lists[list].length == 0 {
		l.oldest[list][shardOf(it.hash)].Store(it.tick)
	}
	sh.lists[list].push(it)
	l.bytes[list].Add(it.size)
}

func (l *lru) unlink(sh *shard, it *item) {
	sh.lists[it.list].remove(it)
	l.bytes[it.list].Add(-it.size)
}

// unprotected returns the room that new objects can have.
func (l *lru) unprotected() int64 {
	room := l.room()
	return room - min(l.bytes[protected].Load(), room/100*protectedPercent)
}

// passingShare is how much of a full memory the passing list keeps.
func (l *lru) passingShare() int64 { return min(max(l.room()/8, minPassing), l.unprotected()/2) }

// trim evicts until the budget holds, or until more would be in vain. The
// caller must hold no shard's lock.
func (l *lru) trim() {
	for l.exceeded() {
		room, hit := l.room(), l.bytes[protected].Load()
		listed := hit + l.bytes[probation].Load() + l.bytes[passing].Load()
		if listed <= room/2 && -l.spare() <= maxOverdraft {
			return // readers, fills and the disk's queue hold the rest, and will give it back
		}
		// When they hold much, the lists shrink, and new objects must still find a place.
		crowded := hit > min(room/100*protectedPercent, listed/8*7)
		switch {
		case l.bytes[passing].Load() > l.passingShare() && l.takeOldest(passing, l.evict):
		case crowded && l.takeOldest(protected, l.demote):
		case l.takeOldest(probation, l.evict), l.takeOldest(passing, l.evict), l.takeOldest(protected, l.evict):
		default:
			return
		}
	}
}

func (l *lru) demote(sh *shard, it *item) {
	if l.unprotecting != nil {
		l.unprotecting(it)
	}
	l.unlink(sh, it)
	l.link(sh, it, probation)
}

func (l *lru) evict(sh *shard, it *item) {
	if it.list == protected {
		l.demote(sh, it)
	}
	if !it.noGhost {
		sh.addGhost(it.ghost())
	}
	if l.evicting != nil {
		l.evicting(it)
	}
	l.evictions.Add(uint64(len(it.entries)))
	l.remove(sh, it)
}

func (sh *shard) addGhost(hash uint64) {
	held := sh.lists[probation].length + sh.lists[protected].length
	if len(sh.ghosts) < held || len(sh.ghosts) > 4*held+8 {
		sh.ghosts = make([]uint32, held+held/2)
	}
	*sh.ghost(hash) = fingerprint(hash)
}

func (sh *shard) ghost(hash uint64) *uint32 { return &sh.ghosts[hash%uint64(len(sh.ghosts))] }

func fingerprint(hash uint64) uint32 { return uint32(hash>>24) | 1 }

// takeOldest passes the oldest item of a list to take, with its shard
// locked. It reports whether there was one.
func (l *lru) takeOldest(list int, take func(*shard, *item)) bool {
	const (
		empty   = math.MaxUint64
		claimed = empty - 1 // by another caller, who will put the bound right
	)
	for {
		at, bound := 0, uint64(empty)
		for i := range shards {
			if tick := l.oldest[list][i].Load(); tick < bound {
				at, bound = i, tick
			}
		}
		if bound == empty {
			return false
		}
		// Without the claim, all who evict at one moment would queue for one shard.
		if !l.oldest[list][at].CompareAndSwap(bound, claimed) {
			continue
		}
		sh := &l.shards[at]
		sh.mu.Lock()
		it := sh.lists[list].oldest
		taken := it != nil && it.tick <= bound
		if taken {
			take(sh, it)
			it = sh.lists[list].oldest
		}
		bound = empty
		if it != nil {
			bound = it.tick
		}
		l.oldest[list][at].Store(bound)
		sh.unlock()
		if taken {
			return true
		}
	}
}

// each passes every item of a shard to visit, with the shard locked.
func (sh *shard) each(visit func(*item)) {
	sh.mu.Lock()
	defer sh.unlock()
	for _, list := range sh.lists {
		for it := list.oldest; it != nil; it = it.newer {
			visit(it)
		}
	}
}

// protects reports whether the item with a hash has been used again.
func (l *lru) protects(hash uint64) bool {
	sh := l.lock(hash)
	defer sh.unlock()
	it := sh.peek(hash)
	return it != nil && it.list == protected
}
