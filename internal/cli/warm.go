package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/urfave/cli/v2"

	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/api/remote"
	"github.com/ringcdn/ringcdn/internal/config"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/warm"
)

const (
	maxWarmParallel = 256
	minWarmRate     = 0.001

	// maxWarmInput bounds standard input, which is read before the first fetch.
	maxWarmInput = 256 << 20
)

func (p *program) warmCommand() *cli.Command {
	return &cli.Command{
		Name:      "warm",
		Usage:     "have each region store URLs before clients ask for them",
		UsageText: "ringcdn warm [--follow] [--rate N] [--parallel N] [--max-listed N] [-H HEADER]... [URL]...",
		Description: `With no URL, it reads one from each line of standard input. It names each URL that
was not stored, with the reason, and then exits with 1. So it does if they did not all fit.

Examples:
  ringcdn warm --follow https://www.example.com/film/index.m3u8
  ringcdn warm --follow --rate 10 https://www.example.com/sitemap.xml
  ringcdn warm < urls.txt`,
		Args: true,
		Flags: []cli.Flag{
			configFlag(),
			&cli.BoolFlag{Name: "follow", Usage: "also warm what an HLS playlist, a DASH manifest or a sitemap lists"},
			&cli.Float64Flag{Name: "rate", Value: 50, Usage: "begin at most `N` URLs a second (default 50)"},
			&cli.IntFlag{Name: "parallel", Value: 8, Usage: "have at most `N` URLs under way (default 8)"},
			&cli.IntFlag{Name: "max-listed", Value: 1_000_000, Usage: "add at most `N` URLs by following (default 1000000)"},
			&cli.StringSliceFlag{Name: "header", Aliases: []string{"H"}, Usage: "send this `HEADER`, for responses that vary by it; repeatable"},
		},
		Action: p.runWarm,
	}
}

func (p *program) runWarm(c *cli.Context) error {
	run, err := warmFlags(c)
	if err != nil {
		return err
	}
	return withMembers(c, func(_ *config.Local, client *remote.Client) error {
		urls := c.Args().Slice()
		if len(urls) == 0 {
			if urls, err = readURLs(p.Stdin); err != nil {
				return err
			}
		}
		warmer, err := client.Warmer(c.Context)
		if err != nil {
			return err
		}
		run.Warm, run.Done, run.ProgressInterval = warmer.Warm, p.warmReporter(), time.Second
		run.Progress = func(t warm.Tally) {
			p.errOut.line("%d of %s done, %d not stored; %s", t.Done, count(t.Known, "URL"), t.Failed, humanize.IBytes(uint64(t.Bytes)))
		}
		t, err := run.All(c.Context, urls)
		if err != nil {
			return fmt.Errorf("warm: stopped after %d of %s: %w", t.Done, count(t.Known, "URL"), err)
		}
		p.out.line("Warmed %d of %s, %s.", t.Done-t.Failed, count(t.Known, "URL"), humanize.IBytes(uint64(t.Bytes)))
		var failures []error
		if t.Failed > 0 {
			failures = append(failures, fmt.Errorf("warm: %d of %s failed", t.Failed, count(t.Known, "URL")))
		}
		if checked, lost := run.Recheck(c.Context, client.Locate); lost > 0 {
			failures = append(failures, fmt.Errorf("warm: the cache has already lost %d of the %s that were checked afterwards; "+
				"unless they were purged, it has no room for them all, so warm less, or raise cache.memory or cache.disk", lost, count(checked, "URL")))
		}
		return errors.Join(failures...)
	})
}

func warmFlags(c *cli.Context) (run *warm.Run, err error) {
	run = &warm.Run{Follow: c.Bool("follow"), Rate: c.Float64("rate"), Parallel: c.Int("parallel"), MaxListed: c.Int("max-listed")}
	if run.Header, err = parseHeader(c.StringSlice("header")); err != nil {
		return nil, err
	}
	personal := slices.IndexFunc(run.Header, func(f message.Field) bool { return message.NamesCredential(f.Name) })
	switch {
	case !(run.Rate >= minWarmRate):
		return nil, usagef("--rate %v: need %v or more URLs a second", run.Rate, minWarmRate)
	case run.Parallel < 1 || run.Parallel > maxWarmParallel:
		return nil, usagef("--parallel %d: need 1 to %d", run.Parallel, maxWarmParallel)
	case run.MaxListed < 0:
		return nil, usagef("--max-listed %d: need 0 or more", run.MaxListed)
	case personal >= 0:
		return nil, usagef("-H %s: warming is done as a guest, since what it stores is for everyone; leave it out", run.Header[personal].Name)
	}
	return run, nil
}

// readURLs skips empty lines, and those that start with #.
func readURLs(input io.Reader) (urls []string, err error) {
	limited := &io.LimitedReader{R: input, N: maxWarmInput}
	lines := bufio.NewScanner(limited)
	lines.Buffer(nil, maxURLLine)
	for lines.Scan() {
		if url := strings.TrimSpace(strings.TrimPrefix(lines.Text(), "\ufeff")); url != "" && url[0] != '#' {
			urls = append(urls, url)
		}
	}
	switch {
	case lines.Err() != nil:
		return nil, fmt.Errorf("read standard input: %w", lines.Err())
	case limited.N == 0:
		return nil, fmt.Errorf("read standard input: over %d MiB; warm fewer URLs at a time", maxWarmInput>>20)
	case len(urls) == 0:
		return nil, usagef("warm needs a URL, as an argument or on standard input")
	}
	return urls, nil
}

// warmReporter returns what prints each URL's outcome. An origin chose much of the text.
func (p *program) warmReporter() func(string, api.Warmed, int) {
	const maxNotes = 16
	noted := map[string]bool{"": true}
	return func(url string, w api.Warmed, added int) {
		url = printable(url)
		if added > 0 {
			p.errOut.line("%s leads to %s", url, count(added, "more URL"))
		}
		for _, f := range w.Failures {
			text := f.Reason
			if f.Region != "" {
				text += " in " + f.Region
			}
			p.out.line("%s: %s", url, printable(strings.TrimSuffix(text+": "+f.Advice, ": ")))
		}
		if !noted[w.Varies] && len(noted) <= maxNotes {
			noted[w.Varies] = true
			p.warn("%s varies by %s, so a client that sends other values still misses; warm it again with -H for each", url, printable(w.Varies))
		}
	}
}
