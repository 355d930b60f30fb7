package edge_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	brrr "github.com/molecule-man/go-brrr"

	"github.com/ringcdn/ringcdn/edge/compress"
	"github.com/ringcdn/ringcdn/edge/compress/compresstest"
	"github.com/ringcdn/ringcdn/edge/site"
	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/testkit"
	"github.com/ringcdn/ringcdn/origin"
)

const (
	asHTML     = "Content-Type: text/html; charset=utf-8"
	firstTag   = `Etag: "v1"`
	wantBrotli = "Accept-Encoding: gzip, deflate, br, zstd"
)

// codedAnswer is a response with its body decoded.
type codedAnswer struct {
	status  int
	fields  message.Lines
	length  int64
	coding  string
	text    string
	fromHit bool
}

func askCoded(r *rig, h message.Handler, req *message.Request) codedAnswer {
	r.t.Helper()
	got := askUndecoded(r, h, req)
	if got.text != "" {
		got.text = testkit.Value(compresstest.Decode(got.coding, got.text))
	}
	return got
}

// askUndecoded leaves the body as it was sent.
func askUndecoded(r *rig, h message.Handler, req *message.Request) codedAnswer {
	r.t.Helper()
	var resp message.Response
	hit := h.Hit(req, &resp)
	if !hit {
		h.Serve(r.t.Context(), req.Clone(), &resp)
	}
	got := codedAnswer{status: resp.Status, fields: resp.Fields + message.Lines(resp.Extra), length: resp.Length, fromHit: hit}
	got.coding = got.fields.Get("Content-Encoding")
	var body strings.Builder
	if err := resp.Copy(r.t.Context(), &body); err != nil {
		r.t.Errorf("read the body: %v", err)
	}
	got.text = body.String()
	if body.Len() > 0 && got.length >= 0 && got.length != int64(body.Len()) {
		r.t.Errorf("%d bytes came with a length of %d", body.Len(), got.length)
	}
	return got
}

func (r *rig) expectCoded(target, coding, text string, lines ...string) codedAnswer {
	r.t.Helper()
	got := askCoded(r, r.Edge, request(http.MethodGet, target, lines...))
	if got.coding != coding || got.text != text {
		r.t.Errorf("%s %q: got a %d of %d bytes as %q, want the %d as %q", target, lines, got.status, len(got.text), got.coding, len(text), coding)
	}
	return got
}

// inPieces answers with a body of no stated length, with a pause after each piece.
func inPieces(text string, piece int, pause time.Duration, lines ...string) script {
	return func(_ context.Context, _ *message.Request, resp *message.Response) error {
		resp.Status, resp.Fields, resp.Length, resp.Body = http.StatusOK, headerOf(lines...).Lines(), -1, &pausingBody{text: text, piece: piece, pause: pause}
		return nil
	}
}

type pausingBody struct {
	text  string
	piece int
	pause time.Duration
	begun bool
}

func (b *pausingBody) Next(context.Context) (message.Chunk, error) {
	if b.text == "" {
		return message.Chunk{}, io.EOF
	}
	if b.begun {
		time.Sleep(b.pause)
	}
	data := []byte(b.text[:min(b.piece, len(b.text))])
	b.text, b.begun = b.text[len(data):], true
	return message.Bytes(data), nil
}

func (*pausingBody) Close() {}

func TestEveryCodingComesFromOneFetch(t *testing.T) {
	for _, size := range []int{compress.MinSize, 200 << 10, 1 << 20} {
		text, lines := compresstest.Text("a", size), []string{anHour, asHTML, "Vary: Accept-Encoding"}
		for name, origin := range map[string]script{
			"sized":   reply(http.StatusOK, text, append(lines, firstTag)...),
			"chunked": inPieces(text, 64<<10, time.Millisecond, lines...),
		} {
			t.Run(fmt.Sprint(name, size), func(t *testing.T) {
				onFakeClock(t, func(t *testing.T, r *rig) {
					r.Resize(256 << 20) // so that all three codings may wait at once
					r.origin.set(origin)
					var crowd sync.WaitGroup
					for _, coding := range []string{"br", "br", "zstd", "gzip", ""} {
						crowd.Go(func() { r.expectCoded("/a", coding, text, "Accept-Encoding: "+coding) })
					}
					crowd.Wait()
					for _, coding := range []string{"br", "zstd", "gzip", ""} {
						got := r.expectCoded("/a", coding, text, "Accept-Encoding: "+coding)
						if !got.fromHit || got.fields.Join("Vary") != "Accept-Encoding" {
							t.Errorf("%q: by Hit %v, with Vary %q", coding, got.fromHit, got.fields.Join("Vary"))
						}
					}
					r.expectFetches("after all codings", 1)
				})
			})
		}
	}
}

