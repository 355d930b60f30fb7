package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/config"
	"github.com/ringcdn/ringcdn/internal/control"
)

// maxURLLine is far above the longest target that an edge accepts.
const maxURLLine = 1 << 20

// appliedKeysTimeout is short, since signing must also work with no cluster in reach.
const appliedKeysTimeout = 3 * time.Second

func (p *program) urlCommand() *cli.Command {
	return &cli.Command{
		Name:      "url",
		Usage:     "print the hashed form of URLs, or signed links",
		UsageText: "ringcdn url [--sign DURATION [--prefix PATH]] [URL]...",
		Description: `A URL may use any of its site's names. With no URL, it reads one from each line of
standard input. It stops at the first that belongs to no site.

Examples:
  ringcdn url https://www.example.com/video/intro.mp4
  ringcdn url < urls.txt > hashed.txt
  ringcdn url --sign 4h --prefix /paid/film/ https://www.example.com/paid/film/index.m3u8`,
		Args: true,
		Flags: []cli.Flag{
			configFlag(),
			&cli.StringFlag{Name: "sign", Usage: "print signed links that work for this `DURATION`"},
			&cli.StringFlag{Name: "prefix", Usage: "with --sign, cover all below this `PATH`, which ends in a slash"},
		},
		Action: p.runURL,
	}
}

func (p *program) runURL(c *cli.Context) error {
	lifetime, prefix, err := signingFlags(c)
	if err != nil {
		return err
	}
	source, err := p.configForURLs(c, lifetime > 0)
	if err != nil {
		return err
	}
	warnOfPlaylist := sync.OnceFunc(func() {
		p.warn("without --prefix, a playlist's link does not open its segments")
	})
	convert := func(raw string) (string, error) {
		u, err := source.config.ParseURL(raw)
		if err != nil || lifetime == 0 {
			return u.Hashed, source.withRemedy(err)
		}
		if prefix == "" && isPlaylist(u.Target) {
			warnOfPlaylist()
		}
		link, err := source.signer.Sign(u, prefix, time.Now().Add(lifetime))
		return link, source.withRemedy(err)
	}
	if c.NArg() == 0 {
		return convertLines(convert, p.Stdin, p.out)
	}
	for _, raw := range c.Args().Slice() {
		converted, err := convert(raw)
		if err != nil {
			return err
		}
		p.out.line("%s", converted)
	}
	return nil
}

// urlSource is the config and the keys that the url command goes by.
type urlSource struct {
	config *config.Config
	signer *config.Signer
	remedy string // for a site or key that they lack
}

// configForURLs returns the host's own config and keys, unless links are to be
// signed and a config is applied: the host's keys may then be ones that edges refuse.
func (p *program) configForURLs(c *cli.Context, signing bool) (urlSource, error) {
	if signing {
		if host, packed := p.appliedForSigning(c); packed != nil {
			cfg, err := host.Parse(packed.Name, packed.Text)
			if err != nil {
				return urlSource{}, err
			}
			return urlSource{cfg, cfg.AppliedSigner(packed), "links are signed by the applied config, so if the site is new, run ringcdn apply first"}, nil
		}
	}
	cfg, err := loadConfig(c)
	if err != nil {
		return urlSource{}, err
	}
	return urlSource{cfg, cfg.Signer(), "if you apply the config, run this where you keep it"}, nil
}

// appliedForSigning returns no config if none is applied, or if the cluster cannot be asked.
func (p *program) appliedForSigning(c *cli.Context) (*config.Local, *api.PackedConfig) {
	host, err := readHost(c)
	if err != nil {
		return nil, nil // a web server that signs needs no secret
	}
	ctx, cancel := context.WithTimeout(c.Context, appliedKeysTimeout)
	defer cancel()
	packed, err := control.FetchApplied(ctx, host, dataFolders())
	if err != nil && !errors.Is(err, control.ErrNoConfig) {
		p.warn("signing with this host's own keys, since the cluster did not say which are applied: %v", err)
	}
	return host, packed
}

// withRemedy adds what to do if a site or key is missing.
func (s urlSource) withRemedy(err error) error {
	if errors.Is(err, config.ErrNoSite) || errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%w; %s", err, s.remedy)
	}
	return err
}

func isPlaylist(target string) bool {
	path, _, _ := strings.Cut(target, "?")
	return strings.HasSuffix(path, ".m3u8") || strings.HasSuffix(path, ".mpd")
}

// signingFlags returns a lifetime of 0 if nothing is to be signed.
func signingFlags(c *cli.Context) (lifetime time.Duration, prefix string, err error) {
	if !c.IsSet("sign") {
		if c.IsSet("prefix") {
			return 0, "", usagef("--prefix goes with --sign")
		}
		return 0, "", nil
	}
	if lifetime, err = parseFlag(c, "sign", config.ParseDuration); err != nil {
		return 0, "", err
	}
	if lifetime < time.Second {
		return 0, "", usagef("--sign %q would make a link that has expired; give 1s or more, as in 4h", c.String("sign"))
	}
	prefix = c.String("prefix")
	if c.IsSet("prefix") && (!strings.HasPrefix(prefix, "/") || !strings.HasSuffix(prefix, "/") || strings.ContainsAny(prefix, "?#")) {
		return 0, "", usagef("--prefix %q is not a path that starts and ends with a slash, such as /paid/film/", prefix)
	}
	return lifetime, prefix, nil
}

// convertLines writes one line for each that it reads.
func convertLines(convert func(raw string) (string, error), r io.Reader, w io.Writer) error {
	out := bufio.NewWriterSize(w, 64<<10)
	lines := bufio.NewScanner(flushingReader{r, out})
	lines.Buffer(make([]byte, 64<<10), maxURLLine)
	number := 1
	for ; lines.Scan(); number++ {
		if raw := strings.TrimSpace(strings.TrimPrefix(lines.Text(), "\ufeff")); raw != "" {
			converted, err := convert(raw)
			if err != nil {
				return cmp.Or(out.Flush(), fmt.Errorf("line %d: %w", number, err))
			}
			_, _ = out.WriteString(converted) // Flush reports errors
		}
		_ = out.WriteByte('\n')
	}
	if err := out.Flush(); err != nil || lines.Err() == nil {
		return err
	}
	return fmt.Errorf("line %d: %w", number, lines.Err())
}

// flushingReader flushes before it may block, so that a program that writes a
// line and waits gets its answer.
type flushingReader struct {
	io.Reader
	out *bufio.Writer
}

func (r flushingReader) Read(p []byte) (int, error) {
	if err := r.out.Flush(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}
