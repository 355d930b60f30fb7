package testbed_test

import (
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
)

// startExample runs the one site of an example config, in front of an origin
// that gives no lifetimes and sets a cookie on /cookie paths.
func startExample(t *testing.T, name string) *testCDN {
	text, err := os.ReadFile("../docs/examples/" + name)
	must(t, err)
	var example struct {
		Sites map[string]map[string]yaml.Node
	}
	must(t, yaml.Unmarshal(text, &example))
	for _, site := range example.Sites {
		delete(site, "origin")
		delete(site, "https_redirect")
		text, err = yaml.Marshal(site)
		must(t, err)
	}
	cdn := startCDN(t, 2, withSite(string(text)))
	cdn.origin.handle("*", func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "/cookie") {
			w.Header().Set("Set-Cookie", "visitor=1")
		}
		content([]byte("for "+r.Header.Get("Cookie")), `ETag: "1"`)(w, r)
	})
	return cdn
}

// expectLifetime checks how long a response is fresh; 0 if it is not served from the cache.
func (c *testCDN) expectLifetime(want time.Duration, target string, headers ...string) {
	c.t.Helper()
	flags := []string{"--explain"}
	for _, header := range headers {
		flags = append(flags, "-H", header)
	}
	x := *c.locate(target, flags...).Explain
	if got := time.Duration(x.Lifetime) * time.Second; x.Cacheable != (want > 0) || x.Cacheable && got != want {
		c.t.Errorf("%s with %q: %+v, want a lifetime of %v", target, headers, x, want)
	}
	if want > 0 && want < time.Minute {
		return // it may expire between two requests
	}
	c.get(target, headers...)
	if got := c.get(target, headers...).cacheStatus(); strings.HasSuffix(got, "; hit") != (want > 0) {
		c.t.Errorf("%s with %q: the second Cache-Status is %q, with a lifetime of %v", target, headers, got, want)
	}
}

const exampleDay = 24 * time.Hour

func TestStaticSiteExample(t *testing.T) {
	t.Parallel()
	cdn := startExample(t, "static.yaml")
	cdn.expectLifetime(365*exampleDay, "/assets/app.3f2a.js", "Cookie: _ga=1")
	cdn.expectLifetime(time.Hour, "/cookie.html")
	cdn.getVia("e1", "/cookie.html?utm_source=mail", "Host: www.example.com")
	if got := cdn.origin.fetches("/cookie.html?utm_source=mail"); got != 0 {
		t.Error("a campaign's parameter reached the origin")
	}
	if got := cdn.getVia("e1", "/a", "Host: example.com").Header.Get("Location"); got != "http://www.example.com/a" {
		t.Errorf("the bare domain leads to %q", got)
	}
}

func TestWordPressExample(t *testing.T) {
	t.Parallel()
	cdn := startExample(t, "wordpress.yaml")
	cdn.expectLifetime(5*time.Minute, "/product/hat/", "Cookie: _ga=1")
	cdn.expectLifetime(7*exampleDay, "/wp-content/uploads/cookie.png", "Cookie: wordpress_logged_in_1=ann")
	for _, post := range []string{"/cartoons", "/cartography/", "/checkout-tips/", "/my-accountant/", "/wp-json-explained/", "/wp-admin-guide/", "/wc-apiary/"} {
		cdn.expectLifetime(5*time.Minute, post)
	}
	for _, target := range []string{
		"/cart", "/checkout?step=2", "/my-account", "/wp-admin", "/wp-json", "/wc-api/paypal/", "/wc-auth/v1/authorize",
		"/cart/", "/checkout/order-received/7/", "/my-account/", "/wp-admin/", "/wp-login.php", "/wp-json/wc/store/cart",
		"/wp-content/plugins/a/b.php", "/wp-content/../my-account/", "/?add-to-cart=7", "/?wc-ajax=get_refreshed_fragments", "/cookie/",
	} {
		cdn.expectLifetime(0, target)
	}
	for _, name := range []string{"wordpress_logged_in_1", "woocommerce_items_in_cart", "wp_woocommerce_session_1", "wp-postpass_1", "comment_author_1"} {
		cookie := "_ga=1; " + name + "=ann"
		if got := cdn.get("/product/hat/", "Cookie: "+cookie).body; got != "for "+cookie {
			t.Errorf("with %s, the page is %q", name, got)
		}
	}
	if got := cdn.get("/product/hat/").body; strings.Contains(got, "ann") {
		t.Errorf("a guest gets the page %q", got)
	}
}

func TestHLSExample(t *testing.T) {
	t.Parallel()
	cdn := startExample(t, "hls.yaml")
	for _, changing := range []string{"index.m3u8", "index.m3u8?_HLS_msn=17", "manifest.mpd", "poster.jpg"} {
		cdn.expectLifetime(time.Second, "/live/news/"+changing)
	}
	cdn.origin.serve("/live/news/17.m4s", cacheForAnHour)
	cdn.expectLifetime(5*time.Minute, "/live/news/17.m4s")
	cdn.expectLifetime(5*time.Minute, "/live/news/17.ts")
	cdn.expectLifetime(30*exampleDay, "/vod/intro/index.m3u8", "Cookie: a=b")
	if playlist, segment := cdn.locate("/vod/intro/index.m3u8"), cdn.locate("/vod/intro/720p/1.ts"); playlist.Slot != segment.Slot {
		t.Errorf("a playlist has slot %s, and its segment %s", playlist.Slot, segment.Slot)
	}
	if got := cdn.get("/vod/intro/720p/1.ts").Header.Get("Access-Control-Allow-Origin"); got != "*" {
		t.Errorf("Access-Control-Allow-Origin = %q, want *", got)
	}
}

func TestMirrorExample(t *testing.T) {
	t.Parallel()
	cdn := startExample(t, "mirror.yaml")
	cdn.expectLifetime(365*exampleDay, "/pool/main/g/g++_1%2b2.deb")
	cdn.expectLifetime(365*exampleDay, "/dists/stable/main/binary-amd64/by-hash/SHA256/00")

	indexes := []string{"/dists/stable/InRelease", "/pool/main/g/", "/project/trace/master"}
	for _, index := range indexes {
		cdn.origin.serveBody(index, []byte("old"), cacheForAnHour, `ETag: "1"`)
		cdn.get(index)
		cdn.origin.serveBody(index, []byte("new"), cacheForAnHour, `ETag: "2"`)
		if got := cdn.get(index).body; got != "new" {
			t.Errorf("after the mirror's update, %s is the %s one", index, got)
		}
	}

	cdn.origin.stop()
	for _, index := range indexes {
		if got := cdn.get(index); got.StatusCode != http.StatusOK || got.body != "new" {
			t.Errorf("with the mirror down, %s gets %d %q", index, got.StatusCode, got.body)
		}
	}
}

func TestExampleAlertsUseMetricsThatExist(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1, withTLS())
	metrics := cdn.askAdmin("e1", "/metrics").body + cdn.askAdmin("ns1", "/metrics").body
	alerts, err := os.ReadFile("../docs/examples/alerts.yml")
	must(t, err)
	names := regexp.MustCompile(`ringcdn_\w+`).FindAllString(string(alerts), -1)
	if len(names) == 0 {
		t.Fatal("the alerts name no metric")
	}
	for _, name := range names {
		if !strings.Contains(metrics, "# TYPE "+name+" ") {
			t.Errorf("no member has the metric %s", name)
		}
	}
}
