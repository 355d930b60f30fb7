package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/cluster"
	"github.com/ringcdn/ringcdn/internal/task"
	"github.com/ringcdn/ringcdn/internal/view"
)

const (
	// DefaultDrainTimeout bounds a hand-over, unless another time is given.
	DefaultDrainTimeout = 10 * time.Minute

	drainPoll      = 100 * time.Millisecond
	drainWitnesses = 3

	// drainSilence is how long a draining edge may go without answering or
	// having left. That is long enough for gossip to find out if it has died.
	drainSilence = 20 * time.Second
)

// Drain has an edge hand its objects over and stop, and returns once it has
// left the cluster. If the hand-over outlasts timeout, the edge stops all the
// same, and Drain errs. The drain goes on even if ctx ends.
func (c *Client) Drain(ctx context.Context, name string, timeout time.Duration, progress func(api.DrainProgress)) error {
	_, members, err := c.cluster.Members(ctx, c.join)
	if err != nil {
		return err
	}
	edge, err := view.Find(members, strings.ToLower(name))
	switch {
	case err != nil:
		return err
	case !edge.Has(cluster.Edge):
		return errors.New("it is a front end and holds no objects; stop it with SIGTERM")
	case !edge.Live():
		return fmt.Errorf("it is down; if it is gone for good, run ringcdn forget %s", edge.Name)
	}
	w := drainWatch{Client: c, edge: edge, timeout: cmp.Or(timeout, DefaultDrainTimeout), progress: progress}
	// The edge may be the only host in join, so note other members that can say when it has left.
	for _, m := range view.Live(members) {
		if m.Name != edge.Name && len(w.others) < drainWitnesses {
			w.others = append(w.others, m.Addr.String())
		}
	}
	return w.run(ctx)
}

// drainWatch follows one drain from outside.
type drainWatch struct {
	*Client
	edge     cluster.Member
	others   []string
	timeout  time.Duration
	progress func(api.DrainProgress)

	last  api.DrainProgress
	heard time.Time
}

func (w *drainWatch) run(ctx context.Context) error {
	if err := w.poll(ctx); err != nil {
		return err
	}
	for task.Pause(ctx, drainPoll) {
		left, err := w.hasLeft(ctx)
		switch {
		case err != nil:
			return err
		case left && w.last.TimedOut:
			return fmt.Errorf("it has stopped, but handed over only %d of %d objects; the origin supplies the rest", w.last.Done, w.last.Total)
		case left:
			return nil
		}
		if err := w.poll(ctx); err != nil && time.Since(w.heard) > drainSilence {
			return fmt.Errorf("lost contact; see ringcdn status: %w", err)
		}
	}
	return fmt.Errorf("stopped watching, and the drain goes on: %w", ctx.Err())
}

func (w *drainWatch) poll(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	now, err := DrainCall.Call(ctx, w.cluster, w.edge, w.timeout)
	if err != nil {
		return err
	}
	if now != w.last && w.progress != nil {
		w.progress(now)
	}
	w.last, w.heard = now, time.Now()
	return nil
}

// hasLeft asks the other members, and is false while none answers.
func (w *drainWatch) hasLeft(ctx context.Context) (bool, error) {
	_, members, err := w.cluster.Members(ctx, w.others)
	if err != nil {
		return false, nil
	}
	switch m, err := view.Find(members, w.edge.Name); {
	case err != nil, m.Run != w.edge.Run: // a supervisor may have restarted it
		return true, nil
	case !m.Live():
		return false, fmt.Errorf("it went down after %d of %d objects; if it is gone for good, run ringcdn forget %s", w.last.Done, w.last.Total, m.Name)
	}
	return false, nil
}
