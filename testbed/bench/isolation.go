package main

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ringcdn/ringcdn/testbed"
)

// The isolation rows have two sites on one server: the testbed's own, which is
// healthy, and this one.
const (
	troubledSite = "troubled"
	troubledHost = troubledSite + "." + testbed.Zone
)

const (
	sharedCache    = 64 * mebibyte
	sharedFiles    = 16384 // each server's limit on open files
	undisturbedFor = 5 * time.Second

	// What the memory bound allows for each.
	idleAllowance     = 32 << 10
	transferAllowance = 128 << 10
)

func isolationRows() []row {
	var rows []row
	for _, t := range troubles() {
		rows = append(rows, row{"isolation-" + t.name, "a healthy site, while another has " + t.about, inArena(t.measure)})
	}
	return append(rows, row{"isolation-burst", "3,000 misses at once, for an origin that takes 20 connections", inArena(burstRow)})
}

// twoSites is how the troubled site is set up beside the healthy one.
type twoSites struct {
	troubledOrigin    netip.AddrPort
	originConnections int // to that origin; 0 is the server's default
}

func withFileLimit(command []string) []string {
	return append([]string{"prlimit", fmt.Sprint("--nofile=", sharedFiles)}, command...)
}

func (sites twoSites) startEdge(a *arena) (server, error) {
	site := fmt.Sprintf("origin: 'http://%s', purge: {allow: [127.0.0.0/8]}", sites.troubledOrigin)
	if sites.originConnections > 0 {
		site += fmt.Sprint(", origin_connections: ", sites.originConnections)
	}
	return a.startEdges("ringcdn", testbed.Options{
		Config:    fmt.Sprintf("{cache: {memory: %d}, sites: {%s: {%s}}}", sharedCache, troubledSite, site),
		Customize: func(spec *testbed.Spec) { spec.Command = withFileLimit(spec.Command) },
	})
}

// replaceWithNginx ends the edge, which would share nginx's core, and starts nginx.
func (sites twoSites) replaceWithNginx(a *arena) (server, error) {
	if err := a.bed.Edges()[0].Kill(); err != nil {
		return server{}, err
	}
	a.connections = sharedFiles
	return a.startPeer("nginx", "nginx-sites.conf", []string{
		"@CACHE_BYTES@", strconv.Itoa(sharedCache), "@HEALTHY_NAME@", testbed.Host, "@TROUBLED_NAME@", troubledHost,
		"@DOWNLOAD_BYTES@", strconv.Itoa(coldDownload),
		"@TROUBLED_ORIGIN@", sites.troubledOrigin.String(), "@ORIGIN_CONNECTIONS@", strconv.Itoa(sites.originConnections),
	}, func(dir, config string) []string { return withFileLimit(nginxCommand(dir, config)) })
}

// ordeal is what was measured of one server through one trouble.
type ordeal struct {
	undisturbed, disturbed service
	trouble                tally
	descriptors            int // the server's, at the end
	peakMemory             int64
	socketMemory           int64         // the whole host's, at the end
	cpu                    time.Duration // the server's, through the trouble
}

// measure puts ringcdn through the trouble, and then nginx.
func (t trouble) measure(a *arena) error {
	origin, err := a.newServer("the troubled origin")
	if err != nil {
		return err
	}
	sites := twoSites{troubledOrigin: origin.http}
	edge, err := sites.startEdge(a)
	if err != nil {
		return err
	}
	o, err := a.endure(edge, t, sites)
	if err != nil {
		return fmt.Errorf("ringcdn: %w", err)
	}
	a.reportTrouble(edge, o)
	o.reportService(a.judge)
	a.judgeMemory(o.peakMemory, memoryBound(sharedCache)+o.trouble.Idle*idleAllowance+o.trouble.Transfers.Peak*transferAllowance)

	if t.protocol == http3Protocol {
		a.report("nginx", "left out: the build that is compared has no HTTP/3")
		return nil
	}
	peer, err := sites.replaceWithNginx(a)
	if err != nil {
		return err
	}
	if o, err = a.endure(peer, t, sites); err != nil {
		return fmt.Errorf("nginx: %w", err)
	}
	a.reportTrouble(peer, o)
	o.reportService(func(what, figure, _ string, _ bool) { a.report(what, figure) })
	a.report("peak memory, without its cache's files", inMiB(o.peakMemory))
	return nil
}

