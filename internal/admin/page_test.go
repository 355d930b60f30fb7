//go:build external

package admin

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/testkit/browser"
)

// spills lists what is wider than its box, or than the window.
const spills = `[document.documentElement, ...document.querySelectorAll("td, th, .card, .figures div, .legend")]
	.filter((e) => e.scrollWidth > e.clientWidth + 1 && e.clientWidth > 0).map((e) => e.tagName + " " + e.innerText.slice(0, 40))`

const loading = `document.body.innerText.includes("Loading")`

// lookAt checks that the page fits a desktop and a phone, and takes its pictures.
func lookAt(t *testing.T, page *browser.Page, name string) {
	t.Helper()
	page.Await(loading, "false")
	for _, look := range []string{"phone", "dark", "desktop"} {
		page.Desktop()
		page.Dark(look == "dark")
		if look == "phone" {
			page.Phone()
		}
		if got := page.Eval(spills); got != "" {
			t.Errorf("%s, %s: too wide: %s", name, look, got)
		}
		page.Shoot(name + "-" + look)
	}
}

func TestPageWithFiveHundredSites(t *testing.T) {
	t.Parallel()
	cluster, page := openPretend(t, 500, numbered("e%d", 12), "")
	const names = "#sites tbody th"
	page.AwaitText("#verdict h2", "All is well")
	page.AwaitText(names, strings.Join(numbered("site%d", 10), `\|`))
	page.AwaitText("#members tbody .edge", strings.Join(numbered("e%d", 12), `\|`))

	// A site in trouble goes first. One that merely gets busier keeps its place.
	cluster.locked(func() { cluster.failing, cluster.busiest = []string{"site377"}, "site3" })
	page.AwaitText("#verdict h2", "site377 is in trouble")
	page.AwaitText("[data-row=site3] [data-title=Requests]", "777,777")
	page.AwaitText(names, `site377\|site1\|site2\|site3\|.*`)
	page.Await("document.title", "site377 is in trouble · cdn.example.com · ringcdn")
	lookAt(t, page, "500-sites")
	page.Click("[data-order=requests]")
	page.AwaitText(names, `site377\|site3\|site1\|.*`)
	page.Click("#sites .fold")
	page.Await(`document.querySelectorAll("#sites tbody tr").length`, "500")

	// By keyboard: filter, open a site, and come back to the same filter.
	page.Press("/" + kb.Backspace + "E49") // chromedp types the slash, though the page prevents that
	page.AwaitText(names, `site49\|site490\|.*site499`)
	page.Press("9x")
	page.AwaitText("#sites .note", "No site's name holds “e499x”.*")
	page.Press(kb.Backspace)
	for i := 0; page.Eval("document.activeElement.innerText") != "site499"; i++ {
		if i > 20 {
			t.Fatal("Tab does not reach the site")
		}
		page.Press(kb.Tab)
	}
	page.Press(kb.Enter)
	page.AwaitText("h1:focus", "All sites / site499")
	page.AwaitText("#verdict h2, .judgement p", `site499 is well\|No trouble names it. The page of all sites has 1 other.`)
	page.Eval("history.back()")
	page.AwaitText(names+", a:focus", `site499\|site499`)

	cluster.locked(func() { cluster.failing = numbered("site%d", 500) })
	page.AwaitText("#verdict h2, #verdict .fold", `500 sites are in trouble\|Show all 500 troubles`)
}

func TestPageWithFiftyEdges(t *testing.T) {
	t.Parallel()
	_, page := openPretend(t, 1, slices.Concat(numbered("cache-edge-fra-%d", 25), numbered("cache-edge-sin-%d", 25)), "")
	page.AwaitText(".ring .name", strings.Join(slices.Concat(numbered("fra-%d", 25), numbered("sin-%d", 25)), `\|`))
	page.AwaitText("[data-figure^=Edges] dt+dd", "50 of 50")
	page.AwaitText("[data-row=cache-edge-fra-1] [data-title='Requests/s']", "99|100|101")
	lookAt(t, page, "50-edges")

	page.Click("#members .fold")
	page.Phone()
	page.AwaitText("[data-row=cache-edge-sin-25] :is([data-title=Share], [data-title=Stored])", `\d\.\d%\|[\d.]+ GiB`)
	if got := page.Eval(spills); got != "" {
		t.Errorf("on a phone, too wide: %s", got)
	}
}

