package livecheck

import (
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/ringcdn/ringcdn/internal/config"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

func TestAClosedHTTPSPortFailsOnceTLSIsOn(t *testing.T) {
	listener := testkit.Value(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	open := netip.MustParseAddrPort(listener.Addr().String())
	var cfg config.Config
	cfg.Ports.HTTPS = open.Port()
	if got := len(edgeProbes(&cfg, "e1", open.Addr())); got != 1 {
		t.Errorf("without tls, probes = %d, want only the one for HTTP", got)
	}

	cfg.TLS = new(config.TLS)
	probes := edgeProbes(&cfg, "e1", open.Addr())
	if len(probes) != 2 {
		t.Fatalf("with tls, probes = %d, want 2", len(probes))
	}
	if _, err := probes[1].run(t.Context()); err != nil {
		t.Errorf("with the port open: %v", err)
	}
	testkit.Must(t, listener.Close())
	if _, err := probes[1].run(t.Context()); err == nil || !strings.Contains(err.Error(), "open TCP port") {
		t.Errorf("with the port closed, error = %v, want the remedy", err)
	}
}
