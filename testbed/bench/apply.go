package main

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/ringcdn/ringcdn/testbed"
)

func applyRows() []row {
	return []row{{"apply-50", "ringcdn apply adds a site and its certificate files to fifty members under load, from start to exit", applyRow}}
}

func applyRow(b *bench) error {
	origin, err := b.startOrigin()
	if err != nil {
		return err
	}
	bed, err := b.startCDN(testbed.Options{Edges: 49, FrontEnds: 1, Origin: origin.url(), TLS: true})
	if err != nil {
		return err
	}
	load := workload{size: small, objects: 500}
	traffic := testbed.Traffic{
		Clients: 49, Pause: 50 * time.Millisecond, Route: testbed.Among(bed.Edges()...),
		Targets: load.targets(), Body: func(string) []byte { return origin.noise[:small] },
	}
	crowd := traffic.Start(b.ctx)
	defer crowd.Stop()
	b.pause(4 * time.Second) // for the edges to connect to each other
	crowd.Take()

	began, times := time.Now(), make([]time.Duration, b.rounds)
	for i := range times {
		if times[i], err = b.applySite(bed, fmt.Sprint("new", i), origin.url()); err != nil {
			return err
		}
		b.pause(2 * time.Second) // what gossip does next must fail no request either
	}
	tally, slowest := crowd.Take(), quantile(times, 1)
	b.judge("apply", fmt.Sprintf("median %v, slowest %v", quantile(times, 0.5), slowest), "under 2s", slowest < 2*time.Second)
	b.report("load", fmt.Sprintf("%.0f requests a second; the slowest took %v", float64(tally.Requests)/time.Since(began).Seconds(), tally.Slowest.Round(time.Millisecond)))
	b.judge("failed requests", fmt.Sprintf("%d of %d", tally.Failed, tally.Requests), "0", tally.Failed == 0)
	return tally.Err
}

// applySite times the apply of one more site, with a certificate in files that
// no member has, and checks that every member serves it at once.
func (b *bench) applySite(bed *testbed.Bed, site, origin string) (took time.Duration, err error) {
	dir, err := b.tempDir()
	if err != nil {
		return 0, err
	}
	cert, key := bed.CertificatePaths()
	for from, to := range map[string]string{cert: site + ".pem", key: site + ".key"} {
		if err := os.Symlink(from, filepath.Join(dir, to)); err != nil {
			return 0, err
		}
	}
	text, err := bed.ConfigText("", fmt.Sprintf("sites: {%s: {origin: %q}}\ntls: {certificates: [{cert: %[1]s.pem, key: %[1]s.key}]}", site, origin))
	if err != nil {
		return 0, err
	}
	file := filepath.Join(dir, "ringcdn.yaml")
	if err := os.WriteFile(file, text, 0o600); err != nil {
		return 0, err
	}
	start := time.Now()
	if _, err := b.output(b.binary, "apply", "--config", bed.ConfigPath(), file); err != nil {
		return 0, err
	}
	return time.Since(start).Round(time.Millisecond), b.checkServed(bed, site+"."+testbed.Zone)
}

func (b *bench) checkServed(bed *testbed.Bed, host string) error {
	if addrs, err := bed.Resolve(b.ctx, host, netip.Prefix{}); len(addrs) == 0 {
		return fmt.Errorf("after the apply, DNS has no address for %s: %w", host, err)
	}
	client := &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: bed.Roots(), ServerName: host}}
	for _, edge := range bed.Edges() {
		req, err := http.NewRequestWithContext(b.ctx, http.MethodHead, "https://"+edge.HTTPSAddr().String()+objectPrefix(small)+"0", nil)
		if err != nil {
			return err
		}
		req.Host = host
		resp, err := client.RoundTrip(req)
		if err != nil {
			return err
		}
		if err := resp.Body.Close(); err != nil || resp.StatusCode != http.StatusOK {
			return fmt.Errorf("after the apply, %s answers %s with %s", edge.Name, host, resp.Status)
		}
	}
	return nil
}
