//go:build external && linux

package testbed_test

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/ringcdn/ringcdn/internal/certs/certstest"
	"github.com/ringcdn/ringcdn/testbed"
)

func TestUnboundAndDelvValidateThroughARollover(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 2, withRegions(2), withFrontEnds(2))
	const site = "hosts: ['*.wild.cdn.test']"
	config := func(keys string) string {
		return `dns: {ttl: 10m, records: ['a.b TXT "deep"', 'alias CNAME A.B'], dnssec: {key_file: [` + keys + `]}}`
	}
	oldDS, newDS := cdn.makeZoneKey("old.key"), cdn.makeZoneKey("new.key")
	cdn.reconfigure(withSite(site), withConfig(config("old.key")))
	parent := startSignedParent(t, cdn, oldDS)
	resolver := parent.startResolver(bySubnet)
	parent.wantValid("at first", resolver, 0)
	parent.wantDelvToAgree("at first", resolver)

	// A resolver lives through each step with what it cached before. Then a new
	// one stands for the wait, by the end of which all that has expired.
	for i, step := range []struct{ keys, ds string }{{"old.key, new.key", oldDS}, {"new.key, old.key", newDS}, {"new.key", newDS}} {
		must(t, cdn.WriteConfig(site, config(step.keys)))
		must(t, cdn.member("ns1").Reload())
		parent.wantValid("with only ns1 at "+step.keys, resolver, 10*i+1)
		cdn.reconfigure(withSite(site), withConfig(config(step.keys)))
		parent.publish(step.ds)
		parent.wantValid("with an old cache at "+step.keys, resolver, 10*i+2)
		resolver = parent.startResolver(bySubnet)
		parent.wantValid("with a new cache at "+step.keys, resolver, 10*i+3)
		parent.wantDelvToAgree("at "+step.keys, resolver)
	}

	// The resolver does judge: with the retired key's DS record, it refuses the zone.
	parent.publish(oldDS)
	wantMatch(t, "with a wrong DS", digAt(t, parent.startResolver(bySubnet), testbed.Host), "SERVFAIL")
}

// Each validator has its own list of the types whose data it puts in lower case.
func TestUnboundAndDelvValidateOddRecordsAndQuestions(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1, withFrontEnds(2))
	records := []string{
		`Odd HINFO "Big" "Iron"`, `Odd MX 1 Z.Test.`, `Odd MX 1 a.test.`, `Odd SRV 1 1 1 Host`, `Odd PTR Host`, `Odd RP Box Text`,
		`Odd NAPTR 1 1 "S" "SIP+D2U" "" Host`, `Odd AFSDB 1 Host`, `Odd KX 1 Host`, `Odd SVCB 1 Host`, `Odd LP 1 Host`, `Odd NSAP-PTR Host`,
		`Odd TYPE65280 \# 1 41`, `Odd 30d CAA 0 issue "CA"`, `raw TYPE15 \# 5 0001014100`,
		`a.b.wild TXT "deep"`, `a.*.star TXT "deep"`, `a.alias TXT "deep"`, `alias CNAME Odd`, `dangling CNAME nothing`,
	}
	ds := cdn.makeZoneKey("zone.key")
	cdn.reconfigure(withSite("hosts: ['*.wild.cdn.test']"),
		withConfig("dns: {dnssec: {key_file: zone.key}, records: ['"+strings.Join(records, "', '")+"']}"))
	parent := startSignedParent(t, cdn, ds)
	resolver := parent.startResolver(forAnyone)
	for _, c := range []struct {
		name, types string
		answered    bool
	}{
		{"oDD", "ANY HINFO MX SRV PTR RP NAPTR AFSDB KX SVCB LP NSAP-PTR CAA", true}, {"odd", "A DS CNAME", false},
		{"raw", "MX", true}, {"alias", "CNAME MX", true}, {"a.alias", "TXT", true}, {"dangling", "A", true},
		{strings.TrimSuffix(testbed.Host, "."+testbed.Zone), "ANY", true}, {"b.wild", "A", true}, {"a.b.wild", "TXT", true}, {"c.b.wild", "A", false},
		{"star", "ANY DS", false}, {"*.star", "TXT", false}, {"x.star", "TXT", false}, {"a.*.star", "TXT", true},
		{"nothing", "ANY DS", false}, {"_acme-challenge", "ANY", false},
	} {
		for rrtype := range strings.FieldsSeq(c.types) {
			name := c.name + "." + testbed.Zone
			reply, err := askValidator(resolver, name, dns.StringToType[rrtype], netip.Prefix{})
			if err != nil || (len(reply.Answer) > 0) != c.answered {
				t.Errorf("%s %s: %v\n%v", name, rrtype, err, reply)
			}
			wantMatch(t, "delv "+name+" "+rrtype, parent.delv(resolver, "-t", rrtype, name), `(?m)^; (negative response, )?fully validated`)
		}
	}
}

