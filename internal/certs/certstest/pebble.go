package certstest

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/ringcdn/ringcdn/internal/testkit"
)

const pebbleConfig = `{"pebble": {
	"listenAddress": %q, "managementListenAddress": %q, "certificate": %q, "privateKey": %q,
	"httpPort": %d, "keyAlgorithm": "ecdsa", "retryAfter": {"authz": 1, "order": 1},
	"profiles": {"default": {"validityPeriod": %d}}
}}`

// PebbleOptions say where pebble listens, and how it verifies names.
type PebbleOptions struct {
	IP       netip.Addr    // a loopback address that is the test's own
	HTTPPort uint16        // where it looks for HTTP-01 answers
	Lifetime time.Duration // of its certificates
	// Resolve is all the DNS that it has.
	Resolve func(dns.Question) []dns.RR
}

// Pebble is a CA in a process of its own.
type Pebble struct {
	Directory string
	TLS       Pair // what its own HTTPS uses

	t          testing.TB
	management string
	args       []string
	log        string
	client     *http.Client
	process    *exec.Cmd
}

// NewPebble prepares a CA, which is down until [Pebble.Start].
func NewPebble(t testing.TB, o PebbleOptions) *Pebble {
	t.Helper()
	dir, acme, management := t.TempDir(), netip.AddrPortFrom(o.IP, 14000).String(), netip.AddrPortFrom(o.IP, 15000).String()
	p := &Pebble{
		Directory:  "https://" + acme + "/dir",
		TLS:        Valid(t, o.IP.String()),
		t:          t,
		management: "https://" + management,
		log:        filepath.Join(dir, "log"),
	}
	p.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: p.TLS.Roots()}, DisableKeepAlives: true}}
	certFile, keyFile := p.TLS.Write(t)
	config := filepath.Join(dir, "pebble.json")
	testkit.Must(t, os.WriteFile(config, fmt.Appendf(nil, pebbleConfig, acme, management, certFile, keyFile, o.HTTPPort, int(o.Lifetime.Seconds())), 0o600))
	p.args = []string{"-config", config, "-dnsserver", serveDNS(t, o)}
	t.Cleanup(p.Stop)
	return p
}

func serveDNS(t testing.TB, o PebbleOptions) (addr string) {
	listener, err := net.Listen("tcp", netip.AddrPortFrom(o.IP, 0).String())
	testkit.Must(t, err)
	started := make(chan struct{})
	server := &dns.Server{Listener: listener, NotifyStartedFunc: func() { close(started) }}
	server.Handler = dns.HandlerFunc(func(w dns.ResponseWriter, query *dns.Msg) {
		reply := new(dns.Msg).SetReply(query)
		reply.Answer = o.Resolve(query.Question[0])
		_ = w.WriteMsg(reply)
	})
	go func() { _ = server.ActivateAndServe() }()
	<-started
	t.Cleanup(func() { _ = server.Shutdown() })
	return listener.Addr().String()
}

// Start runs the CA, with a new root and no memory of any earlier run.
func (p *Pebble) Start() {
	p.t.Helper()
	log, err := os.OpenFile(p.log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	testkit.Must(p.t, err)
	defer func() { _ = log.Close() }()
	process := exec.Command("pebble", p.args...)
	process.Env = append(os.Environ(), "PEBBLE_VA_NOSLEEP=1", "PEBBLE_AUTHZREUSE=0")
	process.Stdout, process.Stderr = log, log
	testkit.Must(p.t, process.Start())
	p.process = process
	testkit.Eventually(func() bool {
		if _, err = p.call(http.MethodGet, p.Directory, nil); err == nil {
			_, err = p.call(http.MethodGet, p.management+"/roots/0", nil)
		}
		return err == nil
	})
	testkit.Must(p.t, err)
}

// Stop kills the CA, if it runs.
func (p *Pebble) Stop() {
	if p.process != nil {
		_ = p.process.Process.Kill()
		_ = p.process.Wait() // it reports the kill
		p.process = nil
	}
}

// Root returns the PEM certificate that issued ones lead to.
func (p *Pebble) Root() string {
	p.t.Helper()
	root, err := p.call(http.MethodGet, p.management+"/roots/0", nil)
	testkit.Must(p.t, err)
	return string(root)
}

// Orders counts the orders that have been placed, in all runs.
func (p *Pebble) Orders() int {
	p.t.Helper()
	log, err := os.ReadFile(p.log)
	testkit.Must(p.t, err)
	return bytes.Count(log, []byte("Added order"))
}

// AdviseRenewal has the CA ask for leaf to be renewed at once (RFC 9773).
func (p *Pebble) AdviseRenewal(leaf *x509.Certificate) {
	p.t.Helper()
	body, err := json.Marshal(map[string]string{
		"Certificate": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: leaf.Raw})),
		"ARIResponse": `{"suggestedWindow": {"start": "2020-01-01T00:00:00Z", "end": "2020-01-02T00:00:00Z"}}`,
	})
	testkit.Must(p.t, err)
	_, err = p.call(http.MethodPost, p.management+"/set-renewal-info/", body)
	testkit.Must(p.t, err)
}

func (p *Pebble) call(method, url string, body []byte) ([]byte, error) {
	req, err := http.NewRequest(method, url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	resp, err := p.client.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s %s: %s", method, url, resp.Status)
	}
	return io.ReadAll(resp.Body)
}
