package node

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/cluster"
	"github.com/ringcdn/ringcdn/internal/view"
)

// status asks every live member for its figures.
func (n *Node) status(ctx context.Context) api.Status {
	v := n.view.Load()
	answers := map[string]api.MemberStatus{}
	for _, r := range ask(ctx, n, view.Live(v.Members), ownStatusCall, n.ownStatus, cluster.None{}) {
		if r.Err != nil {
			r.Reply.Error = r.Err.Error()
		}
		answers[r.Member.Name] = r.Reply
	}
	s := api.Status{Zone: n.config.Load().Zone, Members: []api.MemberStatus{}}
	for _, m := range v.Members {
		s.Members = append(s.Members, describe(v, m, answers[m.Name]))
	}
	s.Problems = s.Troubles()
	return s
}

// describe adds what gossip knows of m to its own figures.
func describe(v *view.View, m cluster.Member, row api.MemberStatus) api.MemberStatus {
	row.Name, row.Addr, row.Public = m.Name, m.Addr, append([]netip.Addr{}, m.Public...)
	for _, role := range m.Roles {
		row.Roles = append(row.Roles, api.Role(role))
	}
	row.Region, row.State, row.Weight = v.RegionOf(m), shownState(m), m.Weight
	row.Share, row.Version, row.Config = v.Rings[row.Region].Share(m.Name), m.Version, m.Config
	return row
}

// shownState leaves out how a member is leaving, which only the members need to know.
func shownState(m cluster.Member) api.State {
	if m.State == cluster.Stopping {
		return api.Draining
	}
	return api.State(m.State)
}

func (n *Node) ownStatus(cluster.None) api.MemberStatus {
	row := api.MemberStatus{Ring: n.view.Load().Fingerprint(), RestartFor: n.restartKeys()}
	if refusal := n.refusal.Load(); refusal != nil {
		row.ReloadError = *refusal
	}
	if n.certs != nil {
		status := n.certs.Status()
		row.CertExpiry, row.CertError = status.Expiry, status.Trouble
	}
	if n.edge != nil {
		stats, held, load := n.traffic.Counts(), n.store.Stats(), n.load.Load()
		row.Objects, row.Bytes = max(held.Objects, held.DiskObjects), max(held.Bytes, held.DiskBytes)
		row.Requests, row.PeerRequests, row.BytesSent = stats.Requests, stats.PeerRequests, stats.Bytes
		row.Hits, row.Misses, row.Rate, row.BusySlots = stats.Hits, stats.Misses, load.requests, load.slots
	}
	if n.front != nil {
		stats := n.front.Stats()
		row.Queries = stats.Queries
		for _, hot := range stats.HotSlots {
			row.HotSlots = append(row.HotSlots, api.HotSlot(hot))
		}
		row.FailedProbes = slices.DeleteFunc(slices.Sorted(maps.Keys(stats.Healthy)), func(name string) bool { return stats.Healthy[name] })
	}
	return row
}
