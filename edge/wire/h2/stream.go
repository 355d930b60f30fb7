package h2

import (
	"errors"
	"net/http"
	"slices"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/mux"
	"github.com/ringcdn/ringcdn/internal/task"
)

var errReset = errors.New("stream closed before its upload was read")

// stream is a request that could not be answered in the read loop.
type stream struct {
	conn   *Conn
	id     uint32
	out    *mux.Stream
	upload *upload          // nil if the request ended with its head
	req    *message.Request // nil if resp is ready
	resp   message.Response
	isHead bool
	size   int // of req's head

	headed bool // the final head has been sent; guarded by conn.out

	// Guarded by conn.mu.
	reset    bool         // by either side
	priority mux.Priority // as the client gave it
	updated  bool         // since the request
}

// onRequest answers the request in c.head, or starts a stream that will.
func (c *Conn) onRequest(id uint32) error {
	c.allowance.earn(perRequest)
	c.prioritizes = c.prioritizes || c.head.priority
	tooLarge := c.headTooLarge()
	if !tooLarge && !c.head.finish(c.headerBlock.ends) {
		return c.refuse(id, codeProtocol)
	}
	c.mu.Lock()
	handlers, heads := len(c.streams), c.heads
	open := handlers > 0 || c.opts.Busy(false)
	if open {
		c.admitted = id
		c.warnOfShutdown()
	}
	c.mu.Unlock()
	if !open || handlers >= maxHandlers || handlers >= maxStreams && c.out.Streams() >= maxStreams {
		return c.refuse(id, codeRefused)
	}

	req, resp := &c.head.req, &c.resp
	defer resp.Discard()
	var body *upload
	if !c.headerBlock.ends {
		body = newUpload(req)
	}
	ready := true
	switch {
	case tooLarge:
		resp.Status = http.StatusRequestHeaderFieldsTooLarge
	case !message.ValidEscapes(req.Target):
		resp.Status = http.StatusBadRequest // browsers send these, and show a reset as a network error
	case !task.Guard(c.opts.Panicked, func() { ready = c.handler.Hit(req, resp) }):
		return c.refuse(id, codeInternal)
	}
	if !ready && heads+c.headerBlock.size > MaxHeads {
		return c.refuse(id, codeRefused)
	}
	if !ready || body != nil || !c.answerNow(id, req.Method == http.MethodHead) {
		c.start(id, ready, body)
	}
	return nil
}

// answerNow sends c.resp if it is small, and there is room for it ahead of no other.
func (c *Conn) answerNow(id uint32, isHead bool) bool {
	frames, whole := c.appendWhole(c.out.Begin(), id, &c.resp, isHead, func(n int) bool {
		return int64(n) <= c.startCredit && c.out.Spend(n)
	})
	c.out.Commit(frames)
	return whole
}

// appendWhole appends all of resp, or nothing if that would take any waiting.
func (c *Conn) appendWhole(
	dst []byte, id uint32, resp *message.Response, isHead bool, spend func(n int) bool,
) (frames []byte, whole bool) {
	size := len(resp.Data)
	switch {
	case resp.Status < http.StatusOK:
	case isHead || message.Bodiless(resp.Status) || resp.Body == nil && size == 0 && resp.Length <= 0:
		return c.appendHead(dst, id, resp, mux.End), true
	case resp.Body == nil && size <= maxInline && (resp.Length < 0 || resp.Length == int64(size)) && spend(size):
		return mux.AppendData(c.appendHead(dst, id, resp, 0), id, resp.Data, mux.End), true
	}
	return dst, false
}

