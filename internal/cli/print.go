package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/dustin/go-humanize/english"
)

// printer keeps the first write error, so that a full disk fails the command
// without a check after each line.
type printer struct {
	w   io.Writer
	err error
}

func (p *printer) Write(data []byte) (n int, err error) {
	if p.err == nil {
		n, p.err = p.w.Write(data)
	}
	return n, p.err
}

func (p *printer) line(format string, args ...any) {
	_, _ = fmt.Fprintf(p, format+"\n", args...)
}

// table prints rows in aligned columns, each after indent.
func (p *printer) table(indent string, rows [][]string) {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintln(columns, indent+strings.Join(row, "\t"))
	}
	_ = columns.Flush()
	for line := range strings.Lines(text.String()) {
		p.line("%s", strings.TrimRight(line, " \n"))
	}
}

func printJSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false) // URLs hold "&"
	return encoder.Encode(value)
}

// count is "1 edge" or "3 edges".
func count(n int, noun string) string { return english.Plural(n, noun, "") }

// percent never rounds "nearly all" to 100%, or "a few" to 0%. Nor does the dashboard.
func percent(share float64) string {
	switch {
	case share > 0 && share < 0.001:
		return "<0.1%"
	case share < 1:
		share = min(share, 0.999)
	}
	return fmt.Sprintf("%.1f%%", 100*share)
}

// shellWord quotes text, if it needs it, for pasting into a shell.
func shellWord(text string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._-:=+,@"
	if text != "" && strings.Trim(text, plain) == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// printable keeps text from another host from steering the terminal.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

// join is strings.Join for values that can name themselves.
func commaSeparated[T any](values []T) string {
	texts := make([]string, len(values))
	for i, value := range values {
		texts[i] = fmt.Sprint(value)
	}
	return strings.Join(texts, ",")
}
