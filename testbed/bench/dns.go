package main

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/miekg/dns"

	"github.com/ringcdn/ringcdn/dnsfront/geotest"
	"github.com/ringcdn/ringcdn/ring"
	"github.com/ringcdn/ringcdn/testbed"
)

const dnsNames = 20_000

func dnsRows() []row {
	return []row{
		{"dns", "DNS over UDP, for 20,000 hashed names", inArena(dnsRow)},
		{"dns-geo", "the same, each with a client subnet whose country picks one of two regions", inArena(geoRow)},
	}
}

// query is a DNS query, and the edge that must be its answer, if that is known.
type query struct {
	*dns.Msg
	edge int // from 1; 0 for any
}

func hashedQuery(i int) *dns.Msg {
	// An odd step gives each query a slot of its own.
	return new(dns.Msg).SetQuestion(dns.Fqdn(testbed.HashedHost(ring.Slot(i*40503))), dns.TypeA)
}

func dnsRow(a *arena) error {
	queries := make([]query, dnsNames)
	for i := range queries {
		queries[i].Msg = hashedQuery(i)
	}
	return a.raceDNS(queries, testbed.Options{Edges: 3}, "A 127.0.0.11", "")
}

// geoRow has two regions of one edge each; the second serves Germany and Japan.
func geoRow(a *arena) error {
	countries := []struct {
		code, continent string
		edge            int
	}{{"US", "NA", 1}, {"DE", "EU", 2}, {"FR", "EU", 1}, {"JP", "AS", 2}, {"BR", "SA", 1}}
	random := rand.New(rand.NewPCG(1, 1))
	var places []geotest.Place
	var queries []query
	for i, block := range random.Perm(1 << 16)[:dnsNames] {
		// These addresses only ever appear inside queries.
		first := netip.AddrFrom4([4]byte{64 + byte(block>>12), byte(block >> 4), byte(block << 4), 0})
		country := countries[random.IntN(len(countries))]
		places = append(places, geotest.Place{Network: netip.PrefixFrom(first, 20), Country: country.code, Continent: country.continent})

		msg := hashedQuery(i).SetEdns0(1232, false)
		msg.IsEdns0().Option = []dns.EDNS0{&dns.EDNS0_SUBNET{Code: dns.EDNS0SUBNET, Family: 1, SourceNetmask: 24, Address: first.AsSlice()}}
		queries = append(queries, query{msg, country.edge})
	}
	database, err := geotest.Database(places...)
	if err != nil {
		return err
	}
	path := filepath.Join(a.dir, "countries.mmdb")
	if err := os.WriteFile(path, database, 0o644); err != nil {
		return err
	}
	options := testbed.Options{Edges: 2, Regions: 2, Config: fmt.Sprintf("{geoip: %q, regions: {r2: {countries: [DE, JP]}}}", path)}
	return a.raceDNS(queries, options, "DYNA geoip!edges", fmt.Sprintf(`plugins => { geoip => {
    maps => { world => {
        geoip2_db => %q
        datacenters => [r1, r2]
        map => { EU => { DE => [r2, r1] }, AS => { JP => [r2, r1] } }
    } }
    resources => { edges => { map => world, service_types => up, dcmap => { r1 => 127.0.0.11, r2 => 127.0.0.12 } } }
} }`, path))
}

// raceDNS races a front end against gdnsd with this wildcard record and these plug-ins.
func (a *arena) raceDNS(queries []query, options testbed.Options, answer, plugins string) error {
	options.FrontEnds, options.Origin = 1, a.origin.url()
	options.Customize = func(spec *testbed.Spec) {
		if spec.DNS {
			spec.Command = pinned(a.cores.server, a.binary)
		}
	}
	bed, err := a.startCDN(options)
	if err != nil {
		return err
	}
	peer, err := a.startGdnsd(answer, plugins)
	if err != nil {
		return err
	}
	file := filepath.Join(a.dir, "queries")
	if err := writeQueries(file, queries); err != nil {
		return err
	}
	frontEnd := bed.FrontEnds()[0]
	var entrants []entrant
	for _, s := range []server{{name: "ringcdn", pids: []int{frontEnd.PID()}, dns: frontEnd.DNSAddr()}, peer} {
		if err := checkAnswers(s.dns, queries[:500]); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		entrants = append(entrants, entrant{s.name, s.pids, func(d time.Duration) (int64, error) { return a.dnsperf(s.dns, file, d) }})
	}
	scores, err := a.race(entrants...)
	if err == nil {
		a.compare(scores, 0.9)
	}
	return err
}

func (a *arena) startGdnsd(answer, plugins string) (server, error) {
	s, err := a.newServer("gdnsd")
	if err != nil {
		return s, err
	}
	for path, template := range map[string]string{"config": "gdnsd.conf", "zones/" + testbed.Zone: "gdnsd.zone"} {
		if err := writePeerConfig(filepath.Join(a.dir, path), template,
			"@DIR@", a.dir, "@HOST@", s.dns.Addr().String(), "@DNS@", fmt.Sprint(s.dns.Port()), "@ANSWER@", answer, "@PLUGINS@", plugins); err != nil {
			return s, err
		}
	}
	return a.launch(s, s.dns, "gdnsd", "-c", a.dir, "start")
}

// writeQueries writes queries as they would go over TCP, which dnsperf can read.
func writeQueries(file string, queries []query) error {
	var stream []byte
	for _, q := range queries {
		packed, err := q.Pack()
		if err != nil {
			return err
		}
		stream = append(binary.BigEndian.AppendUint16(stream, uint16(len(packed))), packed...)
	}
	return os.WriteFile(file, stream, 0o600)
}

func checkAnswers(addr netip.AddrPort, queries []query) error {
	for _, q := range queries {
		reply, err := dns.Exchange(q.Msg, addr.String())
		if err != nil {
			return err
		}
		if len(reply.Answer) == 1 {
			// Edge n is host 10+n of its network.
			if a, ok := reply.Answer[0].(*dns.A); ok && (q.edge == 0 || int(a.A.To4()[3]) == 10+q.edge) {
				continue
			}
		}
		return fmt.Errorf("wrong answer: %v", reply)
	}
	return nil
}

func (b *bench) dnsperf(addr netip.AddrPort, file string, d time.Duration) (int64, error) {
	out, err := b.output("dnsperf", "-s", addr.Addr().String(), "-p", fmt.Sprint(addr.Port()), "-B", "-d", file,
		"-l", fmt.Sprint(d.Seconds()), "-c", "4", "-q", "128", "-t", "1")
	if err != nil {
		return 0, err
	}
	var sent, answered int64
	if err := scan(out, "Queries sent:", "%d", &sent); err != nil {
		return 0, err
	}
	if err := scan(out, "Response codes:", "NOERROR %d", &answered); err != nil {
		return 0, err
	}
	if answered < sent-sent/1000 {
		return 0, fmt.Errorf("%d of %d queries got NOERROR", answered, sent)
	}
	return answered, nil
}
