package dnsfront

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/ringcdn/ringcdn/internal/testkit"
	"github.com/ringcdn/ringcdn/ring"
)

func (f *fixture) listen() string {
	loopback := netip.MustParseAddr("127.0.0.1")
	return netip.AddrPortFrom(loopback, testkit.Value(f.Listen(netip.AddrPortFrom(loopback, 0)))).String()
}

func dial(t *testing.T, network, address string) *dns.Conn {
	conn := testkit.Value(dns.Dial(network, address))
	t.Cleanup(func() { _ = conn.Close() })
	if err := conn.SetDeadline(time.Now().Add(30 * time.Second)); err != nil {
		t.Fatal(err)
	}
	return conn
}

func send(conn *dns.Conn, query *dns.Msg) { testkit.Value(conn.Write(testkit.Value(query.Pack()))) }

func roundTrip(conn *dns.Conn, query *dns.Msg) *dns.Msg {
	send(conn, query)
	return testkit.Value(conn.ReadMsg())
}

func TestBurstIsAnsweredInFull(t *testing.T) {
	f := startEdges(t, testConfig(), 3)
	address := f.listen()
	for _, network := range []string{"udp", "tcp"} {
		conn := dial(t, network, address)
		const burst = 100 // more than a batch, and less than a small socket buffer
		for slot := range ring.Slot(burst) {
			send(conn, question(hashedName(slot), dns.TypeA))
			if network == "udp" && slot%10 == 0 {
				testkit.Value(conn.Write([]byte("junk")))
			}
		}
		seen := map[string]bool{}
		for range burst {
			reply := testkit.Value(conn.ReadMsg())
			name := reply.Question[0].Name
			if seen[name] || answerData(reply) != f.lookup(name, dns.TypeA) {
				t.Errorf("over %s, %s: %s", network, name, summary(reply))
			}
			seen[name] = true
		}
	}
}

func TestTCPCarriesWhatUDPCannot(t *testing.T) {
	address := startFront(t, testConfig(texts("big", 299)...), Options{}).listen()
	query := question("big.cdn.test", dns.TypeTXT)
	if reply := roundTrip(dial(t, "udp", address), query); !reply.Truncated {
		t.Errorf("over UDP: %.40s", summary(reply))
	}
	if reply := roundTrip(dial(t, "tcp", address), query); reply.Truncated || len(reply.Answer) != 299 {
		t.Errorf("over TCP: %d answers", len(reply.Answer))
	}
}

func TestOversizedQueryHarmsNoOther(t *testing.T) {
	address := startFront(t, testConfig(), Options{}).listen()
	for _, network := range []string{"udp", "tcp"} {
		conn := dial(t, network, address)
		for padding, want := range map[int]int{maxQuery - 100: dns.RcodeSuccess, maxQuery: dns.RcodeFormatError, 0: dns.RcodeSuccess} {
			query := question("cdn.test", dns.TypeSOA).SetEdns0(maxUDP, false)
			query.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_PADDING{Padding: make([]byte, padding)}}
			if reply := roundTrip(conn, query); reply.Rcode != want {
				t.Errorf("over %s with %d bytes of padding: %s", network, padding, summary(reply))
			}
		}
	}
}

func TestReplyComesFromTheAddressThatWasAsked(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux picks the source, and has more loopback addresses")
	}
	port := testkit.Value(startFront(t, testConfig(), Options{}).Listen(netip.AddrPort{}))
	for _, addr := range addrs("127.0.0.1", "127.21.0.2", "127.21.0.3") {
		// A connected socket takes datagrams only from its peer.
		conn := dial(t, "udp", netip.AddrPortFrom(addr, port).String())
		if got := answerData(roundTrip(conn, question("ns1.cdn.test", dns.TypeA))); got != "192.0.2.1" {
			t.Errorf("at %v: %q", addr, got)
		}
	}
}

func TestIdleAndSlowClientsCannotStarveOthers(t *testing.T) {
	f := startFront(t, testConfig(), Options{})
	address := f.listen()
	var first *dns.Conn
	for i := range maxStreams + 50 {
		conn := dial(t, "tcp", address)
		if i%2 == 1 {
			testkit.Value(conn.Conn.Write([]byte{0})) // half of a length
		}
		if i == 0 {
			first = conn
		}
	}
	if got := answerData(roundTrip(dial(t, "tcp", address), question("ns1.cdn.test", dns.TypeA))); got != "192.0.2.1" {
		t.Errorf("answer = %q", got)
	}
	if _, err := first.ReadMsg(); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("the oldest idle connection was not closed: %v", err)
	}
	f.streams.mu.Lock()
	defer f.streams.mu.Unlock()
	if open := len(f.streams.open); open > maxStreams {
		t.Errorf("%d connections are open", open)
	}
}

func TestGreediestSourceLosesItsConnectionsFirst(t *testing.T) {
	var s streams
	modest, _ := net.Pipe()
	s.admit(modest, netip.MustParseAddr("192.0.2.1"))
	for range maxStreams + 10 {
		conn, _ := net.Pipe()
		s.admit(conn, netip.MustParseAddr("192.0.2.2"))
	}
	if s.open[modest] == nil || len(s.open) != maxStreams {
		t.Errorf("%d open, the other source's among them: %v", len(s.open), s.open[modest] != nil)
	}
}

func TestPortIsHeldUntilClose(t *testing.T) {
	first, second := startFront(t, testConfig(), Options{}), startFront(t, testConfig(), Options{})
	address := netip.MustParseAddrPort(first.listen())
	if _, err := second.Listen(address); !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("second Listen: %v", err)
	}
	first.Close()
	if _, err := second.Listen(address); err != nil {
		t.Errorf("after Close: %v", err)
	}
	if _, err := first.Listen(netip.AddrPortFrom(address.Addr(), 0)); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Listen on a closed front end: %v", err)
	}
}
