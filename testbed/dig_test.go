//go:build external

package testbed_test

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/ringcdn/ringcdn/testbed"
)

// digAt returns what dig prints, whether or not it got a reply.
func digAt(t *testing.T, server netip.AddrPort, args string) string {
	t.Helper()
	fixed := []string{"-r", "@" + server.Addr().String(), "-p", fmt.Sprint(server.Port()), fmt.Sprint("+time=", patience.Seconds())}
	out, err := exec.CommandContext(t.Context(), "dig", append(fixed, strings.Fields(args)...)...).CombinedOutput()
	if len(out) == 0 {
		t.Fatalf("dig %s: %v", args, err)
	}
	return string(out)
}

// The zone is unsigned, so §8.2.7 asks for a large TXT set in place of DNSKEY.
func TestDigPassesRFC8906(t *testing.T) {
	t.Parallel()
	long := strings.Repeat(" "+strings.Repeat("x", 200), 4)
	cdn := startCDN(t, 1, withConfig("dns: {records: ['@ TXT"+long+"']}"))
	const (
		plain, edns0, edns1 = "+noedns ", "+nocookie +edns=0 ", "+nocookie +edns=1 +noednsneg "
		opt, optDO          = " | version: 0, flags:; udp: 1232", " | version: 0, flags: do; udp: 1232"
	)
	// Unknown flags and options would show in the flags or after them.
	parts := regexp.MustCompile(`(?s)status: (\w+).*?flags: ([^;]*);([^\n]*?)QUERY: \d, ANSWER: (\d)(?:.*?; EDNS: (.*?)\n(?:\n|;; QUESTION))?`)
	for _, c := range []struct{ section, args, want string }{
		{"8.1.1", plain + "soa", "NOERROR | qr aa | 1"},
		{"8.1.2", plain + "type1000", "NOERROR | qr aa | 0"},
		{"8.1.3.1", plain + "+cd soa", "NOERROR | qr aa cd | 1"},
		{"8.1.3.2", plain + "+ad soa", "NOERROR | qr aa | 1"},
		{"8.1.3.3", plain + "+zflag soa", "NOERROR | qr aa | 1"},
		{"8.1.3.4", plain + "+rec soa", "NOERROR | qr aa rd | 1"},
		{"8.1.4", plain + "+opcode=15 +header-only", "NOTIMP | qr | 0"},
		{"8.1.5", plain + "+tcp soa", "NOERROR | qr aa | 1"},
		{"8.2.1", edns0 + "soa", "NOERROR | qr aa | 1" + opt},
		{"8.2.2", edns1 + "soa", "BADVERS | qr | 0" + opt},
		{"8.2.3", edns0 + "+ednsopt=100 soa", "NOERROR | qr aa | 1" + opt},
		{"8.2.4", edns0 + "+ednsflags=0x40 soa", "NOERROR | qr aa | 1" + opt},
		{"8.2.5", edns1 + "+ednsflags=0x40 soa", "BADVERS | qr | 0" + opt},
		{"8.2.6", edns1 + "+ednsopt=100 soa", "BADVERS | qr | 0" + opt},
		{"8.2.7", edns0 + "+dnssec +bufsize=512 +ignore txt", "NOERROR | qr aa tc | 0" + optDO},
		{"8.2.8", edns0 + "+dnssec soa", "NOERROR | qr aa | 1" + optDO},
		{"8.2.9", edns1 + "+dnssec soa", "BADVERS | qr | 0" + optDO},
		{"8.2.10", "+edns=0 +cookie +nsid +expire +subnet=0.0.0.0/0 soa", "NOERROR | qr aa | 1" + opt + "\n; NSID: 6e 73 31 (\"ns1\")\n; COOKIE: (good)\n; CLIENT-SUBNET: 0.0.0.0/0/0"},
	} {
		out := digAt(t, cdn.member("ns1").DNSAddr(), "+noad +norec "+c.args+" "+testbed.Zone)
		found := parts.FindStringSubmatch(regexp.MustCompile(`[0-9a-f]{48} `).ReplaceAllString(out, ""))
		if found == nil || strings.Join(slices.DeleteFunc(found[1:], func(s string) bool { return strings.TrimSpace(s) == "" }), " | ") != c.want {
			t.Errorf("§%s: want %s, got\n%s", c.section, c.want, out)
		}
	}
}

