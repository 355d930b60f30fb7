package store

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ringcdn/ringcdn/internal/task"
)

const (
	// minQueued lets the smallest cache take a burst of fills.
	minQueued = 32 << 20

	jobOverhead = 192
)

// disk is the lower tier. Callers change only its index and its queue, which
// are in memory, so what they put or remove shows at once; one goroutine,
// the writer, makes the files follow.
//
// A key's entries are changed with its shard locked. So whenever both tiers
// have a variant, they have the same version of it, or memory has a renewal
// of the disk's.
type disk struct {
	memory *memory
	salt   salt
	faults *faults
	reads  *reads
	usable atomic.Int64 // the writer's limit, for others to read

	renewing atomic.Int64 // bytes of renewals in the queue
	stranded atomic.Bool  // files that the index lacks could not be removed, so a later run may load them

	wake chan struct{}
	done chan struct{} // closed when the writer has ended

	mu       sync.Mutex
	index    index
	queue    []*job
	pending  map[uint64][]*job // by hash, oldest first: jobs that are not yet in the index
	removals []place           // whose rows are still to be zeroed
	unerased map[uint64]bool   // the hashes of those, and of the rows being zeroed
	round    *round            // the writer's next
	walkers  int               // records do not move while there are any
	sweeps   int               // how many are under way
	paused   bool              // the disk is failing, so nothing is queued
	closed   bool
}

// job is a record to be written: an entry, a block, or the data of a record that moves.
type job struct {
	row
	kind      kind
	cost      int64 // counted in budget.queued
	cancelled bool
	renewal   bool // it takes none of the budget; see [disk.saveRenewal]

	entry *Entry
	block *Block
	data  []byte
	from  place
	used  bool // the record is to count as hit
}

// putEntry replaces a variant. It reports false if the queue is full.
func (d *disk) putEntry(hash uint64, e *Entry) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.replaceEntry(hash, e, false)
}

func (d *disk) replaceEntry(hash uint64, e *Entry, renewal bool) bool {
	j := &job{row: row{hash: hash, tag: d.salt.variant(e)}, kind: e.kind(), cost: jobOverhead + e.cost(), entry: e, renewal: renewal}
	d.forget(hash, j.tag)
	if !e.savable() {
		return true
	}
	var buf [4]place
	saved, pending := d.index.find(buf[:0], hash), d.pending[hash]
	switch {
	case len(saved)+len(pending) < MaxVariants:
	case len(saved) > 0:
		d.remove(saved[len(saved)-1])
	default:
		d.cancel(pending[0])
	}
	return d.enqueue(j)
}

// putBlock adds a block that is not there yet. It reports false if the queue is full.
func (d *disk) putBlock(name blockName, b *Block) bool {
	j := &job{row: row{hash: name.hash(), tag: name.tag()}, kind: bodyBlock, cost: jobOverhead + int64(b.Len()), block: b}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.has(j.hash, j.tag) || d.enqueue(j)
}

func (d *disk) enqueue(j *job) bool {
	m := d.memory
	full := !j.renewal && m.queued.Load()+j.cost > max(min(m.room()/2, m.unprotected()-m.pinned.Load()), minQueued)
	if full || d.paused || d.closed {
		d.faults.skipped.Add(1)
		return !full
	}
	d.account(j, 1)
	d.queue = append(d.queue, j)
	d.pending[j.hash] = append(d.pending[j.hash], j)
	task.Signal(d.wake)
	return true
}

// account takes (1) or gives back (-1) the memory that a queued job holds.
func (d *disk) account(j *job, sign int) {
	d.memory.queued.Add(int64(sign) * j.cost)
	switch {
	case j.renewal:
		d.renewing.Add(int64(sign) * j.cost)
	case j.block != nil:
		j.block.count(0, sign) // a block counts its own memory
	default:
		d.memory.used.Add(int64(sign) * j.cost)
	}
}

func (d *disk) pendingJob(hash uint64, tag uint32) *job {
	for _, j := range d.pending[hash] {
		if j.tag == tag {
			return j
		}
	}
	return nil
}

func (d *disk) has(hash uint64, tag uint32) bool {
	_, saved := d.index.lookup(hash, tag)
	return saved || d.pendingJob(hash, tag) != nil
}

// cancel hides a job from lookups. It stays in the queue until the writer
// reaches it and gives back its memory.
func (d *disk) cancel(j *job) {
	if j.cancelled {
		return
	}
	j.cancelled = true
	rest := slices.DeleteFunc(d.pending[j.hash], func(other *job) bool { return other == j })
	d.pending[j.hash] = rest
	if len(rest) == 0 {
		delete(d.pending, j.hash)
	}
}

// remove takes a record out of the index, if it is still there.
func (d *disk) remove(p place) {
	if rec := p.current(); rec != nil {
		d.index.unlink(p.seg, rec)
		d.removals, d.unerased[p.hash] = append(d.removals, p), true
		task.Signal(d.wake)
	}
}

func (d *disk) forget(hash uint64, tag uint32) {
	if j := d.pendingJob(hash, tag); j != nil {
		d.cancel(j)
	}
	if p, ok := d.index.lookup(hash, tag); ok {
		d.remove(p)
	}
}

// hasBlock leaves out what a stalled disk could not supply, so that it is fetched.
func (d *disk) hasBlock(name blockName) bool {
	hash, tag := name.hash(), name.tag()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.reads.stalled() {
		return d.pendingJob(hash, tag) != nil
	}
	return d.has(hash, tag)
}

func (d *disk) dropBlock(name blockName) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.forget(name.hash(), name.tag())
}

func (d *disk) countSweeps(change int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sweeps += change
}

// close waits for the writer to finish the queue.
func (d *disk) close() {
	d.mu.Lock()
	d.closed = true
	d.mu.Unlock()
	task.Signal(d.wake)
	<-d.done
}
