package testbed_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/internal/signedlink"
	"github.com/ringcdn/ringcdn/internal/testkit"
	"github.com/ringcdn/ringcdn/testbed"
)

const (
	linkKey     = "0123456789abcdef0123456789abcdef"
	paidEntries = "access: [{path: /paid/*, signed: link.key}]"
)

func withLinkKey() option { return withFile("link.key", linkKey+"\n") }

// signedLink has the command sign a target, and returns the link's host and token.
func (c *testCDN) signedLink(target string, flags ...string) (host, token string) {
	c.t.Helper()
	link := c.run(append(append([]string{"url", "--sign", "1h"}, flags...), c.url(target))...)
	parts := strings.Split(link, "/")
	host, _, _ = strings.Cut(parts[2], ":")
	return host, "/" + parts[3]
}

func (c *testCDN) linkToken(target string, flags ...string) string {
	c.t.Helper()
	_, token := c.signedLink(target, flags...)
	return token
}

func expiredToken(prefix string) string {
	token := signedlink.NewKey(linkKey).SignPrefix(testbed.Site, prefix, time.Now().Add(-time.Second))
	return token.String()
}

func TestLinksAreCheckedOnHitsToo(t *testing.T) {
	throughEveryEdge(t, func(t *testing.T, d door) {
		file := d.target("/paid/film/a")
		d.origin.serve(file, "Cache-Control: public, max-age=60")
		exact, film := d.linkToken(file), d.linkToken(file, "--prefix", "/paid/film/")
		refusals := func() {
			for link, why := range map[string]string{
				file: "missing", strings.ToUpper(file): "missing", "/x" + exact + "/../.." + file: "missing",
				expiredToken("/paid/") + file: "expired", expiredToken("/") + "/open": "expired",
				"/~2" + exact[3:] + file: "invalid", exact[:len(exact)-1] + file: "invalid", exact + file + "?v=2": "invalid",
				exact + exact + file: "invalid", film + "/paid/other": "invalid", film + "/open": "invalid",
				film + "/paid/film/..%2fother": "invalid", film + "/paid/film/%2e%2e/%2e%2e/open": "invalid",
			} {
				d.expectRefusal(d.get(link), 403, "link-"+why)
			}
		}
		before := d.origin.allFetches()
		refusals()
		for _, link := range []string{exact + file, film + file, exact + file + "?utm_source=mail", "/%7E" + film[2:] + file} {
			resp := d.get(link)
			d.expect(resp, 200, bodyOf(file), "")
			d.expectFields(link, resp, "Cache-Control: private, max-age=60")
		}
		refusals()
		if got := d.origin.allFetches() - before; got != 1 {
			t.Errorf("the origin saw %d requests, want 1", got)
		}

		link := d.url(exact + file)
		wantMatch(t, "locate", d.run("locate", "--explain", link), `(?s)owner +e1\n.*cached on +e1\n.*signed admits`)
		if got, want := d.run("url", link), strings.Replace(d.run("url", d.url(file)), file, exact+file, 1); got != want {
			t.Errorf("the link's hashed form is %s, want %s", got, want)
		}
		for _, invalidate := range []func(){
			func() { d.run("purge", link) },
			func() { d.do(d.ask("PURGE", exact+file)) },
			func() { d.do(d.ask("PUT", exact+file)) },
		} {
			invalidate()
			d.expect(d.get(film+file), 200, bodyOf(file), "fwd=")
		}
	}, withLinkKey(), withSite(`access: [{path: /paid/*, method: [GET, PUT], signed: link.key}]
ignore_query: [utm_*]
purge: {allow: 127.0.0.0/8}`))
}

func TestLinksOverEveryProtocol(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 2, withTLS(), withLinkKey(), withSite(paidEntries))
	token := cdn.linkToken("/paid/été/", "--prefix", "/paid/été/")
	overEveryProtocol(t, cdn, func(_ *testing.T, cdn *testCDN, target string) {
		for edge, folder := range map[string]string{"e1": "/paid/%C3%A9t%C3%A9", "e2": "/paid/%c3%a9t%c3%a9"} {
			d, file := door{cdn, edge}, folder+target
			for range 2 {
				d.expect(d.get(token+file), 200, bodyOf(file), "")
				d.expectRefusal(d.get(file), 403, "link-missing") // on the same connection
			}
		}
	})
}

