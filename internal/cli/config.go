package cli

import (
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/api/remote"
	"github.com/ringcdn/ringcdn/internal/config"
)

func (p *program) configCommand() *cli.Command {
	return &cli.Command{
		Name:      "config",
		Usage:     "print the config that is in force",
		UsageText: "ringcdn config",
		Description: `The text goes to standard output. Standard error says where it is from, and lists
the files that were applied with it. What those hold is never printed.

Examples:
  ringcdn config`,
		Flags: []cli.Flag{configFlag()},
		Action: func(c *cli.Context) error {
			return withMembers(c, func(_ *config.Local, client *remote.Client) error {
				inForce, err := client.Config(c.Context, api.ConfigQuery{})
				if err == nil {
					p.printConfig(inForce)
				}
				return err
			})
		},
	}
}

func (p *program) printConfig(c api.ConfigInForce) {
	_, _ = p.out.Write(c.Text) // Run reports an error
	if c.AppliedAt.IsZero() {
		p.errOut.line("No config is applied. This is %s, as %s last read it.", printable(c.Name), c.Member)
		return
	}
	p.errOut.line("Applied by %s at %s.", printable(c.AppliedBy), c.AppliedAt.Format(time.DateTime+" MST"))
	if len(c.Files) > 0 {
		p.errOut.line("With it: %s", printable(strings.Join(c.Files, ", ")))
	}
}
