package wire

import (
	"bufio"
	"net/http"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"github.com/ringcdn/ringcdn/internal/message"
)

// translate fills in req as the client sent it, but for the body and for the
// order of fields with different names, which the library does not keep.
func translate(r *http.Request, req message.Request) *message.Request {
	req.Method, req.Host, req.Proto = r.Method, r.Host, r.Proto
	req.Target, req.Length = originForm(r.RequestURI), r.ContentLength
	req.Header = make(message.Header, 0, len(r.Header))
	for name, values := range r.Header {
		switch {
		case name == "Host", name == "Content-Length", name == "Transfer-Encoding":
		case name == "Cache-Control" && r.ProtoMajor == 1 && unsafe.StringData(values[0]) == inventedNoCache():
		default:
			for _, value := range values {
				req.Header = append(req.Header, message.Field{Name: name, Value: message.Trim(value)})
			}
		}
	}
	slices.SortStableFunc(req.Header, func(a, b message.Field) int { return strings.Compare(a.Name, b.Name) })
	return &req
}

// inventedNoCache locates the value of the Cache-Control that net/http adds to
// a request with "Pragma: no-cache". Only its address tells it from one that
// the client sent.
var inventedNoCache = sync.OnceValue(func() *byte {
	r, err := http.ReadRequest(bufio.NewReader(strings.NewReader("GET / HTTP/1.1\r\nPragma: no-cache\r\n\r\n")))
	if err != nil {
		panic(err)
	}
	return unsafe.StringData(r.Header.Get("Cache-Control"))
})

// originForm strips the scheme and authority from a target in absolute form
// (RFC 9112 §3.2.2), and leaves the rest as it was sent.
func originForm(target string) string {
	_, rest, absolute := strings.Cut(target, "://")
	if !absolute || target[0] == '/' {
		return target
	}
	switch i := strings.IndexAny(rest, "/?"); {
	case i < 0:
		return "/"
	case rest[i] == '?':
		return "/" + rest[i:]
	default:
		return rest[i:]
	}
}
