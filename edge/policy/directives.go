package policy

import (
	"strings"

	"github.com/dunglas/httpsfv"

	"github.com/ringcdn/ringcdn/origin/message"
)

// flags are the directives that a response has, and what else its header
// says that bears on freshness.
type flags uint16

const (
	noStore flags = 1 << iota
	noCache
	private
	public
	mustRevalidate
	proxyRevalidate
	mustUnderstand
	hasMaxAge
	hasSMaxAge
	hasStaleIfError
	hasStaleWhileRevalidate
	explicit // the origin gave a lifetime
	hasValidator
)

func (f flags) hasAny(of flags) bool { return f&of != 0 }

// seconds is a delta-seconds value, capped at maxSeconds (RFC 9111 §1.2.2).
type seconds uint32

const maxSeconds = 1 << 31

type directives struct {
	flags
	maxAge, sMaxAge, staleIfError, staleWhileRevalidate seconds
}

// set records one directive. The qualified forms of private and no-cache
// count as the unqualified, which is the stricter (RFC 9111 §5.2.2.4).
func (d *directives) set(name string, value seconds) {
	switch name {
	case "no-store":
		d.flags |= noStore
	case "no-cache":
		d.flags |= noCache
	case "private":
		d.flags |= private
	case "public":
		d.flags |= public
	case "must-revalidate":
		d.flags |= mustRevalidate
	case "proxy-revalidate":
		d.flags |= proxyRevalidate
	case "must-understand":
		d.flags |= mustUnderstand
	case "max-age":
		d.setFirst(hasMaxAge, &d.maxAge, value)
	case "s-maxage":
		d.setFirst(hasSMaxAge, &d.sMaxAge, value)
	case "stale-if-error":
		d.setFirst(hasStaleIfError, &d.staleIfError, value)
	case "stale-while-revalidate":
		d.setFirst(hasStaleWhileRevalidate, &d.staleWhileRevalidate, value)
	}
}

// setFirst keeps the first of repeated values (RFC 9111 §4.2.1).
func (d *directives) setFirst(has flags, field *seconds, value seconds) {
	if !d.hasAny(has) {
		d.flags, *field = d.flags|has, value
	}
}

// parseCacheControl reads a Cache-Control field. A bad number counts as
// zero, so that the response is stale (RFC 9111 §4.2.1).
func parseCacheControl(field string) directives {
	var d directives
	for member := range message.List(field) {
		name, arg, _ := strings.Cut(member, "=")
		if len(arg) > 2 && arg[0] == '"' && arg[len(arg)-1] == '"' {
			arg = arg[1 : len(arg)-1]
		}
		value, _ := parseSeconds(arg)
		d.set(strings.ToLower(message.Trim(name)), value)
	}
	return d
}

// parseTargeted reads a CDN-Cache-Control field, which counts only if it is
// a valid dictionary with something in it (RFC 9213 §2.1, §2.2).
func parseTargeted(field string) (d directives, ok bool) {
	if field == "" {
		return d, false
	}
	dict, err := httpsfv.UnmarshalDictionary([]string{field})
	if err != nil {
		return d, false
	}
	for _, name := range dict.Names() {
		member, _ := dict.Get(name)
		item, _ := member.(httpsfv.Item)
		if item.Value == false {
			continue
		}
		number, _ := item.Value.(int64)
		d.set(name, clampSeconds(number))
	}
	return d, true
}

func parseSeconds(text string) (seconds, bool) {
	n, ok := parseDigits(text)
	return clampSeconds(n), ok
}

func clampSeconds(n int64) seconds {
	return seconds(min(max(n, 0), maxSeconds))
}

// maxNumber is beyond any size or age, and far from overflow.
const maxNumber = 1 << 59

// parseDigits reads 1*DIGIT. Unlike strconv it takes no sign, and it
// saturates where HTTP asks for that.
func parseDigits(text string) (n int64, ok bool) {
	for i := range len(text) {
		if text[i] < '0' || text[i] > '9' {
			return 0, false
		}
		n = min(n*10+int64(text[i]-'0'), maxNumber)
	}
	return n, text != ""
}
