// Package origin is the client that edges fetch with, and a small file
// server to stand behind them.
//
// A [Client] speaks HTTP/1.1 over pooled connections, on the caller's
// goroutine. Unlike http.Transport it sends a target byte for byte, adds no
// field of its own, never repeats a request that is not idempotent, and times
// out on a lack of progress and not on a transfer's length.
package origin

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/textproto"
	"net/url"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/ringcdn/ringcdn/internal/message"
)

// DefaultTimeout is how long an origin may make no progress, unless configured.
const DefaultTimeout = 30 * time.Second

var (
	// ErrTimeout means that the origin made no progress for the timeout.
	ErrTimeout = errors.New("timed out")
	// ErrRefused means that a request to an S3 origin is not for an object.
	ErrRefused = errors.New("s3 signs only GET and HEAD of objects")
	// ErrUpload means that the client's body failed; the origin is not at fault.
	ErrUpload = errors.New("read the request's body")
)

// Config describes a site's origin.
type Config struct {
	URLs            []*url.URL     // tried in order; each may hold a base path
	Host            string         // Host and SNI; "" for each URL's own
	Header          message.Header // replaces a request's fields; an empty value removes one
	RootCAs         *x509.CertPool // nil for the system's
	Timeout         time.Duration  // 0 for DefaultTimeout
	FollowRedirects int
	S3              *S3
	PublicHosts     []string // the site's hosts: a redirect to one is never followed
	FirstName       string   // stands for the site in a URL; "" for [Unnamed]
}

// Client fetches from one site's origin. Goroutines may share it.
type Client struct {
	config    Config
	servers   []*server
	elsewhere *elsewhere // nil unless redirects are followed
	hasBase   bool
	buffers   sync.Pool // of *buffer
}

// New checks config and returns its client. It makes no connection.
func New(config Config) (*Client, error) {
	if len(config.URLs) == 0 {
		return nil, errors.New("origin: no URL given")
	}
	if !httpguts.ValidHostHeader(config.Host) {
		return nil, fmt.Errorf("origin host %q: need a host name, with or without a port", config.Host)
	}
	if config.Timeout <= 0 {
		config.Timeout = DefaultTimeout
	}
	var err error
	if config.Header, err = checkHeader(config.Header); err != nil {
		return nil, err
	}
	c := &Client{config: config}
	c.buffers.New = func() any { return new(buffer) }
	for _, u := range config.URLs {
		if err := checkURL(u); err != nil {
			return nil, fmt.Errorf("origin %s: %w", u.Redacted(), err)
		}
		s := c.newServer(u, config.Host)
		c.servers = append(c.servers, s)
		c.hasBase = c.hasBase || s.base != ""
	}
	if config.FollowRedirects > 0 {
		c.elsewhere = newElsewhere()
	}
	return c, nil
}

func checkURL(u *url.URL) error {
	switch {
	case u.Scheme != "http" && u.Scheme != "https", u.Hostname() == "":
		return errors.New("need http://HOST or https://HOST")
	case u.User != nil:
		return errors.New("a URL cannot hold a user name; send Authorization by origin_headers")
	case u.RawQuery != "" || u.Fragment != "":
		return errors.New("a URL may hold a base path, but no query or fragment")
	}
	return nil
}

// checkHeader returns header with its names in canonical case.
func checkHeader(header message.Header) (message.Header, error) {
	checked := make(message.Header, len(header))
	for i, f := range header {
		name := textproto.CanonicalMIMEHeaderKey(f.Name)
		switch {
		case !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(f.Value):
			return nil, fmt.Errorf("origin header %q: not a valid name and value", f.Name)
		case name == "Host":
			return nil, errors.New(`origin header "Host": set it by origin_host`)
		case name == "Content-Length" || name == "Transfer-Encoding" || name == "Connection":
			return nil, fmt.Errorf("origin header %q: the edge sets it for each request", f.Name)
		}
		checked[i] = message.Field{Name: name, Value: f.Value}
	}
	return checked, nil
}

// Close closes idle connections. Transfers under way finish, and later
// fetches still work, each on a connection of its own.
func (c *Client) Close() {
	for _, s := range c.servers {
		s.pool.close()
	}
	if c.elsewhere != nil {
		c.elsewhere.close()
	}
}

// Identity is the Host and base path of the first URL. When it changes, the
// same target may mean another object.
func (c *Client) Identity() string {
	return c.servers[0].host + c.servers[0].base
}

// Allows reports whether target stays inside the base path, however an
// origin might decode it.
func (c *Client) Allows(target string) bool {
	return !c.hasBase || !climbs(target)
}

// Fetch sends req to the first server that answers, and fills in resp, which
// must be empty. ctx governs the call; resp.Body outlives it.
//
// URLs and cookie paths in resp's header are the site's, and not the origin's.
// req's X-Forwarded-Host and X-Forwarded-Proto say how the site was asked.
//
// An origin may answer before req.Body ends. The body is then read on for as
// long as the response lasts, and one Read may still be under way after that.
func (c *Client) Fetch(ctx context.Context, req *message.Request, resp *message.Response) error {
	out := outgoing{method: req.Method, target: req.Target, header: req.Header, added: c.config.Header, s3: c.config.S3}
	if err := out.setBody(req.Body, req.Length); err != nil {
		return err
	}
	from, err := c.tryInOrder(ctx, &out, resp)
	if err != nil {
		return err
	}
	if c.elsewhere != nil && out.body == nil && out.reads() {
		if err := c.follow(ctx, from, out, resp); err != nil {
			return err
		}
	}
	if status := resp.Status; out.s3 != nil && IsRedirect(status) {
		resp.Discard() // its Location names the bucket
		return from.blame(s3Error{status: status})
	}
	c.translate(from, req, resp)
	return nil
}

// tryInOrder returns the server that answered. Servers that are resting after
// a failure come last.
func (c *Client) tryInOrder(ctx context.Context, out *outgoing, resp *message.Response) (*server, error) {
	if len(c.servers) == 1 {
		return c.servers[0], c.servers[0].fetch(ctx, out, resp)
	}
	var failures error
	var resting []*server
	try := func(s *server) (done bool) {
		err := s.fetch(ctx, out, resp)
		if err == nil {
			s.recover()
			failures = nil
			return true
		}
		if failures != nil {
			err = fmt.Errorf("%w; %w", failures, err)
		}
		failures = err
		return ctx.Err() != nil || !out.maySend() || errors.Is(err, ErrRefused)
	}
	for i, s := range c.servers {
		if !s.takeTurn() {
			resting = append(resting, s)
			continue
		}
		if !try(s) {
			continue
		}
		if failures != nil || !unavailable(resp.Status) || !out.reads() || !out.maySend() || !anyAwake(c.servers[i+1:]) {
			return s, failures
		}
		failures = fmt.Errorf("origin %s: status %d", s.name, resp.Status)
		resp.Discard()
	}
	for _, s := range resting {
		if try(s) {
			return s, failures
		}
	}
	return nil, failures
}

// unavailable reports whether status is a gateway's word that the server
// behind it cannot answer, so that another might.
func unavailable(status int) bool {
	return status == http.StatusBadGateway || status == http.StatusServiceUnavailable || status == http.StatusGatewayTimeout
}
