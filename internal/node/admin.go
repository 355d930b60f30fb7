package node

import (
	"errors"
	"net"
	"slices"

	"github.com/ringcdn/ringcdn/internal/admin"
	"github.com/ringcdn/ringcdn/internal/cluster"
	"github.com/ringcdn/ringcdn/internal/view"
	"github.com/ringcdn/ringcdn/ring"
)

func (n *Node) listenAdmin() error {
	if n.opts.Admin == "" || n.opts.Admin == "off" {
		return nil
	}
	hosts := slices.Clone(n.opts.AdminHosts)
	if host, _, _ := net.SplitHostPort(n.opts.Admin); host != "" { // Listen reports a bad address
		hosts = append(hosts, host)
	}
	server, err := admin.Listen(n.opts.Admin, admin.Options{
		Hosts:   hosts,
		Health:  n.health,
		Figures: n.figures,
		Rings:   func() map[string]*ring.Ring { return n.view.Load().Rings },
		Status:  n.status,
		Locate:  n.locate,
		Log:     n.log,
	})
	if err != nil {
		return portError("admin", "--admin or ports.admin", err)
	}
	n.onClose(server.Close)
	return nil
}

// health returns why clients should not be sent here, or nil.
func (n *Node) health() error {
	v := n.view.Load()
	switch self, err := view.Find(v.Members, n.opts.Name); {
	case n.life.leaving.Err() != nil && self.State == cluster.Draining:
		return errors.New("draining")
	case n.life.leaving.Err() != nil:
		return errors.New("stopping")
	case err != nil:
		return errors.New("starting")
	case n.edge == nil && len(v.Rings) == 0:
		return errors.New("no edge is up")
	}
	return nil
}

func (n *Node) figures() admin.Figures {
	v, c := n.view.Load(), n.config.Load()
	f := admin.Figures{
		Name: n.opts.Name, Region: v.Region, Version: n.opts.Version,
		Members:      map[string]int{string(cluster.Up): 0, string(cluster.Draining): 0, string(cluster.Down): 0},
		ReloadFailed: n.refusal.Load() != nil,
	}
	for _, m := range v.Members {
		f.Members[string(shownState(m))]++
	}
	if n.certs != nil {
		f.CertExpiry = n.certs.Status().Expiry
	}
	if n.edge != nil {
		f.Edge = &admin.EdgeFigures{
			Counts: n.traffic.Counts(), Store: n.store.Stats(), Memory: n.opts.cache(c).Memory, Disk: n.disk,
			Share: v.Rings[v.Region].Share(n.opts.Name), Connections: n.server.Connections(), AccessLogDropped: n.access.Dropped(),
		}
	}
	if n.front != nil {
		f.DNS = new(n.front.Stats())
	}
	return f
}
