package dnsfront

import (
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/ringcdn/ringcdn/internal/logonce"
	"github.com/ringcdn/ringcdn/internal/task"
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
	udp, tcp, err := f.bind(addr)
	for try := 1; err != nil && addr.Port() == 0 && try < freePortTries; try++ {
		udp, tcp, err = f.bind(addr)
	}
	if err != nil {
		return 0, fmt.Errorf("serve DNS: %w", err)
	}
	closeBoth := func() {
		udp.close()
		_ = tcp.Close() // nothing was written that could be lost
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.tasks.Context().Err() != nil {
		closeBoth()
		return 0, fmt.Errorf("serve DNS: %w", net.ErrClosed)
	}
	f.tasks.Go(func() { f.repeat("read DNS over UDP", udp.serve) })
	f.tasks.Go(func() { f.repeat("accept DNS over TCP", func() error { return f.accept(tcp) }) })
	f.tasks.Go(func() {
		<-f.tasks.Context().Done()
		closeBoth()
	})
	return tcp.Addr().(*net.TCPAddr).AddrPort().Port(), nil
}

func (f *Front) bind(addr netip.AddrPort) (*udpSocket, *net.TCPListener, error) {
	conn, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(addr))
	if err != nil {
		return nil, nil, err
	}
	_ = conn.SetReadBuffer(udpReceiveBuffer) // a smaller one works too
	port := conn.LocalAddr().(*net.UDPAddr).AddrPort().Port()
	udp, err := newUDPSocket(f, conn)
	if err != nil {
		return nil, nil, err
	}
	tcp, err := net.ListenTCP("tcp", net.TCPAddrFromAddrPort(netip.AddrPortFrom(addr.Addr(), port)))
	if err != nil {
		udp.close()
		return nil, nil, err
	}
	return udp, tcp, nil
}

// repeat runs step until the front end closes, and logs the first of each run of errors.
func (f *Front) repeat(what string, step func() error) {
	faults := logonce.New(f.options.Log, logonce.UntilCleared)
	for {
		err := step()
		if err == nil {
			faults.Clear(what)
			continue
		}
		if f.tasks.Context().Err() != nil {
			return
		}
		faults.Error(what, what, "error", err)
		if !task.Pause(f.tasks.Context(), errorPause) {
			return
		}
	}
}
