//go:build external

package admin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/testkit"
	"github.com/ringcdn/ringcdn/internal/testkit/browser"
	"github.com/ringcdn/ringcdn/internal/traffic"
	"github.com/ringcdn/ringcdn/ring"
)

const (
	markup        = "<b>bold</b><img/src=x>"
	pretendRemedy = "rules:\n  - {path: /assets/*, shared: true, ttl: 1h}"
)

// pretendCluster makes up the answers of a cluster that is too large to start,
// for a real admin port. Its sites are site1, site2 and so on, busiest first.
type pretendCluster struct {
	began time.Time
	ring  *ring.Ring
	edges []string
	sites int

	mu       sync.Mutex
	failing  []string // sites
	busiest  string   // a site that has overtaken the others
	dead     string   // a site whose only misses are errors
	capacity []api.Capacity
	polls    int                      // of the status
	held     map[string]chan struct{} // by URL, "status" or "history"; the answer waits until it is closed
}

// openPretend opens the dashboard of a made-up cluster, at a fragment.
func openPretend(t *testing.T, sites int, edges []string, fragment string) (*pretendCluster, *browser.Page) {
	c := &pretendCluster{began: time.Now(), sites: sites, edges: slices.Sorted(slices.Values(edges)), held: map[string]chan struct{}{}}
	var weighted []ring.Edge
	for _, name := range edges {
		weighted = append(weighted, ring.Edge{Name: name, Weight: 1})
	}
	c.ring = testkit.Value(ring.New(weighted, ring.DefaultPoints))
	server, err := Listen("127.0.0.1:0", Options{
		Rings:  func() map[string]*ring.Ring { return map[string]*ring.Ring{"": c.ring} },
		Status: c.status, Sites: c.siteFigures, History: c.history, Events: c.events, Top: c.top, Locate: c.locate,
	})
	testkit.Must(t, err)
	t.Cleanup(server.Close)
	page := browser.Open(t, "http://"+server.Addr()+"/"+fragment)
	page.AwaitText("#live .badge", "live")
	return c, page
}

func numbered(format string, n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprintf(format, i+1))
	}
	return names
}

func (c *pretendCluster) locked(do func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	do()
}

// hold delays the answers about what, until release is called or the test ends.
func (c *pretendCluster) hold(t *testing.T, what string) (release func()) {
	gate := make(chan struct{})
	c.locked(func() { c.held[what] = gate })
	release = sync.OnceFunc(func() { close(gate) })
	t.Cleanup(release)
	return release
}

func (c *pretendCluster) wait(what string) {
	var gate chan struct{}
	c.locked(func() { gate = c.held[what] })
	if gate != nil {
		<-gate
	}
}

func (c *pretendCluster) status(context.Context) api.Status {
	c.wait("status")
	c.mu.Lock()
	defer c.mu.Unlock()
	c.polls++
	status := api.Status{Zone: "cdn.example.com", Capacity: c.capacity}
	for i, name := range c.edges {
		requests := uint64(time.Since(c.began).Seconds() * float64(100+10*(i%7)))
		status.Members = append(status.Members, api.MemberStatus{
			Name: name, Addr: netip.AddrFrom4([4]byte{198, 51, 100, byte(101 + i)}), Roles: []api.Role{api.Edge, api.FrontEnd}, State: api.Up,
			Share: c.ring.Share(name), Requests: requests, PeerRequests: requests / 3, Hits: requests - requests/5, Misses: requests / 5,
			Objects: int64(120_000 + 777*i), Bytes: int64(30+i) << 28,
			BusySlots: []api.SlotLoad{{Slot: ring.Slot(1259 * (i + 1)), Rate: 3e6 / float64(i+1)}},
		})
	}
	for _, site := range c.failing {
		status.Members[0].Troubles = append(status.Members[0].Troubles, api.Trouble{
			Kind: api.Origin5xx, Site: site, Remedy: "look at the origin's log",
			Cause: fmt.Sprintf("%s: the origin has answered %d requests with a 5xx", site, 97*c.polls),
		})
	}
	status.Details = status.Diagnose()
	return status
}

