package message

import (
	"io"
	"iter"
	"time"
)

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
