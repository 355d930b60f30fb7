package store

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxReads bounds the reads that wait for the device on behalf of requests,
	// since each takes a thread. As many buffers of readSize check blocks.
	maxReads = 32
	readSize = 256 << 10

	// readPatience is how long a request waits for its turn, and then for its read.
	readPatience = time.Second
)

// errSlow says nothing about the record, which stays in the index.
var errSlow = errors.New("the disk did not answer in time")

// readFunc fills buf from a segment's data file.
type readFunc func(seg *segment, buf []byte, offset int64) error

// reads keeps a slow disk from holding up requests. A read cannot be
// cancelled, so it runs in a goroutine of its own, which the request may leave
// behind. The disk counts as stalled until all such reads have returned.
//
// The writer and walks must not skip a record, so they take no turn and wait
// longer. There are only a few of them.
type reads struct {
	faults   *faults
	patience time.Duration
	cached   func(seg *segment, buf []byte, offset int64) bool // never waits for the device
	device   readFunc

	turns   chan struct{}
	overdue atomic.Int32

	bufferTurns chan struct{}
	buffers     sync.Pool
}

func newReads(f *faults) *reads {
	return &reads{
		faults: f, patience: readPatience, cached: (*segment).readCached, device: (*segment).read,
		turns: make(chan struct{}, maxReads), bufferTurns: make(chan struct{}, maxReads),
		buffers: sync.Pool{New: func() any { return new([readSize]byte) }},
	}
}

func (r *reads) stalled() bool { return r.overdue.Load() > 0 }

// soon is the readFunc for requests. It may give up, with errSlow.
func (r *reads) soon(seg *segment, buf []byte, offset int64) error {
	if r.cached(seg, buf, offset) {
		return nil
	}
	if r.stalled() || !r.take(r.turns) {
		return r.countSlow()
	}
	// The first to set this decides whether buf is filled or the read is left behind.
	var decided atomic.Bool
	result := make(chan error, 1)
	seg.retain()
	go func() {
		defer func() { <-r.turns }()
		defer seg.release()
		pooled := r.buffers.Get().(*[readSize]byte)
		defer r.buffers.Put(pooled)
		own := slices.Grow(pooled[:0], len(buf))[:len(buf)] // buf may have another use by the time the read returns
		err := r.device(seg, own, offset)
		if decided.Swap(true) {
			r.overdue.Add(-1)
			return
		}
		copy(buf, own)
		result <- err
	}()
	select {
	case err := <-result:
		return err
	case <-time.After(r.patience):
	}
	if decided.Swap(true) {
		return <-result
	}
	r.overdue.Add(1)
	go r.faults.warn(stalled) // the log may be on the same disk
	return r.countSlow()
}

// countSlow counts a read that was not waited for, and returns its error.
func (r *reads) countSlow() error {
	r.faults.slow.Add(1)
	return errSlow
}

// take waits for a turn, and reports whether one came in time.
func (r *reads) take(turns chan<- struct{}) bool {
	select {
	case turns <- struct{}{}:
		return true
	default:
	}
	select {
	case turns <- struct{}{}:
		return true
	case <-time.After(r.patience):
		return false
	}
}

// buffer returns a buffer to give back, or nil if none came free in time.
func (r *reads) buffer() *[readSize]byte {
	if !r.take(r.bufferTurns) {
		r.faults.slow.Add(1)
		return nil
	}
	return r.buffers.Get().(*[readSize]byte)
}

func (r *reads) giveBack(buf *[readSize]byte) {
	r.buffers.Put(buf)
	<-r.bufferTurns
}
