package main

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"fmt"
	"os/exec"
	"time"

	"github.com/quic-go/quic-go/http3"

	"github.com/ringcdn/ringcdn/testbed"
)

// reportRows have no target.
func reportRows() []row {
	return []row{
		{"handshakes", "full TLS 1.3 handshakes (X25519, ECDSA P-256), each with one hit", inArena(handshakesRow)},
		{"h3", "HTTP/3 hits of 1 KiB, 16 connections of 4 streams", inArena(http3Row)},
		{"latency", "latency of 1 KiB hits, sent on schedule at half of the slowest server's peak", inArena(latencyRow)},
		{"idle", "resident memory for 10,000 idle HTTP/1.1 connections", inArena(func(a *arena) error { return idleRow(a, false) })},
		{"idle-tls", "resident memory for 10,000 idle HTTP/1.1 connections under TLS", inArena(func(a *arena) error { return idleRow(a, true) })},
		{"url", "ringcdn url on a million lines", inArena(urlRow)},
	}
}

func handshakesRow(a *arena) error {
	servers, err := a.startAll(testbed.Options{}, nginx, haproxy)
	if err != nil {
		return err
	}
	scores, err := a.raceServers(workload{size: small, tls: true}, handshakes, servers...)
	if err == nil {
		a.compare(scores, 0)
	}
	return err
}

// handshakes is a generator that makes a connection for each request.
func handshakes(a *arena, s server, w workload, d time.Duration) (int64, error) {
	config := a.trust()
	config.MinVersion, config.CurvePreferences = tls.VersionTLS13, []tls.CurveID{tls.X25519}
	return a.repeat(d, 16, func(int) error {
		conn, err := tls.Dial("tcp", s.https.String(), config)
		if err != nil {
			return err
		}
		return cmp.Or(w.ask(conn), conn.Close())
	})
}

func http3Row(a *arena) error {
	servers, err := a.startAll(testbed.Options{})
	if err == nil {
		_, err = a.raceServers(workload{size: small, tls: true}, overHTTP3, servers...)
	}
	return err
}

// overHTTP3 is the generator for HTTP/3.
func overHTTP3(a *arena, s server, w workload, d time.Duration) (int64, error) {
	var transports [16]http3.Transport
	for i := range transports {
		transports[i].TLSClientConfig, transports[i].DisableCompression = a.trust(), true
		defer func() { _ = transports[i].Close() }() // all was read
	}
	return a.repeat(d, 4*len(transports), func(worker int) error {
		return w.check(getSite(a.ctx, &transports[worker%len(transports)], w.url(s)+w.target(0)))
	})
}

func idleRow(a *arena, secure bool) error {
	const connections = 10_000
	a.connections = connections + 1000
	servers, err := a.startAll(testbed.Options{}, nginx, haproxy)
	if err != nil {
		return err
	}
	for _, s := range servers {
		before, after, err := a.holdIdle(s, workload{size: small, tls: secure}, connections)
		if err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		// nginx pays for part of each connection when it starts, hence the totals.
		a.report(s.name, fmt.Sprintf("%5.1f KiB each, from %d to %d MiB", float64(after-before)/connections/1024, before>>20, after>>20))
	}
	return nil
}

// holdIdle returns a server's resident memory before and after so many
// connections have each had one response.
func (a *arena) holdIdle(s server, w workload, connections int) (before, after int64, err error) {
	if err := a.warm(s, w); err != nil {
		return 0, 0, err
	}
	if before, err = statusBytes("VmRSS", family(s.pids...)...); err != nil {
		return 0, 0, err
	}
	for range connections {
		conn, err := a.dial(s, w.tls)
		if err != nil {
			return 0, 0, err
		}
		defer func() { _ = conn.Close() }() // all was read
		if err := cmp.Or(w.ask(conn), a.ctx.Err()); err != nil {
			return 0, 0, err
		}
	}
	after, err = statusBytes("VmRSS", family(s.pids...)...)
	return before, after, err
}

func urlRow(a *arena) error {
	if _, err := a.startAll(testbed.Options{}); err != nil { // for its config
		return err
	}
	const lines = 1_000_000
	var urls []byte
	for i := range lines {
		urls = fmt.Appendf(urls, "https://%s/video/%d/segment-%d.ts\n", testbed.Host, i/100, i%100)
	}
	var times []time.Duration
	for range a.rounds {
		cmd := exec.CommandContext(a.ctx, a.binary, "url", "--config", a.bed.ConfigPath())
		cmd.Stdin = bytes.NewReader(urls)
		out, err := cmd.Output()
		if err != nil {
			return fmt.Errorf("ringcdn url: %w", err)
		}
		if hashed := bytes.Count(out, []byte("--"+testbed.Host+"/")); hashed != lines {
			return fmt.Errorf("ringcdn url printed %d hashed URLs for %d lines", hashed, lines)
		}
		times = append(times, cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())
	}
	a.report("ringcdn", fmt.Sprintf("%.2f CPU-seconds", quantile(times, 0.5).Seconds()))
	return nil
}
