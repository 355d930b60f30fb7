package remote

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/cluster"
	"github.com/ringcdn/ringcdn/internal/task"
)

const waitInterval = 100 * time.Millisecond

// AwaitEdges returns the status once want edges are up, and all members have the same rings.
func (c *Client) AwaitEdges(ctx context.Context, want int, timeout time.Duration) (api.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var lastErr error
	for {
		status, err := c.Status(ctx)
		if err == nil {
			err = checkEdges(status, want)
		}
		if err == nil || errors.Is(err, cluster.ErrWrongSecret) {
			return status, err
		}
		if lastErr == nil || ctx.Err() == nil {
			lastErr = err
		}
		if !task.Pause(ctx, waitInterval) {
			return status, fmt.Errorf("waited %v for %s: %w", timeout, english.Plural(want, "edge", ""), lastErr)
		}
	}
}

func checkEdges(status api.Status, want int) error {
	if up := status.EdgesUp(); up < want {
		return fmt.Errorf("%d up", up)
	}
	rings := map[string]bool{}
	for _, m := range status.Members {
		if m.Answered() {
			rings[m.Ring] = true
		}
	}
	if len(rings) > 1 {
		return errors.New("the members' rings differ")
	}
	return nil
}
