package origin

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync/atomic"
	"time"

	"github.com/ringcdn/ringcdn/internal/message"
)

const (
	// restTime is how long a server that failed is tried last.
	restTime = 5 * time.Second
	// failoverDialTimeout bounds connecting when there is another server to try.
	failoverDialTimeout = 3 * time.Second
)

// server is one URL of an origin.
type server struct {
	name    string // for errors
	scheme  string
	addr    string // to dial
	host    string // to send
	base    string // without a trailing slash
	tls     *tls.Config
	dialer  net.Dialer
	timeout time.Duration
	buffers *buffers
	idle    idleConns

	restUntil atomic.Pointer[time.Time] // nil while it works
	reach     atomic.Int32              // of the address last connected to
}

func (p *Pool) newServer(config *Config, u *url.URL, host string) *server {
	s := &server{
		scheme:  u.Scheme,
		addr:    net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), DefaultPort(u.Scheme))),
		host:    cmp.Or(host, u.Host),
		base:    basePath(u),
		dialer:  net.Dialer{Timeout: config.Timeout},
		timeout: config.Timeout,
		buffers: &p.buffers,
	}
	s.name = u.Scheme + "://" + u.Host + s.base
	if len(config.URLs) > 1 {
		s.dialer.Timeout = min(s.timeout, failoverDialTimeout)
	}
	if u.Scheme == "https" {
		s.tls = &tls.Config{
			ServerName:         (&url.URL{Host: s.host}).Hostname(),
			RootCAs:            config.RootCAs,
			NextProtos:         []string{"http/1.1"},
			ClientSessionCache: tls.NewLRUClientSessionCache(1),
		}
	}
	return s
}

// sameAs reports whether two servers are reached in the same way, so that one
// can do for both.
func (s *server) sameAs(other *server) bool {
	return s.name == other.name && s.host == other.host && s.timeout == other.timeout && s.dialer.Timeout == other.dialer.Timeout &&
		(s.tls == nil || s.tls.RootCAs.Equal(other.tls.RootCAs))
}

// DefaultPort returns the port that a URL of scheme http or https leaves out.
func DefaultPort(scheme string) string {
	if scheme == "https" {
		return "443"
	}
	return "80"
}

// fetch gets this server's answer to out.
func (s *server) fetch(ctx context.Context, out *outgoing, resp *message.Response) error {
	var err error
	if out.s3 != nil {
		err = s.fetchObject(ctx, out, resp)
	} else {
		err = s.roundTrip(ctx, s.base, out, resp)
	}
	if err != nil {
		return s.blame(err)
	}
	return nil
}

func (s *server) blame(err error) error {
	return fmt.Errorf("origin %s: %w", s.name, err)
}

// roundTrip sends out, under base, on an idle connection or else a new one.
func (s *server) roundTrip(ctx context.Context, base string, out *outgoing, resp *message.Response) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c, reused := s.idle.take(out.replayable())
	for {
		if !reused {
			var err error
			if c, err = s.dial(ctx); err != nil {
				s.rest(ctx)
				return connectError{err}
			}
		}
		err := c.exchange(ctx, base, out, resp)
		if errors.Is(err, ErrTimeout) {
			s.rest(ctx)
		}
		// The origin may have closed an idle connection as the request left.
		closed := errors.Is(err, errNoAnswer) || err == nil && resp.Status == http.StatusRequestTimeout
		if !reused || !closed || !out.maySend() {
			return err
		}
		resp.Discard()
		reused = false
	}
}

// connectError is a failure to look a server up, dial it or shake hands with it.
type connectError struct{ error }

func (e connectError) Unwrap() error { return e.error }

func (s *server) dial(ctx context.Context) (*conn, error) {
	tcp, err := s.dialer.DialContext(ctx, "tcp", s.addr)
	if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() && ctx.Err() == nil {
		return nil, fmt.Errorf("connect: %w after %s", ErrTimeout, s.dialer.Timeout)
	}
	if err != nil {
		return nil, err
	}
	s.reach.Store(int32(reachOf(tcp.RemoteAddr().String())))
	sock := new(socket)
	if err := sock.Init(tcp.(*net.TCPConn), nil); err != nil {
		return nil, errors.Join(err, tcp.Close())
	}
	c := &conn{server: s, socket: sock, stream: sock}
	c.send = c.sendScratch
	if s.tls != nil {
		sock.ctx, sock.patience, sock.writePatience = ctx, s.dialer.Timeout, s.dialer.Timeout
		secure := tls.Client(sock, s.tls)
		if err := secure.Handshake(); err != nil {
			c.close()
			return nil, explainHandshake(err)
		}
		c.stream = secure
	}
	sock.writePatience = s.timeout
	c.in = bufio.NewReaderSize(c.stream, readBufferSize)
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

// rest notes a failure, unless the caller's leaving caused it.
func (s *server) rest(ctx context.Context) {
	if ctx.Err() == nil {
		s.restUntil.Store(new(time.Now().Add(restTime)))
	}
}

func (s *server) recover() {
	if s.restUntil.Load() != nil {
		s.restUntil.Store(nil)
	}
}

// takeTurn reports whether to try s in its place in the list. After a rest,
// one request finds out whether it is back while the others still avoid it.
func (s *server) takeTurn() bool {
	until := s.restUntil.Load()
	if until == nil {
		return true
	}
	now := time.Now()
	return now.After(*until) && s.restUntil.CompareAndSwap(until, new(now.Add(restTime)))
}

func anyAwake(servers []*server) bool {
	return slices.ContainsFunc(servers, func(s *server) bool {
		until := s.restUntil.Load()
		return until == nil || time.Now().After(*until)
	})
}
