package wire

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/edge/wire/h2"
	"github.com/ringcdn/ringcdn/internal/message"
)

func TestNumberOfFieldsIsLimited(t *testing.T) {
	eachRoute(t, func(t *testing.T, via route) {
		r := start(t, Limits{}, echo)
		for fields, want := range map[int]int{message.MaxFields: 200, message.MaxFields + 1: 431, 1500: 431} {
			c := r.client(via)
			for range 2 { // the count starts anew with each request
				req := c.request(t.Context(), "GET", "/", nil)
				req.Header.Set("User-Agent", "test")
				for i := len(req.Header) + 1; i < fields; i++ { // Host is one
					req.Header.Add(fmt.Sprintf("X%d", i%100), "")
				}
				resp := c.open(req)
				if resp.StatusCode != want {
					t.Errorf("%d fields got %d, want %d", fields, resp.StatusCode, want)
				}
				_, _ = io.Copy(io.Discard, resp.Body) // so that the connection is used again
			}
		}
	})
}

func TestHeadWithTooManyFieldsIsRefusedBeforeItEnds(t *testing.T) {
	plainAndTLS(t, func(t *testing.T, secure bool) {
		r := start(t, Limits{Header: time.Hour}, echo)
		lines := strings.Repeat("a:\r\n", 2*message.MaxFields)
		for _, tail := range []string{"", "b", "\r"} {
			c := r.dial(secure)
			c.send(post("/", lines+lines)) // the lines of a body do not count
			c.want("POST /" + lines + lines)
			c.send("GET / HTTP/1.1\r\n" + lines + tail)
			if got := c.wantClosed(); !strings.HasPrefix(got, "HTTP/1.1 431 ") || strings.Count(got, "HTTP/1.1") != 1 {
				t.Errorf("with tail %q, the answer = %q, want one 431", tail, got)
			}
		}
	})
}

func TestHeadsOfOneConnectionAreBounded(t *testing.T) {
	eachRoute(t, func(t *testing.T, via route) {
		if via.proto == "HTTP/1.1" {
			return // it has one request at a time
		}
		const size = 59 << 10
		r := start(t, Limits{}, holdOpen)
		c := r.client(via)
		large := func(ctx context.Context) *http.Request {
			req := c.request(ctx, "GET", "/hold", nil)
			req.Header.Set("Cookie", strings.Repeat("a", size))
			return req
		}
		for range h2.MaxHeads / size {
			c.open(large(t.Context()))
		}
		// A client retries a refused request, perhaps on another connection.
		ctx, cancel := context.WithTimeout(t.Context(), brief)
		defer cancel()
		if resp, err := c.transport.RoundTrip(large(ctx)); err == nil {
			defer func() { _ = resp.Body.Close() }()
			if r.Connections() == 1 {
				t.Error("one connection holds more heads than the limit")
			}
		}
	})
}
