package testbed_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/ringcdn/ringcdn/testbed"
)

func TestStoredRedirectSuitsEachClient(t *testing.T) {
	throughEveryEdge(t, func(t *testing.T, d door) {
		secure, folder := d.target("/secure"), d.target("/folder")
		d.origin.handle("/base"+secure, reply(301, "", cacheForAnHour, "Location: https://"+d.origin.addr+"/base"+secure))
		d.origin.handle("/base"+folder, reply(301, "", cacheForAnHour, "Location: "+d.origin.url+"/base/base/x/"))
		for i, host := range []string{"alias.test", "www.test", testbed.Host} {
			query := fmt.Sprint("?utm_source=", i)
			for target, want := range map[string]string{
				secure: fmt.Sprintf("https://%s:%d%s", host, d.member(d.edge).HTTPSAddr().Port(), secure),
				folder: "/base/x/",
			} {
				if got := d.get(target+query, "Host: "+host+":81").Header.Get("Location"); got != want+query {
					t.Errorf("%s%s: Location = %q, want %q", host, target, got, want+query)
				}
			}
		}
		d.expectFetches("/base"+secure, 1)
		d.expectFetches("/base"+folder, 1)
	}, withSite("origin: $ORIGIN/base\nhosts: [www.test, alias.test]\nignore_query: [utm_*]"))
}

func TestCookiesAndContentLocationLoseTheOriginsNames(t *testing.T) {
	throughEveryEdge(t, func(t *testing.T, d door) {
		target := d.target("/login")
		ip, port, _ := strings.Cut(d.origin.addr, ":")
		d.origin.handle("/base"+target, reply(200, "", "Content-Location: http://www.test:"+port+"/base/me",
			"Set-Cookie: a=1; Domain="+ip+"; Path=/base/me", "Set-Cookie: b=2; Domain=www.test; Path=/base"))
		for _, method := range []string{"GET", "HEAD", "POST"} {
			header := d.do(d.ask(method, target, "Host: alias.test:81")).Header
			got := fmt.Sprintf("%q %s", header["Set-Cookie"], header.Get("Content-Location"))
			if want := `["a=1; Path=/me" "b=2; Path=/"] http://alias.test:81/me`; got != want {
				t.Errorf("%s: got %s, want %s", method, got, want)
			}
		}
	}, withSite("origin: $ORIGIN/base\norigin_host: www.test\nhosts: [www.test, alias.test]"))
}

func TestFieldsForEdgesDoNotReachClients(t *testing.T) {
	throughEveryEdge(t, func(t *testing.T, d door) {
		target := d.target("/tagged")
		d.origin.serve(target, cacheForAnHour, strongTag, "Alt-Svc: hidden", "Surrogate-Key: hidden", "Surrogate-Control: hidden",
			"Cache-Tag: hidden", "xkey: hidden", "X-Cache-Tags: hidden", "X-Magento-Tags: hidden", "X-Amz-Meta-A: hidden")
		for _, req := range []*http.Request{
			d.ask("GET", target), d.ask("GET", target), d.ask("HEAD", target), d.ask("GET", target, "Range: bytes=1-2"),
			d.ask("GET", target, `If-None-Match: "v1"`), d.ask("OPTIONS", target),
		} {
			if header := d.do(req).Header; strings.Contains(fmt.Sprint(header), "hidden") || header.Get("Cache-Tag") != "ours" {
				t.Errorf("%s %v: got %v", req.Method, req.Header, header)
			}
		}
		d.run("purge", "--site", testbed.Site, "--tag", "hidden")
		d.expect(d.get(target), 200, bodyOf(target), "fwd=uri-miss")
		if header := d.do(d.ask("PUT", target, "Authorization: AWS4")).Header; header.Get("X-Amz-Meta-A") == "" || header.Get("Xkey") != "" {
			t.Errorf("a signing client got %v", header)
		}
	}, withSite("response_headers: {Cache-Tag: ours}"))
}

