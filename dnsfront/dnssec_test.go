package dnsfront

import (
	"bytes"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
	"pgregory.net/rapid"

	"github.com/ringcdn/ringcdn/internal/testkit"
)

func newKey() *Key { return testkit.Value(ParseKey(testkit.Value(GenerateKey()))) }

func signedConfig(records ...string) Config {
	config := testConfig(records...)
	config.Keys, config.Hosts = []*Key{newKey()}, append(config.Hosts, "*.wild.cdn.test")
	config.HTTPS = HTTPS{Sites: []string{"shop"}, Protocols: []string{"h2"}, Port: 443}
	return config
}

func signedQuestion(name string, rrtype uint16) *dns.Msg {
	return question(name, rrtype).SetEdns0(maxUDP, true)
}

// askAt answers a query from source at a chosen time.
func (r *responder) askAt(now time.Time, query *dns.Msg, source string) *dns.Msg {
	r.setTime(now)
	reply := new(dns.Msg)
	if err := reply.Unpack(r.respondInBatch(nil, testkit.Value(query.Pack()), netip.MustParseAddr(source))); err != nil {
		panic(err)
	}
	return reply
}

// validated fails unless another implementation finds key's signature on each
// RRset of reply. It returns the response code and the other records, on one line.
func validated(t testing.TB, reply *dns.Msg, key *Key, now time.Time) string {
	t.Helper()
	words := []string{dns.RcodeToString[reply.Rcode]}
	sets, signatures := map[uint16][]dns.RR{}, map[uint16]*dns.RRSIG{}
	for _, rr := range slices.Concat(reply.Answer, reply.Ns) {
		switch rr := rr.(type) {
		case *dns.RRSIG:
			if rr.KeyTag == key.tag {
				signatures[rr.TypeCovered] = rr
			}
			continue
		case *dns.SOA, *dns.DNSKEY:
			words = append(words, dns.Type(rr.Header().Rrtype).String())
		default:
			words = append(words, strings.Fields(rr.String())[4:]...)
		}
		sets[rr.Header().Rrtype] = append(sets[rr.Header().Rrtype], rr)
	}
	for rrtype, set := range sets {
		s := signatures[rrtype]
		if s == nil || s.Verify(key.DNSKEY("cdn.test"), set) != nil || s.Hdr.Ttl != set[0].Header().Ttl ||
			!s.ValidityPeriod(now.Add(-23*time.Hour)) || !s.ValidityPeriod(now.Add(47*time.Hour)) {
			t.Fatalf("%s is not well signed by key %d in\n%v", dns.Type(rrtype), key.tag, reply)
		}
	}
	return strings.Join(words, " ")
}

func TestEveryKindOfAnswerIsSigned(t *testing.T) {
	config := signedConfig(`a.b TXT "zz"`, `a.b TXT "a longer one"`, `Alias CNAME Status.\069xample.NET.`, `@ MX 1 MAIL`, `@ CAA 0 issue "ca"`,
		`_acme-challenge.far CNAME elsewhere.test.`, `osi NSAP-PTR Host`)
	f := startEdges(t, config, 1)
	const denied = `NOERROR SOA \000.`
	for _, c := range []struct {
		name   string
		rrtype uint16
		want   string
	}{
		{"0007--ShOp.CDN.test", dns.TypeA, "NOERROR 10.0.0.1"},
		{"0007--shop.cdn.test", dns.TypeAAAA, denied + "0007--shop.cdn.test. A RRSIG NSEC HTTPS"},
		{"0007--shop.cdn.test", dns.TypeHTTPS, `NOERROR 1 . alpn="h2"`},
		{"shop.cdn.test", dns.TypeANY, "NOERROR 10.0.0.1"},
		{"SHOP.cdn.test", dns.TypeMX, denied + "shop.cdn.test. A AAAA RRSIG NSEC HTTPS"},
		{"shop.cdn.test", dns.TypeNSEC, `NOERROR \000.shop.cdn.test. A AAAA RRSIG NSEC HTTPS`},
		{"x.wild.cdn.test", dns.TypeA, "NOERROR 10.0.0.1"},
		{"*.wild.cdn.test", dns.TypeA, "NOERROR 10.0.0.1"},
		{"*x.wild.cdn.test", dns.TypeA, "NOERROR 10.0.0.1"},
		{"x.wild.cdn.test", dns.TypeHTTPS, denied + "x.wild.cdn.test. A AAAA RRSIG NSEC"},
		{"a.b.cdn.test", dns.TypeTXT, `NOERROR "zz" "a longer one"`},
		{"b.cdn.test", dns.TypeTXT, denied + "b.cdn.test. RRSIG NSEC"},
		{"NoThing.cdn.test", dns.TypeA, denied + "nothing.cdn.test. RRSIG NSEC NXNAME"},
		{"nothing.cdn.test", dns.TypeNSEC, `NOERROR \000.nothing.cdn.test. RRSIG NSEC NXNAME`},
		{"alias.cdn.test", dns.TypeA, "NOERROR status.example.net."},
		{"alias.cdn.test", dns.TypeNSEC, `NOERROR \000.alias.cdn.test. CNAME RRSIG NSEC`},
		{"_acme-challenge.cdn.test", dns.TypeA, denied + "_acme-challenge.cdn.test. TXT RRSIG NSEC"},
		{"_acme-challenge.cdn.test", dns.TypeTXT, denied + "_acme-challenge.cdn.test. RRSIG NSEC"},
		{"_acme-challenge.far.cdn.test", dns.TypeNSEC, `NOERROR \000._acme-challenge.far.cdn.test. CNAME RRSIG NSEC`},
		{"osi.cdn.test", dns.TypeNSAPPTR, "NOERROR host.cdn.test."},
		{"cdn.test", dns.TypeMX, "NOERROR 1 mail.cdn.test."},
		{"cdn.test", dns.TypeNS, "NOERROR ns.other.test. ns1.cdn.test."},
		{"cdn.test", dns.TypeSOA, "NOERROR SOA"},
		{"cdn.test", dns.TypeDNSKEY, "NOERROR DNSKEY"},
		{"cdn.test", dns.TypeDS, denied + "cdn.test. NS SOA MX RRSIG NSEC DNSKEY CAA"},
		{"cdn.test", dns.TypeNXNAME, "FORMERR"},
		{"example.com", dns.TypeA, "REFUSED"},
	} {
		reply := f.ask(signedQuestion(c.name, c.rrtype))
		if got := validated(t, reply, config.Keys[0], time.Now()); got != c.want || len(reply.Extra) != 1 {
			t.Errorf("%s %s: %s and %d more, want %s", c.name, dns.Type(c.rrtype), got, len(reply.Extra), c.want)
		}
	}

	reply := f.ask(signedQuestion("shop.cdn.test", dns.TypeRRSIG))
	reply.Answer = append(reply.Answer, f.ask(signedQuestion("shop.cdn.test", dns.TypeNSEC)).Answer[0])
	validated(t, reply, config.Keys[0], time.Now())
	if len(reply.Answer) != 2 {
		t.Errorf("the answer to RRSIG, with the NSEC, is\n%v", reply)
	}
}

