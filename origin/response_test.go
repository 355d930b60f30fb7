package origin

import (
	"bufio"
	"errors"
	"io"
	"net"
	"net/http"
	"net/textproto"
	"slices"
	"strings"
	"testing"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

const (
	statusOK = "HTTP/1.1 200 OK\r\n"
	chunked  = statusOK + "Transfer-Encoding: chunked\r\n\r\n"
)

func TestResponsesAreRead(t *testing.T) {
	for _, c := range []struct{ name, answer, fields, body string }{
		{"order and case", statusOK + "b-b:2\r\nETAG : \t\"x\" \r\nb-b: 3\r\nEmpty:\r\nContent-Length: 2\r\n\r\nhi", "B-B: 2\r\nEtag: \"x\"\r\nB-B: 3\r\nEmpty: \r\n", "hi"},
		{"hop by hop", statusOK + "Connection: close, X-Hop\r\nX-Hop: 1\r\nKeep-Alive: 5\r\nUpgrade: h2\r\nPragma: no-cache\r\n\r\nhi", "Pragma: no-cache\r\n", "hi"},
		{"folded, bare LF", "HTTP/1.0 200\nA: 1 \n\t 2\n\nhi", "A: 1 2\r\n", "hi"},
		{"interim", "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Hints\r\nLink: <a>\r\n\r\n" + statusOK + "\r\nhi", "", "hi"},
		{"chunked", chunked + "1\r\nh\r\n1;x=y\r\ni\r\n0\r\n\r\n", "", "hi"},
		{"trailer", chunked + "2\r\nhi\r\n0\r\nA: 0\r\n\r\n", "", "hi"},
		{"chunked beats length", statusOK + "Content-Length: 1\r\nTransfer-Encoding: Chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n", "", "hi"},
		{"equal lengths", statusOK + "Content-Length: 2, 2\r\nContent-Length: 2\r\n\r\nhi there", "", "hi"},
		{"unknown coding", statusOK + "Transfer-Encoding: identity\r\n\r\nhi", "", "hi"},
		{"304 with a length", "HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n", "", ""},
		{"long line", statusOK + "A: " + strings.Repeat("a", 40000) + "\r\n\r\n", "A: " + strings.Repeat("a", 40000) + "\r\n", ""},
	} {
		resp, body, err := fetch(t, newClient(t, Config{}, cannedOrigin(t, c.answer)), request("GET", "/"))
		if err != nil || string(resp.Fields) != c.fields || body != c.body {
			t.Errorf("%s: fields %.80q, body %q, error %v", c.name, resp.Fields, body, err)
		}
	}
}

func TestSmallBodyComesWithItsHead(t *testing.T) {
	for _, answer := range []string{statusOK + "Content-Length: 2\r\n\r\nhi", chunked + "1\r\nh\r\n1\r\ni\r\n0\r\n\r\n"} {
		answer = strings.Replace(answer, "\r\n", "\r\nCache-Status: a; hit\r\nCache-Status: b\r\n", 1)
		var resp message.Response
		err := newClient(t, Config{}, cannedOrigin(t, answer)).Fetch(t.Context(), request("GET", "/"), &resp)
		if err != nil || string(resp.Data) != "hi" || resp.Length != 2 || resp.Body != nil || resp.CacheStatus != "a; hit, b" || resp.Fields != "" {
			t.Errorf("%q: %+v, %v", answer, resp, err)
		}
	}
}

func TestBadResponsesAreErrors(t *testing.T) {
	for answer, cause := range map[string]string{
		"":                                                          "without an answer",
		"SSH-2.0-OpenSSH\r\n":                                       "not an HTTP/1 response",
		"HTTP/1.1 99 Low\r\n\r\n":                                   "not an HTTP/1 response",
		statusOK + "A: 1\r\n":                                       "unexpected EOF",
		statusOK + "No colon\r\n\r\n":                               "malformed header",
		statusOK + " Leading: space\r\n\r\n":                        "malformed header",
		statusOK + "A: 1\rSet-Cookie: x\r\n\r\n":                    "control character",
		statusOK + "Content-Length: -1\r\n\r\n":                     "bad Content-Length",
		statusOK + "Content-Length: 1, 2\r\n\r\nhi":                 "bad Content-Length",
		statusOK + "Transfer-Encoding: gzip, chunked\r\n\r\n":       "unsupported Transfer-Encoding",
		statusOK + "Transfer-Encoding: chunked, x\r\n\r\n":          "not the last",
		statusOK + strings.Repeat("A: 1\r\n", maxHeadSize/5):        "over 64 KiB",
		strings.Repeat("HTTP/1.1 100 Continue\r\n\r\n", maxInterim): "interim",
		"HTTP/1.1 101 Switching\r\nUpgrade: x\r\n\r\n":              "unasked",
		statusOK + "Content-Length: 3\r\n\r\nhi":                    "cut short",
		chunked + "2\r\nhi\r\n":                                     "cut short",
		chunked + "2\r\nhi\r\n0\r\n":                                "cut short",
		chunked + "20\r\nhi0\r\n\r\n":                               "cut short",
		chunked + "zz\r\n":                                          "cut short",
	} {
		_, _, err := fetch(t, newClient(t, Config{}, cannedOrigin(t, answer)), request("GET", "/"))
		if err == nil || errors.Is(err, io.EOF) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.70q: error %v, want %q", answer, err, cause)
		}
	}
}

