package edge

import (
	"crypto/rand"
	"fmt"
	"hash/maphash"
	"net/netip"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/origin"
	"github.com/ringcdn/ringcdn/ring"
)

// Config is what a reload may change.
type Config struct {
	Zone      string // lower case, with no final dot; "" for an edge that runs alone
	HTTPPort  int    // that redirects name; 0 for 80
	HTTPSPort int
	Sites     []Site

	// Access is called for each response to a client. It may be nil, and
	// must neither wait nor keep the strings.
	Access func(Access)
}

// Site is an origin with its names and rules.
type Site struct {
	Name            string
	Hosts           []string // lower case; "*" takes any name that no other site has
	RedirectHosts   []string // redirected to the first of Hosts
	HTTPSRedirect   bool
	IgnoreQuery     []string
	RouteBy         string
	Origin          origin.Config
	ResponseHeaders message.Header // each replaces the origin's; an empty value removes it
	NegativeTTL     time.Duration
	Rules           []policy.Rule
	Purge           *PurgeAccess // nil refuses PURGE
}

// PurgeAccess says who may send PURGE to the public ports. Where both are
// given, a caller needs both.
type PurgeAccess struct {
	Allow []netip.Prefix
	Token string
}

// site is a Site made ready to serve.
type site struct {
	Site
	router    *ring.Site
	origin    *origin.Client
	firstName string // the first of Hosts without "*", else the plain name in the zone, else ""
	keyPrefix string
	seed      maphash.Seed
	headers   responseHeaders
	counters  *siteCounters
	complaint atomic.Int64 // when the origin's trouble was last logged, in Unix seconds
}

// sites is one immutable Config.
type sites struct {
	zoneSuffix string
	loopID     string
	httpPort   int
	httpsPort  int
	access     func(Access)
	byName     map[string]*site
	byHost     map[string]host
}

type host struct {
	site      *site
	redirects bool
}

// Configure replaces the sites. Stored objects and transfers under way are
// kept, and on an error so is the old config.
func (e *Edge) Configure(c Config) error {
	old := e.sites.Load()
	next := &sites{
		zoneSuffix: "." + c.Zone, loopID: c.Zone, httpPort: c.HTTPPort, httpsPort: c.HTTPSPort, access: c.Access,
		byName: map[string]*site{}, byHost: map[string]host{},
	}
	if c.Zone == "" {
		// Two lone edges may stand one behind the other without a loop.
		next.loopID = "ringcdn-" + strings.ToLower(rand.Text()[:8])
	}
	for _, config := range c.Sites {
		s, err := newSite(config, c.Zone, old.byName[config.Name])
		if err != nil {
			next.close()
			return fmt.Errorf("site %s: %w", config.Name, err)
		}
		next.add(s)
	}
	e.sites.Swap(next).close()
	return nil
}

func newSite(c Site, zone string, previous *site) (*site, error) {
	router, err := ring.NewSite(c.Name, c.IgnoreQuery, c.RouteBy)
	if err != nil {
		return nil, err
	}
	c.Origin.FirstName = firstName(c, zone)
	client, err := origin.New(c.Origin)
	if err != nil {
		return nil, err
	}
	s := &site{
		Site: c, router: router, origin: client, firstName: c.Origin.FirstName, headers: newResponseHeaders(c.ResponseHeaders),
		counters: &siteCounters{}, seed: maphash.MakeSeed(),
		keyPrefix: c.Name + " " + strconv.FormatUint(xxhash.Sum64String(client.Identity()), 36) + " ",
	}
	if previous != nil {
		s.counters, s.seed = previous.counters, previous.seed
	}
	return s, nil
}

func firstName(c Site, zone string) string {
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

func (t *sites) add(s *site) {
	t.byName[s.Name] = s
	for _, name := range s.Hosts {
		t.byHost[name] = host{site: s}
	}
	for _, name := range s.RedirectHosts {
		t.byHost[name] = host{site: s, redirects: true}
	}
}

func (t *sites) close() {
	for _, s := range t.byName {
		s.origin.Close()
	}
}

// find returns the site that a Host field names, if any.
func (t *sites) find(hostField string) host {
	name := hostName(hostField)
	if h, ok := t.byHost[name]; ok {
		return h
	}
	if label, ok := strings.CutSuffix(name, t.zoneSuffix); ok {
		_, siteName, _ := ring.SplitLabel(label)
		if s, ok := t.byName[siteName]; ok {
			return host{site: s}
		}
	}
	return t.byHost["*"]
}

// hostName strips a Host field of its port, final dot and letter case.
func hostName(field string) string {
	if colon := strings.LastIndexByte(field, ':'); colon >= 0 && !strings.HasSuffix(field, "]") {
		field = field[:colon]
	}
	return strings.ToLower(strings.TrimSuffix(field, "."))
}

// appendKey appends the key of a target: site, origin identity, scheme and
// target, separated by spaces.
func (s *site) appendKey(dst []byte, scheme, target string) []byte {
	dst = append(dst, s.keyPrefix...)
	dst = append(dst, scheme...)
	dst = append(dst, ' ')
	return append(dst, target...)
}

func (s *site) key(scheme, target string) string {
	return s.keyPrefix + scheme + " " + target
}

func splitKey(key string) (site, scheme, target string) {
	site, key, _ = strings.Cut(key, " ")
	_, key, _ = strings.Cut(key, " ")
	scheme, target, _ = strings.Cut(key, " ")
	return site, scheme, target
}

var schemes = [...]string{"http", "https"}
