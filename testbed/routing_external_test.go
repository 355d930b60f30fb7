//go:build external

package testbed_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/ringcdn/ringcdn/internal/testkit/browser"
	"github.com/ringcdn/ringcdn/testbed"
)

// routingFilm makes a.mp4. Noise does not compress, so it spans several blocks.
const routingFilm = `ffmpeg -v error -f lavfi -i testsrc=d=6:s=320x240:r=10,noise=alls=60:allf=t -f lavfi -i sine=d=6 \
	-c:v libx264 -preset ultrafast -qp 10 -g 10 -pix_fmt yuv420p -c:a aac a.mp4
`

// startRoutedFolder starts a CDN in front of a new folder, with a front end that the C library can ask.
func startRoutedFolder(t *testing.T, edges int, options ...option) (cdn *testCDN, dir string) {
	return startInFrontOfFolder(t, edges, append(options, func(o *testbed.Options) { o.Ports.DNS = 53 })...)
}

// runResolving runs a script whose programs, and no others, look names up at the CDN's front end.
func (c *testCDN) runResolving(script string) string {
	c.t.Helper()
	dir := c.t.TempDir()
	must(c.t, os.WriteFile(filepath.Join(dir, "resolv.conf"), fmt.Appendln(nil, "nameserver", c.FrontEnds()[0].Addr), 0o644))
	return runScript(c.t, dir, `unshare --mount bash -euo pipefail -c "mount --bind resolv.conf /etc/resolv.conf; $SCRIPT"`,
		"SCRIPT="+script, fmt.Sprintf("CDN=http://%s:%d", testbed.Host, c.Ports().HTTP))
}

// peerLinkBytes is the kernel's count of what the edges have sent from their peer ports, by connection.
func (c *testCDN) peerLinkBytes() map[string]uint64 {
	sockets := runScript(c.t, "/", fmt.Sprintf("ss -HtinO src %s/24 sport = :%d", c.Network().Host(1), c.Ports().Peer))
	sent := map[string]uint64{}
	for _, match := range regexp.MustCompile(`([\d.]+:\d+) +([\d.]+:\d+).* bytes_sent:(\d+)`).FindAllStringSubmatch(sockets, -1) {
		n, err := strconv.ParseUint(match[3], 10, 64)
		must(c.t, err)
		sent[match[1]+" "+match[2]] = n
	}
	return sent
}

// peerLinkShare returns what part of the bytes that clients get during use crosses the peer link.
func (c *testCDN) peerLinkShare(use func()) float64 {
	c.t.Helper()
	before, sent := c.peerLinkBytes(), c.metricSum("site_sent_bytes_total")
	use()
	// An idle connection may close meanwhile, so the sum of all counts could fall.
	var crossed uint64
	for connection, n := range c.peerLinkBytes() {
		crossed += n - before[connection]
	}
	sent = c.metricSum("site_sent_bytes_total") - sent
	if sent < oneBlock {
		c.t.Fatalf("clients got only %d bytes", sent)
	}
	return float64(crossed) / float64(sent)
}

func (c *testCDN) expectStraightFromOwners(who string, use func()) {
	c.t.Helper()
	share := c.peerLinkShare(use)
	c.t.Logf("%s: %.2f%% of the bytes crossed the peer link", who, 100*share)
	if share >= 0.02 {
		c.t.Fail()
	}
}

