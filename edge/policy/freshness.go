package policy

import (
	"net/http"
	"strings"
	"time"

	"github.com/ringcdn/ringcdn/internal/message"
)

const (
	// A lifetime guessed from Last-Modified is a tenth of the object's age,
	// as RFC 9111 §4.2.2 suggests, and at most maxGuess.
	guessDivisor = 10
	maxGuess     = 24 * 60 * 60

	// defaultStale is how long an object covers for a failing origin.
	defaultStale = 24 * time.Hour
)

// Freshness is what the origin said about a response's life. A site's rules
// are applied when it is used, so a reload changes them for stored objects too.
type Freshness struct {
	// Born is when the response's age was zero, in Unix nanoseconds.
	Born int64

	lifetime             seconds // explicit, or else guessed
	staleIfError         seconds
	staleWhileRevalidate seconds
	status               uint16
	flags
}

// Born returns when a response asked for at the given time had age zero.
// Date plays no part, so clocks that differ do no harm (RFC 9111 §4.2.3).
func Born(fields message.Lines, asked time.Time) int64 {
	first, _, _ := strings.Cut(fields.Get("Age"), ",") // §5.1
	age, _ := parseSeconds(message.Trim(first))
	return asked.Add(-age.duration()).UnixNano()
}

// NewFreshness reads a response's header, which must have a Date.
func NewFreshness(status int, fields message.Lines, born int64) Freshness {
	d := readDirectives(fields)
	f := Freshness{
		Born: born, status: uint16(status), flags: d.flags | explicit,
		staleIfError: d.staleIfError, staleWhileRevalidate: d.staleWhileRevalidate,
	}
	switch { // RFC 9111 §4.2.1
	case d.hasAny(hasSMaxAge):
		f.lifetime = d.sMaxAge
	case d.hasAny(hasMaxAge):
		f.lifetime = d.maxAge
	case !d.hasAny(targeted) && fields.Has("Expires"):
		if expires, ok := parseExpires(fields); ok { // §5.3: else it has expired
			f.lifetime = clampSeconds(expires - dateOf(fields, born))
		}
	default:
		f.flags &^= explicit
		f.lifetime = f.guess(fields)
	}
	if fields.Has("Etag") || fields.Has("Last-Modified") {
		f.flags |= hasValidator
	}
	if fields.Has(StrippedField) {
		f.flags |= cookieStripped
	}
	return f
}

// guess gives a lifetime only to a response that says public. Any other may
// have been let through by the origin's rules on address, referrer or expiry.
func (f Freshness) guess(fields message.Lines) seconds {
	// Pragma binds no cache, but an origin that sends it wants no guess.
	if !f.hasAny(public) || message.ListHas(fields.Get("Pragma"), "no-cache") {
		return 0
	}
	modified, ok := parseDate(fields.Get("Last-Modified"))
	if !ok {
		return 0
	}
	return min(clampSeconds((dateOf(fields, f.Born)-modified)/guessDivisor), maxGuess)
}

// needsNoLifetime reports whether the response can be stored without a lifetime
// from the origin (RFC 9111 §3, RFC 9110 §15.1).
func (f Freshness) needsNoLifetime() bool {
	switch f.status {
	case 200, 203, 204, 300, 301, 308, 404, 405, 410, 414, 501:
		return true
	}
	return f.hasAny(public)
}

// Age returns the response's current age.
func (f Freshness) Age(now time.Time) time.Duration {
	return time.Duration(max(now.UnixNano()-f.Born, 0))
}

// Lifetime returns for how long the response is fresh under req's rule.
func (f Freshness) Lifetime(req *Request) time.Duration {
	lifetime := f.lifetime.duration()
	switch {
	case f.hasAny(noCache):
		lifetime = 0
	case f.hasAny(explicit):
	case f.TakesTTL() && req.rule.TTL > 0:
		lifetime = req.rule.TTL
	case f.status == http.StatusNotFound, f.status == http.StatusGone:
		lifetime = req.terms.NegativeTTL
	}
	if req.rule.MinTTL > lifetime && f.takesExtension(req) {
		lifetime = req.rule.MinTTL
	}
	if limit := req.rule.MaxTTL; limit != nil {
		return min(lifetime, *limit)
	}
	return lifetime
}

