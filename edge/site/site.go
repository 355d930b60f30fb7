// Package site holds all that a site's settings mean for a request.
//
// A request meets them in three places:
//
//   - [Set.Admit] runs once, on the edge that the client reached. It finds the
//     site, and rules on whether the request goes on. A [Guard] belongs there.
//   - [Site.Resolve] is pure, and runs on any edge. It takes an admitted target
//     to its slot, rule and key. Peers and hand-overs begin here.
//   - [Site.Deliver] fits a response's header to one client.
//
// A [Set] is immutable, and only a guard does I/O.
package site

import (
	"crypto/rand"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/origin"
	"github.com/ringcdn/ringcdn/ring"
)

// Config is a site as the config file gives it.
type Config struct {
	Name            string
	Hosts           []string // lower case; "*.example.com" takes one more label, and "*" any name that no other site has
	RedirectHosts   []string // redirected to the first of Hosts
	HTTPSRedirect   bool
	IgnoreQuery     []string
	RouteBy         string
	Origin          origin.Config
	OriginsByPath   []origin.Config // each with a Prefix of its own
	ErrorPage       *ErrorPage      // nil for the edge's plain text
	ResponseHeaders message.Header  // each replaces the origin's; an empty value removes it
	NegativeTTL     time.Duration
	DeepLinkTTL     time.Duration // the NegativeTTL of a path for which a fallback is served
	Rules           []policy.Rule
	Access          []AccessEntry
	Purge           *PurgeAccess // nil refuses PURGE
	NoCompress      bool         // "compress: false"

	Handling
}

// ErrorPage is the body of an edge's own 502, 503 and 504.
type ErrorPage struct {
	Type string
	Body []byte
}

// Site is a Config made ready to serve.
type Site struct {
	Config
	Index     int       // in [Set.Sites]
	FirstName string    // the first of Hosts without "*", else the plain name in the zone, else ""
	Origins   []*Origin // the site's own, and then those by path

	set      *Set
	router   *ring.Site
	prefixes prefixes
	indexed  bool // some origin has an index
	byName   bool // some origin is sent the client's name, and so has other objects for each
	handling handling
	access   access

	redirectsToOwner bool // some rule has to_owner: true
}

// Set is the sites of one config. The zero Set has none.
type Set struct {
	Sites  []*Site
	LoopID string // names this CDN in CDN-Loop

	names  Names[*Site]
	serial uint64 // no two sets share one
}

var setsCompiled atomic.Uint64

// Error is why a site's Config cannot be used.
type Error struct {
	Site string
	Err  error
}

func (e *Error) Error() string { return "site " + e.Site + ": " + e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Compile checks the sites of a zone, which is in lower case with no final
// dot, or "" for an edge that runs alone. Its error is an [*Error].
func Compile(zone string, configs []Config) (*Set, error) {
	set := &Set{LoopID: zone, names: NewNames[*Site](zone), serial: setsCompiled.Add(1)}
	if zone == "" {
		// Two lone edges may stand one behind the other without a loop.
		set.LoopID = "ringcdn-" + strings.ToLower(rand.Text()[:8])
	}
	for i, c := range configs {
		s := &Site{Config: c, Index: i, FirstName: c.FirstNameIn(zone), set: set}
		if err := s.compile(); err != nil {
			return nil, &Error{c.Name, err}
		}
		set.Sites = append(set.Sites, s)
		set.names.Add(s, &s.Config)
	}
	return set, nil
}

func (s *Site) compile() (err error) {
	if err := s.compileOrigins(); err != nil {
		return err
	}
	if s.router, err = ring.NewSite(s.Name, s.IgnoreQuery, s.RouteBy); err != nil {
		return err
	}
	if err := s.compileAccess(); err != nil {
		return err
	}
	s.compileHandling()
	return nil
}

// FirstNameIn returns the site's [Site.FirstName].
func (c *Config) FirstNameIn(zone string) string {
	for _, name := range c.Hosts {
		if !strings.Contains(name, "*") {
			return name
		}
	}
	if zone == "" {
		return ""
	}
	return c.Name + "." + zone
}

// Named returns the site of that name, or nil.
func (t *Set) Named(name string) *Site { return t.names.bySite[name] }

// Find returns the site that a Host field leads to, or nil.
func (t *Set) Find(hostField string) *Site {
	s, _ := t.names.Find(hostField)
	return s
}

// Serves reports whether a Host field leads to s.
func (s *Site) Serves(hostField string) bool { return s.set.Find(hostField) == s }
