package certs

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/mholt/acmez/v3"
	"github.com/mholt/acmez/v3/acme"
)

const (
	requestTimeout = 20 * time.Second
	// maxErrorSize bounds what is kept of a CA's words, which may be a web page.
	maxErrorSize = 1000
)

var errUnproved = errors.New("the CA could not verify the name")

// ca is one conversation with an ACME server (RFC 8555).
type ca struct {
	config  *ACME
	client  *acme.Client
	account acme.Account
}

func newCA(config *ACME) *ca {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: config.RootCAs}}
	return &ca{config: config, client: &acme.Client{
		Directory:  config.Directory,
		HTTPClient: &http.Client{Transport: transport, Timeout: requestTimeout},
		UserAgent:  "ringcdn",
	}}
}

func (c *ca) close() {
	c.client.HTTPClient.CloseIdleConnections()
}

// register makes the key's account, or finds it (RFC 8555 §7.3.1).
func (c *ca) register(ctx context.Context, keyText string) error {
	key, err := parseKey(keyText)
	if err != nil {
		return err
	}
	account := acme.Account{PrivateKey: key, TermsOfServiceAgreed: true}
	if c.config.Email != "" {
		account.Contact = []string{"mailto:" + c.config.Email}
	}
	if c.account, err = c.client.NewAccount(ctx, account); err != nil {
		return fmt.Errorf("contact the CA: %w", err)
	}
	return nil
}

// request describes a certificate to order.
type request struct {
	key
	names    []string
	proofs   []string          // kinds of challenge, tried in turn
	replaces *x509.Certificate // or nil
}

func (c *ca) obtain(ctx context.Context, r request, s solver) (certificate, error) {
	key, keyText, err := newKey()
	if err != nil {
		return certificate{}, err
	}
	params, err := c.parameters(ctx, r, key)
	if err != nil {
		return certificate{}, err
	}
	var refusals []string
	for _, proof := range r.proofs {
		// Given several solvers, the library would pick one at random.
		client := acmez.Client{Client: c.client, ChallengeSolvers: map[string]acmez.Solver{proof: s}}
		chains, err := client.ObtainCertificate(ctx, params)
		if err == nil {
			issued := certificate{key: r.key, Proof: proof, Chain: string(chains[0].ChainPEM), Key: keyText}
			err = issued.parse()
			return issued, err
		}
		problem, _ := errors.AsType[acme.Problem](err)
		if _, unproved := problem.Resource.(acme.Authorization); !unproved {
			return certificate{}, err
		}
		refusals = append(refusals, fmt.Sprintf("%s: %.300s", proof, problem.Detail))
	}
	return certificate{}, fmt.Errorf("%w (%s)", errUnproved, strings.Join(refusals, "; "))
}

func (c *ca) parameters(ctx context.Context, r request, key *ecdsa.PrivateKey) (acmez.OrderParameters, error) {
	csr, err := acmez.NewCSR(key, r.names)
	if err != nil {
		return acmez.OrderParameters{}, err
	}
	params, err := acmez.OrderParametersFromCSR(c.account, csr)
	// Naming the old certificate exempts a renewal from rate limits (RFC 9773 §5).
	if directory, dirErr := c.client.GetDirectory(ctx); dirErr == nil && directory.RenewalInfo != "" {
		params.Replaces = r.replaces
	}
	return params, err
}

// renewalTime is when the CA would like leaf renewed; zero if it does not say.
func (c *ca) renewalTime(ctx context.Context, leaf *x509.Certificate) time.Time {
	info, err := c.client.GetRenewalInfo(ctx, leaf)
	if err != nil {
		return time.Time{}
	}
	return info.SelectedTime
}

func newKey() (*ecdsa.PrivateKey, string, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, "", err
	}
	der, err := x509.MarshalECPrivateKey(key)
	return key, string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})), err
}

func parseKey(text string) (*ecdsa.PrivateKey, error) {
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return nil, errors.New("account key: not PEM")
	}
	return x509.ParseECPrivateKey(block.Bytes)
}

// oneLine makes an error, which may hold a CA's text, fit for a terminal.
func oneLine(err error) string {
	words := strings.FieldsFunc(err.Error(), func(r rune) bool { return r <= ' ' || r >= 0x7f && r < 0xa0 })
	return fmt.Sprintf("%.*s", maxErrorSize, strings.Join(words, " "))
}
