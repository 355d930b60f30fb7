package cli

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/api/remote"
	"github.com/ringcdn/ringcdn/internal/config"
	"github.com/ringcdn/ringcdn/ring"
)

const defaultWaitTimeout = time.Minute

func (p *program) statusCommand() *cli.Command {
	return &cli.Command{
		Name:      "status",
		Usage:     "show the members, their load, and any trouble",
		UsageText: "ringcdn status [--json] [--wait N [--timeout D]] [--sites [--since D] [--site NAME]]",
		Description: `A member's requests and hit ratio count from its start. A hit is a client's request
that a store answered, at any edge, with no wait for the origin.

--sites shows the sites in place of the members, and why any is not being cached.

Examples:
  ringcdn status
  ringcdn status --wait 3
  ringcdn status --sites --since 7d
  ringcdn status --json | jq -r '.members[] | select(.state == "down") | .name'`,
		Flags: []cli.Flag{
			configFlag(),
			jsonFlag(),
			&cli.IntFlag{Name: "wait", Usage: "first wait until `N` edges are up, and all members have one ring"},
			&cli.StringFlag{Name: "timeout", Usage: "with --wait, fail after this `DURATION` (default 1m)"},
			&cli.BoolFlag{Name: "sites", Usage: "show each site's figures, and its reasons for not caching"},
			&cli.StringFlag{Name: "since", Usage: "with --sites, cover this `DURATION`, up to 30d (default 1h)"},
			&cli.StringFlag{Name: "site", Usage: "with --sites, show only the site of this `NAME`"},
		},
		Action: p.runStatus,
	}
}

func (p *program) runStatus(c *cli.Context) error {
	timeout, err := timeoutFlag(c)
	if err := cmp.Or(err, inRange(c, "wait", 0, ring.MaxEdges)); err != nil {
		return err
	}
	if c.IsSet("timeout") && !c.IsSet("wait") {
		return usagef("--timeout goes with --wait")
	}
	query, err := sitesQuery(c)
	if err != nil {
		return err
	}
	return withMembers(c, func(_ *config.Local, client *remote.Client) error {
		var status api.Status
		if c.IsSet("wait") {
			status, err = client.AwaitEdges(c.Context, c.Int("wait"), cmp.Or(timeout, defaultWaitTimeout))
		} else {
			status, err = client.Status(c.Context)
		}
		if err != nil {
			return err
		}
		if c.Bool("sites") {
			return p.showSites(c, client, status, query)
		}
		if c.Bool("json") {
			return printJSON(p.out, status)
		}
		p.printStatus(status)
		return nil
	})
}

// statusColumn gives each member's cell. If all are empty, it is left out.
type statusColumn struct {
	title string
	cell  func(api.MemberStatus) string
}

func statusColumns() []statusColumn {
	type row = api.MemberStatus
	of := func(role api.Role, cell func(row) string) func(row) string {
		return func(m row) string {
			if !m.Has(role) || !m.Answered() {
				return ""
			}
			return cell(m)
		}
	}
	return []statusColumn{
		{"NAME", func(m row) string { return m.Name }},
		{"ADDR", func(m row) string { return m.Addr.String() }},
		{"PUBLIC", publicCell},
		{"ROLES", func(m row) string { return commaSeparated(m.Roles) }},
		{"REGION", func(m row) string { return m.Region }},
		{"STATE", stateCell},
		{"SHARE", of(api.Edge, func(m row) string { return percent(m.Share) })},
		{"OBJECTS", of(api.Edge, func(m row) string { return humanize.Comma(m.Objects) })},
		{"SIZE", of(api.Edge, func(m row) string { return humanize.IBytes(uint64(m.Bytes)) })},
		{"REQUESTS", of(api.Edge, func(m row) string { return humanize.Comma(int64(m.Requests)) })},
		{"REQ/S", of(api.Edge, func(m row) string { return fmt.Sprintf("%.0f", m.Rate) })},
		{"HITS", of(api.Edge, hitsCell)},
		{"QUERIES", of(api.FrontEnd, func(m row) string { return humanize.Comma(int64(m.Queries)) })},
		{"CERT_EXPIRY", expiryCell},
	}
}

func publicCell(m api.MemberStatus) string {
	if len(m.Public) == 1 && m.Public[0] == m.Addr {
		return ""
	}
	return commaSeparated(m.Public)
}

func stateCell(m api.MemberStatus) string {
	if m.Error != "" {
		return string(m.State) + "?"
	}
	return string(m.State)
}

func hitsCell(m api.MemberStatus) string {
	return ratio(m.Hits, m.Hits+m.Misses)
}

func expiryCell(m api.MemberStatus) string {
	if m.CertExpiry.IsZero() {
		return ""
	}
	return m.CertExpiry.Format(time.DateOnly)
}

func (p *program) printStatus(status api.Status) {
	rows := make([][]string, 1+len(status.Members))
	for _, column := range statusColumns() {
		if !slices.ContainsFunc(status.Members, func(m api.MemberStatus) bool { return column.cell(m) != "" }) {
			continue
		}
		rows[0] = append(rows[0], column.title)
		for i, m := range status.Members {
			rows[i+1] = append(rows[i+1], cmp.Or(column.cell(m), "-"))
		}
	}
	p.out.table("", rows)
	p.printCapacity(status.Capacity)

	p.out.line("\n%s: %s up.", status.Zone, count(status.EdgesUp(), "edge"))
	p.printTroubles(status)
}

func (p *program) printTroubles(status api.Status) {
	troubles := status.Troubles()
	for _, trouble := range troubles {
		p.out.line("! %s", printable(trouble))
	}
	if len(troubles) == 0 {
		p.out.line("All members have the same ring, config and version.")
	}
}
