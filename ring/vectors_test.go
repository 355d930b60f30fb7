package ring_test

import (
	"encoding/json"
	"os"
	"slices"
	"testing"

	"github.com/ringcdn/ringcdn/ring"
)

func mustRing(t testing.TB, edges []ring.Edge, points int) *ring.Ring {
	t.Helper()
	r, err := ring.New(edges, points)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func mustSite(t testing.TB, name string, ignoreQuery []string, routeBy string) *ring.Site {
	t.Helper()
	site, err := ring.NewSite(name, ignoreQuery, routeBy)
	if err != nil {
		t.Fatal(err)
	}
	return site
}

func TestPublishedVectors(t *testing.T) {
	var vectors struct {
		Edges      []ring.Edge
		SlotsOwned map[string]float64 `json:"slots_owned"`
		Sites      map[string]struct {
			IgnoreQuery []string `json:"ignore_query"`
			RouteBy     string   `json:"route_by"`
		}
		URLs []struct {
			Site, Sent, Target, Route, Slot string
			Preference                      []string
		}
	}
	text, err := os.ReadFile("testdata/ring-vectors.json")
	if err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(text, &vectors); err != nil || len(vectors.URLs) == 0 {
		t.Fatalf("%d vectors, error %v", len(vectors.URLs), err)
	}
	r := mustRing(t, vectors.Edges, ring.DefaultPoints)
	for name, want := range vectors.SlotsOwned {
		if got := r.Share(name) * ring.Slots; got != want {
			t.Errorf("%s owns %v slots, want %v", name, got, want)
		}
	}
	for _, v := range vectors.URLs {
		site := mustSite(t, v.Site, vectors.Sites[v.Site].IgnoreQuery, vectors.Sites[v.Site].RouteBy)
		target := site.Target(v.Sent)
		slot := site.Slot(target)
		got := append([]string{target, site.Route(target), slot.String(), r.Owner(slot)}, slices.Collect(r.Preference(slot))...)
		want := append([]string{v.Target, v.Route, v.Slot, v.Preference[0]}, v.Preference...)
		if !slices.Equal(got, want) {
			t.Errorf("%s %q: target, route, slot, owner and preference are\n%q, want\n%q", v.Site, v.Sent, got, want)
		}
	}
}
