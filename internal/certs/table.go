package certs

import (
	"crypto/tls"
	"errors"
	"net"
	"slices"
	"strings"
	"time"
)

var errNoCertificate = errors.New("no certificate has been issued yet")

// table finds the certificate for a handshake. It is immutable.
type table struct {
	byName   map[string][]*tls.Certificate // by DNS name or IP address
	forAddrs []*tls.Certificate            // those for the first of the sites' hosts that is an IP address
	fallback []*tls.Certificate
	all      []*tls.Certificate
}

func newTable(config Config, subjects []string, s state) *table {
	t := &table{byName: map[string][]*tls.Certificate{}, all: slices.Clone(config.Certificates)}
	for _, subject := range subjects {
		if c := s.served(key{config.ACME.Directory, subject}); c != nil {
			t.all = append(t.all, c.pair)
		}
	}
	for _, pair := range t.all {
		for _, name := range pair.Leaf.DNSNames {
			name = strings.ToLower(name)
			t.byName[name] = append(t.byName[name], pair)
		}
		for _, ip := range pair.Leaf.IPAddresses {
			t.byName[ip.String()] = append(t.byName[ip.String()], pair)
		}
	}
	for _, site := range config.Sites {
		for _, host := range site.Hosts {
			if t.forAddrs == nil && net.ParseIP(host) != nil {
				t.forAddrs = t.byName[host]
			}
		}
	}
	for _, candidates := range [][]*tls.Certificate{t.byName[config.wildcard()], t.byName[config.Zone], t.all[:min(1, len(t.all))]} {
		if t.fallback == nil && len(candidates) > 0 {
			t.fallback = candidates
		}
	}
	return t
}

// forAddress returns the certificates for a client that sent no name, as one
// that asks for an IP address does not (RFC 6066 §3). Behind NAT, the address
// that it reached is not the one that it asked for.
func (t *table) forAddress(conn net.Conn) []*tls.Certificate {
	if conn != nil {
		local, _, _ := net.SplitHostPort(conn.LocalAddr().String())
		if own := t.byName[local]; own != nil {
			return own
		}
	}
	return t.forAddrs
}

// choose prefers the name's own certificate to a wildcard. With neither, it
// gives the zone's: Host alone picks the site.
func (t *table) choose(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	name := strings.ToLower(hello.ServerName)
	exact, wild := t.byName[name], t.byName[wildcardOf(name)]
	if name == "" {
		exact = t.forAddress(hello.Conn)
	}
	if len(exact)+len(wild) == 0 {
		wild = t.fallback
	}
	candidates := slices.Concat(exact, wild)
	if len(candidates) == 0 {
		return nil, errNoCertificate
	}
	if len(candidates) > 1 {
		now, anyName := time.Now(), *hello
		anyName.ServerName = "" // only the kind of key is in question
		for _, pair := range candidates {
			if now.Before(pair.Leaf.NotAfter) && anyName.SupportsCertificate(pair) == nil {
				return pair, nil
			}
		}
	}
	return candidates[0], nil
}
