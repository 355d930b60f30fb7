package config

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/ringcdn/ringcdn/ring"
)

// ErrNoSite means that a URL's host belongs to none of the config's sites.
var ErrNoSite = errors.New("no site")

// URL is a URL of one of the sites.
type URL struct {
	Site   string
	Scheme string
	Host   string // in lower case, with no port
	Token  string // of a signed link, as it was given; else ""
	Sent   string // the path, query and fragment as they were given, after any Token
	Target string // less the ignored parameters
	Slot   ring.Slot
	Hashed string // the whole URL as it was given, on its hashed name if that serves the same object
}

// ParseURL places a URL that uses any of a site's names. Without a scheme it
// is HTTPS if the config has tls or public_https. Its path and query are never
// respelled, which net/url would do.
func (c *Config) ParseURL(raw string) (URL, error) {
	scheme, authority, sent := splitURL(strings.TrimSpace(raw))
	host, port := splitPort(authority)
	if scheme == "" {
		scheme = "http"
		if c.TLS != nil || c.publicPorts.HTTPS != 0 {
			scheme = "https"
		}
	}
	if host == "" || (scheme != "http" && scheme != "https") {
		return URL{}, fmt.Errorf("%q: need a URL with a site's host name, as in https://%s.%s/a.png", raw, c.sitesInOrder()[0].Name, c.Zone)
	}
	site, _ := c.names.Find(authority)
	if site == nil {
		return URL{}, fmt.Errorf("%w in %s has the host %q; use one of a site's hosts, or SITE.%s with SITE one of %s",
			ErrNoSite, c.Path, host, c.Zone, strings.Join(slices.Sorted(maps.Keys(c.Sites)), ", "))
	}
	token, sent := site.cutToken(sent)
	u := URL{Site: site.Name, Scheme: scheme, Host: host, Token: token, Sent: sent, Target: site.Router.Target(sent)}
	u.Slot = site.Router.Slot(u.Target)
	if !site.OriginFor(u.Target).ClientHost || !c.hasOwnPages(site, host) {
		host = ring.HashedLabel(u.Slot, site.Name) + "." + c.Zone
	}
	u.Hashed = scheme + "://" + host + c.publicPort(scheme, port) + token + sent
	return u, nil
}

// hasOwnPages reports whether an origin that is sent the client's name has other
// objects for host than for the site's hashed names, which count as its first name.
func (c *Config) hasOwnPages(s *Site, host string) bool {
	return host != s.FirstNameIn(c.Zone) && !c.names.IsHashed(host) && !slices.Contains(s.RedirectHosts, host)
}

// splitURL returns a URL's parts. The rest starts with a slash.
func splitURL(raw string) (scheme, authority, rest string) {
	if before, after, ok := strings.Cut(raw, "://"); ok && !strings.ContainsAny(before, "/?#") {
		scheme, raw = strings.ToLower(before), after
	} else {
		raw = strings.TrimPrefix(raw, "//")
	}
	end := strings.IndexAny(raw, "/?#")
	switch {
	case end < 0:
		return scheme, raw, "/"
	case raw[end] != '/':
		return scheme, raw[:end], "/" + raw[end:]
	}
	return scheme, raw[:end], raw[end:]
}

// splitPort returns an authority's host, and its port with the colon. The host
// is "" if the port is not one.
func splitPort(authority string) (host, port string) {
	host = authority
	if strings.Contains(authority, ":") && !strings.HasSuffix(authority, "]") {
		name, number, _ := net.SplitHostPort(authority) // both are "" on an error
		if _, err := strconv.ParseUint(number, 10, 16); err != nil {
			return "", ""
		}
		host, port = name, ":"+number
	}
	return strings.ToLower(strings.TrimSuffix(host, ".")), port
}