// unboundWaits returns lines for the end of an unbound's config. Without them, newer
// builds never answer a query that took them 1.9 s, as it can on a busy machine.
var unboundWaits = sync.OnceValue(func() string {
	if exec.Command("unbound-checkconf", "-o", "discard-timeout", os.DevNull).Run() != nil {
		return "" // an older build would refuse the key
	}
	return "server:\n  discard-timeout: 0\n"
})

// runUnbound runs a resolver with its strictest habits. rest goes on its config's server section.
func runUnbound(t *testing.T, addr netip.AddrPort, rest string) {
	config := filepath.Join(t.TempDir(), "unbound.conf")
	must(t, os.WriteFile(config, fmt.Appendf(nil, `server:
  interface: %[1]s@%[2]d
  outgoing-interface: %[1]s
  do-ip6: no
  do-not-query-localhost: no
  username: ""
  chroot: ""
  directory: ""
  pidfile: ""
  use-syslog: no
  local-zone: "test." nodefault
  qname-minimisation: yes
  qname-minimisation-strict: yes
  harden-below-nxdomain: yes
  use-caps-for-id: yes%[3]s`, addr.Addr(), addr.Port(), rest+unboundWaits()), 0o600))
	startSession(t, exec.Command("unbound", "-d", "-c", config)).expect("start of service")
}

// startUnbound runs a resolver that sends every question to ns1, and can reach only loopback.
func startUnbound(c *testCDN, t *testing.T) netip.AddrPort {
	addr, front := netip.AddrPortFrom(c.Network().Host(250), c.Ports().DNS), c.member("ns1").DNSAddr()
	runUnbound(t, addr, fmt.Sprintf(`
  module-config: "subnetcache iterator"
  send-client-subnet: %[1]s
stub-zone:
  name: %[3]s
  stub-addr: %[1]s@%[2]d
stub-zone:
  name: "."
  stub-addr: %[1]s@%[2]d
`, front.Addr(), front.Port(), testbed.Zone))
	return addr
}

func TestUnboundResolvesWithMinimisedMixedCaseNames(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 3, withSite("hosts: [www.shop.cdn.test]"), withConfig(`dns: {records: ['a.b.c TXT "deep"', 'alias CNAME a.b.c']}`))
	resolver := startUnbound(cdn, t)
	for _, target := range numberedTargets("/", 10) {
		got := digAt(t, resolver, "+short "+testbed.HashedHost(cdn.slot(target)))
		if want := cdn.member(cdn.owner(target)).Addr.String() + "\n"; got != want {
			t.Errorf("%s resolves to %q, want %q", target, got, want)
		}
	}
	for args, want := range map[string]string{
		"demo.cdn.test":        `(?s)NOERROR.*ANSWER: 3`,
		"www.shop.cdn.test":    `(?s)NOERROR.*ANSWER: 3`,
		"demo.cdn.test aaaa":   `(?s)NOERROR.*ANSWER: 0.*SOA`,
		"demo.cdn.test https":  `(?s)NOERROR.*ANSWER: 0.*SOA`,
		"a.b.c.cdn.test txt":   `"deep"`,
		"alias.cdn.test txt":   `(?s)CNAME.*"deep"`,
		"x.nothing.cdn.test a": `(?s)NXDOMAIN.*SOA`,
	} {
		wantMatch(t, "dig "+args, digAt(t, resolver, args), want)
	}
}

// Each subnet is asked about just after a neighbour in another region, whose
// answer a scope that was too wide would have left in the cache for it.
func TestUnboundsSubnetCacheNeverGivesAnotherRegionsEdge(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 4, append(withPlaces(t), withConfig("dns: {ttl: 10m}"))...)
	resolver := startUnbound(cdn, t)
	ask := func(subnet, region string) {
		t.Helper()
		got := digAt(t, resolver, "+short +subnet="+subnet+" "+testbed.HashedHost(cdn.slot("/a")))
		if want := cdn.member(cdn.within(region).owner("/a")).Addr.String() + "\n"; got != want {
			t.Errorf("%s resolves to %q, want %s's owner, %q", subnet, got, region, want)
		}
	}
	for _, client := range placedClients {
		ask(client.subnet, client.region)
	}

	// Nor is the scope needlessly narrow: these come from the cache.
	cdn.stop("ns1")
	for _, client := range placedClients {
		ask(client.subnet, client.region)
	}
	ask("2.1.200.0/24", "r2")
	ask("100.99.0.0/24", "r1")
}
