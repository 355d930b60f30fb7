package dnsfront

import (
	"encoding/hex"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/ringcdn/ringcdn/internal/testkit"
)

// Parts of messages, in hex.
const (
	apexSOA   = "0363646e 0474657374 00 0006 0001"
	withOPT   = "0000 0001 0000 0000 0001" + apexSOA
	optRecord = "00 0029 1000 0000 0000"
	soaData   = "ns.other.test. hostmaster.cdn.test. 1 7200 1800 1209600 10"
)

// oddQueries are messages from the flags on, and their replies.
var oddQueries = []struct{ name, hex, want string }{
	{"short header", "0000 0001", "silence"},
	{"a response", "8000 0001 0000 0000 0000" + apexSOA, "silence"},
	{"no question", "0000 0000 0000 0000 0000", "FORMERR"},
	{"no question but an OPT", "0000 0000 0000 0000 0001" + optRecord + "0000", "FORMERR +OPT"},
	{"question missing", "0000 0001 0000 0000 0000", "FORMERR"},
	{"question cut", "0000 0001 0000 0000 0000 0363646e 00 0006", "FORMERR"},
	{"two questions", "0000 0002 0000 0000 0000" + apexSOA + "c00c 0001 0001", "FORMERR"},
	{"name points at itself", "0000 0001 0000 0000 0000 c00c 0001 0001", "FORMERR"},
	{"reserved label type", "0000 0001 0000 0000 0000 41 00 0001 0001", "FORMERR"},
	{"name of 255 bytes", "0000 0001 0000 0000 0000" + strings.Repeat("0161", 127) + "00 0001 0001", "REFUSED"},
	{"name of 256 bytes", "0000 0001 0000 0000 0000 026161" + strings.Repeat("0161", 126) + "00 0001 0001", "FORMERR"},
	{"class CHAOS", "0000 0001 0000 0000 0000 0363646e 0474657374 00 0010 0003", "REFUSED"},
	{"NOTIFY", "2000 0001 0000 0000 0000" + apexSOA, "NOTIMP"},
	{"unknown opcode, header only", "7800 0000 0000 0000 0000", "NOTIMP"},
	{"UPDATE with EDNS", "2800 0001 0000 0000 0001" + apexSOA + optRecord + "0000", "NOTIMP +OPT"},
	{"all flags", "07ff 0001 0000 0000 0000" + apexSOA, "NOERROR aa " + soaData},
	{"record missing", withOPT, "FORMERR"},
	{"record before the OPT", "0000 0001 0000 0000 0002" + apexSOA + "c00c 0001 0001 00000000 0004 01020304" + optRecord + "0000", "NOERROR aa " + soaData + " +OPT"},
	{"two OPTs", "0000 0001 0000 0000 0002" + apexSOA + optRecord + "0000" + optRecord + "0000", "FORMERR +OPT"},
	{"OPT as an answer", "0000 0001 0001 0000 0000" + apexSOA + optRecord + "0000", "FORMERR +OPT"},
	{"OPT with a name", withOPT + "0161" + optRecord + "0000", "FORMERR +OPT"},
	{"OPT cut", withOPT + optRecord + "0009 0064", "FORMERR +OPT"},
	{"option cut", withOPT + optRecord + "0005 0064 0002 00", "FORMERR +OPT"},
	{"unknown option and flags", withOPT + "00 0029 1000 0000 ffff 0005 0064 0001 00", "NOERROR aa " + soaData + " +OPT"},
	{"EDNS version 1", withOPT + "00 0029 1000 0001 8000 0001 ff", "BADVERS +OPT"},
	{"subnet withheld", withOPT + optRecord + "0008 0008 0004 0000 00 00", "NOERROR aa " + soaData + " +OPT"},
	{"subnet of family 3", withOPT + optRecord + "0009 0008 0005 0003 08 00 01", "FORMERR +OPT"},
	{"subnet with a spare byte", withOPT + optRecord + "000a 0008 0006 0001 08 00 0100", "FORMERR +OPT"},
	{"subnet with a stray bit", withOPT + optRecord + "0009 0008 0005 0001 07 00 01", "FORMERR +OPT"},
	{"subnet of 40 bits", withOPT + optRecord + "000d 0008 0009 0001 28 00 0102030405", "FORMERR +OPT"},
	{"two subnets", withOPT + optRecord + "0010 0008 0004 0001 00 00 0008 0004 0001 00 00", "FORMERR +OPT"},
}

func fromHex(text string) []byte {
	return testkit.Value(hex.DecodeString("1234" + strings.ReplaceAll(text, " ", "")))
}

func TestOddQueriesGetTheProtocolsError(t *testing.T) {
	f := startFront(t, testConfig(), Options{})
	for _, c := range oddQueries {
		got := "silence"
		if reply := f.exchange(fromHex(c.hex), "127.0.0.1"); reply != nil {
			got = summary(reply)
		}
		if got != c.want {
			t.Errorf("%s: %s, want %s", c.name, got, c.want)
		}
	}
	if s := f.Stats(); s.Dropped != 2 || s.Replies["BADVERS"] != 1 || int(s.Queries) != len(oddQueries)-2 {
		t.Errorf("stats = %+v", s)
	}
}

// FuzzRespond checks replies with another parser, and that the two agree on
// what was asked.
func FuzzRespond(f *testing.F) {
	for _, c := range oddQueries {
		f.Add(fromHex(c.hex))
	}
	for _, name := range []string{hashedName(9), "ShOp.cdn.test", "x.cdn.test"} {
		f.Add(testkit.Value(withSubnet(question(name, dns.TypeA), "2001:db8::/33").Pack()))
	}
	r := responder{front: startRegions(f).Front}
	f.Fuzz(func(t *testing.T, wire []byte) {
		packed := r.respond(nil, wire, netip.IPv6Loopback())
		if ignorable := len(wire) < headerSize || wire[2]&0x80 != 0; ignorable != (packed == nil) {
			t.Fatalf("reply = %x", packed)
		} else if ignorable {
			return
		}
		var query, reply dns.Msg
		if err := reply.Unpack(packed); err != nil || len(packed) > maxUDP {
			t.Fatalf("reply %x: %v", packed, err)
		}
		if !reply.Response || reply.Id != uint16At(wire, 0) || reply.Zero || reply.AuthenticatedData || reply.RecursionAvailable {
			t.Fatalf("wrong header in\n%v", &reply)
		}
		if query.Unpack(wire) != nil || !reply.Authoritative {
			return
		}
		if !slices.Equal(query.Question, reply.Question) || !dns.IsSubDomain("cdn.test.", query.Question[0].Name) ||
			query.RecursionDesired != reply.RecursionDesired || query.CheckingDisabled != reply.CheckingDisabled {
			t.Fatalf("query\n%v\nreply\n%v", &query, &reply)
		}
		asked, told := query.IsEdns0(), reply.IsEdns0()
		if (asked == nil) != (told == nil) || told != nil && (told.Do() != asked.Do() || told.Z() != 0 || told.Version() != 0) {
			t.Fatalf("OPT %v is answered with %v", asked, told)
		}
	})
}
