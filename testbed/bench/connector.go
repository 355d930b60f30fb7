package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"syscall"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"
)

// protocol is what the troubled site's clients speak.
type protocol struct {
	name, title, scheme string
	major               int // HTTP's version
	streams             int // that one connection carries at once
}

var (
	plainProtocol = protocol{"h1", "HTTP/1.1", "http", 1, 1}
	tlsProtocol   = protocol{"tls", "HTTP/1.1 with TLS", "https", 1, 1}
	http2Protocol = protocol{"h2", "HTTP/2", "https", 2, 100}
	http3Protocol = protocol{"h3", "HTTP/3", "https", 3, 100}
)

const (
	clientAddresses = 200
	connectTimeout  = 10 * time.Second
	clientWindow    = 16 << 10 // what a client takes of a response that it does not read
)

// connection is one connection of any protocol.
type connection interface {
	http.RoundTripper
	Err() error // nil while it is open
}

// connector opens connections to the server, from many addresses in turn.
type connector struct {
	protocol protocol
	plan     troublePlan
	tls      *tls.Config
	udp      []*quic.Transport // one for each address, if the protocol needs them
}

func newConnector(plan troublePlan, p protocol) (*connector, error) {
	ca, err := os.ReadFile(plan.CA)
	if err != nil {
		return nil, err
	}
	c := &connector{protocol: p, plan: plan, tls: &tls.Config{ServerName: troubledHost, RootCAs: x509.NewCertPool()}}
	if !c.tls.RootCAs.AppendCertsFromPEM(ca) {
		return nil, fmt.Errorf("%s holds no certificate", plan.CA)
	}
	if p != http3Protocol {
		return c, nil
	}
	c.tls.NextProtos = []string{http3.NextProtoH3}
	for client := range clientAddresses {
		socket, err := net.ListenUDP("udp", &net.UDPAddr{IP: c.address(client).AsSlice()})
		if err != nil {
			return nil, err
		}
		c.udp = append(c.udp, &quic.Transport{Conn: socket})
	}
	return c, nil
}

func (c *connector) address(client int) netip.Addr {
	return c.plan.Clients.Host(1 + client%clientAddresses)
}

func (c *connector) connect(ctx context.Context, client int) (connection, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if c.protocol == http3Protocol {
		return c.connectQUIC(ctx, client)
	}
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: c.address(client).AsSlice()}, Control: resembleInternet}
	transport := http.Transport{
		DialContext:        dialer.DialContext,
		TLSClientConfig:    c.tls.Clone(),
		DisableCompression: true,
		Protocols:          new(http.Protocols),
		HTTP2:              &http.HTTP2Config{MaxReceiveBufferPerStream: clientWindow},
	}
	transport.Protocols.SetHTTP1(c.protocol.major == 1)
	transport.Protocols.SetHTTP2(c.protocol.major == 2)
	server := c.plan.HTTPS
	if c.protocol == plainProtocol {
		server = c.plan.HTTP
	}
	return transport.NewClientConn(ctx, c.protocol.scheme, server.String())
}

// resembleInternet gives a socket a network's segments and a small buffer. With
// loopback's segments of 64 KiB the kernel would queue megabytes for each
// stalled client, and run out of memory for all of the host's sockets.
func resembleInternet(_, _ string, raw syscall.RawConn) error {
	var err error
	controlErr := raw.Control(func(fd uintptr) {
		err = cmp.Or(
			syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 1360),
			syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, clientWindow))
	})
	return cmp.Or(controlErr, err)
}

func (c *connector) connectQUIC(ctx context.Context, client int) (connection, error) {
	conn, err := c.udp[client%clientAddresses].Dial(ctx, net.UDPAddrFromAddrPort(c.plan.HTTPS), c.tls, &quic.Config{
		MaxIdleTimeout:                 2 * time.Minute,
		InitialStreamReceiveWindow:     clientWindow,
		InitialConnectionReceiveWindow: uint64(2 * c.protocol.streams * clientWindow), // so that every stream gets its head
	})
	if err != nil {
		return nil, err
	}
	return quicConnection{(&http3.Transport{DisableCompression: true}).NewClientConn(conn)}, nil
}

type quicConnection struct{ *http3.ClientConn }

func (c quicConnection) Err() error { return c.Context().Err() }
