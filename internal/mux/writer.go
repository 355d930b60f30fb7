package mux

import (
	"container/list"
	"crypto/tls"
	"math"
	"net"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/ringcdn/ringcdn/internal/socket"
)

const (
	// batchSize is how much may wait to be written before streams must wait
	// too. It is also how much body a new response can find ahead of it.
	//
	// The kernel handles up to 64 KiB as one packet, and a few bytes more cost as
	// much again. So this leaves room for a head and for the headers of frames and records.
	batchSize = 63 << 10

	// maxBacklog is how much may wait before Pace stops the read loop. It is
	// above batchSize so that downloads alone never stop it.
	maxBacklog = 128 << 10

	// maxRecord is a little less than a TLS record takes, so that
	// [socket.Conn.Gather] sends four as one packet.
	maxRecord = 16<<10 - 128

	// lastTurn is what a stream may add when the socket is full: it starts a write
	// that waits for room, and is little to hold meanwhile.
	lastTurn = 8<<10 - 256

	// maxPooledBatch keeps a rare huge batch from staying in memory.
	maxPooledBatch = 4 * maxBacklog

	// Unlimited is the credit of a connection without flow control of its own.
	Unlimited = math.MaxInt64
)

// An idle connection holds no write buffer.
var batches = sync.Pool{New: func() any { return new([]byte) }}

// Writer gathers frames from many goroutines and writes them in batches.
// It has no goroutine while there is nothing to write.
type Writer struct {
	conn    net.Conn
	raw     net.Conn     // what is under conn, if that is TLS
	socket  *socket.Conn // raw, if it is one
	timeout time.Duration
	workers *Workers
	drainer func()    // w.drain, bound once
	renewed time.Time // when the write deadline was set; the flusher's own

	mu       sync.Mutex
	batch    *[]byte   // the frames that wait; nil if none
	draining bool      // a worker has the duty to write batch
	progress sync.Cond // a batch was taken, or written
	err      error
	credit   int64 // body bytes that the connection may still carry
	sent     int64 // body bytes that streams have added
	streams  int   // open, and not yet ended or stopped
	writing  int   // the size of the batch that is being written; one is at a time
	full     bool  // the socket had no room when it was last asked
	queue    shortQueue

	line    list.List // of the streams that wait their turn for room or credit, longest first
	ranked  bool      // some stream has been given a priority
	turns   uint
	starved *Stream // has the next turn, whatever its priority
}

// NewWriter returns a Writer that fails if a batch takes about timeout to
// write, unless that is 0. Its streams may send credit bytes in all until
// [Writer.Grant].
func NewWriter(conn net.Conn, timeout time.Duration, credit int64, workers *Workers) *Writer {
	w := &Writer{conn: conn, raw: conn, timeout: timeout, credit: credit, workers: workers}
	if secure, ok := conn.(*tls.Conn); ok {
		w.raw = secure.NetConn()
	}
	if s, ok := w.raw.(*socket.Conn); ok {
		w.socket = s
		s.KeepQueueShort(maxBacklog)
	}
	w.progress.L, w.drainer = &w.mu, w.drain
	return w
}

// Begin locks w and returns the waiting frames. Append whole frames, and
// pass the result to Commit.
func (w *Writer) Begin() []byte {
	w.mu.Lock()
	return *w.open()
}

// Commit ends what Begin began. The frames wait for a flush.
func (w *Writer) Commit(frames []byte) {
	if w.err != nil {
		frames = frames[:0]
	}
	*w.batch = frames
	w.mu.Unlock()
}

// Locked runs f while no frames can be added.
func (w *Writer) Locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

// Add adds one frame, which waits for a flush.
func (w *Writer) Add(f Frame) {
	w.Commit(f.Append(w.Begin()))
}

func (w *Writer) open() *[]byte {
	switch {
	case w.batch != nil:
	case w.full: // it may wait long, and pooled buffers are large
		w.batch = new([]byte)
	default:
		w.batch = batches.Get().(*[]byte)
	}
	return w.batch
}

// space returns how much body a stream may add now. Going by the room in the
// socket leaves little in memory when the other side stops reading.
func (w *Writer) space() int {
	free := batchSize - w.backlog()
	if free < lastTurn {
		return 0
	}
	room := w.room(free)
	w.full = room < lastTurn
	switch {
	case !w.full:
		return room
	case w.writing+w.backlog() == 0:
		return lastTurn
	}
	return 0
}

