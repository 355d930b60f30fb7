package store

import (
	"hash/crc32"
)

// version is an entry with the checksum that its record has, or would have.
// That lets it be compared with the index, without a read.
type version struct {
	*Entry
	sum uint32
}

func versionOf(e *Entry) version {
	return version{e, crc32.ChecksumIEEE(appendEntry(make([]byte, 0, e.cost()), e))}
}

// isCurrent reports whether v is the version in the queue or the index. It needs d.mu.
func (d *disk) isCurrent(hash uint64, v version) bool {
	tag := d.salt.variant(v.Entry)
	if j := d.pendingJob(hash, tag); j != nil {
		return j.entry != nil && j.entry.sameVersion(v.Entry)
	}
	p, ok := d.index.lookup(hash, tag)
	return ok && p.sum == v.sum && v.Lease == 0
}

// hasVersion is isCurrent for a caller that does not hold d.mu.
func (d *disk) hasVersion(hash uint64, v version) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.isCurrent(hash, v)
}

// isHeld is like isCurrent, but also accepts a record that stands in for v.
func (d *disk) isHeld(hash uint64, v version) bool {
	if v.saving != byStandIn {
		return d.isCurrent(hash, v)
	}
	if j := d.pendingJob(hash, d.salt.variant(v.Entry)); j != nil && j.entry != nil && v.renews(j.entry) {
		return true
	}
	return d.isCurrent(hash, v) || d.isCurrent(hash, version{v.Entry, v.standIn})
}

// holds is isHeld for a caller that does not hold d.mu.
func (d *disk) holds(hash uint64, v version) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.isHeld(hash, v)
}

func (d *disk) dropVersion(hash uint64, v version) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.isHeld(hash, v) {
		d.forget(hash, d.salt.variant(v.Entry))
	}
}
