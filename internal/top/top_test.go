package top

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

var client = netip.MustParseAddr("203.0.113.7")

// bench is a table with a clock and chance that a test controls.
type bench struct {
	*Table
	now   time.Time
	sites []*Site
}

func newBench(sites int) *bench {
	b := &bench{now: time.Unix(1e9, 0)}
	b.Table = New(b.now)
	b.seeded = rand.New(rand.NewPCG(1, 2))
	var names []string
	for i := range sites {
		names = append(names, fmt.Sprint("s", i))
	}
	b.sites = b.SetSites(names)
	return b
}

func (b *bench) pass(d time.Duration) {
	b.now = b.now.Add(d)
	b.Tick(b.now)
}

func (b *bench) list(q api.TopQuery) (rows []string) {
	for _, l := range b.Leaders(q, b.now).Leaders {
		rows = append(rows, fmt.Sprint(l.Name, " ", l.Count))
	}
	return rows
}

func TestFindsTheLeadersOfAZipfLoadOverAMillionURLs(t *testing.T) {
	const urls, perSecond, seconds = 1_000_000, 50_000, 60
	b := newBench(1)
	zipf, truth := rand.NewZipf(rand.New(rand.NewPCG(3, 4)), 1.01, 1, urls-1), make([]float64, urls)
	for range seconds {
		for range perSecond {
			n := zipf.Uint64()
			truth[n]++
			b.sites[0].Add(Requests, 1, "/"+strconv.FormatUint(n, 10), client)
		}
		b.pass(time.Second)
	}
	top := b.Leaders(api.TopQuery{Limit: 10}, b.now)
	if len(top.Leaders) != 10 || !top.Estimated {
		t.Fatalf("top = %+v, want ten estimates", top)
	}
	for n, l := range top.Leaders {
		if l.Name != fmt.Sprint("/", n) || math.Abs(float64(l.Count)/truth[n]-1) > 0.07 {
			t.Errorf("place %d has %+v, want /%d with about %v", n+1, l, n, truth[n])
		}
	}
}

func TestASmallSiteIsExactAmongThousandsOfBusyOnes(t *testing.T) {
	before := testkit.LiveHeap()
	b := newBench(5000)
	huge, small, unique := b.sites[0], b.sites[1], 0
	request := func(s *Site, target string) {
		unique++
		from := netip.AddrFrom4([4]byte{10, byte(unique >> 16), byte(unique >> 8), byte(unique)})
		s.Add(Requests, 1, target, from)
		s.Add(Bytes, 1000, target, from)
		s.Add(Misses, 1, target, from)
	}
	for second := range 20 {
		for range 10_000 {
			request(huge, "/leader")
			request(huge, fmt.Sprint("/some/page/", unique))
		}
		for _, s := range b.sites[2:] {
			request(s, "/home")
			request(s, fmt.Sprint("/some/page/", unique))
			request(s, "/home")
		}
		if second >= 10 {
			request(small, []string{"/a", "/b", "/a", "/c", "/a"}[second%5])
		}
		b.pass(time.Second)
	}
	used := testkit.LiveHeap() - before
	t.Logf("%d KiB, of which lists have %d; a share of %d bytes", used>>10, b.used.Load()>>10, b.share.Load())
	if used > maxBytes*5/4 {
		t.Error("that is too much")
	}
	if got, want := b.list(api.TopQuery{Site: "s1"}), []string{"/a 6", "/b 2", "/c 2"}; !slices.Equal(got, want) {
		t.Errorf("the small site has %q, want %q", got, want)
	}
	for site, want := range map[string]string{"": "/leader ", "s4999": "/home "} {
		if got := b.list(api.TopQuery{Site: site, Limit: 1}); len(got) != 1 || !strings.HasPrefix(got[0], want) {
			t.Errorf("site %q is led by %q, want %s", site, got, want)
		}
	}
	b.SetSites(nil)
	if b.used.Load() != 0 {
		t.Errorf("without sites, %d bytes are in use", b.used.Load())
	}
}

func TestRareLargeBodiesAndErrorsAreNotSampled(t *testing.T) {
	b := newBench(1)
	for range 3 {
		for range 20_000 {
			b.sites[0].Add(Requests, 1, "/small", client)
			b.sites[0].Add(Bytes, 100, "/small", client)
		}
		b.sites[0].Add(Bytes, 1e7, "/film", client)
		b.sites[0].Add(Errors, 1, "/broken\x1b[2J é", client)
		b.pass(time.Second)
	}
	got := append(b.list(api.TopQuery{By: "bytes", Limit: 1}), b.list(api.TopQuery{By: "errors"})...)
	if want := []string{"/film 30000000", "/broken%1B[2J%20%C3%A9 3"}; !slices.Equal(got, want) {
		t.Errorf("leaders = %q, want %q", got, want)
	}
}

func TestCountsExpire(t *testing.T) {
	b := newBench(1)
	b.sites[0].Add(Requests, 1, "/a", client)
	for range periods {
		if got := b.list(api.TopQuery{Clients: true}); !slices.Equal(got, []string{"203.0.113.7 1"}) {
			t.Errorf("clients = %q", got)
		}
		b.pass(periodLength)
	}
	if got := b.list(api.TopQuery{}); got != nil || b.used.Load() != 0 {
		t.Errorf("%q are left, in %d bytes", got, b.used.Load())
	}
}

func manyTargets() (targets []string) {
	for i := range 1 << 16 {
		targets = append(targets, fmt.Sprintf("/images/products/%d.jpg", i))
	}
	return targets
}

func TestABurstOnManySitesBetweenTicksStaysWithinTheMemory(t *testing.T) {
	b, targets := newBench(300), manyTargets()[:maxEntries]
	held := 0
	for _, s := range b.sites {
		for _, target := range targets {
			s.Add(Requests, 1, target, client)
		}
		held += s.tallies[Requests].urls.room().bytes() + s.tallies[Requests].clients.room().bytes()
	}
	if held > maxBytes || held < maxBytes/2 || int64(held) != b.used.Load() {
		t.Errorf("the lists hold %d bytes, of which %d are accounted for; want up to %d", held, b.used.Load(), maxBytes)
	}
}

func TestAFullListAllocatesNothing(t *testing.T) {
	s, targets := newBench(1).sites[0], manyTargets()
	if n := testkit.Allocations(t, 5, func() {
		for _, target := range targets {
			s.Add(Requests, 1, target, client)
		}
	}); n != 0 {
		t.Errorf("%v allocations, want 0", n)
	}
}

// BenchmarkHit is what a hit pays at some request rates, with a new URL each time.
func BenchmarkHit(b *testing.B) {
	targets := manyTargets()
	for _, rate := range []int{2000, 50_000, 200_000} {
		b.Run(fmt.Sprint(rate, "/s"), func(b *testing.B) {
			table := newBench(1)
			table.seeded = nil
			for i, s := 1, table.sites[0]; b.Loop(); i++ {
				s.Add(Requests, 1, targets[i&(1<<16-1)], client)
				s.Add(Bytes, 1024, targets[i&(1<<16-1)], client)
				if i%rate == 0 {
					table.pass(time.Second)
				}
			}
		})
	}
}
