package cli

import (
	"cmp"

	"github.com/urfave/cli/v2"

	"github.com/ringcdn/ringcdn/internal/simulate"
	"github.com/ringcdn/ringcdn/ring"
)

func (p *program) simulateCommand() *cli.Command {
	return &cli.Command{
		Name:      "simulate",
		Usage:     "compare the ring with modulo, jump and rendezvous hashing",
		UsageText: "ringcdn simulate [--edges N] [--points P]",
		Description: `It shows each method's balance, the share of URLs that moves when an edge joins or
leaves, and the time of a lookup.

Examples:
  ringcdn simulate --edges 30
  ringcdn simulate --edges 5 --points 160`,
		Flags: []cli.Flag{
			&cli.IntFlag{Name: "edges", Value: 10, Usage: "simulate `N` edges (default 10)"},
			&cli.IntFlag{Name: "points", Usage: "give each edge `P` points on the ring (default: try several)"},
		},
		Action: func(c *cli.Context) error {
			edges := c.Int("edges")
			if err := cmp.Or(
				inRange(c, "edges", 2, simulate.MaxEdges),
				inRange(c, "points", 1, ring.MaxPoints/(max(edges, 0)+1)),
			); err != nil {
				return err
			}
			return simulate.Run(p.out, edges, c.Int("points"))
		},
	}
}
