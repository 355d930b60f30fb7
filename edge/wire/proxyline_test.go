package wire

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

func textLine(client string) string {
	if strings.Contains(client, ":") {
		return "PROXY TCP6 " + client + " ::1 40000 443\r\n"
	}
	return "PROXY TCP4 " + client + " 127.0.0.1 40000 443\r\n"
}

func binaryLine(command, family byte, payload string) string {
	return string(binary.BigEndian.AppendUint16(append([]byte(binarySignature), command, family), uint16(len(payload)))) + payload
}

// binaryAddrs are the addresses and ports of a client that connected to itself.
func binaryAddrs(client string) string {
	return strings.Repeat(string(netip.MustParseAddr(client).AsSlice()), 2) + "\x9c\x40\x01\xbb"
}

// goodLines maps lines to the client that they name.
func goodLines() map[string]string {
	const widest, none = "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff", "invalid IP"
	return map[string]string{
		textLine("203.0.113.7"): "203.0.113.7", textLine("2001:DB8::7"): "2001:db8::7", textLine("::ffff:203.0.113.7"): "203.0.113.7",
		"PROXY TCP6 " + widest + " " + widest + " 65535 0\r\n":        widest,
		"PROXY UNKNOWN " + widest + " " + widest + " 65535 65535\r\n": none,
		"PROXY UNKNOWN\r\n": none,

		binaryLine(0x21, 0x11, binaryAddrs("203.0.113.7")):                                            "203.0.113.7",
		binaryLine(0x21, 0x21, binaryAddrs("2001:db8::7")):                                            "2001:db8::7",
		binaryLine(0x21, 0x21, binaryAddrs("::ffff:203.0.113.7")):                                     "203.0.113.7",
		binaryLine(0x21, 0x11, binaryAddrs("203.0.113.7")+"\x04\xea\x60"+strings.Repeat("x", 0xea60)): "203.0.113.7",
		binaryLine(0x20, 0x00, ""):                                                                    none,
		binaryLine(0x20, 0x11, binaryAddrs("203.0.113.7")):                                            none,
		binaryLine(0x21, 0x00, ""):                                                                    none,
		binaryLine(0x21, 0x31, strings.Repeat("/", 216)):                                              none,

		"": none,
	}
}

func badLines() []string {
	return []string{
		"PROXY \r\n", "PROXY TCP4\r\n", "PROXY UNKNOWN\n", "PROXY TCP4 1.2.3.4 1.2.3.4 1 2\n", "PROXY TCP4 1.2.3.4 1.2.3.4 1\r\n",
		"PROXY TCP4 1.2.3.4 1.2.3.4 1 65536\r\n", "PROXY TCP4 1.2.3.4 1.2.3.4 -1 2\r\n", "PROXY TCP4 1.2.3.4 1.2.3.4 1 2 3\r\n",
		"PROXY TCP4  1.2.3.4 1.2.3.4 1 2\r\n", "PROXY TCP4 01.2.3.4 1.2.3.4 1 2\r\n", "PROXY TCP4 ::1 ::1 1 2\r\n", "PROXY TCP6 1.2.3.4 ::1 1 2\r\n",
		"PROXY TCP6 fe80::1%eth0 ::1 1 2\r\n", "PROXY UDP4 1.2.3.4 1.2.3.4 1 2\r\n", "PROXY TCP4 1.2.3.4 a.test 1 2\r\n",
		"PROXY UNKNOWN " + strings.Repeat("x", maxTextLine) + "\r\n",
		binaryLine(0x11, 0x11, binaryAddrs("1.2.3.4")), binaryLine(0x22, 0x11, binaryAddrs("1.2.3.4")),
		binaryLine(0x21, 0x41, binaryAddrs("1.2.3.4")), binaryLine(0x21, 0x13, binaryAddrs("1.2.3.4")),
		binaryLine(0x21, 0x21, binaryAddrs("1.2.3.4")), binaryLine(0x21, 0x11, "short"),
	}
}

// afterLine returns the client that a line names, and all that follows it.
func afterLine(in io.Reader) (netip.Addr, string, error) {
	client, rest, err := readProxyLine(in)
	if err != nil {
		return netip.Addr{}, "", err
	}
	more, err := io.ReadAll(in)
	return client, string(rest) + string(more), err
}

