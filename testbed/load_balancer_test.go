package testbed_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/testbed"
)

// The hosts of a test's network that a load balancer and a visitor connect from.
const balancerHost, visitorHost = 220, 230

// connectingFrom returns a view of the CDN whose connections come from a host of
// its network, and begin with first.
func (c *testCDN) connectingFrom(host int, first string) *testCDN {
	transport := c.newTransport()
	transport.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: c.hostAddr(host).AsSlice()}}
		conn, err := dialer.DialContext(ctx, network, addr)
		if err == nil {
			_, err = io.WriteString(conn, first)
		}
		return conn, err
	}
	return c.over(c.scheme, transport)
}

func (c *testCDN) hostAddr(host int) netip.Addr {
	addr := c.member("e1").Addr.As4()
	addr[3] = byte(host)
	return netip.AddrFrom4(addr)
}

func (c *testCDN) trustingBalancer() option {
	return withConfig(fmt.Sprintf("trusted_proxies: [%s]\naccess_log: access.log", c.hostAddr(balancerHost)))
}

// loggedClient waits for target's line in the access log, and returns its scheme and client.
func (c *testCDN) loggedClient(target string) (who string) {
	c.t.Helper()
	await(c.t, "a line for "+target+" in the access log", func() bool {
		text, _ := os.ReadFile(filepath.Join(c.Dir(), "access.log"))
		for line := range strings.Lines(string(text)) {
			var entry struct{ Scheme, Client, Target string }
			if json.Unmarshal([]byte(line), &entry) == nil && entry.Target == target {
				who = entry.Scheme + " " + entry.Client
			}
		}
		return who != ""
	})
	return who
}

// expectSeenAs checks the scheme and client that the origin and the log have for a target.
func (c *testCDN) expectSeenAs(target, want string) {
	c.t.Helper()
	requests := c.origin.requests(target)
	if len(requests) == 0 {
		c.t.Fatalf("the origin never saw %s", target)
	}
	header := requests[len(requests)-1].Header
	origin := strings.Join(append(header["X-Forwarded-Proto"], header["X-Forwarded-For"]...), " ")
	if log := c.loggedClient(target); origin != want || log != want {
		c.t.Errorf("%s: the origin saw %q and the log %q, want %q", target, origin, log, want)
	}
}

func TestOriginAndLogSeeTheClientBehindABalancer(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 3, withConfig("access_log: access.log"))
	balancer, visitor := cdn.hostAddr(balancerHost).String(), cdn.hostAddr(visitorHost).String()
	asked := 0
	expect := func(from *testCDN, want string) {
		t.Helper()
		for _, method := range []string{http.MethodGet, http.MethodPost} {
			for _, owner := range cdn.edges() {
				asked++
				target := cdn.targetOwnedBy(owner, fmt.Sprint("/", asked, "/"))
				from.do(from.request(method, "e1", target, nil, "X-Forwarded-For: 198.51.100.1, 203.0.113.7", "X-Forwarded-Proto: https"))
				cdn.expectSeenAs(target, want)
			}
		}
	}
	viaBalancer := cdn.connectingFrom(balancerHost, "")
	expect(viaBalancer, "http "+balancer)

	cdn.reconfigure(cdn.trustingBalancer())
	expect(viaBalancer, "https 203.0.113.7")
	expect(cdn.connectingFrom(visitorHost, ""), "http "+visitor)

	cdn.reconfigure(cdn.trustingBalancer(), withConfig("proxy_protocol: true"))
	expect(viaBalancer, "http "+balancer)
	expect(cdn.connectingFrom(balancerHost, "PROXY TCP6 2001:db8::7 ::1 4711 80\r\n"), "http 2001:db8::7")
}

func TestSchemeAndPortsBehindABalancerAreThePublicOnes(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 2)
	cdn.origin.serve("/page", cacheForAnHour)
	cdn.origin.handle("/moved", reply(http.StatusFound, "", "Location: https://"+testbed.Host+"/page"))
	cdn.reconfigure(cdn.trustingBalancer(), withConfig("ports: {public_https: 4443}"))
	viaBalancer := cdn.connectingFrom(balancerHost, "")
	expect := func(target, proto, location string) {
		t.Helper()
		if got := viaBalancer.getVia("e1", target, "X-Forwarded-Proto: "+proto).Header.Get("Location"); got != location {
			t.Errorf("%s over %s: Location = %q, want %q", target, proto, got, location)
		}
	}
	expect("/moved", "http", "https://"+testbed.Host+":4443/page")
	for range 2 {
		expect("/page", "http", "")
		expect("/page", "https", "")
	}
	if got := cdn.origin.fetches("/page"); got != 2 {
		t.Errorf("origin fetches = %d, want one for each scheme", got)
	}

	cdn.reconfigure(cdn.trustingBalancer(), withConfig("ports: {public_https: 443}"), withSite("https_redirect: true"))
	expect("/page", "http", "https://"+testbed.Host+"/page")
	expect("/page", "https", "")
}

