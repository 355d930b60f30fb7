package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/ringcdn/ringcdn/testbed"
	"github.com/ringcdn/ringcdn/testbed/wan"
)

const (
	pageRow  = "page"
	pageRTT  = 80 * time.Millisecond
	pageRate = 20e6 / 8 // bytes a second

	// pageLoads is how many loads of each server make a round. A browser's times scatter.
	pageLoads = 3

	// oneFrame is the precision of the time of a paint, in milliseconds.
	oneFrame = 17
)

func pageRows() []row {
	return []row{{pageRow, "Chromium loads a page with 40 images over 20 Mbit/s and 80 ms, in ms; needs root", func(b *bench) error {
		if !wan.IsIsolated() {
			return b.rerunIsolated("-rows", pageRow, "-binary", b.binary, "-rounds", fmt.Sprint(b.rounds))
		}
		return measurePage(b)
	}}}
}

// milestones are the moments of a load that pageScript returns.
var milestones = []string{"first paint", "largest paint", "loaded"}

// pageScript gives nothing unless all came over HTTP/2, and the largest paint was the banner's.
const pageScript = `new Promise((done) => new PerformanceObserver((list) => {
	const banner = list.getEntries().find((e) => e.url.endsWith("/banner.png"));
	const whole = [...document.images].every((e) => e.naturalWidth > 0);
	const [page] = performance.getEntriesByType("navigation"), [first] = performance.getEntriesByName("first-contentful-paint");
	if (banner) done(whole && page.nextHopProtocol === "h2" ? [first.startTime, banner.startTime, page.loadEventStart].map((t) => t - page.connectStart) : []);
}).observe({ type: "largest-contentful-paint", buffered: true }))`

func measurePage(b *bench) error {
	// The cores are not split, since the browser would then delay the network's packets.
	all, err := procField("/proc/self/status", "Cpus_allowed_list")
	if err != nil {
		return err
	}
	a := &arena{bench: b, cores: cores{all, all}, connections: 4096}
	network, servers, err := a.startPageServers()
	if err != nil {
		return err
	}
	browser, err := a.startChromium(servers)
	if err != nil {
		return err
	}
	network.MoveCaller(true)
	network.Impair(pageRTT/2, 0)
	network.Throttle(pageRate)
	loads := make([][][]float64, len(servers))
	for range pageLoads * a.rounds {
		for i, s := range servers {
			times, err := loadPage(browser, fmt.Sprintf("https://%s:%d/", pageHost(i), s.https.Port()))
			if err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			loads[i] = append(loads[i], times)
		}
	}
	for m, milestone := range milestones {
		medians := make([]float64, len(servers))
		for i, s := range servers {
			var times []float64
			for _, load := range loads[i] {
				times = append(times, load[m])
			}
			medians[i] = quantile(times, 0.5)
			a.report(milestone+": "+s.name, fmt.Sprintf("%5.0f (%.0f to %.0f)", medians[i], slices.Min(times), slices.Max(times)))
		}
		if late := medians[0] - slices.Min(medians[1:]); strings.HasSuffix(milestone, "paint") {
			a.judge(milestone+": ringcdn less the best peer", fmt.Sprintf("%+5.0f", late), "0, to within a frame", late < oneFrame)
		}
	}
	return nil
}

// pageHost is the name by which the browser knows a server. Only ringcdn, the first, looks at it.
func pageHost(server int) string {
	if server == 0 {
		return testbed.Host
	}
	return fmt.Sprintf("peer%d.test", server)
}

