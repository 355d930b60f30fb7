package origin

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

func TestLocationIsRewritten(t *testing.T) {
	c := newClient(t, Config{Host: "app.test", PublicHosts: []string{"www.test"}}, "http://a.test:8080/base", "https://b.test/other", "https://www.test")
	for location, want := range map[string]string{
		"http://a.test:8080/base/x?q=a|b#f": "/x?q=a|b#f",
		"HTTP://APP.test/base/x":            "/x",
		"HTTPS://APP.test/base/x":           "https://" + Unnamed + "/x",
		"/base/\t/b.test":                   "/./\t/b.test",
		"http://app.test:80/base":           "/",
		"http://app.test:8080/base?q":       "/?q",
		"//app.test/base/x":                 "/x",
		"https://b.test/other/x":            "/x",
		"/base/x":                           "/x",
		"/base//b.test/x":                   "/.//b.test/x",
		`/base/\b.test`:                     `/./\b.test`,
		"/base/x?to=http://app.test/base":   "/x?to=http://app.test/base",
		"/basement":                         "",
		"http://app.test/outside":           "",
		"http://a.test:9090/base/x":         "",
		"http://app.test.example/base/x":    "",
		"https://www.test/base/x":           "",
		"ftp://app.test/base/x":             "",
		"http://[bad/base/x":                "",
		"x/y":                               "",
	} {
		if want == "" {
			want = location
		}
		resp := message.Response{Fields: message.Lines("").With("Location", location)}
		c.translate(c.servers[0], request("GET", "/"), &resp)
		if resp.Fields.Join("Location") != want {
			t.Errorf("%s became %s, want %s", location, resp.Fields.Join("Location"), want)
		}
	}
}

// redirectingOrigin sends ?to=URL there, with any other parameters as fields,
// and otherwise says what it was asked.
func redirectingOrigin(t *testing.T, name string) string {
	return startOrigin(t, func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if !query.Has("to") {
			send(w, fmt.Sprint(name, " ", r.RequestURI, r.Header["Range"], r.Header["Cookie"], r.Header["X-Secret"]))
			return
		}
		for field := range query {
			w.Header().Set(field, query.Get(field))
		}
		w.Header().Set("Location", query.Get("to"))
		w.WriteHeader(http.StatusFound)
	})
}

func TestRedirectsAreFollowed(t *testing.T) {
	home, away := redirectingOrigin(t, "home"), redirectingOrigin(t, "away")
	c := newClient(t, Config{FollowRedirects: 2, Header: message.Header{{Name: "X-Secret", Value: "s"}}, PublicHosts: []string{"www.test"}}, home+"/base")
	to := func(location string) string { return "?to=" + url.QueryEscape(location) }
	for target, want := range map[string]string{
		"/dir/a" + to("b?c"):                       "home /base/dir/b?c[r] [c] [s]",
		"/a" + to(away+"/x"):                       "away /x[r] [] []",
		"/a" + to(away+"/x"+to(home+"/base/y")):    "home /base/y[r] [c] [s]",
		"/a" + to("b"+to("sub/c"+to("d"))):         "302 /sub/d",
		"/a" + to("b"+to(away+to("/z"))):           "302 " + away + "/z",
		"/a" + to("/outside"):                      "302 /outside",
		"/a" + to("/base/%2e%2e/outside"):          "302 /%2e%2e/outside",
		"/a" + to("https://www.test/x"):            "302 https://www.test/x",
		"/a" + to("mailto:x"):                      "302 mailto:x",
		"/a" + to("b") + "&Set-Cookie=a":           "302 b",
		"/a" + to("b") + "&Cache-Control=private":  "302 b",
		"/a" + to("b") + "&Cache-Control=no-store": "302 b",
	} {
		resp, got := mustFetch(t, c, request("GET", target, "Range: r", "Cookie: c"))
		if resp.Status != http.StatusOK {
			got = fmt.Sprint(resp.Status, " ", resp.Fields.Get("Location"))
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", target, got, want)
		}
	}
	if resp, _ := mustFetch(t, c, request("GET", "/a?to=b&Vary=Accept-Language")); resp.Fields.Get("Vary") != "Accept-Language" {
		t.Errorf("the redirect's Vary was lost: %q", resp.Fields)
	}
	if resp, _ := mustFetch(t, c, request("POST", "/a?to=b")); resp.Status != http.StatusFound {
		t.Errorf("POST: status %d", resp.Status)
	}
}