func TestPageShowsFullRegionsFirst(t *testing.T) {
	t.Parallel()
	cluster, page := openPretend(t, 2, numbered("e%d", 4), "")
	page.Await(`document.querySelectorAll("#capacity").length`, "0")
	cluster.locked(func() {
		cluster.capacity = []api.Capacity{
			{Region: "asia", Bandwidth: 125e6, Load: 40e6},
			{Region: "eu", Bandwidth: 250e6, Load: 201e6, Spilled: map[string]float64{"asia": 0.1, "us": 0.28}},
			{Region: "sa", Bandwidth: 125e6, Load: 119e6, Stuck: true},
			{Region: "us", Bandwidth: 1250e6, Load: 990e6},
		}
	})
	page.AwaitText("#capacity .badge", `spilling\|full\|has room\|has room`)
	page.AwaitText("#capacity [data-row=eu] td", `spilling\|2.0 Gbit/s\|1.6 Gbit/s\|80.4%\|28.0% go to us, 10.0% go to asia`)
	lookAt(t, page, "capacity")
}

func TestSitePageChartsAndAddress(t *testing.T) {
	t.Parallel()
	cluster, page := openPretend(t, 1, numbered("edge-fra-%02d", 3), "")
	page.AwaitText(".ring .name", `edge-fra-01\|edge-fra-02\|edge-fra-03`)
	lookAt(t, page, "1-site")
	page.Click("#sites tbody a")

	const first = ".chart:first-child "
	page.AwaitText(first+".scale span", `600\|300\|0`)
	page.AwaitText(first+".ticks span", `(\d\d:(00|15|30|45)\|?|\d+ \w+\|?){3,5}`)
	page.AwaitText("#traffic [data-figure=Requests] dt+dd", `1\.8M`)
	page.Point(first+".plot", 0.004)
	page.AwaitText(first+".legend li", `All 100\|Hits 80`)
	page.AwaitText(".chart:nth-child(2) .legend b", `80\.0%`)
	page.Point("h1", 0.5)
	page.AwaitText(first+".when", `\d\d:\d\d–now`)

	page.Click("[data-choice=month]")
	page.AwaitText(first+".ticks span", `(\d+ \w+\|?){3,5}`)
	page.Press(kb.Tab + kb.Home)
	page.Await(`document.activeElement.ariaValueText`, `\d+ \w+ \d\d:\d\d–\d\d:\d\d: All 100, Hits 80`)
	page.Press(kb.ArrowRight)
	page.AwaitText(first+".legend li", `All 126\|Hits 101`)

	// Nothing moves while another period loads.
	page.Await(loading, "false")
	const eventsTop = `document.querySelector("#events").offsetTop`
	before, release := page.Eval(eventsTop), cluster.hold(t, "history")
	page.Click("[data-choice=day]")
	page.AwaitText("#traffic .note", "Loading…")
	if now := page.Eval(eventsTop); now != before {
		t.Errorf("the events moved from %s to %s", before, now)
	}
	page.Point("#events", 0.5)
	scrolled := page.Eval("scrollY")
	release()
	page.Await(loading, "false")
	if now := page.Eval("scrollY"); now != scrolled || now == "0" {
		t.Errorf("when the charts came, the page scrolled from %s to %s", scrolled, now)
	}
	page.Click("[data-choice=bytes]")
	page.AwaitText("#top [aria-pressed=true]", "Bytes")
	page.Do(chromedp.Reload())
	page.AwaitText("h1, [aria-pressed=true], #top tbody tr:first-child", `All sites / site1\|Day\|Bytes\|/bytes/1.jpg 9.0 kB`)
	page.AwaitText("#top tbody tr:last-child th, [data-reason] p code, [data-kind=purge] span", strings.Repeat(".*"+regexp.QuoteMeta(markup), 3)+".*")
	page.Await(`document.querySelectorAll("main img, code b, .events b").length`, "0")
	page.Point(first+".plot", 0.6)
	lookAt(t, page, "site")

	// What is selected or has the focus stays so, while the text round it changes.
	cluster.locked(func() { cluster.failing = []string{"site1"} })
	page.Click(".copyable button")
	page.AwaitText(".troubles .cause", "site1: .*")
	page.Await("getSelection()", regexp.QuoteMeta(pretendRemedy))
	page.Eval(`{ select(text) { getSelection().setBaseAndExtent(text, text.length - 10, text, text.length) } }.select(document.querySelector(".troubles .cause").firstChild)`)
	page.Await(fmt.Sprintf(`document.querySelector(".troubles .cause").innerText === %q`, page.Text(".troubles .cause")), "false")
	page.Await(`getSelection() + ", " + document.activeElement.innerText`, `ge-fra-01\), (Copied|Selected)`)

	page.Eval("history.back()")
	page.AwaitText("#sites tbody th", "site1")
	page.Eval(`location.hash = "site=gone"`)
	page.AwaitText("main h2", "No such site")
}