func TestRealClientsFetchStraightFromOwners(t *testing.T) {
	t.Parallel()
	cdn, dir := startRoutedFolder(t, 5, withLinkKey(), withSite(paidEntries+"\nrules: [{path: /around/*, to_owner: false}, {to_owner: true}]"))
	frames := runScript(t, dir, routingFilm+`mkdir -p around paid/low pkg/DEBIAN pkg/opt; cp a.mp4 around; cp a.mp4 pkg/opt; cp a.mp4 'é +.bin'
		ffmpeg -v error -i a.mp4 -c copy -hls_time 1 -hls_list_size 0 paid/low/a.m3u8
		printf '#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=100000\nlow/a.m3u8\n' >paid/index.m3u8
		printf 'Package: sample\nVersion: 1.0+b1~x\nArchitecture: all\nMaintainer: ringcdn\nDescription: sample\n' >pkg/DEBIAN/control
		dpkg-deb -Znone --root-owner-group -b pkg sample_1.0+b1~x_all.deb >/dev/null
		apt-ftparchive packages . >Packages; release=$(apt-ftparchive release .); echo "$release" >Release
		ffmpeg -v error -ss 4 -i a.mp4 -f md5 -; ffmpeg -v error -i paid/index.m3u8 -f md5 -`)

	const around = "/around/a.mp4"
	if share := cdn.peerLinkShare(func() { cdn.getVia(cdn.preference(around)[1], around) }); share < 0.9 {
		t.Fatalf("without the rule, the measure sees only %.2f of the bytes cross", share)
	}
	token := cdn.linkToken("/paid/index.m3u8", "--prefix", "/paid/")
	for who, script := range map[string]string{
		"curl": `for i in {1..12}; do curl -fsSL $CDN/a.mp4 | cmp - DIR/a.mp4; sleep 0.2; done # long and fast enough for DNS to see a busy slot
			curl -fsSL "$CDN/é%20+.bin" | cmp - DIR/a.mp4; curl -fsSLI $CDN/a.mp4 >/dev/null`,
		"aria2": `aria2c -q -x4 -s4 -k1M $CDN/a.mp4; cmp a.mp4 DIR/a.mp4`,
		"ffmpeg": `{ ffmpeg -v error -xerror -ss 4 -i $CDN/a.mp4 -f md5 -; ffmpeg -v error -xerror -i $CDN` + token + `/paid/index.m3u8 -f md5 -; } |
			cmp - <(printf %s '` + frames + `')`,
		"apt": `mkdir -p etc/apt/{apt.conf.d,preferences.d,sources.list.d} var/{lib/dpkg,cache/apt,lib/apt}; touch var/lib/dpkg/status
			echo "deb [trusted=yes] $CDN/ ./" >etc/apt/sources.list
			echo "Dir \"$PWD\"; APT::Sandbox::User \"$(id -un)\"; Acquire::http::Proxy \"DIRECT\";" >apt.conf
			export APT_CONFIG=$PWD/apt.conf
			apt-get update --error-on=any; apt-get update --error-on=any; apt-get download sample; cmp sample*.deb DIR/sample*.deb`,
	} {
		cdn.expectStraightFromOwners(who, func() { cdn.runResolving(strings.ReplaceAll(script, "DIR", dir)) })
	}
}

func TestChromiumPlaysAndFetchesThroughTheRedirectToTheOwner(t *testing.T) {
	t.Parallel()
	cdn, dir := startRoutedFolder(t, 5, withLinkKey())
	stranger := startOrigin(t, reserveNetwork(t).Host(1).String())
	runScript(t, dir, routingFilm+`mkdir paid; ffmpeg -v error -i a.mp4 -c copy -movflags faststart paid/a.mp4; echo text | tee paid/b paid/c`)
	for _, o := range []*scriptedOrigin{cdn.origin, stranger} {
		o.handle("/", reply(200, "<body>", "Content-Type: text/html"))
	}
	const site = paidEntries + "\nhosts: [www.test]\nrules: [{path: /paid/*, to_owner: true}]"
	cdn.reconfigure(withSite(site))

	rules := []string{"MAP www.test " + cdn.member(cdn.preference("/paid/a.mp4")[1]).Addr.String()}
	for _, target := range []string{"/paid/a.mp4", "/paid/b", "/paid/c"} {
		host := testbed.HashedHost(cdn.slot(target))
		rules = append(rules, fmt.Sprint("MAP ", host, " ", cdn.lookup(host).Addr))
	}
	www := fmt.Sprint("http://www.test:", cdn.Ports().HTTP)
	paid := www + cdn.linkToken("/paid/b", "--prefix", "/paid/") + "/paid/"
	page := browser.Open(t, www+"/", rules...)
	play := func(who, crossOrigin string) {
		cdn.expectStraightFromOwners(who, func() {
			if got := page.Eval(fmt.Sprintf(`new Promise((done) => {
				const v = Object.assign(document.createElement("video"), {muted: true, crossOrigin: %s, src: %q + "a.mp4"});
				v.onerror = () => done(v.error.message);
				v.onloadeddata = () => { v.currentTime = 5.8; v.play() };
				v.onended = () => done("ended");
			})`, crossOrigin, paid)); got != "ended" {
				t.Errorf("%s: %s", who, got)
			}
		})
	}
	// fetches reads a file with a header that needs a preflight, and then a link relative to where that led.
	fetches := func(who, options, want string) {
		t.Helper()
		script := fmt.Sprintf(`(async (options) => {
			const first = await fetch(%q + "b", {cache: "no-store", headers: {"X-Player": "1"}, ...options});
			const second = await fetch(new URL("c", first.url), {cache: "no-store", ...options});
			return [first.redirected, second.redirected, await first.text(), await second.text()].join(" ").replaceAll("\n", "");
		})(%s).catch(() => "blocked")`, paid, options)
		if got := page.Eval(script); got != want {
			t.Errorf("%s: got %q, want %q", who, got, want)
		}
	}
	visit := func(url string) {
		page.Eval(fmt.Sprintf("location.href = %q", url))
		page.Await("location.href + document.readyState", regexp.QuoteMeta(url)+"complete")
	}
	const redirected, inPlace = "true true text text", "false false text text"

	play("a video on the site's own page", "null")
	fetches("the site's own page, with no cors", "{}", redirected)
	page.Eval(`document.cookie = "visitor=1"`)
	fetches("the same with a cookie", `{credentials: "include"}`, redirected)

	cdn.reconfigure(withSite(fmt.Sprintf("%s\ncors: {origins: [%q], credentials: true}", site, cdn.origin.url)))
	visit(cdn.origin.url + "/")
	play("a video on a listed page", `"use-credentials"`)
	fetches("a listed page", `{credentials: "include"}`, redirected)
	fetches("a listed page that sends no Referer", `{referrerPolicy: "no-referrer"}`, inPlace)
	hashed := strings.Replace(paid, "www.test", testbed.HashedHost(cdn.slot("/paid/b")), 1) + "b"
	if got := page.Eval(fmt.Sprintf(`new Promise((done) => {
		onmessage = (e) => done(e.data);
		document.body.append(Object.assign(document.createElement("iframe"), {sandbox: "allow-scripts",
			srcdoc: '<script>fetch(%q).then(() => "read", () => "blocked").then((r) => parent.postMessage(r, "*"))</script>'}));
	})`, hashed)); got != "blocked" {
		t.Errorf("a sandboxed frame on a listed page: %s", got)
	}
	visit(stranger.url + "/")
	fetches("a page that is not listed", "{}", "blocked")
}

