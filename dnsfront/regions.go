package dnsfront

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
)

// MaxRegions bounds [Config.Regions].
const MaxRegions = 256

// Region says which clients a ring of edges serves. A client belongs to the
// region with the longest of Networks that holds it, else to that of its
// country, else of its continent, else to the default.
type Region struct {
	Name       string
	Networks   []netip.Prefix
	Countries  []string // ISO 3166-1 codes, such as "DE"
	Continents []string // AF, AN, AS, EU, NA, OC or SA
	Fallback   []string // regions to try, in order, while this one has no healthy edge
	Default    bool     // true of exactly one
}

// regionID is an index in [Config.Regions], or nowhere.
type regionID uint16

// nowhere is the region of a private address that no region lists.
const nowhere regionID = MaxRegions

// privateNetworks say nothing of where a client is (RFC 6890).
var privateNetworks = []string{
	"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16",
	"::/127", "fc00::/7", "fe80::/10",
}

// regions maps clients to regions.
type regions struct {
	home    regionID
	choices [][]string // for each region: itself, then those that stand in for it
	v4, v6  *atlas     // nil if the config has no regions
}

func newRegions(list []Region, database *Database) (*regions, error) {
	if len(list) == 0 {
		// Without regions the database is not used, but it is still checked.
		return &regions{choices: [][]string{{""}}}, paintPlaces(nil, database, nil)
	}
	home, err := findDefault(list)
	if err != nil {
		return nil, err
	}
	r := &regions{home: home, v4: newAtlas(home), v6: newAtlas(home)}
	if r.choices, err = listChoices(list, list[home].Name); err != nil {
		return nil, err
	}
	// A network that is painted later overrides one painted earlier, so go from
	// the lowest priority to the highest.
	if err := paintPlaces(list, database, r.paint); err != nil {
		return nil, err
	}
	for _, network := range privateNetworks {
		r.paint(netip.MustParsePrefix(network), nowhere)
	}
	networks, err := claims(list, "network", func(r Region) []netip.Prefix { return r.Networks }, canonicalNetwork)
	if err != nil {
		return nil, err
	}
	for _, network := range slices.SortedFunc(maps.Keys(networks), func(a, b netip.Prefix) int {
		return cmp.Or(cmp.Compare(a.Bits(), b.Bits()), a.Addr().Compare(b.Addr()))
	}) {
		r.paint(network, networks[network])
	}
	r.v4.finish()
	r.v6.finish()
	return r, nil
}

func findDefault(list []Region) (regionID, error) {
	if len(list) > MaxRegions {
		return 0, fmt.Errorf("%d regions, the limit is %d", len(list), MaxRegions)
	}
	home := -1
	for i, region := range list {
		if region.Default && home >= 0 {
			return 0, fmt.Errorf("regions %q and %q are both the default; keep one", list[home].Name, region.Name)
		}
		if region.Default || len(list) == 1 {
			home = i
		}
	}
	if home < 0 {
		return 0, errors.New("no region is the default; give one default: true")
	}
	return regionID(home), nil
}

// listChoices returns for each region: itself, its fallbacks, theirs, and the default.
func listChoices(list []Region, defaultName string) ([][]string, error) {
	fallbacks := map[string][]string{}
	for _, region := range list {
		if _, twice := fallbacks[region.Name]; twice || region.Name == "" {
			return nil, fmt.Errorf("region %q needs a name of its own", region.Name)
		}
		fallbacks[region.Name] = region.Fallback
	}
	var all [][]string
	for _, region := range list {
		choices := []string{region.Name}
		for i := 0; i < len(choices); i++ {
			for _, next := range fallbacks[choices[i]] {
				if _, known := fallbacks[next]; !known {
					return nil, fmt.Errorf("region %q: unknown fallback %q; the regions are %s",
						choices[i], next, strings.Join(slices.Sorted(maps.Keys(fallbacks)), ", "))
				}
				if !slices.Contains(choices, next) {
					choices = append(choices, next)
				}
			}
		}
		all = append(all, append(choices, defaultName))
	}
	return all, nil
}

// claims returns which region lists each thing of one kind, and refuses a
// thing that two do.
func claims[T comparable](list []Region, kind string, listed func(Region) []T, canonical func(T) (T, error)) (map[T]regionID, error) {
	owners := map[T]regionID{}
	for id, region := range list {
		for _, written := range listed(region) {
			thing, err := canonical(written)
			if err != nil {
				return nil, fmt.Errorf("region %q: %s \"%v\" %w", region.Name, kind, written, err)
			}
			if other, taken := owners[thing]; taken && other != regionID(id) {
				return nil, fmt.Errorf("regions %q and %q both list %s %v; keep one", list[other].Name, region.Name, kind, thing)
			}
			owners[thing] = regionID(id)
		}
	}
	return owners, nil
}

func canonicalNetwork(network netip.Prefix) (netip.Prefix, error) {
	if !network.IsValid() || network.Addr().Is4In6() {
		return network, errors.New("is not an IPv4 or IPv6 prefix")
	}
	return network.Masked(), nil
}

func (r *regions) atlasOf(addr netip.Addr) *atlas {
	if addr.Is4() {
		return r.v4
	}
	return r.v6
}

func (r *regions) paint(network netip.Prefix, region regionID) {
	r.atlasOf(network.Addr()).paint(network, region)
}

// locate returns addr's region, and the length of the shortest prefix of addr
// whose addresses are all in that region.
func (r *regions) locate(addr netip.Addr) (region regionID, scope int) {
	if r.v4 == nil {
		return 0, 0
	}
	return r.atlasOf(addr).locate(addr)
}

// ofClient returns the region of a query's client subnet, which may be absent,
// and the scope of the answer (RFC 7871 §7.2.1).
//
// A private subnet stands for the resolver itself (§11.3). Its scope still
// ends with the private range: at 0, the resolver would give its own region's
// edges to all of its clients.
func (r *regions) ofClient(subnet, source netip.Addr) (region regionID, scope int) {
	region = nowhere
	if subnet.IsValid() {
		region, scope = r.locate(subnet)
	}
	if region == nowhere {
		region, _ = r.locate(source)
	}
	if region == nowhere {
		region = r.home
	}
	return region, scope
}
