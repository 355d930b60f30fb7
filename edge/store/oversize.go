package store

// A body that is too large for a tier would, block by block, push out all else
// and then its own start, and so never be hit. Such a body keeps only a fixed
// head in the tier, and none of its blocks is ever protected.

// part is what a block is to a tier.
type part uint8

const (
	ordinary part = iota // of a body that fits
	head                 // of an oversized body: kept, but never protected
	tail                 // of an oversized body: passes through memory, and is not written to disk
)

// partOf places a block in a tier of the given room, of which unclaimed is open
// to new objects.
func partOf(e *Entry, index, room, unclaimed int64) part {
	start := index * BlockSize
	switch {
	case e.Size < 0 && start <= room/holdableShare:
		return ordinary
	case e.Size < 0 && !oversized(start, room):
		return head // it may yet turn out to be oversized
	case e.Size >= 0 && !oversized(e.Size, room):
		return ordinary
	case start <= unclaimed/4*3: // the rest is left for other new objects
		return head
	}
	return tail
}

func oversized(size, room int64) bool { return size > max(room/100*protectedPercent, BlockSize) }

func (l *lru) partOf(e *Entry, index int64) part {
	return partOf(e, index, l.room(), l.unprotected()-l.passingShare())
}

func (d *disk) partOf(e *Entry, index int64) part {
	room := d.usable.Load()
	return partOf(e, index, room, room-min(d.index.used.Load(), room/usedShare))
}
