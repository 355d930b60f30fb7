package site

import (
	"cmp"
	"net/url"
	"strings"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/signedlink"
	"github.com/ringcdn/ringcdn/origin"
)

// carryToken puts the client's token on a redirect to what that token covers.
func (d delivery) carryToken(resp *message.Response) {
	if !d.Request.Admission.Link.Found || !origin.IsRedirect(resp.Status) {
		return
	}
	var lines []byte
	for name, value := range resp.All() {
		if name == "Location" {
			lines = message.AppendField(lines, name, d.withToken(value))
		}
	}
	resp.Remove(func(name string) bool { return name == "Location" })
	resp.Extra = append(resp.Extra, lines...)
}

func (d delivery) withToken(location string) string {
	named, rest := origin.SplitURL(location)
	front, host := "", d.Request.Host
	switch {
	case named != nil:
		if !d.leadsToEdge(named) {
			return location
		}
		host = named.Host
		front, _ = strings.CutSuffix(location, rest)
		rest = "/" + strings.TrimPrefix(rest, "/")
	case !isRelative(rest) || strings.HasPrefix(rest, "//"):
		return location
	case !strings.HasPrefix(rest, "/"):
		// The client would resolve it against the link, and keep the token wherever it leads.
		var ok bool
		if rest, ok = resolveReference(d.Request.Target, rest); !ok {
			return location
		}
	}
	token := tokenOf(d.Request)
	target, _, _ := strings.Cut(rest, "#")
	if own, _ := signedlink.Cut(target); !own.Found && d.site.access.linkKeys.cover(d.site, token, host, target) {
		return front + token.String() + rest
	}
	if front == "" && strings.HasPrefix(rest, "//") {
		return "/." + rest // or its first name would be read as a host
	}
	return front + rest
}

// leadsToEdge reports whether a URL has one of the site's names and the edges' port.
// At another port another server may listen, which must not get the token.
func (d delivery) leadsToEdge(u *url.URL) bool {
	scheme, name := cmp.Or(u.Scheme, d.Request.Scheme), message.HostName(u.Host)
	port := portSuffix(scheme, u.Port())
	return u.User == nil && (d.isSiteName(name) || d.site.isInZone(name)) && (port == d.portFor(scheme) || port == d.Ports.suffix(scheme))
}

// resolveReference returns the path, query and fragment that a relative reference leads to.
func resolveReference(target, reference string) (string, bool) {
	base, baseErr := url.ParseRequestURI(target)
	ref, refErr := url.Parse(reference)
	if baseErr != nil || refErr != nil {
		return "", false
	}
	return base.ResolveReference(ref).String(), true
}

// isLink reports whether a path that an origin redirects to starts with a token.
// Only the edge can read that, so the client has to follow it.
func (s *Site) isLink(path string) bool {
	token, _ := signedlink.Cut(path)
	return s.signs() && token.Found
}
