package testbed_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync"
	"testing"
)

const (
	strongTag = `Etag: "v1"`
	longAgo   = "Last-Modified: Mon, 01 Jan 2024 00:00:00 GMT"
)

// door is one edge of three, as a client's way to objects that e1 owns.
type door struct {
	*testCDN
	edge string
}

// throughEveryEdge runs a story through the owner, and through each other edge.
func throughEveryEdge(t *testing.T, story func(t *testing.T, d door), options ...option) {
	t.Parallel()
	cdn := startCDN(t, 3, options...)
	for _, edge := range []string{"e1", "e2", "e3"} {
		t.Run(edge, func(t *testing.T) { story(t, door{cdn.in(t), edge}) })
	}
}

// target returns a target under prefix that e1 owns and no other door uses.
func (d door) target(prefix string) string {
	return d.targetOwnedBy("e1", prefix+"-"+d.edge+"-")
}

func (d door) get(target string, headers ...string) response {
	d.t.Helper()
	return d.getVia(d.edge, target, headers...)
}

func (d door) ask(method, target string, headers ...string) *http.Request {
	return d.request(method, d.edge, target, nil, headers...)
}

// expect checks a response's status and body, and that the owner's member of
// Cache-Status has the given text.
func (d door) expect(resp response, status int, body, cacheStatus string) {
	d.t.Helper()
	owner, _, _ := strings.Cut(resp.cacheStatus(), ",")
	if resp.StatusCode != status || resp.body != body || !strings.Contains(owner, cacheStatus) {
		d.t.Errorf("%s %v: got %d (%s) with %d bytes %.60q; want %d (%s) with %d bytes %.60q",
			resp.Request.URL.RequestURI(), resp.Request.Header, resp.StatusCode, resp.cacheStatus(), len(resp.body), resp.body,
			status, cacheStatus, len(body), body)
	}
}

func (d door) expectFetches(target string, want int) {
	d.t.Helper()
	if got := d.origin.fetches(target); got != want {
		d.t.Errorf("origin fetches of %s = %d, want %d", target, got, want)
	}
}

// latch holds an origin's answers back until it is opened.
type latch struct {
	once   sync.Once
	opened chan struct{}
}

func newLatch() *latch { return &latch{opened: make(chan struct{})} }

func (l *latch) open() { l.once.Do(func() { close(l.opened) }) }

func (l *latch) wait(r *http.Request) {
	select {
	case <-l.opened:
	case <-r.Context().Done():
	}
}

func (l *latch) before(h http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		l.wait(r)
		h(w, r)
	}
}

// crowd sends requests at once, calls sent when all are on their way, and
// returns the responses in order.
func (d door) crowd(n int, request func(i int) *http.Request, sent func()) []response {
	d.t.Helper()
	responses, errs := make([]response, n), make([]error, n)
	var writing, reading sync.WaitGroup
	for i := range n {
		writing.Add(1)
		wrote := sync.OnceFunc(writing.Done)
		req := request(i)
		req = req.WithContext(httptrace.WithClientTrace(req.Context(), &httptrace.ClientTrace{
			WroteRequest: func(httptrace.WroteRequestInfo) { wrote() },
		}))
		reading.Go(func() {
			defer wrote()
			responses[i], errs[i] = d.try(req)
		})
	}
	writing.Wait()
	sent()
	reading.Wait()
	for _, err := range errs {
		must(d.t, err)
	}
	return responses
}

// reply answers as it is told, whatever the request's range or conditions.
// A body over 2 KiB goes without a length, unless the lines give one.
func reply(status int, body string, headers ...string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		for name, values := range headerOf(headers...) {
			w.Header()[name] = values
		}
		w.WriteHeader(status)
		_, _ = io.Copy(w, io.LimitReader(strings.NewReader(body), int64(len(body)))) // in pieces, without a copy of all
	}
}

// sendPart sends the start of a body at once.
func sendPart(w http.ResponseWriter, r *http.Request, part string, headers ...string) {
	reply(http.StatusOK, part, headers...)(w, r)
	_ = http.NewResponseController(w).Flush()
}

func lengthOf(body string) string { return fmt.Sprint("Content-Length: ", len(body)) }

func randomText(seed string, size int) string { return string(randomBytes(seed, size)) }
