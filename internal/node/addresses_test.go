package node

import (
	"fmt"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ringcdn/ringcdn/internal/config"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

func addrs(text string) (list []netip.Addr) {
	for field := range strings.FieldsSeq(text) {
		list = append(list, netip.MustParseAddr(field))
	}
	return list
}

func TestAddressDefaults(t *testing.T) {
	for _, tc := range []struct {
		name, nameserver     string
		addr, public, listen string
		want                 string // addr, public, listen and admin; or part of the error
	}{
		{"public host", "192.0.2.1", "192.0.2.11", "", "", "192.0.2.11 [192.0.2.11] [] 127.0.0.1:7948"},
		{"loopback stands for a host", "192.0.2.1", "127.0.0.11", "", "", "127.0.0.11 [127.0.0.11] [127.0.0.11] 127.0.0.11:7948"},
		{"the address that routes to join", "127.0.0.1", "", "", "", "127.0.0.1 [127.0.0.1] [127.0.0.1] 127.0.0.1:7948"},
		{"private CDN", "10.0.0.1", "10.0.0.11", "", "", "10.0.0.11 [10.0.0.11] []"},
		{"NAT", "192.0.2.1", "10.0.0.11", "", "", "give its public address with --public"},
		{"carrier NAT", "192.0.2.1", "100.64.0.11", "", "", "--public"},
		{"private IPv6", "2001:db8::1", "fd00::11", "", "", "--public"},
		{"NAT, both families", "192.0.2.1", "10.0.0.11", "::ffff:192.0.2.11 192.0.2.11 2001:db8::11", "", "10.0.0.11 [192.0.2.11 2001:db8::11] []"},
		{"listen on all, spelled out", "192.0.2.1", "192.0.2.11", "", "0.0.0.0 ::", "[192.0.2.11] [] "},
	} {
		c := &config.Config{
			Nameservers: map[string][]netip.Addr{"ns1": addrs(tc.nameserver)},
			Join:        []string{"127.0.0.1"}, Ports: config.Ports{Gossip: 7946, Admin: 7948},
		}
		o := Options{Edge: true, Addr: append(addrs(tc.addr), netip.Addr{})[0], Public: addrs(tc.public), Listen: addrs(tc.listen)}
		err := o.completeAddresses(t.Context(), c)
		got := fmt.Sprint(o.Addr, o.Public, o.Listen, " ", o.Admin)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, tc.want) {
			t.Errorf("%s: got %s, want %s", tc.name, got, tc.want)
		}
	}
}

func TestFrontEndsProbeAnAddressThatIsListenedOn(t *testing.T) {
	local := addrs("10.0.0.11 192.0.2.11 192.0.2.12")
	for _, tc := range []struct{ addr, listen, want string }{
		{"10.0.0.11", "", ""},
		{"10.0.0.11", "192.0.2.11 10.0.0.11", ""},
		{"10.0.0.11", "192.0.2.12 192.0.2.11", "192.0.2.11"},
		{"10.0.0.11", "192.0.2.12", "192.0.2.12"},
		{"198.51.100.1", "10.0.0.11", ""}, // a NAT's
	} {
		o := Options{Addr: addrs(tc.addr)[0], Public: addrs("192.0.2.11"), Listen: addrs(tc.listen)}
		if got, _ := o.probeAddr(local).MarshalText(); string(got) != tc.want {
			t.Errorf("--addr %s --listen %q: probed at %q, want %q", tc.addr, tc.listen, got, tc.want)
		}
	}
}

func TestDataFolderDefaults(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_CACHE_HOME", "")
	t.Setenv("XDG_STATE_HOME", "")
	t.Setenv("STATE_DIRECTORY", "")
	o := Options{Name: "e1"}
	testkit.Must(t, o.completeData())
	if !strings.HasPrefix(o.Data, home) || !strings.HasSuffix(o.Data, filepath.Join("ringcdn", "e1")) {
		t.Errorf("data = %s, want a folder for e1 under %s", o.Data, home)
	}
	t.Setenv("STATE_DIRECTORY", "/state/a:/state/b")
	o.Data = ""
	testkit.Must(t, o.completeData())
	if o.Data != "/state/a" {
		t.Errorf("data = %s, want /state/a", o.Data)
	}
}
