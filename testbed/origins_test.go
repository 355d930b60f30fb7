package testbed_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/ringcdn/ringcdn/internal/certs/certstest"
)

func TestSecondOriginTakesOverAndTheFirstComesBack(t *testing.T) {
	t.Parallel()
	spare := startOrigin(t, reserveNetwork(t).Host(1).String())
	cdn := startCDN(t, 2, withSite(fmt.Sprintf("origin: [$ORIGIN, %s/copy]", spare.url)))
	cdn.getVia("e1", "/warm")
	cdn.origin.stop()
	for _, method := range []string{"POST", "GET"} {
		if resp := cdn.do(cdn.request(method, "e1", "/"+method, nil)); resp.body != bodyOf("/copy/"+method) {
			t.Errorf("%s: status %d, body %q", method, resp.StatusCode, resp.body)
		}
	}
	cdn.origin.start()
	await(t, "the first origin to be used again", func() bool {
		return cdn.do(cdn.request("POST", "e1", "/back", nil)).body == bodyOf("/back")
	})
}

func TestOriginOverTLSIsVerifiedByOriginHost(t *testing.T) {
	t.Parallel()
	pair := certstest.Valid(t, "app.internal")
	certificate, err := tls.X509KeyPair([]byte(pair.Cert), []byte(pair.Key))
	must(t, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, r.TLS.ServerName, " ", r.Host, " ", r.Header["X-From-Cdn"])
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	t.Cleanup(server.Close)

	site := withSite("origin: " + server.URL + "\norigin_host: app.internal\norigin_headers: {X-From-CDN: edge}")
	cdn := startCDN(t, 1, site)
	if resp := cdn.get("/a"); resp.StatusCode != http.StatusBadGateway || !strings.Contains(cdn.member("e1").Log(), "origin_ca_file") {
		t.Errorf("with an unknown CA: status %d, or no remedy in the log", resp.StatusCode)
	}
	cdn.reconfigure(site, withFile("origin.pem", pair.Cert), withSite("origin_ca_file: origin.pem"))
	if got, want := cdn.get("/b", "X-From-CDN: client").body, "app.internal app.internal [edge]"; got != want {
		t.Errorf("the origin saw %q, want %q", got, want)
	}
}

func TestMirrorsRedirectIsFollowedAndCachedUnderTheFirstURL(t *testing.T) {
	t.Parallel()
	mirror := startOrigin(t, reserveNetwork(t).Host(1).String())
	file := randomBytes("package", 3<<20)
	mirror.serveBody("/pool/a.deb", file, cacheForAnHour, `Etag: "1"`)
	cdn := startCDN(t, 2, withSite("follow_redirects: 1\norigin_headers: {Authorization: secret}"))
	cdn.origin.handle("/a.deb", http.RedirectHandler(mirror.url+"/pool/a.deb", http.StatusFound).ServeHTTP)

	if resp := cdn.get("/a.deb", "Range: bytes=2000000-2000009"); resp.body != string(file[2000000:2000010]) {
		t.Errorf("range: status %d with %d bytes", resp.StatusCode, len(resp.body))
	}
	for _, edge := range cdn.edges() {
		if resp := cdn.getVia(edge, "/a.deb"); resp.body != string(file) {
			t.Errorf("%s: status %d with %d bytes", edge, resp.StatusCode, len(resp.body))
		}
	}
	if got := mirror.bytesSent("/pool/a.deb"); got >= 2*int64(len(file)) {
		t.Errorf("the mirror sent %d bytes of a file of %d", got, len(file))
	}
	if got := mirror.requests("/pool/a.deb")[0].Header.Get("Authorization"); got != "" {
		t.Errorf("the mirror got the origin's credentials: %q", got)
	}
}
