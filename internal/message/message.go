package message

import (
	"context"
	"io"
	"iter"
	"net/netip"
	"strings"
	"time"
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

// HostName strips a Host field of its port, final dot and letter case.
func HostName(field string) string {
	if colon := strings.LastIndexByte(field, ':'); colon >= 0 && !strings.HasSuffix(field, "]") {
		field = field[:colon]
	}
	return strings.ToLower(strings.TrimSuffix(field, "."))
}

// WithoutFalsePort drops what stands in a Host's port but is no number. Only the
// name was checked, and an origin could read a second one in "a.test:,b.test".
func WithoutFalsePort(hostField string) string {
	colon := strings.LastIndexByte(hostField, ':')
	if colon < 0 || strings.HasSuffix(hostField, "]") || strings.Trim(hostField[colon+1:], "0123456789") == "" {
		return hostField
	}
	return hostField[:colon]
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

// Response is a response's head and the means to get its body.
//
// Its header is Fields, Extra and CacheStatus together. None of them holds
// Content-Length or a hop-by-hop field, which are the protocol's to write;
// only a 101 keeps its Connection and Upgrade.
type Response struct {
	Status      int
	Fields      Lines
	Extra       []byte // more lines in the form of Lines, in a buffer that Reset keeps
	CacheStatus string // the Cache-Status field; "" for none
	Provenance  Provenance
	OriginWait  time.Duration // that this request spent waiting for the origin's head; 0 if it did not ask

	// Length is the size of the body, or -1 if unknown. In the answer to a
	// HEAD it is what a GET would get, and Data and Body are nil.
	Length int64
	Data   []byte // the start of the body, at hand now; never changed or reused
	Body   Body   // the rest; nil if Data is all
	AtHand int    // how many bytes Body is known to yield before it waits

	Tunnel io.ReadWriteCloser // the far end of a 101
}

// Provenance says whose request got a response from the origin. Edges tell
// each other, and clients never see it. The values travel on the peer link.
type Provenance uint8

const (
	Unstated   Provenance = iota // by a member that does not keep track
	Guest                        // it had no credential, other than those that the response varies on
	Personal                     // it had one
	Confirming                   // it had one, and the sender is now asking as a guest too
)

// Reset empties r for another request.
func (r *Response) Reset() {
	*r = Response{Extra: r.Extra[:0]}
}

// Discard gives up the body, and empties r.
func (r *Response) Discard() {
	if r.Body != nil {
		r.Body.Close()
	}
	if r.Tunnel != nil {
		_ = r.Tunnel.Close() // nothing was written that could be lost
	}
	r.Reset()
}

// Add adds a field to Extra.
func (r *Response) Add(name, value string) {
	r.Extra = AppendField(r.Extra, name, value)
}

// All yields the whole header. The strings are good until r changes.
func (r *Response) All() iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for _, lines := range [...]Lines{r.Fields, Lines(Borrow(r.Extra))} {
			for name, value := range lines.All() {
				if !yield(name, value) {
					return
				}
			}
		}
		if r.CacheStatus != "" {
			yield("Cache-Status", r.CacheStatus)
		}
	}
}

// Bodiless reports whether a status never has a body (RFC 9110 §6.4.1).
// Protocols send no Content-Length with one.
func Bodiless(status int) bool {
	return status < 200 || status == 204 || status == 304
}

// DropBody closes the body and keeps the head.
func (r *Response) DropBody() {
	if r.Body != nil {
		r.Body.Close()
	}
	r.Data, r.Body, r.AtHand = nil, nil, 0
}

// Omit drops fields from Fields. That is shared and cannot change, so the
// others move to Extra.
func (r *Response) Omit(drop func(name string) bool) {
	for name := range r.Fields.All() {
		if drop(name) {
			r.Fields, r.Extra = "", r.Fields.AppendWithout(r.Extra, drop)
			return
		}
	}
}

// Remove drops fields from all of the header.
func (r *Response) Remove(drop func(name string) bool) {
	// In place: what is written never gets ahead of what is read.
	r.Extra = Lines(Borrow(r.Extra)).AppendWithout(r.Extra[:0], drop)
	r.Omit(drop)
	if drop("Cache-Status") {
		r.CacheStatus = ""
	}
}
