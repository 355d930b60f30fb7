package origin

import (
	"net/netip"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ringcdn/ringcdn/internal/testkit"
)

func TestConnectionsToDifferentAddressesShareLocalPorts(t *testing.T) {
	const origins = 3
	listeners := loopbacks(t, origins)
	s := &server{port: addrOf(listeners[0]).Port()}
	// A port that a connection has now is in the kernel's range, and may be shared.
	first := s.dialAddress(t.Context(), addrOf(listeners[0]).Addr())
	testkit.Must(t, first.err)
	defer func() { _ = first.tcp.Close() }()
	only := int(netip.MustParseAddrPort(first.tcp.LocalAddr().String()).Port())

	var unsupported error
	s.dialer.Control = func(_, _ string, raw syscall.RawConn) error {
		return raw.Control(func(fd uintptr) {
			unsupported = unix.SetsockoptInt(int(fd), unix.IPPROTO_IP, unix.IP_LOCAL_PORT_RANGE, only<<16|only)
		})
	}
	for _, l := range listeners[1:] {
		a := s.dialAddress(t.Context(), addrOf(l).Addr())
		testkit.Must(t, a.err)
		defer func() { _ = a.tcp.Close() }()
	}
	if unsupported != nil {
		t.Skip("a socket's own range of ports needs Linux 6.3:", unsupported)
	}
}
