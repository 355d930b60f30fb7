package origin

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"

	"github.com/ringcdn/ringcdn/internal/message"
)

// smallBody is the largest body that may leave in one write with its head.
const smallBody = 8 << 10

// outgoing is a request on its way to a server.
type outgoing struct {
	site   string // whose queue it waits in
	method string
	host   string // in place of the server's, unless ""
	target string
	header message.Header
	added  message.Header // replaces fields of header
	s3     *S3

	personal bool // header has a client's credential

	queued func() // see [message.Request.Queued]; may be nil

	// These are for interim responses, and nil where those are dropped, as after a redirect.
	client *Client
	asked  *message.Request

	body   io.Reader
	length int64  // -1 if unknown
	first  []byte // read from body already
	sent   bool   // some server may have seen it
}

// setBody takes what has arrived of a small body. That is usually all of it,
// which saves a goroutine and a write.
func (o *outgoing) setBody(body io.Reader, length int64) error {
	if body == nil || length == 0 {
		return nil
	}
	o.body, o.length = body, length
	if length < 0 || length > smallBody {
		return nil
	}
	if whole, ok := body.(*bytes.Buffer); ok {
		o.first = whole.Next(int(length))
		return nil
	}
	o.first = make([]byte, length)
	n, err := body.Read(o.first)
	o.first = o.first[:n]
	if err != nil && o.streams() {
		return uploadError(err)
	}
	return nil
}

// streams reports whether some of the body is still to come from the client.
func (o *outgoing) streams() bool {
	return o.body != nil && int64(len(o.first)) != o.length
}

func (o *outgoing) interimsFrom(s *server) func(*message.Response) {
	return func(resp *message.Response) {
		if o.asked != nil && o.asked.Interims != nil {
			o.client.translate(s, o.asked, resp)
			o.asked.Interims.Interim(resp)
		}
	}
}

func (o *outgoing) reads() bool {
	return o.method == http.MethodGet || o.method == http.MethodHead
}

// replayable reports whether sending o twice does no harm (RFC 9110 §9.2.2).
func (o *outgoing) replayable() bool {
	switch o.method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete:
		return !o.streams()
	}
	return false
}

// hasOddBody reports whether o has a body that its method gives no meaning
// (RFC 9110 §9.3). Some servers read such a body as the next request.
func (o *outgoing) hasOddBody() bool {
	switch o.method {
	case http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodDelete:
		return o.body != nil
	}
	return false
}

func (o *outgoing) maySend() bool {
	return !o.sent || o.replayable()
}

func (o *outgoing) appendHead(dst []byte, host, base string) []byte {
	dst = append(append(dst, o.method...), ' ')
	if o.target != "*" {
		dst = append(dst, base...)
	}
	dst = appendTarget(dst, o.target)
	dst = append(dst, " HTTP/1.1\r\n"...)
	dst = message.AppendField(dst, "Host", cmp.Or(o.host, host))
	if o.hasOddBody() {
		dst = message.AppendField(dst, "Connection", "close")
	}
	for _, f := range o.header {
		if !o.replaces(f.Name) {
			dst = message.AppendField(dst, f.Name, f.Value)
		}
	}
	for _, f := range o.added {
		if f.Value != "" {
			dst = message.AppendField(dst, f.Name, f.Value)
		}
	}
	switch {
	case o.length < 0:
		dst = message.AppendField(dst, "Transfer-Encoding", "chunked")
	case o.length > 0, o.method == http.MethodPost, o.method == http.MethodPut, o.method == http.MethodPatch:
		dst = strconv.AppendInt(append(dst, "Content-Length: "...), o.length, 10)
		dst = append(dst, "\r\n"...)
	}
	return append(dst, "\r\n"...)
}

// replaces reports whether an added field takes the place of a client's. Other
// spellings count, or a CGI origin could read the client's value under its name.
func (o *outgoing) replaces(name string) bool {
	return slices.ContainsFunc(o.added, func(f message.Field) bool { return message.SameToCGI(f.Name, name) })
}

// appendTarget escapes only what would end a request line. HTTP/2 and HTTP/3
// can carry a space in a target.
func appendTarget(dst []byte, target string) []byte {
	start := 0
	for i := range len(target) {
		if c := target[i]; c <= ' ' || c == 0x7f {
			dst = fmt.Appendf(append(dst, target[start:i]...), "%%%02X", c)
			start = i + 1
		}
	}
	return append(dst, target[start:]...)
}
