package origin

import (
	"slices"
	"sync"
)

// Pool holds what has been learnt of origin servers: their idle connections,
// and whether they are failing. Clients that reach a server in the same way
// share that. So a reload keeps it, if it makes the new clients before it
// closes the old. The zero Pool is ready for use.
type Pool struct {
	buffers buffers

	mu      sync.Mutex
	servers map[string][]*server // by name
	clients map[*server]int
}

// Client returns a client for a config that has been [Config.Checked].
func (p *Pool) Client(config Config) *Client {
	c := &Client{config: config, pool: p}
	for _, u := range config.URLs {
		c.servers = append(c.servers, p.share(p.newServer(&config, u, config.Host)))
	}
	if config.FollowRedirects > 0 {
		c.elsewhere = newElsewhere()
	}
	return c
}

// share returns the server in use that is the same as s, or else s.
func (p *Pool) share(s *server) *server {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.servers == nil {
		p.servers, p.clients = map[string][]*server{}, map[*server]int{}
	}
	if i := slices.IndexFunc(p.servers[s.name], s.sameAs); i >= 0 {
		s = p.servers[s.name][i]
	} else {
		p.servers[s.name] = append(p.servers[s.name], s)
	}
	p.clients[s]++
	return s
}

// release closes the idle connections of the servers that no client is left for.
func (p *Pool) release(servers []*server) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, s := range servers {
		if p.clients[s]--; p.clients[s] > 0 {
			continue
		}
		s.idle.close()
		delete(p.clients, s)
		p.servers[s.name] = slices.DeleteFunc(p.servers[s.name], func(other *server) bool { return other == s })
		if len(p.servers[s.name]) == 0 {
			delete(p.servers, s.name)
		}
	}
}
