// Package view turns a list of members into the rings that they make.
// Members that have the same list get the same rings.
package view

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/cluster"
	"github.com/ringcdn/ringcdn/ring"
)

// View is the members, and the rings that they make. Once shared, it is not changed.
type View struct {
	Members       []cluster.Member
	DefaultRegion string
	Region        string                // this member's
	Rings         map[string]*ring.Ring // the edges that are up, by region; none is empty
	Holders       *ring.Ring            // an edge's own region, with those that are leaving
	Known         map[string]*ring.Ring // all edges, up or not, by region; only an edge needs them
}

// BuildRings fills in Rings, and Holders if asked. It reuses old's rings where
// the edges are the same. If it fails, v is left with all of old's.
func (v *View) BuildRings(old *View, withHolders bool) (err error) {
	v.Rings, v.Holders = old.Rings, old.Holders
	up := map[string][]ring.Edge{}
	var holding []ring.Edge
	for _, m := range LiveWith(v.Members, cluster.Edge) {
		region, e := v.RegionOf(m), ring.Edge{Name: m.Name, Weight: m.Weight}
		if m.State == cluster.Up {
			up[region] = append(up[region], e)
		}
		if withHolders && region == v.Region {
			holding = append(holding, e)
		}
	}
	rings := map[string]*ring.Ring{}
	for region, edges := range up {
		if rings[region], err = ringOf(edges, old.Rings[region], old.Holders); err != nil {
			return err
		}
	}
	holders, err := ringOf(holding, rings[v.Region], old.Rings[v.Region], old.Holders)
	if err == nil {
		v.Rings, v.Holders = rings, holders
	}
	return err
}

// BuildKnown fills in Known. A region whose weights are too much for one ring
// is left out, and the names of its edges are returned.
func (v *View) BuildKnown(old *View) (unplaced []string) {
	all := map[string][]ring.Edge{}
	for _, m := range v.Members {
		if m.Has(cluster.Edge) {
			all[v.RegionOf(m)] = append(all[v.RegionOf(m)], ring.Edge{Name: m.Name, Weight: m.Weight})
		}
	}
	v.Known = map[string]*ring.Ring{}
	for region, edges := range all {
		if known, err := ringOf(edges, v.Rings[region], old.Known[region]); err == nil {
			v.Known[region] = known
			continue
		}
		for _, e := range edges {
			unplaced = append(unplaced, e.Name)
		}
	}
	return unplaced
}

// ringOf returns the ring of edges, which are sorted by name. It builds one
// only if none of the existing rings has the same edges.
func ringOf(edges []ring.Edge, existing ...*ring.Ring) (*ring.Ring, error) {
	for _, r := range append(existing, nil) {
		if slices.Equal(r.Edges(), edges) {
			return r, nil
		}
	}
	return ring.New(edges, ring.DefaultPoints)
}

// RegionOf returns m's region, which is the default one if m names none.
func (v *View) RegionOf(m cluster.Member) string { return cmp.Or(m.Region, v.DefaultRegion) }

// EdgesUp returns the edges that are on a ring.
func (v *View) EdgesUp() []cluster.Member {
	return slices.DeleteFunc(LiveWith(v.Members, cluster.Edge), func(m cluster.Member) bool { return m.State != cluster.Up })
}

// Fingerprint is the same for members that have the same rings.
func (v *View) Fingerprint() string {
	var text []byte
	for _, region := range slices.Sorted(maps.Keys(v.Rings)) {
		text = fmt.Appendf(text, "%s=%x ", region, v.Rings[region].Fingerprint())
	}
	return fmt.Sprintf("%08x", uint32(xxhash.Sum64(text)))
}

// Live returns the members that are not down.
func Live(members []cluster.Member) []cluster.Member {
	return slices.DeleteFunc(slices.Clone(members), func(m cluster.Member) bool { return !m.Live() })
}

// LiveWith returns the live members that have a role.
func LiveWith(members []cluster.Member, role cluster.Role) []cluster.Member {
	return slices.DeleteFunc(Live(members), func(m cluster.Member) bool { return !m.Has(role) })
}

// Find returns the member with a name.
func Find(members []cluster.Member, name string) (cluster.Member, error) {
	for _, m := range members {
		if m.Name == name {
			return m, nil
		}
	}
	return cluster.Member{}, fmt.Errorf("no member is named %q; see ringcdn status", name)
}

// ShownState is the state that operators see, in which a member that is
// stopping counts as draining.
func ShownState(m cluster.Member) api.State {
	if m.State == cluster.Stopping {
		return api.Draining
	}
	return api.State(m.State)
}
