package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"time"

	"github.com/quic-go/quic-go/http3"

	"github.com/ringcdn/ringcdn/testbed"
	"github.com/ringcdn/ringcdn/testbed/wan"
)

const (
	lossyRow      = "lossy"
	lossyRTT      = 80 * time.Millisecond
	lossyFileSize = 64 << 20
	lossyTime     = 6 * time.Second // of a download, unless it ends sooner
)

func lossyRows() []row {
	return []row{{lossyRow, "one download over 80 ms, in MB/s, from hosts whose default sender is loss-based; needs root", func(b *bench) error {
		if !wan.IsIsolated() {
			return b.rerunIsolated("-rows", lossyRow, "-binary", b.binary, "-rounds", fmt.Sprint(b.rounds))
		}
		return inArena(measureLossy)(b)
	}}}
}

// farHost is a host of a [wan.Network].
type farHost struct {
	addr  netip.Addr
	enter []string // the start of a command that runs there
}

// setSender sets a host's default. A namespace may choose reno, but not cubic.
func (b *bench) setSender(enter []string, sender string) error {
	_, err := b.output(enter[0], slices.Concat(enter[1:], []string{"sysctl", "-w", "net.ipv4.tcp_congestion_control=" + sender})...)
	return err
}

// download is one way to fetch the file.
type download struct {
	name   string
	server server
	quic   bool
}

func measureLossy(a *arena) error {
	network, downloads, err := a.startLossy()
	if err != nil {
		return err
	}
	network.MoveCaller(true)
	for _, loss := range []float64{0, 0.001, 0.01} {
		network.Impair(lossyRTT/2, loss)
		rates := make([][]float64, len(downloads))
		for range a.rounds {
			for i, d := range downloads {
				rate, err := a.timeDownload(d)
				if err != nil {
					return fmt.Errorf("%s: %w", d.name, err)
				}
				rates[i] = append(rates[i], rate)
			}
		}
		medians := make([]float64, len(downloads))
		for i, d := range downloads {
			medians[i] = quantile(rates[i], 0.5)
			a.report(fmt.Sprintf("%g%% lost: %s", 100*loss, d.name), fmt.Sprintf("%5.1f (%.1f to %.1f)", medians[i], slices.Min(rates[i]), slices.Max(rates[i])))
		}
		ours, asInstalled, withBBR := medians[0], medians[len(medians)-2], medians[len(medians)-1]
		if loss > 0 {
			a.judgeRatio("ringcdn / nginx", fmt.Sprintf("%5.2f", ours/asInstalled), ours/asInstalled, 2)
		}
		a.judgeRatio("ringcdn / nginx with BBR", fmt.Sprintf("%5.2f", ours/withBBR), ours/withBBR, 0.95)
	}
	return nil
}

// startLossy returns ringcdn's downloads, then nginx's without and with BBR.
func (a *arena) startLossy() (network *wan.Network, downloads []download, err error) {
	if network, err = wan.New(); err != nil {
		return nil, nil, err
	}
	a.cleanup(network.Close)
	if a.origin, err = a.startOriginOnWAN(); err != nil {
		return nil, nil, err
	}
	var placing error
	ours, err := a.startEdges("ringcdn", testbed.Options{FrontEnds: 1, Config: wan.Config, Customize: func(spec *testbed.Spec) {
		own := len(spec.Command)
		if err := network.Place(spec); err != nil {
			placing = err
			return
		}
		placing = errors.Join(placing, a.setSender(spec.Command[:len(spec.Command)-own], "reno"))
	}})
	if err = errors.Join(placing, err); err != nil {
		return nil, nil, err
	}
	downloads = []download{{"ringcdn", ours, false}, {"ringcdn, HTTP/3", ours, true}}
	for i, sender := range []string{"reno", "bbr"} {
		a.nextHost = &farHost{addr: netip.AddrFrom4([4]byte{10, 0, 0, byte(100 + i)})}
		if a.nextHost.enter, err = network.AddHost(a.nextHost.addr); err != nil {
			return nil, nil, err
		}
		if err := a.setSender(a.nextHost.enter, sender); err != nil {
			return nil, nil, err
		}
		peer, err := nginx(a)
		if err != nil {
			return nil, nil, err
		}
		downloads = append(downloads, download{"nginx, " + sender, peer, false})
	}
	for _, d := range downloads {
		if err := a.warm(d.server, workload{size: lossyFileSize, tls: true}); err != nil {
			return nil, nil, err
		}
	}
	return network, downloads, nil
}

// timeDownload returns the MB/s of a download on a new connection.
func (a *arena) timeDownload(d download) (float64, error) {
	overTCP := &http.Transport{TLSClientConfig: a.trust(), ForceAttemptHTTP2: true}
	overQUIC := &http3.Transport{TLSClientConfig: a.trust()}
	defer overTCP.CloseIdleConnections()
	defer func() { _ = overQUIC.Close() }() // only read
	var transport http.RoundTripper = overTCP
	if d.quic {
		transport = overQUIC
	}
	ctx, cancel := context.WithTimeout(a.ctx, lossyTime)
	defer cancel()
	load := workload{size: lossyFileSize, tls: true}
	start := time.Now()
	resp, err := getSite(ctx, transport, load.url(d.server)+load.target(0))
	if err != nil {
		return 0, err
	}
	defer func() { _ = resp.Body.Close() }() // only read
	if resp.StatusCode != http.StatusOK || resp.ProtoMajor < 2 {
		return 0, fmt.Errorf("got a %d over %s", resp.StatusCode, resp.Proto)
	}
	n, err := io.Copy(io.Discard, resp.Body)
	if err != nil && ctx.Err() == nil {
		return 0, err
	}
	return float64(n) / 1e6 / time.Since(start).Seconds(), nil
}
