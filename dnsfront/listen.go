package dnsfront

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"
)

const (
	// udpReceiveBuffer holds a burst of some thousand queries, where the
	// system allows that much.
	udpReceiveBuffer = 4 << 20

	// freePortTries is how often to look for a port that is free for both UDP and TCP.
	freePortTries = 10

	// errorPause keeps a failing socket from spinning.
	errorPause = 50 * time.Millisecond
)

// Listen answers on addr, over UDP and TCP, until Close, and returns the port.
// A zero or unspecified address means all of the host's, and port 0 any free
// one. It may be called for several addresses.
func (f *Front) Listen(addr netip.AddrPort) (port uint16, err error) {
	udp, tcp, err := bind(addr)
	for try := 1; err != nil && addr.Port() == 0 && try < freePortTries; try++ {
		udp, tcp, err = bind(addr)
	}
	if err != nil {
		return 0, fmt.Errorf("serve DNS: %w", err)
	}
	closeBoth := func() { _, _ = udp.Close(), tcp.Close() }
	serveUDP, err := f.prepareUDP(udp)
	f.mu.Lock()
	defer f.mu.Unlock()
	if err == nil && f.ctx.Err() != nil {
		err = net.ErrClosed
	}
	if err != nil {
		closeBoth()
		return 0, fmt.Errorf("serve DNS on %s: %w", udp.LocalAddr(), err)
	}
	f.running.Go(func() { f.repeat("read DNS over UDP", serveUDP) })
	f.running.Go(func() { f.repeat("accept DNS over TCP", func() error { return f.accept(tcp) }) })
	f.running.Go(func() {
		<-f.ctx.Done()
		closeBoth()
	})
	return tcp.Addr().(*net.TCPAddr).AddrPort().Port(), nil
}

func bind(addr netip.AddrPort) (*net.UDPConn, *net.TCPListener, error) {
	udp, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(addr))
	if err != nil {
		return nil, nil, err
	}
	_ = udp.SetReadBuffer(udpReceiveBuffer) // a smaller one works too
	port := udp.LocalAddr().(*net.UDPAddr).AddrPort().Port()
	tcp, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr.Addr(), port)))
	if err != nil {
		return nil, nil, errors.Join(err, udp.Close())
	}
	return udp, tcp, nil
}

// repeat runs step until the front end closes, and logs the first of each run of errors.
func (f *Front) repeat(what string, step func() error) {
	for failing := false; ; {
		err := step()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil && !failing {
			f.options.Log.Error(what, "error", err)
		}
		if failing = err != nil; failing && !pause(f.ctx, errorPause) {
			return
		}
	}
}

// closeWith closes conn when ctx ends or the result is called.
func closeWith(ctx context.Context, conn net.Conn) func() {
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	return func() {
		stop()
		_ = conn.Close()
	}
}
