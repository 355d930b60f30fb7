package wire

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

func hint(req *message.Request, link string) {
	if req.Interims != nil {
		req.Interims.Interim(&message.Response{Status: http.StatusEarlyHints, Fields: message.Lines("").With("Link", link)})
	}
}

// tracingInterims returns a context whose request sends each interim response to seen.
func tracingInterims(ctx context.Context, seen chan<- string) context.Context {
	return httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{Got1xxResponse: func(status int, header textproto.MIMEHeader) error {
		seen <- fmt.Sprint(status, header)
		return nil
	}})
}

func TestInterimArrivesBeforeTheHandlerAnswersAndNeverAfter(t *testing.T) {
	eachRoute(t, func(t *testing.T, via route) {
		seen, served := make(chan string, 10), make(chan *message.Request, 2)
		c := start(t, Limits{}, func(_ context.Context, req *message.Request, resp *message.Response) {
			if req.Target == "/next" {
				hint(<-served, "</late>")
			} else {
				served <- req
				for _, link := range []string{"</a>", "</b>"} {
					hint(req, link)
					if got, want := testkit.Receive(t, seen, "a hint"), "103 map[Link:["+link+"]]"; got != want {
						t.Errorf("interim response = %s, want %s", got, want)
					}
				}
			}
			reply(resp, req.Target)
		}).client(via)
		for _, target := range []string{"/first", "/next"} {
			resp := c.open(c.request(tracingInterims(t.Context(), seen), "GET", target, nil))
			wantBody(t, resp, []byte(target))
			if resp.Header.Get("Link") != "" || len(seen) > 0 {
				t.Errorf("%s has %v, after %d stray hints", target, resp.Header, len(seen))
			}
		}
	})
}

func TestHTTP10GetsNoInterim(t *testing.T) {
	t.Parallel()
	c := start(t, Limits{}, func(_ context.Context, req *message.Request, resp *message.Response) {
		hint(req, "</a>")
		reply(resp, "final")
	}).dial(false)
	c.send("GET / HTTP/1.0\r\n\r\n")
	if got := c.wantClosed(); !strings.HasPrefix(got, "HTTP/1.0 200") {
		t.Errorf("got %q", got)
	}
}

// The race detector finds a 100 Continue and a hint that are written together.
func TestInterimGoesBesideAnUploadThatExpectsContinue(t *testing.T) {
	eachRoute(t, func(t *testing.T, via route) {
		c := start(t, Limits{}, func(_ context.Context, req *message.Request, resp *message.Response) {
			hint(req, "</a>")
			body, _ := io.ReadAll(req.Body)
			reply(resp, string(body))
		}).client(via)
		for range 20 {
			seen := make(chan string, 10)
			req := c.request(tracingInterims(t.Context(), seen), "POST", "/", strings.NewReader("sent"))
			req.Header.Set("Expect", "100-continue")
			wantBody(t, c.open(req), []byte("sent"))
			for testkit.Receive(t, seen, "the hint") != "103 map[Link:[</a>]]" {
			}
		}
	})
}

func TestEveryProtocolAsksForAnUploadOnlyIfItIsWanted(t *testing.T) {
	eachRoute(t, func(t *testing.T, via route) {
		c := start(t, Limits{}, func(ctx context.Context, req *message.Request, resp *message.Response) {
			reply(resp, "no")
			if req.Target == "/wanted" {
				echo(ctx, req, resp)
			}
		}).client(via)
		for _, length := range []int64{4, -1} {
			for target, want := range map[string]string{"/wanted": "POST /wantedsent", "/unwanted": "no"} {
				var continues atomic.Int32
				ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got100Continue: func() { continues.Add(1) }})
				req := c.request(ctx, "POST", target, strings.NewReader("sent"))
				req.ContentLength = length
				req.Header.Set("Expect", "100-continue")
				wantBody(t, c.open(req), []byte(want))
				if got := continues.Load(); (got == 1) != (target == "/wanted") {
					t.Errorf("%s of length %d got 100 Continue %d times", target, length, got)
				}
			}
		}
	})
}
