package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"strings"

	"github.com/ringcdn/ringcdn/internal/message"
)

// The PROXY protocol is specified in HAProxy's doc/proxy-protocol.txt.
const (
	textSignature   = "PROXY "                 // §2.1, version 1
	binarySignature = "\r\n\r\n\x00\r\nQUIT\n" // §2.2, version 2

	// maxTextLine is also enough of a binary line to hold its addresses.
	maxTextLine = 107
)

var errProxyLine = errors.New("malformed PROXY line")

// proxyLine is what a load balancer sends ahead of a client's bytes.
type proxyLine struct {
	size   int        // 0 if there is no line; it may be more than was parsed
	client netip.Addr // invalid if it names none, as for a health check
}

// takeProxyLine reads the line of a connection that may have one, and reports
// whether the connection goes on. The patrol bounds the wait, as for a head.
func (c *conn) takeProxyLine() bool {
	if p := c.server.proxies.Load(); !p.Protocol || !p.trusts(c.client) {
		return true
	}
	client, rest, err := readProxyLine(&c.socket)
	if err != nil {
		if errors.Is(err, errProxyLine) {
			c.server.warn("closed a trusted proxy's connection", "address", c.client, "error", err)
		}
		return false
	}
	c.socket.Unread(rest)
	if !client.IsValid() {
		return true
	}
	c.client, c.announced = client, true
	return c.server.roster.move(&c.seat, client)
}

// readProxyLine also returns what it read beyond the line, or in place of one.
func readProxyLine(in io.Reader) (client netip.Addr, rest []byte, err error) {
	buf := make([]byte, maxTextLine)
	for size := 0; ; {
		n, err := in.Read(buf[size:])
		if n == 0 && err != nil {
			return netip.Addr{}, nil, err
		}
		size += n
		switch line, v := parseProxyLine(buf[:size]); {
		case v == doubtful:
			return netip.Addr{}, nil, fmt.Errorf("%w: %q", errProxyLine, buf[:min(size, 60)])
		case v == incomplete:
		case line.size <= size:
			return line.client, buf[line.size:size], nil
		default: // extensions, none of which is of use
			_, err := io.CopyN(io.Discard, in, int64(line.size-size))
			return line.client, nil, err
		}
	}
}

// parseProxyLine reads the start of a connection. Its verdict is never incomplete
// for [maxTextLine] bytes, and is doubtful for a malformed line.
func parseProxyLine(in []byte) (proxyLine, verdict) {
	switch text := message.Borrow(in); {
	case strings.HasPrefix(text, textSignature):
		return parseTextLine(text[:min(len(text), maxTextLine)])
	case strings.HasPrefix(text, binarySignature):
		return parseBinaryLine(in)
	case strings.HasPrefix(textSignature, text), strings.HasPrefix(binarySignature, text):
		return proxyLine{}, incomplete
	}
	return proxyLine{}, accepted
}

// parseTextLine reads "PROXY TCP4 source destination port port\r\n".
func parseTextLine(text string) (proxyLine, verdict) {
	text, _, whole := strings.Cut(text, "\n")
	if !whole {
		return proxyLine{}, incompleteIf(len(text) < maxTextLine)
	}
	line := proxyLine{size: len(text) + 1}
	text, ended := strings.CutSuffix(text, "\r")
	words := strings.Split(text, " ")
	switch {
	case ended && words[1] == "UNKNOWN":
		return line, accepted
	case !ended, len(words) != 6, !isPort(words[4]), !isPort(words[5]):
		return proxyLine{}, doubtful
	}
	source, sourceOK := parseLineAddr(words[1], words[2])
	if _, ok := parseLineAddr(words[1], words[3]); !ok || !sourceOK {
		return proxyLine{}, doubtful
	}
	line.client = source
	return line, accepted
}

func parseLineAddr(family, text string) (netip.Addr, bool) {
	addr, err := netip.ParseAddr(text)
	fits := family == "TCP4" && addr.Is4() || family == "TCP6" && addr.Is6() && addr.Zone() == ""
	return addr.Unmap(), err == nil && fits
}

// parseBinaryLine reads what follows the signature: version and command, family
// and transport, a length, and then that many bytes, the addresses first.
func parseBinaryLine(in []byte) (proxyLine, verdict) {
	const (
		fixedSize                = len(binarySignature) + 4
		local, proxied           = 0x20, 0x21
		inet, inet6, lastFamily  = 1, 2, 3
		unspecified, lastCarrier = 0, 2
		portsSize                = 4
	)
	if len(in) < fixedSize {
		return proxyLine{}, incomplete
	}
	command, family, transport := in[12], in[13]>>4, in[13]&0xf
	line := proxyLine{size: fixedSize + int(binary.BigEndian.Uint16(in[14:]))}
	switch {
	case command == local:
		return line, accepted
	case command != proxied, family > lastFamily, transport > lastCarrier:
		return proxyLine{}, doubtful
	case transport == unspecified, family != inet && family != inet6:
		return line, accepted
	}
	addrSize := 4
	if family == inet6 {
		addrSize = 16
	}
	switch {
	case line.size < fixedSize+2*addrSize+portsSize:
		return proxyLine{}, doubtful
	case len(in) < fixedSize+addrSize:
		return proxyLine{}, incomplete
	}
	source, _ := netip.AddrFromSlice(in[fixedSize : fixedSize+addrSize]) // the size is valid
	line.client = source.Unmap()
	return line, accepted
}
