// Package certstest makes certificates for tests, and runs pebble, the ACME
// test CA, on loopback.
package certstest

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/internal/testkit"
)

// Pair is a certificate and its key, in PEM.
type Pair struct{ Cert, Key string }

// Valid returns a self-signed certificate that is at the start of a long life.
func Valid(t testing.TB, names ...string) Pair {
	return Between(t, time.Now().Add(-time.Hour), time.Now().AddDate(0, 3, 0), names...)
}

// Between returns a self-signed certificate with a new ECDSA key.
func Between(t testing.TB, from, to time.Time, names ...string) Pair {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	testkit.Must(t, err)
	return SignedBy(t, key, from, to, names...)
}

// SignedBy returns a self-signed certificate for host names and IP addresses.
func SignedBy(t testing.TB, key crypto.Signer, from, to time.Time, names ...string) Pair {
	t.Helper()
	template := &x509.Certificate{NotBefore: from, NotAfter: to}
	template.Subject.CommonName = "test"
	for _, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	testkit.Must(t, err)
	der, err := x509.MarshalPKCS8PrivateKey(key)
	testkit.Must(t, err)
	return Pair{
		Cert: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})),
		Key:  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})),
	}
}

// Write puts the pair in a temporary folder.
func (p Pair) Write(t testing.TB) (certFile, keyFile string) {
	t.Helper()
	dir := t.TempDir()
	certFile, keyFile = filepath.Join(dir, "a.pem"), filepath.Join(dir, "a.key")
	testkit.Must(t, os.WriteFile(certFile, []byte(p.Cert), 0o600))
	testkit.Must(t, os.WriteFile(keyFile, []byte(p.Key), 0o600))
	return certFile, keyFile
}

// Roots returns a pool that trusts the certificate.
func (p Pair) Roots() *x509.CertPool {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(p.Cert))
	return roots
}
