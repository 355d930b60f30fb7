package dnsfront

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"

	"github.com/miekg/dns"
)

func TestUnhealthyEdgeYieldsToTheNextAndComesBack(t *testing.T) {
	for name, status := range map[string]int32{"error": http.StatusBadGateway, "silence": 0} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startEdges(t, testConfig(), 3)
			const slot = 0x94bf // e3, then e1
			f.setStatus(status, "e3")
			if got := f.lookup(hashedName(slot), dns.TypeA); got != "10.0.0.1" {
				t.Errorf("without its owner the slot goes to %s", got)
			}
			if got := f.lookup("shop.cdn.test", dns.TypeA); got != "10.0.0.1 10.0.0.2" && got != "10.0.0.2 10.0.0.1" {
				t.Errorf("the plain name gets %s", got)
			}
			f.setStatus(http.StatusNoContent, "e3")
			if got := f.lookup(hashedName(slot), dns.TypeA); got != "10.0.0.3" {
				t.Errorf("with its owner back the slot goes to %s", got)
			}
		})
	}
}

func TestEdgeThatNeverAnsweredIsNeverNamed(t *testing.T) {
	t.Parallel()
	f := startEdges(t, testConfig(), 1)
	mute := httptest.NewUnstartedServer(nil) // listens, and never accepts
	defer mute.Close()
	probe := netip.MustParseAddrPort(mute.Listener.Addr().String())
	f.setEdges(append(f.edges, testEdge{Name: "mute", Weight: 1, Public: addrs("10.0.0.2"), Probe: probe}))
	if got := f.lookup("shop.cdn.test", dns.TypeA); got != "10.0.0.1" {
		t.Errorf("answer = %s", got)
	}
}

func TestAnyAnswerIsBetterThanNone(t *testing.T) {
	t.Parallel()
	never := startFront(t, testConfig(), Options{})
	if got := summary(never.ask(question(hashedName(1), dns.TypeA))); got != "SERVFAIL" {
		t.Errorf("with no edge ever known: %s", got)
	}
	if got := never.lookup("ns1.cdn.test", dns.TypeA); got != "192.0.2.1" {
		t.Errorf("with no edge ever known, glue is %q", got)
	}

	f := startEdges(t, testConfig(), 3)
	f.setStatus(http.StatusBadGateway, "e1", "e2", "e3")
	if got := f.lookup(hashedName(0x94bf), dns.TypeA); got != "10.0.0.3" {
		t.Errorf("with every probe failing: %q, want the owner", got)
	}
	f.setEdges(f.edges[:2])
	f.setEdges(nil)
	if got := f.lookup(hashedName(0x94bf), dns.TypeA); got != "10.0.0.1" {
		t.Errorf("with no edge up: %q, want the last owner", got)
	}
}
