package testbed_test

import (
	"fmt"
	"io"
	"math/rand/v2"
	"mime"
	"mime/multipart"
	"net/http"
	"strings"
	"testing"
	"time"
)

const oneBlock = 1 << 20

// rangeOrigins are the ways that an origin may serve a file.
func rangeOrigins(body string) map[string]http.HandlerFunc {
	data := []byte(body)
	return map[string]http.HandlerFunc{
		"etag":         content(data, cacheForAnHour, strongTag),
		"date":         content(data, cacheForAnHour, longAgo),
		"weak":         content(data, cacheForAnHour, `Etag: W/"v1"`),
		"no-validator": content(data, cacheForAnHour),
		"no-ranges":    reply(200, body, cacheForAnHour, strongTag, lengthOf(body)),
		"no-length":    reply(200, body, cacheForAnHour, strongTag),
		"nothing":      reply(200, body, cacheForAnHour),
		"private":      content(data, "Cache-Control: private", strongTag),
	}
}

func (d door) expectRange(target, body, spec string, from, to int) {
	d.t.Helper()
	resp := d.get(target, "Range: bytes="+spec)
	d.expect(resp, 206, body[from:to], "")
	if got, want := resp.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-%d/%d", from, to-1, len(body)); got != want {
		d.t.Errorf("%s, bytes=%s: Content-Range = %q, want %q", target, spec, got, want)
	}
}

func TestRangesAreRightWhateverTheOriginAndTheOrder(t *testing.T) {
	throughEveryEdge(t, func(t *testing.T, d door) {
		for _, size := range []int{100, oneBlock + 5} {
			body := randomText("ranges", size)
			asks := []func(target string){
				func(target string) { d.expectRange(target, body, "-1", size-1, size) },
				func(target string) { d.expect(d.get(target), 200, body, "") },
				func(target string) { d.expectRange(target, body, "10-19", 10, 20) },
				func(target string) { d.expectRange(target, body, fmt.Sprint(size/2, "-"), size/2, size) },
				func(target string) {
					if resp := d.get(target, fmt.Sprintf("Range: bytes=%d-", size)); resp.StatusCode != 416 {
						t.Errorf("%s: a range past the end got %d", target, resp.StatusCode)
					}
				},
				func(target string) { d.expect(d.get(target, "Range: bytes=1-2", `If-Range: "v0"`), 200, body, "") },
			}
			// Two orders an edge, so that each request comes first through some edge.
			origins := rangeOrigins(body)
			for _, first := range []int{int(d.edge[1] - '1'), int(d.edge[1]-'1') + 3} {
				for kind, handler := range origins {
					target := d.target(fmt.Sprint("/", kind, size, "-", first))
					d.origin.handle(target, handler)
					for i := range asks {
						asks[(first+i)%len(asks)](target)
					}
				}
			}
		}
	}, withConfig("cache: {memory: 64MiB}"))
}

func TestSeveralRangesComeAsMultipartUpToALimit(t *testing.T) {
	throughEveryEdge(t, func(t *testing.T, d door) {
		for _, size := range []int{1000, 3 * oneBlock} {
			target, body := d.target(fmt.Sprint("/parts", size)), randomText("parts", size)
			d.origin.serveBody(target, []byte(body), cacheForAnHour, strongTag, "Content-Type: application/pdf")
			resp := d.get(target, "Range: bytes=-10,0-4")
			_, params, err := mime.ParseMediaType(resp.Header.Get("Content-Type"))
			must(t, err)
			parts := multipart.NewReader(strings.NewReader(resp.body), params["boundary"])
			for _, want := range []string{body[size-10:], body[:5]} {
				part, err := parts.NextPart()
				must(t, err)
				if got, _ := io.ReadAll(part); string(got) != want || part.Header.Get("Content-Type") != "application/pdf" {
					t.Errorf("part %v = %q, want %q", part.Header, got, want)
				}
			}
			if _, err := parts.NextPart(); err != io.EOF {
				t.Errorf("after the last part: %v", err)
			}
			d.expect(d.get(target, "Range: bytes="+strings.Repeat("1-1,", 65)), 200, body, "")
		}
	})
}

// repeated is a large file that takes no memory.
type repeated []byte

func (r repeated) ReadAt(p []byte, offset int64) (int, error) {
	for n := 0; n < len(p); {
		n += copy(p[n:], r[(offset+int64(n))%int64(len(r)):])
	}
	return len(p), nil
}