func TestRedirectLeadsNoNearerThanTheOrigin(t *testing.T) {
	for address, want := range map[string]reach{
		"192.0.2.1:80": public, "[2001:db8::1]:80": public,
		"10.0.0.1:80": private, "100.64.0.1:80": private, "[fd00::1]:80": private, "[::ffff:10.0.0.1]:80": private,
		"127.0.0.2:80": loopback, "[::1]:80": loopback,
		"169.254.0.1:80": forbidden, "[fe80::1%eth0]:80": forbidden, "0.0.0.0:80": forbidden, "[::]:80": forbidden,
	} {
		for origin := public; origin <= forbidden; origin++ {
			if got := origin.admits("tcp", address, nil) == nil; got != (want <= origin && want != forbidden) {
				t.Errorf("origin of reach %d: %s admitted: %v", origin, address, got)
			}
		}
	}

	var asked atomic.Int32
	near, _ := url.Parse(echoOrigin(t, "near", &asked))
	c := newClient(t, Config{FollowRedirects: 1}, deadOrigin(t))
	err := c.elsewhere.server(c, near, public).fetch(t.Context(), &outgoing{method: "GET", target: "/"}, new(message.Response))
	if !errors.Is(err, errTooNear) || asked.Load() != 0 {
		t.Errorf("from a public origin to loopback: error %v, %d requests", err, asked.Load())
	}
}

func TestTargetsStayInsideTheBasePath(t *testing.T) {
	c := newClient(t, Config{}, "http://a.test/base")
	for _, target := range []string{
		"/..", "/../x", "/a/../../x", "/%2e%2E/x", "/.%2e", "/..%2fx", `/..\x`, "/%5c..%5cx", "/%252e%252e/x", "/%%32%65./x",
		"/..;a/x", "//../x", "/./../x", "/;/../x", "/a%2Fb/../../x", "/..%00/x", "/..%20/x", "/..#", "/a/..%2f../x",
	} {
		if c.config.Allows(target) {
			t.Errorf("%s is allowed", target)
		}
	}
	allowed := []string{"/", "*", "/a/../b", "/a..b/...", "/a?x=/../../..", "/100%", "/a%2Fb", "/%C3%A9/..x"}
	allocs := testkit.Allocations(t, 100, func() {
		for _, target := range allowed {
			if !c.config.Allows(target) {
				t.Errorf("%s is refused", target)
			}
		}
	})
	if allocs != 0 {
		t.Errorf("%v allocations", allocs)
	}
	if !newClient(t, Config{}, "http://a.test/").config.Allows("/../x") {
		t.Error("without a base path, a target is refused")
	}
}

func TestTagsOfAFollowedRedirectAreKept(t *testing.T) {
	c := newClient(t, Config{FollowRedirects: 1}, startOrigin(t, func(w http.ResponseWriter, r *http.Request) {
		if tag := r.URL.Query().Get("tag"); tag != "" {
			w.Header().Set("Surrogate-Key", tag)
		}
		switch r.URL.Path {
		case "/latest":
			http.Redirect(w, r, r.URL.Query().Get("to"), http.StatusFound)
		case "/unchanged":
			w.WriteHeader(http.StatusNotModified)
		}
	}))
	for to, want := range map[string]string{
		"/file":               "release",
		"/file?tag=file":      "file, release",
		"/unchanged?tag=file": "file, release",
		"/unchanged":          "",
	} {
		resp, _ := mustFetch(t, c, request("GET", "/latest?tag=release&to="+url.QueryEscape(to)))
		if got := resp.Fields.Join("Surrogate-Key"); got != want {
			t.Errorf("to %s: tags %q, want %q", to, got, want)
		}
	}
}
