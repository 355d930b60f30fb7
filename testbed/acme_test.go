//go:build external

package testbed_test

import (
	"crypto/x509"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/ringcdn/ringcdn/internal/certs/certstest"
	"github.com/ringcdn/ringcdn/testbed"
)

// startACME starts a CDN with two front ends and a pebble whose only DNS is
// [resolveForCA], and turns HTTPS on by a reload.
func startACME(t *testing.T, edges int, lifetime time.Duration, options ...option) (*testCDN, *certstest.Pebble) {
	return startACMEFrom(t, edges, lifetime, nil, options...)
}

// startACMEFrom is startACME for a cluster that needs some options before it has a CA.
func startACMEFrom(t *testing.T, edges int, lifetime time.Duration, atStart []option, options ...option) (*testCDN, *certstest.Pebble) {
	var running atomic.Pointer[testCDN]
	ca := certstest.NewPebble(t, certstest.PebbleOptions{
		IP:       reserveNetwork(t).Host(1),
		HTTPPort: testbed.DefaultPorts().Plus(portOffset).HTTP,
		Lifetime: lifetime,
		Resolve:  func(q dns.Question) []dns.RR { return resolveForCA(running.Load(), q) },
	})
	cdn := startCDN(t, edges, append([]option{withFrontEnds(2)}, atStart...)...)
	running.Store(cdn)
	ca.Start()
	cdn.reconfigure(append(options, withFile("pebble.pem", ca.TLS.Cert),
		withConfig(fmt.Sprintf("tls: {acme: {email: ops@example.com, directory: %q, ca_file: pebble.pem}}", ca.Directory)))...)
	return cdn, ca
}

// resolveForCA stands for a resolver and the shop's own zone, where www is a
// CNAME to the site and next has only its challenges in ours. It gives a TXT
// value only if every front end does.
func resolveForCA(cdn *testCDN, q dns.Question) (answers []dns.RR) {
	switch q.Name {
	case "www.shop.test.":
		q.Name = testbed.Host + "."
	case "_acme-challenge.next.shop.test.":
		q.Name = "_acme-challenge." + testbed.Zone + "."
	}
	votes := map[string]int{}
	for _, front := range []string{"ns1", "ns2"} {
		reply, err := dns.Exchange(new(dns.Msg).SetQuestion(q.Name, q.Qtype), cdn.Member(front).DNSAddr().String())
		if err != nil {
			return nil
		}
		for _, record := range reply.Answer {
			if votes[record.String()]++; votes[record.String()] == 2 || q.Qtype != dns.TypeTXT {
				answers = append(answers, record)
			}
		}
	}
	return answers
}

// awaitCertificate waits until all running edges serve host the same
// certificate, other than old.
func (c *testCDN) awaitCertificate(host string, old *x509.Certificate) (leaf *x509.Certificate) {
	c.t.Helper()
	await(c.t, "every edge to have a new certificate for "+host, func() bool {
		edges := c.edges()
		leaf = c.leafFor(edges[0], host)
		for _, edge := range edges[1:] {
			if !leaf.Equal(c.leafFor(edge, host)) {
				return false
			}
		}
		return leaf != nil && leaf.VerifyHostname(host) == nil && !leaf.Equal(old)
	})
	return leaf
}

// trusting returns a view of the CDN that asks for host over HTTPS, and verifies it.
func (c *testCDN) trusting(ca *certstest.Pebble, host string) *testCDN {
	transport := c.newTransport()
	transport.TLSClientConfig.RootCAs = certstest.Pair{Cert: ca.Root()}.Roots()
	transport.TLSClientConfig.ServerName = host
	return c.over("https", transport)
}