func TestStrayBytesNeverAnswerTheNextRequest(t *testing.T) {
	strays := make(chan struct{})
	c := newClient(t, Config{}, rawOrigin(t, func(n int, conn net.Conn, in *bufio.Reader) {
		skipRequest(in)
		send(conn, statusOK+"Content-Length: 5\r\n\r\nright")
		if n == 1 {
			<-strays
			send(conn, statusOK+"Content-Length: 5\r\n\r\nwrong")
			<-strays
		}
		skipRequest(in)
	}))
	mustFetch(t, c, request("GET", "/a"))
	strays <- struct{}{}
	strays <- struct{}{}
	if _, body := mustFetch(t, c, request("GET", "/b")); body != "right" {
		t.Errorf("body = %q", body)
	}
}

// Whatever both parsers accept, they read alike.
func FuzzHead(f *testing.F) {
	f.Add(statusOK + "a:1\r\n b\r\nContent-Length: 3\r\nConnection: close\r\n\r\n")
	f.Add(chunked)
	f.Add("HTTP/1.0 404\nx-y :\n\n")
	f.Fuzz(func(t *testing.T, text string) {
		h, err := readHead(bufio.NewReaderSize(strings.NewReader(text), 16), new([]byte))
		if err != nil {
			return
		}
		var again []byte
		ours := http.Header{}
		for name, value := range h.fields.All() {
			if name != textproto.CanonicalMIMEHeaderKey(name) || value != message.Trim(value) || strings.ContainsAny(value, "\r\n\x00") {
				t.Fatalf("field %q: %q is not normal", name, value)
			}
			again = message.AppendField(again, name, value)
			ours.Add(name, value)
		}
		if string(again) != string(h.fields) {
			t.Fatalf("%q is not a block", h.fields)
		}
		theirs, err := http.ReadResponse(bufio.NewReader(strings.NewReader(text)), nil)
		if err != nil || strings.Contains(text, " :") {
			return // net/http keeps such a space in the name
		}
		if theirs.StatusCode != h.status {
			t.Fatalf("status %d, net/http's %d", h.status, theirs.StatusCode)
		}
		if !message.Bodiless(h.status) && theirs.ProtoMinor == 1 && theirs.ContentLength != h.length {
			t.Fatalf("length %d, net/http's %d", h.length, theirs.ContentLength)
		}
		sameWords := func(a, b string) bool { return slices.Equal(strings.Fields(a), strings.Fields(b)) }
		for name, values := range ours {
			if !slices.EqualFunc(values, theirs.Header[name], sameWords) {
				t.Fatalf("%s: %q, net/http's %q", name, values, theirs.Header[name])
			}
		}
	})
}

func smallAnswers(t testing.TB) *Client {
	answer := []byte(statusOK + "Server: x\r\nDate: Sat, 02 Jan 2027 04:00:00 GMT\r\nContent-Type: text/plain\r\nConnection: keep-alive\r\n" +
		"Content-Length: 1024\r\n\r\n" + strings.Repeat("x", 1024))
	return newClient(t, Config{}, rawOrigin(t, func(_ int, conn net.Conn, in *bufio.Reader) {
		for skipRequest(in) {
			_, _ = conn.Write(answer)
		}
	}))
}

func TestFetchAllocatesOnlyFieldsAndBody(t *testing.T) {
	c, req, resp := smallAnswers(t), request("GET", "/a", "Accept: */*"), new(message.Response)
	allocs := testkit.Allocations(t, 200, func() {
		resp.Reset()
		if c.Fetch(t.Context(), req, resp) != nil || len(resp.Data) != 1024 {
			t.Fatal("no whole answer")
		}
	})
	if allocs > 2 {
		t.Errorf("%v allocations a fetch, want 2", allocs)
	}
}

func BenchmarkFetch(b *testing.B) {
	c, req, resp := smallAnswers(b), request("GET", "/a", "Accept: */*"), new(message.Response)
	b.ReportAllocs()
	for b.Loop() {
		resp.Reset()
		if c.Fetch(b.Context(), req, resp) != nil {
			b.Fatal("no answer")
		}
	}
}