func TestATokenIsAPathLikeAnyOtherWithoutSigned(t *testing.T) {
	t.Parallel()
	d, target := door{startCDN(t, 1), "e1"}, expiredToken("/")+"/a"
	d.expect(d.get(target), 200, bodyOf(target), "")
	wantMatch(t, "url --sign", d.command("url", "--sign", "1h", d.url("/a")).String(), "no access entry with signed")
}

func TestATokenGoesNoFurtherThanTheEdge(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 3, withLinkKey(), withConfig("access_log: access.log"), withSite(paidEntries+"\nrules: [{path: /paid/live*, bypass: true}]"))
	var followed, atOrigin testkit.Buffer
	cdn.followLogs(&followed)
	cdn.origin.handle("*", func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintln(&atOrigin, r.RequestURI, r.Header)
		control := cacheForAnHour
		if strings.Contains(r.URL.Path, "mine") {
			control = "Cache-Control: private"
		}
		content([]byte("paid"), control)(w, r)
	})
	token, requests := cdn.linkToken("/paid/", "--prefix", "/paid/"), 0
	page := cdn.url(token + "/paid/page")
	for _, edge := range cdn.edges() {
		for _, request := range []string{"GET /paid/a", "GET /paid/a", "GET /paid/live", "GET /paid/mine", "POST /paid/form", "GET /refused"} {
			method, target, _ := strings.Cut(request, " ")
			cdn.do(cdn.request(method, edge, token+target, nil, "Referer: "+page))
			requests++
		}
		cdn.getVia(edge, "/open", "Referer: https://player.test/?src="+page)
		cdn.getVia(edge, token[:len(token)-1]+"/paid/a")
		requests += 2
	}
	var logged []byte
	await(t, "every line of the logs", func() bool {
		logged, _ = os.ReadFile(filepath.Join(cdn.Dir(), "access.log"))
		return strings.Count(string(logged), "\n") >= requests && strings.Count(followed.String(), "\n") >= requests
	})
	await(t, "refusals in status", func() bool { return strings.Contains(cdn.run("status", "--sites", "--json"), "link-invalid") })
	mac := token[len(token)-22 : len(token)-2]
	for where, c := range map[string]struct{ text, has string }{
		"the origin":     {atOrigin.String(), cdn.url("/paid/page")},
		"the access log": {string(logged), cdn.url("/paid/page")},
		"logs":           {followed.String(), "/paid/a"},
		"top":            {cdn.run("top", "--json") + cdn.run("top", "--by", "refusals", "--json"), "/refused"},
		"status":         {cdn.run("status", "--sites", "--json"), "link-invalid"},
		"the members":    {cdn.member("e1").Log() + cdn.member("e2").Log() + cdn.member("e3").Log(), ""},
	} {
		if strings.Contains(c.text, mac) || !strings.Contains(c.text, c.has) {
			t.Errorf("%s must have %q and no token, but has %s", where, c.has, c.text)
		}
	}
}

func TestAHitThatReadsAheadKeepsTheTokenFromTheOrigin(t *testing.T) {
	t.Parallel()
	const film, part = "/paid/film.mp4", oneBlock / 4
	cdn := startCDN(t, 1, withLinkKey(), withSite(paidEntries))
	cdn.origin.serveBody(film, randomBytes("film", 4*oneBlock), cacheForAnHour, `ETag: "1"`, "Content-Type: video/mp4")
	token := cdn.linkToken("/paid/", "--prefix", "/paid/")
	for from := 0; from < oneBlock; from += part { // all but the first are hits
		cdn.getVia("e1", token+film, fmt.Sprintf("Range: bytes=%d-%d", from, from+part-1), "Referer: "+cdn.url(token+"/paid/player"))
	}
	await(t, "the fetch ahead", func() bool { return cdn.origin.fetches(film) > 1 })
	for _, r := range cdn.origin.requests(film) {
		if got, want := r.Header.Get("Referer"), cdn.url("/paid/player"); got != want {
			t.Errorf("with %s, the origin got the Referer %q, want %q", r.Header.Get("Range"), got, want)
		}
	}
}

