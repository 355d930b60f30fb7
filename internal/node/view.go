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
}

// setMembers acts on a change of the members.
func (n *Node) setMembers(members []cluster.Member) {
	n.viewing.Lock()
	defer n.viewing.Unlock()
	n.publishView(members)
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
		n.edge.SetView(edge.View{Region: v.region, Shield: v.defaultRegion, Rings: v.rings, Holders: v.holders})
	}
	if n.front != nil {
		n.front.SetEdges(v.dnsEdges(n.ports.HTTP))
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
		edges = append(edges, dnsfront.Edge{Name: m.Name, Region: m.Region, Weight: m.Weight, Public: m.Public, Probe: probe})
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
