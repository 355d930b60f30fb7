package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"time"
)

// The healthy site's traffic.
const (
	visitInterval   = time.Millisecond
	visitTimeout    = 5 * time.Second // a request that takes longer is lost
	popularObjects  = 2000            // 21 MiB
	missEvery       = 10              // requests
	mediumEvery     = 10              // objects; the rest are small
	requestsPerConn = 20              // so that the server must keep accepting
	keptConns       = 64
)

// visitors are the healthy site's clients. They never wait for one response
// before the next request, and never try again.
type visitors struct {
	origin *origin
	server netip.AddrPort
	dialer net.Dialer
	idle   chan *visitorConn
	random *rand.Rand
	unseen int // the first object that has not been asked for
}

type visitorConn struct {
	net.Conn
	in       *bufio.Reader
	requests int
}

// service is how a server treated the visitors for a while.
type service struct {
	times     []time.Duration // of every request; visitTimeout for a lost one
	lost      int
	firstLoss error
	fetches   int64 // as the origin counts
}

func (s service) hitPercent() float64 {
	return 100 * max(0, 1-float64(s.fetches)/float64(len(s.times)-s.lost))
}

// newVisitors returns visitors with an address of their own, whose popular
// objects the server has seen twice.
func (a *arena) newVisitors(s server) (*visitors, error) {
	from, err := a.host()
	if err != nil {
		return nil, err
	}
	v := visitorsOf(a.origin, s.http, from)
	a.cleanup(v.close)
	for i := range 2 * popularObjects {
		if err := v.fetch(i % popularObjects); err != nil {
			return nil, fmt.Errorf("warm the healthy site: %w", err)
		}
	}
	return v, nil
}

func visitorsOf(o *origin, server netip.AddrPort, from netip.Addr) *visitors {
	return &visitors{
		origin: o,
		server: server,
		dialer: net.Dialer{LocalAddr: &net.TCPAddr{IP: from.AsSlice()}, Timeout: visitTimeout},
		idle:   make(chan *visitorConn, keptConns),
		random: rand.New(rand.NewPCG(1, 1)), // every server gets the same requests
		unseen: popularObjects,
	}
}

func (v *visitors) close() (err error) {
	for len(v.idle) > 0 {
		err = cmp.Or(err, (<-v.idle).Close())
	}
	return err
}

// visit sends requests until ctx ends, and waits for their responses. It times
// each from its own start, since timers are coarser than a response is quick.
func (v *visitors) visit(ctx context.Context) (s service) {
	var (
		mu       sync.Mutex
		requests sync.WaitGroup
	)
	before := v.origin.requests.Load()
	for i := range ticks(ctx, math.MaxInt, visitInterval) {
		object := v.random.IntN(popularObjects)
		if i%missEvery == 0 {
			object = v.unseen
			v.unseen++
		}
		requests.Go(func() {
			start := time.Now()
			err := v.fetch(object)
			took := time.Since(start)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				took, s.firstLoss = visitTimeout, cmp.Or(s.firstLoss, err)
				s.lost++
			}
			s.times = append(s.times, took)
		})
	}
	requests.Wait()
	s.fetches = v.origin.requests.Load() - before
	return s
}

// fetch asks for an object, on a connection that is free or else a new one.
func (v *visitors) fetch(object int) error {
	deadline := time.Now().Add(visitTimeout)
	var c *visitorConn
	select {
	case c = <-v.idle:
	default:
		conn, err := v.dialer.Dial("tcp", v.server.String())
		if err != nil {
			return err
		}
		c = &visitorConn{Conn: conn, in: bufio.NewReader(conn)}
	}
	size := small
	if object%mediumEvery == 0 {
		size = medium
	}
	w := workload{size: size}
	target := distinctPrefix + w.target(object)
	err := cmp.Or(c.SetDeadline(deadline), c.exchange("GET "+target+w.afterTarget(), v.origin.distinctBody(target, size)))
	if err == nil && c.requests < requestsPerConn {
		select {
		case v.idle <- c:
			return nil
		default:
		}
	}
	return cmp.Or(err, c.Close())
}

// exchange sends a request, and checks every byte of the response's body.
func (c *visitorConn) exchange(request string, want []byte) error {
	c.requests++
	if _, err := io.WriteString(c, request); err != nil {
		return err
	}
	resp, err := http.ReadResponse(c.in, nil)
	if err != nil {
		return err
	}
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("got a %d, with Cache-Status %q", resp.StatusCode, resp.Header.Get("Cache-Status"))
	}
	body := bodies.Get().(*bytes.Buffer)
	defer bodies.Put(body)
	body.Reset()
	if _, err := body.ReadFrom(resp.Body); err != nil {
		return err
	}
	if !bytes.Equal(body.Bytes(), want) {
		return fmt.Errorf("got %d bytes that are not the object's %d", body.Len(), len(want))
	}
	return nil
}

// bodies are reused, so that collecting garbage seldom delays a visitor.
var bodies = sync.Pool{New: func() any { return new(bytes.Buffer) }}
