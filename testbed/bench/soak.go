package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ringcdn/ringcdn/internal/task"
	"github.com/ringcdn/ringcdn/testbed"
	"github.com/ringcdn/ringcdn/testbed/bench/soak"
)

const (
	soakSamples = 360

	// levelWithin is how far a figure's last quarter may lie above its second, in
	// which the caches have long been full.
	levelWithin = 1.15
)

func soakRows() []row {
	return []row{{"soak", "two regions with every feature on, through purges, applies, kills, drains and restarts; takes an hour", soakRow}}
}

func soakRow(b *bench) (err error) {
	options := soak.Options{Binary: b.binary, Dir: b.dir}
	if options.Members, err = b.network(); err != nil {
		return err
	}
	if options.Others, err = b.network(); err != nil {
		return err
	}
	s, err := soak.Start(b.ctx, options)
	if err != nil {
		return err
	}
	b.cleanup(s.Close)

	var watching errgroup.Group
	steady := s.Steady()
	levels := make([]level, len(steady))
	for i, member := range steady {
		watching.Go(func() error { return levels[i].watch(b, member) })
	}
	b.reportSoak(s.Run(b.ctx, b.soak))
	if err := watching.Wait(); err != nil {
		return err
	}
	for i, member := range steady {
		b.judgeLevel(member.Name+"'s memory, in MiB", levels[i].memory)
		b.judgeLevel("  goroutines", levels[i].goroutines)
		b.judgeLevel("  descriptors", levels[i].descriptors)
	}
	return nil
}

func (b *bench) reportSoak(report soak.Report) {
	for _, what := range slices.Sorted(maps.Keys(report.Done)) {
		b.report(what, fmt.Sprint(report.Done[what]))
	}
	for _, finding := range soak.Findings() {
		b.judge(string(finding), fmt.Sprint(report.Found[finding]), "0", report.Found[finding] == 0)
		for _, example := range report.Examples[finding] {
			fmt.Println("   ", example)
		}
	}
}

// level is what one member holds, over time.
type level struct{ memory, goroutines, descriptors []int64 }

func (l *level) watch(b *bench, member *testbed.Member) error {
	for range ticks(b.ctx, soakSamples, b.soak/soakSamples) {
		memory, err := resident(member.PID(), memoryFilesOf(member.PID()))
		if err != nil {
			return err
		}
		goroutines, err := goroutinesOf(member)
		// A member takes one profile at a time, and someone may be looking into the run.
		for tries := 0; err != nil && tries < 60 && task.Pause(b.ctx, time.Second); tries++ {
			goroutines, err = goroutinesOf(member)
		}
		if err != nil {
			return err
		}
		l.memory = append(l.memory, memory/mebibyte)
		l.goroutines = append(l.goroutines, goroutines)
		l.descriptors = append(l.descriptors, int64(len(descriptorsOf(member.PID()))))
	}
	return b.ctx.Err()
}

func goroutinesOf(member *testbed.Member) (count int64, err error) {
	client := http.Client{Timeout: time.Minute}
	resp, err := client.Get("http://" + member.AdminAddr().String() + "/debug/pprof/goroutine?debug=1")
	if err != nil {
		return 0, err
	}
	profile, err := io.ReadAll(resp.Body)
	if err := cmp.Or(err, resp.Body.Close()); err != nil {
		return 0, err
	}
	if _, err := fmt.Sscanf(string(profile), "goroutine profile: total %d", &count); err != nil {
		return 0, fmt.Errorf("count the goroutines of %s in %.80q: %w", member.Name, profile, err)
	}
	return count, nil
}

func (b *bench) judgeLevel(what string, samples []int64) {
	var quarters []int64
	for quarter := range slices.Chunk(samples, soakSamples/4) {
		quarters = append(quarters, quantile(quarter, 0.5))
	}
	b.judge(what, fmt.Sprint("by quarters ", quarters), "level", float64(quarters[3]) <= levelWithin*float64(quarters[1]))
}
