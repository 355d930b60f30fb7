package main

import (
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/miekg/dns"
	"golang.org/x/sync/errgroup"

	"github.com/ringcdn/ringcdn/ring"
	"github.com/ringcdn/ringcdn/testbed"
)

const (
	// floodRate is some four times what one core can sign.
	floodRate  = 100_000
	floodNames = 400_000 // far more than a front end keeps signatures for

	// goodTimeout is when a resolver would give up on a near server, and try another.
	goodTimeout = 100 * time.Millisecond
)

func floodRow(a *arena) error {
	ours, knot, good, err := a.startSigners()
	if err != nil {
		return err
	}
	for _, flood := range []struct {
		name  string
		query func(i int) query
	}{
		{"random names", func(i int) query { return signedQuery(fmt.Sprint("r", i, ".missing.", testbed.Zone), dns.TypeA) }},
		{"all hashed names", func(i int) query {
			return signedQuery(testbed.HashedHost(ring.Slot(i/3)), []uint16{dns.TypeA, dns.TypeAAAA, dns.TypeTXT}[i%3])
		}},
	} {
		packets := make([][]byte, floodNames)
		for i := range packets {
			if packets[i], err = flood.query(i).Pack(); err != nil {
				return err
			}
		}
		for _, s := range []server{ours, knot} {
			share, figure, err := a.askDuringFlood(s.dns, packets, good)
			switch what := s.name + ", " + flood.name; {
			case err != nil:
				return fmt.Errorf("%s: %w", what, err)
			case s.name == ours.name:
				a.judge(what, figure, "99%", share >= 0.99)
			default:
				a.report(what, figure)
			}
		}
	}
	return nil
}

// sendFlood sends packets at floodRate. Like a forger, and unlike dnsperf, it does not wait for replies.
func (a *arena) sendFlood(addr netip.AddrPort, packets [][]byte, d time.Duration) (sent int, err error) {
	conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(addr))
	if err != nil {
		return 0, err
	}
	defer func() { _ = conn.Close() }() // nothing is buffered
	for start := time.Now(); time.Since(start) < d && a.ctx.Err() == nil; a.pause(time.Millisecond / 2) {
		// After a stall, it catches up by no more than this at a time.
		const most = floodRate / 200
		for due := min(int(floodRate*time.Since(start).Seconds()), sent+most); sent < due; sent++ {
			if _, err := conn.Write(packets[sent%len(packets)]); err != nil {
				return sent, err
			}
		}
	}
	return sent, a.ctx.Err()
}

// askDuringFlood returns the share of good queries that get a signed answer over UDP in time.
func (a *arena) askDuringFlood(addr netip.AddrPort, packets [][]byte, good []query) (share float64, figure string, err error) {
	d := a.round * time.Duration(a.rounds)
	var flood errgroup.Group
	var sent int
	flood.Go(func() (err error) {
		sent, err = a.sendFlood(addr, packets, d)
		return err
	})
	client, asked := dns.Client{Timeout: goodTimeout}, 0
	var times []time.Duration
	for end := time.Now().Add(d); time.Now().Before(end); asked++ {
		a.pause(time.Millisecond)
		if reply, took, err := client.Exchange(good[asked%len(good)].Msg, addr.String()); err == nil && signatureOf(reply) != nil {
			times = append(times, took)
		}
	}
	if err := flood.Wait(); err != nil {
		return 0, "", err
	}
	if due := floodRate * d.Seconds(); float64(sent) < 0.9*due {
		return 0, "", fmt.Errorf("only %d of the flood's %.0f queries were sent; the machine is too busy", sent, due)
	}
	share = float64(len(times)) / float64(asked)
	figure = fmt.Sprintf("%5.1f%% of %d answered, beside %.0f a second", 100*share, asked, float64(sent)/d.Seconds())
	if len(times) > 0 {
		figure += fmt.Sprintf("; median %v, p99 %v", quantile(times, 0.5).Round(time.Microsecond), quantile(times, 0.99).Round(time.Microsecond))
	}
	return share, figure, nil
}
