package testbed_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
)

func TestOneClientsRefusalCostsOthersNoBlocks(t *testing.T) {
	throughEveryEdge(t, func(t *testing.T, d door) {
		body := randomText("guarded", 2*oneBlock)
		for _, status := range []int{302, 400, 401, 403} {
			target := d.target(fmt.Sprint("/guarded", status))
			d.origin.handle(target, func(w http.ResponseWriter, r *http.Request) {
				if r.Referer() != "" {
					reply(status, "no")(w, r)
					return
				}
				content([]byte(body), cacheForAnHour, strongTag)(w, r)
			})
			d.expectRange(target, body, "0-1048575", 0, oneBlock)
			d.expect(d.get(target, "Referer: http://elsewhere.test/"), status, "no", "")
			d.expect(d.get(target, "Range: bytes=0-9"), 206, body[:10], "hit")
		}
	})
}

func TestPrivateBlocksNeverCompleteASharedFile(t *testing.T) {
	throughEveryEdge(t, func(t *testing.T, d door) {
		public, private := randomText("public", 2*oneBlock), randomText("private", 2*oneBlock)
		for i, control := range []string{"private, max-age=60", "no-store", "no-cache", "max-age=60"} {
			// The first block is a guest's, and then a user's that the origin marked for all.
			for j, first := range []string{"Accept: */*", "Cookie: u=0"} {
				target := d.target(fmt.Sprint("/book", i, "-", j))
				d.origin.handle(target, func(w http.ResponseWriter, r *http.Request) {
					if r.Header.Get("Cookie") == "u=1" {
						content([]byte(private), "Cache-Control: "+control, longAgo)(w, r)
						return
					}
					content([]byte(public), cacheForAnHour+", public", longAgo)(w, r)
				})
				d.expect(d.get(target, "Range: bytes=0-1048575", first), 206, public[:oneBlock], "stored")
				d.expect(d.get(target, "Cookie: u=1"), 200, []string{public, private}[j], "fwd=partial")
				d.expect(d.get(target), 200, public, "")
			}
		}
	})
}

func TestColdRangePastTheEndCostsOneFetch(t *testing.T) {
	throughEveryEdge(t, func(t *testing.T, d door) {
		target := d.target("/short")
		d.origin.serveBody(target, []byte("short"), cacheForAnHour, strongTag)
		resp := d.get(target, "Range: bytes=5000000-")
		if got := resp.Header.Get("Content-Range"); resp.StatusCode != 416 || got != "bytes */5" {
			t.Errorf("got %d with Content-Range %q, want 416 with the size", resp.StatusCode, got)
		}
		d.expectFetches(target, 1)
		d.expect(d.get(target, "Range: bytes=5000000-,0-1"), 206, "sh", "")
		d.expect(d.get(target, "Range: bytes=5000000-", `If-Range: "v0"`), 200, "short", "")
	})
}

// holdLaterBlocks is an origin that keeps back all but a file's first block.
func holdLaterBlocks(later *latch, h http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.Header.Get("Range"), "bytes=1048576-") {
			later.wait(r)
		}
		h(w, r)
	}
}

func TestClientThatLeavesAfterAValidationCostsNoBlocks(t *testing.T) {
	t.Parallel()
	d, body, later := door{startCDN(t, 1), "e1"}, randomText("left", 2*oneBlock), newLatch()
	const target = "/left"
	d.origin.handle(target, holdLaterBlocks(later, content([]byte(body), "Cache-Control: no-cache", strongTag)))
	d.expectRange(target, body, "0-1048575", 0, oneBlock)

	ctx, leave := context.WithCancel(t.Context())
	go func() { _, _ = d.try(d.ask("GET", target).WithContext(ctx)) }()
	await(t, "a validation, and a fetch of the second block", func() bool { return d.origin.fetches(target) == 3 })
	leave()
	await(t, "the edge to see the client leave", func() bool { return d.statusOf("e1").Requests == 2 })
	d.expect(d.get(target, "Range: bytes=0-9"), 206, body[:10], "fwd-status=304")
}

