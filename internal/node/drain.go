package node

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/durable"
)

// ErrDrained means that an edge did not start, because it was drained before.
var ErrDrained = errors.New("this edge was drained, and stays off the ring; start it with --rejoin to bring it back")

// drain is the state of an edge's one drain.
type drain struct {
	mu       sync.Mutex
	timeout  time.Duration // not 0 once a drain is asked for
	tooLate  bool          // the edge is leaving without one
	progress api.DrainProgress
}

// commit settles whether the edge, which is leaving, drains.
func (d *drain) commit() (timeout time.Duration, draining bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.tooLate = d.timeout == 0
	return d.timeout, !d.tooLate
}

func (d *drain) report(edit func(*api.DrainProgress)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	edit(&d.progress)
}

// Drained reports whether the node is ending, or has ended, by a drain.
func (n *Node) Drained() bool {
	d := n.life.drain
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.timeout != 0
}

// beginDrain starts the drain, unless it has begun, and says how far it has come.
// It goes on if the caller goes away.
func (n *Node) beginDrain(_ context.Context, timeout time.Duration) (api.DrainProgress, error) {
	d := n.life.drain
	d.mu.Lock()
	defer d.mu.Unlock()
	switch up := n.view.Load().EdgesUp(); {
	case d.timeout != 0:
		return d.progress, nil
	case d.tooLate:
		return d.progress, errors.New("it is shutting down already")
	case len(up) == 1 && up[0].Name == n.opts.Name:
		return d.progress, errors.New("it is the only edge that is up, so none could take over; add one first, or stop it with SIGTERM")
	}
	// The mark goes first, so that a crash midway does not bring the edge back.
	if err := durable.WriteFile(n.opts.drainMark(), []byte(ErrDrained.Error()+"\n")); err != nil {
		// A failing disk is a common reason to drain.
		n.log.Warn("cannot note the drain, so a restart will rejoin the ring", "error", err)
	}
	d.timeout = max(timeout, time.Nanosecond)
	n.life.leave()
	return d.progress, nil
}

func (n *Node) handOver(timeout time.Duration) {
	n.log.Info("draining")
	ctx, cancel := context.WithTimeout(n.life.patient, timeout)
	defer cancel()
	d := n.life.drain
	err := n.edge.HandOver(ctx, func(done, total int) {
		d.report(func(p *api.DrainProgress) { p.Done, p.Total = done, total })
	})
	if err != nil {
		n.log.Warn("the hand-over was cut short", "error", err)
	}
	d.report(func(p *api.DrainProgress) { p.Serving, p.TimedOut = true, err != nil })
}

// drainMark is a file whose presence keeps an edge off the ring.
func (o *Options) drainMark() string { return filepath.Join(o.Data, "drained") }

// heedDrain keeps a drained edge off the ring, unless it is to rejoin. One that
// is a front end too goes on as that, since the parent zone still names it.
func (o *Options) heedDrain() error {
	if _, err := os.Stat(o.drainMark()); err != nil || !o.Edge {
		return nil
	}
	switch {
	case o.Rejoin:
		if err := durable.Remove(o.drainMark()); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("rejoin: %w", err)
		}
	case o.DNS:
		o.Edge = false
		o.Log.Warn("answering DNS only: " + ErrDrained.Error())
	default:
		return ErrDrained
	}
	return nil
}
