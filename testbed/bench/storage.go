package main

import (
	"cmp"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/ringcdn/ringcdn/ring"
	"github.com/ringcdn/ringcdn/testbed"
)

func storageRows() []row {
	trace := flag.String("trace", "", "the `file` that the trace row replays: big-endian 32-bit object ids, plain or .xz")
	return []row{
		{"trace", "hit ratio of four edges of 32 MiB on a trace, as 64 KiB objects",
			inArena(func(a *arena) error { return a.replayTrace(*trace) })},
		{"disk-crash", "what is still cached after SIGKILL, of a set four times the memory",
			inArena(func(a *arena) error {
				// Loopback can bring large objects faster than a disk takes them, so they also come spaced out.
				return errors.Join(a.crashWithSet(workload{size: 8 << 10}), a.crashWithSet(workload{size: medium}),
					a.crashWithSet(workload{size: mebibyte}), a.crashWithSet(workload{size: mebibyte, gap: 5 * time.Millisecond}))
			})},
		{"disk-million", "starting with a million objects on disk and a 64 MiB cache",
			inArena(startWithAMillion)},
	}
}

func (b *bench) readTrace(path string) (names []string, err error) {
	data, err := os.ReadFile(path)
	if err == nil && strings.HasSuffix(path, ".xz") {
		var text string
		text, err = b.output("xz", "-dc", path)
		data = []byte(text)
	}
	if err != nil {
		return nil, err
	}
	if len(data) == 0 || len(data)%4 != 0 {
		return nil, fmt.Errorf("%s: %d bytes are not a list of 32-bit ids", path, len(data))
	}
	for id := range slices.Chunk(data, 4) {
		names = append(names, strconv.Itoa(int(binary.BigEndian.Uint32(id))))
	}
	return names, nil
}

// replayTrace sends each request to its owner, as DNS would, one at a time.
func (a *arena) replayTrace(path string) error {
	const edges, memory, size = 4, 32 * mebibyte, 64 << 10
	if path == "" {
		a.report("not measured", "give a trace with -trace")
		return nil
	}
	names, err := a.readTrace(path)
	if err != nil {
		return err
	}
	if _, err := a.startEdges("ringcdn", testbed.Options{Edges: edges, Config: fmt.Sprintf("cache: {memory: %d}", memory)}); err != nil {
		return err
	}
	conns := map[string]net.Conn{}
	for _, edge := range a.bed.Edges() {
		if conns[edge.Name], err = a.dial(server{http: edge.HTTPAddr()}, false); err != nil {
			return err
		}
		a.cleanup(conns[edge.Name].Close)
	}
	owners, ringErr := a.bed.Ring("")
	site, siteErr := ring.NewSite(testbed.Site, nil, "")
	if err := cmp.Or(ringErr, siteErr); err != nil {
		return err
	}
	for i := range names {
		w := workload{size: size, names: names[i : i+1]}
		if err := cmp.Or(a.ctx.Err(), w.ask(conns[owners.Owner(site.Slot(w.target(0)))])); err != nil {
			return err
		}
	}
	ratio, ideal := 1-float64(a.origin.requests.Load())/float64(len(names)), lruHitRatio(names, edges*memory/size)
	a.judge(fmt.Sprintf("hit ratio over %d requests", len(names)), fmt.Sprintf("%.3f", ratio), fmt.Sprintf("%.3f, as one ideal LRU", ideal), ratio >= ideal)
	return nil
}

func lruHitRatio(names []string, room int) float64 {
	lru, _ := simplelru.NewLRU[string, bool](room, nil) // room is positive
	hits := 0
	for _, name := range names {
		if lru.Contains(name) {
			hits++
		}
		lru.Add(name, true)
	}
	return float64(hits) / float64(len(names))
}

// diskMemory is the memory of the edges that are killed.
const diskMemory = 64 * mebibyte

// fillAndKill has an edge with a disk fetch a set, and kills it as the last response ends.
func (a *arena) fillAndKill(w workload) (server, *testbed.Member, error) {
	s, err := a.startEdges("ringcdn", testbed.Options{Config: fmt.Sprintf("cache: {memory: %d, disk: 2GiB}", diskMemory)})
	if err != nil {
		return s, nil, err
	}
	edge := a.bed.Edges()[0]
	return s, edge, cmp.Or(a.fetchAll(s, w), edge.Kill())
}

// judgeKept asks for a whole set, and judges how much of it was cached.
func (a *arena) judgeKept(s server, w workload) error {
	before := a.origin.requests.Load()
	if err := a.fetchAll(s, w); err != nil {
		return err
	}
	kept := 100 - 100*float64(a.origin.requests.Load()-before)/float64(w.objects)
	what := fmt.Sprintf("still cached, of %d objects of %d B", w.objects, w.size)
	if w.gap > 0 {
		what += fmt.Sprintf(", %v apart", w.gap)
	}
	a.judge(what, fmt.Sprintf("%.2f%%", kept), "98%", kept >= 98)
	return nil
}

func (a *arena) crashWithSet(w workload) error {
	w.objects = 4 * diskMemory / w.size
	s, edge, err := a.fillAndKill(w)
	if err != nil {
		return err
	}
	if err := edge.Start(a.ctx); err != nil {
		return err
	}
	return a.judgeKept(s, w)
}

func startWithAMillion(a *arena) error {
	w := workload{size: 100, objects: 1_000_000}
	s, edge, err := a.fillAndKill(w)
	if err != nil {
		return err
	}
	began, before := time.Now(), a.origin.requests.Load()
	if err := edge.Start(a.ctx); err != nil {
		return err
	}
	if err := a.fetchAll(s, workload{size: w.size}); err != nil {
		return err
	}
	took := time.Since(began)
	if a.origin.requests.Load() != before {
		return errors.New("the first request after the start was a miss")
	}
	a.judge("from the start to a hit from disk", took.Round(time.Millisecond).String(), "2s", took <= 2*time.Second)
	return a.judgePeak(edge.PID(), diskMemory, func() error { return a.judgeKept(s, w) })
}
