// Bench measures the real ringcdn binary on loopback, beside nginx, HAProxy, h2o and
// gdnsd, and prints each figure with its target.
//
//	go run ./testbed/bench -list
//	go run ./testbed/bench -rows 'hit-*,dns'
//
// It needs Linux, two cores, and on PATH the programs that the chosen rows use:
// taskset, chrt, prlimit, nginx, haproxy, h2o, gdnsd, knotd, wrk, h2load, dnsperf, chromium, pebble
// and xz. A missed target is printed; only a row that could not be measured makes it exit with 1.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// allRows lists the rows in the order that they run.
func allRows() []row {
	return slices.Concat(
		startupRows(),
		dayRows(),
		throughputRows(),
		originRows(),
		relayRows(),
		againstRows(),
		compressionRows(),
		scalingRows(),
		listRows(),
		limitRows(),
		accessRows(),
		loginRows(),
		linkRows(),
		memoryRows(),
		isolationRows(),
		storageRows(),
		reportRows(),
		idleHTTP2Rows(),
		changeRows(),
		leavingRows(),
		dnsRows(),
		dnssecRows(),
		purgeRows(),
		memberRows(),
		routingRows(),
		applyRows(),
		wanRows(),
		lossyRows(),
		pageRows(),
		failoverRows(),
		capacityRows(),
		soakRows(),
	)
}

// settings are the flags.
type settings struct {
	binary, against string
	round, soak     time.Duration
	rounds          int
}

func main() {
	var s settings
	flag.StringVar(&s.binary, "binary", "", "the ringcdn `file` to measure (default: built from this module)")
	flag.StringVar(&s.against, "against", "", "another ringcdn, as an absolute `path`, for the against-* rows")
	flag.DurationVar(&s.round, "round", 2*time.Second, "how long each server is loaded in each round, in whole seconds")
	flag.IntVar(&s.rounds, "rounds", 3, "rounds, of which the median counts")
	flag.DurationVar(&s.soak, "soak", time.Hour, "how long the soak row runs")
	patterns := flag.String("rows", "*", "the rows to run: `names` with commas between, in which * matches anything")
	list := flag.Bool("list", false, "list the rows, and run none")
	null := flag.String("null-server", "", "be the server that does no work, on this `address`")
	nullOrigin := flag.String("null-origin", "", "have that server relay to this `address`")
	plan := flag.String("trouble", "", "be the troubled site's origin and clients, by this `plan`")
	rows := allRows()
	flag.Parse()

	rows, err := choose(rows, *patterns)
	switch {
	case err != nil:
	case s.rounds < 1 || s.soak < time.Second || s.round < time.Second || s.round%time.Second != 0 || flag.NArg() > 0:
		flag.Usage()
		os.Exit(2)
	case *nullOrigin != "":
		err = relayNull(*null, *nullOrigin)
	case *null != "":
		err = serveNull(*null)
	case *plan != "":
		err = makeTrouble(*plan)
	case *list:
		for _, r := range rows {
			fmt.Printf("%-24s %s\n", r.name, r.about)
		}
	default:
		err = run(s, rows)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func choose(rows []row, patterns string) ([]row, error) {
	chosen := map[string]bool{}
	for pattern := range strings.SplitSeq(patterns, ",") {
		found := false
		for _, r := range rows {
			if match, _ := path.Match(pattern, r.name); match { // a bad pattern matches nothing
				chosen[r.name], found = true, true
			}
		}
		if !found {
			return nil, fmt.Errorf("no row matches %q; -list names them", pattern)
		}
	}
	return slices.DeleteFunc(rows, func(r row) bool { return !chosen[r.name] }), nil
}

func run(s settings, rows []row) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "ringcdn-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	// Started by root, nginx works as nobody.
	if err := os.Chmod(dir, 0o755); err != nil {
		return err
	}
	if s.binary, err = findBinary(ctx, s.binary, dir); err != nil {
		return err
	}

	fmt.Println(describeMachine())
	var failed []string
	for _, r := range rows {
		fmt.Printf("\n%s: %s\n", r.name, r.about)
		if err := r.measure(ctx, s, dir); err != nil {
			fmt.Printf("  FAILED: %v\n", err)
			failed = append(failed, r.name)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	if len(failed) > 0 {
		return fmt.Errorf("could not measure %s", strings.Join(failed, ", "))
	}
	return nil
}

// findBinary returns the path of the binary given, or else builds one in dir.
func findBinary(ctx context.Context, given, dir string) (string, error) {
	if given != "" {
		return filepath.Abs(given)
	}
	binary := filepath.Join(dir, "ringcdn")
	build := exec.CommandContext(ctx, "go", "build", "-o", binary, "github.com/ringcdn/ringcdn")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if out, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build ringcdn: %w: %s", err, out)
	}
	return binary, nil
}
