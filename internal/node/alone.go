package node

import (
	"net/url"
	"time"

	"github.com/ringcdn/ringcdn/edge"
	"github.com/ringcdn/ringcdn/edge/site"
	"github.com/ringcdn/ringcdn/internal/cluster"
	"github.com/ringcdn/ringcdn/internal/config"
)

// StartAlone starts one cache in front of origin, for any host name, with no
// config and no cluster. It has a data folder only if it is given one or a
// disk, and an admin port only if it is given one. ttl is the lifetime of
// responses that give none, or 0.
func StartAlone(origin *url.URL, ttl time.Duration, httpAddr string, opts Options) (*Node, error) {
	c := config.Alone(origin, ttl)
	opts.Edge, opts.DNS, opts.Region = true, false, ""
	if err := opts.complete(c); err != nil {
		return nil, err
	}
	if opts.cache(c).Disk > 0 {
		if err := opts.completeData(); err != nil {
			return nil, err
		}
	}
	n := newNode(opts, c)
	if err := n.buildAlone(c, httpAddr); err != nil {
		return nil, n.abandon(err)
	}
	n.log.Info("started", "name", opts.Name, "http", n.httpAddr, "origin", origin.Redacted())
	go n.run()
	return n, nil
}

func (n *Node) buildAlone(c *config.Config, httpAddr string) error {
	if err := n.openPurges(); err != nil {
		return err
	}
	n.purges.CaughtUp() // there is nobody to have missed a purge from
	if err := n.openStore(c); err != nil {
		return err
	}
	n.openEdge(edge.Options{}, nil)
	sites, err := site.Compile(c.Zone, []site.Config{c.Sites[config.AloneSite].Config})
	if err != nil {
		return err
	}
	if err := n.configureEdge(c, sites); err != nil {
		return err
	}
	close(n.edgeReady)
	n.openControl()
	self := n.opts.member(c)
	self.State = cluster.Up
	n.setMembers([]cluster.Member{self})
	if err := n.listenAdmin(); err != nil {
		return err
	}
	return n.listenHTTP([]string{httpAddr}, "--http")
}
