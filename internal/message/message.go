package message

import (
	"context"
	"io"
	"net/netip"
	"strings"
)

// Handler answers requests. Every protocol, the peer link too, offers each
// request to Hit and, if that declines, a request of its own to Serve.
//
// Whoever receives a [Response] with a Body must close it.
type Handler interface {
	// Hit answers if it can do so without waiting, and otherwise leaves resp
	// empty. It keeps no part of req, whose strings may be borrowed from a
	// read buffer, and it does not read req.Body.
	Hit(req *Request, resp *Response) bool

	// Serve always answers, and may keep req's strings and Header. ctx ends
	// when the client goes away, and not before resp.Body is closed.
	Serve(ctx context.Context, req *Request, resp *Response)
}

// Request is a request's head, and its body if it has one.
type Request struct {
	Method string
	Scheme string // "http" or "https", as the client connected, here or to a trusted proxy
	Host   string // as sent, with any port
	Target string // path and query as sent, never the absolute form; "*" for OPTIONS *
	Proto  string // "HTTP/1.0", "HTTP/1.1", "HTTP/2.0" or "HTTP/3.0"
	Client netip.Addr

	// These say how Client is known, on the edge that the client reached.
	Announced bool // the connection began with a PROXY line that named an address
	Standing  Standing

	// KeySpace is set on a peer's request, to tell which origin the sender has for
	// the target. Earlier releases leave it empty.
	KeySpace string

	// Header lacks Host, Content-Length and Transfer-Encoding.
	Header Header

	// Queued, if set, is called by the origin client, in another goroutine, if the
	// request waits a second or more for a connection.
	Queued func()

	// Impersonal tells the origin client that any credential in Header is the site's own.
	Impersonal bool

	Length int64     // of Body; -1 if unknown
	Body   io.Reader // nil if there is none

	// Admission is the handler's. Hit sets it, and Serve is given it back.
	Admission Admission

	// Interims, if not nil, takes the interim responses that this request causes.
	// The one that Serve is given never waits, and any goroutine may call it, even
	// after Serve has returned, when it does nothing.
	Interims InterimSink
}

// Standing says whether a request's Client is known to have made the request.
type Standing uint8

const (
	Direct  Standing = iota // it made the connection, and is no trusted proxy
	Proxy                   // it is a trusted proxy, and gave no sign of speaking for another
	Relayed                 // a header names it, or it is a proxy that speaks for someone unnamed
)

// Admission is what was decided of a client's request, so that it is decided,
// and charged for, only once. Only Password borrows from the request.
type Admission struct {
	Decided bool
	Ruling  uint8
	Private bool // a guard admitted it that others may not pass
	Site    string
	Config  uint64 // tells the config that ruled from a later one

	// Password is the Authorization that a password_file took out of the header.
	Password string
	Link     LinkToken
}

// Clone returns a copy of r that borrows nothing, and whose interim responses
// go nowhere.
func (r *Request) Clone() *Request {
	size := len(r.Method) + len(r.Scheme) + len(r.Host) + len(r.Target) + len(r.Proto) + len(r.KeySpace)
	for _, f := range r.Header {
		size += len(f.Name) + len(f.Value)
	}
	var text strings.Builder
	text.Grow(size)
	own := func(s string) string {
		text.WriteString(s)
		return text.String()[text.Len()-len(s):]
	}
	c := *r
	c.Interims = nil
	c.Admission.Password = strings.Clone(r.Admission.Password)
	c.Method, c.Scheme, c.Host = own(r.Method), own(r.Scheme), own(r.Host)
	c.Target, c.Proto, c.KeySpace = own(r.Target), own(r.Proto), own(r.KeySpace)
	c.Header = make(Header, len(r.Header))
	for i, f := range r.Header {
		c.Header[i] = Field{own(f.Name), own(f.Value)}
	}
	return &c
}
