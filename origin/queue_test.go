package origin

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

// counts is the state of a client's first gate, and the descriptors of its whole pool.
type counts struct{ turns, waiting, idle, files int }

func countsOf(c *Client) counts {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	g := c.servers[0].gate
	n := counts{turns: g.turns, idle: len(g.idle), files: c.pool.files.used}
	for _, t := range g.queued {
		n.waiting += t.queue.Len()
	}
	return n
}

func awaitCounts(t *testing.T, c *Client, want counts) {
	t.Helper()
	if !testkit.Eventually(func() bool { return countsOf(c) == want }) {
		t.Fatalf("counts = %+v, want %+v", countsOf(c), want)
	}
}

// poolOf returns a pool with a budget of so many descriptors.
func poolOf(files int) *Pool {
	p := new(Pool)
	p.init()
	p.files.size = files
	return p
}

func clientOf(p *Pool, config Config, address string) *Client {
	config.URLs = []*url.URL{testkit.Value(ParseURL(address))}
	return p.Client(testkit.Value(config.Checked()))
}

// holdingOrigin never answers /hang, never ends /events, /socket or /part,
// and answers any other path with the connection's address.
func holdingOrigin(t *testing.T) string {
	return rawOrigin(t, func(_ int, conn net.Conn, in *bufio.Reader) {
		for {
			req, err := http.ReadRequest(in)
			if err != nil {
				return
			}
			switch from := conn.RemoteAddr().String(); req.URL.Path {
			case "/hang":
			case "/events":
				send(conn, statusOK+"Content-Type: text/event-stream\r\n\r\n")
			case "/socket":
				send(conn, "HTTP/1.1 101 Switching Protocols\r\n\r\n")
			case "/part":
				send(conn, statusOK+"Content-Length: 2\r\n\r\na")
			default:
				send(conn, fmt.Sprint(statusOK, "Content-Length: ", len(from), "\r\n\r\n", from))
			}
		}
	})
}

// hang starts n requests that get no answer. They last until stop, or the end of the test.
func hang(t *testing.T, c *Client, n int) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	for range n {
		running.Go(func() {
			if err := c.Fetch(ctx, request("GET", "/hang"), new(message.Response)); !errors.Is(err, context.Canceled) && t.Context().Err() == nil {
				t.Errorf("a hung request ended with %v", err)
			}
		})
	}
	t.Cleanup(running.Wait)
	return func() { cancel(); running.Wait() }
}

// begin returns a response whose body has not been read.
func begin(t *testing.T, c *Client, target string) *message.Response {
	t.Helper()
	resp := new(message.Response)
	testkit.Must(t, c.Fetch(t.Context(), request("GET", target, "Upgrade: websocket"), resp))
	t.Cleanup(resp.Discard)
	return resp
}

func TestBurstStaysWithinTheOriginsLimit(t *testing.T) {
	for ending, burst := range map[string]int{"keep-alive": 3000, "close": 100} {
		var open, refused atomic.Int32
		address := rawOrigin(t, func(_ int, conn net.Conn, in *bufio.Reader) {
			leave := sync.OnceFunc(func() { open.Add(-1) })
			defer leave()
			if open.Add(1) > 20 {
				refused.Add(1)
				return
			}
			for skipRequest(in) {
				if ending == "close" {
					leave() // so that the count does not depend on how soon this goroutine runs again
				}
				send(conn, statusOK+"Connection: "+ending+"\r\nContent-Length: 0\r\n\r\n")
			}
		})
		c := newClient(t, Config{Connections: 20}, address)
		var running sync.WaitGroup
		var failed atomic.Int32
		for range burst {
			running.Go(func() {
				if _, _, err := fetch(t, c, request("GET", "/")); err != nil {
					failed.Add(1)
				}
			})
		}
		running.Wait()
		if failed.Load()+refused.Load() > 0 {
			t.Errorf("%s: %d requests failed, and %d connections were refused", ending, failed.Load(), refused.Load())
		}
	}
}

func TestClosedConnectionCountsUntilTheOriginCanKnow(t *testing.T) {
	address, pool := holdingOrigin(t), poolOf(1000)
	c, other := clientOf(pool, Config{Connections: 1}, address), clientOf(pool, Config{Host: "other.test"}, address)
	defer c.Close()
	defer other.Close()
	resp := begin(t, c, "/part")
	start := time.Now()
	resp.Discard()
	mustFetch(t, c, request("GET", "/"))
	if time.Since(start) < cutLag {
		t.Errorf("a connection followed a cut one after %s", time.Since(start))
	}
	start = time.Now()
	mustFetch(t, other, request("GET", "/"))
	if time.Since(start) < closeLag {
		t.Errorf("a connection replaced an idle one after %s", time.Since(start))
	}
	awaitCounts(t, c, counts{idle: 1, files: 1})
}