func TestFFmpegPlaysWarmedFilmsInTwoRegionsWithoutTheOrigin(t *testing.T) {
	t.Parallel()
	cdn, dir := startRoutedFolder(t, 4, withRegions(2), withSite(`hosts: ["*"]`))
	runScript(t, dir, strings.Replace(routingFilm, "320x240", "32x24", 1)+`mkdir hls numbered timeline timed listed; copy="ffmpeg -v error -i a.mp4 -map 0:v -map 0:a -c copy"
		$copy -hls_time 1 -hls_list_size 0 -hls_segment_type fmp4 -master_pl_name index.m3u8 -var_stream_map 'v:0,agroup:a a:0,agroup:a' hls/%v.m3u8
		$copy -seg_duration 1 -use_timeline 0 numbered/index.mpd
		$copy -seg_duration 1 timeline/index.mpd
		$copy -seg_duration 1 -media_seg_name '$RepresentationID$-$Time$.m4s' -an timed/index.mpd
		$copy -seg_duration 1 -use_template 0 listed/index.mpd`)
	films := []string{"/hls/index.m3u8", "/numbered/index.mpd", "/timeline/index.mpd", "/timed/index.mpd", "/listed/index.mpd"}
	warm := []string{"warm", "--follow", "--rate", "1000"}
	for _, film := range films {
		warm = append(warm, cdn.url(film))
	}
	t.Log(cdn.run(warm...))

	var files []string
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && name != "a.mp4" {
			files = append(files, "/"+name)
		}
		return err
	}))
	before := map[string]int{}
	for _, file := range files {
		before[file] = cdn.origin.fetches(file)
	}
	warmed := cdn.origin.allFetches()
	for _, film := range films {
		play := func(source string) string {
			return runScript(t, dir, "ffmpeg -v fatal -i "+source+" -map 0 -c copy -f md5 -")
		}
		want := play(dir + film)
		for _, edge := range cdn.Edges()[:2] { // one in each region
			if got := play(fmt.Sprint("http://", edge.HTTPAddr(), film)); got != want {
				t.Errorf("%s through %s: %s, want %s", film, edge.Name, got, want)
			}
		}
	}
	for _, file := range files {
		if got := cdn.origin.fetches(file); got != before[file] || got > 1 {
			t.Errorf("origin fetches of %s: %d by warming, and %d in all", file, before[file], got)
		}
	}
	// With some templates, ffmpeg asks for a segment past the end, which does not exist.
	pastTheEnd := cdn.origin.fetches("/numbered/chunk-stream0-00007.m4s") + cdn.origin.fetches("/timed/0-61440.m4s")
	if more := cdn.origin.allFetches() - warmed - pastTheEnd; more != 0 {
		t.Errorf("the viewers cost the origin %d requests", more)
	}
}
