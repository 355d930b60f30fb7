package origin

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/internal/testkit"
)

// loopbacks listens on one port of 127.0.0.1, 127.0.0.2 and so on.
func loopbacks(t *testing.T, n int) (listeners []*net.TCPListener) {
	for range 20 {
		for port := uint16(0); len(listeners) < n; {
			addr := netip.AddrFrom4([4]byte{127, 0, 0, byte(len(listeners) + 1)})
			l, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr, port)))
			if err != nil {
				break
			}
			t.Cleanup(func() { _ = l.Close() })
			listeners, port = append(listeners, l), addrOf(l).Port()
		}
		if len(listeners) == n {
			return listeners
		}
		listeners = nil
	}
	t.Fatal("no port is free on all the addresses")
	return nil
}

func addrOf(l *net.TCPListener) netip.AddrPort { return l.Addr().(*net.TCPAddr).AddrPort() }

// dropPackets fills l's accept queue, so that the kernel ignores further attempts.
func dropPackets(t *testing.T, l *net.TCPListener) {
	testkit.Must(t, testkit.Value(l.SyscallConn()).Control(func(fd uintptr) { testkit.Must(t, syscall.Listen(int(fd), 0)) }))
	// Linux still queues one connection, so only a later timeout shows that the queue is full.
	first := testkit.Value(net.Dial("tcp", l.Addr().String()))
	t.Cleanup(func() { _ = first.Close() })
	for range 10 {
		conn, err := net.DialTimeout("tcp", l.Addr().String(), 50*time.Millisecond)
		if err != nil {
			return
		}
		t.Cleanup(func() { _ = conn.Close() })
	}
	t.Skip("this kernel does not bound the accept queue")
}

// answerWithAddress serves l's own address as the body.
func answerWithAddress(t *testing.T, l *net.TCPListener) {
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { send(w, l.Addr().String()) })}
	go func() { _ = server.Serve(l) }()
	t.Cleanup(func() { _ = server.Close() })
}

// fakeName is a name whose addresses the test decides.
type fakeName struct {
	lookups atomic.Int32
	mu      sync.Mutex
	addrs   []netip.Addr
	err     error
}

func (n *fakeName) set(err error, listeners ...*net.TCPListener) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.addrs, n.err = nil, err
	for _, l := range listeners {
		n.addrs = append(n.addrs, addrOf(l).Addr())
	}
}

func (n *fakeName) lookUp(context.Context, string, string) ([]netip.Addr, error) {
	n.lookups.Add(1)
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.addrs, n.err
}

func namedClient(t *testing.T, config Config, scheme string, listeners ...*net.TCPListener) (*Client, *fakeName) {
	pool, name := poolOf(1000), new(fakeName)
	name.set(nil, listeners...)
	pool.originNames.lookUp = name.lookUp
	c := clientOf(pool, config, fmt.Sprint(scheme, "://origin.test:", addrOf(listeners[0]).Port()))
	t.Cleanup(c.Close)
	return connectingPatiently(c), name
}

// age makes all that c knows of its server's addresses older by d.
func age(c *Client, d time.Duration) {
	a, g := c.servers[0].addresses, c.servers[0].gate
	testkit.Eventually(func() bool {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.pending != nil {
			return false
		}
		a.checkedAt, a.listedAt = a.checkedAt.Add(-d), a.listedAt.Add(-d)
		return true
	})
	g.update(func() {
		for _, conn := range g.idle {
			conn.listedAt = conn.listedAt.Add(-d)
		}
	})
}

func TestAddressesAreRacedAndTheWinnerGoesFirst(t *testing.T) {
	l := loopbacks(t, 3)
	dropPackets(t, l[0])
	dropPackets(t, l[1])
	answerWithAddress(t, l[2])
	c, _ := namedClient(t, Config{}, "http", l...)
	if _, body := mustFetch(t, c, request("GET", "/")); body != l[2].Addr().String() {
		t.Errorf("answered by %s", body)
	}
	awaitCounts(t, c, counts{idle: 1, files: 1})
	if order := testkit.Value(c.servers[0].addresses.get(t.Context())); order[0] != addrOf(l[2]).Addr() {
		t.Errorf("the next order is %v", order)
	}
}