// madeUp gives the figures of so many requests. Four in five are hits.
func madeUp(requests uint64) traffic.Figures {
	misses := requests / 5
	return traffic.Figures{
		Requests: requests, Hits: requests - misses, Errors: requests / 500, BytesSent: 48_000 * requests,
		OriginRequests: misses, OriginAnswers: misses, OriginBytes: 31_000 * misses, OriginWait: misses * (40_000 + 7*(requests%3000)),
		Uncached: map[string]uint64{"set-cookie": misses / 2, "no-lifetime": misses / 4},
	}
}

func (c *pretendCluster) siteFigures(_ context.Context, q api.SitesQuery) (api.Sites, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	since := max(q.Since, time.Minute)
	answer := api.Sites{Period: api.Period{Name: q.PeriodName(), Seconds: since.Seconds()}}
	for i, name := range numbered("site%d", c.sites) {
		if q.Site != "" && q.Site != name {
			continue
		}
		site := api.SiteStatus{Name: name, Figures: madeUp(uint64(since.Seconds()) * 500 / uint64(i+1))}
		if name == c.busiest {
			site.Figures = madeUp(777_777)
		}
		if slices.Contains(c.failing, name) {
			site.Errors = site.Requests - site.Hits
		}
		if name == c.dead {
			site.Figures = traffic.Figures{Requests: 10, Hits: 1, Errors: 9}
		} else if q.Reasons {
			site.Reasons = []api.Reason{
				{Reason: "set-cookie", Count: site.Uncached["set-cookie"], Cause: "the origin sets a cookie", Example: "/assets/" + markup, Remedy: "if these files are the same for everyone, share them", Config: pretendRemedy},
				{Reason: "no-lifetime", Count: site.Uncached["no-lifetime"], Cause: "the origin gives no lifetime", Remedy: "send Cache-Control: max-age"},
			}
		}
		answer.Sites = append(answer.Sites, site)
		answer.Total.Add(site.Figures)
	}
	return answer, nil
}

// history has 100 requests a second in its first step, and then a wave.
func (c *pretendCluster) history(_ context.Context, q api.HistoryQuery) (api.History, error) {
	c.wait("history")
	now := c.began.Truncate(q.Step).Add(q.Step / 2)
	h := api.History{From: now.Add(-q.Since).Truncate(q.Step), Now: now, StepSeconds: int(q.Step.Seconds())}
	for i := range int(q.Since/q.Step) + 1 {
		length := min(q.Step, now.Sub(h.From.Add(time.Duration(i)*q.Step)))
		h.Points = append(h.Points, madeUp(uint64(length.Seconds()*(300-200*math.Cos(float64(i)/9)+30*math.Sin(float64(i*i))))))
	}
	return h, nil
}

func (c *pretendCluster) events(context.Context, api.EventsQuery) (api.Events, error) {
	return api.Events{Events: []api.Event{
		{Time: c.began.Add(-time.Minute), Kind: api.Purged, Text: "purged /" + markup},
		{Time: c.began.Add(-9 * time.Minute), Kind: api.MemberJoined, Text: c.edges[0] + " joined"},
		{Time: c.began.Add(-14 * time.Minute), Kind: api.MemberDied, Text: c.edges[0] + " died"},
	}}, nil
}

func (c *pretendCluster) top(_ context.Context, q api.TopQuery) (api.Top, error) {
	top := api.Top{Seconds: 300}
	for i, name := range append(numbered("/"+q.By+"/%d.jpg", 4), "/"+markup+"?"+strings.Repeat("long", 30)) {
		top.Leaders = append(top.Leaders, api.Leader{Name: name, Count: uint64(9000 / (i + 1))})
	}
	return top, nil
}

func (c *pretendCluster) locate(_ context.Context, q api.LocateQuery) (api.Location, error) {
	c.wait(q.URL)
	if !strings.HasPrefix(q.URL, "http") {
		return api.Location{}, errors.New("no site has " + q.URL)
	}
	if strings.HasSuffix(q.URL, ".mp4") {
		return api.Location{
			Site: "site1", Slot: "1555", URL: q.URL, Preference: c.edges, CachedOn: c.edges,
			Held: map[string]api.Held{c.edges[0]: {Bytes: 1 << 20, Size: 8 << 20}, c.edges[1]: {Bytes: 8 << 20, Size: 8 << 20}},
		}, nil
	}
	return api.Location{Site: "site1", Slot: "1555", URL: q.URL, Owner: c.edges[0], Preference: c.edges, CachedOn: []string{}, Silent: c.edges[:1]}, nil
}