func TestProxyLineIsReadExactly(t *testing.T) {
	for line, want := range goodLines() {
		for _, next := range []string{get("/"), "PROPFIND / HTTP/1.1\r\n", "\r\n" + get("/"), "\x16\x03\x01"} {
			client, rest, err := afterLine(strings.NewReader(line + next))
			if err != nil || client.String() != want || rest != next {
				t.Errorf("%.80q names %v and leaves %q (%v), want %s and %q", line, client, rest, err, want, next)
			}
		}
	}
	for _, line := range badLines() {
		if client, _, err := afterLine(strings.NewReader(line + get("/"))); !errors.Is(err, errProxyLine) {
			t.Errorf("%q names %v (%v), want it refused", line, client, err)
		}
	}
}

func FuzzProxyLine(f *testing.F) {
	for line := range goodLines() {
		f.Add(line[:min(len(line), 300)] + get("/"))
	}
	for _, line := range badLines() {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, in string) {
		client, rest, err := afterLine(strings.NewReader(in))
		slowClient, slowRest, slowErr := afterLine(iotest.OneByteReader(strings.NewReader(in)))
		if client != slowClient || rest != slowRest || (err == nil) != (slowErr == nil) {
			t.Fatalf("whole: %v, %q, %v; in pieces: %v, %q, %v", client, rest, err, slowClient, slowRest, slowErr)
		}
		signed := strings.HasPrefix(in, textSignature) || strings.HasPrefix(in, binarySignature)
		if err == nil && (!strings.HasSuffix(in, rest) || signed == (rest == in) || client.IsValid() && !signed) {
			t.Fatalf("names %v and leaves %q", client, rest)
		}
		if client.Is4In6() || client.Zone() != "" {
			t.Fatalf("names %v, which no network would match", client)
		}
	})
}

func networks(list ...string) (parsed []netip.Prefix) {
	for _, text := range list {
		parsed = append(parsed, netip.MustParsePrefix(text))
	}
	return parsed
}

// whoAsked answers with what the server has settled.
func whoAsked(_ context.Context, req *message.Request, resp *message.Response) {
	reply(resp, fmt.Sprint(req.Scheme, " ", req.Client, " ", [...]string{"direct", "proxy", "relayed"}[req.Standing]))
}

// startBalanced starts a server that takes PROXY lines from this host.
func startBalanced(t *testing.T, limits Limits, h serveFunc) *rig {
	r := start(t, limits, h)
	r.SetProxies(Proxies{OfferHTTP3: true, Trusted: networks("127.0.0.1/32", "10.0.0.0/8"), Protocol: true})
	return r
}

// sendingFirst has each of the client's TCP connections begin with text.
func (c *client) sendingFirst(text string) *client {
	c.transport.(*http.Transport).DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return &prefixed{conn, text}, err
	}
	return c
}

// prefixed sends its prefix in one write with the first bytes.
type prefixed struct {
	net.Conn
	prefix string
}

func (c *prefixed) Write(p []byte) (int, error) {
	_, err := io.WriteString(c.Conn, c.prefix+string(p))
	c.prefix = ""
	return len(p), err
}

func eachTCPRoute(t *testing.T, test func(t *testing.T, via route)) {
	eachRoute(t, func(t *testing.T, via route) {
		if via.proto != "HTTP/3.0" {
			test(t, via)
		}
	})
}

func (via route) scheme() string {
	if via.secure {
		return "https"
	}
	return "http"
}

