package site

import (
	"slices"
	"strings"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/ring"
)

// Names finds the site that a host name leads to. S stands for a site, and its
// zero value for none: commands look names up too, with no compiled [Site].
type Names[S comparable] struct {
	zoneSuffix string
	bySite     map[string]S
	hosts      message.Hosts[listing[S]]
	usual      map[string]listing[S] // listed and plain names, as clients nearly always spell them
}

type listing[S comparable] struct {
	site      S
	redirects bool
	catchAll  bool
	keyed     bool // an origin of the catch-all is sent the name, which is then part of keys
}

// NewNames returns the names of a zone that has no site yet.
func NewNames[S comparable](zone string) Names[S] {
	return Names[S]{zoneSuffix: "." + zone, bySite: map[string]S{}, hosts: message.NewHosts[listing[S]](), usual: map[string]listing[S]{}}
}

// Add gives s the names in c.
func (n Names[S]) Add(s S, c *Config) {
	n.bySite[c.Name] = s
	keyed := c.sendsClientName()
	for _, name := range c.Hosts {
		n.hosts.Add(name, listing[S]{site: s, catchAll: name == "*", keyed: keyed && name == "*"})
	}
	for _, name := range c.RedirectHosts {
		n.hosts.Add(name, listing[S]{site: s, redirects: true})
	}
	for _, name := range slices.Concat(c.Hosts, c.RedirectHosts, []string{c.Name + n.zoneSuffix}) {
		if !strings.HasPrefix(name, "*") && name == message.HostName(name) {
			n.usual[name] = n.lookUp(name)
		}
	}
}

// Find returns the site of a Host field, and whether that is one of its
// redirect_hosts. A name that no site has leads to the one with a wildcard for
// it, and else to the one with "*".
func (n Names[S]) Find(hostField string) (s S, redirects bool) {
	if found, ok := n.usual[hostField]; ok {
		return found.site, found.redirects
	}
	name := message.HostName(hostField)
	found := n.lookUp(name)
	if found.keyed && !isHostName(name) {
		return s, false
	}
	return found.site, found.redirects
}

// Owner returns the site that lists a name or wildcard as it stands, or whose
// plain or hashed name it is.
func (n Names[S]) Owner(name string) S {
	if found, ok := n.hosts.Listed(name); ok {
		return found.site
	}
	s, _, _ := n.inZone(name)
	return s
}

// Lister returns the site whose hosts or redirect_hosts have a name, itself or
// by a wildcard other than "*".
func (n Names[S]) Lister(name string) (s S) {
	if found := n.hosts.Closest(name); !found.catchAll {
		return found.site
	}
	return s
}

// IsHashed reports whether a name is a hashed name of a site.
func (n Names[S]) IsHashed(name string) bool {
	_, hashed, ok := n.inZone(name)
	return ok && hashed
}

// isHostName reports whether a name in lower case is a domain name or an IP address.
func isHostName(name string) bool {
	const maxName, maxAddress = 253, 47
	if address, ok := strings.CutPrefix(name, "["); ok {
		return len(name) <= maxAddress && strings.TrimLeft(address, "0123456789abcdef:.") == "]"
	}
	for label := range strings.SplitSeq(name, ".") {
		if !message.IsLabel(label) {
			return false
		}
	}
	return len(name) <= maxName
}

func (n Names[S]) lookUp(name string) listing[S] {
	if s, _, ok := n.inZone(name); ok {
		return listing[S]{site: s}
	}
	return n.hosts.Closest(name)
}

// inZone finds the site of a plain or hashed name that no site lists.
func (n Names[S]) inZone(name string) (s S, hashed, ok bool) {
	label, inZone := strings.CutSuffix(name, n.zoneSuffix)
	if !inZone {
		return s, false, false
	}
	if _, listed := n.hosts.Listed(name); listed {
		return s, false, false
	}
	_, siteName, hashed := ring.SplitLabel(label)
	s, ok = n.bySite[siteName]
	return s, hashed, ok
}