func TestPageNeverShowsOldFiguresAsLive(t *testing.T) {
	t.Parallel()
	cluster, page := openPretend(t, 3, numbered("e%d", 3), "")
	page.AwaitText("#traffic h3", "Requests.*")

	// A laptop wakes an hour later, and its first drawing precedes any answer.
	release := cluster.hold(t, "status")
	cluster.hold(t, "history")
	got := page.Eval(`{ async wake() {
		const now = Date.now;
		Date.now = () => now() + 3600e3;
		document.dispatchEvent(new Event("visibilitychange"));
		await null;
		return [document.querySelector("#live").innerText, document.querySelector("#verdict").dataset.tone];
	} }.wake()`)
	if got != "not live: 60 min old,unknown" {
		t.Errorf("on waking, the page says %q", got)
	}
	release()
	page.AwaitText("#live .badge", "live")

	// Only the card whose answer hangs stays marked.
	page.AwaitText(".stale h2, .stale .period .badge", `All sites\|\d+ (s|min) old`)
}

func TestHiddenTabAsksOnlyForTheVerdict(t *testing.T) {
	t.Parallel()
	cluster, page := openPretend(t, 3, numbered("e%d", 3), "")
	page.AwaitText("#traffic h3", "Requests.*")
	// The tab's clock leaps by minutes, so every poll is soon due.
	page.Eval(`{ hide() {
		Object.defineProperty(document, "hidden", { value: true });
		const realFetch = fetch, now = Date.now;
		let leap = 0;
		window.asked = new Set();
		window.fetch = (url, options) => asked.add(url) && realFetch(url, options);
		setInterval(() => { leap += 60e3; }, 700);
		Date.now = () => now() + leap;
	} }.hide()`)
	cluster.locked(func() { cluster.failing = []string{"site2"} })
	page.Await(`document.title + " " + document.querySelector("link[rel=icon]").href`, `site2 is in trouble .*/alarm.svg`)
	page.Await("[...asked]", `api/status\?`)
}

func TestPageShowsOnlyTheLastLocate(t *testing.T) {
	t.Parallel()
	cluster, page := openPretend(t, 1, numbered("e%d", 3), "#url="+markup)
	page.AwaitText("#locate .bad", regexp.QuoteMeta("no site has "+markup))
	locate := func(url string) {
		page.Click("#locate input")
		page.Eval(`document.activeElement.select()`)
		page.Press(url + kb.Enter)
	}
	release := cluster.hold(t, "http://slow")
	locate("http://slow")
	page.AwaitText("#locate .note", "Asking.*")
	locate("http://quick")
	const shown = `site1\|1555\|http://quick\|e1\|e2 e3\|unknown.*\|e1\|[\d:]+`
	page.AwaitText("#locate dd", shown)

	release()
	page.Await(`performance.getEntriesByType("resource").some((r) => r.name.endsWith("slow"))`, "true")
	page.Await(fmt.Sprintf(`document.querySelector("#live").innerText.includes(%q)`, page.Text("#live .dim")), "false")
	page.AwaitText("#locate dd", shown)
}

func TestPageSaysHowMuchIsHeldAndThatErrorsAreNotFirstRequests(t *testing.T) {
	t.Parallel()
	cluster, page := openPretend(t, 1, numbered("e%d", 3), "#url=http://a/film.mp4")
	page.AwaitText("[data-fact='Cached on'] div", `e1\s*1\.0 MiB of 8\.0 MiB \(12\.5%\)\|e2\s*all 8\.0 MiB\|e3`)
	lookAt(t, page, "locate")

	cluster.locked(func() { cluster.dead = "site1" })
	page.Click("#sites tbody a")
	page.AwaitText("#reasons .note", ".*not hits were errors or first requests.*")
	page.AwaitText("#traffic [data-figure='Hit ratio'] .aside", "1 hit")
}