// start moves the request, or its response if that is ready, to a goroutine.
func (c *Conn) start(id uint32, ready bool, body *upload) {
	s := &stream{conn: c, id: id, upload: body, isHead: c.head.req.Method == http.MethodHead, priority: c.requestPriority(id)}
	s.out = c.out.Open(c.ctx, id, c.startCredit, c.opts.Stall)
	if body != nil {
		body.stream = s
	}
	if ready {
		s.resp, c.resp = c.resp, message.Response{}
		s.takePlace(true)
	} else {
		s.req, s.size = c.head.req.Clone(), c.headerBlock.size
	}
	c.opts.Transfers(1)
	c.mu.Lock()
	c.heads += s.size
	if c.streams == nil {
		c.streams = map[uint32]*stream{}
	}
	c.streams[id] = s
	if len(c.streams) == 1 {
		c.opts.Busy(true)
	}
	c.mu.Unlock()
	c.workers.Go(s.run)
}

func (s *stream) run() {
	c, whole := s.conn, false
	task.Guard(c.opts.Panicked, func() { whole = s.respond() })
	if whole && s.upload != nil {
		s.upload.linger()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case s.reset:
	case !whole:
		c.sendReset(s.id, codeInternal)
	case s.receiving():
		c.sendReset(s.id, codeNone) // RFC 9113 §8.1
	}
	c.stop(s)
	delete(c.streams, s.id)
	c.heads -= s.size
	c.opts.Transfers(-1)
	if len(c.streams) == 0 {
		c.opts.Busy(false)
	}
}

// respond reports false if the response was cut.
func (s *stream) respond() bool {
	c, resp := s.conn, &s.resp
	defer resp.Discard()
	if s.req != nil {
		message.ServeWithInterims(s.out.Context(), c.handler, s.req, resp, s)
		s.takePlace(len(resp.Data)+resp.AtHand > 0)
	}
	if resp.Status < http.StatusOK { // HTTP/2 has no 101
		return false
	}
	if s.upload != nil {
		s.upload.widen()
	}
	more := s.out.Head(func(dst []byte) ([]byte, bool) {
		s.headed = true
		if frames, whole := c.appendWhole(dst, s.id, resp, s.isHead, s.out.Spend); whole {
			return frames, true
		}
		return c.appendHead(dst, s.id, resp, 0), false
	})
	return !more || s.out.Send(resp) == nil
}

// Interim sends an interim response, unless the final one has begun (RFC 9113 §8.1).
func (s *stream) Interim(resp *message.Response) {
	s.out.Head(func(dst []byte) ([]byte, bool) {
		if s.headed {
			return dst, false
		}
		return s.conn.appendHead(dst, s.id, resp, 0), false
	})
}

// refuse resets the stream whose head was just read.
func (c *Conn) refuse(id uint32, why code) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.headerBlock.ends {
		c.abandon(id)
	}
	return c.reject(id, why)
}

func (c *Conn) onReset(id uint32) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.streams[id]
	if s == nil {
		return c.allowance.spend(frameCost)
	}
	c.stop(s)
	return c.allowance.spend(resetCost)
}

// The functions below need c.mu to be held.

// receiving reports whether the client may send more on s, which may be nil.
func (s *stream) receiving() bool {
	return s != nil && !s.reset && s.upload != nil && !s.upload.ended
}

// reject resets a stream for something that the client did. That costs as
// much allowance as a reset from the client, which could otherwise provoke resets for free.
func (c *Conn) reject(id uint32, why code) error {
	c.sendReset(id, why)
	return c.allowance.spend(resetCost)
}

func (c *Conn) sendReset(id uint32, why code) {
	if s := c.streams[id]; s != nil {
		if s.receiving() {
			c.abandon(id)
		}
		c.stop(s)
	}
	c.sendNumber(frameReset, id, uint32(why))
	c.out.FlushSoon()
}

// abandon notes that frames may still arrive on a stream, through no fault of
// the client (RFC 9113 §5.1).
func (c *Conn) abandon(id uint32) {
	if len(c.abandoned) == maxHandlers {
		c.abandoned = slices.Delete(c.abandoned, 0, 1)
	}
	c.abandoned = append(c.abandoned, id)
}

func (c *Conn) stop(s *stream) {
	s.reset = true
	s.out.Stop()
	if s.upload != nil {
		s.upload.drop()
	}
}
