package link

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringcdn/ringcdn/internal/mux"
)

const (
	// pingAfter is how long a member may be silent before it is pinged.
	pingAfter = 500 * time.Millisecond

	// askerPatience is the least that an asker waits for the pong. It is
	// short because a client is waiting, and another edge can stand in.
	askerPatience = time.Second

	// answererPatience is long, since giving up only frees memory.
	answererPatience = 30 * time.Second

	// Silence is counted in ticks and not read from the clock. If this process
	// is itself stopped or starved, it misses ticks, and so does not take the
	// other member for dead.
	tick = 100 * time.Millisecond
)

// ErrSilent reports a member that answered neither a request nor a ping.
var ErrSilent = errors.New("no answer to a ping")

// patience is how long a ping may go unanswered.
func patience(least, rtt time.Duration) time.Duration {
	return max(least, 4*rtt)
}

// pulse watches a connection for signs of life while streams are open on it,
// and aborts it when there are none. Any byte received is such a sign, so a
// pong that is stuck behind a download is not missed.
type pulse struct {
	src   io.Reader
	out   *mux.Writer
	least time.Duration
	busy  func() bool // whether any stream is open

	heard atomic.Bool
	armed atomic.Bool
	rtt   atomic.Int64

	mu      sync.Mutex
	timer   *time.Timer
	silence time.Duration
	pinged  time.Time // zero if no ping is out
	stopped bool
}

// Read reads from the connection.
func (p *pulse) Read(buf []byte) (int, error) {
	n, err := p.src.Read(buf)
	p.heard.Store(true)
	return n, err
}

// watch is called after a stream is opened.
func (p *pulse) watch() {
	if p.armed.Load() {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.stopped && !p.armed.Swap(true) {
		p.heard.Store(false)
		p.silence, p.timer = 0, time.AfterFunc(tick, p.check)
	}
}

func (p *pulse) check() {
	p.mu.Lock()
	defer p.mu.Unlock()
	// Disarm before asking busy. In the other order:
	//
	//  1. busy finds no stream.
	//  2. A stream opens, and its watch finds the timer armed, so does nothing.
	//  3. This disarms the timer, and nobody watches that stream.
	p.armed.Store(false)
	if p.stopped || !p.busy() && p.silence < pingAfter {
		return
	}
	p.armed.Store(true)
	p.silence += tick
	if p.heard.Swap(false) {
		p.silence = 0
	}
	// Once a ping is out, keep waiting for its answer even if all callers have left.
	switch {
	case p.silence == pingAfter:
		p.sendPing()
	case p.silence >= pingAfter+patience(p.least, p.roundTrip()):
		p.out.Abort(ErrSilent)
		return
	}
	p.timer.Reset(tick)
}

func (p *pulse) ping() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sendPing()
}

// sendPing keeps one ping out at a time, so that a pong is never taken for another's.
func (p *pulse) sendPing() {
	if !p.pinged.IsZero() {
		return
	}
	p.pinged = time.Now()
	p.out.Add(mux.Frame{Type: framePing})
	p.out.FlushSoon()
}

// handle deals with a ping or a pong.
func (p *pulse) handle(f mux.Frame) {
	if f.Type == framePing {
		p.out.Add(mux.Frame{Type: framePong})
		p.out.FlushSoon()
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pinged.IsZero() {
		return
	}
	// Smoothed, so that one late pong does not put off the next failover.
	sample := time.Since(p.pinged)
	if rtt := p.roundTrip(); rtt != 0 {
		sample = min(sample, rtt+(sample-rtt)/8)
	}
	p.rtt.Store(int64(sample))
	p.pinged = time.Time{}
}

func (p *pulse) roundTrip() time.Duration { return time.Duration(p.rtt.Load()) }

func (p *pulse) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.stopped = true
	if p.timer != nil {
		p.timer.Stop()
	}
}