func TestAddressThatFailsItsHandshakeGoesLast(t *testing.T) {
	l := loopbacks(t, 2)
	answerWithAddress(t, l[0])
	answerWithAddress(t, l[1])
	c, _ := namedClient(t, Config{}, "https", l...)
	_, _, err := fetch(t, c, request("GET", "/"))
	if order := testkit.Value(c.servers[0].addresses.get(t.Context())); !errors.Is(err, ErrUnreachable) || order[0] != addrOf(l[1]).Addr() {
		t.Errorf("after %v, the order is %v", err, order)
	}
}

func TestQueueFailsWithAServerThatDropsPackets(t *testing.T) {
	l := loopbacks(t, 1)
	dropPackets(t, l[0])
	c, _ := namedClient(t, Config{Connections: 1}, "http", l...)
	c.servers[0].connectTimeout = 300 * time.Millisecond
	failures := make(chan error, 300) // one after another, they would outlast the timeout
	for range cap(failures) {
		go func() { _, _, err := fetch(t, c, request("GET", "/")); failures <- err }()
	}
	for range cap(failures) {
		if err := <-failures; !errors.Is(err, ErrUnreachable) || !errors.Is(err, ErrTimeout) {
			t.Fatalf("error = %v", err)
		}
	}
	awaitCounts(t, c, counts{})
}

func TestChangeOfAddressIsFollowedWithoutADial(t *testing.T) {
	l := loopbacks(t, 2)
	answerWithAddress(t, l[0])
	answerWithAddress(t, l[1])
	c, name := namedClient(t, Config{}, "http", l[0])
	afterAMinute := func() (body string, err error) {
		for range time.Minute / lookupInterval {
			age(c, lookupInterval)
			_, body, err = fetch(t, c, request("GET", "/"))
		}
		return body, err
	}
	mustFetch(t, c, request("GET", "/"))
	name.set(nil, l[1])
	if body, err := afterAMinute(); body != l[1].Addr().String() {
		t.Errorf("after the name moved: answered by %q, %v", body, err)
	}
	name.set(&net.DNSError{Err: "server misbehaving", IsTemporary: true})
	if _, err := afterAMinute(); err != nil {
		t.Errorf("while DNS is down: %v", err)
	}
	name.set(&net.DNSError{Err: "no such host", IsNotFound: true})
	if _, err := afterAMinute(); !errors.Is(err, ErrUnreachable) {
		t.Errorf("after the name was removed: %v", err)
	}
}

func TestRequestsShareALookup(t *testing.T) {
	l := loopbacks(t, 1)
	answerWithAddress(t, l[0])
	c, name := namedClient(t, Config{}, "http", l...)
	name.mu.Lock()
	var running sync.WaitGroup
	for range 50 {
		running.Go(func() { _, _, _ = fetch(t, c, request("GET", "/")) })
	}
	awaitCounts(t, c, counts{turns: 50, files: 50})
	name.mu.Unlock()
	running.Wait()
	if name.lookups.Load() != 1 {
		t.Errorf("%d lookups", name.lookups.Load())
	}
}

func TestFamiliesTakeTurns(t *testing.T) {
	parse := func(texts ...string) (addrs []netip.Addr) {
		for _, text := range texts {
			addrs = append(addrs, netip.MustParseAddr(text))
		}
		return addrs
	}
	got := alternateFamilies(parse("2001:db8::1", "2001:db8::2", "2001:db8::3", "::ffff:192.0.2.1"))
	if want := parse("2001:db8::1", "192.0.2.1", "2001:db8::2", "2001:db8::3"); !slices.Equal(got, want) {
		t.Errorf("order = %v, want %v", got, want)
	}
}
