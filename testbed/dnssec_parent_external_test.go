//go:build external && linux

package testbed_test

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/ringcdn/ringcdn/ring"
	"github.com/ringcdn/ringcdn/testbed"
)

// knotParentConfig has Knot sign a parent zone, with a key that it keeps in dir.
func knotParentConfig(dir string, listen netip.AddrPort, zone string) string {
	return fmt.Sprintf(`server:
  rundir: %[1]s
  listen: %[2]s@%[3]d
log:
  - target: stderr
    any: info
database:
  storage: %[1]s
policy:
  - id: one-key
    single-type-signing: on
zone:
  - domain: %[4]s
    file: %[1]s/parent.zone
    dnssec-signing: on
    dnssec-policy: one-key
    zonefile-sync: -1
    journal-content: none
`, dir, listen.Addr(), listen.Port(), zone)
}

// knotReady is in Knot's log once it serves a zone.
const knotReady = `(?s)loaded, serial.*server started|server started.*loaded, serial`

func endSession(s *session) {
	must(s.t, s.cmd.Process.Kill())
	<-s.done
}

// signedParent is the zone "test", which delegates the testbed's.
type signedParent struct {
	t         *testing.T
	cdn       *testCDN
	dir       string
	addr      netip.AddrPort
	knot      *session
	anchor    string // the data of its DNSKEY
	resolvers int
}

func startSignedParent(t *testing.T, cdn *testCDN, ds string) *signedParent {
	dir, err := os.MkdirTemp("", "knot") // t.TempDir is too long for Knot's socket
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	p := &signedParent{t: t, cdn: cdn, dir: dir, addr: netip.AddrPortFrom(cdn.Network().Host(240), cdn.Ports().DNS)}
	p.publish(ds)
	p.anchor = strings.TrimSpace(digAt(t, p.addr, "+short +nosplit test dnskey"))
	return p
}

