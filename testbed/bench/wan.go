package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/ringcdn/ringcdn/edge/wire"
	"github.com/ringcdn/ringcdn/testbed"
	"github.com/ringcdn/ringcdn/testbed/wan"
)

const wanRow = "wan"

func wanRows() []row {
	watch := flag.Duration("wan-time", 5*time.Minute, "how long the wan row watches the members")
	apart := flag.Duration("wan-rtt", 150*time.Millisecond, "the round trip between members in the wan row")
	return []row{{wanRow, "six members in network namespaces, far apart and with 1% loss; needs root", func(b *bench) error {
		if !wan.IsIsolated() {
			return b.rerunIsolated("-rows", wanRow, "-binary", b.binary, "-wan-time", watch.String(), "-wan-rtt", apart.String())
		}
		return b.measureWAN(*watch, *apart)
	}}}
}

// rerunIsolated runs the benchmark again in a network namespace, and shows its figures.
func (b *bench) rerunIsolated(args ...string) error {
	cmd, err := wan.Isolated(b.ctx, args...)
	if err != nil {
		return err
	}
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // so that it cleans up
	out, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w: %s", err, bytes.TrimSpace(out))
	}
	for line := range strings.Lines(string(out)) {
		if strings.HasPrefix(line, " ") {
			fmt.Print(line)
		}
	}
	return nil
}

func (b *bench) measureWAN(watch, apart time.Duration) error {
	network, bed, err := b.startOverWAN()
	if err != nil {
		return err
	}
	network.Impair(apart/2, 0.01)

	var requests, failed int
	var purges []time.Duration
	client := &http.Client{Transport: &http.Transport{}, Timeout: 10 * time.Second}
	for end := time.Now().Add(watch); time.Now().Before(end) && b.ctx.Err() == nil; b.pause(time.Second) {
		target := workload{size: small}.target(len(purges) % 20)
		for _, edge := range bed.Edges() {
			requests++
			if askEdge(client, edge, target) != nil {
				failed++
			}
		}
		start := time.Now()
		if err := b.purge(bed, "http://"+testbed.Host+target); err != nil {
			failed++
		}
		purges = append(purges, time.Since(start).Round(time.Millisecond))
	}
	if len(purges) == 0 {
		return errors.New("-wan-time is too short")
	}
	down := 0
	for _, m := range bed.Members() {
		down += strings.Count(m.Log(), "member is down")
	}
	b.judge(fmt.Sprintf("declared down in %v, %v apart", watch, apart), fmt.Sprint(down), "0", down == 0)
	b.report("requests and purges that failed", fmt.Sprint(failed, " of ", requests+len(purges)))
	b.report("purge", fmt.Sprintf("median %v, slowest %v", quantile(purges, 0.5), quantile(purges, 1)))
	return b.timeHealing(network, bed)
}

func (b *bench) startOverWAN() (*wan.Network, *testbed.Bed, error) {
	network, err := wan.New()
	if err != nil {
		return nil, nil, err
	}
	b.cleanup(network.Close)
	origin, err := b.startOriginOnWAN()
	if err != nil {
		return nil, nil, err
	}
	var placing error
	bed, err := b.startCDN(testbed.Options{Edges: 5, FrontEnds: 1, Origin: origin.url(), Config: wan.Config, Customize: func(spec *testbed.Spec) {
		placing = errors.Join(placing, network.Place(spec))
	}})
	return network, bed, errors.Join(placing, err)
}

// startOriginOnWAN starts an origin that other hosts can reach.
func (b *bench) startOriginOnWAN() (*origin, error) {
	o, err := b.startOrigin()
	if err != nil {
		return nil, err
	}
	server := wire.New(wire.Options{Handler: o})
	b.cleanup(func() error {
		server.Close()
		return nil
	})
	o.addr, err = server.ListenHTTP(wan.Caller + ":0")
	return o, err
}

func askEdge(client *http.Client, edge *testbed.Member, target string) error {
	req, err := http.NewRequest(http.MethodGet, "http://"+edge.HTTPAddr().String()+target, nil)
	if err != nil {
		return err
	}
	req.Host = testbed.Host
	return workload{size: small}.check(client.Do(req))
}

// timeHealing cuts the cluster in two for longer than gossip remembers the dead.
func (b *bench) timeHealing(network *wan.Network, bed *testbed.Bed) error {
	const apart = time.Minute
	members := bed.Members()
	for _, here := range members[:len(members)/2] {
		for _, there := range members[len(members)/2:] {
			network.Cut(here.Addr, there.Addr)
			network.Cut(there.Addr, here.Addr)
		}
	}
	b.pause(apart)
	network.Heal()
	start := time.Now()
	if err := bed.Settle(b.ctx); err != nil {
		return err
	}
	b.report("one ring after a minute's partition", time.Since(start).Round(10*time.Millisecond).String())
	return nil
}
