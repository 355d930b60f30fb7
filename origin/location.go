package origin

import (
	"net/url"
	"slices"
	"strings"

	"github.com/ringcdn/ringcdn/origin/message"
)

// rewriteLocation makes a Location that leads to the origin lead to the site.
func (c *Client) rewriteLocation(from *server, resp *message.Response) {
	location, ok := resp.Fields.Lookup("Location")
	if !ok {
		return
	}
	site, rest := splitLocation(location)
	if site != nil {
		if from = c.serverNamed(site, from); from == nil || c.isPublic(site) {
			return
		}
	} else if !strings.HasPrefix(rest, "/") {
		return // it is relative to the request, wherever that was sent
	}
	target, ok := from.lessBase(rest)
	if !ok {
		return
	}
	if strings.HasPrefix(target, "//") || strings.HasPrefix(target, `/\`) {
		target = "/." + target // or a client would take it for another host
	}
	setField(resp, "Location", target)
}

func setField(resp *message.Response, name, value string) {
	resp.Fields = resp.Fields.Without(func(other string) bool { return other == name }).With(name, value)
}

// splitLocation parses the scheme and host of an HTTP URL, if it has a host,
// and leaves the rest as it was written.
func splitLocation(location string) (site *url.URL, rest string) {
	scheme, rest, ok := strings.Cut(location, "//")
	if !ok || !slices.Contains([]string{"", "http:", "https:"}, strings.ToLower(scheme)) {
		return nil, location
	}
	end := strings.IndexAny(rest, "/?#")
	if end < 0 {
		end = len(rest)
	}
	site, err := url.Parse(scheme + "//" + rest[:end])
	if err != nil {
		return &url.URL{}, rest[end:]
	}
	return site, rest[end:]
}

// serverNamed returns the server that site names, if any; from has first claim.
func (c *Client) serverNamed(site *url.URL, from *server) *server {
	if from.named(site) {
		return from
	}
	if i := slices.IndexFunc(c.servers, func(s *server) bool { return s.named(site) }); i >= 0 {
		return c.servers[i]
	}
	return nil
}

// named reports whether site is the server's address or the Host that it is
// sent. An origin builds its redirects from either name and either port.
func (s *server) named(site *url.URL) bool {
	addr, host := url.URL{Host: s.addr}, url.URL{Host: s.host}
	port := site.Port()
	if port == defaultPort(site.Scheme) {
		port = ""
	}
	if strings.EqualFold(site.Hostname(), host.Hostname()) && port == host.Port() {
		return true
	}
	if port == "" {
		port = defaultPort(site.Scheme)
	}
	return port == addr.Port() && (strings.EqualFold(site.Hostname(), host.Hostname()) || strings.EqualFold(site.Hostname(), addr.Hostname()))
}

func (c *Client) isPublic(site *url.URL) bool {
	return slices.ContainsFunc(c.config.PublicHosts, func(host string) bool { return strings.EqualFold(host, site.Hostname()) })
}

// lessBase turns what follows the host in a URL of s into a target of the site.
func (s *server) lessBase(rest string) (target string, ok bool) {
	target, ok = strings.CutPrefix(rest, s.base)
	if target == "" || target[0] == '?' || target[0] == '#' {
		target = "/" + target
	}
	return target, ok && target[0] == '/'
}
