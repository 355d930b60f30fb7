package testbed

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"os"
	"time"
)

const certificateLifetime = 90 * 24 * time.Hour

// CAPath is the certificate of the throwaway CA, if [Options.TLS] is set.
func (b *Bed) CAPath() string { return b.path(caFile) }

// CertificatePaths are the zone's certificate and key, if [Options.TLS] is set.
func (b *Bed) CertificatePaths() (cert, key string) { return b.path(certFile), b.path(keyFile) }

// Roots holds the throwaway CA, if [Options.TLS] is set.
func (b *Bed) Roots() *x509.CertPool { return b.roots }

// writeCertificates makes a CA and the zone's certificate. The CA's key is
// never saved and it may sign only for the zone, so trusting it risks nothing.
func (b *Bed) writeCertificates() error {
	ca, caKey, err := issue(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "ringcdn testbed CA"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
		PermittedDNSDomains:   []string{Zone},
	}, nil, nil)
	if err != nil {
		return err
	}
	leaf, key, err := issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: Zone},
		DNSNames:    []string{Zone, "*." + Zone},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, ca, caKey)
	if err != nil {
		return err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	b.roots = x509.NewCertPool()
	b.roots.AddCert(ca)
	return errors.Join(
		b.writePEM(caFile, "CERTIFICATE", ca.Raw),
		b.writePEM(certFile, "CERTIFICATE", leaf.Raw),
		b.writePEM(keyFile, "PRIVATE KEY", keyDER),
	)
}

// issue signs template for a new key; with no parent, it signs itself.
func issue(template, parent *x509.Certificate, parentKey *ecdsa.PrivateKey) (*x509.Certificate, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if parent == nil {
		parent, parentKey = template, key
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(certificateLifetime)
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey)
	if err != nil {
		return nil, nil, err
	}
	cert, err := x509.ParseCertificate(der)
	return cert, key, err
}

func (b *Bed) writePEM(file, kind string, der []byte) error {
	return os.WriteFile(b.path(file), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600)
}
