package testbed_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/testbed"
)

func TestRequestWithAuthorizationArrivesAsItWasSent(t *testing.T) {
	throughEveryPath(t, func(t *testing.T, d door) {
		for i, c := range []struct{ method, query, field string }{
			{"HEAD", "", "Accept: */*"}, {"GET", "", "Range: bytes=0-9"}, {"GET", "", `If-None-Match: "x"`},
			{"GET", "", "Accept-Encoding: zstd, gzip"}, {"GET", "", "Npm-Auth-Type: web"}, {"GET", "?utm_id=1", "Accept: */*"},
		} {
			target := d.target(fmt.Sprint("/signed", i)) + c.query
			d.do(d.ask(c.method, target, "Authorization: Sig 1", c.field))
			d.expectFetches(target, 1)
			for _, seen := range d.origin.requests(target) {
				for _, name := range []string{"Range", "If-None-Match", "Accept-Encoding", "Npm-Auth-Type"} {
					if got, want := seen.Header.Get(name), headerOf(c.field).Get(name); got != want || seen.Method != c.method {
						t.Errorf("%v arrived as %s with %s: %q", c, seen.Method, name, got)
					}
				}
			}
		}
	}, withSite("ignore_query: [utm_*]"))
}

func TestRequestArrivesAsSentIfItsAnswerVariesOnWhatAFillReplaces(t *testing.T) {
	throughEveryPath(t, func(t *testing.T, d door) {
		for i, c := range []struct{ name, field, want string }{
			{"X-Playback-Session-Id", "X-Playback-Session-Id: 1", "1"},
			{"X-Http-Method-Override", "X-Http-Method-Override: PUT", "PUT"},
			{"Range", "Range: bytes=5-6", "bytes=5-6"},
			{"X-Forwarded-Host", "Host: second.test", "second.test"},
		} {
			for j, caching := range []string{cacheForAnHour, "Cache-Control: no-store"} {
				target := d.target(fmt.Sprint("/varies", i, "-", j))
				d.origin.handle(target, func(w http.ResponseWriter, r *http.Request) {
					reply(200, r.Header.Get(c.name), caching, "Vary: "+c.name)(w, r)
				})
				for range 2 {
					d.expect(d.get(target, c.field), 200, c.want, "")
					d.expect(d.get(target, c.field, "Authorization: x"), 200, c.want, "")
					if got := d.get(target, "Host: first.test").body; got == c.want {
						t.Errorf("a request without %q got the answer to one with it", c.field)
					}
				}
			}
		}
	}, withSite("hosts: [first.test, second.test]"))
}

func TestPlayersAndToolsShareWithGuests(t *testing.T) {
	throughEveryPath(t, func(t *testing.T, d door) {
		target := d.target("/segment")
		d.origin.handle(target, reply(200, "video"))
		for _, fields := range [][]string{
			{"X-Playback-Session-Id: 0A1B", `CMCD-Session: sid="a"`}, {"npm-auth-type: web", "npm-session: 1"},
			{"Connection: Upgrade", "Upgrade: TLS/1.2"}, {"Connection: Upgrade", "Upgrade: TLS/1.0, HTTP/1.1"}, {},
		} {
			d.expect(d.get(target, fields...), 200, "video", "")
		}
		d.expectFetches(target, 1)
		if seen := fmt.Sprint(d.origin.requests(target)[0].Header); strings.Contains(seen, "Session") {
			t.Errorf("the fill sent %s", seen)
		}
	}, withSite("rules: [{ttl: 1h}]"))
}

