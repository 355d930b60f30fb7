package main

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ringcdn/ringcdn/internal/history"
	"github.com/ringcdn/ringcdn/internal/traffic"
	"github.com/ringcdn/ringcdn/testbed"
)

const (
	crowdOfSites = 5000

	// sitesTime is long enough for history to store a minute, and for the last minute's figures to fill.
	sitesTime = 70 * time.Second
)

func sitesRow() row {
	return row{"memory-sites", "peak memory with 5,000 busy sites, a full history and a 64 MiB cache, while metrics, status and history are read", inArena(manySitesRow)}
}

func manySitesRow(a *arena) error {
	const memory = 64 * mebibyte
	var config strings.Builder
	fmt.Fprintf(&config, "cache: {memory: %d}\nsites:\n", memory)
	for i := range crowdOfSites {
		fmt.Fprintf(&config, "  site%d: {origin: %q}\n", i, a.origin.url())
	}
	var filling error
	s, err := a.startEdges("ringcdn", testbed.Options{Config: config.String(), Customize: func(spec *testbed.Spec) {
		if spec.Edge {
			filling = fillHistory(spec)
		}
	}})
	if err = cmp.Or(err, filling); err != nil {
		return err
	}
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 8}, Timeout: startTimeout}
	defer client.CloseIdleConnections()
	admin := "http://" + a.bed.Edges()[0].AdminAddr().String()
	get := func(path string) func() error { return func() error { return getAndDiscard(client, admin+path, "") } }
	readers := []struct {
		what string
		read func() error
		took []time.Duration
	}{
		{what: "a scrape of /metrics", read: get("/metrics")},
		{what: "a second scraper's", read: get("/metrics")},
		{what: "the dashboard's sites", read: get("/api/sites")},
		{what: "status --sites --since 30d", read: func() error {
			return exec.CommandContext(a.ctx, a.binary, "--config", a.bed.ConfigPath(), "status", "--sites", "--since", "30d").Run()
		}},
	}
	err = a.judgePeak(s.pids[0], memory, func() error {
		end := time.Now().Add(sitesTime)
		var group errgroup.Group
		for range 4 {
			group.Go(func() error { return visitSites(client, s, end) })
		}
		for i := range readers {
			r := &readers[i]
			group.Go(func() error {
				for ; time.Now().Before(end); time.Sleep(2 * time.Second) {
					began := time.Now()
					if err := r.read(); err != nil {
						return fmt.Errorf("%s: %w", r.what, err)
					}
					r.took = append(r.took, time.Since(began))
				}
				return nil
			})
		}
		return group.Wait()
	})
	if err != nil {
		return err
	}
	for _, r := range readers {
		a.report(r.what+", median", quantile(r.took, 0.5).Round(time.Millisecond).String())
	}
	return nil
}

// fillHistory gives an edge that has yet to start more past than its history can hold.
func fillHistory(spec *testbed.Spec) error {
	// That is several times what fits. The file is smaller than the table, which has room to spare in each series.
	const minutes, least = 200, 6 * mebibyte
	if err := os.MkdirAll(spec.Data, 0o700); err != nil {
		return err
	}
	figures := map[string]traffic.Figures{}
	past := history.Open(history.Options{Member: spec.Name, Dir: spec.Data, Figures: func() map[string]traffic.Figures { return figures }})
	for ago, now := minutes, time.Now(); ago > 0; ago-- {
		for i := range crowdOfSites {
			name := fmt.Sprint("site", i)
			f := figures[name]
			f.Add(traffic.Figures{
				Requests: 1e5, Hits: 9e4, Errors: 1e3, BytesSent: 5e9, OriginRequests: 1e4, OriginBytes: 5e8, OriginAnswers: 1e4, OriginWait: 3e8,
				Uncached: map[string]uint64{"private": 5e3, "set-cookie": 3e3},
			})
			figures[name] = f
		}
		past.Tick(now.Add(-time.Duration(ago) * time.Minute))
	}
	past.Close()
	file, err := os.Stat(filepath.Join(spec.Data, "history"))
	if err == nil && file.Size() < least {
		err = fmt.Errorf("fill the history: it has only %d bytes", file.Size())
	}
	return err
}

// visitSites gives every site hits, passes, and misses that fill the cache and have a query of their own.
func visitSites(client *http.Client, s server, end time.Time) error {
	hit, passed, missed := workload{size: small}, workload{size: small, outcome: pass}, workload{size: 8 << 10}
	for i := 0; time.Now().Before(end); i++ {
		host := fmt.Sprint("site", i%crowdOfSites, ".", testbed.Zone)
		for _, target := range []string{hit.target(0), passed.target(i), fmt.Sprint(missed.target(0), "?r=", i)} {
			if err := getAndDiscard(client, hit.url(s)+target, host); err != nil {
				return err
			}
		}
	}
	return nil
}

func getAndDiscard(client *http.Client, url, host string) error {
	req, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	req.Host = host
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.Discard, resp.Body)
	if resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s at %s: status %d", url, host, resp.StatusCode)
	}
	return cmp.Or(err, resp.Body.Close())
}
