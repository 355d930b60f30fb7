package site

import (
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/urlpath"
)

// Frameworks let a field or a parameter override a request's method, so that a
// POST can stand for a DELETE. Guards have to reckon with both methods.

// matchesMethod goes by a request's own method, and by any that overrides it.
func (c *check) matchesMethod(req *message.Request) bool {
	if len(c.methods) == 0 || c.hasMethod(req.Method) {
		return true
	}
	for list := range methodOverrides(req) {
		if c.namesMethod(list) {
			return true
		}
	}
	return false
}

// methodOverrides yields the value of each field and parameter that overrides
// the method, as it was sent.
func methodOverrides(req *message.Request) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, f := range req.Header {
			if overridesMethod(f.Name) && !yield(f.Value) {
				return
			}
		}
		_, query, _ := strings.Cut(req.Target, "?")
		for pair := range strings.SplitSeq(query, "&") {
			var room [64]byte
			name, value, _ := strings.Cut(pair, "=")
			if isMethodParameter(urlpath.Literal(room[:], name)) && !yield(value) {
				return
			}
		}
	}
}

// isMethodParameter knows that PHP reads .method as _method, and that Express takes _method[] too.
func isMethodParameter(name string) bool {
	before, after, found := strings.Cut(name, "method")
	return found && before != "" && strings.Trim(before, "_. +[") == "" && (after == "" || after[0] == '[' || after[0] == 0)
}

func overridesMethod(name string) bool {
	return message.SameToCGI(name, "X-Http-Method-Override") || message.SameToCGI(name, "X-Http-Method") || message.SameToCGI(name, "X-Method-Override")
}

// namesMethod reports whether a list, in any spelling, has one of the entry's methods.
func (c *check) namesMethod(list string) bool {
	var room [64]byte
	for rest, more := urlpath.Literal(room[:], list), true; more; {
		var word string
		word, rest, more = strings.Cut(rest, ",")
		if c.hasMethod(strings.Trim(word, "+ \t\r\n")) {
			return true
		}
	}
	return false
}

// hasMethod ignores letter case, as some frameworks do.
func (c *check) hasMethod(name string) bool {
	return slices.ContainsFunc(c.methods, func(method string) bool {
		return strings.EqualFold(name, method) || method == http.MethodGet && strings.EqualFold(name, http.MethodHead)
	})
}

// soleOverride returns the method that a request says it stands for, or "".
// It reports false if there are several, or if one is not a plain word.
func soleOverride(req *message.Request) (method string, ok bool) {
	for named := range methodOverrides(req) {
		if named == "" {
			continue
		}
		named = strings.ToUpper(named)
		if method != "" && named != method || strings.Trim(named, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-") != "" {
			return "", false
		}
		method = named
	}
	return method, true
}

// linkServesMethod reports whether a signed link may be used for a request's method,
// and for the one that overrides it. A link does not say which method it is for, so
// one that was made for a download must not delete the file.
func (a *access) linkServesMethod(req *message.Request, matched *checkSet) bool {
	override, ok := soleOverride(req)
	return ok && a.linkServes(req.Method, matched) && (override == "" || a.linkServes(override, matched))
}

func (a *access) linkServes(method string, matched *checkSet) bool {
	if isRead(method) || method == http.MethodOptions {
		return true
	}
	for i := range a.each(matched) {
		if c := &a.checks[i]; c.kind == Signed && c.hasMethod(method) {
			return true
		}
	}
	return false
}
