package policy

import (
	"net/http"
	"strings"

	"github.com/ringcdn/ringcdn/origin/message"
)

// RefuseStore reports why a response to req may not be stored, or None if it
// may (RFC 9111 §3).
func RefuseStore(f Freshness, fields message.Block, req *Request) Reason {
	switch {
	case f.hasAny(noStore):
		return NoStore
	case f.hasAny(private):
		return Private
	case !f.storableStatus():
		return Status
	case fields.Has("Set-Cookie"):
		return SetCookie
	case isEventStream(fields.Get("Content-Type")):
		return Stream
	case variesOnAll(fields.Join("Vary")):
		return VaryAll
	case req.authorized && !f.hasAny(public|hasSMaxAge|mustRevalidate): // §3.5
		return Authorization
	case RefuseSharing(f, false, req) != None:
		return Personal
	case f.Lifetime(req) == 0 && !f.hasAny(hasValidator|hasStaleIfError|hasStaleWhileRevalidate):
		return NoLifetime
	case req.noStore: // §5.2.1.5
		return RequestNoStore
	}
	return None
}

// RefuseSharing reports why req may not use a response in any way, or None.
// personal says whether a personal request fetched it.
//
// Even validation is out: a page that depends on a cookie often has the same
// Last-Modified for everyone.
func RefuseSharing(f Freshness, personal bool, req *Request) Reason {
	if (personal || req.Personal) && !f.SameForAll() && !req.rule.Shared {
		return Personal
	}
	return None
}

// SpeaksForAll reports whether the answer to req, for a part of a stored body,
// shows what has become of that body. An error, a refusal of one client and
// a user's private copy neither continue it nor prove it obsolete.
func SpeaksForAll(status int, fields message.Block, req *Request) bool {
	switch status {
	case 200, 206, 404, 410, 416:
		f := NewFreshness(status, fields, 0)
		return !req.Personal || !f.hasAny(private|noStore) && RefuseSharing(f, false, req) == None
	}
	return false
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
	return f.status >= http.StatusOK && (f.hasAny(explicit) || f.mayGuess())
}

func isEventStream(contentType string) bool {
	media, _, _ := strings.Cut(contentType, ";")
	media = message.Trim(media)
	return strings.EqualFold(media, "text/event-stream") || strings.EqualFold(media, "multipart/x-mixed-replace")
}

// Freshen returns a stored header as a 304 or a HEAD response updates it
// (RFC 9111 §3.2). Fields that describe the stored bytes stay as they are.
func Freshen(stored, update message.Block) message.Block {
	update = update.Without(func(name string) bool {
		switch name {
		case "Content-Encoding", "Content-Md5", "Content-Range", "Etag", "Set-Cookie":
			return true
		}
		return false
	})
	return stored.Without(update.Has) + update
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
