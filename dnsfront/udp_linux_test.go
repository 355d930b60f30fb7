package dnsfront

import (
	"net"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/ringcdn/ringcdn/internal/testkit"
)

func TestNoQueryIsLostBetweenWaysOfWaking(t *testing.T) {
	f := startFront(t, testConfig(), Options{})
	conn := testkit.Value(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))
	client := dial(t, "udp", conn.LocalAddr().String())
	s := testkit.Value(newUDPSocket(f.Front, conn))
	defer s.close()

	s.windowStart = time.Now().Add(-rateWindow)
	s.pace(1000 * busyRate)
	if !s.busy {
		t.Fatal("a flood did not start polling")
	}
	quiet := make(chan bool, 1)
	s.step = func(fd uintptr) bool {
		done := s.drain(fd)
		if !s.busy && len(quiet) == 0 {
			quiet <- true
		}
		return done
	}
	go serveUntilClosed(s)
	for left := 3; left > 0; left -= len(quiet) {
		if got := answerData(roundTrip(client, question("ns1.cdn.test", dns.TypeA))); got != "192.0.2.1" {
			t.Fatalf("answer = %q", got)
		}
		time.Sleep(time.Millisecond) // well under busyRate
	}
}

func serveUntilClosed(s *udpSocket) {
	for s.serve() == nil {
		continue
	}
}

// A host without IPv6 has another kind of socket on all its addresses.
func TestIPv4OnlySocketRepliesFromTheAddressThatWasAsked(t *testing.T) {
	conn := testkit.Value(net.ListenUDP("udp4", &net.UDPAddr{}))
	second := net.UDPAddr{IP: net.IPv4(127, 21, 0, 2), Port: conn.LocalAddr().(*net.UDPAddr).Port}
	s := testkit.Value(newUDPSocket(startFront(t, testConfig(), Options{}).Front, conn))
	defer s.close()
	go serveUntilClosed(s)
	if got := answerData(roundTrip(dial(t, "udp", second.String()), question("ns1.cdn.test", dns.TypeA))); got != "192.0.2.1" {
		t.Errorf("answer = %q", got)
	}
}
