package store

import (
	"slices"
	"strings"
	"time"

	"github.com/ringcdn/ringcdn/internal/message"
)

// An entry's record includes an inline body, so saving each revalidation would
// write that body again and again. A renewal is therefore kept in memory only:
//
//   - If nothing but the date has changed, the older record stands in for it.
//     Loading that is safe: it has the same header, and is only staler.
//   - Otherwise the record is removed, and the renewal is written when memory
//     evicts it or the store closes.

// rewriteInterval is how much newer than the last write a renewal must be, to be
// written at once. It keeps the records of long-lived objects fresh.
const rewriteInterval = 5 * time.Minute

// maxRenewing bounds the evicted renewals that wait for the disk.
const maxRenewing = 8 << 20

// saving says how the disk holds an entry.
type saving uint8

const (
	asItIs saving = iota
	byStandIn
	notYet
)

// renews reports whether e is the same response as old, confirmed since.
func (e *Entry) renews(old *Entry) bool {
	return len(e.Body) > 0 && e.Lease == 0 && old.Lease == 0 && e.sameVariant(old) &&
		e.Freshness.Born > old.Freshness.Born && e.Stamp >= old.Stamp && string(e.Body) == string(old.Body)
}

// onlyRedates reports whether a renewal says the same as old, but for its date.
func (e *Entry) onlyRedates(old *Entry) bool {
	redated := old.Freshness
	redated.Born = e.Freshness.Born
	return e.Freshness == redated && e.Status == old.Status && e.Personal == old.Personal &&
		slices.Equal(undatedFields(e.Fields), undatedFields(old.Fields))
}

// undatedFields sorts by name, since a revalidation changes the order.
func undatedFields(lines message.Lines) (fields []message.Field) {
	for name, value := range lines.All() {
		if name != "Date" {
			fields = append(fields, message.Field{Name: name, Value: value})
		}
	}
	slices.SortStableFunc(fields, func(a, b message.Field) int { return strings.Compare(a.Name, b.Name) })
	return fields
}

// renew deals with an entry that need not be written now, and reports whether
// e is one. old is what e replaces in memory. The caller holds the key's shard.
func (d *disk) renew(hash uint64, e, old *Entry) bool {
	written := old.Freshness.Born
	if old.saving != asItIs {
		written = old.written
	}
	if !e.renews(old) || e.Freshness.Born-written >= int64(rewriteInterval) {
		return false
	}
	if old.saving == notYet || !e.onlyRedates(old) {
		e.saving, e.written = notYet, written
		d.mu.Lock()
		defer d.mu.Unlock()
		d.forget(hash, d.salt.variant(e))
		return true
	}
	record := version{old, old.standIn}
	if old.saving == asItIs {
		record = versionOf(old)
	}
	if !d.holds(hash, record) {
		return false
	}
	e.saving, e.written, e.standIn = byStandIn, written, record.sum
	return true
}

// saveEvicted queues the renewals that have no record. The caller holds their shard.
func (d *disk) saveEvicted(it *item) {
	for _, e := range it.entries {
		if e.saving == notYet && d.renewing.Load() < maxRenewing {
			d.saveRenewal(it.hash, e)
		}
	}
}

// saveRenewals queues all that have no record, when the store closes.
func (d *disk) saveRenewals() {
	for i := range d.memory.shards {
		d.memory.shards[i].each(func(it *item) {
			for _, e := range it.entries {
				if e.saving == notYet {
					d.saveRenewal(it.hash, e)
				}
			}
		})
	}
}

// saveRenewal does not charge the write to the memory. If it did, evicting a
// renewal would free nothing, and one insert could evict all of them.
func (d *disk) saveRenewal(hash uint64, e *Entry) {
	d.mu.Lock()
	defer d.mu.Unlock()
	// A sweep that has done the disk, and not yet memory, would miss the entry in both.
	if d.sweeps == 0 && !d.closed {
		d.replaceEntry(hash, e, true)
	}
}
