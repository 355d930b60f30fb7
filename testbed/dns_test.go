package testbed_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/ringcdn/ringcdn/testbed"
)

// dnsAnswer asks ns1, and writes the reply as its code, the answers' data, and
// "SOA" if that is in the authority section.
func (c *testCDN) dnsAnswer(network, name string, rrtype uint16) string {
	c.t.Helper()
	client := dns.Client{Net: network, Timeout: patience}
	reply, _, err := client.Exchange(new(dns.Msg).SetQuestion(name+".", rrtype), c.member("ns1").DNSAddr().String())
	must(c.t, err)
	if got := reply.Question[0].Name; got != name+"." {
		c.t.Errorf("the question %s came back as %s", name, got)
	}
	words := []string{dns.RcodeToString[reply.Rcode]}
	for _, rr := range reply.Answer {
		words = append(words, strings.TrimPrefix(rr.String(), rr.Header().String()))
	}
	for _, rr := range reply.Ns {
		words = append(words, dns.Type(rr.Header().Rrtype).String())
	}
	return strings.Join(words, " ")
}

func TestDNSTellsMissingDataFromMissingNames(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1, withSite("hosts: [cdn.test, www.example.com]"), withConfig(`dns: {records: ['a.b TXT "deep"']}`))
	const empty = "NOERROR SOA"
	edge := "NOERROR " + cdn.member("e1").Addr.String()
	for _, c := range []struct {
		name   string
		rrtype uint16
		want   string
	}{
		{"94bf--demo.cdn.test", dns.TypeA, edge},
		{"94Bf--DeMo.cDn.TeSt", dns.TypeA, edge},
		{"cdn.test", dns.TypeA, edge},
		{"94bf--demo.cdn.test", dns.TypeAAAA, empty},
		{"94bf--demo.cdn.test", dns.TypeHTTPS, empty},
		{"demo.cdn.test", dns.TypeAAAA, empty},
		{"demo.cdn.test", dns.TypeCAA, empty},
		{"demo.cdn.test", 1000, empty},
		{"a.b.cdn.test", dns.TypeTXT, `NOERROR "deep"`},
		{"b.cdn.test", dns.TypeTXT, empty},
		{"blog.cdn.test", dns.TypeA, "NXDOMAIN SOA"},
		{"www.example.com", dns.TypeA, "REFUSED"},
	} {
		for _, network := range []string{"udp", "tcp"} {
			if got := cdn.dnsAnswer(network, c.name, c.rrtype); got != c.want {
				t.Errorf("%s %s over %s: %s, want %s", c.name, dns.Type(c.rrtype), network, got, c.want)
			}
		}
	}

	cdn.reconfigure(withConfig("sites: {blog: {origin: $ORIGIN}}"))
	if got := cdn.dnsAnswer("udp", "0000--blog.cdn.test", dns.TypeA); got != edge {
		t.Errorf("after a reload, the new site's name gets %s", got)
	}
}

func TestDNSHandsOutPublicAddressesOfBothFamilies(t *testing.T) {
	t.Parallel()
	v4, v6 := netip.MustParseAddr("127.21.0.80"), netip.IPv6Loopback()
	cdn := startCDN(t, 2, withMembers(func(spec *testbed.Spec) {
		if spec.Name == "e2" {
			spec.Public = []netip.Addr{v4, v6}
		}
	}))
	ofE1, ofE2 := testbed.HashedHost(cdn.slot(cdn.targetOwnedBy("e1", "/"))), testbed.HashedHost(cdn.slot(cdn.targetOwnedBy("e2", "/")))
	await(t, "DNS to give e2's public address", func() bool { return cdn.dnsAnswer("udp", ofE2, dns.TypeA) == "NOERROR "+v4.String() })
	if got := cdn.dnsAnswer("udp", ofE1, dns.TypeAAAA); got != "NOERROR ::1" {
		t.Errorf("AAAA for a slot whose owner has no IPv6: %s, want the next edge's", got)
	}
}

func TestFrontEndFailsUntilItKnowsAnEdgeAndThenNeverDoes(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1)
	edge := "NOERROR " + cdn.member("e1").Addr.String()
	cdn.stop("e1")
	await(t, "ns1 to give e1 up", func() bool { return cdn.statusOf("e1").State == "down" })
	if got := cdn.dnsAnswer("udp", testbed.Host, dns.TypeA); got != edge {
		t.Errorf("with no edge up: %s, want the last one known", got)
	}

	cdn.stop("ns1")
	must(t, cdn.member("ns1").Start(patiently(t)))
	if got := cdn.dnsAnswer("udp", testbed.Host, dns.TypeA); got != "SERVFAIL" {
		t.Errorf("with no edge ever up: %s, want SERVFAIL", got)
	}
}
