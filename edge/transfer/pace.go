package transfer

import (
	"context"
	"time"
)

const (
	// maxAhead is how far a download that could resume goes past its last reader.
	maxAhead = 32 << 20

	// A download that waits for its readers gives back its memory after
	// restTime, and its connection after quitTime, if it can do without them.
	restTime = time.Second
	quitTime = 15 * time.Second

	// A download with no reader is given up when it brings under minUnattendedRate
	// bytes a second, which is checked every unattendedCheck. New clients stop joining
	// it before that. Nor do they join one that has readers, if it is under minRate.
	minUnattendedRate = 16 << 10
	unattendedCheck   = 10 * time.Second
	minRate           = 1 << 10
)

// pace is how a download has been doing since it began its present block.
type pace struct {
	since   time.Time // zero before upstream answers, and while it waits for its readers
	from    int64
	checker *time.Timer // not nil while it counts as unattended
}

func (p *pace) restart(offset int64) { p.since, p.from = time.Now(), offset }

// slowerThan reports whether upstream has sent under so many bytes a second,
// for at least that long.
func (d *Download) slowerThan(rate int64, long time.Duration) bool {
	took := time.Since(d.pace.since)
	return d.err == nil && !d.pace.since.IsZero() && took >= long && d.span.From-d.pace.from < rate*took.Milliseconds()/1000
}

// Trickles reports whether a new client would do better with a fetch of its own.
func (d *Download) Trickles() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.slowerThan(minRate, 5*time.Second) || d.readers == 0 && d.slowerThan(minUnattendedRate, time.Second)
}

// beginUnattended lets a download go on whose last reader has left, if its
// site may have one more of those.
func (d *Download) beginUnattended() {
	switch {
	case d.err != nil, d.headed && d.span.Len() == 0:
	case d.memory.share.BeginUnattended():
		d.pace.checker = time.AfterFunc(unattendedCheck, d.checkUnattended)
	default:
		d.abandon()
	}
}

func (d *Download) checkUnattended() {
	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.pace.checker == nil:
	case !d.headed, d.slowerThan(minUnattendedRate, unattendedCheck/2):
		d.abandon()
	default:
		d.pace.checker.Reset(unattendedCheck)
	}
}

func (d *Download) endUnattended() {
	if d.pace.checker != nil {
		d.pace.checker.Stop()
		d.pace.checker = nil
		d.memory.share.EndUnattended()
	}
}

// abandon cancels the fetch. The pump releases the blocks when it ends.
func (d *Download) abandon() {
	d.released = true // so that no reader attaches in vain
	d.cancel()
}

// mayGoOn reports whether the next block should be fetched.
func (d *Download) mayGoOn() bool {
	eager := d.eager && d.store.Holdable(max(d.entry.Size, d.span.From)) && (!d.hasRanges || d.span.From-d.wanted < maxAhead)
	if d.readers == 0 {
		return eager
	}
	// A body that cannot resume could be evicted ahead of its reader, and be lost to it.
	return BlockOf(d.wanted) >= d.index || eager && d.resumable
}

// awaitDemand waits, between two blocks and with d.mu held, until the next should be fetched.
func (d *Download) awaitDemand(ctx context.Context) error {
	d.pace.since = time.Time{}
	if d.waitToGoOn(ctx, restTime) {
		return nil
	}
	if d.resumable {
		d.releaseBlocks() // the store has both
	}
	for !d.waitToGoOn(ctx, quitTime-restTime) {
		if d.readers == 0 || d.hasRanges || ctx.Err() != nil {
			d.released = true
			return errAbandoned
		}
	}
	if d.current == nil && !d.memory.cover(d.span, d.entry.Size, d.readers > 1) {
		return errNoMemory
	}
	return nil
}

// expectsReader reports whether a download that no one reads should wait for a
// client's next range, which another fetch could reach only from the beginning.
// That can be put off, so it leaves half of the site's places to other fetches.
func (d *Download) expectsReader() bool {
	share := d.memory.share
	return d.seekless && d.resumable && share.unattended.Load() <= share.maxSpare()
}

// waitToGoOn is false if the time runs out, or there is no reader to wait for.
func (d *Download) waitToGoOn(ctx context.Context, longest time.Duration) bool {
	if d.mayGoOn() {
		return true
	}
	ctx, cancel := context.WithTimeout(ctx, longest)
	defer cancel()
	for (d.readers > 0 || d.expectsReader()) && !d.mayGoOn() && d.wait(ctx) == nil {
	}
	return d.mayGoOn()
}
