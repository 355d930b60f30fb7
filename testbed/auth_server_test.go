package testbed_test

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/testbed"
)

// startAuthServer starts a server that is apart from any origin.
func startAuthServer(t *testing.T) *scriptedOrigin {
	return startOrigin(t, reserveNetwork(t).Host(1).String())
}

func TestAnAuthServerIsToldTheTruthAndGuardsHits(t *testing.T) {
	auth := startAuthServer(t)
	auth.handle("/may/?key=1", func(w http.ResponseWriter, r *http.Request) {
		switch r.Header.Get("Cookie") {
		case "s=kept":
			w.Header().Set("Cache-Control", "private, max-age=3600")
		case "s=member":
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	})
	throughEveryEdge(t, func(t *testing.T, d door) {
		file := d.target("/members/%61?b=")
		d.origin.serve(file, "Cache-Control: public, max-age=3600")
		d.expectRefusal(d.do(d.request("PUT", d.edge, file, strings.NewReader("upload"), "Cookie: s=no", "Authorization: Bearer t", "Host: demo.cdn.test:,evil",
			"X-Forwarded-Uri: /open", "X-Forwarded-Method: GET", "X-Forwarded-Host: evil", "X-Forwarded-Proto: https", "X-Forwarded-For: 192.0.2.1",
			"X-Forwarded-User: root", "Range: bytes=0-1")), 403, "auth-refused")
		all := auth.requests("/may/?key=1")
		got := all[len(all)-1]
		wantMatch(t, "the question", fmt.Sprint(got.Method, got.ContentLength, got.Header), `^GET0 map\[Authorization:\[Bearer t\] Cdn-Loop:\[cdn.test\] Cookie:\[s=no\] `+
			`X-Forwarded-For:\[127[\d.]+\] X-Forwarded-Host:\[demo.cdn.test\] X-Forwarded-Method:\[PUT\] X-Forwarded-Proto:\[http\] X-Forwarded-Uri:\[/members/%61\?b=[^,]+\]\]$`)
		d.expectFetches(file, 0)

		for cookie, want := range map[string]int{"s=member": 3, "s=kept": 1} {
			before := auth.allFetches()
			for range 3 {
				resp := d.get(file, "Cookie: "+cookie)
				d.expect(resp, 200, bodyOf(file), "")
				d.expectFields(cookie, resp, "Cache-Control: private, max-age=3600")
			}
			if got := auth.allFetches() - before; got != want {
				t.Errorf("%s: the auth server was asked %d times, want %d", cookie, got, want)
			}
		}
		d.expectRefusal(d.get(file), 403, "auth-refused")
		d.expectFetches(file, 1)
	}, withSite(`access: [{path: /members/*, auth_url: "`+auth.url+`/may/?key=1"}]`))
}

func TestAnAuthServersRefusalsReachTheClient(t *testing.T) {
	t.Parallel()
	auth := startAuthServer(t)
	cdn := startCDN(t, 1, withSite(`access: [{path: /a, auth_url: "`+auth.url+`/may"}, {path: /own, auth_url: $ORIGIN/may}]`))
	d := door{cdn, "e1"}
	expect := func(answer http.HandlerFunc, status int, detail string, fields ...string) response {
		t.Helper()
		auth.handle("/may", answer)
		resp := d.get("/a")
		d.expectRefusal(resp, status, detail)
		d.expectFields(fmt.Sprint("a ", status), resp, fields...)
		return resp
	}
	page := expect(reply(401, "<p>log in", `WWW-Authenticate: Bearer realm="x"`, "WWW-Authenticate: Basic", "Set-Cookie: a=1", "Set-Cookie: b=2; Path=/x",
		"Content-Type: text/html", "X-User: root", cacheForAnHour),
		401, "auth-refused", `Www-Authenticate: Bearer realm="x" | Basic`, "Set-Cookie: a=1 | b=2; Path=/x", "Content-Type: text/html", "X-User:")
	if head := d.do(d.ask("HEAD", "/a")); page.body != "<p>log in" || page.Header.Get("Date") == "" || head.StatusCode != 401 {
		t.Errorf("got %q with %v, and %d for a HEAD", page.body, page.Header, head.StatusCode)
	}
	for _, location := range []string{auth.url + "/login?to=/a", "/login", "https://sso.example.com/"} {
		expect(reply(302, "", "Location: "+location), 302, "auth-refused", "Location: "+location)
	}
	if long := expect(reply(403, strings.Repeat("x", 1<<20)), 403, "auth-refused"); long.body != "" {
		t.Errorf("a long page came with %d bytes", len(long.body))
	}
	for _, status := range []int{302, 304, 404, 429, 500} {
		if resp := expect(reply(status, "a stack trace", cacheForAnHour), 403, "auth-error"); strings.Contains(resp.body, "trace") {
			t.Errorf("the body of a %d reached the client", status)
		}
	}
	wantMatch(t, "the log", cdn.member("e1").Log(), `auth server gave no valid answer.*site=demo.*status 302`)
	wantMatch(t, "the trouble", cdn.awaitTrouble(api.AuthFailing, "demo", "").Cause, `/may guards.*status 500`)
	auth.stop()
	d.expectRefusal(d.get("/a"), 403, "auth-error")
	d.expectFetches("/a", 0)

	cdn.origin.handle("/may", reply(303, "", "Location: "+cdn.origin.url+"//login"))
	d.expectFields("the origin as auth server", d.get("/own"), "Location: /login")
}

func TestAHungAuthServerHarmsNoOtherSite(t *testing.T) {
	t.Parallel()
	hung := startAuthServer(t)
	hung.handle("/may", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	cdn := startCDN(t, 1, withConfig(`
sites:
  demo: {origin: $ORIGIN, access: [{auth_url: $ORIGIN/may}]}
  stuck: {origin: $ORIGIN, origin_timeout: 1s, access: [{auth_url: "`+hung.url+`/may"}]}`))
	d := door{cdn, "e1"}
	refusals := d.crowd(50, func(i int) *http.Request { return d.ask("GET", fmt.Sprint("/", i), "Host: stuck.cdn.test") }, func() {
		d.expect(d.get("/a"), 200, bodyOf("/a"), "")
	})
	for _, resp := range refusals {
		d.expectRefusal(resp, 403, "auth-error")
	}
	wantMatch(t, "the log", cdn.member("e1").Log(), `auth server gave no valid answer.*site=stuck`)
}

func TestAnOriginIsAskedToVouchUnderTheNameThatItKnows(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1, withSite(`
hosts: [www.mall.test, "*.mall.test"]
origin_host: client
origins_by_path: {/files/: $ORIGIN}
access: [{auth_url: $ORIGIN/may}]`))
	_, port, _ := net.SplitHostPort(strings.TrimPrefix(cdn.origin.url, "http://"))
	cdn.origin.handle("/may", func(w http.ResponseWriter, r *http.Request) {
		// nginx adds its own port to the name.
		http.Redirect(w, r, "http://"+r.Host+":"+port+"/login?at="+r.Host, http.StatusFound)
	})
	for _, c := range []struct{ host, target, want string }{
		{"Ann.mall.test:81", "/a", "ann.mall.test"},
		{testbed.HashedHost(7), "/a", "www.mall.test"},
		{"ann.mall.test", "/files/a", "www.mall.test"}, // the same on all names, so the client may not choose who vouches
	} {
		resp := cdn.getVia("e1", c.target, "Host: "+c.host)
		door{cdn, "e1"}.expectFields(c.host+c.target, resp, "Location: /login?at="+c.want)
	}
}

func TestAnAuthServersRedirectHidesTheOriginsOwnName(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1, withSite("origin_host: app.internal\naccess: [{auth_url: $ORIGIN/may}]"))
	for sent, want := range map[string]string{"http://app.internal/login": "/login", "http://app.internal.test/login": "http://app.internal.test/login"} {
		cdn.origin.handle("/may", reply(302, "", "Location: "+sent))
		door{cdn, "e1"}.expectFields(sent, cdn.getVia("e1", "/a"), "Location: "+want)
	}
}
