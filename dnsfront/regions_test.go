package dnsfront

import (
	"math/rand/v2"
	"net/http"
	"net/netip"
	"testing"

	"github.com/miekg/dns"

	"github.com/ringcdn/ringcdn/dnsfront/geotest"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

func prefixes(texts ...string) (list []netip.Prefix) {
	for _, text := range texts {
		list = append(list, netip.MustParsePrefix(text))
	}
	return list
}

func database(data []byte) *Database { return &Database{Name: "geo.mmdb", Data: data} }

func regionConfig() Config {
	config := testConfig()
	config.Regions = []Region{
		{Name: "ap", Countries: []string{"jp", "GB"}, Networks: prefixes("2.1.2.128/25"), Fallback: []string{"eu"}},
		{Name: "eu", Continents: []string{"EU"}, Networks: prefixes("198.51.100.0/24", "2001:db8::/32", "10.8.0.0/16")},
		{Name: "us", Default: true, Networks: prefixes("198.51.100.64/26", "10.9.0.0/16")},
	}
	place := func(network, country, continent string) geotest.Place {
		return geotest.Place{Network: netip.MustParsePrefix(network), Country: country, Continent: continent}
	}
	config.GeoIP = database(testkit.Value(geotest.Database(
		place("2.0.0.0/16", "DE", "EU"), place("2.1.0.0/16", "FR", "EU"), place("3.0.0.0/8", "GB", "EU"),
		place("4.0.0.0/8", "BR", "SA"), place("2400::/12", "JP", "AS"),
	)))
	return config
}

const apEdge, euEdge, usEdge = "10.0.1.1", "10.0.2.1", "10.0.3.1"

// startRegions gives each region one edge, named after it.
func startRegions(t testing.TB) *fixture {
	f := startFront(t, regionConfig(), Options{})
	f.add(testEdge{Name: "ap", Region: "ap", Weight: 1, Public: addrs(apEdge)})
	f.add(testEdge{Name: "eu", Region: "eu", Weight: 1, Public: addrs(euEdge)})
	f.add(testEdge{Name: "us", Region: "us", Weight: 1, Public: addrs(usEdge)})
	return f
}

func withSubnet(query *dns.Msg, subnet string) *dns.Msg {
	prefix := netip.MustParsePrefix(subnet)
	option := &dns.EDNS0_SUBNET{Code: dns.EDNS0SUBNET, Family: 2, SourceNetmask: uint8(prefix.Bits()), Address: prefix.Addr().AsSlice()}
	if prefix.Addr().Is4() {
		option.Family = 1
	}
	query.SetEdns0(maxUDP, false).IsEdns0().Option = []dns.EDNS0{option}
	return query
}

func TestClientsGetTheirRegionAndATrueScope(t *testing.T) {
	f := startRegions(t)
	for _, c := range []struct {
		name, subnet, want string
		scope              uint8
	}{
		{hashedName(1), "198.51.100.200/32", euEdge, 25},
		{hashedName(1), "198.51.100.0/24", euEdge, 26}, // longer than was given: part of the /24 is elsewhere
		{hashedName(1), "198.51.100.64/26", usEdge, 26},
		{hashedName(1), "2.0.5.0/24", euEdge, 16},
		{hashedName(1), "2.1.2.128/25", apEdge, 25},   // a network before a continent
		{hashedName(1), "3.3.3.0/24", apEdge, 8},      // a country before a continent
		{hashedName(1), "4.4.4.0/24", usEdge, 6},      // in the database, but nobody's
		{hashedName(1), "100.1.1.0/24", usEdge, 10},   // 100.64.0.0/10 is private
		{hashedName(1), "192.168.1.0/24", apEdge, 16}, // private, so by the source, but for private clients alone
		{hashedName(1), "100.64.1.0/24", apEdge, 10},
		{hashedName(1), "127.0.0.1/32", apEdge, 8},
		{hashedName(1), "fd00:1::/56", apEdge, 7},
		{hashedName(1), "10.8.1.0/24", euEdge, 16}, // private, but listed
		{hashedName(1), "10.9.1.0/24", usEdge, 16},
		{hashedName(1), "10.10.1.0/24", apEdge, 15},
		{hashedName(1), "0.0.0.0/0", apEdge, 0}, // withheld, so by the source
		{"shop.cdn.test", "2001:db8:1::/56", euEdge, 32},
		{"shop.cdn.test", "2400:1::/48", apEdge, 12},
		{"ns1.cdn.test", "2.0.5.0/24", "192.0.2.1", 0},
		{"nothing.cdn.test", "2.0.5.0/24", "", 0},
	} {
		reply := f.exchange(testkit.Value(withSubnet(question(c.name, dns.TypeA), c.subnet).Pack()), "3.0.0.1")
		echo := reply.IsEdns0().Option[0].(*dns.EDNS0_SUBNET)
		if got := answerData(reply); got != c.want || echo.SourceScope != c.scope {
			t.Errorf("%s from %s: %s with scope %d, want %s with %d", c.name, c.subnet, got, echo.SourceScope, c.want, c.scope)
		}
		if sent := netip.MustParsePrefix(c.subnet); int(echo.SourceNetmask) != sent.Bits() || !echo.Address.Equal(sent.Addr().AsSlice()) {
			t.Errorf("%s is echoed as %v", c.subnet, echo)
		}
	}
	if got := answerData(f.exchange(testkit.Value(withSubnet(question(hashedName(1), dns.TypeA), "192.168.1.0/24").Pack()), "172.16.0.1")); got != usEdge {
		t.Errorf("a private subnet from a private source gets %s, want the default region", got)
	}
	for source, want := range map[string]string{"2.0.0.1": euEdge, "::ffff:3.0.0.1": apEdge, "2001:db8::5": euEdge, "::1": usEdge} {
		if got := answerData(f.exchange(testkit.Value(question(hashedName(1), dns.TypeA).Pack()), source)); got != want {
			t.Errorf("from %s: %s, want %s", source, got, want)
		}
	}
}

func TestRegionWithoutEdgesYieldsToFallbackThenDefaultThenAny(t *testing.T) {
	t.Parallel()
	f := startRegions(t)
	for _, step := range []struct {
		status       int32
		edge         string
		subnet, want string
	}{
		{http.StatusBadGateway, "ap", "3.0.0.0/24", euEdge},
		{http.StatusBadGateway, "eu", "3.0.0.0/24", usEdge},
		{http.StatusNoContent, "ap", "2.0.0.0/24", usEdge},
		{http.StatusBadGateway, "us", "2.0.0.0/24", apEdge},
		{http.StatusNoContent, "eu", "2.0.0.0/24", euEdge},
	} {
		f.setStatus(step.status, step.edge)
		if got := answerData(f.ask(withSubnet(question(hashedName(1), dns.TypeA), step.subnet))); got != step.want {
			t.Errorf("once %s answers %d, %s gets %s, want %s", step.edge, step.status, step.subnet, got, step.want)
		}
	}
}

// Networks are drawn within one byte, at several depths, so that brute force
// can check every address.
func TestScopeIsTheWidestPrefixInOneRegion(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 60 {
		size, at := []int{4, 4, 4, 16, 16, 16}[round%6], []int{0, 1, 3, 7, 8, 15}[round%6]
		address := func(n int) netip.Addr {
			raw := make([]byte, size)
			raw[at] = byte(n)
			addr, _ := netip.AddrFromSlice(raw)
			return addr
		}
		a, want := newAtlas(9), [256]regionID{}
		a.paint(netip.PrefixFrom(address(0), 8*at), 0)
		for range random.IntN(12) {
			network, region := netip.PrefixFrom(address(random.IntN(256)), 8*at+1+random.IntN(8)), regionID(random.IntN(3))
			a.paint(network, region)
			for n := range want {
				if network.Contains(address(n)) {
					want[n] = region
				}
			}
		}
		a.finish()
		for n := range want {
			bits := 0
			for other := range want {
				for want[other] != want[n] && other>>(8-bits) == n>>(8-bits) {
					bits++
				}
			}
			if region, scope := a.locate(address(n)); region != want[n] || scope != 8*at+bits {
				t.Fatalf("round %d: %v is in %d up to /%d, want %d up to /%d", round, address(n), region, scope, want[n], 8*at+bits)
			}
		}
	}
}

func TestBadRegionsAreNamed(t *testing.T) {
	whole := regionConfig().GeoIP.Data
	for want, spoil := range map[string]func(*Config){
		"both the default":       func(c *Config) { c.Regions[0].Default = true },
		"no region is the":       func(c *Config) { c.Regions[2].Default = false },
		`unknown fallback "sa"`:  func(c *Config) { c.Regions[1].Fallback = []string{"sa"} },
		"a name of its own":      func(c *Config) { c.Regions[1].Name = "ap" },
		"both list country JP":   func(c *Config) { c.Regions[1].Countries = []string{"JP"} },
		"both list network":      func(c *Config) { c.Regions[0].Networks = prefixes("198.51.100.7/24") },
		"two-letter code":        func(c *Config) { c.Regions[1].Countries = []string{"DEU"} },
		"write GB":               func(c *Config) { c.Regions[1].Countries = []string{"uk"} },
		"not one of AF":          func(c *Config) { c.Regions[1].Continents = []string{"US"} },
		"geoip must name":        func(c *Config) { c.GeoIP = nil },
		"geoip: geo.mmdb is not": func(c *Config) { c.Regions, c.GeoIP = nil, database(nil) },
		"not a MaxMind-format":   func(c *Config) { c.GeoIP = database(whole[:len(whole)/2]) },
		"geo.mmdb":               func(c *Config) { c.GeoIP = database(whole[len(whole)/8:]) },
		"has no countries or co": func(c *Config) { c.GeoIP = database(testkit.Value(geotest.Database())) },
	} {
		config := regionConfig()
		spoil(&config)
		wantError(t, config, want)
	}
}
