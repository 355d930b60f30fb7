package mux

import "sync/atomic"

// MinWindow is the receive window that every stream has, whatever others take.
const MinWindow = 64 << 10

// A Budget is the memory that receive windows share, above [MinWindow] each.
// The zero value has nothing taken.
type Budget struct{ taken atomic.Int64 }

// Resize moves a window towards wanted, but not below least, and returns its
// new size. It draws only on the first pool bytes of the budget, so that some
// kinds of stream can leave room for others.
//
// A window takes at most half as much as it leaves free. So a newcomer finds
// some, and streams that keep resizing come to equal shares.
func (b *Budget) Resize(window, least, wanted, pool int) int {
	for {
		taken := b.taken.Load()
		others := int(taken) - (window - MinWindow)
		share := max(min(wanted-MinWindow, (pool-others)/3), least-MinWindow, 0)
		if b.taken.CompareAndSwap(taken, int64(others+share)) {
			return MinWindow + share
		}
	}
}

// Release gives back the share of a window that is no longer used.
func (b *Budget) Release(window int) { b.taken.Add(-int64(window - MinWindow)) }

// Taken returns the sum of all shares.
func (b *Budget) Taken() int { return int(b.taken.Load()) }
