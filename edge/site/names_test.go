package site

import (
	"strings"
	"testing"

	"github.com/ringcdn/ringcdn/origin"
)

const longParent = "a-name-too-long-for-a-small-buffer.example.com"

func someNames(catchAll origin.Config) Names[string] {
	n := NewNames[string]("cdn.test")
	n.Add("shop", &Config{Name: "shop", Hosts: []string{"www." + longParent}})
	n.Add("blog", &Config{Name: "blog", Hosts: []string{"*." + longParent, "*.cdn.test"}})
	n.Add("rest", &Config{Name: "rest", Hosts: []string{"*"}, Origin: catchAll})
	return n
}

func TestANameLeadsToItsClosestListingAndAllocatesNothing(t *testing.T) {
	n, keyed := someNames(origin.Config{}), someNames(origin.Config{ClientHost: true})
	for _, c := range []struct{ name, found, foundIfKeyed, lister string }{
		{"www." + longParent, "shop", "shop", "shop"},
		{"img." + longParent, "blog", "blog", "blog"},
		{"a.img." + longParent, "rest", "rest", ""},
		{longParent, "rest", "rest", ""},
		{"shop.cdn.test", "shop", "shop", "blog"},
		{"94bf--shop.cdn.test", "shop", "shop", "blog"},
		{"other.cdn.test", "blog", "blog", "blog"},
		{"*." + longParent, "rest", "", ""},
		{"a/b." + longParent, "rest", "", ""},
		{"a." + strings.Repeat("b", 300), "rest", "", ""},
		{"", "rest", "", ""},
	} {
		found, _ := n.Find(c.name)
		foundIfKeyed, _ := keyed.Find(c.name)
		if lister := n.Lister(c.name); found != c.found || foundIfKeyed != c.foundIfKeyed || lister != c.lister {
			t.Errorf("got %q, %q and %q, want %q", found, foundIfKeyed, lister, c)
		}
		if allocs := testing.AllocsPerRun(10, func() { n.Find(c.name) }); allocs > 0 {
			t.Errorf("Find(%q) allocates %v times", c.name, allocs)
		}
	}
}

func BenchmarkFind(b *testing.B) {
	n := someNames(origin.Config{})
	for kind, name := range map[string]string{
		"listed": "www." + longParent, "hashed": "94bf--shop.cdn.test", "wildcard": "img." + longParent, "catch-all": "a.example.org",
	} {
		b.Run(kind, func(b *testing.B) {
			for b.Loop() {
				n.Find(name)
			}
		})
	}
}