func TestACAThatValidatesIssuesForASignedZone(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 2, withRegions(2), withFrontEnds(2))
	ds := cdn.makeZoneKey("dnssec.key")
	signed := withConfig("dns: {ttl: 10m, dnssec: {key_file: dnssec.key}}")
	cdn.reconfigure(signed)
	parent := startSignedParent(t, cdn, ds)
	resolver := parent.startResolver(forAnyone)

	// This denial stays in the cache, and must not hide the order's values.
	_, err := askValidator(resolver, "_acme-challenge."+testbed.Zone, dns.TypeA, netip.Prefix{})
	must(t, err)
	var proofs atomic.Int32
	ca := certstest.NewPebble(t, certstest.PebbleOptions{
		IP: reserveNetwork(t).Host(1), HTTPPort: cdn.Ports().HTTP, Lifetime: 90 * 24 * time.Hour,
		Resolve: func(q dns.Question) []dns.RR {
			reply, err := askValidator(resolver, q.Name, q.Qtype, netip.Prefix{})
			if err != nil {
				t.Errorf("the CA asks %v: %v", q, err)
				return nil
			}
			if q.Qtype == dns.TypeTXT && len(reply.Answer) > 0 {
				proofs.Add(1)
			}
			return reply.Answer
		},
	})
	ca.Start()
	cdn.reconfigure(signed, withSite("https_redirect: true"), withFile("pebble.pem", ca.TLS.Cert),
		withConfig(fmt.Sprintf("tls: {acme: {email: ops@example.com, directory: %q, ca_file: pebble.pem}}", ca.Directory)))
	cdn.awaitCertificate(testbed.HashedHost(1), nil)
	if proofs.Load() == 0 || ca.Orders() != 1 {
		t.Errorf("the CA saw %d validated proofs in %d orders", proofs.Load(), ca.Orders())
	}
	for _, region := range cdn.Regions() {
		_, err := askValidator(parent.startResolver(bySubnet), "_acme-challenge."+testbed.Zone, dns.TypeTXT, region.Clients)
		must(t, err)
	}
	for _, host := range []string{testbed.Host, testbed.HashedHost(1)} {
		wantMatch(t, "dig "+host, digAt(t, cdn.member("ns1").DNSAddr(), "+short "+host+" HTTPS"), fmt.Sprintf(`\A1 \. alpn="h2" port=%d\n\z`, cdn.Ports().HTTPS))
	}
	wantMatch(t, "delv", parent.delv(resolver, testbed.HashedHost(1), "HTTPS"), `(?s)\A; fully validated.*HTTPS\s+1 \. alpn="h2" port=\d+`)
}

