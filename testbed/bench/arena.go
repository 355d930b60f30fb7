package main

import (
	"crypto/tls"
	"embed"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/ringcdn/ringcdn/testbed"
)

//go:embed peers
var peerConfigs embed.FS

// server is a contender that is running.
type server struct {
	name             string
	pids             []int // all whose CPU time counts, with their children
	http, https, dns netip.AddrPort
	front, frontTLS  netip.AddrPort // a peer's other ports: nginx's first tier, HAProxy's plain proxy
}

// arena runs servers on one core, and their origin and load on another.
type arena struct {
	*bench
	cores       cores
	origin      *origin
	bed         *testbed.Bed // the latest, whose certificate the peers use too
	connections int          // what the peers are set to allow
	cacheMiB    int          // HAProxy's cache

	// nextHost, if set, is where the next peer runs, in place of a loopback address.
	nextHost *farHost
}

// inArena makes a row's function of one that needs an arena.
func inArena(run func(*arena) error) func(*bench) error {
	return func(b *bench) (err error) {
		a := &arena{bench: b, connections: 4096, cacheMiB: 512}
		if a.cores, err = b.splitCores(); err != nil {
			return err
		}
		if a.origin, err = b.startOrigin(); err != nil {
			return err
		}
		return run(a)
	}
}

// startEdges starts one edge or more, and returns the first, with the CPU time
// of them all. Only options make them differ from the defaults.
func (a *arena) startEdges(name string, options testbed.Options) (s server, err error) {
	options.Edges, options.Origin, options.TLS = max(options.Edges, 1), a.origin.url(), true
	customize := options.Customize
	options.Customize = func(spec *testbed.Spec) {
		spec.Command = pinned(a.cores.server, a.binary)
		if customize != nil {
			customize(spec)
		}
	}
	if a.bed, err = a.startCDN(options); err != nil {
		return s, err
	}
	edges := a.bed.Edges()
	s = server{name: name, http: edges[0].HTTPAddr(), https: edges[0].HTTPSAddr()}
	for _, edge := range edges {
		s.pids = append(s.pids, edge.PID())
	}
	return s, nil
}

func (a *arena) trust() *tls.Config {
	return &tls.Config{RootCAs: a.bed.Roots(), ServerName: testbed.Host}
}

// starter starts a peer.
type starter func(*arena) (server, error)

// startAll starts ringcdn and then each peer, and returns them in that order.
func (a *arena) startAll(options testbed.Options, peers ...starter) ([]server, error) {
	ours, err := a.startEdges("ringcdn", options)
	if err != nil {
		return nil, err
	}
	servers := []server{ours}
	for _, start := range peers {
		peer, err := start(a)
		if err != nil {
			return nil, err
		}
		servers = append(servers, peer)
	}
	return servers, nil
}

// Which setting of tcp_nopush is faster depends on the size of the body.
func nginx(a *arena) (server, error)       { return a.startNginx("nginx", "off") }
func nginxNoPush(a *arena) (server, error) { return a.startNginx("nginx, tcp_nopush", "on") }

func (a *arena) startNginx(name, noPush string) (server, error) {
	return a.startPeer(name, "nginx.conf", []string{"@NOPUSH@", noPush}, nginxCommand)
}

func nginxCommand(dir, config string) []string {
	return []string{"nginx", "-e", "stderr", "-p", dir, "-c", config}
}

func haproxy(a *arena) (server, error) {
	cert, key := a.bed.CertificatePaths()
	// HAProxy looks for the key beside the certificate.
	both := filepath.Join(a.dir, "haproxy.pem")
	for from, to := range map[string]string{cert: both, key: both + ".key"} {
		if err := os.Symlink(from, to); err != nil {
			return server{}, err
		}
	}
	return a.startPeer("HAProxy", "haproxy.cfg", []string{"@CERT_AND_KEY@", both, "@CACHE_MIB@", strconv.Itoa(a.cacheMiB)}, func(_, config string) []string {
		return []string{"haproxy", "-db", "-f", config}
	})
}

func (a *arena) startPeer(name, template string, values []string, command func(dir, config string) []string) (server, error) {
	s, err := a.newServer(name)
	if err != nil {
		return s, err
	}
	return a.configurePeer(s, template, values, command)
}

// configurePeer starts a peer whose addresses are chosen.
func (a *arena) configurePeer(s server, template string, values []string, command func(dir, config string) []string) (server, error) {
	dir, err := a.tempDir()
	if err != nil {
		return s, err
	}
	port := func(addr netip.AddrPort) string { return fmt.Sprint(addr.Port()) }
	cert, key := a.bed.CertificatePaths()
	config := filepath.Join(dir, template)
	if err := writePeerConfig(config, template, append(values,
		"@DIR@", dir, "@ORIGIN@", a.origin.addr.String(), "@CERT@", cert, "@KEY@", key, "@CONNECTIONS@", strconv.Itoa(a.connections),
		"@HOST@", s.http.Addr().String(), "@HTTP@", port(s.http), "@HTTPS@", port(s.https), "@FRONT@", port(s.front), "@FRONT_TLS@", port(s.frontTLS),
	)...); err != nil {
		return s, err
	}
	return a.launch(s, s.http, command(dir, config)...)
}

// nullServer starts the server that does no work, which shows the kernel's limit.
func nullServer(a *arena) (server, error) { return a.startNull() }

// nullRelay is the same for requests that reach the origin.
func nullRelay(a *arena) (server, error) { return a.startNull("-null-origin", a.origin.addr.String()) }

func (a *arena) startNull(flags ...string) (server, error) {
	s, err := a.newServer("no work")
	if err != nil {
		return s, err
	}
	self, err := os.Executable()
	if err != nil {
		return s, err
	}
	return a.launch(s, s.http, append([]string{self, "-null-server", s.http.String()}, flags...)...)
}

func (a *arena) newServer(name string) (server, error) {
	host, err := a.host()
	if a.nextHost != nil {
		host = a.nextHost.addr
	}
	ports := testbed.DefaultPorts()
	at := func(port uint16) netip.AddrPort { return netip.AddrPortFrom(host, port) }
	return server{name: name, http: at(ports.HTTP), https: at(ports.HTTPS), dns: at(ports.DNS), front: at(ports.Peer), frontTLS: at(ports.Gossip)}, err
}

func (a *arena) launch(s server, listens netip.AddrPort, command ...string) (server, error) {
	if a.nextHost != nil {
		command = slices.Concat(a.nextHost.enter, command)
	}
	pid, err := a.startServer(a.cores.server, listens, command...)
	s.pids = []int{pid}
	return s, err
}

// writePeerConfig fills in a file of the peers folder, from pairs of @NAME@ and value.
func writePeerConfig(path, template string, values ...string) error {
	text, err := peerConfigs.ReadFile("peers/" + template)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(strings.NewReplacer(values...).Replace(string(text))), 0o644)
}
