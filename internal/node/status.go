package node

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/ringcdn/ringcdn/dnsfront"
	"github.com/ringcdn/ringcdn/internal/cluster"
)

// Status is the cluster as one member sees it, with each member's own figures.
type Status struct {
	Zone     string         `json:"zone"`
	Members  []MemberStatus `json:"members"`  // by name
	Problems []string       `json:"troubles"` // as [Status.Troubles] gives them
}

// MemberStatus is one member's row. Counts are from the member's start.
type MemberStatus struct {
	Name    string         `json:"name"`
	Addr    netip.Addr     `json:"addr"`
	Public  []netip.Addr   `json:"public"`
	Roles   []cluster.Role `json:"roles"`
	Region  string         `json:"region"`
	State   cluster.State  `json:"state"` // up, draining or down
	Weight  float64        `json:"weight"`
	Share   float64        `json:"share"` // of its region's slots, from 0 to 1
	Version string         `json:"version"`
	Config  string         `json:"config"` // a hash

	// Error is why a member that gossip holds to be live gave no figures.
	Error string `json:"error,omitempty"`

	Ring         string     `json:"ring"` // a fingerprint of its view of all regions
	Objects      int64      `json:"objects"`
	Bytes        int64      `json:"bytes"`    // in the larger of memory and disk, which overlap
	Requests     uint64     `json:"requests"` // from clients
	PeerRequests uint64     `json:"peer_requests"`
	Hits         uint64     `json:"hits"`
	Misses       uint64     `json:"misses"`
	BytesSent    uint64     `json:"bytes_sent"` // to clients
	Rate         float64    `json:"rate"`       // requests of both kinds in the last second
	BusySlots    []SlotLoad `json:"busy_slots,omitempty"`

	Queries      uint64             `json:"queries,omitempty"`
	HotSlots     []dnsfront.HotSlot `json:"hot_slots,omitempty"`
	FailedProbes []string           `json:"failed_probes,omitempty"` // edges whose HTTP port this front end cannot reach

	CertExpiry  time.Time `json:"cert_expiry,omitzero"`
	CertError   string    `json:"cert_error,omitempty"`
	ReloadError string    `json:"reload_error,omitempty"`
	RestartFor  []string  `json:"restart_for,omitempty"` // keys that a reload could not apply
}

// Has reports whether m has the role.
func (m MemberStatus) Has(role cluster.Role) bool { return slices.Contains(m.Roles, role) }

// status asks every live member for its figures.
func (n *Node) status(ctx context.Context) Status {
	v := n.view.Load()
	answers := map[string]MemberStatus{}
	for _, r := range ask(ctx, n, live(v.members), ownStatusCall, n.ownStatus, cluster.None{}) {
		if r.Err != nil {
			r.Reply.Error = r.Err.Error()
		}
		answers[r.Member.Name] = r.Reply
	}
	s := Status{Zone: n.config.Load().Zone, Members: []MemberStatus{}}
	for _, m := range v.members {
		s.Members = append(s.Members, v.describe(m, answers[m.Name]))
	}
	s.Problems = s.Troubles()
	return s
}

// describe adds what gossip knows of m to its own figures.
func (v *view) describe(m cluster.Member, row MemberStatus) MemberStatus {
	row.Name, row.Addr, row.Public, row.Roles = m.Name, m.Addr, append([]netip.Addr{}, m.Public...), m.Roles
	row.Region, row.State, row.Weight = v.regionOf(m), shownState(m), m.Weight
	row.Share, row.Version, row.Config = v.rings[row.Region].Share(m.Name), m.Version, m.Config
	return row
}

// shownState leaves out how a member is leaving, which only the members need to know.
func shownState(m cluster.Member) cluster.State {
	if m.State == cluster.Stopping {
		return cluster.Draining
	}
	return m.State
}

func (n *Node) ownStatus(cluster.None) MemberStatus {
	row := MemberStatus{Ring: n.view.Load().fingerprint(), RestartFor: n.restartKeys()}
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
		row.Queries, row.HotSlots = stats.Queries, stats.HotSlots
		row.FailedProbes = slices.DeleteFunc(slices.Sorted(maps.Keys(stats.Healthy)), func(name string) bool { return stats.Healthy[name] })
	}
	return row
}
