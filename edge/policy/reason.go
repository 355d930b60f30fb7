// Package policy holds the rules of a shared cache (RFC 9111, 5861 and 9213)
// and a site's own rules, as pure functions.
//
// Nothing here reads a clock or does I/O, and what a hit calls allocates
// nothing. Each refusal has a [Reason].
package policy

// Reason says why a request or a response was kept from the store.
// Cache-Status, logs and "locate --explain" spell it alike.
type Reason string

// None is no refusal.
const None Reason = ""

// Reasons for passing a request.
const (
	Method       Reason = "method"
	Body         Reason = "body"
	Upgrade      Reason = "upgrade"
	Bypass       Reason = "rule"
	Precondition Reason = "precondition"
)

// Reasons for not storing a response.
const (
	NoStore        Reason = "no-store"
	RequestNoStore Reason = "request-no-store"
	Private        Reason = "private"
	SetCookie      Reason = "set-cookie"
	Authorization  Reason = "authorization"
	Personal       Reason = "personal"
	Unconfirmed    Reason = "unconfirmed"
	Status         Reason = "status"
	VaryAll        Reason = "vary"
	Stream         Reason = "stream"
	NoLifetime     Reason = "no-lifetime"
	NoValidator    Reason = "no-validator"
	Purged         Reason = "purged"
	Memory         Reason = "memory"
	Uncacheable    Reason = "uncacheable"
)

// Reasons for not serving an entry.
const (
	Stale          Reason = "stale"
	NoCache        Reason = "no-cache"
	MustRevalidate Reason = "must-revalidate"
	TooStale       Reason = "too-stale"
)

// Transient reports whether r says nothing of the next response for the same URL.
func (r Reason) Transient() bool {
	return r == RequestNoStore || r == Purged || r == Memory || r == Stale || r == Unconfirmed
}

// Advice says what r means, and what would get the URL cached.
func (r Reason) Advice() string {
	switch r {
	case Method:
		return "only GET and HEAD are cached"
	case Body:
		return "the request has a body; send it without one"
	case Upgrade:
		return "the request asks for another protocol, such as WebSocket, which is never cached"
	case Bypass:
		return "a bypass rule matches; keep it for whatever differs by user, and narrow it only to leave out what is the same for everyone"
	case Precondition:
		return "only the origin can judge If-Match and If-Unmodified-Since; send neither"
	case NoStore:
		return "the origin says no-store, which no rule overrides; have it send max-age or CDN-Cache-Control instead"
	case RequestNoStore:
		return "the request says no-store; send it without"
	case Private:
		return "the origin says private, which no rule overrides; have it drop that if the response is the same for all"
	case SetCookie:
		return "the response sets a cookie; stop that at the origin, or add a rule with strip_cookies: true"
	case Authorization:
		return "the request has Authorization; have the origin send public or s-maxage if anyone may see the response"
	case Personal:
		return "the request has a cookie or credential, and nothing shows that the response is the same for everyone; " +
			"have the origin send public with max-age, or add a rule with strip_cookies: true or shared: true"
	case Unconfirmed:
		return "a guest gets another answer than this request, so neither is stored for it; " +
			"if that makes no difference, add a rule with strip_cookies: true or shared: true"
	case Status:
		return "this status is not cached, or only with a lifetime from the origin; fix the error, or have the origin send max-age"
	case VaryAll:
		return "the response varies on *, on the client's address or on a field that a fill replaces; have the origin list request headers in Vary"
	case Stream:
		return "an event stream is relayed as it comes, and never stored"
	case NoLifetime:
		return "the origin gives no lifetime, ETag or Last-Modified; have it send max-age, or add a rule with a ttl"
	case NoValidator:
		return "a range is stored only if its version is known; have the origin send a strong ETag, or fetch the whole file once"
	case Stale, NoCache:
		return "it is stored, but each request is checked with the origin; " +
			"have it send max-age above zero without no-cache, or add a rule with a ttl if it sends no lifetime, and else with a min_ttl"
	}
	return ""
}