func TestEveryCodingIsMadeOnOneCore(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	onFakeClock(t, func(t *testing.T, r *rig) {
		text := compresstest.Text("a", 160<<10)
		r.origin.set(reply(http.StatusOK, text, anHour, asHTML, firstTag))
		for _, coding := range []string{"br", "zstd", "gzip"} {
			r.expectCoded("/a", coding, text, "Accept-Encoding: "+coding)
		}
	})
}

func TestACopysHeaderIsTrueOfIt(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		text := compresstest.Text("a", 50<<10)
		r.origin.set(reply(http.StatusOK, text, anHour, asHTML, firstTag, "Vary: Accept-Language", "Content-Md5: x", "Repr-Digest: sha-256=:x:"))
		head := askCoded(r, r.Edge, request(http.MethodHead, "/a", wantBrotli))
		get := r.expectCoded("/a", "br", text, wantBrotli)
		plain := r.expectCoded("/a", "", text)
		if head.length != get.length || head.coding != "br" || head.text != "" {
			t.Errorf("HEAD says %d bytes of %q, and GET has %d", head.length, head.coding, get.length)
		}
		for _, name := range []string{"Content-Md5", "Repr-Digest"} {
			if get.fields.Has(name) || !plain.fields.Has(name) {
				t.Errorf("%s must go with the source alone", name)
			}
		}
		for name, c := range map[string]struct {
			got    codedAnswer
			status int
			tag    string
		}{
			"GET": {get, 200, `W/"v1"`}, "HEAD": {head, 200, `W/"v1"`}, "identity": {plain, 200, `"v1"`},
			"its own tag":      {r.expectCoded("/a", "", "", wantBrotli, `If-None-Match: W/"v1"`), 304, `W/"v1"`},
			"a coding to come": {r.expectCoded("/a", "", "", "Accept-Encoding: gzip", `If-None-Match: "v1"`), 304, `W/"v1"`},
			"identity's 304":   {r.expectCoded("/a", "", "", `If-None-Match: W/"v1"`), 304, `"v1"`},
			"another tag":      {r.expectCoded("/a", "br", text, wantBrotli, `If-None-Match: "v0"`), 200, `W/"v1"`},
			"a range":          {r.expectCoded("/a", "", text[10:20], wantBrotli, "Range: bytes=10-19"), 206, `"v1"`},
			"a weak If-Range":  {r.expectCoded("/a", "", text, wantBrotli, "Range: bytes=10-19", `If-Range: W/"v1"`), 200, `"v1"`},
			"no-transform":     {r.expectCoded("/a", "", text, wantBrotli, "Cache-Control: no-transform"), 200, `"v1"`},
		} {
			tag, vary := c.got.fields.Get("Etag"), c.got.fields.Join("Vary")
			if c.got.status != c.status || tag != c.tag || !message.ListHas(vary, "Accept-Language") || !message.ListHas(vary, "Accept-Encoding") {
				t.Errorf("%s: got a %d with tag %s and Vary %q, want a %d with %s", name, c.got.status, tag, vary, c.status, c.tag)
			}
		}
	})
}

