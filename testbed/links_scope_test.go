package testbed_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/internal/signedlink"
	"github.com/ringcdn/ringcdn/testbed"
)

func TestOneCustomersLinkOpensNoOthersFile(t *testing.T) {
	t.Parallel()
	d := door{startCDN(t, 2, withLinkKey(), withSite(paidEntries+`
hosts: [www.test, "*.shops.test"]
redirect_hosts: [old.test]
origin_host: client
origins_by_path: {/paid/common/: $ORIGIN}`)), "e1"}
	const ann, bob, file, common = "ann.shops.test", "bob.shops.test", "/paid/a", "/paid/common/a"
	sign := func(host, target string, flags ...string) string {
		link := d.run(append(append([]string{"url", "--sign", "1h"}, flags...), "http://"+host+target)...)
		return "/" + strings.Split(link, "/")[3]
	}
	signAs := func(scope string) string {
		token := signedlink.NewKey(linkKey).SignTarget(scope, file, time.Now().Add(time.Hour))
		return token.String()
	}
	hashed := testbed.HashedHost(d.slot(file))
	for _, c := range []struct {
		link           string
		opens, refused []string
	}{
		{sign(ann, file) + file, []string{ann, "Ann.Shops.Test.:80"}, []string{bob, "www.test", hashed}},
		{sign(ann, file, "--prefix", "/paid/") + file, []string{ann}, []string{bob}},
		{sign("www.test", file) + file, []string{"www.test", hashed}, []string{ann}},
		{sign("old.test", file) + file, []string{"www.test"}, []string{ann}},
		{sign(ann, common) + common, []string{ann, bob, hashed}, nil},
		{sign(ann, common, "--prefix", "/paid/") + file, []string{ann}, []string{bob, "www.test"}},
		{signAs(testbed.Site+"@"+ann) + file, []string{ann}, []string{bob}},
		{signAs(testbed.Site) + file, []string{ann, bob}, nil},
	} {
		for _, host := range c.opens {
			if resp := d.get(c.link, "Host: "+host); resp.StatusCode != http.StatusOK {
				t.Errorf("%s on %s: %d %s", c.link, host, resp.StatusCode, resp.body)
			}
		}
		for _, host := range c.refused {
			d.expectRefusal(d.get(c.link, "Host: "+host), 403, "link-invalid")
		}
	}

	token := sign(ann, file, "--prefix", "/paid/")
	for to, want := range map[string]string{ann: token + file, bob: file} {
		d.origin.handle("/paid/to-"+to, reply(http.StatusFound, "", "Location: http://"+to+file))
		location := d.get(token+"/paid/to-"+to, "Host: "+ann).Header.Get("Location")
		if _, got, _ := strings.Cut(strings.TrimPrefix(location, "http://"), "/"); "/"+got != want {
			t.Errorf("a redirect to %s leads to %s, want the path %s", to, location, want)
		}
	}
}

func TestALinkIsForReadingUnlessAnEntryListsTheMethod(t *testing.T) {
	t.Parallel()
	d := door{startCDN(t, 1, withLinkKey(), withSite(`access:
  - {path: /paid/*, signed: link.key}
  - {path: /paid/inbox/*, method: PUT, signed: link.key}`)), "e1"}
	token := d.linkToken("/paid/", "--prefix", "/")
	for request, admitted := range map[string]bool{
		"GET /paid/a": true, "HEAD /paid/a": true, "OPTIONS /paid/a": true, "PUT /paid/inbox/a": true, "POST /open": true,
		"PUT /paid/a": false, "POST /paid/a": false, "DELETE /paid/inbox/a": false, "PROPFIND /paid/": false,
		"GET /paid/a?_method=delete": false, "POST /paid/inbox/a?_method=PUT": false, "PUT /paid/inbox/a?_method=PUT&_method=DELETE": false,
	} {
		method, target, _ := strings.Cut(request, " ")
		if resp := d.do(d.ask(method, token+target)); !admitted {
			d.expectRefusal(resp, 403, "link-method")
		} else if resp.StatusCode != http.StatusOK {
			t.Errorf("%s: %d %s", request, resp.StatusCode, resp.body)
		}
	}
	d.expectRefusal(d.get(token+"/paid/a", "X-HTTP-Method-Override: DELETE"), 403, "link-method")
	d.expectRefusal(d.do(d.ask("PUT", "/paid/a")), 403, "link-missing")
}

func TestALinkThatIsSignedInMillisecondsExpiresOnTime(t *testing.T) {
	t.Parallel()
	d := door{startCDN(t, 1, withLinkKey(), withSite(paidEntries)), "e1"}
	get := func(expires int64) response {
		token := signedlink.NewKey(linkKey).SignTarget(testbed.Site, "/paid/a", time.Unix(expires, 0))
		return d.get(token.String() + "/paid/a")
	}
	past, future := time.Now().Add(-time.Minute), time.Now().Add(time.Hour)
	for _, expires := range []int64{past.UnixMilli(), past.UnixMicro()} {
		d.expectRefusal(get(expires), 403, "link-expired")
	}
	for _, expires := range []int64{future.UnixMilli(), future.UnixMicro(), time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC).Unix()} {
		d.expect(get(expires), 200, bodyOf("/paid/a"), "")
	}
}

// The playlist is the same on all names, and what lies beside it is not.
func TestAPrefixsLinkStaysOnTheNameThatItWasSignedFor(t *testing.T) {
	t.Parallel()
	d := door{startCDN(t, 1, withLinkKey(), withSite(paidEntries+`
hosts: [www.test, "*.shops.test"]
origin_host: client
origins_by_path: {/paid/common/: $ORIGIN}`)), "e1"}
	link := strings.Split(d.run("url", "--sign", "1h", "--prefix", "/paid/", "http://Ann.Shops.Test./paid/common/list.m3u8"), "/")
	host, token := link[2], "/"+link[3]
	if host != "ann.shops.test" {
		t.Errorf("the link is on %s, where relative links lead to another name's files", host)
	}
	d.expect(d.get(token+"/paid/a.ts", "Host: ann.shops.test"), 200, bodyOf("/paid/a.ts"), "")
	d.expectRefusal(d.get(token+"/paid/a.ts", "Host: www.test"), 403, "link-invalid")
}

func TestToOwnerLeavesALinkOnTheOnlyNameWhereItWorks(t *testing.T) {
	t.Parallel()
	d := door{startCDN(t, 1, withLinkKey(), withSite(paidEntries+`
hosts: [www.test, "*.shops.test"]
origin_host: client
origins_by_path: {/paid/common/: $ORIGIN}
rules: [{path: /paid/common/*, to_owner: true}]`)), "e1"}
	const file = "/paid/common/a"
	for _, c := range []struct {
		scope, host string
		status      int
	}{
		{testbed.Site + "@ann.shops.test", "ann.shops.test", http.StatusOK},
		{testbed.Site + "@www.test", "www.test", http.StatusTemporaryRedirect},
		{testbed.Site, "ann.shops.test", http.StatusTemporaryRedirect},
		{testbed.Site + "@ann.shops.test", "bob.shops.test", http.StatusForbidden},
	} {
		token := signedlink.NewKey(linkKey).SignPrefix(c.scope, "/paid/", time.Now().Add(time.Hour))
		if resp := d.get(token.String()+file, "Host: "+c.host); resp.StatusCode != c.status {
			t.Errorf("a link for %s on %s: got %d, want %d", c.scope, c.host, resp.StatusCode, c.status)
		}
	}
}
