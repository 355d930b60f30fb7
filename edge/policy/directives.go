package policy

import (
	"strings"

	"github.com/dunglas/httpsfv"

	"github.com/ringcdn/ringcdn/internal/message"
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
	targeted // the directives come from a field that is meant for CDNs
	fetchedPersonally
	cookieStripped // it has [StrippedField]
)

func (f flags) hasAny(of flags) bool { return f&of != 0 }

// seconds is a delta-seconds value, capped at maxSeconds (RFC 9111 §1.2.2).
type seconds uint32

const maxSeconds = 1 << 31

type directives struct {
	flags
	maxAge, sMaxAge, staleIfError, staleWhileRevalidate seconds
}

// set records one directive, other than those that prohibitions finds.
func (d *directives) set(name string, value seconds) {
	switch name {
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

// readDirectives returns the directives that bind this cache: those of the
// first field that has any, of CDN-Cache-Control, Surrogate-Control and
// Cache-Control. A private, no-store or no-cache in the first two counts even if the field is malformed.
func readDirectives(fields message.Lines) directives {
	cdnField, surrogateField := fields.Join("Cdn-Cache-Control"), fields.Join("Surrogate-Control")
	d, ok := parseTargeted(cdnField)
	if !ok {
		general := parseCacheControl(fields.Join("Cache-Control"))
		if d, ok = parseSurrogate(surrogateField); ok {
			// Other CDNs heed private beside Surrogate-Control, and origins count on that.
			d.flags |= general.flags & private
		} else {
			d = general
		}
	}
	d.flags |= prohibitions(cdnField) | prohibitions(surrogateField)
	return d
}

// prohibitions finds the words that restrict sharing wherever they stand, so
// that a wrong separator or a stray quote cannot publish a private page. The
// qualified forms count as the unqualified, which are stricter (RFC 9111 §5.2.2.4).
func prohibitions(field string) (found flags) {
	for i := range len(field) {
		switch rest := field[i:]; {
		case rest[0]|0x20 != 'p' && rest[0]|0x20 != 'n': // lower case
		case hasPrefixFold(rest, "private"):
			found |= private
		case hasPrefixFold(rest, "no-store"):
			found |= noStore
		case hasPrefixFold(rest, "no-cache"):
			found |= noCache
		}
	}
	return found
}

func hasPrefixFold(text, prefix string) bool {
	return len(text) >= len(prefix) && strings.EqualFold(text[:len(prefix)], prefix)
}

// SaysPrivate reports whether a field has private or no-store, however it is punctuated.
func SaysPrivate(field string) bool { return prohibitions(field).hasAny(private | noStore) }

// ForbidsSharing reports whether a response's header keeps it from edges.
func ForbidsSharing(fields message.Lines) bool {
	return readDirectives(fields).hasAny(private|noStore) || variesOnAll(fields.Join("Vary"))
}

// parseCacheControl reads a Cache-Control field. A bad number counts as
// zero, so that the response is stale (RFC 9111 §4.2.1).
func parseCacheControl(field string) directives {
	d := directives{flags: prohibitions(field)}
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
	d.flags |= targeted
	return d, true
}

// parseSurrogate reads a Surrogate-Control field, which counts only if it
// gives a lifetime. "max-age=60+30" may be served stale for 30 s, and a
// directive with ";name" is for the CDN of that name.
func parseSurrogate(field string) (d directives, ok bool) {
	for member := range message.List(field) {
		if strings.Contains(member, ";") {
			continue
		}
		name, arg, _ := strings.Cut(member, "=")
		arg, extension, extended := strings.Cut(arg, "+")
		value, _ := parseSeconds(arg)
		d.set(strings.ToLower(message.Trim(name)), value)
		if extended {
			value, _ = parseSeconds(extension)
			d.set("stale-if-error", value)
		}
	}
	d.flags |= targeted
	return d, d.hasAny(hasMaxAge | hasSMaxAge)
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
