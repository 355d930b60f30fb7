package node

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/ringcdn/ringcdn/internal/durable"
)

// ErrDrained means that an edge did not start, because it was drained before.
var ErrDrained = errors.New("this edge was drained, and stays off the ring; start it with --rejoin to bring it back")

// Drained reports whether the node is ending, or has ended, by a drain.
func (n *Node) Drained() bool { return n.control.Draining() }

// leaveForGood makes the edge leave the ring, and keeps it off after a restart.
func (n *Node) leaveForGood() {
	// The mark goes first, so that a crash midway does not bring the edge back.
	if err := durable.WriteFile(n.opts.drainMark(), []byte(ErrDrained.Error()+"\n")); err != nil {
		// A failing disk is a common reason to drain.
		n.log.Warn("cannot note the drain, so a restart will rejoin the ring", "error", err)
	}
	n.life.leave()
}

// drainMark is a file whose presence keeps an edge off the ring.
func (o *Options) drainMark() string { return filepath.Join(o.Data, "drained") }

// heedDrain keeps a drained edge off the ring, unless it is to rejoin. If it is
// also a front end, it goes on answering DNS, since the parent zone still names it.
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
