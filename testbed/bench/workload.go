package main

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/ringcdn/ringcdn/testbed"
)

// workload is the requests of a row, and what must come back.
type workload struct {
	size    int      // of each object
	objects int      // how many; 0 is 1
	names   []string // of the objects, if they are not 0, 1, 2, ...
	links   []string // whole targets that all lead to one object, in place of names
	outcome outcome
	upload  int  // the size of a POST's body; 0 for a GET
	text    bool // the objects are pages that compress
	tls     bool
	streams int           // at a time on each HTTP/2 connection; 0 for HTTP/1.1
	header  []string      // lines besides Host
	settle  time.Duration // between filling the cache and checking it
	gap     time.Duration // between the requests of a connection that fills a cache

	// The response, if it is not a 200 with the whole object.
	status, bodySize int
	refused          bool // by a guard, from the first request on
}

// outcome is how a server must come by its responses.
type outcome int

const (
	hit         outcome = iota // from its cache: the origin sees nothing
	miss                       // from the origin, and stored: no URL comes twice
	pass                       // from the origin, and not stored
	revalidated                // from its cache, once the origin has confirmed it
)

// browserHeader is what a browser sends for an image on a site with analytics.
func browserHeader() []string {
	return []string{
		"Connection: keep-alive",
		`sec-ch-ua-platform: "Linux"`,
		"User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0.0.0 Safari/537.36",
		`sec-ch-ua: "Chromium";v="140", "Not=A?Brand";v="24"`,
		"sec-ch-ua-mobile: ?0",
		"Accept: image/avif,image/webp,image/apng,image/svg+xml,image/*,*/*;q=0.8",
		"Sec-Fetch-Site: same-origin",
		"Sec-Fetch-Mode: no-cors",
		"Sec-Fetch-Dest: image",
		"Referer: https://" + testbed.Host + "/products/garden/chairs?page=2",
		"Accept-Encoding: gzip, deflate, br, zstd",
		"Accept-Language: en-GB,en-US;q=0.9,en;q=0.8",
		"Cookie: _ga=GA1.1.1472583690.1767225600; _ga_X1Y2Z3=GS2.1.s1767225600$o4$g1$t1767229200$j60$l0$h0; consent=analytics%3Dyes%26ads%3Dno; theme=dark",
	}
}

func (w workload) count() int { return max(w.objects, len(w.names), len(w.links), 1) }

func (w workload) prefix() string {
	if w.text {
		return textPrefix + objectPrefix(w.size)
	}
	if w.outcome == pass {
		return "/pass" + objectPrefix(w.size)
	}
	return objectPrefix(w.size)
}

func (w workload) target(i int) string {
	if w.links != nil {
		return w.links[i]
	}
	if w.names != nil {
		return w.prefix() + w.names[i]
	}
	return w.prefix() + strconv.Itoa(i)
}

func (w workload) targets() []string {
	targets := make([]string, w.count())
	for i := range targets {
		targets[i] = w.target(i)
	}
	return targets
}

// afterTarget is all of a request that follows its target.
func (w workload) afterTarget() string {
	lines := append([]string{" HTTP/1.1", "Host: " + testbed.Host}, w.header...)
	if w.upload > 0 {
		lines = append(lines, "Content-Length: "+strconv.Itoa(w.upload))
	}
	return strings.Join(lines, "\r\n") + "\r\n\r\n" + strings.Repeat("u", w.upload)
}

func (w workload) method() string {
	if w.upload > 0 {
		return http.MethodPost
	}
	return http.MethodGet
}

func (w workload) request(i int) string { return w.method() + " " + w.target(i) + w.afterTarget() }

func (w workload) response() (status, size int) {
	if w.status != 0 {
		return w.status, w.bodySize
	}
	return http.StatusOK, w.size
}

func (w workload) url(s server) string {
	if w.tls {
		return "https://" + s.https.String()
	}
	return "http://" + s.http.String()
}

// check reads a response to its end, and compares it with what is due.
func (w workload) check(resp *http.Response, err error) error {
	if err != nil {
		return err
	}
	n, err := io.Copy(io.Discard, resp.Body)
	if status, size := w.response(); err == nil && (resp.StatusCode != status || n != int64(size)) {
		err = fmt.Errorf("got a %d of %d bytes, want a %d of %d", resp.StatusCode, n, status, size)
	}
	return cmp.Or(err, resp.Body.Close())
}

// ask sends one request on a connection with none under way, and checks the response.
func (w workload) ask(conn net.Conn) error {
	if _, err := io.WriteString(conn, w.request(0)); err != nil {
		return err
	}
	return w.check(http.ReadResponse(bufio.NewReader(conn), nil))
}

func (a *arena) dial(s server, secure bool) (net.Conn, error) {
	if secure {
		return tls.Dial("tcp", s.https.String(), a.trust())
	}
	return net.Dial("tcp", s.http.String())
}

// getSite sends a GET for the testbed's site to the server that url names.
func getSite(ctx context.Context, via http.RoundTripper, url string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	req.Host = testbed.Host
	return via.RoundTrip(req)
}
