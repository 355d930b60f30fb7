package livecheck

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/ringcdn/ringcdn/edge/site"
	"github.com/ringcdn/ringcdn/internal/api"
	"github.com/ringcdn/ringcdn/internal/api/remote"
	"github.com/ringcdn/ringcdn/internal/config"
	"github.com/ringcdn/ringcdn/internal/delegation"
	"github.com/ringcdn/ringcdn/origin"
)

const (
	probeTimeout      = 10 * time.Second
	delegationSubject = "delegation"
)

func nameServerProbes(cfg *config.Config) (probes []probe) {
	for _, name := range slices.Sorted(maps.Keys(cfg.Nameservers)) {
		for _, addr := range cfg.Nameservers[name] {
			server := netip.AddrPortFrom(addr, cfg.Ports.DNS)
			probes = append(probes, probe{name, func(ctx context.Context) (string, error) {
				return server.String() + " answers over UDP and TCP", Zone(cfg).CheckServer(ctx, server)
			}})
		}
	}
	return probes
}

func delegationProbes(compiled *config.Compiled, resolver netip.AddrPort, client *remote.Client) []probe {
	cfg := compiled.Config
	if !resolver.IsValid() {
		if cfg.Ports.DNS != delegation.Port {
			return withoutResolver(compiled, client, remarkf(
				"not checked, since ports.dns is %d and resolvers ask only 53; if that is forwarded, add --resolver", cfg.Ports.DNS))
		}
		var err error
		if resolver, err = delegation.SystemResolver(); err != nil {
			return withoutResolver(compiled, client, fmt.Errorf("%w; name a resolver with --resolver", err))
		}
	}
	checker := delegation.Checker{Resolver: resolver, ParentPort: delegation.Port}
	probes := []probe{{delegationSubject, func(ctx context.Context) (string, error) {
		return "the parent zone has the right NS and glue records", checker.CheckParent(ctx, Zone(cfg))
	}}, dnssecProbe(compiled, &checker, client)}
	for _, site := range slices.Sorted(maps.Keys(cfg.Sites)) {
		host := site + "." + cfg.Zone
		probes = append(probes, probe{host, func(ctx context.Context) (string, error) {
			addrs, err := checker.Resolve(ctx, host)
			if errors.Is(err, delegation.ErrNoAddress) {
				err = fmt.Errorf("%w; it needs the delegation and an edge, and may remember an earlier failure for some minutes", err)
			}
			var texts []string
			for _, addr := range addrs {
				texts = append(texts, addr.String())
			}
			return "resolves to " + strings.Join(texts, ", "), err
		}})
	}
	return append(probes, wildcardProbes(compiled.Certs, checker)...)
}

// withoutResolver says why the delegation is not checked, and checks what it can of signing.
func withoutResolver(compiled *config.Compiled, client *remote.Client, why error) []probe {
	probes := []probe{known(delegationSubject, why)}
	if compiled.Config.DNS.Signed() {
		probes = append(probes, dnssecProbe(compiled, nil, client))
	}
	return probes
}

func memberProbes(ctx context.Context, cfg *config.Config, client *remote.Client) (probes []probe) {
	const subject = "members"
	status, err := client.Status(ctx)
	if err != nil {
		return []probe{known(subject, err)}
	}
	for _, m := range status.Members {
		if m.Has(api.Edge) && m.State == api.Up {
			for _, addr := range m.Public {
				probes = append(probes, edgeProbes(cfg, m.Name, addr)...)
			}
		}
	}
	for _, trouble := range status.Troubles() {
		probes = append(probes, known(subject, errors.New(trouble)))
	}
	if !slices.ContainsFunc(status.Members, func(m api.MemberStatus) bool { return strings.HasPrefix(m.Config, cfg.Hash) }) {
		probes = append(probes, known(subject, remarkf("no member runs %s as it is now; run ringcdn apply, or copy it to each host and reload", cfg.Path)))
	}
	return append(probes, probe{subject, func(ctx context.Context) (string, error) {
		return "each live member reaches every other", probePairs(ctx, cfg, client)
	}})
}

func edgeProbes(cfg *config.Config, name string, addr netip.Addr) []probe {
	probes := []probe{httpProbe(name, netip.AddrPortFrom(addr, cfg.Ports.HTTP))}
	if cfg.TLS != nil {
		probes = append(probes, httpsProbe(name, netip.AddrPortFrom(addr, cfg.Ports.HTTPS)))
	}
	return probes
}

func httpProbe(name string, addr netip.AddrPort) probe {
	return probe{"edge " + name, func(ctx context.Context) (string, error) {
		answer, err := fetchSample(ctx, origin.Config{URLs: []*url.URL{{Scheme: "http", Host: addr.String()}}, Host: site.ProbeHost}, "/")
		switch {
		case err != nil:
			return "", fmt.Errorf("%w; open TCP port %d there, or correct its --public", cmp.Or(errors.Unwrap(err), err), addr.Port())
		case answer.status != http.StatusNoContent:
			return "", fmt.Errorf("another server answers at %s; correct the edge's --public", addr)
		}
		return addr.String() + " serves HTTP", nil
	}}
}

// httpsProbe finds a firewall that front ends miss, since they probe only the
// HTTP port. It makes no handshake: members report missing certificates.
func httpsProbe(name string, addr netip.AddrPort) probe {
	return probe{"edge " + name, func(ctx context.Context) (string, error) {
		dialer := net.Dialer{Timeout: probeTimeout}
		conn, err := dialer.DialContext(ctx, "tcp", addr.String())
		if err != nil {
			return "", fmt.Errorf("%w; open TCP port %d there", err, addr.Port())
		}
		return addr.String() + " is open for HTTPS", conn.Close()
	}}
}

func probePairs(ctx context.Context, cfg *config.Config, client *remote.Client) error {
	const shown = 10
	cuts, err := client.Reach(ctx)
	if err != nil || len(cuts) == 0 {
		return err
	}
	var pairs []string
	for _, cut := range cuts[:min(len(cuts), shown)] {
		pairs = append(pairs, fmt.Sprintf("%s cannot reach %s (%s)", cut.From, cut.To, cut.Cause))
	}
	if len(cuts) > shown {
		pairs = append(pairs, fmt.Sprintf("and %d more", len(cuts)-shown))
	}
	return fmt.Errorf("%s; open TCP port %d between members, and check their --addr", strings.Join(pairs, ", "), cfg.Ports.Peer)
}