func TestOriginLearnsTheClientsNameAndAddressOnlyFromTheEdge(t *testing.T) {
	throughEveryPath(t, func(t *testing.T, d door) {
		forged := []string{"Host: second.test:8080"}
		for _, name := range []string{
			"X-Forwarded-Host", "CF-Connecting-IP", "True-Client-IP", "Fastly-Client-IP", "X-Client-IP", "Client-IP", "X_Real_IP",
			"X-Cluster-Client-IP", "X-Original-Forwarded-For", "Forwarded-For", "X-Azure-ClientIP", "CloudFront-Viewer-Address",
			"X-Envoy-External-Address", "X-Appengine-User-IP", "X-ProxyUser-IP", "Fly-Client-IP", "X-Remote-Addr", "X.Forwarded.Host", "X~Real~IP",
		} {
			forged = append(forged, name+": forged")
		}
		for i, c := range []struct{ method, field, want string }{
			{"POST", "Accept: */*", "second.test:8080"},
			{"HEAD", "Authorization: x", "second.test:8080"}, // the owner passes it
			{"GET", "Accept: */*", "first.test"},
		} {
			target := d.target(fmt.Sprint("/who", i))
			d.do(d.ask(c.method, target, append(forged, c.field)...))
			seen := d.origin.requests(target)[0].Header
			if got := seen["X-Forwarded-Host"]; len(got) != 1 || got[0] != c.want || strings.Contains(fmt.Sprint(seen), "forged") {
				t.Errorf("%s: the origin saw %v, want the name %s", c.method, seen, c.want)
			}
		}
	}, withSite("hosts: [first.test, second.test]"))
}

func TestPassedParametersAreNotPutBackOnARedirect(t *testing.T) {
	throughEveryPath(t, func(t *testing.T, d door) {
		target := d.target("/track") + "?utm_id=1"
		d.origin.handle(target, reply(302, "", "Location: /clean"))
		if got := d.get(target, "Authorization: x").Header.Get("Location"); got != "/clean" {
			t.Errorf("Location = %q, want /clean", got)
		}
	}, withSite("ignore_query: [utm_*]"))
}

func TestFirstNameIsThePlainOneWithoutHosts(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1)
	cdn.get("/a")
	if got := cdn.origin.requests("/a")[0].Header.Get("X-Forwarded-Host"); got != testbed.Host {
		t.Errorf("X-Forwarded-Host = %q, want %q", got, testbed.Host)
	}
}

// gzipAfterRange compresses what h sends, a part as if it were the whole.
func gzipAfterRange(h http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		plain := httptest.NewRecorder()
		h(plain, r)
		for _, name := range []string{"Cache-Control", "Etag", "Content-Range"} {
			w.Header()[name] = plain.Header()[name]
		}
		w.Header().Set("Content-Encoding", "gzip")
		w.WriteHeader(plain.Code)
		_ = http.NewResponseController(w).Flush()
		packed := gzip.NewWriter(w)
		_, _ = plain.Body.WriteTo(packed)
		_ = packed.Close()
	}
}

func TestPartThatWasCompressedAfterItWasCutIsNeverStored(t *testing.T) {
	throughEveryPath(t, func(t *testing.T, d door) {
		const accept = "Accept-Encoding: gzip"
		for _, size := range []int{300_000, 3 << 19} {
			for i, first := range []struct{ method, field string }{{"HEAD", "Accept: */*"}, {"GET", "Range: bytes=0-99"}} {
				target, file, answer := d.target(fmt.Sprint("/archive", size, "-", i)), randomBytes("archive", size), newLatch()
				d.origin.handle(target, answer.before(gzipAfterRange(content(file, cacheForAnHour, strongTag))))
				expectWhole := func(resp response) {
					var got bytes.Buffer
					unpacked, err := gzip.NewReader(strings.NewReader(resp.body))
					must(t, err)
					if _, err := got.ReadFrom(unpacked); err != nil || !bytes.Equal(got.Bytes(), file) {
						t.Errorf("after %v: %d of %d bytes, %v", first, got.Len(), size, err)
					}
				}
				d.crowd(1, func(int) *http.Request { return d.ask(first.method, target, accept, first.field) }, func() {
					await(t, "the first fetch", func() bool { return d.origin.fetches(target) == 1 })
					expectWhole(d.crowd(1, func(int) *http.Request { return d.ask("GET", target, accept) }, answer.open)[0])
				})
				expectWhole(d.get(target, accept))
				d.expectFetches(target, 2)
			}
		}
	})
}

