package testbed_test

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"testing"

	"github.com/ringcdn/ringcdn/internal/certs/certstest"
	"github.com/ringcdn/ringcdn/testbed"
)

func TestSiteIsServedOverHTTPSAtAnIPAddress(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1, withTLS())
	edge := cdn.member("e1").HTTPSAddr()
	ofAddress := certstest.Valid(t, edge.Addr().String())
	zoneCert, zoneKey := certstest.Valid(t, "*."+testbed.Zone).Write(t)
	cert, key := ofAddress.Write(t)
	cdn.reconfigure(withSite("hosts: "+edge.Addr().String()),
		withConfig(fmt.Sprintf("tls: {certificates: [{cert: %q, key: %q}, {cert: %q, key: %q}]}", zoneCert, zoneKey, cert, key)))

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(ofAddress.Cert))
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}}
	req, err := http.NewRequestWithContext(patiently(t), http.MethodGet, "https://"+edge.String()+"/a", nil)
	must(t, err)
	resp, err := client.Do(req)
	must(t, err)
	must(t, resp.Body.Close())
	if resp.StatusCode != http.StatusOK {
		t.Errorf("status = %d, want 200", resp.StatusCode)
	}
}
