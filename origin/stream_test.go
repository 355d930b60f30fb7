package origin

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/ringcdn/ringcdn/internal/message"
)

// impatient is long enough for a busy machine to make a step of progress in.
const impatient = time.Second

// stalledOrigin sends the start of an answer and no more.
func stalledOrigin(t *testing.T, start string) string {
	return rawOrigin(t, func(_ int, conn net.Conn, in *bufio.Reader) {
		skipRequest(in)
		send(conn, start)
		<-t.Context().Done()
	})
}

func TestSilenceTimesOut(t *testing.T) {
	t.Parallel()
	for _, start := range []string{"", statusOK + "A", statusOK + "Content-Length: 9\r\n\r\nhi", chunked + "2\r\nhi\r\n"} {
		c := newClient(t, Config{Timeout: 100 * time.Millisecond}, stalledOrigin(t, start))
		if _, _, err := fetch(t, c, request("GET", "/")); !errors.Is(err, ErrTimeout) {
			t.Errorf("after %q: error = %v", start, err)
		}
	}
	c := newClient(t, Config{Timeout: 100 * time.Millisecond}, stalledOrigin(t, ""))
	if _, _, err := fetch(t, c, post(strings.Repeat("x", 32<<20))); !errors.Is(err, ErrTimeout) {
		t.Errorf("upload that is not read: error = %v", err)
	}
}

func TestSlowProgressNeverTimesOut(t *testing.T) {
	t.Parallel()
	c := newClient(t, Config{Timeout: impatient}, rawOrigin(t, func(_ int, conn net.Conn, in *bufio.Reader) {
		skipRequest(in)
		send(conn, statusOK+"Content-Length: 15\r\n\r\n")
		for range 15 {
			time.Sleep(impatient / 10)
			send(conn, "x")
		}
	}))
	if _, body := mustFetch(t, c, request("GET", "/")); len(body) != 15 {
		t.Errorf("body = %q", body)
	}
}

func TestEventStreamMayBeSilent(t *testing.T) {
	t.Parallel()
	heard := make(chan struct{})
	c := newClient(t, Config{Timeout: impatient}, startOrigin(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "Text/Event-Stream; charset=utf-8")
		send(w, "one")
		w.(http.Flusher).Flush()
		<-heard
		time.Sleep(impatient * 3 / 2)
		send(w, "two")
	}))
	ctx, cancel := context.WithCancel(t.Context())
	var resp message.Response
	if err := c.Fetch(ctx, request("GET", "/"), &resp); err != nil {
		t.Fatal(err)
	}
	defer resp.Discard()
	cancel() // the body outlives the call, and the client too
	c.Close()
	for _, want := range []string{"one", "two"} {
		if chunk, err := resp.Body.Next(t.Context()); err != nil || string(chunk.Data) != want {
			t.Errorf("got %q, %v; want %q", chunk.Data, err, want)
		}
		if want == "one" {
			close(heard)
		}
	}
}

func TestWaitsEndWithTheirContext(t *testing.T) {
	t.Parallel()
	for _, start := range []string{"", statusOK + "Content-Length: 9\r\n\r\n"} {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(2*glance, cancel)
		var resp message.Response
		c := newClient(t, Config{Timeout: time.Hour}, stalledOrigin(t, start))
		err := c.Fetch(ctx, request("GET", "/"), &resp)
		if err == nil {
			err = resp.Copy(ctx, io.Discard)
		}
		if !errors.Is(err, context.Canceled) || c.servers[0].restUntil.Load() != nil {
			t.Errorf("after %q: error = %v", start, err)
		}
	}
}

func TestUploadAndAnswerStreamTogether(t *testing.T) {
	t.Parallel()
	c := newClient(t, Config{Timeout: impatient}, startOrigin(t, func(w http.ResponseWriter, r *http.Request) {
		control := http.NewResponseController(w)
		_ = control.EnableFullDuplex()
		for part := make([]byte, 3); ; _ = control.Flush() {
			if _, err := io.ReadFull(r.Body, part); err != nil {
				return
			}
			_, _ = w.Write(part)
		}
	}))
	for length, pause := range map[int64]time.Duration{-1: impatient * 3 / 2, 6: 0} {
		upload, client := io.Pipe()
		req := request("POST", "/")
		req.Body, req.Length = upload, length
		time.AfterFunc(pause, func() { send(client, "one") }) // a slow client is not a slow origin
		var resp message.Response
		if err := c.Fetch(t.Context(), req, &resp); err != nil {
			t.Fatal(err)
		}
		if chunk, err := resp.Body.Next(t.Context()); err != nil || string(chunk.Data) != "one" {
			t.Fatalf("got %q, %v", chunk.Data, err)
		}
		send(client, "two")
		_ = client.Close()
		var rest strings.Builder
		if err := resp.Copy(t.Context(), &rest); err != nil || rest.String() != "two" {
			t.Errorf("got %q, %v", rest.String(), err)
		}
	}
}

func TestEarlyRefusalOfAnUploadIsHeard(t *testing.T) {
	c := newClient(t, Config{}, stalledOrigin(t, "HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n"))
	if resp, _ := mustFetch(t, c, post(strings.Repeat("x", 32<<20))); resp.Status != 413 || countsOf(c).idle != 0 {
		t.Errorf("status %d, %d idle connections", resp.Status, countsOf(c).idle)
	}
}

func TestCutUploadNeverLooksWhole(t *testing.T) {
	ends := make(chan error)
	c := newClient(t, Config{}, startOrigin(t, func(_ http.ResponseWriter, r *http.Request) {
		_, err := io.Copy(io.Discard, r.Body)
		ends <- err
	}))
	for length, end := range map[int64]error{-1: io.ErrClosedPipe, 9: io.EOF, 1 << 20: io.EOF} {
		req := request("PUT", "/")
		req.Body, req.Length = io.MultiReader(strings.NewReader("half"), iotest.ErrReader(end)), length
		if _, _, err := fetch(t, c, req); !errors.Is(err, ErrUpload) {
			t.Errorf("length %d: error = %v", length, err)
		}
		if <-ends == nil {
			t.Errorf("length %d: the origin saw a clean end", length)
		}
	}
}

func TestUpgradeBecomesATunnel(t *testing.T) {
	t.Parallel()
	c := newClient(t, Config{Timeout: impatient}, rawOrigin(t, func(_ int, conn net.Conn, in *bufio.Reader) {
		skipRequest(in)
		send(conn, "HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: echo\r\n\r\nhello ")
		heard, _ := io.ReadAll(in)
		time.Sleep(impatient * 3 / 2)
		send(conn, string(heard))
	}))
	resp, _ := mustFetch(t, c, request("GET", "/", "Connection: Upgrade", "Upgrade: echo"))
	defer resp.Discard()
	if resp.Fields != "Connection: Upgrade\r\nUpgrade: echo\r\n" {
		t.Errorf("fields = %q", resp.Fields)
	}
	send(resp.Tunnel, "again")
	if err := resp.Tunnel.(interface{ CloseWrite() error }).CloseWrite(); err != nil {
		t.Fatal(err)
	}
	if got, err := io.ReadAll(resp.Tunnel); err != nil || string(got) != "hello again" {
		t.Errorf("got %q, %v", got, err)
	}
}
