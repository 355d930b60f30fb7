package config

import (
	"net/url"
	"time"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/edge/site"
	"github.com/ringcdn/ringcdn/ring"
)

// aloneSite is the one site of an edge that runs alone.
const aloneSite = "default"

// Alone returns the config of an edge that has only an origin: all defaults,
// no zone, and one site for any host name. A ttl above 0 becomes its one rule.
func Alone(origin *url.URL, ttl time.Duration) (*Compiled, error) {
	s := &Site{}
	s.Name, s.Hosts, s.NegativeTTL, s.Origin.URLs = aloneSite, []string{"*"}, defaultNegativeTTL, []*url.URL{origin}
	s.Router, _ = ring.NewSite(aloneSite, nil, "") // fails only on an empty name or a bad route_by
	if ttl > 0 {
		s.Rules = []policy.Rule{{TTL: ttl}}
	}
	c := defaults("")
	c.Sites[aloneSite], c.names = s, site.NewNames[*Site]("")
	c.names.Add(s, &s.Config)
	sites, err := site.Compile(c.Zone, []site.Config{s.Config})
	return &Compiled{Config: c, Sites: sites}, err
}