func TestWhatIsNotCompressed(t *testing.T) {
	text := compresstest.Text("a", 4<<10)
	for name, c := range map[string]struct {
		status int
		text   string
		lines  []string
		sent   string
		config site.Config
	}{
		"too small":       {200, text[:compress.MinSize-1], []string{anHour, asHTML}, "Accept: */*", site.Config{}},
		"too large":       {200, strings.Repeat("a", compress.MaxSize+1), []string{anHour, asHTML}, "Accept: */*", site.Config{}},
		"an image":        {200, text, []string{anHour, "Content-Type: image/png"}, "Accept: */*", site.Config{}},
		"no type":         {200, text, []string{anHour}, "Accept: */*", site.Config{}},
		"a 404":           {404, text, []string{anHour, asHTML}, "Accept: */*", site.Config{}},
		"no-transform":    {200, text, []string{anHour + ", No-Transform", asHTML}, "Accept: */*", site.Config{}},
		"an event stream": {200, text, []string{anHour, "Content-Type: text/event-stream"}, "Accept: */*", site.Config{}},
		"private":         {200, text, []string{anHour + ", private", asHTML}, "Accept: */*", site.Config{}},
		"one user's":      {200, text, []string{anHour + ", public", asHTML, "Vary: Cookie"}, "Cookie: user=1", site.Config{}},
		"a pass":          {200, text, []string{anHour, asHTML}, "If-Match: *", site.Config{}},
		"compress: false": {200, text, []string{anHour, asHTML}, "Accept: */*", site.Config{NoCompress: true}},
	} {
		t.Run(name, func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, r *rig) {
				r.configure(c.config)
				r.origin.set(reply(c.status, c.text, c.lines...))
				for range 2 {
					if got := r.expectCoded("/a", "", c.text, wantBrotli, c.sent); strings.Contains(got.fields.Join("Vary"), "Encoding") {
						t.Error("it varies on Accept-Encoding")
					}
				}
			})
		})
	}
}

func TestABodyThatDoesNotShrinkIsTriedOnce(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		noise := make([]byte, 100<<10)
		testkit.Value(rand.NewChaCha8([32]byte{}).Read(noise))
		r.origin.set(reply(http.StatusOK, string(noise), anHour, asHTML, firstTag))
		r.expectCoded("/a", "", string(noise), wantBrotli)
		time.Sleep(time.Minute)
		if !r.expectCoded("/a", "", string(noise), "Accept-Encoding: gzip").fromHit {
			t.Error("it was tried again")
		}
		if got := r.expectCoded("/a", "", "", wantBrotli, `If-None-Match: "v1"`); got.fields.Get("Etag") != `"v1"` {
			t.Errorf("the 304 has the tag %s, which no GET has", got.fields.Get("Etag"))
		}
	})
}

func TestABodyThatTricklesIsNotHeldBack(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		text := compresstest.Text("a", 20<<10)
		r.origin.set(inPieces(text, 1<<10, 100*time.Millisecond, anHour, asHTML))
		start := time.Now()
		var resp message.Response
		r.Serve(t.Context(), request(http.MethodGet, "/a", wantBrotli), &resp)
		if waited := time.Since(start); waited > 300*time.Millisecond {
			t.Errorf("the head came after %v", waited)
		}
		var body strings.Builder
		if err := resp.Copy(t.Context(), &body); err != nil || body.String() != text {
			t.Errorf("got %d bytes, %v; want the source", body.Len(), err)
		}
		synctest.Wait()
		r.expectCoded("/a", "br", text, wantBrotli)
		r.expectFetches("after both", 1)
	})
}

// Else the origin's own compression would be lost to every client, for the sake of the first.
func TestABodyThatTurnsOutTooLargeKeepsItsVary(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		r.Resize(256 << 20)
		text := strings.Repeat("a", compress.MaxSize+1)
		r.origin.set(inPieces(text, 1<<20, 0, anHour, asHTML, "Vary: Accept-Encoding"))
		r.expectCoded("/a", "", text)
		synctest.Wait()
		r.expectCoded("/a", "", text, wantBrotli)
		r.expectFetches("for two variants", 2)
	})
}

// countBest replaces the best level's process, and counts its jobs.
func countBest(r *rig) (jobs *atomic.Int64) {
	jobs = new(atomic.Int64)
	r.Compressor().Best = func(_ context.Context, dst io.Writer, job compress.BestJob) error {
		jobs.Add(1)
		var source strings.Builder
		if err := job.Feed(&source); err != nil {
			return err
		}
		_, err := dst.Write(testkit.Value(brrr.Compress([]byte(source.String()), 9)))
		return err
	}
	return jobs
}

func (r *rig) hitOften(target, text string) (length int64) {
	for range 20 {
		r.expectCoded(target, "br", text, wantBrotli)
	}
	time.Sleep(time.Second)
	return r.expectCoded(target, "br", text, wantBrotli).length
}

