package config

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/xrash/smetrics"
)

// fault is an error at a line of the config.
type fault struct {
	line int
	err  error
}

func (f fault) Error() string { return f.err.Error() }
func (f fault) Unwrap() error { return f.err }

func faultf(line int, format string, args ...any) error {
	return fault{line, fmt.Errorf(format, args...)}
}

// at gives err a line and the key that it is about, unless it has a line or is nil.
func at(line int, key string, err error) error {
	if err == nil || errors.As(err, new(fault)) {
		return err
	}
	if key != "" {
		err = fmt.Errorf("%s: %w", strings.Trim(strconv.Quote(key), `"`), err) // on one line, whatever it holds
	}
	return fault{line, err}
}

// blame puts the file, and the line if it is known, before err.
func (c *Config) blame(err error) error {
	if line := lineOf(err); line > 0 {
		return fmt.Errorf("%s:%d: %w", c.Path, line, err)
	}
	return fmt.Errorf("%s: %w", c.Path, err)
}

// lineOf returns the line that err is about, or 0.
func lineOf(err error) int {
	f, _ := errors.AsType[fault](err)
	return f.line
}

// Nearest returns the first of names that the fewest edits turn typed into, and
// the number of those edits. With no names, that is [math.MaxInt].
func Nearest(typed string, names []string) (nearest string, edits int) {
	edits = math.MaxInt
	for _, name := range names {
		if n := smetrics.WagnerFischer(typed, name, 1, 1, 1); n < edits {
			nearest, edits = name, n
		}
	}
	return nearest, edits
}

// suggest says what may have been meant by a key that is not among valid,
// which is sorted.
func suggest(key string, valid []string) string {
	nearest, edits := Nearest(strings.ToLower(key), valid)
	if edits <= max(2, len(nearest)/3) {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return fmt.Sprintf("the nearest is %q; check the indentation, since the keys here are %s", nearest, strings.Join(valid, ", "))
}
