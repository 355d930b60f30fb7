package testbed_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// One entry covers both ends of these redirects, but its guard tells their URLs apart.
func TestAFollowedRedirectOpensNoOtherCustomersFile(t *testing.T) {
	// For all that the edge can tell, this is the origin under another name.
	bucket := httptest.NewServer(reply(200, "blob", cacheForAnHour))
	t.Cleanup(bucket.Close)
	auth := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.Contains(r.Header.Get("X-Forwarded-Uri"), "/ann/") {
			w.WriteHeader(http.StatusForbidden)
		}
	}))
	t.Cleanup(auth.Close)
	for guard, setting := range map[string]string{"signed": "link.key", "auth_url": fmt.Sprintf("%q", auth.URL)} {
		t.Run(guard, func(t *testing.T) {
			throughEveryEdge(t, func(t *testing.T, d door) {
				token := ""
				if guard == "signed" {
					token = d.linkToken("/paid/ann/", "--prefix", "/paid/ann/")
				}
				redirectTo := func(to string) response {
					from := d.target(fmt.Sprintf("/paid/ann/%x", to))
					d.origin.handle(from, reply(http.StatusFound, "", cacheForAnHour, "Location: "+to))
					return d.get(token + from)
				}
				for _, to := range []string{"/paid/bob/a", "../bob/a", d.origin.url + "/paid/bob/a", bucket.URL + "/paid/bob/a"} {
					if resp := redirectTo(to); resp.StatusCode != http.StatusFound {
						t.Errorf("a redirect to %s: got %d %q", to, resp.StatusCode, resp.body)
					}
				}
				d.expectFetches("/paid/bob/a", 0)
				d.expectFields("within the prefix", redirectTo("/paid/ann/new"), "Location: "+token+"/paid/ann/new")
				d.expect(redirectTo("/open"), 200, bodyOf("/open"), "")
				d.expect(redirectTo(bucket.URL+"/blob"), 200, "blob", "")
				same := d.target("/paid/ann/film")
				d.origin.handle(same, reply(http.StatusFound, "", "Location: "+bucket.URL+same+"?signature=1"))
				d.expect(d.get(token+same), 200, "blob", "")
			}, withLinkKey(), withSite("hosts: ['*']\nfollow_redirects: 2\naccess: [{path: /paid/*, "+guard+": "+setting+"}]"))
		})
	}
}
