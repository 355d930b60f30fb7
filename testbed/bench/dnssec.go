package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/miekg/dns"

	"github.com/ringcdn/ringcdn/dnsfront"
	"github.com/ringcdn/ringcdn/testbed"
)

func dnssecRows() []row {
	return []row{
		{"against-dns", "unsigned answers for hashed names, beside the binary in -against", inArena(dnsAgainstRow)},
		{"dns-signed", "signed answers for 20,000 hashed names, beside Knot's online signer", inArena(signedRow)},
		{"dns-flood", "signed answers for hashed names, during 100,000 queries a second that each need a new signature", inArena(floodRow)},
	}
}

func signedQuery(name string, rrtype uint16) query {
	return query{Msg: new(dns.Msg).SetQuestion(dns.Fqdn(name), rrtype).SetEdns0(1232, true)}
}

// startSigners starts a front end and Knot, and returns queries for hashed names
// that both have answered once.
func (a *arena) startSigners() (ours, knot server, good []query, err error) {
	key, err := dnsfront.GenerateKey()
	keyFile := filepath.Join(a.dir, "dnssec.key")
	if err := errors.Join(err, os.WriteFile(keyFile, key, 0o600)); err != nil {
		return ours, knot, nil, err
	}
	a.bed, err = a.startCDN(testbed.Options{
		Edges: 3, FrontEnds: 1, Origin: a.origin.url(), Config: fmt.Sprintf("dns: {dnssec: {key_file: %q}}", keyFile),
		Customize: func(spec *testbed.Spec) {
			if spec.DNS {
				spec.Command = pinned(a.cores.server, a.binary)
			}
		},
	})
	if err != nil {
		return ours, knot, nil, err
	}
	frontEnd := a.bed.FrontEnds()[0]
	ours = server{name: "ringcdn", pids: []int{frontEnd.PID()}, dns: frontEnd.DNSAddr()}
	if knot, err = a.startKnot(); err != nil {
		return ours, knot, nil, err
	}
	for i := range dnsNames {
		good = append(good, query{Msg: hashedQuery(i).SetEdns0(1232, true)})
	}
	return ours, knot, good, errors.Join(checkSignatures(ours, good), checkSignatures(knot, good[:500]))
}

func (a *arena) startKnot() (server, error) {
	s, err := a.newServer("Knot")
	if err != nil {
		return s, err
	}
	for _, file := range []string{"knot.conf", "knot.zone"} {
		if err := writePeerConfig(filepath.Join(a.dir, file), file,
			"@DIR@", a.dir, "@HOST@", s.dns.Addr().String(), "@DNS@", fmt.Sprint(s.dns.Port()), "@ZONE@", testbed.Zone); err != nil {
			return s, err
		}
	}
	return a.launch(s, s.dns, "knotd", "-c", filepath.Join(a.dir, "knot.conf"))
}

// checkSignatures asks each query over TCP, and verifies a sample of the answers.
func checkSignatures(s server, queries []query) error {
	client := dns.Client{Net: "tcp", Timeout: startTimeout}
	conn, err := client.Dial(s.dns.String())
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }() // only queries were written
	keys, _, err := client.ExchangeWithConn(signedQuery(testbed.Zone, dns.TypeDNSKEY).Msg, conn)
	if err != nil || len(keys.Answer) == 0 {
		return errors.Join(fmt.Errorf("%s has no key: %v", s.name, keys), err)
	}
	key, _ := keys.Answer[0].(*dns.DNSKEY)
	for i, q := range queries {
		reply, _, err := client.ExchangeWithConn(q.Msg, conn)
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		if signature := signatureOf(reply); key == nil || signature == nil || i%50 == 0 && signature.Verify(key, reply.Answer[:1]) != nil {
			return fmt.Errorf("%s: badly signed answer: %v", s.name, reply)
		}
	}
	return nil
}

// signatureOf returns the RRSIG of an answer with one address, or nil.
func signatureOf(reply *dns.Msg) (signature *dns.RRSIG) {
	if len(reply.Answer) == 2 {
		signature, _ = reply.Answer[1].(*dns.RRSIG)
	}
	return signature
}

func signedRow(a *arena) error {
	ours, knot, queries, err := a.startSigners()
	file := filepath.Join(a.dir, "queries")
	if err := errors.Join(err, writeQueries(file, queries)); err != nil {
		return err
	}
	var entrants []entrant
	for _, s := range []server{ours, knot} {
		entrants = append(entrants, entrant{s.name, s.pids, func(d time.Duration) (int64, error) { return a.dnsperf(s.dns, file, d) }})
	}
	scores, err := a.race(entrants...)
	if err != nil {
		return err
	}
	// dnsperf takes an empty truncated reply for an answer.
	if deferred, err := a.countDeferred(); err != nil || deferred > 0 {
		return errors.Join(fmt.Errorf("%.0f replies had no signature", deferred), err)
	}
	a.compare(scores, 5)
	return nil
}

func (a *arena) countDeferred() (deferred float64, err error) {
	resp, err := http.Get("http://" + a.bed.FrontEnds()[0].AdminAddr().String() + "/metrics")
	if err != nil {
		return 0, err
	}
	defer func() { _ = resp.Body.Close() }() // only read
	metrics, err := io.ReadAll(resp.Body)
	if err == nil {
		err = scan(string(metrics), "ringcdn_dns_signing_deferred_total", "%g", &deferred)
	}
	return deferred, err
}
