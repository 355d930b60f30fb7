package policy

import (
	"net/http"
	"slices"
	"strings"

	"github.com/ringcdn/ringcdn/internal/message"
)

// forSharedCaches reports whether the origin said that everyone may have the
// response. max-age alone does not: it speaks to a browser.
func (f Freshness) forSharedCaches() bool {
	return f.SameForAll() && f.hasAny(public|hasSMaxAge|targeted)
}

// RefuseSharing reports why req may not use a stored response in any way, or
// None. personal is as for [RefuseStore].
//
// Even validation is out: a page that depends on a cookie often has the same
// Last-Modified for everyone.
func RefuseSharing(f Freshness, personal bool, req *Request) Reason {
	switch {
	case f.hasAny(private | noStore): // a disk cache can outlast the rules that filled it
		return Private
	case f.lacksCookieFor(req):
		return SetCookie
	case req.Personal && !f.SameForAll() && !req.rule.Shared:
		return Personal
	case personal && !f.forSharedCaches():
		return Unconfirmed
	}
	return None
}

// lacksCookieFor reports whether the response has lost a Set-Cookie that req's rule would let through.
func (f Freshness) lacksCookieFor(req *Request) bool {
	return f.hasAny(cookieStripped) && !req.rule.StripCookies
}

// FillsAsGuest reports whether a rule has req's credentials left out of its fills.
func (r *Request) FillsAsGuest() bool { return r.Personal && r.rule.Shared }

// ValidatesAsGuest reports whether a stored response is validated without the
// request's credentials, since the answer would otherwise be for this user alone.
func (r *Request) ValidatesAsGuest(f Freshness, vary string) bool {
	return r.PersonalBeyond(vary) && (!f.forSharedCaches() || r.terms.FollowsRedirects)
}

// PersonalBeyond reports whether the request has a credential that vary does
// not name, so that users who share a variant may get different answers.
func (r *Request) PersonalBeyond(vary string) bool {
	if !r.Personal || r.AsSent {
		return r.Personal
	}
	for _, f := range r.header {
		if r.isCredential(f.Name) && !message.ListHas(vary, f.Name) {
			return true
		}
	}
	return false
}

// GuestHeader returns the request's header without the credentials that vary
// does not name.
func (r *Request) GuestHeader(vary string) message.Header {
	return r.header.Without(func(name string) bool {
		return message.NamesCredential(name) && !message.ListHas(vary, name)
	})
}

// Credentials returns the names of the fields that make the request personal.
func (r *Request) Credentials() (names []string) {
	for _, f := range r.header {
		if r.isCredential(f.Name) && !slices.Contains(names, f.Name) {
			names = append(names, f.Name)
		}
	}
	return names
}

// isCredential reports whether a field could tell the origin who is asking.
func (r *Request) isCredential(name string) bool {
	return message.NamesCredential(name) && !r.withheldFromFill(name)
}

// VariesOnCredential reports whether a Vary field names one that says who is asking.
func VariesOnCredential(vary string) bool {
	for name := range message.List(vary) {
		if message.NamesCredential(name) {
			return true
		}
	}
	return false
}

// isIncidental reports whether players or tools send a field whether or not
// anyone has logged in. It differs for each session, and selects nothing.
func isIncidental(name string) bool {
	switch name {
	case "X-Playback-Session-Id", // Apple's players
		"Npm-Auth-Type", "Npm-Session",
		"X-Nuget-Session-Id":
		return true
	}
	return strings.HasPrefix(name, "Cmcd-") // CTA-5004, from hls.js, dash.js and others
}

// SpeaksForAll reports whether the answer to a request about a stored response,
// which varies on vary, shows what has become of it for everyone. An error, a
// refusal of one client and a user's own copy neither continue it nor prove it obsolete.
func SpeaksForAll(status int, fields message.Lines, personal bool, vary string) bool {
	switch status {
	case http.StatusOK, http.StatusPartialContent, http.StatusNotFound, http.StatusGone, http.StatusRequestedRangeNotSatisfiable:
	default:
		return false
	}
	for name := range message.List(fields.Join("Vary")) {
		if !message.ListHas(vary, name) {
			return false
		}
	}
	f := NewFreshness(status, fields, 0)
	return !f.hasAny(private|noStore) && !fields.Has("Set-Cookie") && (!personal || f.forSharedCaches())
}

// MayBeAnothers reports whether a cache that does not say how it got a
// response could have stored it from some other user's personal request.
func MayBeAnothers(status int, fields message.Lines, req *Request) bool {
	f := NewFreshness(status, fields, 0)
	return !f.hasAny(private|noStore) && !f.forSharedCaches() && (f.SameForAll() || req.rule.Shared)
}

// SameHead reports whether two responses describe the same bytes in the same way.
func SameHead(a, b *message.Response) bool {
	for _, name := range [...]string{"Content-Range", "Content-Type", "Content-Encoding"} {
		if a.Fields.Get(name) != b.Fields.Get(name) {
			return false
		}
	}
	return a.Status == b.Status && (a.Length == b.Length || a.Length < 0 || b.Length < 0) && VaryOf(a.Fields) == VaryOf(b.Fields)
}
