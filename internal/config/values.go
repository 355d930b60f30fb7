package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/net/http/httpguts"
)

// MinCache is the least memory, and the least disk other than none.
const MinCache = 1 << 20

// ParseSize reads a number of bytes, such as "512MB" or "1.5 GiB".
func ParseSize(text string) (int64, error) {
	// The library would drop a comma, and take 1,5GiB for 15.
	size, err := humanize.ParseBytes(strings.TrimSpace(text))
	if err != nil || strings.Contains(text, ",") || size > math.MaxInt64/2 {
		return 0, fmt.Errorf("%q is not a size; write it as in 512MiB or 1.5GB, with no comma", text)
	}
	return int64(size), nil
}

// CheckMemory refuses a size so small that its unit must have been left out.
func CheckMemory(size int64) error {
	if size < MinCache {
		return fmt.Errorf("%d bytes of memory is under the least, 1MiB; give a unit, as in 512MiB", size)
	}
	return nil
}

// CheckDisk is [CheckMemory] for the disk, which may also be 0.
func CheckDisk(size int64) error {
	if size != 0 && size < MinCache {
		return fmt.Errorf("%d bytes of disk is under the least, 1MiB; give a unit, as in 100GiB, or 0 for none", size)
	}
	return nil
}

func sizeThat(check func(int64) error) func(string) (int64, error) {
	return func(text string) (int64, error) {
		size, err := ParseSize(text)
		return size, cmp.Or(err, check(size))
	}
}

// maxDays bounds a duration, well short of overflow when it is added to a time.
const maxDays = 100 * 365

var (
	leadingDays = regexp.MustCompile(`^(\d+(?:\.\d+)?)d`)
	splitNumber = regexp.MustCompile(`\d\s+\d`)
)

// ParseDuration reads a duration such as "30s", "1h30m", "7d" or "0".
func ParseDuration(text string) (time.Duration, error) {
	const day = 24 * time.Hour
	rest, days := strings.Join(strings.Fields(text), ""), 0.0
	if m := leadingDays.FindStringSubmatch(rest); m != nil {
		days, _ = strconv.ParseFloat(m[1], 64) // too large is infinite, and refused below
		if rest = rest[len(m[0]):]; rest == "" {
			rest = "0"
		}
	}
	d, err := time.ParseDuration(rest)
	if err != nil || d < 0 || splitNumber.MatchString(text) {
		return 0, fmt.Errorf("%q is not a duration; give a number and a unit, as in 30s, 5m, 2h or 7d", text)
	}
	if days+d.Hours()/24 > maxDays {
		return 0, fmt.Errorf("%q is over the longest duration, %dd", text, maxDays)
	}
	return time.Duration(days*float64(day)) + d, nil
}

func parsePositiveDuration(text string) (time.Duration, error) {
	d, err := ParseDuration(text)
	if err == nil && d == 0 {
		err = errors.New("need more than 0; for the default, remove the key")
	}
	return d, err
}

func integer[T int | uint16](least, most T) func(string) (T, error) {
	return func(text string) (T, error) {
		n, err := strconv.Atoi(text)
		if err != nil || n < int(least) || n > int(most) {
			return 0, fmt.Errorf("%q: need a whole number from %d to %d", text, least, most)
		}
		return T(n), nil
	}
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%q: need true or false", text)
}

func parseText(text string) (string, error) {
	if text = strings.TrimSpace(text); text == "" {
		return "", errors.New("empty; give a value, or remove it")
	}
	return text, nil
}

// parseName reads a pattern for the name of a cookie or a query parameter.
func parseName(text string) (string, error) {
	if strings.ContainsAny(text, "=&;, ") {
		return "", fmt.Errorf("%q: need a name alone, with no value; write several as [a, b]", text)
	}
	return parseText(text)
}

func parsePath(text string) (string, error) {
	switch {
	case !strings.HasPrefix(text, "/") && !strings.HasPrefix(text, "*"):
		return "", fmt.Errorf(`%q can never match; start with / or *, as in /static/* or "*.js"`, text)
	case strings.Contains(text, "?"):
		return "", fmt.Errorf("%q can never match, since a path ends before the ?; match a parameter with query", text)
	case strings.Contains(text, ", "):
		return "", fmt.Errorf("%q is one pattern; write several as [/a, /b]", text)
	}
	return text, nil
}

// parseHeaderValue quotes nothing in its error, since a value may be a secret.
func parseHeaderValue(text string) (string, error) {
	if text = strings.TrimSpace(text); !httpguts.ValidHeaderFieldValue(text) {
		return "", errors.New("a header's value must be one line with no control characters")
	}
	return text, nil
}