func TestQueueIsServedInOrderOnOneConnection(t *testing.T) {
	finish, seen := make(chan struct{}), make(chan string, 6)
	c := newClient(t, Config{Connections: 1}, rawOrigin(t, func(n int, conn net.Conn, in *bufio.Reader) {
		for req, err := http.ReadRequest(in); err == nil; req, err = http.ReadRequest(in) {
			<-finish
			seen <- fmt.Sprint(n, req.URL)
			send(conn, statusOK+"Content-Length: 0\r\n\r\n")
		}
	}))
	var running sync.WaitGroup
	for i := range cap(seen) {
		running.Go(func() { _, _, _ = fetch(t, c, request("GET", fmt.Sprint("/", i))) })
		awaitCounts(t, c, counts{turns: 1, waiting: i, files: 1})
	}
	close(finish)
	for i := range cap(seen) {
		if got, want := testkit.Receive(t, seen, "a request"), fmt.Sprint("1 /", i); got != want {
			t.Errorf("connection and target = %q, want %q", got, want)
		}
	}
	running.Wait()
}

func TestWaitInTheQueueIsBounded(t *testing.T) {
	address, pool := holdingOrigin(t), poolOf(1000)
	c, hasty := clientOf(pool, Config{Connections: 1}, address), clientOf(pool, Config{Timeout: 20 * time.Millisecond}, address)
	defer c.Close()
	defer hasty.Close()
	begin(t, c, "/part")
	if _, _, err := fetch(t, hasty, request("GET", "/")); !errors.Is(err, ErrBusy) || errors.Is(err, ErrTimeout) || errors.Is(err, ErrUnreachable) {
		t.Errorf("after the timeout: %v", err)
	}
	stop := hang(t, c, 50)
	awaitCounts(t, c, counts{turns: 1, waiting: 50, files: 1})
	stop()
	if got := countsOf(c).waiting; got != 0 {
		t.Errorf("%d requests wait whose callers have left", got)
	}

	g := c.servers[0].gate
	g.update(func() {
		for range maxQueue {
			testkit.Value(g.enqueue(g.tenant(""), need{server: c.servers[0]}))
		}
	})
	if _, _, err := fetch(t, c, request("GET", "/")); !errors.Is(err, ErrBusy) || !strings.Contains(err.Error(), "origin_connections is 1") {
		t.Errorf("with the queue full: %v", err)
	}
	g.update(func() { g.dismissAll(c.servers[0], ErrBusy) })
}

func TestStreamsStopCountingOnceBegun(t *testing.T) {
	c := newClient(t, Config{Connections: 1}, holdingOrigin(t))
	events, socket := begin(t, c, "/events"), begin(t, c, "/socket")
	mustFetch(t, c, request("GET", "/"))
	awaitCounts(t, c, counts{idle: 1, files: 3})
	events.Discard()
	_ = socket.Tunnel.Close() // and Discard closes it again
	socket.Discard()
	awaitCounts(t, c, counts{idle: 1, files: 1})
}

func TestLimitAndQueueOutliveAReload(t *testing.T) {
	address, pool := holdingOrigin(t), poolOf(1000)
	c := clientOf(pool, Config{Connections: 2}, address)
	reload := func(config Config) {
		old := c
		c = clientOf(pool, config, address)
		old.Close()
	}
	stop := hang(t, c, 6)
	awaitCounts(t, c, counts{turns: 2, waiting: 4, files: 2})
	reload(Config{Connections: 2, Host: "new.test"})
	awaitCounts(t, c, counts{turns: 2, waiting: 4, files: 2})
	reload(Config{Connections: 5})
	awaitCounts(t, c, counts{turns: 5, waiting: 1, files: 5})
	stop()
	reload(Config{Connections: 1})
	stop = hang(t, c, 3)
	awaitCounts(t, c, counts{turns: 1, waiting: 2, files: 1})
	c.Close()
	stop()
	awaitCounts(t, c, counts{})
	if len(pool.gates) > 0 {
		t.Error("the pool still holds a gate")
	}
}

func TestSiteLeavesRoomOnASharedServer(t *testing.T) {
	address, pool := holdingOrigin(t), poolOf(1000)
	sick, well := clientOf(pool, Config{Site: "sick"}, address), clientOf(pool, Config{Site: "well", Connections: 20}, address)
	defer sick.Close()
	defer well.Close()
	hang(t, sick, 40)
	awaitCounts(t, sick, counts{turns: 15, waiting: 25, files: 15})
	for range 3 {
		begin(t, well, "/part")
	}
}

func TestLostResponseGivesBackItsTurn(t *testing.T) {
	c := newClient(t, Config{}, holdingOrigin(t))
	for _, target := range []string{"/part", "/socket"} {
		testkit.Must(t, c.Fetch(t.Context(), request("GET", target, "Upgrade: websocket"), new(message.Response)))
	}
	testkit.Await(t, "the connections to be closed", func() bool {
		runtime.GC()
		return countsOf(c) == counts{}
	})
}

type panickingBody struct{}

func (panickingBody) Read([]byte) (int, error) { panic("bad reader") }

func TestPanicInAnUploadEndsOnlyItsRequest(t *testing.T) {
	c := newClient(t, Config{Connections: 1}, holdingOrigin(t))
	req := request("POST", "/hang")
	req.Body, req.Length = panickingBody{}, -1
	if _, _, err := fetch(t, c, req); err == nil || !strings.Contains(err.Error(), "panic in an upload: bad reader") {
		t.Errorf("error = %v", err)
	}
	mustFetch(t, c, request("GET", "/"))
}
