package testbed_test

import (
	"net/http"
	"strings"
	"testing"
)

func TestExplainShowsEachStep(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1, withSite(`ignore_query: [utm_*]
cors: {origins: https://app.test}
purge: {allow: 0.0.0.0/0}
headers: [{path: /a, request: {X-Key: sesame}, response: {X-Frame-Options: DENY, X-Powered-By: ""}}]
rules: [{path: /b, bypass: true}, {path: /a, min_ttl: 1m, browser_ttl: 365d}]`))
	cdn.origin.serve("/a", "Cache-Control: no-cache", "X-Powered-By: php")
	out := cdn.run("locate", "--explain", "-H", "Origin: https://app.test", cdn.url("/a?utm_id=1"))
	for _, step := range []string{
		`request +GET http://\S+/a\?utm_id=1\n`, `stored as +/a\n`, `rule +number 2 of the site's: min_ttl 1m, browser_ttl 365d\n`,
		`headers +number 1 of the site's: X-Key for the origin; X-Frame-Options, X-Powered-By for the client\n`,
		`origin +status 200\n +Cache-Control: no-cache\n`, `sets Cache-Control: max-age=31536000\n`, `removes X-Powered-By\n`,
		`sets Access-Control-Allow-Origin: https://app.test\n`, `cacheable +yes, for 1m`,
	} {
		wantMatch(t, "locate", out, step)
	}
	if strings.Contains(out, "sesame") {
		t.Errorf("a header for the origin is shown:\n%s", out)
	}

	wantMatch(t, "locate", cdn.run("locate", "--explain", cdn.url("/%61")), `headers +number 1 .*; the match is doubtful`)

	cdn.get("/a")
	wantMatch(t, "locate", cdn.run("locate", "--explain", "--method", "delete", cdn.url("/a")), `pass +.*\ncacheable +no: method`)
	wantMatch(t, "locate", cdn.run("locate", "--explain", "--method", "PURGE", cdn.url("/a")), `no: purge`)
	wantMatch(t, "locate", cdn.run("locate", "--explain", "--method", "OPTIONS", "-H", "Origin: https://other.test",
		"-H", "Access-Control-Request-Method: PUT", cdn.url("/a")), `(?s)answer +403.*does not list this origin`)
	door{cdn, "e1"}.expect(cdn.get("/a"), 200, bodyOf("/a"), "hit")
}

func TestExplainAdvisesOnlyWhatCanHelp(t *testing.T) {
	t.Parallel()
	d := door{startCDN(t, 1), "e1"}
	d.origin.serve("/zero", "Cache-Control: max-age=0", strongTag)
	d.origin.serve("/checked.css", "Cache-Control: no-cache", strongTag)
	d.origin.serve("/aged", "Cache-Control: public, max-age=5", "Age: 9", strongTag)
	d.origin.serve("/plain", strongTag)
	d.origin.serve("/own", "CDN-Cache-Control: private")
	d.origin.handle("/login", reply(302, "", "Cache-Control: max-age=0", "Location: https://login.example.com/"))
	d.origin.handle("/moved", reply(302, "", "Location: /mine"))
	d.origin.handle("/mine", byUser(func(user string) http.HandlerFunc { return reply(200, user, "Cache-Control: max-age=60") }))
	for _, c := range []struct {
		site, target, header, want, wrong string
	}{
		{"rules: [{ttl: 1h}]", "/zero", "X: 1", `cacheable +stored, but .*\nadvice +the origin gives a lifetime of 0.* min_ttl: 5m`, " ttl: 5m"},
		{"rules: [{ttl: 1h}]", "/checked.css", "X-Api-Key: 1", `the origin says no-cache.*shared: true, ttl: 1h, min_ttl`, " ttl: 5m"},
		{"rules: [{ttl: 1h}]", "/plain", "X-Api-Key: 1", `(?s)personal +because of X-Api-Key\n.*has X-Api-Key.*add shared: true to rule 1`, "put this"},
		{"rules: [{ttl: 1h, max_ttl: 0}]", "/plain", "X: 1", `rule 1 has max_ttl: 0`, "put this"},
		{"rules: [{ttl: 1h}]", "/aged", "X: 1", `Age is past the lifetime`, "put this"},
		{"", "/aged", "Cookie: a=b", `Age is past the lifetime`, "lifetime of 0"},
		{"rules: [{min_ttl: 1h}]", "/login", "X: 1", `no rule changes that for this status`, "put this"},
		{"follow_redirects: 1", "/moved", "Cookie: a=b", `the edge itself marks the response private`, "origin says private"},
		{"follow_redirects: 1", "/own", "Cookie: a=b", `the origin says private`, "edge itself"},
	} {
		d.reconfigure(withSite(c.site))
		out := d.run("locate", "--explain", "-H", c.header, d.url(c.target))
		wantMatch(t, c.target, out, c.want)
		if _, advice, _ := strings.Cut(out, "\nadvice"); strings.Contains(advice, c.wrong) {
			t.Errorf("%s under %s: the advice has %q:\n%s", c.target, c.site, c.wrong, out)
		}
		if _, rule, offered := strings.Cut(out, "- {"); offered {
			d.reconfigure(withSite("rules:\n  - {" + rule))
			d.get(c.target, c.header)
			d.expect(d.get(c.target, c.header), 200, bodyOf(c.target), "hit")
		}
	}
}

func TestExplainShowsNoFieldOfTheEdgesOwn(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1, withSite("rules: [{strip_cookies: true}]"))
	cdn.origin.serve("/a", cacheForAnHour, "Set-Cookie: a=b")
	if out := cdn.run("locate", "--explain", cdn.url("/a")); strings.Contains(out, "Ringcdn-") {
		t.Errorf("it names a field that the origin did not send:\n%s", out)
	}
}
