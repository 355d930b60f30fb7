package testbed_test

import (
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/ringcdn/ringcdn/testbed"
)

// wantOneLine checks that a command failed with one line that has all the parts.
func wantOneLine(t *testing.T, result outcome, parts ...string) {
	t.Helper()
	ok := result.code == 1 && strings.Count(result.stderr, "\n") == 1 && strings.HasPrefix(result.stderr, "ringcdn: ")
	for _, part := range parts {
		ok = ok && strings.Contains(result.stderr, part)
	}
	if !ok {
		t.Errorf("want exit code 1 and one line with %q, got %v", parts, result)
	}
}

// copyOfConfig puts the CDN's config, edited, and a secret in a new folder.
func (c *testCDN) copyOfConfig(edit *strings.Replacer, secret string) string {
	dir := c.t.TempDir()
	text, err := os.ReadFile(c.ConfigPath())
	must(c.t, err)
	must(c.t, os.WriteFile(filepath.Join(dir, "ringcdn.yaml"), []byte(edit.Replace(string(text))), 0o600))
	must(c.t, os.WriteFile(filepath.Join(dir, "ringcdn.secret"), []byte(secret), 0o600))
	return filepath.Join(dir, "ringcdn.yaml")
}

func TestEachMistakeGetsOneLineThatNamesItsCause(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1)
	otherSecret := strings.Repeat("not the cluster's ", 3)
	runMember := func(t *testing.T, role, config string, addr netip.Addr) outcome {
		return runCommand(t, "", role, "-c", config, "--name", "newcomer", "--addr", addr.String(), "--data", t.TempDir())
	}

	t.Run("bad config", func(t *testing.T) {
		config := cdn.in(t).copyOfConfig(strings.NewReplacer("origin:", "orgin:"), otherSecret)
		wantOneLine(t, runMember(t, "edge", config, cdn.Network().Host(220)), "ringcdn.yaml:", `"orgin"`, `did you mean "origin"`)
	})

	t.Run("port in use", func(t *testing.T) {
		ports := cdn.Ports()
		for i, port := range []uint16{ports.HTTP, ports.DNS, ports.Gossip, ports.Peer, ports.Admin} {
			addr := netip.AddrPortFrom(cdn.Network().Host(230+i), port)
			squatter, err := net.Listen("tcp", addr.String())
			must(t, err)
			role := "edge"
			if port == ports.DNS {
				role = "dns"
			}
			wantOneLine(t, runMember(t, role, cdn.ConfigPath(), addr.Addr()), addr.String(), "in use")
			must(t, squatter.Close())
		}
	})

	t.Run("port in use by another testbed", func(t *testing.T) {
		result := runCommand(t, "", "testbed", "--network", cdn.Network().Host(0).String(), "--port-offset", fmt.Sprint(portOffset))
		wantOneLine(t, result, "in use", "--port-offset")
	})

	t.Run("wrong secret in a command", func(t *testing.T) {
		config := cdn.in(t).copyOfConfig(strings.NewReplacer(), otherSecret)
		wantOneLine(t, runCommand(t, "", "status", "-c", config), "secret")
	})

	t.Run("wrong secret in a member", func(t *testing.T) {
		stranger := cdn.NewMember(testbed.Spec{
			Name: "stranger", Addr: cdn.Network().Host(221), Edge: true, Data: t.TempDir(),
			Config: cdn.in(t).copyOfConfig(strings.NewReplacer(), otherSecret),
		})
		err := stranger.Start(patiently(t))
		await(t, "the stranger to blame its secret", func() bool { return strings.Contains(fmt.Sprint(err, stranger.Log()), "secret") })
		must(t, stranger.Kill())
		if row := cdn.in(t).statusOf("stranger"); row.Name != "" {
			t.Errorf("the stranger joined: %+v", row)
		}
	})

	t.Run("unreachable origin", func(t *testing.T) {
		cdn.origin.stop()
		for _, target := range []string{"/a", "/b", "/c"} {
			if got := cdn.in(t).getVia("e1", target).StatusCode; got != http.StatusBadGateway {
				t.Errorf("status = %d, want 502", got)
			}
		}
		var lines []string
		for line := range strings.Lines(cdn.member("e1").Log()) {
			if strings.Contains(line, cdn.origin.addr) {
				lines = append(lines, line)
			}
		}
		if len(lines) != 1 || !strings.Contains(lines[0], "connection refused") {
			t.Errorf("lines about the origin = %q, want one with the cause", lines)
		}
	})
}