func TestOnlyClientsThatCanTakeItGetNXDOMAIN(t *testing.T) {
	config := signedConfig()
	f := startEdges(t, config, 1)
	if got := summary(f.ask(question("nothing.cdn.test", dns.TypeA))); got != "NXDOMAIN aa +SOA" {
		t.Errorf("without DO: %s", got)
	}
	for name, want := range map[string]string{"nothing.cdn.test": "NXDOMAIN", "shop.cdn.test": "NOERROR", "in.cdn.test": "NOERROR"} {
		query := signedQuestion(name, dns.TypeTXT)
		query.IsEdns0().SetCo()
		reply := f.ask(query)
		if got := validated(t, reply, config.Keys[0], time.Now()); !strings.HasPrefix(got, want+" SOA") || !reply.IsEdns0().Co() {
			t.Errorf("%s with CO: %s, and %v", name, got, reply.IsEdns0())
		}
	}
}

func TestSignaturesFollowEdgesChallengesAndKeys(t *testing.T) {
	config := signedConfig()
	old, fresh := config.Keys[0], newKeyUnlike(config.Keys[0])
	var challenge atomic.Value
	f := startFront(t, config, Options{Challenges: func(string) []string { return challenge.Load().([]string) }})
	check := func(name string, rrtype uint16, key *Key) string {
		t.Helper()
		return validated(t, f.ask(signedQuestion(name, rrtype)), key, time.Now())
	}
	if got := check("shop.cdn.test", dns.TypeA, old); got != "SERVFAIL" {
		t.Errorf("with no edge: %s", got)
	}
	f.add(testEdge{Name: "e1", Weight: 1, Public: addrs("10.0.0.9", "10.0.0.1")})
	f.add(testEdge{Name: "e2", Weight: 1, Public: addrs("10.0.0.2")})
	for range 20 {
		check("shop.cdn.test", dns.TypeA, old)
	}
	if made := f.Stats().Signatures["made"]; made != 1 {
		t.Errorf("the same addresses in two orders took %d signatures", made)
	}
	f.setStatus(http.StatusInternalServerError, "e1")
	if got := check("shop.cdn.test", dns.TypeA, old); got != "NOERROR 10.0.0.2" {
		t.Errorf("without e1: %s", got)
	}
	for _, values := range [][]string{{"b"}, {"b", "a"}} {
		challenge.Store(values)
		if got, want := check("_acme-challenge.cdn.test", dns.TypeTXT, old), `NOERROR "`+strings.Join(values, `" "`)+`"`; got != want {
			t.Errorf("challenge: %s, want %s", got, want)
		}
	}
	for _, config.Keys = range [][]*Key{{old, fresh}, {fresh, old}, {fresh}, {fresh, old, newKeyUnlike(fresh, old)}} {
		f.SetZone(testkit.Value(NewZone(config)))
		check("shop.cdn.test", dns.TypeA, config.Keys[0])
		for _, key := range config.Keys {
			if got := check("cdn.test", dns.TypeDNSKEY, key); strings.Count(got, "DNSKEY") != len(config.Keys) {
				t.Errorf("%d keys are published as %s", len(config.Keys), got)
			}
		}
	}
}

