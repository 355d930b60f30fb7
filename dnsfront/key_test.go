package dnsfront

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"

	"github.com/ringcdn/ringcdn/internal/testkit"
)

func TestKeysAreReadInBothFormsAndOthersRefused(t *testing.T) {
	encode := func(curve elliptic.Curve) []byte {
		der := testkit.Value(x509.MarshalECPrivateKey(testkit.Value(ecdsa.GenerateKey(curve, rand.Reader))))
		return pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})
	}
	parameters := pem.EncodeToMemory(&pem.Block{Type: "EC PARAMETERS", Bytes: []byte{6, 0}})
	if _, err := ParseKey(append(parameters, encode(elliptic.P256())...)); err != nil {
		t.Errorf("a key as openssl writes it: %v", err)
	}
	for _, text := range [][]byte{nil, []byte("Private-key-format: v1.3"), parameters, encode(elliptic.P384())} {
		if _, err := ParseKey(text); err == nil {
			t.Errorf("%q passed for a key", text)
		}
	}
}

func TestAKeySavedByAWindowsEditorIsTheSameKey(t *testing.T) {
	text := string(testkit.Value(GenerateKey()))
	want, withCRLF := testkit.Value(ParseKey([]byte(text))), strings.ReplaceAll(text, "\n", "\r\n")
	for form, saved := range map[string]string{
		"CRLF": withCRLF, "CRLF and no last newline": strings.TrimSpace(withCRLF),
	} {
		if key, err := ParseKey([]byte(saved)); err != nil || !key.private.Equal(want.private) {
			t.Errorf("with %s, it is another key or none: %v", form, err)
		}
	}
}