func TestBalancerLetsNoClientPurge(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1)
	balancer := cdn.hostAddr(balancerHost)
	network, single := netip.PrefixFrom(balancer, 24).Masked().String()+", 203.0.113.0/24", balancer.String()
	lineFor := func(client string) string { return "PROXY TCP4 " + client + " 192.0.2.1 4711 80\r\n" }
	for _, c := range []struct {
		allow       string
		protocol    bool
		from        int
		line, field string
		want        int
	}{
		{network, false, visitorHost, "", "X-Forwarded-For: 198.51.100.1", 200},
		{network, false, balancerHost, "", "X-Forwarded-For: 198.51.100.1", 403},
		{network, false, balancerHost, "", "X-Forwarded-For: 203.0.113.7", 403},
		{network, false, balancerHost, "", "Accept: */*", 403},
		{single, false, balancerHost, "", "Accept: */*", 200},
		{single, false, balancerHost, "", "X-Forwarded-For: unknown", 403},
		{single, false, balancerHost, "", "X-Real-IP: 198.51.100.1", 403},
		{single, false, balancerHost, "", "Forwarded: for=198.51.100.1", 403},
		{single, false, balancerHost, "", "Via: 1.1 balancer", 403},
		{single, false, balancerHost, "", "X-Forwarded-For: " + single, 403},
		{network, true, balancerHost, lineFor("203.0.113.7"), "Accept: */*", 200},
		{network, true, balancerHost, lineFor("198.51.100.1"), "X-Forwarded-For: 203.0.113.7", 403},
		{single, true, balancerHost, "PROXY UNKNOWN\r\n", "Accept: */*", 403},
		{single, true, balancerHost, "", "Accept: */*", 403},
	} {
		cdn.reconfigure(cdn.trustingBalancer(), withConfig(fmt.Sprint("proxy_protocol: ", c.protocol)), withSite("purge: {allow: ["+c.allow+"]}"))
		from := cdn.connectingFrom(c.from, c.line)
		if got := from.do(from.request("PURGE", "e1", "/page", nil, c.field)).StatusCode; got != c.want {
			t.Errorf("%+v: status %d", c, got)
		}
	}
}

func TestLeavingEdgeFailsItsHealthCheckWhileItServes(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 3, withTLS(), withSite("https_redirect: true"), withDNSTTL(time.Hour), withConfig("access_log: access.log"))
	cdn.origin.serve("/page", cacheForAnHour)
	plain := cdn.over("http", cdn.newTransport())
	for _, view := range []*testCDN{cdn, plain} {
		for _, host := range []string{testbed.Host, "unknown.example.com"} {
			if resp := view.getVia("e1", "/.ringcdn/health", "Host: "+host); resp.StatusCode != http.StatusOK || resp.body != "ok\n" {
				t.Errorf("over %s, for %s: %d %q", view.scheme, host, resp.StatusCode, resp.body)
			}
		}
	}
	cdn.getVia("e1", "/page")
	cdn.loggedClient("/page")
	if log, _ := os.ReadFile(filepath.Join(cdn.Dir(), "access.log")); strings.Contains(string(log), "health") || cdn.origin.allFetches() != 1 {
		t.Errorf("after %d origin fetches, the access log has %s", cdn.origin.allFetches(), log)
	}

	left := make(chan error, 2)
	go func() { left <- cdn.member("e1").Shutdown(patiently(t)) }()
	go func() { cdn.command("drain", "e2"); left <- nil }()
	for edge, want := range map[string]string{"e1": "stopping\n", "e2": "draining\n"} {
		await(t, edge+" to say "+want, func() bool {
			resp := plain.getVia(edge, "/.ringcdn/health")
			return resp.StatusCode == http.StatusServiceUnavailable && resp.body == want
		})
		if resp := cdn.getVia(edge, "/page"); resp.StatusCode != http.StatusOK {
			t.Errorf("%s then answers %d", edge, resp.StatusCode)
		}
		cdn.stop(edge) // which ends its wait for DNS
	}
	must(t, <-left)
	must(t, <-left)
}
