package config

import (
	"fmt"
	"strings"
	"testing"
)

// expectWarnings checks that each addition to a minimal config gets one
// warning that has the text given, or none for "".
func expectWarnings(t *testing.T, format string, cases map[string]string) {
	t.Helper()
	for value, want := range cases {
		text := minimal + fmt.Sprintf(format, value)
		if _, fault := compile(t, text); fault != "" {
			t.Errorf("%s: %s", value, fault)
			continue
		}
		switch got := mustParse(t, text).Warnings(); {
		case want == "" && len(got) > 0:
			t.Errorf("%s: false alarm %q", value, got)
		case want != "" && (len(got) != 1 || !strings.Contains(got[0].Error(), want) || !strings.HasPrefix(got[0].Error(), "ringcdn.yaml:")):
			t.Errorf("%s: warnings %q, want one with %q", value, got, want)
		}
	}
}

func TestHiddenRulesAreNamed(t *testing.T) {
	const hidden = "rule 2 is hidden by rule 1"
	expectWarnings(t, "    rules: [%s]\n", map[string]string{
		`{path: "*", ttl: 1h}, {path: /api/*, bypass: true}`:                         hidden,
		`{ttl: 1h}, {cookie: session, bypass: true}`:                                 hidden,
		`{path: /*, ttl: 1h}, {query: preview, bypass: true}`:                        hidden,
		`{path: /*, ttl: 1h}, {path: "*.js", ttl: 7d}`:                               hidden,
		`{path: /a/*, strip_cookies: true}, {path: /a/*, ttl: 1h}`:                   hidden,
		`{path: /a*, ttl: 1h}, {path: /a/*.js, cookie: b, ttl: 2h}`:                  hidden,
		`{path: "*.js", ttl: 1h}, {path: /a/*.min.js, ttl: 2h}`:                      hidden,
		`{cookie: wp*, bypass: true}, {cookie: [wp_a, wp_b*], ttl: 2h}`:              hidden,
		"\n      {ttl: 1h},\n      {path: /a, bypass: true}":                         "ringcdn.yaml:11: site shop: " + hidden + " on line 10; only the first",
		`{path: /a/*, ttl: 1h}, {path: /b/*, ttl: 2h}, {path: [/b/c, /a/c], ttl: 0}`: "rule 3 is hidden by rule 1",
		`{path: /a/*, ttl: 1h}, {path: [/cart, /a/me], bypass: true}`:                `["/a/me"] of rule 2 is hidden`,

		`{path: /api/*, bypass: true}, {path: "*", ttl: 1h}`:                        "",
		`{path: /a/open}, {path: /a/*, bypass: true}`:                               "",
		`{path: "*", cookie: a, bypass: true}, {path: /b/*, ttl: 1h}`:               "",
		`{cookie: "*", bypass: true}, {ttl: 1h}`:                                    "",
		`{query: a, bypass: true}, {query: [a, b], ttl: 1h}`:                        "",
		`{path: /a/*.js, ttl: 1h}, {path: /a/*, ttl: 2h}`:                           "",
		`{path: /a, ttl: 1h}, {path: /a*, ttl: 2h}`:                                 "",
		`{path: /, ttl: 1h}, {ttl: 2h}`:                                             "",
		`{path: "*.php", bypass: true}, {path: [/login.php, /cart/], bypass: true}`: "",
	})
}

func TestOtherProductsVariablesAreNamed(t *testing.T) {
	expectWarnings(t, "    %s\n", map[string]string{
		`origin_host: $host`:                                             `ringcdn.yaml:9: origin_host: "$host" is sent as it stands`,
		`origin_host: b.$http_host`:                                      "no variables",
		`origin_headers: {X-Real-IP: $remote_addr}`:                      "itself sends X-Forwarded-For",
		`origin_headers: {X-From: "$scheme://$host"}`:                    `X-From: "$scheme" is`,
		`origin_headers: {Authorization: "Bearer $TOKEN"}`:               `: "$TOKEN" is`,
		`origin_headers: {X-Key: "secret-${KEY}"}`:                       `: "${KEY}" is`,
		`origin_headers: {X-Client: "%{REMOTE_ADDR}s"}`:                  "no variables",
		`origin_headers: {X-Client: "%[src]"}`:                           "no variables",
		`origin_headers: {X-Client: "{http.request.remote}"}`:            "no variables",
		`origin_headers: {X-Key: "{{ key }}"}`:                           "no variables",
		`response_headers: {Access-Control-Allow-Origin: $http_origin}`:  "no variables",
		`response_headers: &h {A: $uri}` + "\n    origin_headers: *h":    "no variables",
		`origin_headers: {A: pa$sword_1, B: $2y$10$abc, C: $x9Qz, D: $}`: "",
		`response_headers: {Nel: '{"report_to":"a","b":{"c":1}}'}`:       "",
		`response_headers: {Link-Template: '"/{user_id}"; rel=item'}`:    "",
	})
}

