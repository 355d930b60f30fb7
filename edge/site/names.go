package site

import (
	"strings"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/ring"
)

// Names finds the site that a host name leads to. S stands for a site, and its
// zero value for none: commands look names up too, with no compiled [Site].
type Names[S comparable] struct {
	zoneSuffix string
	bySite     map[string]S
	byHost     map[string]listing[S]
}

type listing[S comparable] struct {
	site      S
	redirects bool
}

// NewNames returns the names of a zone that has no site yet.
func NewNames[S comparable](zone string) Names[S] {
	return Names[S]{zoneSuffix: "." + zone, bySite: map[string]S{}, byHost: map[string]listing[S]{}}
}

// Add gives s the names in c.
func (n Names[S]) Add(s S, c *Config) {
	n.bySite[c.Name] = s
	for _, name := range c.Hosts {
		n.byHost[name] = listing[S]{site: s}
	}
	for _, name := range c.RedirectHosts {
		n.byHost[name] = listing[S]{site: s, redirects: true}
	}
}

// Find returns the site of a Host field, and whether that is one of its
// redirect_hosts. A name that no site has leads to the one with "*".
func (n Names[S]) Find(hostField string) (s S, redirects bool) {
	found, ok := n.lookUp(message.HostName(hostField))
	if !ok {
		found = n.byHost["*"]
	}
	return found.site, found.redirects
}

// Owner returns the site that lists a name, or whose plain or hashed name it is.
func (n Names[S]) Owner(name string) S {
	found, _ := n.lookUp(name)
	return found.site
}

func (n Names[S]) lookUp(name string) (found listing[S], ok bool) {
	if found, ok = n.byHost[name]; ok {
		return found, true
	}
	if label, inZone := strings.CutSuffix(name, n.zoneSuffix); inZone {
		_, siteName, _ := ring.SplitLabel(label)
		found.site, ok = n.bySite[siteName]
	}
	return found, ok
}
