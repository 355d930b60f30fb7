package testbed_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/ringcdn/ringcdn/testbed"
)

// byDNS stands for an edge's name: the request goes to the target's hashed
// name, at the edge that a front end gives for it just then.
const byDNS = ""

// response is a response with its whole body.
type response struct {
	*http.Response
	body string
}

func (r response) cacheStatus() string { return r.Header.Get("Cache-Status") }

// newTransport is a client's transport that adds no header and follows no
// redirect. It speaks HTTP/1.1 unless its Protocols are changed.
func (c *testCDN) newTransport() *http.Transport {
	transport := &http.Transport{
		DialContext:           dialWithFixedBuffer,
		DisableCompression:    true,
		MaxIdleConnsPerHost:   64,
		ResponseHeaderTimeout: patience,
		TLSClientConfig:       &tls.Config{RootCAs: c.Roots(), ServerName: testbed.Host},
	}
	c.t.Cleanup(transport.CloseIdleConnections)
	return transport
}

// dialWithFixedBuffer keeps the kernel from growing the receive buffer. After one
// fast download it may hold 32 MiB, and a client that stops reading would stall nothing.
func dialWithFixedBuffer(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return conn, conn.(*net.TCPConn).SetReadBuffer(1 << 20)
}

// get fetches target by its hashed name, as a client that follows DNS does.
func (c *testCDN) get(target string, headers ...string) response {
	c.t.Helper()
	return c.getVia(byDNS, target, headers...)
}

// getVia fetches target by the site's plain name, from the named edge.
func (c *testCDN) getVia(edge, target string, headers ...string) response {
	c.t.Helper()
	return c.do(c.request(http.MethodGet, edge, target, nil, headers...))
}

// request makes a request that carries target byte for byte. A "Host: ..."
// line replaces the name.
func (c *testCDN) request(method, edge, target string, body io.Reader, headers ...string) *http.Request {
	c.t.Helper()
	host := testbed.Host
	var member *testbed.Member
	if edge == byDNS {
		host = testbed.HashedHost(c.slot(target))
		member = c.lookup(host)
	} else {
		member = c.member(edge)
	}
	root := "http://" + member.HTTPAddr().String()
	if c.scheme == "https" {
		root = "https://" + member.HTTPSAddr().String()
	}
	req, err := http.NewRequestWithContext(c.t.Context(), method, root, body)
	must(c.t, err)
	req.Host, req.Header = host, headerOf(headers...)
	if name := req.Header.Get("Host"); name != "" {
		req.Host = name
	}
	setTarget(req, target)
	return req
}

// setTarget keeps net/url from respelling target.
func setTarget(req *http.Request, target string) {
	u := req.URL
	path, query, hasQuery := strings.Cut(target, "?")
	u.RawQuery, u.ForceQuery = query, hasQuery
	if !strings.HasPrefix(path, "//") {
		u.Opaque = path
		return
	}
	// As Opaque, such a path would be taken for a host.
	u.Path, _ = url.PathUnescape(path)
	u.RawPath = path
	if u.EscapedPath() != path {
		u.Opaque = "//" + req.Host + path
	}
}

// do sends req and reads the whole response. Any error ends the test.
func (c *testCDN) do(req *http.Request) response {
	c.t.Helper()
	resp, err := c.try(req)
	if err != nil {
		c.t.Fatalf("%s %s at %s: %v", req.Method, req.URL.RequestURI(), req.URL.Host, err)
	}
	return resp
}

// try is do that returns the error. With a cut body, it returns what came too.
func (c *testCDN) try(req *http.Request) (response, error) {
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		return response{}, err
	}
	defer func() { _ = resp.Body.Close() }()
	var body strings.Builder
	if req.Method != http.MethodHead {
		body.Grow(int(min(max(resp.ContentLength, 0), 256<<20))) // growing by steps is slow under the race detector
	}
	_, err = io.Copy(&body, resp.Body)
	return response{resp, body.String()}, err
}

// open sends req and leaves the body to be read. It is closed when the test ends.
func (c *testCDN) open(req *http.Request) *http.Response {
	c.t.Helper()
	resp, err := c.transport.RoundTrip(req)
	must(c.t, err)
	c.t.Cleanup(func() { _ = resp.Body.Close() })
	return resp
}

// lookup returns the edge that DNS names first for host.
func (c *testCDN) lookup(host string) *testbed.Member {
	c.t.Helper()
	member, err := c.Lookup(c.t.Context(), host, c.subnet)
	must(c.t, err)
	return member
}

// over returns a view of the CDN whose requests use this scheme and transport.
func (c *testCDN) over(scheme string, transport http.RoundTripper) *testCDN {
	view := *c
	view.scheme, view.transport = scheme, transport
	return &view
}

// from returns a view of the CDN whose DNS queries carry this client subnet.
func (c *testCDN) from(subnet netip.Prefix) *testCDN {
	view := *c
	view.subnet = subnet
	return &view
}
