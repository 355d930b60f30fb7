package dnsfront

import (
	"sync/atomic"

	"github.com/miekg/dns"
)

// Stats are counted from the front end's start.
type Stats struct {
	Queries   uint64            `json:"queries"`   // all that were answered
	Replies   map[string]uint64 `json:"replies"`   // the same by response code, such as "NXDOMAIN"
	TCP       uint64            `json:"tcp"`       // messages that came over TCP
	Truncated uint64            `json:"truncated"` // replies too large for UDP
	Dropped   uint64            `json:"dropped"`   // messages that were not queries

	Healthy  map[string]bool `json:"healthy"`   // whether each edge answered its last probe
	HotSlots []HotSlot       `json:"hot_slots"` // busiest first
}

type counters struct {
	replies                 [dns.RcodeBadVers + 1]atomic.Uint64
	tcp, truncated, dropped atomic.Uint64
}

// Stats returns the present figures.
func (f *Front) Stats() Stats {
	s := Stats{
		Replies:   map[string]uint64{},
		TCP:       f.counts.tcp.Load(),
		Truncated: f.counts.truncated.Load(),
		Dropped:   f.counts.dropped.Load(),
		Healthy:   map[string]bool{},
	}
	for rcode, name := range map[int]string{
		dns.RcodeSuccess: "NOERROR", dns.RcodeFormatError: "FORMERR", dns.RcodeServerFailure: "SERVFAIL",
		dns.RcodeNameError: "NXDOMAIN", dns.RcodeNotImplemented: "NOTIMP", dns.RcodeRefused: "REFUSED",
		dns.RcodeBadVers: "BADVERS",
	} {
		s.Replies[name] = f.counts.replies[rcode].Load()
		s.Queries += s.Replies[name]
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	for name, m := range f.members {
		s.Healthy[name] = m.probe.state == passing
	}
	s.HotSlots = f.heat.list()
	return s
}
