package store

import "slices"

const (
	// The store leaves a sixteenth of its volume free, up to maxReserve, for
	// the purge log and the certificates.
	maxReserve = 256 << 20

	// lockedRecords is how many records are visited in one hold of the lock.
	lockedRecords = 1024

	// Records that were hit stay through any number of new writes, as long as
	// they take at most a usedShare of the disk. Past that, the oldest of them
	// must be hit again.
	usedShare = 2

	// moveBytes bounds one step of moving records, which are held on the heap.
	moveBytes = 2 << 20
)

// victim is a segment that is being emptied.
type victim struct {
	seg  *segment
	next int  // the first record not yet looked at
	all  bool // it is mostly waste, so whatever is left in it is kept
}

// indexLimit is the most memory that the index may take.
func (w *writer) indexLimit() int64 { return w.memory.capacity.Load() / 3 * 2 }

// measureVolume lowers the limit to what the volume has room for.
func (w *writer) measureVolume() {
	if w.folder == nil {
		return
	}
	w.limit = min(w.capacity, max(w.index.size+spareSpace(w.folder.lock), 0))
	w.usable.Store(w.limit)
}

// over reports whether a limit would be passed with more bytes and records,
// and logs it unless the limit is cache.disk.
func (w *writer) over(bytes int64, records int) bool {
	switch {
	case w.index.size+bytes > w.limit:
		if w.limit < w.capacity {
			w.faults.warn(volumeFull, "usable_bytes", w.limit)
		}
	case w.memory.index.Load()+int64(records)*recordCost > w.indexLimit():
		w.faults.warn(indexFull)
	default:
		return len(w.index.segments) >= maxSegments
	}
	return true
}

// makeRoom drops cold segments until there is room for more bytes.
func (w *writer) makeRoom(bytes int64) bool {
	for w.over(bytes, 0) {
		if len(w.index.segments) == 0 || bytes > w.limit {
			return false
		}
		w.drop(w.coldest())
	}
	return true
}

// reclaim keeps some room ahead of the writes, and reports whether it did
// anything. Unlike makeRoom it first moves what is worth keeping, in short
// steps, so that the queue is not kept waiting.
func (w *writer) reclaim() bool { return w.reclaimFor(2*w.segmentSize(), 2*w.segmentRecords()) }

// reclaimFor takes one such step, if there is no room for so many bytes and records.
func (w *writer) reclaimFor(bytes int64, records int) bool {
	// Too small a disk has no room to spare for this.
	if len(w.index.segments) < 8 || !w.over(bytes, records) {
		return false
	}
	if w.victim.seg == nil {
		w.chooseVictim()
	}
	v := &w.victim
	seg := v.seg
	if v.next >= len(seg.records) || !w.mayMove() {
		w.drop(seg)
		return true
	}
	w.write(w.collect())
	return true
}

func (w *writer) mayMove() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return !w.paused && w.walkers == 0 && (w.victim.all || w.credit > 0)
}

// noteHits has the disk protect an item that memory stops protecting. Its hits
// never reached the disk.
func (d *disk) noteHits(it *item) {
	d.mu.Lock()
	defer d.mu.Unlock()
	var buf [4]place
	for _, p := range d.index.find(buf[:0], it.hash) {
		d.index.markUsed(p)
	}
	for _, j := range d.pending[it.hash] {
		j.used = true
	}
}

// crowded reports whether the records that were hit take more than their share.
// The index may be what limits the disk, so this goes by the files' size.
func (w *writer) crowded() bool { return w.index.used.Load() > w.index.size/usedShare }

// coldest returns the oldest segment. It passes over those that are mostly hit,
// which spares moving their records, unless there are too many.
func (w *writer) coldest() *segment {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.crowded() {
		for _, seg := range w.index.segments {
			if seg.used <= seg.size/4*3 && seg != w.active {
				return seg
			}
		}
	}
	return w.index.segments[0]
}

// chooseVictim takes a segment that is mostly waste, or else the coldest.
func (w *writer) chooseVictim() {
	seg, share := w.coldest(), 0.5
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, other := range w.index.segments {
		if s := float64(other.live) / float64(max(other.size, 1)); s < share && other != w.active {
			seg, share = other, s
		}
	}
	w.victim = victim{seg: seg, all: share < 0.5}
}

// collect reads the victim's next records that are worth keeping.
func (w *writer) collect() (jobs []*job) {
	v := &w.victim
	var bytes int64
	for _, p := range w.places(v.seg, v.next) {
		if bytes >= moveBytes || len(jobs) == batchRecords {
			break
		}
		v.next++
		// A hit in memory does not set the record's used flag, so ask memory too.
		used := p.kind != 0 && (p.used || w.memory.protects(p.hash))
		if p.kind == 0 || !v.all && !used {
			continue
		}
		if data := w.readRecord(p, (*segment).read); data != nil {
			jobs = append(jobs, &job{row: p.row, kind: p.kind, data: data, from: p, used: used && (v.all || !w.crowded())})
			bytes += p.size()
		}
	}
	if !v.all {
		w.credit -= bytes
	}
	return jobs
}

// places returns some of a segment's records, removed or not, from the given one on.
func (d *disk) places(seg *segment, from int) []place {
	d.mu.Lock()
	defer d.mu.Unlock()
	places := make([]place, min(max(len(seg.records)-from, 0), lockedRecords))
	for i := range places {
		places[i] = place{seg.records[from+i], seg, from + i}
	}
	return places
}

// drop deletes a segment.
func (w *writer) drop(seg *segment) {
	if err := w.folder.remove(seg.name+indexSuffix, seg.name+dataSuffix); err != nil {
		w.untidy = true
		w.stranded.Store(true)
		w.fail(err)
	}
	w.unload(seg)
}

// unload takes a segment out of the index.
func (w *writer) unload(seg *segment) {
	for records := range slices.Chunk(seg.records, lockedRecords) {
		w.mu.Lock()
		for i := range records {
			if records[i].kind != 0 {
				w.index.unlink(seg, &records[i])
			}
		}
		w.mu.Unlock()
	}
	w.mu.Lock()
	w.index.detach(seg)
	w.mu.Unlock()
	if w.active == seg {
		w.active = nil
	}
	if w.victim.seg == seg {
		w.victim = victim{}
	}
	seg.retire()
}
