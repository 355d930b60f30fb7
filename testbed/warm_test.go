package testbed_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/edge/compress/compresstest"
	"github.com/ringcdn/ringcdn/testbed"
)

func warmPlaylist(links ...string) []byte { return []byte("#EXTM3U\n" + strings.Join(links, "\n")) }

func TestAWarmedSitemapCostsNoRegionsFirstVisitorAnything(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 4, withRegions(2), withSite(`hosts: [www.test]
fallback: /app.html
redirects: [{path: /old.html, to: /new.html}]`))
	page := strings.Repeat("<p>text</p>", 500)
	cdn.origin.serveBody("/index.xml", []byte("<sitemapindex><sitemap><loc>http://www.test/1.xml.gz</loc></sitemap></sitemapindex>"), "Cache-Control: no-store")
	cdn.origin.serveBody("/1.xml.gz", []byte(compresstest.Gzip("<urlset><url><loc>/plain.html</loc></url><loc>/coded.html</loc><loc>/big.bin</loc><loc>/old.html</loc>"+
		"<loc>/moved.html</loc><loc>/deep</loc><loc>/caf é.html</loc></urlset>")), cacheForAnHour)
	cdn.origin.serveBody("/plain.html", []byte(page), cacheForAnHour, "Content-Type: text/html", "Vary: Accept-Encoding")
	cdn.origin.handle("/coded.html", func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
			reply(200, compresstest.Gzip(page), cacheForAnHour, "Content-Encoding: gzip")(w, r)
		} else {
			reply(200, "short", cacheForAnHour, "Vary: Accept-Encoding")(w, r)
		}
	})
	cdn.origin.serveBody("/big.bin", randomBytes("big", 3*oneBlock+1), cacheForAnHour, `ETag: "1"`)
	cdn.origin.handle("/moved.html", reply(301, "", cacheForAnHour, "Location: "+cdn.origin.url+"/there.html"))
	cdn.origin.handle("/deep", reply(404, ""))

	got := cdn.command("warm", "--follow", "--rate", "1000", cdn.url("/index.xml"))
	wantMatch(t, "the output", got.stdout, `^http://demo.cdn.test/index.xml: no-store: the origin says no-store.*\nWarmed 11 of 12 URLs, 3.0 MiB.\n$`)
	wantMatch(t, "the progress", got.stderr, `1.xml.gz leads to 7 more URLs`)
	if got.code != 1 || cdn.origin.fetches("/big.bin") != 1 || cdn.origin.fetches("/plain.html") != 1 || cdn.siteFigures().Requests != 0 {
		t.Errorf("%v; %d fetches in all, and the figures %+v", got, cdn.origin.allFetches(), cdn.siteFigures().Figures)
	}

	warmed := cdn.origin.allFetches()
	for _, region := range cdn.Regions() {
		door{cdn, byDNS}.expect(cdn.from(region.Clients).get("/deep"), 200, bodyOf("/app.html"), "hit")
		for _, target := range []string{"/plain.html", "/coded.html", "/big.bin", "/new.html", "/moved.html", "/there.html", "/caf%20%C3%A9.html"} {
			for _, encoding := range []string{"gzip, deflate, br, zstd", "gzip, deflate", "identity;q=1, *;q=0"} {
				status := cdn.from(region.Clients).get(target, "Accept-Encoding: "+encoding, "Cookie: _ga=1").cacheStatus()
				if !regexp.MustCompile(`^e\d; hit($|, e\d; fwd=bypass; detail=peer$)`).MatchString(status) {
					t.Errorf("%s in %s with %q: %s", target, region.Name, encoding, status)
				}
			}
		}
	}
	cdn.run("warm", cdn.url("/big.bin"), cdn.url("/coded.html"))
	if more := cdn.origin.allFetches() - warmed; more != 0 {
		t.Errorf("visitors and a second warming cost the origin %d requests", more)
	}
}

