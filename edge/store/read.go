package store

import (
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"math/rand/v2"
	"slices"
)

// Once memory is full, one in promoteOdds reads of a block copies it there. A
// copy costs several hits, and this soon finds the hot blocks without churning
// on the rest.
const promoteOdds = 1024

// discard removes a record that cannot be read, unless the disk was only slow.
func (d *disk) discard(p place, err error) {
	if errors.Is(err, errSlow) {
		return
	}
	d.faults.fail(damaged, fmt.Errorf("%s%s at %d: %w", p.seg.name, dataSuffix, p.offset, err))
	d.mu.Lock()
	defer d.mu.Unlock()
	p.kind = 0 // its blocks cannot be freed, since the record that names them is unreadable
	d.remove(p)
}

// readRecord returns a record's bytes, checked, or nil.
func (d *disk) readRecord(p place, read readFunc) []byte {
	data := make([]byte, p.length)
	err := read(p.seg, data, int64(p.offset))
	if err == nil && crc32.ChecksumIEEE(data) != p.sum {
		err = errChecksum
	}
	if err != nil {
		d.discard(p, err)
		return nil
	}
	return data
}

func (d *disk) readEntry(p place, read readFunc) *Entry {
	return parseEntry(d.readRecord(p, read))
}

// entries yields a key's entries, newest first, reading each when it is reached.
func (d *disk) entries(hash uint64, key string, use bool, read readFunc) iter.Seq[version] {
	return func(yield func(version) bool) {
		var buf [4]place
		queued, saved := d.findEntries(buf[:0], hash, use)
		defer func() {
			for _, p := range saved {
				p.seg.release()
			}
		}()
		for _, e := range slices.Backward(queued) {
			if e.Key == key && !yield(versionOf(e)) {
				return
			}
		}
		for _, p := range saved {
			if e := d.readEntry(p, read); e != nil && e.Key == key && !yield(version{e, p.sum}) {
				return
			}
		}
	}
}

// findEntries retains the segment of each place that it returns.
func (d *disk) findEntries(buf []place, hash uint64, use bool) (queued []*Entry, saved []place) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, j := range d.pending[hash] {
		if j.entry != nil {
			queued = append(queued, j.entry)
		}
	}
	saved = slices.DeleteFunc(d.index.find(buf, hash), func(p place) bool { return p.kind == bodyBlock })
	for _, p := range saved {
		p.seg.retain()
		if use {
			d.index.markUsed(p)
		}
	}
	return queued, saved
}

// blockRequest is one reader's wish for a block.
type blockRequest struct {
	name    blockName
	part    part // in memory
	hit     bool // it counts towards keeping the block on disk
	mayWait bool
}

// block returns a block that has passed its checksum, or nil.
func (d *disk) block(req blockRequest) *Block {
	b, p := d.findBlock(req)
	if p.seg == nil {
		return b
	}
	defer p.seg.release()
	wanted := (p.wanted || d.memory.hasSpare(int64(p.length))) && !d.memory.strained()
	if !wanted && p.trusted() {
		return p.block(d.memory)
	}
	if !req.mayWait {
		return nil
	}
	buf := d.reads.buffer()
	if buf == nil {
		return nil
	}
	defer d.reads.giveBack(buf)
	p.distrust()
	// A file that has just changed could change again while the block is sent
	// from it. So the block is copied to memory, unless there is no room.
	if changed, settled := p.seg.observe(); !wanted && (settled || d.memory.strained()) {
		if !d.check(p, buf, nil) {
			return nil
		}
		if !settled || p.vouch(changed) {
			return p.block(d.memory)
		}
	}
	b = d.memory.newBlock(int(p.length))
	if !d.check(p, buf, b) {
		b.Release()
		return nil
	}
	d.memory.putBlock(req.name, req.part, b)
	return b
}

// findBlock returns a queued block, or else the place of a saved one with its
// segment retained, or neither.
func (d *disk) findBlock(req blockRequest) (*Block, place) {
	hash, tag := req.name.hash(), req.name.tag()
	d.mu.Lock()
	defer d.mu.Unlock()
	if j := d.pendingJob(hash, tag); j != nil && j.block != nil {
		j.block.Retain()
		return j.block, place{}
	}
	p, ok := d.index.lookup(hash, tag)
	if !ok || p.kind != bodyBlock {
		return nil, place{}
	}
	p.wanted = p.wanted || rand.Uint32N(promoteOdds) == 0 && d.memory.holdable(int64(p.length))
	p.current().wanted = p.wanted && !req.mayWait // copying needs a caller that may wait, so the wish is kept for one
	if req.hit {
		d.index.markUsed(p)
	}
	p.seg.retain()
	return nil, p
}

// check reads a block, into b unless that is nil, and reports whether it is sound.
func (d *disk) check(p place, buf *[readSize]byte, b *Block) bool {
	var sum uint32
	for done := uint32(0); done < p.length; done += readSize {
		piece := buf[:min(readSize, p.length-done)]
		if err := d.reads.soon(p.seg, piece, int64(p.offset)+int64(done)); err != nil {
			d.discard(p, err)
			return false
		}
		sum = crc32.Update(sum, crc32.IEEETable, piece)
		if b != nil {
			b.Write(piece)
		}
	}
	if sum != p.sum {
		d.discard(p, errChecksum)
	}
	return sum == p.sum
}

// block returns the record as a block that stays in its file.
func (p place) block(m *memory) *Block {
	p.seg.retain()
	b := &Block{memory: m, segment: p.seg, file: p.seg.data, offset: int64(p.offset), pins: 1}
	b.length.Store(int64(p.length))
	return b
}
