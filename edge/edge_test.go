package edge_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"testing"

	"github.com/ringcdn/ringcdn/edge"
	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/edge/purge"
	"github.com/ringcdn/ringcdn/edge/site"
	"github.com/ringcdn/ringcdn/edge/store"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/traffic"
	"github.com/ringcdn/ringcdn/origin"
)

// The edge's promises are scenarios in the testbed. Here is what only a
// caller in the same process can see.

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func warmEdge(t testing.TB, req *message.Request) *edge.Edge {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Cache-Control", "public, max-age=3600")
		w.Header().Set("Etag", `"v1"`)
		w.Header().Set("Vary", "Accept-Encoding")
		_, _ = w.Write(make([]byte, 1024))
	}))
	t.Cleanup(server.Close)
	objects, purges := must(store.Open(store.Options{Memory: 8 << 20})), must(purge.Open(purge.Options{}))
	t.Cleanup(objects.Close)
	t.Cleanup(purges.Close)
	e := edge.New(edge.Options{Name: "e1", Store: objects, Purges: purges, Traffic: new(traffic.Counters)})
	t.Cleanup(e.Close)

	shop := site.Config{
		Name: "shop", Origin: origin.Config{URLs: []*url.URL{must(url.Parse(server.URL))}},
		Rules:           []policy.Rule{{Paths: []string{"/api/*"}, Bypass: true}, {Cookies: []string{"session*"}, Bypass: true}},
		ResponseHeaders: message.Header{{Name: "Access-Control-Allow-Origin", Value: "*"}},
	}
	e.Configure(must(site.Compile("cdn.test", []site.Config{shop})), func(edge.Access) {})
	var resp message.Response
	e.Serve(context.Background(), req.Clone(), &resp)
	resp.Discard()
	return e
}

func browserRequest(more ...message.Field) *message.Request {
	return &message.Request{
		Method: "GET", Scheme: "https", Host: "94bf--shop.cdn.test:8443", Target: "/img/a.png?v=2", Proto: "HTTP/1.1",
		Client: netip.MustParseAddr("192.0.2.1"),
		Header: append(message.Header{
			{Name: "Connection", Value: "keep-alive"},
			{Name: "User-Agent", Value: "Mozilla/5.0 (X11; Linux x86_64)"},
			{Name: "Accept", Value: "image/avif,image/webp,*/*;q=0.8"},
			{Name: "Accept-Encoding", Value: "gzip, deflate, br, zstd"},
			{Name: "Accept-Language", Value: "en-GB,en;q=0.9"},
			{Name: "Cookie", Value: "theme=dark; connect.sid=3"},
			{Name: "Dnt", Value: "1"},
		}, more...),
	}
}

func TestHitsAllocateNothing(t *testing.T) {
	e := warmEdge(t, browserRequest())
	for status, req := range map[int]*message.Request{
		200: browserRequest(),
		206: browserRequest(message.Field{Name: "Range", Value: "bytes=10-19"}),
		304: browserRequest(message.Field{Name: "If-None-Match", Value: `"v1"`}),
	} {
		var resp message.Response
		allocs := testing.AllocsPerRun(100, func() {
			if resp.Reset(); !e.Hit(req, &resp) || resp.Status != status {
				t.Fatalf("got %d, want a hit with %d", resp.Status, status)
			}
		})
		if allocs != 0 {
			t.Errorf("a %d allocates %v times", status, allocs)
		}
	}
}

func BenchmarkHit(b *testing.B) {
	req := browserRequest()
	e := warmEdge(b, req)
	var resp message.Response
	for b.Loop() {
		if resp.Reset(); !e.Hit(req, &resp) {
			b.Fatal("miss")
		}
	}
}
