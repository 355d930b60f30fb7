package origin

import (
	"bufio"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

func post(body string, fields ...string) *message.Request {
	req := request("POST", "/", fields...)
	req.Body, req.Length = strings.NewReader(body), int64(len(body))
	return req
}

func echoOrigin(t *testing.T, name string, count *atomic.Int32) string {
	return startOrigin(t, func(w http.ResponseWriter, r *http.Request) {
		count.Add(1)
		body, _ := io.ReadAll(r.Body)
		send(w, name+string(body))
	})
}

func TestAnyMethodGoesPastAServerThatRefuses(t *testing.T) {
	for _, body := range []string{"", "small", strings.Repeat("large", smallBody)} {
		c := newClient(t, Config{}, deadOrigin(t), echoOrigin(t, "b:", new(atomic.Int32)))
		if _, got := mustFetch(t, c, post(body)); got != "b:"+body {
			t.Errorf("got %d bytes for %d", len(got), len(body))
		}
	}
}

func TestAllDeadServersAreNamedOnOneLine(t *testing.T) {
	a, b := deadOrigin(t), deadOrigin(t)
	c := newClient(t, Config{}, a, b)
	for range 2 { // resting servers are still tried
		_, _, err := fetch(t, c, request("GET", "/"))
		if err == nil || !strings.Contains(err.Error(), a) || !strings.Contains(err.Error(), b) || strings.Contains(err.Error(), "\n") {
			t.Errorf("error = %v", err)
		}
	}
}

func TestSilentServerRestsAndComesBack(t *testing.T) {
	t.Parallel()
	var asked atomic.Int32
	first := startOrigin(t, func(w http.ResponseWriter, r *http.Request) {
		if asked.Add(1) == 1 {
			<-r.Context().Done()
		}
		send(w, "a")
	})
	c := newClient(t, Config{}, first, echoOrigin(t, "b", new(atomic.Int32)))
	silent, began := c.servers[0], time.Now()
	silent.timeout = 100 * time.Millisecond // only for the request that is meant to time out
	_, body := mustFetch(t, c, request("GET", "/"))
	silent.timeout = DefaultTimeout
	// The rest is made longer, so that it cannot end by itself.
	until := silent.restUntil.Swap(new(time.Now().Add(time.Hour)))
	if body != "b" || until == nil || until.Before(began.Add(restTime)) || time.Until(*until) > restTime {
		t.Fatalf("body %q, and the first server rests until %v", body, until)
	}
	testkit.Await(t, "the first server to see its request", func() bool { return asked.Load() == 1 })
	for range 3 {
		if _, body := mustFetch(t, c, request("GET", "/")); body != "b" || asked.Load() != 1 {
			t.Fatalf("body %q after %d requests to the first server", body, asked.Load())
		}
	}
	silent.restUntil.Store(new(time.Now().Add(-time.Second)))
	for range 2 {
		if _, body := mustFetch(t, c, request("GET", "/")); body != "a" {
			t.Errorf("after its rest, body = %q", body)
		}
	}
}

func TestOnlyReadsGoPastAGatewayError(t *testing.T) {
	for _, c := range []struct {
		req  *message.Request
		code string
		want int
	}{{request("GET", "/"), "503", 200}, {request("GET", "/"), "500", 500}, {request("DELETE", "/"), "503", 503}, {post(""), "502", 502}} {
		client := newClient(t, Config{}, cannedOrigin(t, "HTTP/1.1 "+c.code+" No\r\n\r\n"), echoOrigin(t, "b", new(atomic.Int32)))
		if resp, _ := mustFetch(t, client, c.req); resp.Status != c.want {
			t.Errorf("%s after %s: status %d, want %d", c.req.Method, c.code, resp.Status, c.want)
		}
	}
}

func TestOnlyIdempotentRequestsAreSentTwice(t *testing.T) {
	for method, again := range map[string]bool{"GET": true, "DELETE": true, "POST": false, "PATCH": false, "LOCK": false} {
		var seen atomic.Int32
		// Each connection answers once, and closes on the second request.
		first := rawOrigin(t, func(_ int, conn net.Conn, in *bufio.Reader) {
			skipRequest(in)
			seen.Add(1)
			send(conn, statusOK+"Content-Length: 0\r\n\r\n")
			if skipRequest(in) {
				seen.Add(1)
			}
		})
		c := newClient(t, Config{}, first, echoOrigin(t, "b", &seen))
		mustFetch(t, c, request("GET", "/"))
		keepFresh(c)
		_, _, err := fetch(t, c, request(method, "/", "Idempotency-Key: 1"))
		if sent := seen.Load() - 1; (err == nil) != again || (sent == 2) != again {
			t.Errorf("%s: sent %d times, error %v", method, sent, err)
		}
	}
}

func TestClosedIdleConnectionDoesNotFailAPost(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }))
	t.Cleanup(server.Close)
	c := newClient(t, Config{RootCAs: server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}, server.URL)
	for range 3 {
		if _, body := mustFetch(t, c, post("x")); body != "x" {
			t.Errorf("body = %q", body)
		}
		server.CloseClientConnections()
	}
}

func TestIdleConnectionsAreReaped(t *testing.T) {
	c := smallAnswers(t)
	mustFetch(t, c, request("GET", "/"))
	g := c.servers[0].gate
	g.update(g.reap)
	if len(g.idle) != 1 {
		t.Fatal("a fresh connection was reaped")
	}
	g.idle[0].idleSince = time.Now().Add(-idleTime)
	if (need{server: c.servers[0]}).metBy(g.idle[0]) {
		t.Error("an old connection was offered to a POST")
	}
	g.update(g.reap)
	if countsOf(c).idle != 0 {
		t.Error("an old connection was kept")
	}
}

func TestTLSFaultsNameTheirRemedy(t *testing.T) {
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	roots := server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs
	plain := strings.Replace(startOrigin(t, http.NotFound), "http:", "https:", 1)
	for remedy, c := range map[string]*Client{
		"origin_ca_file": newClient(t, Config{}, server.URL),
		"not wrong.test": newClient(t, Config{RootCAs: roots, Host: "wrong.test:8443"}, server.URL),
		"write http://":  newClient(t, Config{}, plain),
	} {
		if _, _, err := fetch(t, c, request("GET", "/")); err == nil || !strings.Contains(err.Error(), remedy) {
			t.Errorf("error = %v, want %q", err, remedy)
		}
	}
}

func TestBadConfigIsRefused(t *testing.T) {
	good := []*url.URL{{Scheme: "http", Host: "a.test"}}
	for cause, config := range map[string]Config{
		"no URL":                           {},
		"need a URL that starts with http": {URLs: []*url.URL{{Scheme: "ftp", Host: "a.test"}}},
		"u:xxxxx@":                         {URLs: []*url.URL{{Scheme: "http", Host: "a.test", User: url.UserPassword("u", "secret")}}},
		"no query":                         {URLs: []*url.URL{{Scheme: "http", Host: "a.test", RawQuery: "a"}}},
		"need a host":                      {URLs: good, Host: "a b"},
		"not a valid":                      {URLs: good, Header: message.Header{{Name: "A", Value: "1\r\nB: 2"}}},
		"by origin_host":                   {URLs: good, Header: message.Header{{Name: "host", Value: "b"}}},
		"the edge sets":                    {URLs: good, Header: message.Header{{Name: "Content-Length", Value: "1"}}},
	} {
		if _, err := New(config); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("error = %v, want %q", err, cause)
		}
	}
}
