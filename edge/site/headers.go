package site

import (
	"net/http"
	"net/textproto"
	"strings"

	"github.com/ringcdn/ringcdn/internal/message"
)

// responseHeaders is a site's ResponseHeaders, made ready to apply.
type responseHeaders struct {
	shared     headerEdit // for a successful response that anyone may have
	unshared   headerEdit // for the others, which keep their own word on caching
	setCaching bool       // whether the two differ
}

type headerEdit struct {
	replaced map[string]bool
	added    message.Lines
}

func newResponseHeaders(header message.Header) responseHeaders {
	h := responseHeaders{shared: headerEdit{replaced: map[string]bool{}}, unshared: headerEdit{replaced: map[string]bool{}}}
	for _, f := range header {
		name := textproto.CanonicalMIMEHeaderKey(f.Name)
		h.shared.set(name, f.Value)
		if !governsCaching(name) {
			h.unshared.set(name, f.Value)
			continue
		}
		h.setCaching = true
		if name != "Expires" && onlyForbids(f.Value) {
			h.unshared.added = h.unshared.added.With(name, f.Value)
		}
	}
	return h
}

func (h *headerEdit) set(name, value string) {
	h.replaced[name] = true
	if value != "" {
		h.added = h.added.With(name, value)
	}
}

func governsCaching(name string) bool {
	return name == "Cache-Control" || name == "Cdn-Cache-Control" || name == "Surrogate-Control" || name == "Expires"
}

// onlyForbids reports whether directives can only make a response less
// cacheable, so that they are safe beside any others.
func onlyForbids(directives string) bool {
	for directive := range message.List(directives) {
		if !message.ListHas("no-store, no-cache, private, must-revalidate, proxy-revalidate, no-transform, max-age=0, s-maxage=0", directive) {
			return false
		}
	}
	return directives != ""
}

// isForEveryone reports whether a stored response is a success that other caches may share too.
func isForEveryone(resp *message.Response) bool {
	if resp.Status >= http.StatusBadRequest {
		return false
	}
	// With CDN-Cache-Control, an origin can have edges store what caches further on must not.
	for name, value := range resp.All() {
		if name == "Set-Cookie" || name == "Cache-Control" && forbidsSharing(value) {
			return false
		}
	}
	return true
}

func forbidsSharing(directives string) bool {
	for directive := range message.List(directives) {
		if name, _, _ := strings.Cut(directive, "="); message.ListHas("private, no-store", name) {
			return true
		}
	}
	return false
}
