package testbed

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"syscall"
)

// Where members live in a [Network], and so how many there can be.
const (
	firstFrontEnd = 2
	firstEdge     = 11

	MaxFrontEnds = firstEdge - firstFrontEnd
	MaxEdges     = 200 // which leaves the hosts from 211 up to the caller
	MaxRegions   = 16
)

// Network is the loopback range 127.A.B.0/24.
type Network struct{ A, B byte }

// ParseNetwork reads a network's first address, such as 127.0.1.0.
func ParseNetwork(text string) (Network, error) {
	addr, err := netip.ParseAddr(text)
	if err != nil || !addr.Is4() || !addr.IsLoopback() || addr.As4()[3] != 0 {
		return Network{}, fmt.Errorf("%q is not of the form 127.A.B.0", text)
	}
	return Network{addr.As4()[1], addr.As4()[2]}, nil
}

// Host returns the address that ends in i.
func (n Network) Host(i int) netip.Addr {
	return netip.AddrFrom4([4]byte{127, n.A, n.B, byte(i)})
}

// check tells users of systems where only 127.0.0.1 is loopback what to do.
func (n Network) check() error {
	listener, err := net.Listen("tcp", netip.AddrPortFrom(n.Host(firstEdge), 0).String())
	if errors.Is(err, syscall.EADDRNOTAVAIL) {
		return fmt.Errorf("%s is not an address of this host; on macOS, add each member's with: sudo ifconfig lo0 alias %[1]s", n.Host(firstEdge))
	}
	if err != nil {
		return err
	}
	return listener.Close()
}

// ReserveNetwork picks a network that no other caller on this host holds, so
// that many testbeds can run at once. It is held until the closer is closed.
func ReserveNetwork() (Network, io.Closer, error) {
	const (
		lockPort = 27999 // a listener here is the reservation
		firstA   = 64    // lower networks are left to people
		tries    = 32
	)
	var err error
	for range tries {
		n := Network{A: byte(firstA + rand.N(255-firstA)), B: byte(rand.N(256))}
		var lock net.Listener
		if lock, err = net.Listen("tcp", netip.AddrPortFrom(n.Host(1), lockPort).String()); err == nil {
			return n, lock, nil
		}
	}
	return Network{}, nil, fmt.Errorf("reserve a loopback network: %w", err)
}

// Ports are the same for every member, as in a real cluster.
type Ports struct{ DNS, HTTP, HTTPS, Gossip, Peer, Admin uint16 }

// DefaultPorts need no root.
func DefaultPorts() Ports {
	return Ports{DNS: 5300, HTTP: 8080, HTTPS: 8443, Gossip: 7946, Peer: 7947, Admin: 7948}
}

// Plus moves every port up, out of the way of servers that listen on all addresses.
func (p Ports) Plus(n uint16) Ports {
	return Ports{p.DNS + n, p.HTTP + n, p.HTTPS + n, p.Gossip + n, p.Peer + n, p.Admin + n}
}