func TestRangesOfAFileWithAWeakTagAndAnOldDateAreCached(t *testing.T) {
	throughEveryPath(t, func(t *testing.T, d door) {
		target, film := d.target("/weak"), randomText("weak", 3<<20)
		d.origin.serveBody(target, []byte(film), cacheForAnHour, `Etag: W/"1"`, longAgo)
		d.expect(d.get(target, "Range: bytes=2000000-2000009"), 206, film[2000000:2000010], "stored")
		d.expect(d.get(target, "Range: bytes=2000010-2000019"), 206, film[2000010:2000020], "")
		d.expectFetches(target, 1)

		// The same date with another tag is another version.
		other := randomText("other", len(film))
		d.origin.serveBody(target, []byte(other), cacheForAnHour, `Etag: W/"2"`, longAgo)
		d.expect(d.get(target), 200, other, "")
	})
}

func TestTagThatGainsASuffixWhenCompressedStillValidates(t *testing.T) {
	throughEveryPath(t, func(t *testing.T, d door) {
		target := d.target("/deflated")
		d.origin.handle(target, func(w http.ResponseWriter, r *http.Request) {
			if strings.Contains(r.Header.Get("If-None-Match"), `"v1"`) {
				reply(304, "", strongTag)(w, r)
				return
			}
			reply(200, "packed", `Etag: "v1-gzip"`, "Content-Encoding: gzip")(w, r)
		})
		d.get(target, "Accept-Encoding: gzip")
		for range 2 {
			d.expect(d.get(target, "Accept-Encoding: gzip"), 200, "packed", "fwd-status=304")
		}
	})
}

func TestFileThatHasGrownIsNotCutOffBy416(t *testing.T) {
	throughEveryPath(t, func(t *testing.T, d door) {
		for _, size := range []int{1000, 1_500_000} {
			target, file := d.target(fmt.Sprint("/recording", size)), randomText("recording", size+100)
			past := fmt.Sprintf("Range: bytes=%d-", size)
			d.origin.serveBody(target, []byte(file[:size]), cacheForAnHour, "Age: 5", strongTag)
			d.get(target, "Range: bytes=0-9")
			d.origin.serveBody(target, []byte(file), cacheForAnHour, `Etag: "v2"`)
			d.expect(d.get(target, past), 206, file[size:], "")
			d.expect(d.get(target), 200, file, "")
		}
	})
}

func TestRangesPastTheEndDoNotFloodTheOrigin(t *testing.T) {
	t.Parallel()
	d := door{startCDN(t, 1), "e1"}
	d.origin.serve("/short", cacheForAnHour, "Age: 5", strongTag)
	d.get("/short")
	began := time.Now()
	for range 50 {
		d.expect(d.get("/short", "Range: bytes=9999-"), 416, "", "hit")
	}
	if got, most := d.origin.fetches("/short"), 3+int(time.Since(began).Seconds()); got > most {
		t.Errorf("origin fetches = %d, want at most %d", got, most)
	}
}

func TestPlainFetchDoesNotTakeCORSFromOthers(t *testing.T) {
	throughEveryPath(t, func(t *testing.T, d door) {
		target := d.target("/font")
		d.origin.handle(target, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Origin") != "" {
				w.Header().Set("Vary", "Origin")
				w.Header().Set("Access-Control-Allow-Origin", "*")
			}
			reply(200, "font", cacheForAnHour)(w, r)
		})
		d.get(target, "Origin: http://app.test")
		d.get(target)
		if resp := d.get(target, "Origin: http://app.test"); resp.Header.Get("Access-Control-Allow-Origin") != "*" {
			t.Errorf("got %v", resp.Header)
		}
	})
}