// unlocked runs f with the lock released.
func (w *Writer) unlocked(f func()) {
	w.mu.Unlock()
	defer w.mu.Lock()
	f()
}

func (w *Writer) backlog() int {
	if w.batch == nil {
		return 0
	}
	return len(*w.batch)
}

// FlushSoon has the waiting frames written by another goroutine, after all
// that are ready to run have had the chance to add theirs. It never blocks.
func (w *Writer) FlushSoon() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.flushSoon()
}

func (w *Writer) flushSoon() {
	if !w.draining && w.canWrite() {
		w.draining = w.workers.Go(w.drainer)
	}
}

// canWrite is false during a write. Its goroutine then sees to the frames that wait.
func (w *Writer) canWrite() bool {
	return w.writing == 0 && w.backlog() > 0
}

func (w *Writer) drain() {
	for more := true; more; {
		runtime.Gosched()
		w.mu.Lock()
		w.writeBatch()
		more = w.canWrite()
		w.draining = more
		w.mu.Unlock()
	}
}

// flush writes one batch on this goroutine, which saves switching to another.
// Frames added meanwhile go to a worker, or the caller might write for ever.
func (w *Writer) flush() {
	w.writeBatch()
	w.flushSoon()
}

// writeBatch releases the lock while it writes.
func (w *Writer) writeBatch() {
	batch := w.batch
	if !w.canWrite() {
		return
	}
	w.batch, w.writing = nil, len(*batch)
	// A small buffer made for a full socket would have to grow for its next user.
	reusable := cap(*batch) <= maxPooledBatch && (!w.full || cap(*batch) > maxRecord)
	waits := w.full && len(*batch) <= maxRecord // a larger batch was made to fit
	w.progress.Broadcast()
	w.wakeNext()
	// Moving a deadline costs more than reading the clock.
	if w.timeout > 0 && w.err == nil && time.Since(w.renewed) > w.timeout/16 {
		w.renewed = time.Now()
		_ = w.conn.SetWriteDeadline(w.renewed.Add(w.timeout)) // if it is closed, Write says so
	}
	w.mu.Unlock()

	if err := w.write(*batch, waits); err != nil {
		w.Abort(err)
	}
	*batch = (*batch)[:0]
	if reusable {
		batches.Put(batch)
	}
	w.mu.Lock()
	w.queue.room -= w.writing
	w.writing, w.full = 0, false
	w.progress.Broadcast()
	w.wakeNext()
}

func (w *Writer) write(frames []byte, waits bool) error {
	if waits {
		if err := w.socket.AwaitRoom(); err != nil {
			return err
		}
	}
	if w.socket == nil || len(frames) <= maxRecord {
		_, err := w.conn.Write(frames)
		return err
	}
	return w.socket.Gather(func() error {
		for record := range slices.Chunk(frames, maxRecord) {
			if _, err := w.conn.Write(record); err != nil {
				return err
			}
		}
		return nil
	})
}

// Pace is for a server's read loop to call before each frame. It flushes
// unless more input is at hand, and waits while the backlog is long. So a
// client that asks without reading the answers cannot make them pile up.
func (w *Writer) Pace(moreInput bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.draining, moreInput && w.backlog() < batchSize:
	case w.full: // the write will wait, and an urgent request must not
		w.flushSoon()
	default:
		w.flush()
	}
	for w.err == nil && w.backlog() >= maxBacklog {
		w.flushSoon()
		w.progress.Wait()
	}
	return w.err
}

// Finish waits until all frames are written, or the connection has failed.
func (w *Writer) Finish() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.err == nil && w.writing+w.backlog() > 0 {
		w.writeBatch()
		if w.writing > 0 {
			w.progress.Wait()
		}
	}
}

// Abort fails all reads and writes, those under way too. It does not close the
// connection, which could wait for the very read that called it.
func (w *Writer) Abort(cause error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		w.err = cause
		_ = w.conn.SetDeadline(time.Unix(1, 0)) // it fails only if closed already
	}
	if w.batch != nil {
		*w.batch = (*w.batch)[:0]
	}
	w.progress.Broadcast()
	w.wakeNext() // each stream that is woken wakes the one after it
}

// Close closes the connection at once, and returns the first cause that it
// or Abort was given.
func (w *Writer) Close(cause error) error {
	w.Abort(cause)
	_ = w.raw.Close() // TLS would wait to send its alert
	return w.err
}