func TestATokenStaysOnRedirectsWithinItsPrefix(t *testing.T) {
	throughEveryEdge(t, func(t *testing.T, d door) {
		token := d.linkToken("/paid/film/", "--prefix", "/paid/film/")
		const secure = "X-Forwarded-Proto: https"
		expect := func(link, want string, header ...string) {
			t.Helper()
			d.expectFields(link, d.get(link, header...), "Location: "+strings.ReplaceAll(want, "/TOKEN", token))
		}
		for to, want := range map[string]string{
			"/paid/film/b?c#d": "/TOKEN/paid/film/b?c#d", "b": "/TOKEN/paid/film/b", "../film/b": "/TOKEN/paid/film/b",
			"https://www.test/paid/film/b": "https://" + testbed.Host + "/TOKEN/paid/film/b", "//video.test/paid/film/b": "https://video.test/TOKEN/paid/film/b",
			"/paid/other": "/paid/other", "../../login": "/login", "/paid/film/../b": "/paid/film/../b", "/paid/film": "/paid/film",
			"https://else.test/paid/film/b": "https://else.test/paid/film/b", "//else.test/paid/film/b": "//else.test/paid/film/b",
			"https://www.test:444/paid/film/b": "https://www.test:444/paid/film/b", "app:/paid/film/b": "app:/paid/film/b",
		} {
			from := d.target(fmt.Sprintf("/paid/film/%x", to))
			d.origin.handle(from, reply(http.StatusMovedPermanently, "", "Location: "+to, cacheForAnHour))
			expect(token+from, want, secure)
			// The stored redirect has no token, so a link for that URL alone gets none.
			expect(d.linkToken(from)+from, strings.ReplaceAll(want, "/TOKEN", ""), secure)
			d.expectFetches(from, 1)
		}
		expect(token+"/paid/film/old", "/TOKEN/paid/film/new", secure)
		expect(token+"/paid/film/gone", "/shop", secure)
		expect(token+"/paid/film/a", "https://www.test/TOKEN/paid/film/a", secure, "Host: old.test")
		expect(token+"/paid/film/a?b", "https://www.test/TOKEN/paid/film/a?b", "Host: www.test")
		expect(token+"/paid/other/a", "https://www.test/paid/other/a", "Host: www.test")
		exact := d.linkToken("/paid/a?b")
		expect(exact+"/paid/a?b", "https://www.test"+exact+"/paid/a?b", "Host: www.test")
	}, withLinkKey(), withConfig(believeLoopback+"\nports: {public_https: 443}"), withSite(paidEntries+`
hosts: [www.test, video.test, "*"]
redirect_hosts: [old.test]
https_redirect: true
redirects: [{path: /paid/film/old, to: /paid/film/new}, {path: /paid/film/gone, to: /shop}]`))
}

func TestLinksWithIndexFallbackAndOtherGuards(t *testing.T) {
	t.Parallel()
	d := door{startCDN(t, 1, withLinkKey(), withFile("other.key", strings.Repeat("k", 32)), withSite(`
index: index.html
fallback: /paid/app/shell.html
follow_redirects: 2
cors: {origins: ["*"]}
access:
  - {path: /paid/*, signed: link.key}
  - {path: /staff/*, signed: other.key}
  - {path: /paid/app/secret, deny: true}`)), "e1"}
	app, docs, all := d.linkToken("/paid/app/", "--prefix", "/paid/app/"), d.linkToken("/paid/docs/"), d.linkToken("/paid/", "--prefix", "/")
	d.origin.handle("/paid/app/deep", reply(404, "missing"))
	d.origin.handle("/deep", reply(404, "missing"))
	d.origin.handle("/buy", reply(302, "", "Location: "+docs+"/paid/docs/"))
	for range 2 { // a miss, and then a hit
		d.expect(d.get(docs+"/paid/docs/"), 200, bodyOf("/paid/docs/index.html"), "")
		d.expect(d.get(app+"/paid/app/deep"), 200, bodyOf("/paid/app/shell.html"), "")
		d.expectRefusal(d.get("/deep"), 403, "link-missing")
		d.expectRefusal(d.get(d.linkToken("/paid/app/deep")+"/paid/app/deep"), 403, "link-invalid")
		d.expectRefusal(d.get(app+"/paid/app/secret"), 403, "denied")
		d.expectRefusal(d.get(all+"/staff/a"), 403, "link-invalid")
		d.expect(d.get(all+"/open"), 200, bodyOf("/open"), "")
		d.expectFields("the origin's own link", d.get(all+"/buy"), "Location: "+docs+"/paid/docs/")
	}
	d.expect(d.do(d.ask("OPTIONS", app+"/paid/app/a", "Origin: https://a.test", "Access-Control-Request-Method: GET")), 204, "", "preflight")
	d.expectFields("a refusal", d.get(expiredToken("/")+"/paid/a", "Origin: https://a.test"), "Access-Control-Allow-Origin: *")
}

