package cli

import (
	"bytes"
	"cmp"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/ringcdn/ringcdn/internal/accesslog"
	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/api/remote"
	"github.com/ringcdn/ringcdn/internal/config"
)

func (p *program) logsCommand() *cli.Command {
	return &cli.Command{
		Name:      "logs",
		Usage:     "follow every edge's requests as they happen",
		UsageText: "ringcdn logs [--site NAME] [--status STATUS]... [--path PATTERN]",
		Description: `It prints the access log's lines of JSON, even if that is off, until Ctrl-C.
Edges drop the lines that it is too slow for, and it says how many.

Examples:
  ringcdn logs --status 5xx
  ringcdn logs --site shop --path '/api/*'
  ringcdn logs | jq -r 'select(.ttfb_ms > 500) | .target'`,
		Flags: []cli.Flag{
			configFlag(),
			siteFlag(),
			&cli.StringSliceFlag{Name: "status", Usage: "only responses with such a `STATUS...`, as 404 or 5xx"},
			&cli.StringFlag{Name: "path", Usage: "only paths that match this `PATTERN`, in which * is any text"},
		},
		Action: p.runLogs,
	}
}

func (p *program) runLogs(c *cli.Context) error {
	filter := api.LogFilter{Statuses: listFlag(c, "status"), Path: c.String("path")}
	if _, err := accesslog.NewFilter(filter); err != nil {
		return usageError{err}
	}
	return withCluster(c, func(cfg *config.Config, client *remote.Client) (err error) {
		if filter.Site, err = chosenSite(c, cfg); err != nil {
			return err
		}
		printer := logPrinter{program: p, dropped: map[string]uint64{}, warned: map[string]time.Time{}}
		return client.FollowLogs(c.Context, filter, remote.LogReader{Batch: printer.batch, State: printer.state})
	})
}

type logPrinter struct {
	*program
	text    []byte
	dropped map[string]uint64 // by edge, and not yet reported
	warned  map[string]time.Time
}

// batch prints lines with the edge's name as their last field.
func (p *logPrinter) batch(edge string, batch api.LogBatch) error {
	end := fmt.Appendf(nil, ",\"edge\":%q}\n", edge)
	p.text = p.text[:0]
	for line := range bytes.Lines(batch.Lines) {
		p.text = append(append(p.text, bytes.TrimSuffix(line, []byte("}\n"))...), end...)
	}
	if len(p.text) > 0 {
		_, _ = p.out.Write(p.text) // the printer keeps the error
	}
	p.dropped[edge] += batch.Dropped
	if time.Since(p.warned[edge]) >= time.Second {
		p.reportDrops(edge)
	}
	return cmp.Or(p.out.err, p.errOut.err)
}

func (p *logPrinter) reportDrops(edge string) {
	if n := p.dropped[edge]; n > 0 {
		p.warn("%s dropped %s lines; read faster, or narrow them with --site, --status or --path", edge, humanize.Comma(int64(n)))
		p.dropped[edge], p.warned[edge] = 0, time.Now()
	}
}

func (p *logPrinter) state(edge string, cause error) {
	p.reportDrops(edge)
	if cause == nil {
		p.warn("following %s", edge)
	} else {
		p.warn("not following %s: %s", edge, printable(cause.Error()))
	}
}
