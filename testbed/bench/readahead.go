package main

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/ringcdn/ringcdn/ring"
	"github.com/ringcdn/ringcdn/testbed"
	"github.com/ringcdn/ringcdn/testbed/wan"
)

// distantFilm is an origin that takes ranges, and answers each after a delay.
type distantFilm struct {
	body  []byte
	bytes atomic.Int64 // that it was asked for
}

const (
	filmDelay  = 100 * time.Millisecond
	filmBlocks = 64
	filmBlock  = 1 << 20
)

func (f *distantFilm) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	time.Sleep(filmDelay)
	w.Header().Set("Cache-Control", "max-age=3600")
	w.Header().Set("Content-Type", "video/mp4")
	w.Header().Set("Etag", originETag)
	http.ServeContent(countedFilm{w, f}, r, "", time.Time{}, bytes.NewReader(f.body))
}

type countedFilm struct {
	http.ResponseWriter
	film *distantFilm
}

func (w countedFilm) WriteHeader(status int) {
	length, _ := strconv.ParseInt(w.Header().Get("Content-Length"), 10, 64) // 0 without one
	w.film.bytes.Add(length)
	w.ResponseWriter.WriteHeader(status)
}

func readAheadRow(b *bench) error {
	film := &distantFilm{body: make([]byte, filmBlocks*filmBlock)}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	server := &http.Server{Handler: film, ReadHeaderTimeout: time.Minute}
	go func() { _ = server.Serve(listener) }() // until it is closed
	b.cleanup(server.Close)
	bed, err := b.startCDN(testbed.Options{Edges: 3, FrontEnds: 1, Origin: "http://" + listener.Addr().String()})
	if err != nil {
		return err
	}
	client := &http.Transport{}
	defer client.CloseIdleConnections()
	site, err := ring.NewSite(testbed.Site, nil, "")
	if err != nil {
		return err
	}
	edges, err := bed.Ring("")
	if err != nil {
		return err
	}

	// With nothing fetched ahead, each range costs one wait for the origin.
	seeks := atRandom()
	unaided, err := b.play(client, bed.Edges()[0], "/seeks", seeks)
	if err != nil {
		return err
	}
	b.report("at random", fmt.Sprintf("%.1f MiB/s", unaided))
	cost := film.bytes.Load()
	b.judge("at random, the origin sends", describeBytes(cost), "only what was read", cost == int64(len(seeks))*filmBlock)

	for place, way := range []string{"from the owner", "through another edge"} {
		target := fmt.Sprint("/film", place)
		rate, err := b.play(client, bed.Member(slices.Collect(edges.Preference(site.Slot(target)))[place]), target, inOrder())
		if err != nil {
			return err
		}
		b.judge("in order, "+way, fmt.Sprintf("%.1f MiB/s", rate), "4 times that at random", rate >= 4*unaided)
	}
	return nil
}

func atRandom() []int { return rand.New(rand.NewPCG(1, 2)).Perm(filmBlocks)[:filmBlocks/2] }

func inOrder() (blocks []int) {
	for i := range filmBlocks {
		blocks = append(blocks, i)
	}
	return blocks
}

// play asks for a film's blocks one after the other.
func (b *bench) play(client *http.Transport, edge *testbed.Member, target string, blocks []int) (mibPerSecond float64, err error) {
	began := time.Now()
	for _, i := range blocks {
		resp, err := b.askEdge(client, edge, testbed.Host, target, fmt.Sprintf("bytes=%d-%d", i*filmBlock, (i+1)*filmBlock-1))
		if err == nil {
			err = discardBody(resp, filmBlock)
		}
		if err != nil {
			return 0, err
		}
	}
	return float64(len(blocks)) / time.Since(began).Seconds(), nil
}

const readAheadWAN = "read-ahead-wan"

func readAheadWANRow(b *bench) error {
	if !wan.IsIsolated() {
		return b.rerunIsolated("-rows", readAheadWAN, "-binary", b.binary)
	}
	network, err := wan.New()
	if err != nil {
		return err
	}
	b.cleanup(network.Close)
	addr := netip.MustParseAddrPort("10.0.0.100:8000")
	enter, err := network.AddHost(addr.Addr())
	if err = errors.Join(err, os.WriteFile(filepath.Join(b.dir, "film.mp4"), make([]byte, filmBlocks*filmBlock), 0o644)); err != nil {
		return err
	}
	anyCore := fmt.Sprint("0-", runtime.NumCPU()-1)
	if _, err := b.startServer(anyCore, addr, append(enter, b.binary, "origin", "--dir", b.dir, "--http", addr.String())...); err != nil {
		return err
	}
	var placing error
	bed, err := b.startCDN(testbed.Options{
		Edges: 1, FrontEnds: 1, Origin: "http://" + addr.String(), Site: "rules: [{min_ttl: 1h}]", Config: wan.Config,
		Customize: func(spec *testbed.Spec) { placing = errors.Join(placing, network.Place(spec)) },
	})
	if err = errors.Join(placing, err); err != nil {
		return err
	}
	network.Impair(filmDelay/2, 0)
	client := &http.Transport{}
	defer client.CloseIdleConnections()
	unaided, err := b.play(client, bed.Edges()[0], "/film.mp4?seeks", atRandom())
	if err != nil {
		return err
	}
	// The seeks pay for a new connection's slow start, so they flatter reading ahead.
	// The bound is what a player could get without it, on a connection at full speed.
	bound := 1 / filmDelay.Seconds()
	b.report("at random, on a new connection, with nothing read ahead", fmt.Sprintf("%.1f MiB/s", unaided))
	b.report("the most with nothing read ahead: one range in a round trip", fmt.Sprintf("%.1f MiB/s", bound))
	for i, viewer := range []string{"in order, opening connections", "in order, with those open"} {
		rate, err := b.play(client, bed.Edges()[0], fmt.Sprint("/film.mp4?", i), inOrder())
		if err != nil {
			return err
		}
		measured := fmt.Sprintf("%.1f MiB/s: %.1f times the rate at random, %.1f times that most", rate, rate/unaided, rate/bound)
		b.judge(viewer, measured, "4 times the rate at random, which is the lower of the two", rate >= 4*unaided)
	}
	return nil
}
