package wire

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/ringcdn/ringcdn/internal/message"
)

// settle gives req the client and the scheme that a trusted proxy reports. It
// returns false if the proxy owed a PROXY line, and gave none.
func (p *proxies) settle(req *message.Request) bool {
	if !p.trusts(req.Client) {
		return true
	}
	if p.Protocol && !req.Announced {
		// Such a proxy may pass bytes on unread, so the header may be the client's own.
		req.Standing = message.Relayed
		return false
	}
	req.Standing = message.Proxy
	proto, searching := "", true
	for _, f := range slices.Backward(req.Header) {
		switch f.Name {
		case "X-Forwarded-For":
			req.Standing = message.Relayed
			searching = searching && p.walkBack(f.Value, &req.Client)
		case "X-Forwarded-Proto":
			req.Standing = message.Relayed
			if proto == "" {
				_, proto = cutLast(f.Value)
			}
		case "Forwarded", "X-Real-Ip", "X-Forwarded-Host", "Via":
			req.Standing = message.Relayed // not believed, but a sign that the request is not the proxy's own
		}
	}
	switch { // Traefik gives a WebSocket's own scheme
	case isWord(proto, "https"), isWord(proto, "wss"):
		req.Scheme = "https"
	case isWord(proto, "http"), isWord(proto, "ws"):
		req.Scheme = "http"
	}
	return true
}

// walkBack moves client along an X-Forwarded-For, from the right. Each proxy adds
// the address that it was reached from, so all that is left of the first address
// that is not a proxy's may be forged. It reports whether the list ran out first.
func (p *proxies) walkBack(list string, client *netip.Addr) (more bool) {
	for list != "" {
		var member string
		if list, member = cutLast(list); member == "" {
			continue
		}
		addr, ok := parseForwardedAddr(member)
		if !ok {
			return false // the proxy that wrote it is the nearest to the client that is known
		}
		*client = addr
		if !p.trusts(addr) {
			return false
		}
	}
	return true
}

// cutLast takes the last member off a list. It heeds no quotes, or a client could
// open one that takes in what the proxy adds.
func cutLast(list string) (rest, last string) {
	comma := strings.LastIndexByte(list, ',')
	return list[:max(comma, 0)], message.Trim(list[comma+1:])
}

// parseForwardedAddr reads an address that may have brackets, a zone and a port.
func parseForwardedAddr(text string) (netip.Addr, bool) {
	if colon := strings.LastIndexByte(text, ':'); colon > 0 && (text[colon-1] == ']' || strings.IndexByte(text, ':') == colon) {
		if !isPort(text[colon+1:]) {
			return netip.Addr{}, false
		}
		text = text[:colon]
	}
	if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
		text = text[1 : len(text)-1]
	}
	text, _, _ = strings.Cut(text, "%")
	// An error is an allocation, which a proxy that writes "unknown" or a name must not cost.
	if !strings.ContainsAny(text, ".:") || strings.Trim(text, "0123456789abcdefABCDEF.:") != "" {
		return netip.Addr{}, false
	}
	addr, err := netip.ParseAddr(text)
	return addr.Unmap(), err == nil
}

func isPort(text string) bool {
	const highest = "65535"
	digits := text != "" && strings.Trim(text, "0123456789") == ""
	return digits && (len(text) < len(highest) || len(text) == len(highest) && text <= highest)
}
