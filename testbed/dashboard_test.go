//go:build external

package testbed_test

import (
	"html"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"
)

// renderDashboard opens a member's dashboard in Chromium, locates a URL, and
// returns the page as it then stands.
func renderDashboard(t *testing.T, address, locate string) string {
	args := []string{
		"--headless", "--disable-gpu", "--no-first-run", "--user-data-dir=" + t.TempDir(),
		"--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-proxy-server",
		"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.*",
		"--virtual-time-budget=2500", "--dump-dom", "http://" + address + "/#" + url.Values{"url": {locate}}.Encode(),
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	page, err := exec.CommandContext(patiently(t), "chromium", args...).Output()
	must(t, err)
	return string(page)
}

func TestDashboardShowsTheClusterAndMarkupAsText(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 4, withRegions(2))
	const markup = "<b>bold</b><img/src=x>"
	target := "/" + markup
	for range 4 {
		cdn.get(target)
	}
	page := renderDashboard(t, cdn.member("ns1").AdminAddr().String(), cdn.url(target))
	for _, want := range []string{
		`<title>cdn.test`, `>live</span>`, `<b>4 of 4</b>`, `<b>75.0%</b>`,
		`aria-label="r1: 2 edges"`, `aria-label="r2: 2 edges"`, `<td>` + cdn.member("e4").Addr.String(),
		`<code>` + cdn.slot(target).String() + `</code>`, `Preference in r2</dt>`,
		`Cached on</dt><dd><span class="edge"><i [^>]*></i>` + cdn.owner(target),
		html.EscapeString(markup),
	} {
		wantMatch(t, "Chromium", page, want)
	}

	refusal := renderDashboard(t, cdn.member("e1").AdminAddr().String(), markup)
	wantMatch(t, "Chromium", refusal, `class="error">[^<]*&lt;b&gt;bold`)
	if both := page + refusal; strings.Contains(both, "<b>bold") || strings.Contains(both, `src="x"`) {
		t.Errorf("markup from a URL became elements:\n%s", both)
	}
}

func TestPromtoolAcceptsEveryRolesMetrics(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1, withTLS())
	cdn.get("/a")
	for member, want := range map[string]string{
		"e1":  `(?s)ringcdn_certificate_expiry.*ringcdn_site_requests_total{outcome="miss",site="demo"} 1\n`,
		"ns1": `ringcdn_dns_edge_healthy{edge="e1"} 1\n`,
	} {
		get := func(path string) string {
			req, err := http.NewRequest(http.MethodGet, "http://"+cdn.member(member).AdminAddr().String()+path, nil)
			must(t, err)
			return cdn.do(req).body
		}
		wantMatch(t, member+"'s /healthz", get("/healthz"), "^ok\n$")
		metrics := get("/metrics")
		wantMatch(t, member+"'s /metrics", metrics, want)
		promtool := exec.CommandContext(t.Context(), "promtool", "check", "metrics")
		promtool.Stdin = strings.NewReader(metrics)
		if out, err := promtool.CombinedOutput(); err != nil {
			t.Errorf("promtool on %s's metrics: %v\n%s", member, err, out)
		}
	}
}