// The origin keeps its ETag, so only forgetting the old object brings the new one.
func TestBackgroundValidationNeverRevivesARemovedObject(t *testing.T) {
	t.Parallel()
	d := door{startCDN(t, 1), "e1"}
	v1, v2 := randomText("v1", 2*oneBlock), randomText("v2", 2*oneBlock)
	for target, remove := range map[string]func(target string){
		"/purged":  func(target string) { d.run("purge", d.url(target)) },
		"/written": func(target string) { d.do(d.ask("POST", target)) },
	} {
		later := newLatch()
		d.origin.handle(target, holdLaterBlocks(later, content([]byte(v1), "Cache-Control: max-age=0, stale-while-revalidate=60", strongTag)))
		d.expectRange(target, v1, "0-1048575", 0, oneBlock)
		d.crowd(1, func(int) *http.Request { return d.ask("GET", target) }, func() {
			await(t, "a fetch of the second block", func() bool { return d.origin.fetches(target) == 2 })
			d.origin.serveBody(target, []byte(v2), cacheForAnHour, strongTag)
			remove(target)
			later.open()
		})
		d.expect(d.get(target), 200, v2, "")
	}
}

func TestVariantWithoutTheFieldSharesAFetchWhileAnotherStreams(t *testing.T) {
	throughEveryEdge(t, func(t *testing.T, d door) {
		target, rest := d.target("/lang"), newLatch()
		d.origin.handle(target, func(w http.ResponseWriter, r *http.Request) {
			sendPart(w, r, "in "+r.Header.Get("X-Lang"), cacheForAnHour, "Vary: X-Lang")
			rest.wait(r)
		})
		d.open(d.ask("GET", target, "X-Lang: fr"))
		first, second := d.open(d.ask("GET", target)), d.open(d.ask("GET", target))
		rest.open()
		for _, resp := range []*http.Response{first, second} {
			if got, err := io.ReadAll(resp.Body); string(got) != "in " || err != nil {
				t.Errorf("got %q, %v", got, err)
			}
		}
		d.expectFetches(target, 2)
	})
}

func TestRangesAreCachedAgainAfterOneClientsRefusal(t *testing.T) {
	throughEveryEdge(t, func(t *testing.T, d door) {
		target, body := d.target("/film"), randomText("film", 2*oneBlock)
		d.origin.handle(target, reply(403, "no"))
		d.expect(d.get(target, "Range: bytes=0-9"), 403, "no", "")
		d.origin.serveBody(target, []byte(body), cacheForAnHour, strongTag)
		d.expect(d.get(target, "Range: bytes=0-9"), 206, body[:10], "uncacheable")
		d.expect(d.get(target, "Range: bytes=0-9"), 206, body[:10], "stored")
	})
}

func TestTransferFinishesItsVersionWhenAnotherReplacesIt(t *testing.T) {
	t.Parallel()
	old := randomText("replaced", 24*oneBlock) // more than the sockets hold
	for _, cache := range []string{"cache: {memory: 128MiB}", "cache: {memory: 128MiB, disk: 128MiB}"} {
		d := door{startCDN(t, 1, withConfig(cache)), "e1"}
		for i, tag := range []string{strongTag, `Etag: W/"v1"`} {
			target := fmt.Sprint("/release", i)
			d.origin.serveBody(target, []byte(old), "Cache-Control: no-cache", tag)
			d.get(target)
			slow := d.open(d.ask("GET", target))
			d.origin.serveBody(target, []byte("new"), cacheForAnHour)
			d.expect(d.get(target), 200, "new", "stored")
			if got, err := io.ReadAll(slow.Body); string(got) != old {
				t.Errorf("%s, %s: the slow client got %d bytes and error %v", cache, tag, len(got), err)
			}
		}
	}
}