// startPageServers returns ringcdn and its peers, each on a host of its own, with
// the page in its cache. All send with BBR.
func (a *arena) startPageServers() (*wan.Network, []server, error) {
	files, targets, err := a.writePage()
	if err != nil {
		return nil, nil, err
	}
	network, err := wan.New()
	if err != nil {
		return nil, nil, err
	}
	a.cleanup(network.Close)
	if a.origin, err = a.startPageOrigin(files); err != nil {
		return nil, nil, err
	}
	var placing error
	ours, err := a.startEdges("ringcdn", testbed.Options{FrontEnds: 1, Config: wan.Config, Customize: func(spec *testbed.Spec) {
		placing = errors.Join(placing, network.Place(spec))
	}})
	if err = errors.Join(placing, err); err != nil {
		return nil, nil, err
	}
	servers := []server{ours}
	for i, start := range []starter{nginx, func(a *arena) (server, error) { return a.startH2O(files) }} {
		a.nextHost = &farHost{addr: netip.AddrFrom4([4]byte{10, 0, 0, byte(100 + i)})}
		if a.nextHost.enter, err = network.AddHost(a.nextHost.addr); err != nil {
			return nil, nil, err
		}
		peer, err := start(a)
		if err = errors.Join(err, a.setSender(a.nextHost.enter, "bbr")); err != nil {
			return nil, nil, err
		}
		servers = append(servers, peer)
	}
	return network, servers, a.warmPage(servers, targets)
}

// startPageOrigin forbids compression, so that all servers send the same bytes.
func (b *bench) startPageOrigin(files string) (*origin, error) {
	listener, err := net.Listen("tcp", wan.Caller+":0")
	if err != nil {
		return nil, err
	}
	server := &http.Server{ReadHeaderTimeout: startTimeout, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Cache-Control", "max-age=3600, no-transform")
		http.FileServer(http.Dir(files)).ServeHTTP(w, r)
	})}
	go func() { _ = server.Serve(listener) }() // until it is closed
	b.cleanup(server.Close)
	return &origin{addr: listener.Addr().(*net.TCPAddr).AddrPort()}, nil
}

func (a *arena) warmPage(servers []server, targets []string) error {
	transport := &http.Transport{TLSClientConfig: a.trust()}
	defer transport.CloseIdleConnections()
	for _, s := range servers {
		for _, target := range targets {
			resp, err := getSite(a.ctx, transport, "https://"+s.https.String()+target)
			if err != nil {
				return err
			}
			_, err = io.Copy(io.Discard, resp.Body)
			if err = errors.Join(err, resp.Body.Close()); err != nil || resp.StatusCode != http.StatusOK {
				return errors.Join(fmt.Errorf("%s answers %s with %d", s.name, target, resp.StatusCode), err)
			}
		}
	}
	return nil
}

// startChromium starts a browser that can resolve only the servers' names.
func (b *bench) startChromium(servers []server) (context.Context, error) {
	var names string
	for i, s := range servers {
		names += fmt.Sprintf("MAP %s %s, ", pageHost(i), s.https.Addr())
	}
	allocator, free := chromedp.NewExecAllocator(b.ctx, append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath("chromium"), chromedp.DisableGPU, chromedp.WindowSize(1400, 900), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("no-proxy-server", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("ignore-certificate-errors", true), chromedp.Flag("host-resolver-rules", names+"MAP * ~NOTFOUND"))...)
	browser, stop := chromedp.NewContext(allocator)
	b.cleanup(func() error {
		stop()
		free()
		return nil
	})
	return browser, chromedp.Do(browser)
}

// loadPage times the milestones of a first visit, from the start of its connection.
func loadPage(browser context.Context, url string) ([]float64, error) {
	const settle = 500 * time.Millisecond // a new window keeps the cores busy for a while
	tab, closeTab := chromedp.NewContext(browser, chromedp.WithNewBrowserContext())
	defer closeTab()
	if err := chromedp.Do(tab, chromedp.Sleep(settle)); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(tab, startTimeout)
	defer cancel()
	if err := chromedp.Do(ctx, chromedp.Navigate(url)); err != nil {
		return nil, err
	}
	times, err := chromedp.Run(ctx, chromedp.Evaluate[[]float64](pageScript, chromedp.EvalAwaitPromise))
	if err == nil && len(times) != len(milestones) {
		err = errors.New("the page did not load whole over HTTP/2")
	}
	return times, err
}
