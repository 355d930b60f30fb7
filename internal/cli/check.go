package cli

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/urfave/cli/v2"
	"golang.org/x/sync/errgroup"

	"github.com/ringcdn/ringcdn/internal/config"
	"github.com/ringcdn/ringcdn/internal/control"
	"github.com/ringcdn/ringcdn/internal/delegation"
)

// probesAtOnce bounds the connections that a live check has open.
const probesAtOnce = 32

func (p *program) checkCommand() *cli.Command {
	return &cli.Command{
		Name:      "check",
		Usage:     "check the config, and with --live the running CDN",
		UsageText: "ringcdn check [--live [--resolver IP]]",
		Description: `--live tests the name servers, their delegation, each origin, each edge and each
pair of members, and says what to fix.

Examples:
  ringcdn check -c new.yaml
  ringcdn check --live`,
		Flags: []cli.Flag{
			configFlag(),
			&cli.BoolFlag{Name: "live", Usage: "test the running CDN too"},
			&cli.StringFlag{Name: "resolver", Usage: "with --live, look names up at this `IP` or IP:PORT (default: from /etc/resolv.conf)"},
		},
		Action: p.runCheck,
	}
}

func (p *program) runCheck(c *cli.Context) error {
	resolver, err := parseFlag(c, "resolver", parseResolver)
	if err != nil {
		return err
	}
	if resolver.IsValid() && !c.Bool("live") {
		return usagef("--resolver goes with --live")
	}
	compiled, err := compileConfig(c)
	if err != nil {
		return err
	}
	cfg := compiled.Config
	for _, warning := range cfg.WarningsOnHost() {
		p.warn("warning: %v", warning)
	}
	p.out.line("%s is good: zone %s, %s.", cfg.Path, cfg.Zone, count(len(cfg.Sites), "site"))
	if !c.Bool("live") {
		return nil
	}
	client, err := control.Connect(cfg)
	if err != nil {
		return err
	}
	defer client.Close()
	return p.runProbes(c.Context, slices.Concat(
		nameServerProbes(cfg),
		delegationProbes(cfg, resolver),
		originProbes(compiled.Sites),
		memberProbes(c.Context, cfg, client),
	))
}

func parseResolver(text string) (netip.AddrPort, error) {
	if resolver, err := netip.ParseAddrPort(text); err == nil {
		return resolver, nil
	}
	addr, err := parseAddr(text)
	return netip.AddrPortFrom(addr, delegation.Port), err
}

// probe is one line of a live check.
type probe struct {
	subject string
	// run says what it found, or what is wrong and how to fix it.
	run func(context.Context) (string, error)
}

// remark is a finding that the user should see, but that may be as intended.
type remark struct{ error }

func remarkf(format string, args ...any) error { return remark{fmt.Errorf(format, args...)} }

// known is a probe whose finding is at hand.
func known(subject string, err error) probe {
	return probe{subject, func(context.Context) (string, error) { return "", err }}
}

func (p *program) runProbes(ctx context.Context, probes []probe) error {
	rows := make([][]string, len(probes))
	var group errgroup.Group
	group.SetLimit(probesAtOnce)
	for i, probe := range probes {
		group.Go(func() error {
			switch found, err := probe.run(ctx); {
			case err == nil:
				rows[i] = []string{"ok", probe.subject, printable(found)}
			case errors.As(err, new(remark)):
				rows[i] = []string{"note", probe.subject, printable(err.Error())}
			default:
				rows[i] = []string{"FAIL", probe.subject, printable(err.Error())}
			}
			return nil
		})
	}
	_ = group.Wait()
	p.out.table("", rows)
	if failed := slices.DeleteFunc(rows, func(row []string) bool { return row[0] != "FAIL" }); len(failed) > 0 {
		return fmt.Errorf("%d of %d checks failed", len(failed), len(probes))
	}
	return nil
}

func zoneOf(cfg *config.Config) delegation.Zone {
	return delegation.Zone{Name: cfg.Zone, Servers: cfg.Nameservers}
}