// newKeyUnlike returns a key whose tag none of the others has.
func newKeyUnlike(others ...*Key) *Key {
	for {
		if key := newKey(); !slices.ContainsFunc(others, func(other *Key) bool { return other.tag == key.tag }) {
			return key
		}
	}
}

// canonicalOrder compares lower-case wire names (RFC 4034 §6.1).
func canonicalOrder(a, b string) int {
	labels := func(name string) (list []string) {
		for ; len(name) > 1; name = parentOf(name) {
			list = slices.Insert(list, 0, name[1:1+name[0]])
		}
		return list
	}
	return slices.Compare(labels(a), labels(b))
}

func TestADenialOfTheLongestNamesCoversNoOther(t *testing.T) {
	const apex = "\x03cdn\x04test\x00"
	label := func(text string) string { return string(rune(len(text))) + text }
	long, last := label(strings.Repeat("x", 63)), label(strings.Repeat("\xff", 63))
	parent := long + long + long + apex // 202 bytes
	for name, want := range map[string]string{
		label(strings.Repeat("a", 50)) + parent:                       "\x01\x00" + label(strings.Repeat("a", 50)) + parent,
		label(strings.Repeat("a", 51)) + parent:                       label(strings.Repeat("a", 51)+"\x00") + parent,
		label(strings.Repeat("a", 52)) + parent:                       label(strings.Repeat("a", 51)+"b") + parent,
		label("@"+strings.Repeat("\xff", 51)) + parent:                label("[") + parent,
		label(strings.Repeat("\xff", 52)) + parent:                    label(strings.Repeat("x", 62)+"y") + long + long + apex,
		label(strings.Repeat("\xff", 52)) + last + last + last + apex: apex,
	} {
		if got := string(appendSuccessor(nil, name, apex)); got != want {
			t.Errorf("after %q comes %q, want %q", name, got, want)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		name, size := apex, rapid.IntRange(250, maxName).Draw(t, "size")
		for size-len(name) > 1 {
			n := rapid.IntRange(1, min(maxLabel, size-len(name)-1)).Draw(t, "label")
			name = label(string(rapid.SliceOfN(rapid.SampledFrom([]byte("\x00@z\xff\xff")), n, n).Draw(t, "bytes"))) + name
		}
		next := string(appendSuccessor(nil, name, apex))
		if end, _ := skipName([]byte(next), 0); end != len(next) || next != apex && canonicalOrder(name, next) >= 0 || bytes.ContainsRune([]byte(next), 'A') {
			t.Fatalf("after %q comes %q", name, next)
		}
	})
}

// FuzzSignedRespond checks that whatever is asked, the reply is well signed, and
// that past the reply limit it is no longer than the query.
func FuzzSignedRespond(f *testing.F) {
	for _, c := range oddQueries {
		f.Add(fromHex(c.hex))
	}
	for _, name := range []string{hashedName(9), "*.Wild.cdn.test", strings.Repeat("x.", 122) + "cdn.test", "cdn.test"} {
		for _, cookie := range []string{clientCookie, clientCookie + clientCookie, strings.Repeat(clientCookie, 3)} {
			f.Add(testkit.Value(withNSID(withCookie(signedQuestion(name, dns.TypeA), cookie)).Pack()))
		}
	}
	config := signedConfig(`alias CNAME Shop`)
	config.ReplyLimit = 1
	front := startFront(f, config, Options{Name: strings.Repeat("n", 128)})
	front.add(testEdge{Name: "e1", Weight: 1, Public: addrs("10.0.0.1")})
	r, victim := responder{front: front.Front}, netip.MustParseAddr("192.0.2.9")
	f.Fuzz(func(t *testing.T, wire []byte) {
		var reply dns.Msg
		if packed := r.respond(nil, wire, netip.IPv6Loopback()); packed != nil {
			if err := reply.Unpack(packed); err != nil || len(packed) > max(dns.MinMsgSize, min(r.query.udpSize, maxUDP)) {
				t.Fatalf("reply %x: %v", packed, err)
			}
		}
		if opt := reply.IsEdns0(); opt != nil && opt.Do() {
			validated(t, &reply, config.Keys[0], time.Now())
		}
		r.respondInBatch(nil, wire, victim)
		r.respondInBatch(nil, wire, victim)
		if packed := r.respondInBatch(nil, wire, victim); len(packed) > len(wire) {
			t.Fatalf("past the limit, %x got %x", wire, packed)
		}
	})
}
