package h2

import (
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/ringcdn/ringcdn/internal/message"
)

// head builds a request from its fields, and checks them. An origin gets them
// over HTTP/1.1, so nothing may pass that could end a line or frame a body
// there (RFC 9113 §8.2).
type head struct {
	req       message.Request
	names     []byte // in canonical case; req.Header borrows them
	cookie    []byte // all crumbs so far
	cookieAt  int    // their place in req.Header; -1 if there are none
	pseudo    pseudo // those seen
	regular   bool   // whether any other field has been
	malformed bool
	priority  bool // whether it has a Priority field
}

type pseudo uint8

const (
	hasMethod pseudo = 1 << iota
	hasScheme
	hasAuthority
	hasPath
)

func (h *head) reset(shared *message.Request) {
	clear(h.req.Header) // a longer header's values would stay in memory
	*h = head{
		req: message.Request{
			Scheme: shared.Scheme, Client: shared.Client, Announced: shared.Announced,
			Proto: "HTTP/2.0", Length: -1, Header: h.req.Header[:0],
		},
		names: h.names[:0], cookie: h.cookie[:0], cookieAt: -1,
	}
}

func (h *head) add(name, value string) {
	var ok bool
	if strings.HasPrefix(name, ":") {
		ok = h.addPseudo(name, value)
	} else {
		h.regular = true
		ok = httpguts.ValidHeaderFieldValue(value) && h.addField(name, message.Trim(value))
	}
	h.malformed = h.malformed || !ok
}

func (h *head) addPseudo(name, value string) bool {
	var this pseudo
	switch name {
	case ":method":
		this, h.req.Method = hasMethod, value
	case ":scheme":
		this = hasScheme // the port decides it, so a client cannot choose its key
	case ":authority":
		this, h.req.Host = hasAuthority, value
	case ":path":
		this, h.req.Target = hasPath, value
	}
	fresh := this&^h.pseudo != 0
	h.pseudo |= this
	return fresh && !h.regular && value != ""
}

func (h *head) addField(name, value string) bool {
	switch name {
	case "connection", "keep-alive", "proxy-connection", "transfer-encoding", "upgrade": // §8.2.2
		return false
	case "te":
		return strings.EqualFold(value, "trailers")
	case "host": // §8.3.1
		if h.req.Host == "" {
			h.req.Host = value
		}
		return strings.EqualFold(h.req.Host, value)
	case "content-length":
		n, err := strconv.ParseUint(value, 10, 63)
		agrees := h.req.Length < 0 || h.req.Length == int64(n)
		h.req.Length = int64(n)
		return err == nil && agrees
	case "cookie":
		h.addCrumb(value)
		return true
	case "priority":
		h.priority = true
	}
	name, ok := h.canonical(name)
	h.req.Header = append(h.req.Header, message.Field{Name: name, Value: value})
	return ok
}

// addCrumb joins the pieces of a cookie into one field (RFC 9113 §8.2.3).
func (h *head) addCrumb(crumb string) {
	if h.cookieAt < 0 {
		h.cookieAt = len(h.req.Header)
		h.req.Header = append(h.req.Header, message.Field{Name: "Cookie"})
	}
	if len(h.cookie) > 0 && crumb != "" {
		h.cookie = append(h.cookie, "; "...)
	}
	h.cookie = append(h.cookie, crumb...)
	h.req.Header[h.cookieAt].Value = message.Borrow(h.cookie)
}

// canonical recases a name, and reports whether it was a lower-case token.
func (h *head) canonical(name string) (string, bool) {
	start := len(h.names)
	h.names = append(h.names, name...)
	recased, first := h.names[start:], true
	for i, c := range recased {
		switch {
		case 'a' <= c && c <= 'z':
			if first {
				recased[i] = c - 'a' + 'A'
			}
		case 'A' <= c && c <= 'Z', !httpguts.IsTokenRune(rune(c)):
			return "", false
		}
		first = c == '-'
	}
	return message.Borrow(recased), name != ""
}

// finish reports whether the request is well-formed (RFC 9113 §8.3.1).
func (h *head) finish(bodiless bool) bool {
	req := &h.req
	if bodiless && req.Length < 0 {
		req.Length = 0
	}
	if h.malformed || bodiless && req.Length > 0 ||
		!httpguts.ValidHeaderFieldName(req.Method) || req.Host == "" || !httpguts.ValidHostHeader(req.Host) {
		return false
	}
	if req.Method == "CONNECT" { // §8.5; the handler sees it as HTTP/1.1 spells it
		req.Target = req.Host
		return h.pseudo == hasMethod|hasAuthority
	}
	return h.pseudo|hasAuthority == hasMethod|hasScheme|hasAuthority|hasPath && message.ValidTarget(req.Method, req.Target)
}