func TestMalformedHTTPGetsAnErrorAndHarmsNoOtherRequest(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1)
	cdn.get("/a")
	const host = "Host: " + testbed.Host + "\r\n"
	for request, want := range map[string]string{
		"\x16\x03\x01 not HTTP\r\n\r\n":                                                  "400",
		"GET /a\r\n\r\n":                                                                 "400",
		"GET /a b HTTP/1.1\r\n" + host + "\r\n":                                          "400",
		"GET /a HTTP/9.9\r\n" + host + "\r\n":                                            "505",
		"GET /a HTTP/1.1\r\n\r\n":                                                        "400",
		"GET /a HTTP/1.1\r\n" + host + host + "\r\n":                                     "400",
		"GET /a HTTP/1.1\r\n" + host + "No colon\r\n\r\n":                                "400",
		"GET /a HTTP/1.1\r\n" + host + "X: a\x00b\r\n\r\n":                               "400",
		"POST /a HTTP/1.1\r\n" + host + "Content-Length: -1\r\n\r\n":                     "400",
		"POST /a HTTP/1.1\r\n" + host + "Content-Length: 1\r\nContent-Length: 2\r\n\r\n": "400",
		"POST /a HTTP/1.1\r\n" + host + "Transfer-Encoding: zip\r\n\r\n":                 "501",
	} {
		if got := rawExchange(t, cdn.member("e1").HTTPAddr().String(), request); !strings.HasPrefix(got, "HTTP/1.1 "+want) {
			t.Errorf("%q gets %q, want %s", request, got, want)
		}
		if resp := cdn.get("/a"); resp.cacheStatus() != "e1; hit" || resp.body != bodyOf("/a") {
			t.Errorf("after %q, a good request gets %q, %q", request, resp.cacheStatus(), resp.body)
		}
	}
	if got := cdn.origin.allFetches(); got != 1 {
		t.Errorf("origin fetches = %d, want 1", got)
	}
}

func TestMalformedDNSGetsFormErrAndHarmsNoOtherQuery(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1)
	const header = "\x12\x34\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00"
	for _, network := range []string{"udp", "tcp"} {
		for fault, packet := range map[string]string{
			"no question":                  header,
			"a cut name":                   header + "\x04demo\x03cd",
			"a name that points at itself": header + "\xc0\x0c\x00\x01\x00\x01",
		} {
			conn, err := dns.Dial(network, cdn.member("ns1").DNSAddr().String())
			must(t, err)
			must(t, conn.SetDeadline(time.Now().Add(patience)))
			_, err = conn.Write([]byte(packet))
			must(t, err)
			if reply, err := conn.ReadMsg(); err != nil || reply.Id != 0x1234 || reply.Rcode != dns.RcodeFormatError {
				t.Errorf("%s over %s: %v, %v; want FORMERR", fault, network, reply, err)
			}
			must(t, conn.Close())
			if got := cdn.lookup(testbed.Host).Name; got != "e1" {
				t.Errorf("after %s, DNS names %s", fault, got)
			}
		}
	}
}

func TestMemberLogsWhatCannotBeMeantAndServes(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1, withSite(`rules: [{ttl: 1h}, {path: /api/*, bypass: true}]`))
	const hidden, braces = "rule 2 is hidden by rule 1", "only those very braces"
	if got := cdn.command("check"); got.code != 0 || !strings.Contains(got.stderr, hidden) {
		t.Errorf("check: %v", got)
	}
	wantMatch(t, "the log after a start", cdn.member("e1").Log(), "WARN.*"+hidden)

	cdn.reconfigure(withSite(`rules: [{path: "*.{js,css}", ttl: 1h}]`))
	await(t, "the reload's warning", func() bool { return strings.Contains(cdn.member("e1").Log(), braces) })
	if got := cdn.get("/a.js").body; got != bodyOf("/a.js") {
		t.Errorf("body = %q", got)
	}
}
