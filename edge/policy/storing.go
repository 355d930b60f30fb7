package policy

import (
	"net/http"
	"strings"

	"github.com/ringcdn/ringcdn/internal/message"
)

// RefuseStore reports why a response to req may not be stored, or None if it
// may (RFC 9111 §3). personal says whether it was fetched with a credential
// that its variant leaves out. Unconfirmed means that only that is in the way.
func RefuseStore(f Freshness, fields message.Lines, personal bool, req *Request) Reason {
	f = f.FetchedBy(personal)
	switch {
	case personal && req.MayHaveBeenRedirected(fields):
		return refuseRedirected(f, fields, req)
	case f.hasAny(noStore):
		return NoStore
	case f.hasAny(private):
		return Private
	case !f.storableStatus():
		return Status
	case fields.Has("Set-Cookie"), f.lacksCookieFor(req):
		return SetCookie
	case IsEventStream(fields.Get("Content-Type")):
		return Stream
	case variesOnAll(fields.Join("Vary")), req.Altered && req.VariesOnReplaced(VaryOf(fields)):
		return VaryAll
	case personal && req.AsSent && !f.mayStoreAuthorized(fields, req):
		return Authorization
	case (personal || req.Personal) && !f.SameForAll() && !req.rule.Shared:
		return Personal
	case f.Lifetime(req) == 0 && !f.usefulWhenStale(req):
		return NoLifetime
	case req.noStore: // §5.2.1.5
		return RequestNoStore
	case !personal, f.forSharedCaches():
		return None
	case f.status != http.StatusOK, VariesOnCredential(fields.Join("Vary")):
		return Personal
	}
	return Unconfirmed
}

// MayHaveBeenRedirected reports whether a response bears the mark that the origin
// client gives to what a personal request was redirected to.
func (r *Request) MayHaveBeenRedirected(fields message.Lines) bool {
	return r.terms.FollowsRedirects && fields.Get("Cdn-Cache-Control") == "private"
}

// refuseRedirected judges what a personal request was redirected to. The origin
// client has marked it private, and only a guest can show that it is not.
func refuseRedirected(f Freshness, fields message.Lines, req *Request) Reason {
	fields = fields.Without(func(name string) bool { return name == "Cdn-Cache-Control" })
	why := RefuseStore(NewFreshness(int(f.status), fields, f.Born), fields, true, req)
	if (why == None || why == Unconfirmed) && f.status == http.StatusOK && !req.AsSent {
		return Unconfirmed
	}
	return Private
}

// mayStoreAuthorized applies RFC 9111 §3.5. Since the request went as it was
// sent, its answer must also be one that a fill could have got.
func (f Freshness) mayStoreAuthorized(fields message.Lines, req *Request) bool {
	encoding := fields.Get("Content-Encoding")
	return f.hasAny(public|hasSMaxAge|targeted|mustRevalidate) && (encoding == "" || message.ListHas(req.encoding(), encoding))
}

// usefulWhenStale reports whether a response with no lifetime can be
// validated, or may be served stale.
func (f Freshness) usefulWhenStale(req *Request) bool {
	return f.hasAny(hasValidator|hasStaleIfError|hasStaleWhileRevalidate) || f.grace(req) > 0 ||
		req.rule.Stale != nil && *req.rule.Stale > 0 && f.mayExtend(req)
}

func (f Freshness) storableStatus() bool {
	switch f.status {
	case 206, 304, 401, 407, 408, 411, 412, 413, 416, 417, 421, 425, 428, 429, 431, 511:
		// These speak of one request, or of parts of it that the key lacks.
		return false
	}
	if f.hasAny(mustUnderstand) && http.StatusText(int(f.status)) == "" { // §5.2.2.3
		return false
	}
	return f.status >= http.StatusOK && (f.hasAny(explicit) || f.needsNoLifetime())
}

// IsEventStream reports whether a response of this type may go on for ever.
func IsEventStream(contentType string) bool {
	media, _, _ := strings.Cut(contentType, ";")
	media = message.Trim(media)
	return strings.EqualFold(media, "text/event-stream") || strings.EqualFold(media, "multipart/x-mixed-replace")
}

// Freshen returns a stored header as a 304 updates it (RFC 9111 §3.2). Fields
// that describe the stored bytes stay as they are, and Vary only grows.
//
// If the 304 may be meant for one client, only its fields about caching are
// taken. The others are returned as own, for that client.
func Freshen(stored, update message.Lines, personal bool) (fields, own message.Lines) {
	vary := VaryOf(stored + update)
	forAll := SpeaksForAll(http.StatusOK, update, personal, vary)
	for name, value := range update.All() {
		switch name {
		case "Content-Encoding", "Content-Md5", "Content-Range", "Etag", "Vary":
		case StrippedField: // it stays first, where it costs a hit least
			if !stored.Has(name) {
				stored = StrippedLine + stored
			}
		case "Cache-Control", "Cdn-Cache-Control", "Surrogate-Control", "Expires", "Date":
			fields = fields.With(name, value)
		default:
			if forAll {
				fields = fields.With(name, value)
			} else {
				own = own.With(name, value)
			}
		}
	}
	if vary != VaryOf(stored) {
		fields = fields.With("Vary", vary)
	}
	return keepDateOfBytes(stored, stored.Without(fields.Has)+fields), own
}

// keepDateOfBytes undoes a 304's giving stored bytes a strong date that they did not
// come with. A weak tag also matches other bytes, whose ranges would then be joined to these.
func keepDateOfBytes(stored, fields message.Lines) message.Lines {
	before, after := StrongValidator(stored), StrongValidator(fields)
	if after == before || after == "" {
		return fields
	}
	fields = fields.Without(func(name string) bool { return name == "Last-Modified" })
	if before == "" {
		return fields
	}
	return fields.With("Last-Modified", before)
}

// Invalidates reports whether a response makes what is stored for its
// request's target obsolete (RFC 9111 §4.4).
func Invalidates(method string, status int) bool {
	switch method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, "PROPFIND", "REPORT", "QUERY":
		return false
	}
	return status >= http.StatusOK && status < http.StatusBadRequest
}