func TestOtherProductsPatternsAreNamed(t *testing.T) {
	const regular = "not read as a regular expression"
	expectWarnings(t, "    rules: [{path: '%s', ttl: 1h}]\n", map[string]string{
		`*.{js,css}`: `ringcdn.yaml:9: path: "*.{js,css}" matches only those very braces`,
		`/{a,b}/*`:   "braces",
		`*\.js`:      regular, `*.js$`: regular, `/api/.*`: regular, `/a/.+`: regular, `*.(js|css)`: regular,
		`/v[0-9]/*`: regular, `*.[ch]`: regular, `/a/(.*)`: regular, `/a/[^/]+`: regular,
		`/users/:id`: "placeholder", `/users/{id}`: "placeholder", `/a/**/*.js`: "one * matches slashes",
		`/a,/b`: "one pattern", `*.js,*.css`: "one pattern", `/a/* /b/*`: "one pattern",

		`/favicon.*`: "", `*.*`: "", `/.*`: "", `*/.*`: "", `/.well-known/*`: "", `/g++/*`: "", `/$metadata`: "", `/a/**`: "",
		`/wiki/Special:*`: "", `/~ann/*`: "", `/img/w_100,h_50/*`: "", `/iiif/*/200,/*`: "", `/My Files/*`: "", `/a/[slug]/*`: "", `/a_(b)`: "",
	})
	expectWarnings(t, "    %s\n", map[string]string{
		`rules: [{cookie: wordpress_.*, bypass: true}]`:     regular,
		`rules: [{cookie: ^wp, bypass: true}]`:              regular,
		`rules: [{query: a|b, bypass: true}]`:               regular,
		`ignore_query: [gclid, utm_.*]`:                     regular,
		`ignore_query: "*clid"`:                             "only a final *",
		`ignore_query: ["*", utm_*, "a[]"]`:                 "",
		`rules: [{cookie: .AspNetCore.*, bypass: true}]`:    "",
		`rules: [{query: ["f[a]", $filter], bypass: true}]`: "",
		`route_by: '^(/(?:vod|live)/[^/]+)/.*\.(ts|m3u8)$'`: "",
	})
}

func TestRecordsThatMeanSomethingElseAreNamed(t *testing.T) {
	const dot, cut = "end it with a dot", "ends at the ;"
	expectWarnings(t, "dns:\n  records:\n    - db.eu A 192.0.2.9\n    - '%s'\n", map[string]string{
		`status CNAME status.example.net`: `ringcdn.yaml:12: dns.records: "status.example.net" has no final dot, so it means status.example.net.cdn.example.com.;`,
		`mail.CDN.example.com TXT "a"`:    dot, `cdn.example.com TXT "a"`: dot, `a CNAME shop.cdn.example.com`: dot,
		`@ MX 10 mx.example.co.uk`: dot, `_a._tcp SRV 0 0 1 sip.example.test`: dot, `a HTTPS 1 pool.example.org`: dot,
		`a CNAME 192.0.2.1`:              "write an A or AAAA record",
		`_dmarc TXT v=DMARC1; p=reject`:  cut,
		`_dmarc TXT v=DMARC1 ; p=reject`: cut, `@ CAA 0 issue ca.example;account=1`: cut,
		`@ TXT v=spf1 mx -all`: "split at each space",

		`status CNAME status.example.net.`: "", `mail.cdn.example.com. TXT "a"`: "", `a CNAME shop`: "", `a CNAME @`: "", `a CNAME db.eu`: "",
		`a CNAME b.mailers`: "", `@ MX 0 .`: "", `_dmarc TXT "v=DMARC1; p=reject"`: "", `a TXT "b"; c=d`: "", `a TXT "b" "c d"`: "",
		`a A 192.0.2.1; ttl=short`: "", `a TXT token ; for the CA`: "", `a TXT ""`: "", `a TXT "say \"b\"" "c"`: "",
	})
}

func FuzzWarningsAreSingleLines(f *testing.F) {
	f.Add("*.{js,css}", "_dmarc TXT v=DMARC1; p=reject")
	f.Add("/a/$host", "a.cdn.example.com CNAME b.example.net")
	f.Fuzz(func(t *testing.T, pattern, record string) {
		text := minimal + fmt.Sprintf("    origin_headers: {A: %q}\n    rules: [{path: %[1]q}, {path: %[1]q}]\ndns: {records: %q}\n", pattern, record)
		c, err := Parse("ringcdn.yaml", []byte(text))
		if err != nil {
			return
		}
		for _, warning := range c.Warnings() {
			if strings.Contains(warning.Error(), "\n") {
				t.Errorf("warning %q", warning)
			}
		}
	})
}
