package config

import (
	"net/url"
	"time"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/edge/site"
	"github.com/ringcdn/ringcdn/ring"
)

// AloneSite is the one site of an edge that runs alone.
const AloneSite = "default"

// Alone returns the config of an edge that has only an origin: all defaults,
// no zone, and one site for any host name. A ttl above 0 becomes its one rule.
func Alone(origin *url.URL, ttl time.Duration) *Config {
	s := &Site{}
	s.Name, s.Hosts, s.NegativeTTL, s.Origin.URLs = AloneSite, []string{"*"}, defaultNegativeTTL, []*url.URL{origin}
	s.Router, _ = ring.NewSite(AloneSite, nil, "") // it has a name, and no pattern to refuse
	if ttl > 0 {
		s.Rules = []policy.Rule{{TTL: ttl}}
	}
	c := defaults("")
	c.Sites[AloneSite], c.names = s, site.NewNames[*Site]("")
	c.names.Add(s, &s.Config)
	return c
}