func TestConfiguredLifetimeIsOnlyForSharedResponses(t *testing.T) {
	throughEveryEdge(t, func(t *testing.T, d door) {
		const own, configured = "max-age=60", "max-age=31536000"
		for i, c := range []struct {
			method, request string
			origin          http.HandlerFunc
			want            string
		}{
			{"GET", "X: 1", reply(200, "", "Cache-Control: "+own), configured},
			{"GET", "X: 1", reply(404, "", "Cache-Control: "+own), own},
			{"GET", "X: 1", reply(500, ""), ""},
			{"GET", "X: 1", func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }, "no-store"},
			{"GET", "X: 1", reply(200, "", "Cache-Control: private"), "private"},
			{"GET", "X: 1", reply(200, "", "Cache-Control: no-store", "CDN-Cache-Control: "+own), "no-store"},
			{"GET", "X: 1", reply(200, "", "Cache-Control: "+own, "Set-Cookie: a=1"), own},
			{"GET", "Cookie: a=1", reply(200, "", "Cache-Status: other; hit"), ""},
			{"GET", "Authorization: a", reply(200, "", "Cache-Control: "+own), own},
			{"POST", "X: 1", reply(200, ""), ""},
		} {
			target := d.target(fmt.Sprint("/lifetime", i))
			d.origin.handle(target, c.origin)
			for range 2 {
				header := d.do(d.ask(c.method, target, c.request)).Header
				if got := strings.Join(header["Cache-Control"], ", "); got != c.want || (header.Get("Expires") != "") != (got == configured) ||
					header.Get("X-Site") != "1" || header.Get("Surrogate-Control") != "no-store" {
					t.Errorf("case %d: got %v, want Cache-Control %q", i, header, c.want)
				}
			}
		}
	}, withSite(`response_headers: {Cache-Control: max-age=31536000, Expires: "Fri, 01 Jan 2100 00:00:00 GMT", Surrogate-Control: no-store, X-Site: "1"}`))
}

func TestBucketsTroubleIsCoveredAndItsCORSHolds(t *testing.T) {
	throughEveryEdge(t, func(t *testing.T, d door) {
		font, cold := d.target("/font"), d.target("/cold")
		d.origin.handle("/my-bucket"+font, func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Origin") != "" {
				w.Header().Set("Access-Control-Allow-Origin", "*")
				w.Header().Set("Vary", "Origin")
			}
			reply(200, "font", strongTag, "Cache-Control: max-age=0, stale-if-error=3600")(w, r)
		})
		d.get(font)
		d.get(font, "Origin: http://app.test")
		d.get(font)

		wrongRegion := reply(301, "<Code>PermanentRedirect</Code><Bucket>my-bucket</Bucket>", "Location: http://my-bucket.test/")
		d.origin.handle("/my-bucket"+font, wrongRegion)
		d.origin.handle("/my-bucket"+cold, wrongRegion)
		resp := d.get(font, "Origin: http://app.test")
		d.expect(resp, 200, "font", "detail=stale")
		if resp.Header.Get("Access-Control-Allow-Origin") != "*" {
			t.Errorf("a plain GET removed CORS: %v", resp.Header)
		}
		for _, method := range []string{"GET", "HEAD"} {
			if resp := d.do(d.ask(method, cold)); resp.StatusCode != 502 || strings.Contains(fmt.Sprint(resp.Header, resp.body), "my-bucket") {
				t.Errorf("%s: got %d %v %q", method, resp.StatusCode, resp.Header, resp.body)
			}
		}
		if !strings.Contains(d.member("e1").Log(), "s3.region") {
			t.Error("the log has no remedy")
		}
	}, withFile("s3.env", "AWS_ACCESS_KEY_ID=id\nAWS_SECRET_ACCESS_KEY=secret\n"),
		withSite("origin: $ORIGIN/my-bucket\ns3: {region: us-east-1, credentials_file: s3.env}"))
}