func TestProxyLineNamesTheClientOfEveryRequest(t *testing.T) {
	eachTCPRoute(t, func(t *testing.T, via route) {
		r := startBalanced(t, Limits{}, whoAsked)
		for line, want := range map[string]string{
			textLine("203.0.113.7"):                            via.scheme() + " 203.0.113.7 direct",
			binaryLine(0x21, 0x21, binaryAddrs("2001:db8::7")): via.scheme() + " 2001:db8::7 direct",
			textLine("10.0.0.9"):                               "https 198.51.100.1 relayed", // another proxy stands before the balancer

			// The header could be a client's own, passed on unread.
			"":                         via.scheme() + " 127.0.0.1 relayed",
			"PROXY UNKNOWN\r\n":        via.scheme() + " 127.0.0.1 relayed",
			binaryLine(0x20, 0x00, ""): via.scheme() + " 127.0.0.1 relayed",
		} {
			c := r.client(via).sendingFirst(line)
			for _, target := range []string{"/hit", "/miss", "/hit"} {
				req := c.request(t.Context(), "GET", target, nil)
				req.Header.Set("X-Forwarded-For", "198.51.100.1")
				req.Header.Set("X-Forwarded-Proto", "https")
				resp := c.open(req)
				wantBody(t, resp, []byte(want))
				if offer := resp.Header.Get("Alt-Svc"); offer != "" {
					t.Errorf("after %q, Alt-Svc = %q", line, offer)
				}
			}
		}
	})
}

func TestOnlyATrustedProxysFirstLineIsBelieved(t *testing.T) {
	t.Parallel()
	line := textLine("203.0.113.7")
	for name, c := range map[string]struct {
		proxies Proxies
		sent    string
	}{
		"no proxies":    {Proxies{}, line},
		"no protocol":   {Proxies{Trusted: networks("127.0.0.1/32")}, line},
		"a stranger":    {Proxies{Trusted: networks("10.0.0.0/8"), Protocol: true}, line},
		"in binary":     {Proxies{Trusted: networks("10.0.0.0/8"), Protocol: true}, binaryLine(0x21, 0x11, binaryAddrs("203.0.113.7"))},
		"a second line": {Proxies{Trusted: networks("127.0.0.1/32"), Protocol: true}, textLine("127.0.0.1") + line},
		"a bad line":    {Proxies{Trusted: networks("127.0.0.1/32"), Protocol: true}, "PROXY TCP4 203.0.113.7\r\n"},
	} {
		r := start(t, Limits{}, whoAsked)
		r.SetProxies(c.proxies)
		conn := r.dial(false)
		conn.send(c.sent + get("/hit"))
		if got := conn.wantClosed(); got != "" && !strings.HasPrefix(got, "HTTP/1.1 400") {
			t.Errorf("%s: answered %q", name, got)
		}
	}
}

func TestProxyLineMayComeInPiecesAndHoldsNobodyUp(t *testing.T) {
	t.Parallel()
	r := startBalanced(t, Limits{}, whoAsked)
	for _, line := range []string{textLine("203.0.113.7"), binaryLine(0x21, 0x11, binaryAddrs("203.0.113.7")+"\x04\x00\x01x")} {
		slow, quick := r.dial(false), r.dial(false)
		quick.send(textLine("203.0.113.8"))
		for i := range len(line) {
			slow.send(line[i : i+1])
			quick.send(get("/hit"))
			quick.want("http 203.0.113.8 direct")
		}
		slow.send(get("/hit") + get("/miss"))
		slow.want("http 203.0.113.7 direct")
		slow.want("http 203.0.113.7 direct")
	}
}

func TestUnfinishedProxyLineTimesOut(t *testing.T) {
	t.Parallel()
	r := startBalanced(t, Limits{Header: 100 * time.Millisecond}, whoAsked)
	for _, begun := range []string{"", "PRO", "PROXY TCP4 1", binaryLine(0x21, 0x11, strings.Repeat("x", 500))[:300]} {
		c := r.dial(false)
		c.send(begun)
		if got := c.wantClosed(); got != "" {
			t.Errorf("%q got %q", begun, got)
		}
	}
}

func TestFilesAreSentAfterAProxyLine(t *testing.T) {
	eachTCPRoute(t, func(t *testing.T, via route) {
		data, path := pattern(2<<20), filepath.Join(t.TempDir(), "body")
		testkit.Must(t, os.WriteFile(path, data, 0o600))
		file := testkit.Value(os.Open(path))
		t.Cleanup(func() { _ = file.Close() }) // after the server
		r := startBalanced(t, Limits{}, func(_ context.Context, _ *message.Request, resp *message.Response) {
			resp.Status, resp.Length, resp.Body = 200, int64(len(data)), chunks(io.EOF, message.Chunk{File: file, Size: len(data)})
		})
		wantBody(t, r.client(via).sendingFirst(textLine("203.0.113.7")).get("/hit"), data)
	})
}

