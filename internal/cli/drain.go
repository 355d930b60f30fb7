package cli

import (
	"cmp"
	"fmt"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/api/remote"
	"github.com/ringcdn/ringcdn/internal/config"
)

// progressInterval is the least time between two lines of a drain's progress.
const progressInterval = time.Second

func (p *program) drainCommand() *cli.Command {
	return &cli.Command{
		Name:      "drain",
		Usage:     "hand an edge's objects over to the others, then stop it",
		UsageText: "ringcdn drain NAME [--timeout D]",
		Description: `A drained edge stays off the ring until it is started with --rejoin.

Examples:
  ringcdn drain e3
  ringcdn drain e3 --timeout 1h`,
		Args: true,
		Flags: []cli.Flag{
			configFlag(),
			&cli.StringFlag{Name: "timeout", Usage: "give up the hand-over after this `DURATION`, and stop the edge anyway (default 10m)"},
		},
		Action: p.runDrain,
	}
}

func (p *program) runDrain(c *cli.Context) error {
	name, err := oneArgument(c, "NAME")
	timeout, timeoutErr := parseFlag(c, "timeout", config.ParseDuration)
	if err := cmp.Or(err, timeoutErr); err != nil {
		return err
	}
	return withCluster(c, func(_ *config.Config, client *remote.Client) error {
		var shown api.DrainProgress
		var shownAt time.Time
		err := client.Drain(c.Context, name, timeout, func(now api.DrainProgress) {
			switch {
			case now == shown:
				return
			case now.Serving:
				p.errOut.line("%s: handed over %d of %s; serving on until DNS answers have expired", name, now.Done, count(now.Total, "object"))
			case time.Since(shownAt) >= progressInterval:
				p.errOut.line("%s: handed over %d of %s", name, now.Done, count(now.Total, "object"))
			default:
				return
			}
			shown, shownAt = now, time.Now()
		})
		if err != nil {
			return fmt.Errorf("drain %s: %w", name, err)
		}
		p.out.line("Drained %s. To bring it back, start it with --rejoin.", name)
		return nil
	})
}

func (p *program) forgetCommand() *cli.Command {
	return &cli.Command{
		Name:      "forget",
		Usage:     "drop a member that is down for good",
		UsageText: "ringcdn forget NAME",
		Description: `The others stop trying to reach it, and status and purge stop warning of it.

Examples:
  ringcdn forget e3`,
		Args:  true,
		Flags: []cli.Flag{configFlag()},
		Action: func(c *cli.Context) error {
			name, err := oneArgument(c, "NAME")
			if err != nil {
				return err
			}
			return withCluster(c, func(_ *config.Config, client *remote.Client) error {
				if err := client.Forget(c.Context, name); err != nil {
					return fmt.Errorf("forget %s: %w", name, err)
				}
				p.out.line("Forgot %s.", name)
				return nil
			})
		},
	}
}