func TestTheBestCopyIsMadeOnceAndOutlivesRevalidation(t *testing.T) {
	for _, size := range []int{4 << 10, 40 << 10} {
		onFakeClock(t, func(t *testing.T, r *rig) {
			text, jobs := compresstest.Text("a", size), countBest(r)
			whole := reply(http.StatusOK, text, "Cache-Control: max-age=10", asHTML, firstTag)
			r.origin.set(whole)
			quick := r.expectCoded("/a", "br", text, wantBrotli).length
			synctest.Wait()
			if jobs.Load() > 0 {
				t.Error("one request was enough for the best level")
			}
			best := r.hitOften("/a", text)
			if best >= quick {
				t.Errorf("%d bytes after many hits, and %d at first", best, quick)
			}
			for _, origin := range []script{reply(http.StatusNotModified, "", "Cache-Control: max-age=20", firstTag), whole} {
				time.Sleep(time.Minute)
				r.origin.set(origin)
				if got := r.expectCoded("/a", "br", text, wantBrotli); got.length != best || got.fields.Get("Age") != "0" {
					t.Errorf("%d bytes of age %s after a revalidation, want the same %d", got.length, got.fields.Get("Age"), best)
				}
			}
			r.hitOften("/a", text)
			if jobs.Load() != 1 {
				t.Errorf("the best level ran %d times", jobs.Load())
			}
		})
	}
}

func TestABestCopyOfAnOldVersionIsNotServed(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		old, next := compresstest.Text("old", 4<<10), compresstest.Text("new", 4<<10)
		countBest(r)
		gate, encode := make(chan struct{}), r.Compressor().Best
		r.Compressor().Best = func(ctx context.Context, dst io.Writer, job compress.BestJob) error {
			defer func() { <-gate }()
			return encode(ctx, dst, job)
		}
		r.origin.set(reply(http.StatusOK, old, anHour, asHTML, firstTag))
		r.hitOften("/a", old)
		r.origin.set(reply(http.StatusOK, next, anHour, asHTML, firstTag))
		r.purge("/a")
		r.expectCoded("/a", "br", next, wantBrotli)
		close(gate)
		synctest.Wait()
		r.expectCoded("/a", "br", next, wantBrotli)
	})
}

func TestPastTheBoundClientsGetTheSource(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		text := strings.Repeat("a", 1<<20)
		r.origin.set(reply(http.StatusOK, text, anHour, asHTML, firstTag))
		compressed := 0
		for i := range 70 {
			if askCoded(r, r.Edge, request(http.MethodGet, fmt.Sprint("/", i), "Accept-Encoding: zstd")).coding != "" {
				compressed++
			}
		}
		if compressed != 64 {
			t.Errorf("%d MiB were compressed at once, want 64", compressed)
		}
		if !r.expectCoded("/69", "", text, "Accept-Encoding: zstd").fromHit {
			t.Error("a hit that is not to be compressed now left the quick path")
		}
		time.Sleep(time.Second)
		r.expectCoded("/69", "zstd", text, "Accept-Encoding: zstd")
	})
}

// peerRequest is what another edge sends. Those of earlier releases always give the client's own protocol.
func peerRequest(kind, proto string) *message.Request {
	req := request(http.MethodGet, "/a", wantBrotli, "X-Forwarded-Host: shop.cdn.test", "Ringcdn-Hop: "+kind+" true e2 ")
	req.Host, req.Proto = "shop", proto
	return req
}

func TestAPeerThatMayStoreItGetsTheSource(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		text := compresstest.Text("a", 4<<10)
		r.origin.set(reply(http.StatusOK, text, anHour, asHTML, firstTag))
		r.expectCoded("/a", "br", text, wantBrotli)
		if got := askCoded(r, r.Peer(), peerRequest("forward", "RELAY")); got.coding != "br" || !got.fromHit {
			t.Errorf("a forward got %q, by Hit %v", got.coding, got.fromHit)
		}
		for _, req := range []*message.Request{peerRequest("forward", "HTTP/1.1"), peerRequest("shield", "RELAY"), peerRequest("hand-over", "RELAY")} {
			if got := askCoded(r, r.Peer(), req); got.coding != "" || got.text != text || got.fields.Has("Vary") || got.fields.Get("Etag") != `"v1"` {
				t.Errorf("%v got %d bytes with %q", req.Header, len(got.text), got.fields)
			}
		}
	})
}