// endure serves the healthy site's visitors alone, and then from the start of a trouble to its end.
func (a *arena) endure(s server, t trouble, sites twoSites) (o ordeal, err error) {
	visitors, err := a.newVisitors(s)
	if err != nil {
		return o, err
	}
	clients, err := a.network()
	if err != nil {
		return o, err
	}
	plan := troublePlan{Name: t.name, HTTP: s.http, HTTPS: s.https, Origin: sites.troubledOrigin, Clients: clients, CA: a.bed.CAPath()}
	o.peakMemory, err = peakMemory(s.pids[0], func() error {
		calm, cancel := context.WithTimeout(a.ctx, undisturbedFor)
		defer cancel()
		if o.undisturbed = visitors.visit(calm); o.undisturbed.lost > 0 {
			return fmt.Errorf("%d requests were lost before the trouble: %w", o.undisturbed.lost, o.undisturbed.firstLoss)
		}

		processes := family(s.pids...)
		cpuBefore, err := cpuTime(processes...)
		if err != nil {
			return err
		}
		maker, err := a.startTroublemaker(plan)
		if err != nil {
			return err
		}
		troubled, cancel := context.WithCancel(a.ctx)
		var group errgroup.Group
		group.Go(func() (err error) {
			defer cancel()
			o.trouble, err = maker.awaitTally()
			return err
		})
		o.disturbed = visitors.visit(troubled)
		cpuAfter, err := cpuTime(processes...)
		o.cpu, o.descriptors = cpuAfter-cpuBefore, len(descriptorsOf(processes...))
		var socketErr error
		o.socketMemory, socketErr = tcpMemory()
		return cmp.Or(group.Wait(), maker.stop(), err, socketErr)
	})
	return o, err
}

// reportTrouble shows that the trouble happened, and how the server met it.
func (b *bench) reportTrouble(s server, o ordeal) {
	t := o.trouble
	b.report(s.name+": the troubled site's clients", fmt.Sprintf("%d connections in %.1f s; %d requests, %d at once; %d idle at the end",
		t.Connections, t.Onset.Seconds(), t.Requests, t.Transfers.Peak, t.Idle))
	if t.Absent > 0 {
		b.report("  LESS TROUBLE THAN PLANNED", fmt.Sprint(t.Absent, " clients never had their turn: the server or the load fell behind"))
	}
	b.report("  got", t.describeAnswers())
	b.report("  its origin", fmt.Sprintf("%d requests, %d at once; sent %s", t.OriginRequests, t.AtOrigin.Peak, describeBytes(t.OriginBytes)))
	b.report("  the server", fmt.Sprintf("%.1f CPU-seconds in %.1f s; %d open files at the end", o.cpu.Seconds(), (t.Onset+hold).Seconds(), o.descriptors))
	b.report("  the kernel's TCP memory, with the clients'", inMiB(o.socketMemory))
}

// reportService prints how the healthy site fared, through a func like [bench.judge].
func (o ordeal) reportService(judge func(what, figure, target string, met bool)) {
	before, during := o.undisturbed, o.disturbed
	lost := fmt.Sprintf("%d of %d", during.lost, len(during.times))
	if during.lost > 0 {
		lost += fmt.Sprintf(" (%v)", during.firstLoss)
	}
	judge("the healthy site's lost requests", lost, "0", during.lost == 0)

	judge("its hit ratio", fmt.Sprintf("%.1f%%, undisturbed %.1f%%", during.hitPercent(), before.hitPercent()),
		"within 2 points", during.hitPercent() >= before.hitPercent()-2)

	calm := quantile(before.times, 0.99)
	judgeTail := func(what string, times []time.Duration) {
		tail := quantile(times, 0.99)
		judge(what, fmt.Sprintf("%d µs, undisturbed %d µs: %.1f times", tail.Microseconds(), calm.Microseconds(), float64(tail)/float64(calm)),
			"2 times", tail <= 2*calm)
	}
	judgeTail("its 99th percentile", during.times)
	judgeTail("  once the trouble has built up", during.times[max(len(during.times)-int(hold/visitInterval), 0):])
}