func (p *signedParent) write(name, text string) string {
	path := filepath.Join(p.dir, name)
	must(p.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// publish replaces the DS record.
func (p *signedParent) publish(ds string) {
	if p.knot != nil {
		endSession(p.knot)
	}
	p.write("parent.zone", fmt.Sprintf("@ 60 SOA ns hostmaster 1 60 60 60 1\n@ 60 NS ns\nns 60 A %s\ncdn 60 NS ns1.cdn\nns1.cdn 60 A %s\n%s\n",
		p.addr.Addr(), p.cdn.member("ns1").Addr, ds))
	p.knot = startSession(p.t, exec.Command("knotd", "-c", p.write("knot.conf", knotParentConfig(p.dir, p.addr, "test"))))
	p.knot.expect(knotReady)
}

// Unbound's modules. Only without the first does it deny one type from a denial of another.
const (
	bySubnet  = "subnetcache validator iterator"
	forAnyone = "validator iterator"
)

// startResolver runs an unbound that has cached nothing, trusts only the parent's key,
// and can reach only loopback. Stubs stand for glue, which cannot name a port.
func (p *signedParent) startResolver(modules string) netip.AddrPort {
	p.resolvers++
	addr := netip.AddrPortFrom(p.cdn.Network().Host(240+p.resolvers), p.addr.Port())
	runUnbound(p.t, addr, fmt.Sprintf(`
  val-log-level: 2
  aggressive-nsec: yes
  trust-anchor-signaling: no
  module-config: %[6]q
  send-client-subnet: %[3]s
  send-client-subnet: %[4]s
  trust-anchor: "test. DNSKEY %[5]s"
stub-zone:
  name: "."
  stub-addr: %[2]s@%[1]d
stub-zone:
  name: test
  stub-addr: %[2]s@%[1]d
stub-zone:
  name: cdn.test
  stub-addr: %[3]s@%[1]d
  stub-addr: %[4]s@%[1]d
`, addr.Port(), p.addr.Addr(), p.cdn.member("ns1").Addr, p.cdn.member("ns2").Addr, p.anchor, modules))
	return addr
}

// delv validates for itself what it gets through a resolver.
func (p *signedParent) delv(resolver netip.AddrPort, args ...string) string {
	fields := strings.Fields(p.anchor)
	anchors := p.write("anchors", fmt.Sprintf("trust-anchors { test. static-key %s %q; };\n", strings.Join(fields[:3], " "), fields[3]))
	fixed := []string{"@" + resolver.Addr().String(), "-p", fmt.Sprint(resolver.Port()), "-a", anchors, "+root=test"}
	out, _ := exec.CommandContext(p.t.Context(), "delv", append(fixed, args...)...).CombinedOutput()
	return string(out)
}

// askValidator returns a resolver's reply for a client in subnet, if that is valid.
func askValidator(resolver netip.AddrPort, name string, rrtype uint16, subnet netip.Prefix) (*dns.Msg, error) {
	query := new(dns.Msg).SetQuestion(dns.Fqdn(name), rrtype).SetEdns0(1232, true)
	if subnet.IsValid() {
		query.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_SUBNET{Code: dns.EDNS0SUBNET, Family: 1, SourceNetmask: uint8(subnet.Bits()), Address: subnet.Addr().AsSlice()}}
	}
	reply, _, err := (&dns.Client{Timeout: patience}).Exchange(query, resolver.String())
	if err == nil && !reply.AuthenticatedData {
		err = fmt.Errorf("not validated:\n%v", reply)
	}
	return reply, err
}

// wantValid has a resolver validate each kind of name in each region. Names
// with a round's number in them are new to its cache.
func (p *signedParent) wantValid(stage string, resolver netip.AddrPort, round int) {
	p.t.Helper()
	hashed, missing := testbed.HashedHost(ring.Slot(round)), fmt.Sprint("missing", round, ".cdn.test")
	for _, region := range p.cdn.Regions() {
		edge := p.cdn.member(p.cdn.within(region.Name).owner("/")).Addr.String() // its only one
		for _, c := range []struct {
			name   string
			rrtype uint16
			want   string
		}{
			{hashed, dns.TypeAAAA, "NSEC"}, {hashed, dns.TypeA, edge}, {testbed.Host, dns.TypeA, edge},
			{"x.wild.cdn.test", dns.TypeA, edge}, {"*.wild.cdn.test", dns.TypeA, edge}, {"alias.cdn.test", dns.TypeTXT, "deep"},
			{"b.cdn.test", dns.TypeA, "NSEC"}, {"cdn.test", dns.TypeNS, "ns2"}, {testbed.Host, dns.TypeNSEC, "A AAAA RRSIG"},
			{missing, dns.TypeA, "NXNAME"}, {"*." + missing, dns.TypeTXT, "NXNAME"},
			{strings.Repeat(strings.Repeat("x", 60)+".", 4) + "cdn.test", dns.TypeA, "NXNAME"},
			{strings.Repeat(strings.Repeat("x", 60)+".", 3) + strings.Repeat("z", 61) + ".cdn.test", dns.TypeA, "NXNAME"},
		} {
			reply, err := askValidator(resolver, c.name, c.rrtype, region.Clients)
			if err != nil || !strings.Contains(reply.String(), c.want) {
				p.t.Fatalf("%s, %s %s in %s: want %s, got %v\n%v", stage, c.name, dns.Type(c.rrtype), region.Name, c.want, err, reply)
			}
		}
	}
}

func (p *signedParent) wantDelvToAgree(stage string, resolver netip.AddrPort) {
	p.t.Helper()
	const positive, negative = `(?m)^; fully validated`, `(?m)^; negative response, fully validated`
	for query, want := range map[string]string{
		testbed.HashedHost(9) + " A": positive, testbed.Host + " A": positive, "alias.cdn.test TXT": positive,
		testbed.Host + " AAAA": negative, "b.cdn.test A": negative, "missing.cdn.test A": negative,
	} {
		wantMatch(p.t, stage+", delv "+query, p.delv(resolver, strings.Fields(query)...), want)
	}
}
