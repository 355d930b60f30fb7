package testbed_test

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/quic-go/quic-go/http3"
)

// overEveryProtocol runs a scenario once for each way that a client can connect.
// It gets a new target of each edge in turn, so that e1 is both owner and not.
func overEveryProtocol(t *testing.T, cdn *testCDN, scenario func(t *testing.T, cdn *testCDN, target string)) {
	h2 := cdn.newTransport()
	h2.Protocols = new(http.Protocols)
	h2.Protocols.SetHTTP2(true)
	h3 := &http3.Transport{TLSClientConfig: cdn.newTransport().TLSClientConfig, DisableCompression: true}
	t.Cleanup(func() { _ = h3.Close() })
	for _, p := range []struct {
		name, scheme string
		major        int
		transport    http.RoundTripper
	}{{"plain", "http", 1, cdn.newTransport()}, {"h1", "https", 1, cdn.newTransport()}, {"h2", "https", 2, h2}, {"h3", "https", 3, h3}} {
		t.Run(p.name, func(t *testing.T) {
			view := cdn.in(t).over(p.scheme, p.transport)
			if resp := view.getVia("e1", "/"); resp.ProtoMajor != p.major {
				t.Fatalf("spoke %s", resp.Proto)
			}
			for _, edge := range view.edges() {
				scenario(t, view, view.targetOwnedBy(edge, "/"+p.name+"/"))
			}
		})
	}
}

func TestRangesOverEveryProtocol(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 2, withTLS())
	file := randomBytes("ranges", 2<<20+100)
	overEveryProtocol(t, cdn, func(t *testing.T, cdn *testCDN, target string) {
		cdn.origin.serveBody(target, file, cacheForAnHour, `Etag: "1"`)
		for _, c := range []struct {
			header string
			status int
			body   []byte
		}{
			{"Range: bytes=-1", 206, file[len(file)-1:]},
			{"Accept: */*", 200, file},
			{"Range: bytes=10-19", 206, file[10:20]},
			{"Range: bytes=1048570-1048580", 206, file[1048570:1048581]},
			{`If-None-Match: "1"`, 304, nil},
		} {
			if resp := cdn.getVia("e1", target, c.header); resp.StatusCode != c.status || !bytes.Equal([]byte(resp.body), c.body) {
				t.Errorf("%s, %s: status %d with %d bytes", target, c.header, resp.StatusCode, len(resp.body))
			}
		}
		if resp := cdn.getVia("e1", target, "Range: bytes=9999999-"); resp.StatusCode != 416 {
			t.Errorf("%s, past the end: status %d", target, resp.StatusCode)
		}
		if resp := cdn.do(cdn.request("HEAD", "e1", target, nil)); resp.ContentLength != int64(len(file)) || !strings.Contains(resp.cacheStatus(), "hit") {
			t.Errorf("%s, HEAD: length %d, Cache-Status %q", target, resp.ContentLength, resp.cacheStatus())
		}
	})
}

func TestCutBodyNeverLooksWholeOverEveryProtocol(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 2, withTLS())
	overEveryProtocol(t, cdn, func(t *testing.T, cdn *testCDN, target string) {
		for _, header := range [][]string{{cacheForAnHour}, {cacheForAnHour, "Content-Length: 200000"}, {"Cache-Control: no-store"}} {
			cdn.origin.handle(target, func(w http.ResponseWriter, _ *http.Request) {
				for name, values := range headerOf(header...) {
					w.Header()[name] = values
				}
				_, _ = w.Write(make([]byte, 100000))
				w.(http.Flusher).Flush()
				panic(http.ErrAbortHandler)
			})
			// An error of the edge's own is as good as a cut.
			if resp, err := cdn.try(cdn.request("GET", "e1", target, nil)); err == nil && resp.StatusCode != http.StatusBadGateway {
				t.Errorf("%s, %v: status %d and a clean end after %d bytes", target, header, resp.StatusCode, len(resp.body))
			}
		}
		cdn.origin.serve(target, cacheForAnHour)
		if resp := cdn.getVia("e1", target); resp.body != bodyOf(target) {
			t.Errorf("%s, afterwards: status %d with %d bytes", target, resp.StatusCode, len(resp.body))
		}
	})
}

func TestEventsArriveAtOnceOverEveryProtocol(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 2, withTLS())
	overEveryProtocol(t, cdn, func(t *testing.T, cdn *testCDN, target string) {
		heard, left := make(chan struct{}, 1), make(chan struct{})
		cdn.origin.handle(target, func(w http.ResponseWriter, r *http.Request) {
			defer close(left)
			w.Header().Set("Content-Type", "text/event-stream")
			w.Header().Set("Cache-Control", "no-cache")
			for i := 0; r.Context().Err() == nil; i++ {
				_, _ = fmt.Fprintln(w, "data:", i)
				w.(http.Flusher).Flush()
				select {
				case <-heard:
				case <-r.Context().Done():
				}
			}
		})
		resp := cdn.open(cdn.request("GET", "e1", target, nil).WithContext(patiently(t)))
		events := bufio.NewReader(resp.Body)
		for i := range 3 {
			if line, err := events.ReadString('\n'); err != nil || line != fmt.Sprintln("data:", i) {
				t.Fatalf("%s: event %d is %q, %v", target, i, line, err)
			}
			heard <- struct{}{}
		}
		_ = resp.Body.Close()
		select {
		case <-left:
		case <-patiently(t).Done():
			t.Errorf("%s: the origin's stream outlived its client", target)
		}
	})
}

func TestUploadsAreNotBufferedOverEveryProtocol(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1, withTLS())
	rest := randomBytes("upload", 1<<20)
	overEveryProtocol(t, cdn, func(t *testing.T, cdn *testCDN, target string) {
		upload, client := io.Pipe()
		cdn.origin.handle(target, func(w http.ResponseWriter, r *http.Request) {
			_, _ = io.ReadFull(r.Body, make([]byte, len("first")))
			go func() { // the client sends on only when the origin has the first part
				_, _ = client.Write(rest)
				_ = client.Close()
			}()
			got, _ := io.ReadAll(r.Body)
			_, _ = w.Write(got)
		})
		go func() { _, _ = io.WriteString(client, "first") }()
		if resp := cdn.do(cdn.request("POST", "e1", target, upload).WithContext(patiently(t))); resp.body != string(rest) {
			t.Errorf("status %d with %d bytes", resp.StatusCode, len(resp.body))
		}
	})
}
