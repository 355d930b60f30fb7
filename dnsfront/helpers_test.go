package dnsfront

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/miekg/dns"
	"go.uber.org/goleak"

	"github.com/ringcdn/ringcdn/internal/testkit"
	"github.com/ringcdn/ringcdn/ring"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func addrs(texts ...string) (list []netip.Addr) {
	for _, text := range texts {
		list = append(list, netip.MustParseAddr(text))
	}
	return list
}

func testConfig(records ...string) Config {
	return Config{
		Zone:        "cdn.test",
		Nameservers: map[string][]netip.Addr{"ns1.cdn.test": addrs("192.0.2.1", "2001:db8::1"), "ns.other.test": nil},
		TTL:         10 * time.Second,
		Sites:       []string{"shop"},
		Hosts:       []string{"www.in.cdn.test", "www.example.com", "*"},
		Records:     records,
	}
}

// testEdge is an Edge with the weight that its ring is built from.
type testEdge struct {
	Name, Region string
	Weight       float64
	Public       []netip.Addr
	Probe        netip.AddrPort
}

// fixture is a front end with stand-ins for its edges' HTTP ports.
type fixture struct {
	*Front
	t      testing.TB
	edges  []testEdge
	status map[string]*atomic.Int32 // what each edge answers to probes; 0 is silence
}

func startFront(t testing.TB, config Config, options Options) *fixture {
	options.ProbeHost = "probe.test"
	f := &fixture{Front: New(testkit.Value(NewZone(config)), options), t: t, status: map[string]*atomic.Int32{}}
	t.Cleanup(f.Close)
	return f
}

// startEdges gives a front end edges e1 to eN, at 10.0.0.1 and on.
func startEdges(t testing.TB, config Config, n int) *fixture {
	f := startFront(t, config, Options{})
	for i := 1; i <= n; i++ {
		f.add(testEdge{Name: fmt.Sprint("e", i), Weight: 1, Public: addrs(fmt.Sprint("10.0.0.", i))})
	}
	return f
}

func (f *fixture) add(edge testEdge) {
	status := new(atomic.Int32)
	status.Store(http.StatusNoContent)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch code := int(status.Load()); {
		case r.Host != "probe.test" || r.Method != http.MethodHead:
			w.WriteHeader(http.StatusMisdirectedRequest)
		case code == 0:
			<-r.Context().Done()
		default:
			w.WriteHeader(code)
		}
	}))
	f.t.Cleanup(server.Close)
	edge.Probe = netip.MustParseAddrPort(server.Listener.Addr().String())
	f.edges, f.status[edge.Name] = append(f.edges, edge), status
	f.setEdges(f.edges)
	f.awaitHealth(edge.Name, true)
}

// setEdges builds the edges' rings, as a member does, and gives the front end both.
func (f *fixture) setEdges(list []testEdge) {
	var edges []Edge
	byRegion := map[string][]ring.Edge{}
	for _, e := range list {
		edges = append(edges, Edge{Name: e.Name, Region: e.Region, Public: e.Public, Probe: e.Probe})
		byRegion[e.Region] = append(byRegion[e.Region], ring.Edge{Name: e.Name, Weight: e.Weight})
	}
	rings := map[string]*ring.Ring{}
	for region, members := range byRegion {
		rings[region] = testkit.Value(ring.New(members, ring.DefaultPoints))
	}
	f.SetEdges(edges, rings)
}

// setStatus makes edges answer probes with a status, and waits for the front end to see it.
func (f *fixture) setStatus(status int32, names ...string) {
	for _, name := range names {
		f.status[name].Store(status)
	}
	for _, name := range names {
		f.awaitHealth(name, status == http.StatusNoContent)
	}
}

func (f *fixture) awaitHealth(name string, healthy bool) {
	testkit.Await(f.t, name+"'s health to change", func() bool { return f.Stats().Healthy[name] == healthy })
}

// preference returns the first address of each edge on a slot's list.
func (f *fixture) preference(slot ring.Slot) (list []string) {
	var edges []ring.Edge
	public := map[string]string{}
	for _, e := range f.edges {
		edges, public[e.Name] = append(edges, ring.Edge{Name: e.Name, Weight: e.Weight}), e.Public[0].String()
	}
	for name := range testkit.Value(ring.New(edges, ring.DefaultPoints)).Preference(slot) {
		list = append(list, public[name])
	}
	return list
}

func question(name string, rrtype uint16) *dns.Msg {
	return new(dns.Msg).SetQuestion(dns.Fqdn(name), rrtype)
}

func hashedName(slot ring.Slot) string { return ring.HashedLabel(slot, "shop") + ".cdn.test" }

// exchange answers wire as if it had come over UDP. The reply is nil if there is none.
func (f *fixture) exchange(wire []byte, source string) *dns.Msg {
	f.t.Helper()
	r := responder{front: f.Front}
	packed := r.respond(nil, wire, netip.MustParseAddr(source))
	if packed == nil {
		return nil
	}
	reply := new(dns.Msg)
	if err := reply.Unpack(packed); err != nil {
		f.t.Fatalf("reply %x to %x: %v", packed, wire, err)
	}
	return reply
}

func (f *fixture) ask(query *dns.Msg) *dns.Msg {
	f.t.Helper()
	return f.exchange(testkit.Value(query.Pack()), "127.0.0.1")
}

// lookup returns the data of the answers, joined by spaces.
func (f *fixture) lookup(name string, rrtype uint16) string {
	f.t.Helper()
	return answerData(f.ask(question(name, rrtype)))
}

func answerData(reply *dns.Msg) string {
	var data []string
	for _, rr := range reply.Answer {
		data = append(data, strings.TrimPrefix(rr.String(), rr.Header().String()))
	}
	return strings.Join(data, " ")
}

// summary writes a reply on one line: code, flags, answers, then the types in the other sections.
func summary(reply *dns.Msg) string {
	words := []string{dns.RcodeToString[reply.Rcode]}
	if reply.Rcode == dns.RcodeBadVers {
		words[0] = "BADVERS"
	}
	if reply.Authoritative {
		words = append(words, "aa")
	}
	if reply.Truncated {
		words = append(words, "tc")
	}
	words = append(words, strings.Fields(answerData(reply))...)
	for _, rr := range append(reply.Ns, reply.Extra...) {
		words = append(words, "+"+dns.Type(rr.Header().Rrtype).String())
	}
	return strings.Join(words, " ")
}
