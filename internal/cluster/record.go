package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ringcdn/ringcdn/edge/purge"
)

// recordPatience is how long [Cluster.Record] waits for the slowest member.
const recordPatience = 500 * time.Millisecond

// Record starts a purge for a client that cannot wait for a dead member. It
// tells each live member once, except the silent ones, and leaves the rest to
// the probes. It errs if no member has saved the purge.
func (c *Cluster) Record(ctx context.Context, rules []purge.Rule, silent []string) error {
	records, err := c.opts.Purges.Start(rules)
	if err != nil {
		return err
	}
	others, _ := c.roster.others()
	others = slices.DeleteFunc(others, func(m Member) bool { return slices.Contains(silent, m.Name) })

	outcomes := make(chan error, 1+len(others))
	for _, m := range others {
		c.tasks.Go(func() {
			ctx, cancel := context.WithTimeout(c.tasks.Context(), c.timing.acknowledge)
			defer cancel()
			_, err := pushPurge.Call(ctx, c.client, m, push{c.Self(), records})
			outcomes <- err
		})
	}
	ctx, cancel := context.WithTimeout(ctx, c.timing.acknowledge)
	defer cancel()
	defer context.AfterFunc(c.tasks.Context(), cancel)()
	c.tasks.Go(func() { outcomes <- c.opts.Purges.AwaitSave(ctx) })
	return awaitSaves(ctx, outcomes)
}

// awaitSaves waits for as many outcomes as the channel holds. After
// recordPatience, one success is enough.
func awaitSaves(ctx context.Context, outcomes <-chan error) error {
	patience := time.After(recordPatience)
	var failures []error
	saved, late := false, false
	for left := cap(outcomes); left > 0 && (!saved || !late); {
		select {
		case err := <-outcomes:
			left--
			saved, failures = saved || err == nil, append(failures, err)
		case <-patience:
			late = true
		case <-ctx.Done():
			left, failures = 0, append(failures, ctx.Err())
		}
	}
	if !saved {
		return fmt.Errorf("no member has saved the purge: %w", errors.Join(failures...))
	}
	return nil
}
