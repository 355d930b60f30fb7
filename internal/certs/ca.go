package certs

import (
	"cmp"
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
	"slices"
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

// ca is one conversation with an ACME server (RFC 8555).
type ca struct {
	config    *ACME
	transport *politeTransport
	client    *acme.Client
	account   acme.Account
}

func newCA(config *ACME) *ca {
	transport := &politeTransport{Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: config.RootCAs}}}
	return &ca{config: config, transport: transport, client: &acme.Client{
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
	account := acme.Account{PrivateKey: key, TermsOfServiceAgreed: true, Contact: c.contact()}
	if c.account, err = c.client.NewAccount(ctx, account); err != nil {
		return withRootRemedy(fmt.Errorf("contact the CA: %w", err))
	}
	return nil
}

// setContact changes the address of the key's account (RFC 8555 §7.3.2).
func (c *ca) setContact(ctx context.Context, keyText string) error {
	key, err := parseKey(keyText)
	if err != nil {
		return err
	}
	account, err := c.client.GetAccount(ctx, acme.Account{PrivateKey: key})
	if err == nil && !slices.Equal(account.Contact, c.contact()) {
		_, err = c.client.UpdateAccount(ctx, acme.Account{PrivateKey: key, Location: account.Location, Contact: c.contact()})
	}
	return err
}

func (c *ca) contact() []string {
	if c.config.Email == "" {
		return nil
	}
	return []string{"mailto:" + c.config.Email}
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
	c.transport.created.Store(false) // only an order counts from here on
	var refusals []string
	var forbidden error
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
		if aboutCAA(problem) {
			// The next proof is still tried, as a record may allow only that one (RFC 8657 §4).
			forbidden = &caaError{problem.Detail, c.caaIdentities(ctx)}
		}
		if _, unproved := problem.Resource.(acme.Authorization); !unproved {
			return certificate{}, cmp.Or(forbidden, err)
		}
		refusals = append(refusals, fmt.Sprintf("%s: %.300s", proof, problem.Detail))
	}
	return certificate{}, cmp.Or(forbidden, fmt.Errorf("%w (%s)", errUnproved, strings.Join(refusals, "; ")))
}

// caaIdentities returns the CA's names in CAA records, if it gives them.
func (c *ca) caaIdentities(ctx context.Context) []string {
	if directory, err := c.client.GetDirectory(ctx); err == nil && directory.Meta != nil {
		return directory.Meta.CAAIdentities
	}
	return nil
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