func TestWarmNamesWhatItCannotStoreAndGoesRoundNoGuard(t *testing.T) {
	t.Parallel()
	stranger := startOrigin(t, reserveNetwork(t).Host(1).String())
	cdn := startCDN(t, 2, withLinkKey(), withConfig("cache: {memory: 8MiB}"), withSite(`origin: $ORIGIN/base
rules: [{path: /cart, bypass: true}]
access: [{path: /admin/*, deny: true}, {path: /paid/*, signed: link.key}, {limit: 1/h}, {path: /ok*, client: 203.0.113.0/24, deny: true}]`))
	reasons := map[string]string{
		"/private": "private", "/cookie": "set-cookie", "/unchecked": "stale", "/gone": "status: the origin answered 404", "/cut": "origin-error",
		"/down": "origin-error", "/huge": "too-large", "/cart": "rule", "/admin/flush": "guarded: access entry 1", "/ADMIN/%66lush": "guarded",
		"/paid/a.ts": "guarded: access entry 2", "/..%2fsecret": "bad-target", stranger.url + "/a": "unknown-host", "/prose": "not-followed",
	}
	links := []string{"/ok.ts", "/lure", "/by-origin"}
	for link := range reasons {
		links = append(links, map[string]string{"/prose": "#EXT-X-STREAM-INF:\n"}[link]+link)
	}
	reasons["/admin/lured"] = "guarded"
	cdn.origin.serveBody("/base/list.m3u8", warmPlaylist(links...), cacheForAnHour)
	cdn.origin.serveBody("/base/paid/film.m3u8", warmPlaylist("b.ts"), cacheForAnHour)
	cdn.origin.serve("/base/private", "Cache-Control: private")
	cdn.origin.serve("/base/cookie", cacheForAnHour, "Set-Cookie: a=b")
	cdn.origin.serve("/base/unchecked", `ETag: "1"`)
	cdn.origin.serve("/base/by-origin", cacheForAnHour, "Vary: Origin")
	cdn.origin.serveBody("/base/huge", make([]byte, 9*oneBlock), cacheForAnHour)
	cdn.origin.handle("/base/gone", reply(404, ""))
	cdn.origin.handle("/base/cut", reply(200, "short", cacheForAnHour, "Content-Length: 100000"))
	cdn.origin.handle("/base/lure", reply(301, "", cacheForAnHour, "Location: /base/admin/lured"))
	cdn.origin.handle("/base/down", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })

	got := runCommand(t, "# films\n\n"+cdn.url("/list.m3u8")+"\n"+cdn.url("/paid/film.m3u8"), "warm", "-c", cdn.ConfigPath(), "--follow", "--rate", "1000")
	for link, reason := range reasons {
		wantMatch(t, "the output", got.stdout, regexp.QuoteMeta(link+": "+reason))
	}
	wantMatch(t, "the output", got.stdout, fmt.Sprintf("Warmed 6 of %d URLs", 6+len(reasons)))
	wantMatch(t, "the notes", got.stderr, "by-origin varies by Origin")
	for _, target := range []string{"/cart", "/admin/flush", "/ADMIN/%66lush", "/admin/lured", "/paid/a.ts", "/..%2fsecret"} {
		if cdn.origin.fetches("/base"+target) != 0 {
			t.Errorf("the origin was asked for %s", target)
		}
	}
	if got.code != 1 || stranger.allFetches() != 0 || cdn.origin.fetches("/base/paid/b.ts") != 1 {
		t.Errorf("%v; %d requests to another host", got, stranger.allFetches())
	}
	d := door{cdn, "e1"}
	d.expectRefusal(d.get("/paid/b.ts"), 403, "link-missing") // and not 429: warming was not charged

	if got := cdn.command("warm", "-H", "Cookie: a=b", cdn.url("/mine")); got.code != 2 || cdn.origin.fetches("/base/mine") != 0 {
		t.Errorf("with a cookie: %v", got)
	}
	cdn.run("warm", "-H", "Origin: http://app.test", cdn.url("/by-origin"))
	if asked := cdn.origin.requests("/base/by-origin"); len(asked) != 2 || asked[1].Header.Get("Origin") != "http://app.test" {
		t.Errorf("-H led to the requests %v", asked)
	}
}

func TestWarmLeavesOriginConnectionsToClients(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1, withSite(`origin_connections: 16
hosts: ["*"]`))
	gate := newLatch()
	var underWay atomic.Int64
	cdn.origin.handle("*", func(w http.ResponseWriter, r *http.Request) {
		if underWay.Add(1) > 2 {
			t.Error("warming has over an eighth of the connections")
		}
		gate.wait(r)
		pause(r, time.Millisecond)
		underWay.Add(-1)
		reply(200, "segment", cacheForAnHour)(w, r)
	})
	cdn.origin.serve("/page", cacheForAnHour)
	links := []string{"http://elsewhere.test/ad.ts"}
	for i := range 20 {
		links = append(links, fmt.Sprint(i, ".ts"))
	}
	cdn.origin.serveBody("/list", warmPlaylist(links...), cacheForAnHour)
	done := make(chan outcome)
	go func() {
		done <- cdn.command("warm", "--follow", "--parallel", "20", "--rate", "10000", "http://any.test/list")
	}()
	await(t, "warming to begin", func() bool { return underWay.Load() == 2 })
	door{cdn, "e1"}.expect(cdn.get("/page"), 200, bodyOf("/page"), "stored")
	gate.open()
	wantMatch(t, "the output", (<-done).stdout, `^http://elsewhere.test/ad.ts: unknown-host.*\nWarmed 21 of 22`)
}

func TestWarmNamesARegionWhoseOwnerIsGone(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 2, withRegions(2), withTLS(), withSite("https_redirect: true"))
	cdn.kill("e2")
	got := cdn.command("warm", "http://"+testbed.Host+"/a")
	wantMatch(t, "the output", got.stdout, `/a: edge-error in r2: `)
	door{cdn, "e1"}.expect(cdn.getVia("e1", "/a"), 200, bodyOf("/a"), "hit")
}

func TestWarmingMoreThanFitsFailsAndEvictsNothingThatWasHit(t *testing.T) {
	t.Parallel()
	d := door{startCDN(t, 1, withConfig("cache: {memory: 8MiB}")), "e1"}
	d.origin.handle("*", content(make([]byte, 30<<10), cacheForAnHour))
	d.get("/popular")
	d.get("/popular")
	args := []string{"warm", "--rate", "100000"}
	for i := range 400 {
		args = append(args, d.url(fmt.Sprint("/", i)))
	}
	d.wantFailure(args, "of the 400 URLs that were checked", "raise cache.memory")
	d.get("/popular")
	d.expectFetches("/popular", 1)
	if held := d.locate("/0").CachedOn; len(held) != 0 {
		t.Errorf("the first object is still on %v, so the cache never filled", held)
	}
}

func TestWarmLooksForNothingInARegionWithoutEdges(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1, withRegions(1), withConfig("regions: {planned: {networks: [192.0.2.0/24], fallback: [r1]}}"))
	cdn.origin.serve("/a", cacheForAnHour)
	cdn.run("warm", cdn.url("/a"))
}
