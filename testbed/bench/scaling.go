package main

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/ringcdn/ringcdn/testbed"
)

// scalingRows compare ringcdn with itself.
func scalingRows() []row {
	return []row{
		{"scale-objects", "hits of 1 KiB with a million objects cached, spread over all of them and over 1,000", inArena(objectsRow)},
		{"scale-rules", "hits of 1 KiB with a browser's headers, with 50 sites of 20 rules that are all tried", inArena(func(a *arena) error {
			return a.againstPlain("50 sites", testbed.Options{Config: manySites(a.origin.url())}, workload{size: small, header: browserHeader()})
		})},
		{"scale-log", "hits of 1 KiB, with the access log written to a file", inArena(func(a *arena) error {
			logging := testbed.Options{Config: fmt.Sprintf("access_log: %q", filepath.Join(a.dir, "access.log"))}
			return a.againstPlain("access log", logging, workload{size: small})
		})},
		{"scale-procs", "hits of 1 KiB at GOMAXPROCS 1 and 2; the second core is shared with the load", inArena(procsRow)},
	}
}

// againstPlain races an edge with these options against one with none.
func (a *arena) againstPlain(name string, options testbed.Options, load workload) error {
	burdened, err := a.enterEdge(name, options, load)
	if err != nil {
		return err
	}
	return a.raceWithPlain(load, burdened)
}

func (a *arena) raceWithPlain(load workload, entrants ...entrant) error {
	plain, err := a.enterEdge("plain", testbed.Options{}, load)
	if err != nil {
		return err
	}
	scores, err := a.race(append(entrants, plain)...)
	if err != nil {
		return err
	}
	for _, s := range scores[:len(entrants)] {
		a.compare([]score{s, scores[len(entrants)]}, 0.8)
	}
	return nil
}

// objectsRow tells the cost of a large cache from that of missing the CPU's.
func objectsRow(a *arena) error {
	s, err := a.startEdges("all of a million", testbed.Options{Config: "cache: {memory: 3GiB}"})
	if err != nil {
		return err
	}
	all, err := a.enter(s, workload{size: small, objects: 1_000_000}, wrk)
	if err != nil {
		return err
	}
	s.name = "1,000 of a million"
	some, err := a.enter(s, workload{size: small, objects: 1000}, wrk)
	if err != nil {
		return err
	}
	return a.raceWithPlain(workload{size: small, objects: 1}, all, some)
}

func (a *arena) enterEdge(name string, options testbed.Options, load workload) (entrant, error) {
	s, err := a.startEdges(name, options)
	if err != nil {
		return entrant{}, err
	}
	return a.enter(s, load, wrk)
}

// manySites is a config in which no rule matches the benchmark's requests.
func manySites(origin string) string {
	var rules []string
	for i := range 4 {
		rules = append(rules,
			fmt.Sprintf("{path: [/api%d/*, /cart%[1]d*], bypass: true}", i),
			fmt.Sprintf("{cookie: session%d*, bypass: true}", i),
			fmt.Sprintf("{query: preview%d, bypass: true}", i),
			fmt.Sprintf("{path: /static%d/*, strip_cookies: true, ttl: 7d}", i),
			fmt.Sprintf(`{path: "*.m3u%d", max_ttl: 2s}`, i))
	}
	config := "sites:\n"
	for i := range 50 {
		name := testbed.Site
		if i > 0 {
			name = fmt.Sprint("site", i)
		}
		config += fmt.Sprintf("  %s: {origin: %q, hosts: [www-%[1]s.%[3]s], rules: [%s]}\n", name, origin, testbed.Zone, strings.Join(rules, ", "))
	}
	return config
}

func procsRow(a *arena) error {
	var entrants []entrant
	for i, cores := range []string{a.cores.server, a.cores.server + "," + a.cores.load} {
		setting := fmt.Sprint("GOMAXPROCS=", i+1)
		e, err := a.enterEdge(setting, testbed.Options{Customize: func(spec *testbed.Spec) {
			spec.Command, spec.Env = pinned(cores, a.binary), []string{setting}
		}}, workload{size: small})
		if err != nil {
			return err
		}
		entrants = append(entrants, e)
	}
	_, err := a.race(entrants...)
	return err
}
