package testbed_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
)

// alreadyOld makes a response with max-age=60 stale as it arrives, so that no
// test waits for that.
const alreadyOld = "Age: 61"

func TestStaleIsServedWhileASlowOriginRevalidates(t *testing.T) {
	throughEveryEdge(t, func(t *testing.T, d door) {
		target, answer := d.target("/news"), newLatch()
		d.origin.handle(target, reply(200, "old", "Cache-Control: max-age=60, stale-while-revalidate=3000", alreadyOld))
		d.get(target)
		d.origin.handle(target, answer.before(reply(200, "new", cacheForAnHour)))
		for range 3 {
			d.expect(d.get(target), 200, "old", "hit; detail=stale")
		}
		answer.open()
		await(t, "the new body", func() bool { return d.get(target).body == "new" })
		d.expectFetches(target, 2)
	})
}

func TestStaleCoversForAFailingOriginUnlessForbidden(t *testing.T) {
	failures := map[int]http.HandlerFunc{
		502: func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		503: reply(503, "down", cacheForAnHour),
	}
	throughEveryEdge(t, func(t *testing.T, d door) {
		for status, failure := range failures {
			for i, c := range []struct {
				directives string
				covers     bool
			}{
				{"max-age=60", true}, {"s-maxage=60, stale-if-error=3000", true}, {"max-age=60, must-revalidate", false},
				{"max-age=60, proxy-revalidate", false}, {"max-age=60, no-cache", false}, {"s-maxage=60", false},
			} {
				target := d.target(fmt.Sprint("/page", status, "-", i))
				d.origin.handle(target, reply(200, "old", "Cache-Control: "+c.directives, alreadyOld, strongTag))
				d.get(target)
				d.origin.handle(target, failure)
				for range 2 {
					if resp := d.get(target); c.covers {
						d.expect(resp, 200, "old", "fwd=stale; detail=stale")
					} else if resp.StatusCode != status {
						t.Errorf("%s: status = %d, want %d", c.directives, resp.StatusCode, status)
					}
				}
			}
		}
	})
}

func TestValidationRenewsAnObjectButNeverSharesItsCookie(t *testing.T) {
	throughEveryEdge(t, func(t *testing.T, d door) {
		for _, size := range []int{10, 2 << 20} {
			target, body := d.target(fmt.Sprint("/valid", size)), randomText("valid", size)
			d.origin.serveBody(target, []byte(body), "Cache-Control: max-age=60", alreadyOld, strongTag, "X-Kept: 1")
			d.get(target)
			d.origin.serveBody(target, []byte(body), cacheForAnHour, strongTag, "Set-Cookie: id=1", "X-New: 1")

			validated, next := d.get(target), d.get(target)
			d.expect(validated, 200, body, "fwd=stale; fwd-status=304; stored")
			d.expect(next, 200, body, "hit")
			if validated.Header.Get("Set-Cookie") != "id=1" || next.Header.Get("Set-Cookie") != "" ||
				next.Header.Get("X-Kept") != "1" || validated.Header.Get("X-New") != "1" || next.Header.Get("X-New") != "" {
				t.Errorf("the validating client got %v, and the next %v", validated.Header, next.Header)
			}
			if got := d.origin.bytesSent(target); got != int64(size) {
				t.Errorf("the origin sent %d bytes, want %d", got, size)
			}
		}
	})
}

func TestObjectThatTurnsPrivateIsNotServedStale(t *testing.T) {
	throughEveryEdge(t, func(t *testing.T, d door) {
		target := d.target("/withdrawn")
		d.origin.handle(target, reply(200, "old", "Cache-Control: max-age=60", alreadyOld))
		d.get(target)
		d.origin.handle(target, reply(403, "no"))
		d.expect(d.get(target), 403, "no", "")
		d.origin.handle(target, reply(503, "down"))
		d.expect(d.get(target), 503, "down", "")
	})
}

func TestConditionalAndHeadRequestsShareOneFetch(t *testing.T) {
	throughEveryEdge(t, func(t *testing.T, d door) {
		asks := []func(target string){
			func(target string) { d.expect(d.get(target, `If-None-Match: W/"v1"`), 304, "", "") },
			func(target string) { d.expect(d.get(target), 200, bodyOf(target), "") },
			func(target string) {
				resp := d.do(d.ask("HEAD", target))
				age, _ := strconv.Atoi(resp.Header.Get("Age"))
				if resp.StatusCode != 200 || resp.ContentLength != int64(len(bodyOf(target))) || age < 100 {
					t.Errorf("HEAD: got %d with %v", resp.StatusCode, resp.Header)
				}
			},
		}
		for first := range asks {
			target := d.target(fmt.Sprint("/any-order", first))
			d.origin.serve(target, cacheForAnHour, strongTag, "Age: 100")
			for i := range asks {
				asks[(first+i)%len(asks)](target)
			}
			d.expectFetches(target, 1)
		}
	})
}

func TestUnsafeRequestInvalidatesAtTheOwner(t *testing.T) {
	throughEveryEdge(t, func(t *testing.T, d door) {
		for _, c := range []struct {
			method string
			status int
			want   string
		}{{"POST", 200, "stored"}, {"PUT", 204, "stored"}, {"DELETE", 303, "stored"}, {"POST", 500, "hit"}, {"OPTIONS", 200, "hit"}} {
			target, named := d.target(fmt.Sprint("/item", c.method, c.status)), d.target("/list")
			d.get(target)
			d.get(named)
			d.origin.handle(target, reply(c.status, "", "Location: "+named))
			d.expect(d.do(d.ask(c.method, target)), c.status, "", "fwd=method")
			d.origin.serve(target, cacheForAnHour)
			d.expect(d.getVia("e3", target), 200, bodyOf(target), c.want)
			d.expect(d.getVia("e3", named), 200, bodyOf(named), c.want)
		}
	})
}

func TestFillBegunBeforeAWriteIsNotStored(t *testing.T) {
	throughEveryEdge(t, func(t *testing.T, d door) {
		target, answer := d.target("/raced"), newLatch()
		d.origin.handle(target, answer.before(reply(200, "old", cacheForAnHour)))
		d.crowd(1, func(int) *http.Request { return d.ask("GET", target) }, func() {
			await(t, "the fetch", func() bool { return d.origin.fetches(target) == 1 })
			d.origin.handle(target, reply(200, "new", cacheForAnHour))
			d.do(d.request("PUT", d.edge, target, strings.NewReader("new")))
			d.expect(d.get(target), 200, "new", "stored")
			answer.open()
		})
		d.expect(d.get(target), 200, "new", "hit")
	})
}

func TestFileThatChangesWithinItsLastModifiedSecondIsFetchedAgain(t *testing.T) {
	throughEveryEdge(t, func(t *testing.T, d door) {
		target, sameSecond := d.target("/playlist"), strings.Replace(longAgo, "Last-Modified", "Date", 1)
		d.origin.serveBody(target, []byte("old"), "Cache-Control: no-cache", longAgo, sameSecond)
		d.get(target)
		d.origin.serveBody(target, []byte("new"), "Cache-Control: no-cache", longAgo)
		d.expect(d.get(target), 200, "new", "fwd=stale; stored")
		d.expect(d.get(target), 200, "new", "fwd-status=304")
	})
}