func warmTextRig(t testing.TB) *rig {
	r := newRig(t)
	r.Compressor().Best = func(context.Context, io.Writer, compress.BestJob) error { return io.ErrClosedPipe }
	r.origin.set(reply(http.StatusOK, compresstest.Text("a", 4<<10), anHour+", public", asHTML, firstTag))
	testkit.Await(t, "a copy", func() bool { return askCoded(r, r.Edge, browserRequest()).coding == "br" })
	return r
}

func TestCompressedHitsAllocateNothing(t *testing.T) {
	onFakeClock(t, func(t *testing.T, _ *rig) {
		r := warmTextRig(t)
		for _, req := range []*message.Request{browserRequest(), browserRequest(`If-None-Match: W/"v1"`), browserRequest("Range: bytes=0-9")} {
			var resp message.Response
			hit := func() {
				resp.Reset()
				if !r.Hit(req, &resp) {
					t.Fatal("not a hit")
				}
			}
			for range 20 {
				hit()
			}
			synctest.Wait()
			if allocs := testkit.Allocations(t, 100, hit); allocs != 0 {
				t.Errorf("a %d allocates %v times", resp.Status, allocs)
			}
		}
	})
}

func BenchmarkCompressedHit(b *testing.B) {
	r, req := warmTextRig(b), browserRequest()
	r.timeHits(b, req)
}

func TestTheConfigCannotMislabelACopy(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		text := compresstest.Text("a", 4<<10)
		r.origin.set(reply(http.StatusOK, text, anHour, asHTML))
		for configured, want := range map[string]string{"Origin": "Origin, Accept-Encoding", "": "Accept-Encoding", "accept-encoding": "accept-encoding"} {
			r.configure(site.Config{ResponseHeaders: headerOf("Vary: " + configured)})
			for _, coding := range []string{"br", ""} {
				if got := r.expectCoded("/a", coding, text, "Accept-Encoding: "+coding).fields.Join("Vary"); got != want {
					t.Errorf("with Vary set to %q, %q has %q, want %q", configured, coding, got, want)
				}
			}
		}
		r.configure(site.Config{ResponseHeaders: headerOf("content-encoding: ")})
		r.expectCoded("/a", "", text, wantBrotli)
	})
}

func TestExplainSaysWhetherAResponseIsCompressed(t *testing.T) {
	r := newRig(t)
	for contentType, want := range map[string]string{asHTML: "sent as gzip", "Content-Type: image/png": string(compress.OtherType)} {
		r.origin.set(reply(http.StatusOK, compresstest.Text("a", 4<<10), anHour, contentType))
		x := testkit.Value(r.Explain(t.Context(), api.LocateQuery{URL: "shop.cdn.test/a", Header: headerOf("Accept-Encoding: gzip")}))
		if !slices.ContainsFunc(x.Steps, func(s api.Step) bool { return s.Name == "compress" && strings.Contains(s.Text, want) }) {
			t.Errorf("%s: the steps are %v, want one with %q", contentType, x.Steps, want)
		}
	}
}

func TestTheFallbackIsCompressedOnceForAllDeepLinks(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		text := compresstest.Text("a", 4<<10)
		r.configure(site.Config{Origin: origin.Config{Fallback: "/index.html"}})
		r.origin.set(func(ctx context.Context, req *message.Request, resp *message.Response) error {
			if strings.HasSuffix(req.Target, "/index.html") {
				return reply(http.StatusOK, text, anHour, asHTML, firstTag)(ctx, req, resp)
			}
			return reply(http.StatusNotFound, "missing", anHour)(ctx, req, resp)
		})
		r.expectCoded("/cart", "br", text, wantBrotli)
		r.expectCoded("/help", "gzip", text, "Accept-Encoding: gzip")
		if !r.expectCoded("/help", "br", text, wantBrotli).fromHit {
			t.Error("the copy that another link made was not a hit")
		}
		r.expectFetches("for two links and their page", 3)
	})
}
