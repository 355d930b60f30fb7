package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"syscall"
	"time"

	"github.com/ringcdn/ringcdn/testbed"
)

func latencyRow(a *arena) error {
	servers, err := a.startAll(testbed.Options{}, nginxNoPush, haproxy)
	if err != nil {
		return err
	}
	load := workload{size: small}
	peaks, err := a.raceServers(load, wrk, servers...)
	if err != nil {
		return err
	}
	rate := math.Inf(1)
	for _, peak := range peaks {
		rate = min(rate, peak.perSecond/2)
	}
	medians, tails := make([][]time.Duration, len(servers)), make([][]time.Duration, len(servers))
	for range a.rounds {
		for i, s := range servers {
			times, err := a.paced(s, load, rate)
			if err != nil {
				return fmt.Errorf("%s: %w", s.name, err)
			}
			medians[i], tails[i] = append(medians[i], quantile(times, 0.5)), append(tails[i], quantile(times, 0.99))
		}
	}
	for i, s := range servers {
		a.report(fmt.Sprintf("%s at %.0f a second", s.name, rate),
			fmt.Sprintf("p50 %d µs, p99 %d µs", quantile(medians[i], 0.5).Microseconds(), quantile(tails[i], 0.5).Microseconds()))
	}
	return nil
}

// pacedConn is a connection with one request under way at most.
type pacedConn struct {
	net.Conn
	raw      syscall.RawConn
	due      time.Duration // when its request should have been sent
	received []byte
}

// paced sends requests at a fixed rate for a round, and times each from when
// it was due, so that a stall counts against all that it delays. It spins,
// since no timer is fine enough.
func (a *arena) paced(s server, w workload, rate float64) (times []time.Duration, err error) {
	var free, busy []*pacedConn
	for range loadConnections {
		conn, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(s.http))
		if err != nil {
			return nil, err
		}
		defer func() { _ = conn.Close() }() // all was read
		raw, err := conn.SyscallConn()
		if err := errors.Join(err, w.ask(conn)); err != nil {
			return nil, err
		}
		free = append(free, &pacedConn{Conn: conn, raw: raw, received: make([]byte, 0, 4*w.size)})
	}
	request, interval := []byte(w.request(0)), time.Duration(float64(time.Second)/rate)
	times = make([]time.Duration, 0, a.round/interval+1)
	start := time.Now()
	for next := time.Duration(0); next < a.round || len(busy) > 0; {
		now := time.Since(start)
		if now > a.round+startTimeout {
			return nil, errors.New("responses have stopped")
		}
		if last := len(free) - 1; next <= now && next < a.round && last >= 0 {
			c := free[last]
			c.due, next, free, busy = next, next+interval, free[:last], append(busy, c)
			if _, err := c.Write(request); err != nil {
				return nil, err
			}
		}
		waiting := busy[:0]
		for _, c := range busy {
			switch whole, err := c.receive(w.size); {
			case err != nil:
				return nil, err
			case whole:
				times, free = append(times, time.Since(start)-c.due), append(free, c)
			default:
				waiting = append(waiting, c)
			}
		}
		busy = waiting
	}
	return times, nil
}

// receive reads what has come, and reports whether that ends a 200 of this size.
func (c *pacedConn) receive(size int) (whole bool, err error) {
	var n int
	if err := c.raw.Control(func(fd uintptr) { n, err = syscall.Read(int(fd), c.received[len(c.received):cap(c.received)]) }); err != nil {
		return false, err
	}
	switch {
	case err == syscall.EAGAIN:
		return false, nil
	case err != nil:
		return false, err
	case n == 0:
		return false, io.ErrUnexpectedEOF
	}
	c.received = c.received[:len(c.received)+n]
	head, body, _ := bytes.Cut(c.received, []byte("\r\n\r\n"))
	if len(body) < size {
		return false, nil
	}
	c.received = c.received[:0]
	if len(body) > size || !bytes.HasPrefix(head, []byte("HTTP/1.1 200 ")) {
		return false, fmt.Errorf("got %d bytes after %q", len(body), head)
	}
	return true, nil
}