func TestClusterGetsOneCertificateFromOneOrder(t *testing.T) {
	t.Parallel()
	cdn, ca := startACME(t, 3, 90*24*time.Hour)
	leaf := cdn.awaitCertificate(testbed.Host, nil)
	for _, host := range []string{testbed.Host, testbed.HashedHost(cdn.slot("/a"))} {
		if resp := cdn.trusting(ca, host).getVia("e2", "/a", "Host: "+host); resp.body != bodyOf("/a") {
			t.Errorf("%s: body = %q", host, resp.body)
		}
	}

	// A new edge gets it, and so does an orderer that has lost its data.
	cdn.add()
	cdn.stop("e1")
	must(t, os.RemoveAll(cdn.member("e1").Data))
	cdn.start("e1")
	if !cdn.awaitCertificate(testbed.Host, nil).Equal(leaf) {
		t.Error("the certificate changed")
	}
	for _, m := range cdn.Members() {
		await(t, m.Name+" to save it", func() bool {
			info, err := os.Stat(filepath.Join(m.Data, "certificates.json"))
			return err == nil && info.Mode().Perm() == 0o600
		})
		if row := cdn.statusOf(m.Name); !row.CertExpiry.Equal(leaf.NotAfter) || row.CertError != "" || strings.Contains(m.Log(), "PRIVATE KEY") {
			t.Errorf("%s: cert_expiry %v, cert_error %q, or a key in its log", m.Name, row.CertExpiry, row.CertError)
		}
	}
	if got := ca.Orders(); got != 1 {
		t.Errorf("%d orders, want 1", got)
	}
}

func TestRenewalOutlivesTheOrdererAndServingTheCA(t *testing.T) {
	t.Parallel()
	cdn, ca := startACME(t, 3, 15*time.Second)
	first := cdn.awaitCertificate(testbed.Host, nil)
	cdn.kill("e1")
	renewed := cdn.awaitCertificate(testbed.Host, first)
	if got := ca.Orders(); got != 2 {
		t.Errorf("%d orders, want 2", got)
	}

	ca.Stop()
	await(t, "status to say that the CA is down", func() bool {
		return strings.Contains(cdn.statusOf("e3").CertError, "connection refused")
	})
	if out := cdn.command("status"); !strings.Contains(out.stdout, "contact the CA") {
		t.Errorf("status: %v", out)
	}
	if !renewed.Equal(cdn.leafFor("e3", testbed.Host)) {
		t.Error("with the CA down, the certificate is no longer served")
	}
}

func TestOwnHostsAreProvedBeforeAndAfterTrafficMoves(t *testing.T) {
	t.Parallel()
	cdn, ca := startACME(t, 3, 90*24*time.Hour, withSite("hosts: [www.shop.test, next.shop.test]\nhttps_redirect: true"))
	for _, host := range []string{"www.shop.test", "next.shop.test"} {
		cdn.awaitCertificate(host, nil)
		if resp := cdn.trusting(ca, host).getVia("e3", "/a", "Host: "+host); resp.body != bodyOf("/a") {
			t.Errorf("%s: body = %q", host, resp.body)
		}
	}
	const foreign = "/.well-known/acme-challenge/the-origins-own"
	if resp := cdn.getVia("e2", foreign, "Host: www.shop.test"); resp.body != bodyOf(foreign) {
		t.Errorf("a token that is not ours: status %d, body %q", resp.StatusCode, resp.body)
	}
	if got := cdn.origin.allFetches(); got != 2 {
		t.Errorf("the origin saw %d requests, want 2: the CA's must not reach it", got)
	}
}

func TestRenewOrdersOneNameNowAndReportsTheOutcome(t *testing.T) {
	t.Parallel()
	cdn, ca := startACME(t, 2, 90*24*time.Hour, withSite("hosts: [www.shop.test]"))
	zone, www := cdn.awaitCertificate(testbed.Host, nil), cdn.awaitCertificate("www.shop.test", nil)
	wantMatch(t, "renew", cdn.run("renew", "www.shop.test"), `^Renewed www.shop.test, until \S+Z\.\n$`)
	cdn.awaitCertificate("www.shop.test", www)
	if got := ca.Orders(); got != 3 || !zone.Equal(cdn.leafFor("e2", testbed.Host)) {
		t.Errorf("%d orders, want 3, and the zone's certificate as it was", got)
	}
	wantMatch(t, "renew of another's name", cdn.command("renew", "other.test").stderr, `no certificate is ordered for "other.test"; there are \*`)

	ca.Stop()
	if out := cdn.command("renew"); out.code != 1 || strings.Count(out.stderr, "contact the CA") != 2 {
		t.Errorf("renew, with the CA down: %v", out)
	}
}