// Here no address is loopback, so the reply limit applies, and the parent is
// found as on the internet.
func TestSigningByTheManualAndResolvingPastTheReplyLimit(t *testing.T) {
	t.Parallel()
	const host, ringcdn = "192.0.2.1", "ringcdn -c ../ringcdn.yaml "
	n := newSmallInternet(t)
	n.addHost(host)
	n.write("secret", strings.Repeat("secret ", 5))
	n.write("ringcdn.yaml", strings.Replace(realHostConfig, "ttl: 0", "ttl: 0, reply_limit: 1, dnssec: {key_file: "+host+"/zone.key}", 1))
	n.write(worldAddr+"/www/index.html", "home\n")
	n.start(worldAddr, "exec ringcdn origin --dir www --http "+worldAddr+":80")
	ds := printedDS(n.mustRun(host, ringcdn+"dnssec zone.key"))
	n.start(host, "exec "+ringcdn+"edge --dns --name e1 --addr "+host).expect("started")

	var running []*session
	serveParent := func(records string) {
		for _, s := range running {
			endSession(s)
		}
		n.write(worldAddr+"/parent.zone", parentZone+"cdn 3600 NS ns1.cdn\nns1.cdn 3600 A "+host+"\n"+records+"\n")
		n.write(worldAddr+"/knot.conf", knotParentConfig(filepath.Join(n.dir, worldAddr), netip.MustParseAddrPort(worldAddr+":53"), "example.com"))
		knot := n.start(worldAddr, "exec knotd -c knot.conf")
		knot.expect(knotReady)
		anchor := strings.TrimSpace(n.mustRun(worldAddr, "dig +short @"+worldAddr+" example.com dnskey"))
		n.write(worldAddr+"/unbound.conf", strings.Replace(resolverConfig, "module-config: iterator", `trust-anchor: "example.com. DNSKEY `+anchor+`"`, 1))
		unbound := n.start(worldAddr, "exec unbound -d -c unbound.conf")
		unbound.expect("start of service")
		running = []*session{knot, unbound}
	}
	serveParent("")
	wantMatch(t, "with no DS", n.mustRun(host, ringcdn+"status --wait 1; "+ringcdn+"check --live"), `note +DNSSEC +every front end signs.* add "`+ds)
	serveParent("cdn DS 1 13 2 " + strings.Repeat("ab", 32))
	report, _ := n.run(host, ringcdn+"check --live")
	wantMatch(t, "with a wrong DS", report, `FAIL +DNSSEC +no DS record is of a listed key.* add "`+ds+`", remove `)
	serveParent(ds)
	wantMatch(t, "with the DS", n.mustRun(host, ringcdn+"check --live"), `ok +DNSSEC +every front end signs with key \d+, and the chain validates`)

	const dig = "dig +dnssec +nsid @" + host + " "
	overTCP := n.mustRun(worldAddr, dig+"+tcp shop.cdn.example.com")
	wantMatch(t, "dig", overTCP, `NSID: .*\("e1"\)\n; COOKIE: \w{48} \(good\)`)
	const queries = 20
	n.write("keys", strings.Repeat("cdn.example.com dnskey\n", queries))
	flood := n.mustRun(worldAddr, dig+"+qr +ignore -f ../keys")
	limited := regexp.MustCompile(`(?s)QUERY SIZE: (\d+)\s+;; Got answer:\n[^\n]*\n;; flags: qr tc.*?rcvd: (\d+)`).FindAllStringSubmatch(flood, -1)
	for _, sizes := range limited {
		asked, _ := strconv.Atoi(sizes[1])
		if got, _ := strconv.Atoi(sizes[2]); got > asked {
			t.Errorf("past the limit, %d bytes got %d", asked, got)
		}
	}
	cookie := regexp.MustCompile(`COOKIE: (\w{48})`).FindStringSubmatch(overTCP)[1]
	if got := strings.Count(n.mustRun(worldAddr, dig+"+ignore +cookie="+cookie+" -f ../keys"), "flags: qr aa"); len(limited) == 0 || got != queries {
		t.Errorf("of %d queries, %d were limited; with a cookie, %d were answered", queries, len(limited), got)
	}

	countLimited := func() string {
		return n.mustRun(host, "curl -fsS http://127.0.0.1:7948/metrics | grep ^ringcdn_dns_limited_total")
	}
	before := countLimited()
	resolved := n.mustRun(worldAddr, fmt.Sprintf("printf '%%04x--shop.cdn.example.com\\n' $(seq %d) | dig -f -", queries))
	if got := strings.Count(resolved, "flags: qr rd ra ad; QUERY: 1, ANSWER: 1"); got != queries || countLimited() == before {
		t.Errorf("unbound validated %d of %d names; before, %s", got, queries, before)
	}
}