func TestHitBehindAProxyAllocatesNothing(t *testing.T) {
	if underRaceDetector() {
		t.Skip("the race detector makes sync.Pool forget")
	}
	data := []byte("hit")
	c := startBalanced(t, Limits{}, func(_ context.Context, _ *message.Request, resp *message.Response) {
		resp.Status, resp.Length, resp.Data = 200, 3, data
	}).dial(false)
	c.send(textLine("10.0.0.9"))
	buf := make([]byte, 4096)
	for _, client := range []string{"203.0.113.7", "[2001:db8::7]:443", "::ffff:203.0.113.7", "fe80::1%eth0", "unknown", "unix:", "a.test"} {
		request := []byte(get("/hit", "X-Forwarded-For: junk, "+client, "x-forwarded-for: 10.0.0.8:80", "X-Forwarded-Proto: HTTPS"))
		allocs := testkit.Allocations(t, 100, func() {
			_, err := c.Write(request)
			testkit.Must(t, err)
			if n, err := c.Read(buf); err != nil || !bytes.HasSuffix(buf[:n], data) {
				t.Fatalf("one read gave %q, %v", buf[:n], err)
			}
		})
		if allocs != 0 {
			t.Errorf("a hit for %s makes %v allocations, want 0", client, allocs)
		}
	}
}

func TestClientsOfABalancerShareConnectionsFairly(t *testing.T) {
	t.Parallel()
	r := startBalanced(t, Limits{Connections: 4, Header: time.Hour, Idle: time.Hour}, holdOpen)
	connect := func(client, target string) *rawConn {
		c := r.dial(false)
		c.send(textLine(client) + get(target))
		c.response()
		return c
	}
	// An idle connection would be the first to go, if all counted as the balancer's.
	modest := r.dial(false)
	modest.send(textLine("203.0.113.7") + get("/hit"))
	modest.want("GET /hit")
	for range 10 {
		connect("203.0.113.66", "/hold")
	}
	connect("203.0.113.8", "/hit")
	modest.send(get("/hit"))
	modest.want("GET /hit")
}

func TestBalancerIsNotTheAddressThatHoldsMost(t *testing.T) {
	r := newRoster(5)
	balancer, greedy := netip.MustParseAddr("10.0.0.2"), netip.MustParseAddr("203.0.113.66")
	r.isProxy = func(addr netip.Addr) bool { return addr == balancer }
	join := func(client netip.Addr) (loser occupant, ok bool) {
		g := &guest{network: netip.PrefixFrom(client, client.BitLen()), doing: working}
		g.seat.occupant = g
		return r.join(&g.seat, client)
	}
	for _, client := range []netip.Addr{balancer, balancer, balancer, greedy, greedy} {
		join(client)
	}
	if loser, ok := join(balancer); !ok || loser.(*guest).network.Addr() != greedy {
		t.Errorf("for the balancer's fourth connection, %+v is closed (%v)", loser, ok)
	}
}

func TestMissingProxyLineIsLoggedOnceButNotForProbes(t *testing.T) {
	t.Parallel()
	var log testkit.Buffer
	r := startWith(t, Options{Handler: serveFunc(whoAsked), Log: log.Logger(), Health: func() error { return nil }})
	r.SetProxies(Proxies{Trusted: networks("127.0.0.1/32"), Protocol: true})
	secure := tls.Client(testkit.Value(net.Dial("tcp", r.secure.String())), r.trust)
	defer func() { _ = secure.Close() }()
	testkit.Must(t, secure.Handshake())

	c := r.dial(false)
	for _, step := range []struct {
		request string
		lines   int
	}{{get(HealthPath), 0}, {"GET / HTTP/1.1\r\nHost: probe.ringcdn.invalid\r\n\r\n", 0}, {get("/"), 1}, {get("/"), 1}} {
		c.send(step.request)
		testkit.Value(io.ReadAll(c.response().Body))
		if got := strings.Count(log.String(), "no PROXY line"); got != step.lines {
			t.Errorf("after %q the log has %d warnings, want %d", step.request, got, step.lines)
		}
	}
}
