package cluster

import (
	"bytes"
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"slices"

	"github.com/hashicorp/memberlist"
)

// ErrWrongSecret means that the other end was reached, and has another secret.
var ErrWrongSecret = errors.New("wrong secret: it differs from this host's; copy the same secret_file to every host")

// keys are what a list of secrets yields. The first sends, and all are accepted.
type keys struct {
	gossip      [][]byte
	accepted    []ed25519.PublicKey
	certificate tls.Certificate
}

// deriveKeys must never change its results: members of all versions share them.
func deriveKeys(secrets []string) (*keys, error) {
	if len(secrets) == 0 {
		return nil, errors.New("no secret; set secret_file")
	}
	k := &keys{}
	for i, secret := range secrets {
		gossip, gossipErr := hkdf.Key(sha256.New, []byte(secret), nil, "ringcdn gossip 1", 32)
		seed, seedErr := hkdf.Key(sha256.New, []byte(secret), nil, "ringcdn peer link 1", ed25519.SeedSize)
		if err := errors.Join(gossipErr, seedErr); err != nil {
			return nil, fmt.Errorf("derive keys: %w", err)
		}
		private := ed25519.NewKeyFromSeed(seed)
		k.gossip = append(k.gossip, gossip)
		k.accepted = append(k.accepted, private.Public().(ed25519.PublicKey))
		if i > 0 {
			continue
		}
		// The certificate only carries the key: its names and dates mean nothing.
		template := &x509.Certificate{SerialNumber: big.NewInt(1)}
		der, err := x509.CreateCertificate(nil, template, template, private.Public(), private)
		if err != nil {
			return nil, fmt.Errorf("derive keys: %w", err)
		}
		k.certificate = tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}
	}
	return k, nil
}

func (k *keys) equal(o *keys) bool {
	return slices.EqualFunc(k.gossip, o.gossip, bytes.Equal)
}

// tlsConfig suits both ends of a connection. Each proves that it has a secret
// by signing the handshake with that secret's key.
func (k *keys) tlsConfig(protocols ...string) *tls.Config {
	return &tls.Config{
		MinVersion:             tls.VersionTLS13,
		NextProtos:             protocols,
		Certificates:           []tls.Certificate{k.certificate},
		ClientAuth:             tls.RequireAnyClientCert,
		InsecureSkipVerify:     true, // there is no chain; VerifyConnection pins the key
		VerifyConnection:       k.verify,
		SessionTicketsDisabled: true,

		DynamicRecordSizingDisabled: true, // the link batches for itself
	}
}

func (k *keys) verify(state tls.ConnectionState) error {
	for _, key := range k.accepted {
		if len(state.PeerCertificates) > 0 && key.Equal(state.PeerCertificates[0].PublicKey) {
			return nil
		}
	}
	return ErrWrongSecret
}

// install makes a gossip keyring hold exactly k. Gossip goes on meanwhile, so
// only k's first key ever sends: the others may not have the rest yet.
func (k *keys) install(ring *memberlist.Keyring) error {
	if err := errors.Join(ring.AddKey(k.gossip[0]), ring.UseKey(k.gossip[0])); err != nil {
		return err
	}
	// The library can remove only its last key without racing with its readers.
	for held := ring.GetKeys(); slices.ContainsFunc(held, k.lacks); held = ring.GetKeys() {
		if err := ring.RemoveKey(held[len(held)-1]); err != nil {
			return err
		}
	}
	for _, key := range k.gossip[1:] {
		if err := ring.AddKey(key); err != nil {
			return err
		}
	}
	return nil
}

func (k *keys) lacks(gossipKey []byte) bool {
	return !slices.ContainsFunc(k.gossip, func(own []byte) bool { return bytes.Equal(own, gossipKey) })
}
