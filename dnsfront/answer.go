package dnsfront

import (
	"bytes"
	"math/rand/v2"
	"net/netip"
	"strings"

	"github.com/miekg/dns"

	"github.com/ringcdn/ringcdn/ring"
)

const (
	// plainAnswers is how many edges a plain name gets: enough for a client
	// to get past a dead one.
	plainAnswers = 3

	challengeLabel = "\x0f_acme-challenge"
	challengeTTL   = 1 // a CA that retries must not see the last attempt's values
)

// responder holds the answering rules, and the scratch space of one
// goroutine that applies them.
type responder struct {
	front   *Front
	overTCP bool

	view   *view
	source netip.Addr
	query  query
	reply  reply
	name   [maxName]byte
	chosen []*rrset
}

// respond writes the reply to msg in buffer, which grows if it must. It
// returns nil if there is to be none.
func (r *responder) respond(buffer, msg []byte, source netip.Addr) []byte {
	counts := &r.front.counts
	// To answer a response could set two servers talking for ever.
	if len(msg) < headerSize || uint16At(msg, 2)&flagQR != 0 {
		counts.dropped.Add(1)
		return nil
	}
	r.view, r.source = r.front.view.Load(), source.Unmap()
	wellFormed := r.query.parse(msg, &r.name)
	r.reply.begin(buffer, &r.query, r.overTCP)
	rcode := r.answer(wellFormed)
	wire := r.reply.finish(&r.query, rcode)

	counts.replies[rcode].Add(1)
	if r.reply.flags&flagTC != 0 {
		counts.truncated.Add(1)
	}
	return wire
}

// answer decides whether the query is ours to answer, and returns the response code.
func (r *responder) answer(wellFormed bool) int {
	q := &r.query
	switch {
	case q.version != 0: // RFC 6891 §6.1.3
		return dns.RcodeBadVers
	case q.flags&flagOpcode != 0: // RFC 8906 §3.1.4
		return dns.RcodeNotImplemented
	case !wellFormed, q.question == nil:
		return dns.RcodeFormatError
	case q.class != dns.ClassINET, q.rrtype == dns.TypeAXFR, q.rrtype == dns.TypeIXFR:
		return dns.RcodeRefused
	}
	name, inZone := r.view.zone.relative(q.name)
	if !inZone {
		return dns.RcodeRefused
	}
	rcode := r.lookup(name)
	if rcode == dns.RcodeServerFailure {
		return rcode
	}
	r.reply.flags |= flagAA
	if r.reply.answers == 0 {
		r.reply.addSOA(len(name), r.view.zone.soa) // RFC 2308 §3
	}
	return rcode
}

// lookup adds the answers for a name, given without the zone's.
func (r *responder) lookup(name string) int {
	zone, rrtype := r.view.zone, r.query.rrtype
	wantsAddress := rrtype == dns.TypeA || rrtype == dns.TypeAAAA || rrtype == dns.TypeANY
	slot, hashed := zone.slotOf(name)
	if hashed && wantsAddress {
		return r.addEdges(slot, true)
	}
	node := zone.nodes[name]
	if node != nil && node.plain && wantsAddress {
		// A random slot's preference list is a draw of edges by weight.
		return r.addEdges(ring.Slot(rand.Uint32()), false)
	}
	if alias := node.find(dns.TypeCNAME); alias != nil {
		r.reply.addAnswers(alias) // the resolver follows it
		return dns.RcodeSuccess
	}
	// One RRset is a whole answer to ANY (RFC 8482 §4.1).
	set := node.find(rrtype)
	challenges := r.challenges(name)
	if challenges != nil && (rrtype == dns.TypeTXT || rrtype == dns.TypeANY) {
		set = challenges
	}
	if set == nil && node == nil && !hashed && challenges == nil {
		return dns.RcodeNameError
	}
	if set != nil {
		r.reply.addAnswers(set)
		if set.rrtype == dns.TypeNS {
			r.reply.addGlue(&zone.glue)
		}
	}
	return dns.RcodeSuccess
}

// addEdges adds the first healthy edges on a slot's preference list in the
// client's region.
func (r *responder) addEdges(slot ring.Slot, hashed bool) int {
	pool := r.pickPool()
	if pool == nil {
		return dns.RcodeServerFailure // so that resolvers try another front end
	}
	edges := pool.v4
	if r.query.rrtype == dns.TypeAAAA || r.query.rrtype == dns.TypeANY && edges.usable == 0 {
		edges = pool.v6
	}
	count, among, first := plainAnswers, plainAnswers, 0
	if hashed {
		count, among = r.view.zone.answers, r.view.zone.answers
		if hot := pool.hot[slot]; hot != nil {
			among, first = max(among, hot.width), hot.nextTurn(r.query.rrtype)
		}
	}
	r.chosen = edges.appendFirst(r.chosen[:0], among, pool.ring, slot)
	start := len(r.reply.wire)
	for i := range min(count, len(r.chosen)) {
		set := r.chosen[(first+i)%len(r.chosen)]
		// Edges behind one NAT share an address, and no record may repeat.
		if i == 0 || !bytes.Contains(r.reply.wire[start:], []byte(set.wire)) {
			r.reply.addAnswers(set)
		}
	}
	return dns.RcodeSuccess
}

// pickPool returns the edges that serve the client's subnet, or else the
// query's source, and notes which subnets that holds for (RFC 7871 §7.2.1).
func (r *responder) pickPool() *pool {
	region, scope := r.view.zone.regions.ofClient(r.query.subnetAddr, r.source)
	r.reply.scope = uint8(scope)
	return r.view.pools[region]
}

// challenges returns the ACME TXT records of a name, or nil. While there are
// any, they stand in for configured ones.
func (r *responder) challenges(name string) *rrset {
	values := r.front.options.Challenges
	if values == nil || !strings.HasPrefix(name, challengeLabel) {
		return nil
	}
	owner, _, err := dns.UnpackDomainName([]byte(r.query.name), 0)
	if err != nil {
		return nil
	}
	var set rrset
	for _, value := range values(strings.TrimSuffix(owner, ".")) {
		// A value too long for TXT is not one that a CA asked for.
		_ = set.addAnswer(&dns.TXT{Hdr: header(owner, dns.TypeTXT, challengeTTL), Txt: []string{value}})
	}
	if set.count == 0 {
		return nil
	}
	return &set
}
