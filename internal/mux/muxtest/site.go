// Package muxtest has the handlers that the tests of HTTP/2 and of the peer
// link both serve.
package muxtest

import (
	"context"
	"errors"
	"io"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ringcdn/ringcdn/internal/message"
)

// ChunkSize is the most that one of a Site's bodies yields at a time.
const ChunkSize = 50_000

// Shapes are the ways in which a Site can hand over a body: "/SHAPE/N" is
// answered with Content(N).
var Shapes = []string{"hit", "largehit", "miss", "stream", "unsized", "mixed"}

// Faults are the targets whose responses a Site fails to complete.
var Faults = []string{"/cut/100000", "/short/100000", "/long/100000", "/panic/0", "/hitpanic/0"}

var content = sync.OnceValue(func() []byte {
	data := make([]byte, 10<<20)
	for i := range data {
		data[i] = byte(i % 251)
	}
	return data
})

// Content returns n bytes, up to 10 MiB, that must not be changed.
func Content(n int) []byte { return content()[:n:n] }

// ServeFunc is a handler that never hits.
type ServeFunc func(context.Context, *message.Request, *message.Response)

// Hit declines.
func (ServeFunc) Hit(*message.Request, *message.Response) bool { return false }

// Serve calls f.
func (f ServeFunc) Serve(ctx context.Context, req *message.Request, resp *message.Response) {
	f(ctx, req, resp)
}

// Site answers Shapes and Faults, and also:
//
//	/endless/0  a body that never ends
//	/slow/N     an empty body, after N seconds
//	/header/N   a field of N bytes
//	/echo/0     the request's body
type Site struct {
	Open    atomic.Int64 // calls of Serve under way, and bodies not closed
	Yielded atomic.Int64 // bytes taken from bodies
}

func parse(target string) (kind string, n int) {
	kind, number, _ := strings.Cut(strings.TrimPrefix(target, "/"), "/")
	n, _ = strconv.Atoi(number) // 0 will do
	return kind, n
}

// Hit implements message.Handler.
func (s *Site) Hit(req *message.Request, resp *message.Response) bool {
	switch kind, n := parse(req.Target); kind {
	case "hit":
		resp.Length, resp.Data = int64(n), Content(n)
	case "largehit":
		resp.Length, resp.Body = int64(n), s.body(Content(n), io.EOF)
	case "hitpanic":
		panic("as asked")
	default:
		return false
	}
	resp.Status, resp.CacheStatus = 200, "e2; hit"
	resp.Fields = "Content-Type: image/png\r\nCache-Control: max-age=3600\r\nEtag: \"5f3a\"\r\n"
	resp.Add("Age", "12")
	return true
}

// Serve implements message.Handler.
func (s *Site) Serve(ctx context.Context, req *message.Request, resp *message.Response) {
	s.Open.Add(1)
	defer s.Open.Add(-1)
	kind, n := parse(req.Target)
	resp.Status, resp.Length = 200, int64(n)
	switch kind {
	case "miss":
		resp.Data = Content(n)
	case "stream":
		resp.Body = s.body(Content(n), io.EOF)
	case "unsized":
		resp.Length, resp.Body = -1, s.body(Content(n), io.EOF)
	case "mixed":
		resp.Data, resp.Body = Content(n/2), s.body(Content(n)[n/2:], io.EOF)
	case "cut":
		resp.Length, resp.Body = -1, s.body(Content(n), errors.New("as asked"))
	case "short":
		resp.Body = s.body(Content(n-1), io.EOF)
	case "long":
		resp.Length, resp.Body = int64(n-1), s.body(Content(n), io.EOF)
	case "endless":
		resp.Length, resp.Body = -1, s.body(nil, nil)
	case "header":
		resp.Length = 0
		resp.Add("X-Long", strings.Repeat("x", n))
	case "echo":
		echo(req, resp)
	case "slow":
		resp.Length = 0
		select {
		case <-time.After(time.Duration(n) * time.Second):
		case <-ctx.Done():
		}
	case "panic":
		panic("as asked")
	default:
		resp.Status, resp.Length, resp.Data = 404, 9, []byte("not found")
	}
}

func echo(req *message.Request, resp *message.Response) {
	var err error
	if req.Body != nil {
		resp.Data, err = io.ReadAll(req.Body)
	}
	resp.Length = int64(len(resp.Data))
	if err != nil {
		resp.Status = 400
	}
}

// body yields data and then end, or goes on for ever if end is nil.
func (s *Site) body(data []byte, end error) message.Body {
	s.Open.Add(1)
	return &body{s, data, end}
}

type body struct {
	site *Site
	rest []byte
	end  error
}

func (b *body) Next(context.Context) (message.Chunk, error) {
	if b.end == nil {
		b.rest = Content(ChunkSize)
	} else if len(b.rest) == 0 {
		return message.Chunk{}, b.end
	}
	data := b.rest[:min(len(b.rest), ChunkSize)]
	b.rest = b.rest[len(data):]
	b.site.Yielded.Add(int64(len(data)))
	return message.Bytes(data), nil
}

func (b *body) Close() { b.site.Open.Add(-1) }
