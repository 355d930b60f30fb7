package node

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/ringcdn/ringcdn/dnsfront"
	"github.com/ringcdn/ringcdn/edge"
	"github.com/ringcdn/ringcdn/internal/cluster"
	"github.com/ringcdn/ringcdn/ring"
)

// view is the members, and the rings that they make. It is immutable.
type view struct {
	members       []cluster.Member
	defaultRegion string
	region        string                // this member's
	rings         map[string]*ring.Ring // the edges that are up, by region; none is empty
	holders       *ring.Ring            // an edge's own region, with those that are leaving
	known         map[string]*ring.Ring // all edges, up or not, by region; only an edge needs them
}

// setMembers acts on a change of the members.
func (n *Node) setMembers(members []cluster.Member) {
	n.viewing.Lock()
	defer n.viewing.Unlock()
	n.publishView(members)
	if _, err := findMember(members, n.opts.Name); err != nil && n.edge != nil {
		n.purges.Distrust("this edge has been drained, and will not hear of writes")
		_ = n.purges.Save() // the log says why if it cannot
	}
}

// refreshView acts on a change of the config's regions.
func (n *Node) refreshView() {
	n.viewing.Lock()
	defer n.viewing.Unlock()
	n.publishView(n.view.Load().members)
}

func (n *Node) publishView(members []cluster.Member) {
	v := &view{members: members, defaultRegion: n.config.Load().DefaultRegion()}
	v.region = cmp.Or(n.opts.Region, v.defaultRegion)
	if err := v.buildRings(n.view.Load(), n.edge != nil); err != nil {
		n.log.Error("keeping the old ring; lower the edges' weights", "error", err)
	}
	if n.edge != nil {
		unplaced := v.buildKnown(n.view.Load())
		n.edge.SetView(edge.View{
			Region: v.region, Shield: v.defaultRegion, Rings: v.rings, Holders: v.holders,
			Known: v.known, Unplaced: unplaced, States: v.edgeStates(),
		})
	}
	if n.front != nil {
		n.front.SetEdges(v.dnsEdges(n.ports.HTTP), v.rings)
	}
	n.view.Store(v)
}

// buildRings keeps those of old whose edges are the same, and all if it fails.
func (v *view) buildRings(old *view, withHolders bool) (err error) {
	v.rings, v.holders = old.rings, old.holders
	up := map[string][]ring.Edge{}
	var holding []ring.Edge
	for _, m := range liveWith(v.members, cluster.Edge) {
		region, e := v.regionOf(m), ring.Edge{Name: m.Name, Weight: m.Weight}
		if m.State == cluster.Up {
			up[region] = append(up[region], e)
		}
		if withHolders && region == v.region {
			holding = append(holding, e)
		}
	}
	rings := map[string]*ring.Ring{}
	for region, edges := range up {
		if rings[region], err = ringOf(edges, old.rings[region], old.holders); err != nil {
			return err
		}
	}
	holders, err := ringOf(holding, rings[v.region], old.rings[v.region], old.holders)
	if err == nil {
		v.rings, v.holders = rings, holders
	}
	return err
}

// buildKnown returns the edges of regions whose weights are too much for one ring.
func (v *view) buildKnown(old *view) (unplaced []string) {
	all := map[string][]ring.Edge{}
	for _, m := range v.members {
		if m.Has(cluster.Edge) {
			all[v.regionOf(m)] = append(all[v.regionOf(m)], ring.Edge{Name: m.Name, Weight: m.Weight})
		}
	}
	v.known = map[string]*ring.Ring{}
	for region, edges := range all {
		if known, err := ringOf(edges, v.rings[region], old.known[region]); err == nil {
			v.known[region] = known
			continue
		}
		for _, e := range edges {
			unplaced = append(unplaced, e.Name)
		}
	}
	return unplaced
}

func (v *view) edgeStates() map[string]edge.State {
	states := map[string]edge.State{}
	for _, m := range v.members {
		switch {
		case !m.Has(cluster.Edge):
		case m.State == cluster.Up:
			states[m.Name] = edge.Up
		case m.Live():
			states[m.Name] = edge.Leaving
		default:
			states[m.Name] = edge.Down
		}
	}
	return states
}

// ringOf returns the ring of edges, which are sorted by name. It builds one
// only if none of those at hand will do.
func ringOf(edges []ring.Edge, atHand ...*ring.Ring) (*ring.Ring, error) {
	for _, r := range append(atHand, nil) {
		if slices.Equal(r.Edges(), edges) {
			return r, nil
		}
	}
	return ring.New(edges, ring.DefaultPoints)
}

func (v *view) regionOf(m cluster.Member) string { return cmp.Or(m.Region, v.defaultRegion) }

func (v *view) dnsEdges(httpPort uint16) (edges []dnsfront.Edge) {
	for _, m := range v.edgesUp() {
		probe := netip.AddrPortFrom(cmp.Or(m.Probe, m.Addr), httpPort)
		edges = append(edges, dnsfront.Edge{Name: m.Name, Region: v.regionOf(m), Public: m.Public, Probe: probe})
	}
	return edges
}

func (v *view) edgesUp() []cluster.Member {
	return slices.DeleteFunc(liveWith(v.members, cluster.Edge), func(m cluster.Member) bool { return m.State != cluster.Up })
}

// fingerprint is the same for members that have the same rings.
func (v *view) fingerprint() string {
	var text []byte
	for _, region := range slices.Sorted(maps.Keys(v.rings)) {
		text = fmt.Appendf(text, "%s=%x ", region, v.rings[region].Fingerprint())
	}
	return fmt.Sprintf("%08x", uint32(xxhash.Sum64(text)))
}

func live(members []cluster.Member) []cluster.Member {
	return slices.DeleteFunc(slices.Clone(members), func(m cluster.Member) bool { return !m.Live() })
}

func liveWith(members []cluster.Member, role cluster.Role) []cluster.Member {
	return slices.DeleteFunc(live(members), func(m cluster.Member) bool { return !m.Has(role) })
}

func findMember(members []cluster.Member, name string) (cluster.Member, error) {
	for _, m := range members {
		if m.Name == name {
			return m, nil
		}
	}
	return cluster.Member{}, fmt.Errorf("no member is named %q; see ringcdn status", name)
}
