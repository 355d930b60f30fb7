package store

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/ringcdn/ringcdn/internal/durable"
	"github.com/ringcdn/ringcdn/internal/task"
)

// deleteWait bounds how long Delete waits for a slow disk.
const deleteWait = 250 * time.Millisecond

// round is one pass of the writer over the removals.
type round struct {
	done chan struct{}
	sync bool        // someone wants the removals to survive a power cut
	late atomic.Bool // someone has given up waiting for it
	err  error       // set before done is closed
}

func newRound() *round { return &round{done: make(chan struct{})} }

// awaitBriefly waits for the round, unless the writer is known to be held up.
// It reports whether it saw the round end.
func (r *round) awaitBriefly() bool {
	if r.late.Load() {
		return false
	}
	select {
	case <-r.done:
		return true
	case <-time.After(deleteWait):
		r.late.Store(true)
		return false
	}
}

// dropKey removes all of a key's entries. If the files may have any, it returns
// the round that will remove them.
func (d *disk) dropKey(hash uint64) *round {
	d.mu.Lock()
	defer d.mu.Unlock()
	saved := d.index.find(nil, hash)
	if len(saved)+len(d.pending[hash]) == 0 && !d.unerased[hash] || d.closed {
		return nil
	}
	for len(d.pending[hash]) > 0 {
		d.cancel(d.pending[hash][0])
	}
	for _, p := range saved {
		d.remove(p)
	}
	task.Signal(d.wake)
	return d.round
}

// awaitErased waits briefly for what dropKey returned, and reports whether the
// files are rid of the key's entries.
func (d *disk) awaitErased(hash uint64, r *round) bool {
	ended := r == nil || r.awaitBriefly()
	if !ended {
		d.mu.Lock()
		ended = !d.unerased[hash] // they may have been only in the queue
		d.mu.Unlock()
	}
	return ended && !d.stranded.Load()
}

func (d *disk) isBehind() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.round.late.Load() || d.stranded.Load()
}

// sync waits until all removals so far would survive a power cut.
func (d *disk) sync(ctx context.Context) error {
	d.mu.Lock()
	r, closed := d.round, d.closed
	r.sync = true
	d.mu.Unlock()
	if closed {
		return errClosed
	}
	task.Signal(d.wake)
	select {
	case <-r.done:
		return r.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// finishRound applies the removals made so far to the files.
func (w *writer) finishRound() {
	w.mu.Lock()
	r := w.round
	w.round = newRound()
	w.mu.Unlock()
	erased := w.eraseRemovals()
	if r.sync {
		r.err = w.sync()
	}
	close(r.done)
	for _, p := range erased {
		if p.kind == blockEntry && p.seg.handle != 0 {
			w.freeBody(p)
		}
	}
}

func (w *writer) eraseRemovals() []place {
	w.mu.Lock()
	removals := w.removals
	w.removals = nil
	w.mu.Unlock()
	if len(removals) == 0 {
		return nil
	}
	var zeros [rowSize]byte
	for _, p := range removals {
		if p.seg.handle == 0 {
			continue
		}
		if _, err := p.seg.index.WriteAt(zeros[:], int64(p.number)*rowSize); err != nil {
			w.fail(err)
			w.drop(p.seg) // the only other way to keep the record from coming back
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.unerased = map[uint64]bool{}
	for _, p := range w.removals {
		w.unerased[p.hash] = true
	}
	return removals
}

// sync returns nil only if nothing that was removed can be loaded again.
func (w *writer) sync() error {
	if err := w.tidy(); err != nil {
		return err
	}
	for _, seg := range w.index.segments {
		if err := durable.Sync(seg.index); err != nil {
			w.fail(err)
			w.drop(seg)
			return err
		}
	}
	return durable.Sync(w.folder.lock)
}

// freeBody drops the blocks of a removed entry, unless another entry uses them.
func (w *writer) freeBody(p place) {
	e := w.readEntry(p, (*segment).read)
	if e == nil || usesBody(w.memory.entries(p.hash, e.Key), e.BodyID) {
		return
	}
	for other := range w.entries(p.hash, e.Key, false, (*segment).read) {
		if other.BodyID == e.BodyID {
			return
		}
	}
	w.memory.dropBody(w.disk, e.BodyID, p.hash, e.blocks())
}