func TestKeysRotateWithNoFailedRequest(t *testing.T) {
	t.Parallel()
	const file = "/paid/a"
	keys := func(list string) option { return withSite("access: [{path: /paid/*, signed: [" + list + "]}]") }
	cdn := startCDN(t, 3, withFile("old.key", linkKey), withFile("new.key", strings.Repeat("n", 32)), keys("old.key"))
	first := cdn.linkToken(file)
	var inUse atomic.Pointer[[]string]
	inUse.Store(&[]string{first})
	var rounds atomic.Int64
	var over atomic.Bool
	var viewer sync.WaitGroup
	viewer.Go(func() {
		for ; !over.Load(); rounds.Add(1) {
			for _, token := range *inUse.Load() {
				for _, edge := range cdn.edges() {
					if resp, err := cdn.try(cdn.request("GET", edge, token+file, nil)); err != nil || resp.body != bodyOf(file) {
						t.Errorf("%s through %s: %q, %v", token, edge, resp.body, err)
					}
				}
			}
		}
	})
	stop := func() { over.Store(true); viewer.Wait() }
	defer stop()
	use := func(tokens ...string) {
		inUse.Store(&tokens)
		since := rounds.Load()
		await(t, "a whole round of requests", func() bool { return rounds.Load() > since+1 })
	}
	// Links are signed by each step's config before any edge has it.
	step := func(list string, alive ...string) (newest string) {
		var o testbed.Options
		keys(list)(&o)
		must(t, cdn.WriteConfig(o.Site, ""))
		newest = cdn.linkToken(file)
		use(append(alive, newest)...)
		for _, edge := range cdn.Edges() {
			must(t, edge.Reload())
			use(*inUse.Load()...)
		}
		return newest
	}
	step("old.key, new.key", first)
	second := step("new.key, old.key", first)
	step("new.key", second)
	stop()
	for _, edge := range cdn.edges() {
		cdn.expectRefusal(cdn.getVia(edge, first+file), 403, "link-invalid")
	}
	if got := cdn.origin.fetches(file); got != 1 {
		t.Errorf("origin fetches = %d, want 1", got)
	}
}

func TestSigningNamesEachMistake(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for name, text := range map[string]string{"a.key": linkKey, "b.key": strings.Repeat("b", 32), "short.key": "secret\n", "ringcdn.yaml": `
zone: cdn.test
nameservers: {ns1.cdn.test: 192.0.2.1}
join: [192.0.2.1]
secret_file: absent.secret
sites:
  shop:
    origin: http://127.0.0.1:9
    access:
      - {path: /paid/*, signed: a.key}
      - {path: /paid/both/*, signed: [b.key, a.key]}
      - {path: /paid/none/*, signed: b.key}
      - {path: /staff/*, password_file: absent.htpasswd}
  weak: {origin: "http://127.0.0.1:9", access: [{signed: short.key}]}`} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	for args, want := range map[string]string{
		"--sign 1h shop.cdn.test/paid/both/é#t=1":          `-shop.cdn.test/~\d+\.0\.[\w-]{22}/paid/both/%C3%A9#t=1`,
		"--sign 1h shop.cdn.test/~1.0.old/paid/a":          `-shop.cdn.test/~\d+\.0\.[\w-]{22}/paid/a`,
		"--sign 1h shop.cdn.test/paid/none/a":              "no key in common",
		"--sign 1h shop.cdn.test/open":                     "no access entry with signed",
		"--sign 1h shop.cdn.test/paid/a/../b":              `has a \. or \.\. segment`,
		"--sign 1h weak.cdn.test/a":                        "6 bytes long, need 32",
		"--sign 0 shop.cdn.test/paid/a":                    "give 1s or more",
		"--prefix /paid/ shop.cdn.test/paid/a":             "goes with --sign",
		"--sign 1h --prefix /paid shop.cdn.test/paid/a":    "ends with a slash",
		"--sign 1h --prefix /paid/b/ shop.cdn.test/paid/a": "not within the prefix",
	} {
		got := runCommand(t, "", append([]string{"--config", filepath.Join(dir, "ringcdn.yaml"), "url"}, strings.Fields(args)...)...)
		wantMatch(t, args, got.String(), want)
	}
}
