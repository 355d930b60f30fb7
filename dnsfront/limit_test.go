package dnsfront

import (
	"hash/maphash"
	"net/netip"
	"testing"
	"time"

	"github.com/miekg/dns"
)

func TestPastTheLimitOnlyProvedSourcesGetAnswers(t *testing.T) {
	config := testConfig()
	config.ReplyLimit = 10
	f := startEdges(t, config, 1)
	udp, tcp, now := &responder{front: f.Front}, &responder{front: f.Front, stream: t.Context()}, time.Now()
	query := func() *dns.Msg { return question("shop.cdn.test", dns.TypeA) }
	answered := func(r *responder, query *dns.Msg, source string, tries int) (n int) {
		for range tries {
			if reply := r.askAt(now, query, source); !reply.Truncated {
				n++
			} else if len(reply.Answer) > 0 || reply.Len() > query.Len() {
				t.Fatalf("past the limit:\n%v", reply)
			}
		}
		return n
	}
	for _, c := range []struct {
		source string
		want   int
	}{
		{"192.0.2.1", 10}, {"192.0.2.255", 0}, {"::ffff:192.0.2.7", 0}, {"192.0.3.1", 10},
		{"2001:db8:0:100::1", 10}, {"2001:db8:0:1ff::2", 0}, {"2001:db8:0:200::1", 10},
		{"127.0.0.9", 30}, {"::1", 30},
	} {
		if got := answered(udp, query(), c.source, 30); got != c.want {
			t.Errorf("%s got %d of 30 answers, want %d", c.source, got, c.want)
		}
	}
	if s := f.Stats(); s.Limited != 4*20+3*30 || s.Truncated != 0 {
		t.Errorf("stats = %+v", s)
	}

	// A resolver in the flooded network goes to TCP, and gets a cookie there.
	const resolver = "192.0.2.53"
	first := withNSID(withCookie(query(), clientCookie))
	if answered(udp, first, resolver, 1) != 0 || answered(tcp, first, resolver, 30) != 30 {
		t.Error("a client's cookie alone should lead to TCP, which has no limit")
	}
	proved := withCookie(query(), optionOf(tcp.askAt(now, first, resolver), dns.EDNS0COOKIE))
	if answered(udp, proved, resolver, 30) != 30 || answered(udp, proved, "192.0.2.54", 1) != 0 {
		t.Error("a cookie should lift the limit for its own address alone")
	}

	// Refused queries do not count, so the limit ends with the flood.
	now = now.Add(time.Second / 2)
	if answered(udp, query(), resolver, 30) != 5 {
		t.Error("half a second later, there should be five answers")
	}
	config.ReplyLimit = 0
	zone, _ := NewZone(config)
	f.SetZone(zone)
	if answered(udp, query(), resolver, 30) != 30 {
		t.Error("a limit of 0 limits")
	}
}

func TestAFloodFromManyNetworksNeitherLimitsNorFreesAnother(t *testing.T) {
	const interval, others = time.Millisecond, 500_000
	l, victim := &limiter{seed: maphash.MakeSeed()}, netip.MustParseAddr("192.0.2.1")
	replies := 0
	for i := range others {
		now := time.Duration(i) * time.Second / others
		if !l.allow(netip.AddrFrom4([4]byte{byte(i >> 16), byte(i >> 8), byte(i), 1}), now, interval) {
			t.Fatalf("network %d is limited at its first query", i)
		}
		if i%10 == 0 && l.allow(victim, now, interval) {
			replies++
		}
	}
	// A second's worth at once, and then a second at the rate.
	if replies < 1990 || replies > 2010 {
		t.Errorf("the victim got %d replies, want 2000", replies)
	}
}

func TestAnIPv6NetworksConnectionsCountTogether(t *testing.T) {
	holder := func(text string) netip.Addr { return holderOf(netip.MustParseAddr(text)) }
	if holder("2001:db8:0:100::1") != holder("2001:db8:0:1ff::2") || holder("::ffff:192.0.2.1") == holder("::ffff:192.0.2.2") {
		t.Error("connections should count by IPv6 /56, and by IPv4 address")
	}
}
