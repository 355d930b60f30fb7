package testbed_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/ringcdn/ringcdn/internal/api"
)

func TestTheFirstReasonIsTheRealOneAndItsRemedyWorksWhenPasted(t *testing.T) {
	t.Parallel()
	plain := func(int) []string { return nil }
	cookie := func(i int) []string { return []string{fmt.Sprint("Cookie: _ga=", i)} }
	for name, c := range map[string]struct {
		origin  []string
		target  string // the first number is the object's, and the second the request's
		headers func(request int) []string

		reason, names string
	}{
		"cookies on static files":   {[]string{`ETag: "1"`}, "/static/%d.css%.0s", cookie, "personal", `"Cookie"`},
		"a lifetime of 0":           {[]string{"Cache-Control: public, max-age=0", `ETag: "1"`}, "/static/%d.css%.0s", plain, "no-cache", ""},
		"no-cache and cookies":      {[]string{"Cache-Control: no-cache", `ETag: "1"`}, "/static/%d.css%.0s", cookie, "personal", `"Cookie"`},
		"no lifetime":               {nil, "/img/%d.png%.0s", plain, "no-lifetime", ""},
		"pages with only validator": {[]string{`ETag: "1"`}, "/blog/%d%.0s", plain, "no-lifetime", ""},
		"Set-Cookie":                {[]string{cacheForAnHour, "Set-Cookie: sid=secret"}, "/blog/%d%.0s", plain, "set-cookie", `"sid"`},
		"all three at once":         {[]string{"Set-Cookie: sid=secret"}, "/%d.js%.0s", cookie, "set-cookie", `"sid"`},
		"Vary: User-Agent": {[]string{cacheForAnHour, "Vary: Accept-Encoding, User-Agent"}, "/blog/%d%.0s",
			func(i int) []string { return []string{fmt.Sprint("User-Agent: browser/", i)} }, "vary-miss", `"User-Agent"`},
		"Vary: Cookie":       {[]string{cacheForAnHour, "Vary: Cookie"}, "/static/%d.css%.0s", cookie, "vary-miss", `"Cookie"`},
		"a random parameter": {[]string{cacheForAnHour}, "/item?n=%d&zq=%s", plain, "query", `"zq"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			cdn := startCDN(t, 2)
			cdn.origin.handle("*", func(w http.ResponseWriter, r *http.Request) {
				content([]byte(strings.Repeat(r.URL.Path+r.FormValue("n"), 2000)), c.origin...)(w, r)
			})
			cdn.origin.serve("/account", "Cache-Control: private")
			const objects, requests = 4, 48
			sent := 0
			load := func() {
				for i := range requests {
					sent++
					cdn.getVia(cdn.edges()[i/objects%2], fmt.Sprintf(c.target, i%objects, fmt.Sprint(sent)), c.headers(sent)...)
				}
			}
			load()
			cdn.get("/account")

			first := cdn.siteFigures().Reasons[0]
			if first.Reason != c.reason || !strings.Contains(first.Cause, c.names) || first.Config == "" || strings.Contains(fmt.Sprint(first), "secret") {
				t.Fatalf("first reason = %+v, want %s with a setting, naming %s", first, c.reason, c.names)
			}
			if text := cdn.run("status", "--sites"); !strings.Contains(text, "\n      "+first.Config+"\n") {
				t.Errorf("status --sites lacks %s:\n%s", first.Config, text)
			}
			cdn.reconfigure(withSite(first.Config))
			before := cdn.origin.allFetches()
			load()
			if got := cdn.origin.allFetches() - before; got > objects || got == 0 && c.reason == "query" {
				t.Errorf("with %s, the origin got %d of %d requests, want at most one for each of %d objects", first.Config, got, requests, objects)
			}
			if c.reason == "query" && first.Config != `ignore_query: ["zq"]` {
				t.Errorf("setting = %s, want only zq ignored", first.Config)
			}
		})
	}
}

func TestNoRemedyIsOfferedThatCouldShareAUsersPage(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1)
	cdn.origin.handle("*", func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/login":
			content(nil, "Set-Cookie: sid=1")(w, r)
		case "/avatar.png":
			content([]byte("of "+r.Header.Get("Cookie")), cacheForAnHour)(w, r)
		case "/search", "/paid.zip":
			content([]byte(r.FormValue("q")[:min(1, len(r.FormValue("q")))]), cacheForAnHour)(w, r)
		default:
			content([]byte("page"))(w, r)
		}
	})
	for i := range 8 {
		cdn.get("/cart", fmt.Sprint("Cookie: sid=", i))
		cdn.get("/avatar.png", fmt.Sprint("Cookie: sid=", i))
		cdn.get("/login")
		cdn.get(fmt.Sprintf("/search?q=%d%d", i/2, i)) // two searches find the same
		cdn.get(fmt.Sprint("/paid.zip?token=", i))
	}
	wantNoSetting := func(reasons []api.Reason, want int) {
		t.Helper()
		if len(reasons) != want {
			t.Errorf("reasons = %+v, want %d", reasons, want)
		}
		for _, r := range reasons {
			if r.Config != "" {
				t.Errorf("%s offers %s", r.Reason, r.Config)
			}
		}
	}
	wantNoSetting(cdn.siteFigures().Reasons, 3)

	// A client's text widens no rule, and stays text.
	for range 20 {
		for _, target := range []string{`/"],shared:true}/a.css`, "/*", "/a/../b.css", "/%1b[2J"} {
			cdn.get(target)
		}
	}
	wantNoSetting(cdn.siteFigures().Reasons, 3)
	if metrics := cdn.adminText("e1", "/metrics"); strings.Contains(metrics, "shared:true") || strings.Contains(metrics, "token") {
		t.Errorf("a client's text is in the metrics:\n%s", metrics)
	}
}

func TestARemedyFitsTheSettingsThatASiteHas(t *testing.T) {
	t.Parallel()
	const rules = "rules:\n  - {path: /api/*, bypass: true}\n  - {path: /img/live/*}\n"
	cdn := startCDN(t, 1, withSite(rules+"ignore_query: [utm_*]"))
	cdn.origin.handle("*", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/item" {
			w.Header().Set("Cache-Control", "max-age=3600")
		}
		content([]byte("same"))(w, r)
	})
	load := func() {
		for i := range 4 {
			for _, target := range []string{"/img/a.png", "/img/live/cam.png", "/logo.png", fmt.Sprint("/item?zq=", i)} {
				cdn.get(target)
			}
		}
	}
	load()
	reasons := cdn.siteFigures().Reasons
	if len(reasons) != 2 || reasons[1].Config != `ignore_query: ["utm_*", "zq"]` {
		t.Errorf("reasons = %+v, want the second to keep the parameters that are ignored", reasons)
	}
	if first := reasons[0]; !strings.Contains(first.Remedy, "at the end of the site's rules") || !strings.HasPrefix(first.Config, "- ") {
		t.Fatalf("first reason = %+v, want an entry for the end of the list", first)
	}
	cdn.reconfigure(withSite(rules + "  " + reasons[0].Config))
	load()
	for range 2 {
		cdn.get("/account/me.png")
	}
	for target, want := range map[string]int{"/img/a.png": 5, "/logo.png": 5, "/img/live/cam.png": 8, "/account/me.png": 2} {
		if got := cdn.origin.fetches(target); got != want {
			t.Errorf("with %s, the origin got %d requests for %s, want %d", reasons[0].Config, got, target, want)
		}
	}
	if got := cdn.siteFigures().Reasons[0].Config; strings.Contains(got, "/img/") {
		t.Errorf("%s is offered once more", got)
	}
}

func TestARemedyKeepsTheActionsOfTheRuleThatItComesBefore(t *testing.T) {
	t.Parallel()
	const first, rest = "rules:\n  - {path: /api/*, bypass: true}\n", "  - {path: /static/css/*, ttl: 7d, stale: 0, browser_ttl: 90s}\n  - {path: /static/*, bypass: true}"
	cdn := startCDN(t, 1, withSite(first+rest))
	cdn.origin.handle("*", content([]byte("style")))
	load := func() {
		for i := range 3 {
			cdn.get("/static/css/a.css", fmt.Sprint("Cookie: _ga=", i))
		}
	}
	load()
	got := cdn.siteFigures().Reasons[0]
	const want = `- {path: ["/static/css/*.css"], strip_cookies: true, ttl: 7d, stale: 0s, browser_ttl: 1m30s}`
	if got.Config != want || !strings.Contains(got.Remedy, "before the site's rule 2") {
		t.Fatalf("reason = %+v, want %s before rule 2", got, want)
	}
	cdn.reconfigure(withSite(first + "  " + got.Config + "\n" + rest))
	load()
	if cdn.origin.allFetches() != 4 {
		t.Errorf("the origin got %d requests, want one more after the first three", cdn.origin.allFetches())
	}
}

func TestAFewRequestsCannotChooseWhatARemedySays(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 2)
	cdn.origin.handle("*", func(w http.ResponseWriter, r *http.Request) {
		body := "same"
		if r.URL.Path == "/jsonp" {
			body = r.FormValue("cb")
		}
		content([]byte(body), cacheForAnHour)(w, r)
	})
	for i := range 20 {
		cdn.getVia("e1", fmt.Sprintf("/a.css?planted%d=1", i))
		cdn.getVia("e2", fmt.Sprintf("/b.css?c2VjcmV0%d==", i)) // a token, which reads as a name
	}
	for i := range 3 {
		cdn.getVia("e1", fmt.Sprint("/a.css?page=", i))
	}
	for i := range 60 {
		cdn.getVia("e1", fmt.Sprint("/item?zq=", i))
		cdn.getVia("e1", fmt.Sprint("/c.js?cb=", i))
		cdn.getVia("e2", fmt.Sprint("/jsonp?cb=", i)) // only this edge sees that cb matters
	}
	got := cdn.siteFigures().Reasons[0]
	if got.Config != `ignore_query: ["zq"]` || strings.Contains(fmt.Sprint(got), "c2VjcmV0") {
		t.Errorf("reason = %+v, want only zq ignored", got)
	}
}