func TestColdRangeCostsOnlyItsBlocks(t *testing.T) {
	file := io.NewSectionReader(repeated(randomBytes("huge", 100_003)), 0, 200*oneBlock)
	throughEveryEdge(t, func(t *testing.T, d door) {
		for spec, from := range map[string]int64{"157286350-157286449": 157286350, "-100": file.Size() - 100} {
			target := d.target("/huge" + spec)
			d.origin.handle(target, func(w http.ResponseWriter, r *http.Request) {
				w.Header()["Cache-Control"], w.Header()["Etag"] = []string{"max-age=3600"}, []string{`"v1"`}
				http.ServeContent(w, r, "a.mp4", time.Time{}, io.NewSectionReader(file, 0, file.Size()))
			})
			want, _ := io.ReadAll(io.NewSectionReader(file, from, 100))
			await(t, "the range to be cached", func() bool {
				resp := d.get(target, "Range: bytes="+spec)
				d.expect(resp, 206, string(want), "")
				return strings.HasPrefix(resp.cacheStatus(), "e1; hit")
			})
			if got := d.origin.bytesSent(target); got > 2*oneBlock {
				t.Errorf("bytes=%s cost the origin %d bytes, want at most two blocks", spec, got)
			}
		}
	})
}

func TestFiftyClientsOfAColdFileCostOneCopy(t *testing.T) {
	t.Parallel()
	d, body := door{startCDN(t, 3), "e1"}, randomText("crowd", 8*oneBlock)
	for _, kind := range []string{"etag", "nothing"} {
		target, answer := d.target("/"+kind), newLatch()
		d.origin.handle(target, answer.before(rangeOrigins(body)[kind]))
		client := func(i int) *http.Request { return d.request("GET", fmt.Sprint("e", i%2+1), target, nil) }
		for _, resp := range d.crowd(50, client, answer.open) {
			d.expect(resp, 200, body, "")
		}
		if got := d.origin.bytesSent(target); got != int64(len(body)) {
			t.Errorf("%s: the origin sent %d bytes, want %d", kind, got, len(body))
		}
	}
}

func TestVersionsAreNeverMixed(t *testing.T) {
	v1, v2 := randomText("v1", 33*oneBlock), randomText("v2", 33*oneBlock)
	first, second := content([]byte(v1), cacheForAnHour, strongTag), content([]byte(v2), cacheForAnHour, `Etag: "v2"`)
	throughEveryEdge(t, func(t *testing.T, d door) {
		before := d.target("/changed-before")
		d.origin.handle(before, first)
		d.expectRange(before, v1, "0-1048575", 0, oneBlock)
		d.origin.handle(before, second)
		d.expectRange(before, v2, "5-2000000", 5, 2000001)

		// One range request upstream covers 32 blocks, so this takes two.
		midway := d.target("/changed-midway")
		d.origin.handle(midway, func(w http.ResponseWriter, r *http.Request) {
			d.origin.handle(midway, second)
			first(w, r)
		})
		if resp, err := d.try(d.ask("GET", midway, "Range: bytes=1-")); err == nil || !strings.HasPrefix(v1[1:], resp.body) {
			t.Errorf("a body whose file changed midway: %d bytes and error %v, want a cut start of the old one", len(resp.body), err)
		}
		d.expectRange(midway, v2, "0-9", 0, 10)
	})
}

func TestStalledReaderOfAFileLargerThanTheCacheHoldsUpNoOne(t *testing.T) {
	body := randomText("large", 24*oneBlock)
	throughEveryEdge(t, func(t *testing.T, d door) {
		for _, kind := range []string{"etag", "no-ranges", "nothing"} {
			target := d.target("/" + kind)
			d.origin.handle(target, rangeOrigins(body)[kind])
			stalled := d.open(d.ask("GET", target))
			// Until its buffers are full, the stalled reader may itself leave the other behind.
			await(t, "another client to get all of "+target, func() bool {
				resp, err := d.try(d.ask("GET", target))
				if err != nil && kind != "nothing" || err == nil && resp.body != body {
					t.Fatalf("%s: got %d bytes and error %v", kind, len(resp.body), err)
				}
				return err == nil
			})

			rest, err := io.ReadAll(stalled.Body)
			if cut := err != nil; !strings.HasPrefix(body, string(rest)) || cut == (len(rest) == len(body)) || cut && kind != "nothing" {
				t.Errorf("%s: the stalled reader got %d bytes and error %v", kind, len(rest), err)
			}
		}
	}, withConfig("cache: {memory: 8MiB}"))
}

func TestRandomRangesThroughASmallCacheAreRight(t *testing.T) {
	t.Parallel()
	d, body := door{startCDN(t, 2, withConfig("cache: {memory: 4MiB}")), "e1"}, randomText("random", 12*oneBlock+77)
	d.origin.handle("*", rangeOrigins(body)["etag"])
	random := rand.New(rand.NewPCG(1, 2))
	for range 4 {
		var want [24]string
		for i, resp := range d.crowd(len(want), func(i int) *http.Request {
			from := random.IntN(len(body))
			want[i] = body[from:min(from+1+random.IntN(3*oneBlock), len(body))]
			spec := fmt.Sprintf("Range: bytes=%d-%d", from, from+len(want[i])-1)
			return d.request("GET", fmt.Sprint("e", i%2+1), fmt.Sprint("/file", i%3), nil, spec)
		}, func() {}) {
			d.expect(resp, 206, want[i], "")
		}
	}
}
