package site

import (
	"net/url"
	"slices"
	"strings"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/urlpath"
	"github.com/ringcdn/ringcdn/origin"
)

// Guards match the site's paths, but an origin's differ by its base path and by
// strip_prefix. This file finds the site's path, and so the guards, for an origin's.

// AllOrigins returns the site's own origin, and then those by path.
func (c *Config) AllOrigins() []origin.Config {
	return append([]origin.Config{c.Origin}, c.OriginsByPath...)
}

// sitePath returns the site's path for a server's own, if o has that below its base.
func sitePath(o *origin.Config, server *url.URL, own string) (string, bool) {
	base := strings.TrimRight(server.EscapedPath(), "/")
	if !origin.Under(own, base) {
		return "", false
	}
	path := own[len(base):]
	if o.StripPrefix {
		path = strings.TrimSuffix(o.Prefix, "/") + path
	}
	return "/" + strings.TrimPrefix(path, "/"), true
}

// Aliases returns the other patterns under which the site serves what a pattern
// names, because one server is its origin twice.
func (c *Config) Aliases(pattern string) (aliases []string) {
	if !strings.HasPrefix(pattern, "/") {
		return nil
	}
	home := c.OriginFor(pattern)
	own := strings.TrimRight(home.URLs[0].EscapedPath(), "/") + home.Strip(pattern)
	for _, o := range c.AllOrigins() {
		for _, server := range o.URLs {
			alias, ok := sitePath(&o, server, own)
			same := server.Host == home.URLs[0].Host && o.Host == home.Host
			if ok && same && alias != pattern && c.OriginFor(alias).Prefix == o.Prefix {
				aliases = append(aliases, alias)
			}
		}
	}
	return aliases
}

// mayFollow reports whether the edge may follow an origin's redirect of a target.
// The destination's content is stored under that target, so every client who passes
// the target's guards must be sure to pass the destination's too. If not, the client
// gets the redirect, and meets those guards when it follows.
func (s *Site) mayFollow(target string, to *url.URL) bool {
	own, query := to.EscapedPath(), ""
	if to.RawQuery != "" {
		query = "?" + to.RawQuery
	}
	clean, _ := urlpath.Clean(nil, own)
	passed := s.checksOf(target)
	for _, o := range s.Origins {
		// An origin builds its redirects from any of its names, ports and schemes. It may have
		// names that the config does not list, so a guarded path counts at any host.
		named := slices.Contains(o.Names(), strings.TrimSuffix(strings.ToLower(to.Hostname()), "."))
		ours := named || s.Serves(to.Host)
		isOrigin := named && o.hasPort(to)
		for _, server := range o.URLs {
			for _, reading := range [...]string{own, urlpath.Escape(clean, "%?#")} {
				path, ok := sitePath(&o.Config, server, reading)
				if ok && (ours && s.isLink(path) || s.couldRefuse(path+query, &passed, isOtherURL(target, path, query, isOrigin))) {
					return false
				}
			}
		}
	}
	return true
}

// isOtherURL reports whether a redirect may lead to an object other than its target's.
// On a server that is not known as the origin, the target's own path is the same object
// even with a query, such as a bucket's signature. If the target has a query too, the
// client may have chosen that one through an open redirect.
func isOtherURL(target, path, query string, isOrigin bool) bool {
	return path+query != target && (isOrigin || path != target)
}

// hasPort reports whether a URL has its scheme's own port, or one that o's settings name.
func (o *Origin) hasPort(u *url.URL) bool {
	port := u.Port()
	return port == "" || port == origin.DefaultPort(u.Scheme) || strings.HasSuffix(o.Host, ":"+port) ||
		slices.ContainsFunc(o.URLs, func(server *url.URL) bool { return server.Port() == port })
}

// couldRefuse reports whether one of a target's checks could refuse a client who has
// passed those in passed. otherURL is true if the client passed them for another URL.
func (s *Site) couldRefuse(target string, passed *checkSet, otherURL bool) bool {
	checks := s.checksOf(target)
	for i := range s.access.each(&checks) {
		if !passed.has(i) || otherURL && s.access.checks[i].kind.tellsURLsApart() {
			return true
		}
	}
	return false
}

// checksOf returns the checks whose entries could match a target, from some client.
func (s *Site) checksOf(target string) (checks checkSet) {
	s.matchReadings(s.access.byTarget, &message.Request{Target: target}, &checks)
	return checks
}
