package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/ringcdn/ringcdn/internal/config"
)

// maxURLLine is far above the longest target that an edge accepts.
const maxURLLine = 1 << 20

func (p *program) urlCommand() *cli.Command {
	return &cli.Command{
		Name:      "url",
		Usage:     "print the hashed form of URLs, offline",
		UsageText: "ringcdn url [URL]...",
		Description: `A URL may use any of its site's names. With no URL, it reads one from each line of
standard input. It stops at the first that belongs to no site.

Examples:
  ringcdn url https://www.example.com/video/intro.mp4
  ringcdn url < urls.txt > hashed.txt`,
		Args:   true,
		Flags:  []cli.Flag{configFlag()},
		Action: p.runURL,
	}
}

func (p *program) runURL(c *cli.Context) error {
	cfg, err := loadConfig(c)
	if err != nil {
		return err
	}
	if c.NArg() == 0 {
		return hashLines(cfg, p.Stdin, p.out)
	}
	for _, raw := range c.Args().Slice() {
		u, err := cfg.ParseURL(raw)
		if err != nil {
			return err
		}
		p.out.line("%s", u.Hashed)
	}
	return nil
}

// hashLines writes one line for each that it reads.
func hashLines(cfg *config.Config, r io.Reader, w io.Writer) error {
	out := bufio.NewWriterSize(w, 64<<10)
	lines := bufio.NewScanner(flushingReader{r, out})
	lines.Buffer(make([]byte, 64<<10), maxURLLine)
	number := 1
	for ; lines.Scan(); number++ {
		if raw := strings.TrimSpace(strings.TrimPrefix(lines.Text(), "\ufeff")); raw != "" {
			u, err := cfg.ParseURL(raw)
			if err != nil {
				return cmp.Or(out.Flush(), fmt.Errorf("line %d: %w", number, err))
			}
			_, _ = out.WriteString(u.Hashed) // Flush reports errors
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
