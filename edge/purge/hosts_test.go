package purge

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
)

// A change for each site would copy the table of sites each time, under the log's lock.
func TestSitesThatGetNamesBackArePurgedInOneChange(t *testing.T) {
	l := open(t, Options{})
	home, away := map[string]string{}, map[string]string{"*": "parking"}
	for i := range 3 {
		home[fmt.Sprint(i, ".test")] = fmt.Sprint("site", i)
	}
	l.SetHosts(home)
	l.SetHosts(away)
	stored := l.Stamp()
	l.SetHosts(home)
	for _, site := range home {
		if got := l.Check(site, "/a", nil, stored); got != Hard {
			t.Errorf("%s: verdict %v, want %v", site, got, Hard)
		}
		if l.VectorOf(site) != l.Vector() {
			t.Errorf("%s was purged in a change of its own", site)
		}
	}
}

// withNames returns a config in which a site has so many more names.
func withNames(config map[string]string, site string, from, count int) map[string]string {
	config = maps.Clone(config)
	for i := range count {
		config[fmt.Sprint(from+i, ".", site, ".test")] = site
	}
	return config
}

func TestFormerNamesAreForgottenAtTheCostOfTheSiteWithTheMost(t *testing.T) {
	l := open(t, Options{})
	base := map[string]string{"shop.test": "shop", "blog.test": "blog"}
	l.SetHosts(withNames(withNames(base, "blog", 0, 1), "shop", 0, maxFormerNames-3))
	l.SetHosts(withNames(base, "gone", 0, 2))
	stored := l.Stamp()
	want := func(when string, shop Verdict) {
		t.Helper()
		if gotShop, gotBlog := l.Check("shop", "/a", nil, stored), l.Check("blog", "/a", nil, stored); gotShop != shop || gotBlog != Keep {
			t.Errorf("%s: shop is %v and blog %v, want %v and %v", when, gotShop, gotBlog, shop, Keep)
		}
	}
	l.SetHosts(withNames(base, "shop", maxFormerNames, 2))
	want("at the limit", Keep)
	l.SetHosts(withNames(base, "shop", 2*maxFormerNames, 1))
	want("while a site that is gone can be forgotten", Keep)
	l.SetHosts(nil)
	want("when the edge closes", Keep)
	l.SetHosts(base)
	want("past the limit", Hard)
	if got := len(l.Hosts); got != 3 {
		t.Errorf("%d names are remembered, want the two in use and blog's former one", got)
	}
}

func TestNamesThatStayWithTheirSiteByAWildcardAreNotRemembered(t *testing.T) {
	l := open(t, Options{})
	base := map[string]string{"*": "shop"}
	l.SetHosts(withNames(base, "shop", 0, maxFormerNames+1))
	stored := l.Stamp()
	l.SetHosts(base)
	if got := l.Check("shop", "/a", nil, stored); got != Keep || len(l.Hosts) != 1 {
		t.Errorf("verdict %v with %d names, want %v with 1", got, len(l.Hosts), Keep)
	}
}

func TestNoNameReturnsToAnObjectThatMissedAWrite(t *testing.T) {
	l, random := open(t, Options{}), rand.New(rand.NewPCG(1, 2))
	sites := []string{"a", "b", "c"}
	names := []string{"x.p.test", "y.p.test", "z.test"}
	type object struct{ site, name string }
	stored, written := map[object]uint64{}, map[object]bool{}
	for step := range 300 {
		config := map[string]string{"always.test": "other"}
		for _, name := range append(names, "*.p.test", "*") {
			if i := random.IntN(2 * len(sites)); i < len(sites) {
				config[name] = sites[i]
			}
		}
		if step%10 == 0 { // the next step forgets this site
			config = withNames(config, sites[random.IntN(len(sites))], 0, maxFormerNames+1)
		}
		l.SetHosts(config)
		closest := closestIn(config)
		for _, name := range names {
			o := object{config[closest(name)], name}
			if o.site == "" {
				continue
			}
			if since, ok := stored[o]; ok && written[o] && l.Check(o.site, "/a", nil, since) != Hard {
				t.Fatalf("step %d: %v is served from before a write", step, o)
			}
			stored[o] = l.Stamp()
			for _, site := range sites {
				written[object{site, name}] = site != o.site
			}
		}
	}
}
