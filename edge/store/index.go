package store

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"sync/atomic"
	"unsafe"
)

const (
	// maxRecords and maxSegments are what a ref can name. Each segment also
	// keeps two files open.
	maxRecords  = math.MaxUint16
	maxSegments = 1 << 13

	// tableBits splits the index, so that growing it never holds the lock for long.
	tableBits  = 8
	minBuckets = 4

	recordCost = int64(unsafe.Sizeof(record{})) + 1 // 1 for its flag in trust.checked
	bucketCost = int64(unsafe.Sizeof(ref(0)))
)

// ref names a record: its segment's handle, then its number there. 0 is none.
type ref uint32

// record is a row as it is kept in memory. It has no pointers, so the
// collector does not look at the index.
type record struct {
	row
	next   ref // in its bucket
	kind   kind
	used   bool // it has been hit, and is protected from eviction
	wanted bool // chosen to be copied to memory
}

func (r *record) size() int64 { return int64(r.length) + rowSize }

// place is a copy of a record, with its segment and its number there.
type place struct {
	record
	seg    *segment
	number int
}

// index finds records by hash. It chains them through the segments' own
// lists, which takes under 40 bytes a record, a third of a map of lists.
type index struct {
	budget   *budget
	segments []*segment // oldest first
	handles  []*segment
	tables   [1 << tableBits]table
	entries  int64
	size     int64 // of all segments

	used atomic.Int64 // the size of the records that have been hit; read without the lock
}

type table struct {
	buckets []ref // a power of two, or none
	count   int
}

func (x *index) charge(bytes int64) {
	x.budget.index.Add(bytes)
	x.budget.used.Add(bytes)
}

func (x *index) at(r ref) *record { return &x.handles[r>>16].records[r&maxRecords] }

func (x *index) table(hash uint64) *table { return &x.tables[hash>>(64-tableBits)] }

func (t *table) bucket(hash uint64) *ref { return &t.buckets[hash&uint64(len(t.buckets)-1)] }

// find appends to found the records with a hash, newest first.
func (x *index) find(found []place, hash uint64) []place {
	t := x.table(hash)
	if t.count == 0 {
		return found
	}
	for r := *t.bucket(hash); r != 0; r = x.at(r).next {
		if rec := x.at(r); rec.hash == hash {
			found = append(found, place{*rec, x.handles[r>>16], int(r & maxRecords)})
		}
	}
	slices.SortFunc(found, func(a, b place) int {
		return cmp.Or(cmp.Compare(b.seg.number, a.seg.number), b.number-a.number)
	})
	return found
}

// lookup returns the record with a hash and a tag. There is one at most.
func (x *index) lookup(hash uint64, tag uint32) (place, bool) {
	if t := x.table(hash); t.count > 0 {
		for r := *t.bucket(hash); r != 0; r = x.at(r).next {
			if rec := x.at(r); rec.hash == hash && rec.tag == tag {
				return place{*rec, x.handles[r>>16], int(r & maxRecords)}, true
			}
		}
	}
	return place{}, false
}

// current returns the record itself, or nil if it has been removed.
func (p place) current() *record {
	if p.seg.handle == 0 || p.seg.records[p.number].kind == 0 {
		return nil
	}
	return &p.seg.records[p.number]
}

// add gives a segment its next record, which may be a removed one.
func (x *index) add(seg *segment, s row, k kind) {
	before := cap(seg.records)
	seg.records = append(seg.records, record{row: s, kind: k})
	if grown := cap(seg.records) - before; grown > 0 {
		x.charge(int64(grown) * recordCost)
	}
	if k == 0 {
		return
	}
	t := x.table(s.hash)
	if t.count >= len(t.buckets) {
		x.rehash(t, t.count+1)
	}
	r := ref(seg.handle)<<16 | ref(len(seg.records)-1)
	rec, head := x.at(r), t.bucket(s.hash)
	rec.next, *head = *head, r
	x.count(seg, rec, 1)
}

// unlink removes a record that is current.
func (x *index) unlink(seg *segment, rec *record) {
	t := x.table(rec.hash)
	link := t.bucket(rec.hash)
	for x.at(*link) != rec {
		link = &x.at(*link).next
	}
	*link = rec.next
	x.count(seg, rec, -1)
	rec.kind = 0
	if len(t.buckets) > minBuckets && t.count < len(t.buckets)/8 {
		x.rehash(t, 2*t.count)
	}
}

func (x *index) count(seg *segment, rec *record, n int) {
	x.table(rec.hash).count += n
	seg.live += int64(n) * rec.size()
	if rec.used {
		x.countUsed(seg, int64(n)*rec.size())
	}
	if rec.kind != bodyBlock {
		x.entries += int64(n)
	}
}

// markUsed notes a hit on a record that is current.
func (x *index) markUsed(p place) {
	if rec := p.current(); !rec.used {
		rec.used = true
		x.countUsed(p.seg, rec.size())
	}
}

func (x *index) countUsed(seg *segment, bytes int64) {
	seg.used += bytes
	x.used.Add(bytes)
}

// rehash gives a table room for a number of records.
func (x *index) rehash(t *table, room int) {
	old := t.buckets
	t.buckets = make([]ref, 1<<bits.Len(uint(max(room, minBuckets)-1)))
	x.charge(int64(len(t.buckets)-len(old)) * bucketCost)
	for _, r := range old {
		for r != 0 {
			rec := x.at(r)
			head := t.bucket(rec.hash)
			*head, rec.next, r = r, *head, rec.next
		}
	}
}

// reserve makes room for a segment's records, or gives back what is spare.
func (x *index) reserve(seg *segment, room int) {
	x.charge(int64(room-cap(seg.records)) * recordCost)
	seg.records = append(make([]record, 0, room), seg.records...)
}

func (x *index) grow(seg *segment, bytes int64) {
	seg.size += bytes
	x.size += bytes
}

// attach adds a segment as the newest.
func (x *index) attach(seg *segment) {
	if len(x.handles) == 0 {
		x.handles = []*segment{nil}
	}
	handle := slices.Index(x.handles[1:], nil) + 1
	if handle == 0 {
		handle, x.handles = len(x.handles), append(x.handles, nil)
	}
	seg.handle, x.handles[handle] = uint16(handle), seg
	x.segments = append(x.segments, seg)
}

// detach takes out a segment that has no current record.
func (x *index) detach(seg *segment) {
	x.segments = slices.DeleteFunc(x.segments, func(other *segment) bool { return other == seg })
	x.charge(-int64(cap(seg.records)) * recordCost)
	x.size -= seg.size
	x.handles[seg.handle] = nil
	seg.handle, seg.records = 0, nil
}
