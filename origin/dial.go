package origin

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/ringcdn/ringcdn/internal/task"
)

const (
	// connectTimeout bounds the name lookup, the dial and the handshake together.
	connectTimeout = 5 * time.Second
	// failoverConnectTimeout takes its place when there is another server to try.
	failoverConnectTimeout = 3 * time.Second
	// raceDelay is the head start of each address over the next (RFC 8305 §5).
	raceDelay = 250 * time.Millisecond
)

// connectError is a failure to look a server up, dial it or shake hands with it.
type connectError struct{ error }

func (e connectError) Unwrap() error { return e.error }

// connect waits for a turn, and returns an idle connection or else a new one.
func (s *server) connect(ctx context.Context, site string, want need) (c *conn, reused bool, err error) {
	t, err := s.gate.enter(ctx, site, want)
	if err != nil {
		return nil, false, err
	}
	if old := t.idle; old != nil {
		s.gate.requests.Join() // before the test for stray bytes, which must come just before the write
		open := old.quiet()
		if open && want.metBy(old) && s.addresses.stillLeadTo(old) {
			old.tenant = t.tenant
			return old, true, nil
		}
		old.closeSocket()
		if open {
			task.Pause(ctx, closeLag) // if ctx ends, the dial fails
		}
	}
	if c, err = s.dial(ctx); err == nil {
		c.tenant = t.tenant
		return c, false, nil
	}
	err = connectError{err}
	s.rest(ctx)
	if errors.Is(err, ErrTimeout) && s.open.Load() == 0 {
		// Each request in the queue would wait its turn only to time out too.
		s.gate.update(func() { s.gate.dismissAll(s, err) })
	}
	t.abandon(closeLag)
	return nil, false, err
}

func (s *server) dial(ctx context.Context) (*conn, error) {
	deadline := time.Now().Add(s.connectTimeout)
	limited, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	c, err := s.establish(limited)
	switch {
	case err == nil:
		return c, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case !time.Now().Before(deadline):
		return nil, fmt.Errorf("connect: %w after %s (%s)", ErrTimeout, s.connectTimeout, err.Error())
	}
	return nil, err
}

func (s *server) establish(ctx context.Context) (*conn, error) {
	addrs, err := s.addresses.get(ctx)
	if err != nil {
		return nil, err
	}
	won := s.race(ctx, addrs)
	var c *conn
	if err = won.err; err == nil {
		c, err = s.newConn(ctx, won.tcp, won.addr)
	}
	if err == nil {
		s.addresses.worked(won.addr)
	} else if !errors.Is(ctx.Err(), context.Canceled) {
		s.addresses.failed(won.addr)
	}
	return c, err
}

// attempt is the result of dialling one address.
type attempt struct {
	addr netip.Addr
	tcp  *net.TCPConn
	err  error
}

func (s *server) dialAddress(ctx context.Context, addr netip.Addr) attempt {
	a := attempt{addr: addr}
	a.err = guarded("a dial", func() (err error) {
		// DialTCP would bind first, and so take a port that no connection to any other
		// address may share. One origin's closed connections could then use up all ports.
		conn, err := s.dialer.DialContext(ctx, "tcp", netip.AddrPortFrom(addr, s.port).String())
		a.tcp, _ = conn.(*net.TCPConn)
		return err
	})
	return a
}

// race dials addrs in order, each raceDelay after the one before or as soon as
// that fails. It returns the first to connect, or else the first to fail.
// The caller's turn pays for one descriptor, and any more are borrowed.
func (s *server) race(ctx context.Context, addrs []netip.Addr) attempt {
	if len(addrs) == 1 {
		return s.dialAddress(ctx, addrs[0])
	}
	ctx, cancel := context.WithCancel(ctx)
	results := make(chan attempt)
	running, borrowed := 0, 0
	defer func() {
		for cancel(); running > 0; running-- {
			if late := <-results; late.err == nil {
				_ = late.tcp.Close() // nothing was sent on it
			}
		}
		s.gate.returnFiles(borrowed)
	}()

	var failure attempt
	for len(addrs) > 0 || running > 0 {
		if len(addrs) > 0 && running > borrowed && s.gate.borrowFile() {
			borrowed++
		}
		if len(addrs) > 0 && running <= borrowed {
			go func(addr netip.Addr) { results <- s.dialAddress(ctx, addr) }(addrs[0])
			addrs = addrs[1:]
			running++
		}
		select {
		case result := <-results:
			running--
			if result.err == nil {
				return result
			}
			failure = cmp.Or(failure, result)
		case <-time.After(raceDelay):
		}
	}
	return failure
}

// newConn takes over tcp, and shakes hands if the server has TLS.
func (s *server) newConn(ctx context.Context, tcp *net.TCPConn, addr netip.Addr) (*conn, error) {
	s.reach.Store(int32(reachOf(tcp.RemoteAddr().String())))
	sock := &socket{ctx: ctx, writePatience: s.timeout}
	if err := sock.Init(tcp, nil); err != nil {
		return nil, errors.Join(err, tcp.Close())
	}
	c := &conn{server: s, socket: sock, stream: sock, addr: addr, listedAt: time.Now()}
	c.send = c.sendScratch
	if s.tls != nil {
		secure := tls.Client(sock, s.tls)
		if err := secure.Handshake(); err != nil {
			_ = sock.Close()
			return nil, explainHandshake(err)
		}
		c.stream = secure
	}
	s.open.Add(1)
	return c, nil
}

func explainHandshake(err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w; origin_host sets the name to expect, and origin_ca_file the CA", err)
	}
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		return fmt.Errorf("%w; if the origin has no TLS, write http://", err)
	}
	return fmt.Errorf("TLS handshake: %w", err)
}