// FetchedBy notes whether the response was fetched with a credential that its
// variant leaves out. Only a shared rule extends such a response.
func (f Freshness) FetchedBy(personal bool) Freshness {
	f.flags &^= fetchedPersonally
	if personal {
		f.flags |= fetchedPersonally
	}
	return f
}

// mayExtend reports whether req's rule may keep the response in use for longer
// than the origin said. The origin vouched for sharing it only for that long.
func (f Freshness) mayExtend(req *Request) bool {
	return !req.unextended && (req.rule.Shared || !f.hasAny(fetchedPersonally))
}

// takesExtension reports whether min_ttl and grace apply.
func (f Freshness) takesExtension(req *Request) bool { return f.TakesMinTTL() && f.mayExtend(req) }

// TakesMinTTL reports whether the status is one that min_ttl and grace are for:
// not an error, nor a temporary redirect such as one to a login page.
func (f Freshness) TakesMinTTL() bool {
	return f.status/100 == 2 || f.status == http.StatusMovedPermanently || f.status == http.StatusPermanentRedirect
}

// needsValidation reports whether the response says no-cache, and no min_ttl overrides that.
func (f Freshness) needsValidation(req *Request) bool {
	return f.hasAny(noCache) && (req.rule.MinTTL == 0 || !f.takesExtension(req))
}

// LacksLifetime words why the origin's own lifetime is 0.
func (f Freshness) LacksLifetime() string {
	switch {
	case f.hasAny(noCache):
		return "the origin says no-cache"
	case f.hasAny(explicit):
		return "the origin gives a lifetime of 0"
	}
	return "the origin gives no lifetime"
}

// SameForAll reports whether the origin vouches that the response may be
// reused: a lifetime of its own above zero, without no-cache.
func (f Freshness) SameForAll() bool {
	return f.hasAny(explicit) && f.lifetime > 0 && !f.hasAny(noCache)
}

// TakesTTL reports whether a rule's ttl would be the response's lifetime.
func (f Freshness) TakesTTL() bool {
	return f.status == http.StatusOK && !f.hasAny(explicit|noCache)
}

// RefuseHit reports why the response may not be served as it is, or None if
// it is fresh (RFC 9111 §4.2).
func RefuseHit(f Freshness, req *Request, now time.Time) Reason {
	switch {
	case f.needsValidation(req):
		return NoCache
	case f.Age(now) >= f.Lifetime(req):
		return Stale
	}
	return None
}

// RefuseStaleWhileRevalidating reports why a stale response may not be served
// while a new one is fetched, or None if it may (RFC 5861 §3).
func RefuseStaleWhileRevalidating(f Freshness, req *Request, now time.Time) Reason {
	return f.refuseStale(req, now, f.grace(req))
}

// grace returns for how long the response may be served while a new one is fetched.
func (f Freshness) grace(req *Request) time.Duration {
	if f.takesExtension(req) {
		return max(f.staleWhileRevalidate.duration(), req.rule.Grace)
	}
	return f.staleWhileRevalidate.duration()
}

// RefuseStaleOnError reports why a stale response may not cover for a failing
// origin, or None if it may (RFC 9111 §4.2.4, RFC 5861 §4).
func RefuseStaleOnError(f Freshness, req *Request, now time.Time) Reason {
	window := max(f.staleIfError.duration(), f.grace(req))
	switch {
	case f.status >= http.StatusInternalServerError:
		return Status
	case f.hasAny(hasStaleIfError | hasSMaxAge): // §5.2.2.10
	case req.rule.Stale != nil && (f.Lifetime(req) > 0 || f.mayExtend(req)):
		window = *req.rule.Stale
	case f.Lifetime(req) > 0:
		window = max(window, defaultStale)
	}
	return f.refuseStale(req, now, window)
}

func (f Freshness) refuseStale(req *Request, now time.Time, window time.Duration) Reason {
	if limit := req.rule.Stale; limit != nil {
		window = min(window, *limit)
	}
	switch {
	case f.needsValidation(req): // §5.2.2.4
		return NoCache
	case f.hasAny(mustRevalidate | proxyRevalidate): // §5.2.2.2, §5.2.2.8
		return MustRevalidate
	case f.Age(now)-f.Lifetime(req) >= window:
		return TooStale
	}
	return None
}

func (s seconds) duration() time.Duration { return time.Duration(s) * time.Second }
