package cli

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/api/remote"
	"github.com/ringcdn/ringcdn/internal/config"
)

func (p *program) applyCommand() *cli.Command {
	return &cli.Command{
		Name:      "apply",
		Usage:     "put a config in force on every member",
		UsageText: "ringcdn apply [FILE] [--dry-run] [--force]\nringcdn apply (--undo | --release) [--dry-run] [--force]",
		Description: `It sends the config and the files that it names. If a live member refuses, none changes.
From the first apply on, the cluster's copy governs, and a host's own file gives only
secret_file, join, ports and geoip.

Examples:
  ringcdn apply --dry-run
  ringcdn apply new.yaml
  ringcdn apply --undo`,
		Args: true,
		Flags: []cli.Flag{
			configFlag(),
			&cli.BoolFlag{Name: "dry-run", Usage: "show what would change, and whether the members accept it"},
			&cli.BoolFlag{Name: "undo", Usage: "return to the config before the last change, with its files"},
			&cli.BoolFlag{Name: "release", Usage: "return to each host's own file"},
			&cli.BoolFlag{Name: "force", Usage: "go ahead despite a risk to the zone, a file that may be out of date, or a member that does not answer"},
		},
		Action: p.runApply,
	}
}

func (p *program) runApply(c *cli.Context) error {
	request := api.ApplyRequest{
		ID: strings.ToLower(rand.Text()[:8]), Action: api.Apply, By: whoAmI(),
		DryRun: c.Bool("dry-run"), Force: c.Bool("force"),
	}
	switch undo, release := c.Bool("undo"), c.Bool("release"); {
	case c.NArg() > 1, c.NArg() == 1 && c.Args().First() == "":
		return usagef("apply takes one FILE; see: ringcdn help apply")
	case undo && release, (undo || release) && c.NArg() > 0:
		return usagef("give only one of FILE, --undo and --release")
	case undo:
		request.Action = api.Undo
	case release:
		request.Action = api.Release
	}
	host, err := hostForApply(c)
	if err != nil {
		return err
	}
	if request.Action == api.Apply {
		request.Bare = c.NArg() == 0
		if request.Bare && !host.Whole {
			return usagef("this host has no whole config, so name the FILE to apply; ringcdn config prints the one in force")
		}
		if request.Config, err = p.pack(cmp.Or(c.Args().First(), host.Path)); err != nil {
			return err
		}
	}
	return withClient(host, func(client *remote.Client) error {
		report, err := client.Apply(c.Context, request)
		if err != nil {
			return fmt.Errorf("%s: %w", request.Action, err)
		}
		return p.printApply(request, report)
	})
}

// hostForApply finds the cluster by FILE, unless a config is named or FILE's secret is not on this host.
// Going by ./ringcdn.yaml first could send one cluster's FILE to another cluster.
func hostForApply(c *cli.Context) (*config.Local, error) {
	if c.NArg() == 0 || c.String("config") != "" {
		return readHost(c)
	}
	given, err := givenSettings(c)
	if err != nil {
		return nil, err
	}
	host, err := config.ReadLocal(c.Args().First(), given)
	if errors.Is(err, os.ErrNotExist) && exists(c.Args().First()) {
		if own, ownErr := readHost(c); ownErr == nil {
			return own, nil
		}
	}
	return host, err
}

// pack reads a config and its files. The members check the files' contents, since this host may lack the GeoIP database.
func (p *program) pack(path string) (*api.PackedConfig, error) {
	bundle, err := config.ReadBundle(path)
	if err != nil {
		return nil, err
	}
	packed, err := bundle.Pack()
	if err != nil {
		return nil, err
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	host, _ := os.Hostname() // the path alone will do
	packed.From = host + ":" + absolute
	cfg, err := config.Parse(path, bundle.Text)
	if err != nil {
		return nil, err
	}
	for _, warning := range cfg.Warnings() {
		p.warn("warning: %v", warning)
	}
	return packed, nil
}

func whoAmI() string {
	name := "someone"
	if me, err := user.Current(); err == nil {
		name = me.Username
	}
	host, _ := os.Hostname() // the name alone will do
	return strings.TrimSuffix(cmp.Or(os.Getenv("SUDO_USER"), name)+"@"+host, "@")
}

func (p *program) printApply(request api.ApplyRequest, report api.ApplyReport) error {
	for _, change := range report.Changes {
		p.out.line("%s", printable(change.String()))
	}
	if len(report.Changes) == 0 && len(report.Refusals) == 0 {
		p.out.line("No setting or file differs.")
	}
	if request.Action != api.Release && slices.ContainsFunc(report.Changes, func(c api.Change) bool { return config.IsHostKey(c.What) }) {
		p.warn("warning: a host that has a file takes secret_file, join, ports and geoip from that; edit it there, and reload")
	}
	for _, line := range remarkLines(report.Warnings) {
		p.warn("warning: %s", line)
	}
	members := count(report.Members, "member")
	switch {
	case len(report.Refusals) > 0:
		return failure(report.Refusals, "refused, so no member has changed")
	case len(report.Risks) > 0 && !request.Force:
		return failure(report.Risks, "no member has changed; to go ahead all the same, add --force")
	}
	for _, line := range remarkLines(report.Risks) {
		p.warn("forced: %s", line)
	}
	if len(report.Away) > 0 {
		p.warn("warning: down, and to follow before serving again: %s", strings.Join(report.Away, ", "))
	}
	switch {
	case !report.Committed:
		p.out.line("%s would accept it. Nothing has changed.", members)
	case len(report.Lagging) > 0:
		return failure(report.Lagging, "the change is made, but those members lag; see ringcdn status")
	case request.Action == api.Release:
		p.out.line("Released %s. Each host's own file governs.", members)
	case request.Action == api.Undo:
		p.out.line("Undone on %s. Another --undo would redo it.", members)
	case report.First:
		p.out.line("Applied to %s. The cluster's copy governs, so make further changes with ringcdn apply.", members)
	default:
		p.out.line("Applied to %s.", members)
	}
	return nil
}

func failure(remarks []api.Remark, outcome string) error {
	return errors.New(strings.Join(append(remarkLines(remarks), outcome), "\n"))
}

func remarkLines(remarks []api.Remark) (lines []string) {
	for _, r := range remarks {
		lines = append(lines, printable(strings.TrimPrefix(strings.Join(r.Members, ", ")+": "+r.Text, ": ")))
	}
	return lines
}
