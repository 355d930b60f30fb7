package main

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/ringcdn/ringcdn/testbed"
)

func purgeRows() []row {
	return []row{
		{"purge-time", "ringcdn purge, from start to exit, on five edges of 100,000 objects each", purgeTimeRow},
		{"purge-log", "hits of 1 KiB over 1,000 objects, after 100,000 purges of other URLs and prefixes", inArena(purgeLogRow)},
	}
}

func (b *bench) purge(bed *testbed.Bed, args ...string) error {
	_, err := b.output(b.binary, append([]string{"purge", "--config", bed.ConfigPath()}, args...)...)
	return err
}

func purgeTimeRow(b *bench) (err error) {
	const edges, objectsEach, repeats = 5, 100_000, 20
	a := &arena{bench: b}
	if a.origin, err = b.startOrigin(); err != nil {
		return err
	}
	bed, err := b.startCDN(testbed.Options{Edges: edges, Origin: a.origin.url()})
	if err != nil {
		return err
	}
	load := workload{size: 100, objects: edges * objectsEach}
	if err := a.fetchAll(server{http: bed.Edges()[0].HTTPAddr()}, load); err != nil {
		return err
	}
	url := "http://" + testbed.Host
	for _, kind := range []struct {
		name string
		args []string
	}{
		{"URL", []string{url + load.target(0)}},
		{"tag", []string{"--site", testbed.Site, "--tag", "product"}},
		{"prefix, a fifth of the objects", []string{"--prefix", url + load.target(1)}},
		{"site, soft", []string{"--soft", "--site", testbed.Site, "--all"}},
		{"site", []string{"--site", testbed.Site, "--all"}},
	} {
		times := make([]time.Duration, repeats)
		for i := range times {
			start := time.Now()
			if err := b.purge(bed, kind.args...); err != nil {
				return err
			}
			times[i] = time.Since(start).Round(100 * time.Microsecond)
		}
		slowest := quantile(times, 1)
		b.judge(kind.name, fmt.Sprintf("median %v, slowest %v", quantile(times, 0.5), slowest), "under 100ms", slowest < 100*time.Millisecond)
	}
	return nil
}

func purgeLogRow(a *arena) error {
	const purges, perCommand = 100_000, 1000
	load := workload{size: small, objects: 1000}
	plain, err := a.enterEdge("no purges", testbed.Options{}, load)
	if err != nil {
		return err
	}
	// The race fails if a hit needs the origin, so the objects must outlast all this.
	purged, err := a.enterEdge("100,000 purges", testbed.Options{}, load)
	if err != nil {
		return err
	}
	var largest int64
	for command := range purges / perCommand {
		args := []string{fmt.Sprint("--prefix=", command%2 == 1)}
		for i := range perCommand {
			args = append(args, fmt.Sprintf("http://%s/products/%d/%d", testbed.Host, command, i))
		}
		if err := a.purge(a.bed, args...); err != nil {
			return err
		}
		log, err := os.Stat(filepath.Join(a.bed.Edges()[0].Data, "purge.log"))
		if err != nil {
			return err
		}
		largest = max(largest, log.Size())
		if command == purges/perCommand-1 {
			a.report("purge.log", fmt.Sprintf("%.1f MiB at most, %.1f MiB at the end", float64(largest)/(1<<20), float64(log.Size())/(1<<20)))
		}
	}
	scores, err := a.race(purged, plain)
	if err == nil {
		a.compare(scores, 0.95)
	}
	return err
}
