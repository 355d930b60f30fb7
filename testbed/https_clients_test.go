//go:build external

package testbed_test

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/ringcdn/ringcdn/testbed"
)

func TestCurlFetchesBothNamesOverHTTPS(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 3, withTLS())
	for _, host := range []string{testbed.Host, testbed.HashedHost(cdn.slot("/a"))} {
		addr := cdn.lookup(host).HTTPSAddr()
		for _, version := range []string{"1.1", "2"} {
			out, err := exec.CommandContext(patiently(t), "curl", "-sS", "--noproxy", "*", "--http"+version, "--cacert", cdn.CAPath(),
				"--resolve", fmt.Sprintf("%s:%d:%s", host, addr.Port(), addr.Addr()), "-w", "%{http_version}",
				fmt.Sprintf("https://%s:%d/a", host, addr.Port())).CombinedOutput()
			if err != nil || string(out) != bodyOf("/a")+version {
				t.Errorf("%s over HTTP/%s: %q, %v", host, version, out, err)
			}
		}
	}
	if got := cdn.origin.fetches("/a"); got != 1 {
		t.Errorf("origin fetches = %d, want 1", got)
	}
}

// protocolPage loads a script by its hashed name, and then shows how both came.
const protocolPage = `<!doctype html><script src="https://%s/a.js"></script><body><script>
document.body.append("result: " + [loaded, ...["navigation", "resource"].map(
	kind => performance.getEntriesByType(kind)[0].nextHopProtocol)].join(" "))</script>`

func TestChromiumFetchesBothNamesOverEveryProtocol(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 3, withTLS(), withSite(`response_headers: {Timing-Allow-Origin: "*"}`))
	plainAddr, hashed := cdn.member("e1").HTTPSAddr(), testbed.HashedHost(cdn.slot("/a.js"))
	plainSite, hashedSite := fmt.Sprint(testbed.Host, ":", plainAddr.Port()), fmt.Sprint(hashed, ":", plainAddr.Port())
	cdn.origin.serveBody("/", fmt.Appendf(nil, protocolPage, hashedSite), cacheForAnHour, "Content-Type: text/html")
	cdn.origin.serveBody("/a.js", []byte(`var loaded = "loaded"`), cacheForAnHour, "Content-Type: text/javascript")
	key := sha256.Sum256(cdn.leafFor("e1", testbed.Host).RawSubjectPublicKeyInfo)

	for protocol, flags := range map[string][]string{
		"http/1.1": {"--disable-quic", "--disable-http2"},
		"h2":       {"--disable-quic"},
		// Chromium heeds Alt-Svc only for certificates from public roots.
		"h3": {"--origin-to-force-quic-on=" + plainSite + "," + hashedSite},
	} {
		out, err := exec.CommandContext(patiently(t), "chromium", append(flags,
			"--headless", "--no-sandbox", "--disable-gpu", "--no-proxy-server", "--disable-background-networking", "--user-data-dir="+t.TempDir(),
			fmt.Sprintf("--host-resolver-rules=MAP %s %s, MAP %s %s, MAP * ~NOTFOUND", testbed.Host, plainAddr.Addr(), hashed, cdn.lookup(hashed).HTTPSAddr().Addr()),
			"--ignore-certificate-errors-spki-list="+base64.StdEncoding.EncodeToString(key[:]),
			"--dump-dom", "https://"+plainSite+"/")...).Output()
		if want := "result: loaded " + protocol + " " + protocol; err != nil || !strings.Contains(string(out), want) {
			t.Errorf("want %q; got %v and:\n%.2000s", want, err, out)
		}
	}
}
