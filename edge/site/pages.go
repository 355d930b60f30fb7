package site

import (
	"slices"
	"strings"
	"time"

	"github.com/ringcdn/ringcdn/internal/message"
)

// To a browser, the hashed name that to_owner leads to is another origin. By the
// Fetch standard, a script's request then changes in one of two ways:
//
//   - From a page on the name that was asked, it becomes a CORS request. So hashed
//     names let the site's own pages read, as their own name does.
//   - From any other page, its Origin becomes "null", which every sandboxed frame
//     sends too. So "null" itself is never allowed. The page is judged by its Referer,
//     which no page can forge and a sandboxed one does not send.

const nullOrigin = "null"

// ownPages is the CORS of hashed names for the site's own pages.
var ownPages = CORS{
	Credentials: true, MaxAge: time.Hour, forOwnPage: true,
	// With credentials, * stands for no other field.
	Expose: []string{"Accept-Ranges", "Content-Disposition", "Content-Range", "Date", "ETag", "*"},
}

// mayBeRedirected reports whether to_owner could have led to a request, or to its preflight.
func (s *Site) mayBeRedirected(req *message.Request) bool {
	return s.redirectsToOwner && (isRead(req.Method) || isPreflight(req) && isRead(req.Header.Get(requestMethod))) &&
		s.set.names.IsHashed(message.HostName(req.Host))
}

// pageOf returns the origin of the page that made a request, or "".
func (s *Site) pageOf(req *message.Request) string {
	page := req.Header.Join("Origin")
	if page == nullOrigin && s.mayBeRedirected(req) {
		return refererOrigin(req)
	}
	return page
}

func refererOrigin(req *message.Request) string {
	referer := req.Header.Get("Referer")
	scheme, rest, ok := strings.Cut(referer, "://")
	if !ok {
		return ""
	}
	authority, _, _ := strings.Cut(rest, "/")
	return referer[:len(scheme)+len("://")+len(authority)]
}

// corsFor returns the settings for a request, or nil, and the page to judge by them.
func (s *Site) corsFor(req *message.Request) (cors *CORS, page string) {
	if s.CORS == nil && !s.redirectsToOwner {
		return nil, ""
	}
	page = s.pageOf(req)
	if page != "" && s.mayBeRedirected(req) && s.isOwnPage(req, page) && !s.OriginOf(req.Target).ClientHost {
		return &ownPages, page
	}
	return s.CORS, page
}

// isOwnPage reports whether a page is on one of the site's names, with the request's scheme and port.
func (s *Site) isOwnPage(req *message.Request, page string) bool {
	scheme, authority, _ := strings.Cut(page, "://")
	return scheme == req.Scheme && IsHostAndPort(authority) && message.PortOf(authority) == message.PortOf(req.Host) && s.HasName(message.HostName(authority))
}

// HasName reports whether a name is the site's in the zone or in its hosts. One
// that only "*" leads to the site is not, since anyone can make such a name.
func (s *Site) HasName(name string) bool {
	return name != "*" && (s.isInZone(name) || s.set.names.Lister(name) == s)
}

// readableAfterRedirect reports whether a browser would still give the answer to
// the page that asked, if it came from the hashed name.
func (s *Site) readableAfterRedirect(req *message.Request) bool {
	mode, asked := req.Header.Get("Sec-Fetch-Mode"), message.HostName(req.Host)
	cors, page := s.corsFor(req)
	switch {
	case mode == "same-origin":
		return false
	case !req.Header.Has("Origin"), authorityOf(page) == req.Host && strings.HasPrefix(page, req.Scheme+":"):
		// Over plain HTTP, nothing tells a script of the same origin from a video element.
		fromThisName := mode == "cors" || page != "" || message.HostName(authorityOf(req.Header.Get("Referer"))) == asked
		return !fromThisName || s.HasName(asked)
	case s.allowsEveryPage():
		return true
	}
	return cors != nil && cors.allowed(req, page) != "" && page == refererOrigin(req)
}

func (s *Site) allowsEveryPage() bool {
	if s.CORS != nil {
		return s.CORS.isOpen()
	}
	return slices.Contains(s.ResponseHeaders, message.Field{Name: "Access-Control-Allow-Origin", Value: "*"})
}

// deliverCORS sets the CORS fields that the edge, and not the origin, is to give.
func (s *Site) deliverCORS(req *message.Request, resp *message.Response) {
	switch cors, page := s.corsFor(req); {
	case cors != nil:
		cors.deliver(req, page, resp)
	case s.mayBeRedirected(req):
		resp.Add("Vary", "Origin") // or a browser would reuse this for one of the site's own pages
	default:
		return
	}
	if req.Header.Get("Origin") == nullOrigin && s.mayBeRedirected(req) {
		resp.Add("Vary", "Referer")
	}
}
