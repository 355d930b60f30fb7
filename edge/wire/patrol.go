package wire

import (
	"context"
	"time"

	"github.com/ringcdn/ringcdn/internal/task"
)

// patrolInterval is the precision of the timeouts on TCP connections.
const patrolInterval = 250 * time.Millisecond

// A sweep pauses between its steps, since checking thousands of waiting
// connections at once would hold up a core's other requests for milliseconds.
const (
	maxPatrolSteps = 128
	minPatrolStep  = 100 * time.Microsecond
	patrolPause    = time.Millisecond

	checksPerClockRead = 16
)

// hangUpInterval is the least time between two looks at whether a waiting client
// has left. A look at every sweep costs a tenth of a core for 10,000 downloads.
const hangUpInterval = 600 * time.Millisecond

// stalledAfter is how long a client may keep a connection waiting before that
// is among the first to go when connections run short.
const stalledAfter = time.Second

// stallLooks is how often within its time limit a stalled client's socket is looked
// at. A look at every sweep costs a tenth of a core for 10,000 of them.
const stallLooks = 32

// patrol enforces the timeouts, and notices clients that left while their
// request was being served. One sweep over all connections is far cheaper than
// the deadlines and the watching goroutine that each request would need.
func (s *Server) patrol(ctx context.Context) {
	ticker := time.NewTicker(min(patrolInterval, s.limits.Header/4, s.limits.Idle/4, s.limits.Stall/4))
	defer ticker.Stop()
	var conns []*conn
	for work := time.Duration(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		conns = s.snapshot(conns[:0])
		work = s.sweep(ctx, conns, max(work/maxPatrolSteps, minPatrolStep))
		clear(conns)
	}
}

// sweep returns how long it took without its pauses.
func (s *Server) sweep(ctx context.Context, conns []*conn, step time.Duration) (work time.Duration) {
	began, limits := time.Now(), s.limitsNow().at(s.Connections())
	if s.isClosing() {
		limits.Idle = min(limits.Idle, shutdownGrace)
		limits.Header = min(limits.Header, 4*shutdownGrace)
	}
	var busy, slowQueues int64
	now := began // as the current step began
	for i, c := range conns {
		// On a saturated core pauses last long, and the sweep must still end in time.
		if i%checksPerClockRead == 0 && now.Sub(began) < patrolInterval && time.Since(now) >= step {
			work += time.Since(now)
			task.Pause(ctx, patrolPause)
			now = time.Now()
		}
		kept := max(c.checkInput(now, limits), c.checkOutput(now, limits))
		c.stalled.Store(kept >= stalledAfter)
		slowQueues += int64(c.slowQueue(now, limits))
		if !c.phase().hasRequest() {
			c.socket.Tick()
		}
		if c.isTransfer() {
			busy++
		}
	}
	s.load.busy.Store(busy)
	s.load.slowQueues.Store(slowQueues)
	return work + time.Since(now)
}

// watch is what the patrol remembers of a connection.
type watch struct {
	state  unchanged[uint64]
	wait   unchanged[uint64] // of a write
	output unchanged[progress]
	looked time.Time // for output
	probed time.Time // for a hang-up; zero if not yet in this state

	left   int       // bytes that the kernel held after the last response
	leftAt time.Time // zero if not yet measured in this state
}

// progress changes whenever a client takes any of its response.
type progress struct {
	waits  uint64
	unsent int
}

// unchanged measures how long a sampled value has stayed the same.
type unchanged[T comparable] struct {
	value T
	since time.Time
}

func (u *unchanged[T]) sample(value T, now time.Time) time.Duration {
	if value != u.value || u.since.IsZero() {
		u.value, u.since = value, now
	}
	return now.Sub(u.since)
}

// checkInput returns how long the client has taken over a handshake or a head.
func (c *conn) checkInput(now time.Time, limits Limits) time.Duration {
	state := c.state.Load()
	age := c.watch.state.sample(state, now)
	if age == 0 {
		c.watch.probed, c.watch.leftAt = time.Time{}, time.Time{}
		return 0
	}
	switch p := phase(state); {
	case p == serving:
		// A client that leaves with a response unread resets the connection, which fails the write.
		if !c.stalled.Load() && now.Sub(c.watch.probed) >= hangUpInterval && c.probe(now) {
			c.cancel()
		}
	case p == untimed:
		// While the far end takes nothing, the relay does not read, and misses the client's end.
		if now.Sub(c.watch.probed) >= limits.Stall && c.probe(now) {
			c.enter(halfClosed)
		}
	case p == halfClosed:
		if age >= limits.Stall {
			c.cancel()
		}
	case p == idle && age >= limits.Idle && c.dismiss != nil:
		// An HTTP/2 client writes as it reads. A closed socket would answer with a
		// reset, and drop the end of a response that it had yet to deliver.
		if (c.socket.Unsent() == 0 || age >= limits.Idle+limits.Stall) && c.expire(state) {
			c.dismiss()
		}
	case p == idle && age >= limits.Idle, p == opening && age >= limits.Header:
		if c.expire(state) {
			c.socket.EndInput()
		}
	case p == expired && age >= lingerTime && c.streams.Load() == 0: // one may have been admitted just before
		c.socket.EndInput()
	case c.watch.probed.IsZero():
		// The lane stops at a short read, and so can miss a FIN behind it.
		if c.probe(now) {
			c.socket.EndInput()
		}
	}
	if phase(state) != opening {
		return 0
	}
	return age
}

func (c *conn) probe(now time.Time) (hungUp bool) {
	c.watch.probed = now
	return c.socket.HungUp()
}

// checkOutput returns how long the client has taken none of its response.
func (c *conn) checkOutput(now time.Time, limits Limits) time.Duration {
	waits := c.socket.Waits()
	if waits%2 == 0 {
		return 0
	}
	w := &c.watch
	if known := w.looked.Sub(w.output.since); known >= stalledAfter && waits == w.output.value.waits && now.Sub(w.looked) < limits.Stall/stallLooks {
		return known
	}
	w.looked = now
	// The kernel wakes a writer only when much of its buffer is free, which a
	// slow but steady client can take longer than the limit to bring about.
	age := w.output.sample(progress{waits, c.socket.Unsent()}, now)
	if age >= limits.Stall {
		c.socket.ResetOnClose(true) // frees the kernel's buffer too
		go c.abort()                // it waits for the writer, and the patrol must not
	}
	return age
}

// slowQueue returns what the kernel holds for a client that has kept one write
// waiting for long, or has for as long not taken the end of its last response.
func (c *conn) slowQueue(now time.Time, limits Limits) int {
	w := &c.watch
	if waits := c.socket.Waits(); waits%2 == 1 {
		if w.wait.sample(waits, now) < stalledAfter {
			return 0
		}
		return w.output.value.unsent // as checkOutput found it
	}
	if phase(w.state.value).hasRequest() || now.Sub(w.state.since) < stalledAfter {
		return 0
	}
	// With no request the queue only shrinks, so an empty one needs no second look.
	if w.leftAt.IsZero() || w.left > 0 && now.Sub(w.leftAt) >= limits.Stall/stallLooks {
		w.left, w.leftAt = c.socket.Unsent(), now
	}
	return w.left
}
