package link

import (
	"context"
	"encoding/binary"
	"net"
	"sync/atomic"
	"time"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/mux"
)

// A window is how much of a body may be on its way or unread. It bounds the
// memory that a stalled reader holds, and a transfer's bytes per round trip.
const (
	minWindow   = 64 << 10  // every stream has this much
	startWindow = 256 << 10 // most objects need no second round trip
	maxWindow   = 4 << 20

	// windowBudget bounds the sum of all windows of a Client, above minWindow each.
	windowBudget = 24 << 20

	// targetRate, in bytes a second, is what a window grows to allow.
	targetRate = 32 << 20
)

// wantedWindow is the window that keeps a transfer going over a round trip.
func wantedWindow(rtt time.Duration) int {
	return int(min(2*startWindow+rtt.Seconds()*targetRate, maxWindow))
}

// budget counts what has been taken of windowBudget.
type budget struct{ taken atomic.Int64 }

// open returns a new stream's window. Most streams never use theirs, so they
// leave half of the budget to those that have shown a need.
func (b *budget) open() int {
	return minWindow + b.take(startWindow-minWindow, windowBudget/2)
}

// take returns n if that stays within limit, and otherwise 0.
func (b *budget) take(n int, limit int64) int {
	if b.taken.Add(int64(n)) > limit {
		b.taken.Add(-int64(n))
		return 0
	}
	return n
}

func (b *budget) release(window int) {
	b.taken.Add(-int64(window - minWindow))
}

// body is the part of a response's body that follows its head.
type body struct {
	asker  *asker
	id     uint32
	pipe   *mux.Pipe
	window int
	read   int // since credit was last sent

	allowed int // what the peer may still send; guarded by asker.mu
}

func newBody(a *asker, id uint32, window int) *body {
	return &body{asker: a, id: id, pipe: mux.NewPipe(), window: window, allowed: window}
}

func (b *body) Next(ctx context.Context) (message.Chunk, error) {
	data, err := b.pipe.Next(ctx)
	b.read += len(data)
	if b.read >= b.window/2 {
		b.sendCredit()
	}
	return message.Bytes(data), err
}

// sendCredit asks for as much as has been read, and widens the window.
func (b *body) sendCredit() {
	a := b.asker
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.bodies[b.id] != b {
		return
	}
	growth := min(b.window, wantedWindow(a.pulse.roundTrip())-b.window)
	growth = a.budget.take(max(growth, 0), windowBudget)
	credit := b.read + growth
	b.window, b.allowed, b.read = b.window+growth, b.allowed+credit, 0

	var payload [binary.MaxVarintLen64]byte
	a.out.Add(mux.Frame{Type: frameCredit, Stream: b.id, Payload: binary.AppendUvarint(payload[:0], uint64(credit))})
	a.out.FlushSoon()
}

func (b *body) Close() {
	a := b.asker
	a.mu.Lock()
	if a.bodies[b.id] == b {
		a.reset(b.id)
	}
	a.mu.Unlock()
	b.pipe.Drop(net.ErrClosed)
	a.budget.release(b.window)
}
