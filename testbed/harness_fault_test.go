package testbed_test

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/ringcdn/ringcdn/testbed"
)

// errorRecorder is a test that collects its errors in place of failing.
type errorRecorder struct {
	testing.TB
	errors strings.Builder
}

func (r *errorRecorder) Errorf(format string, args ...any) { fmt.Fprintf(&r.errors, format, args...) }

// harnessErrors runs a scenario to its end, and returns what the harness reported.
func harnessErrors(t *testing.T, scenario func(cdn *testCDN), options ...option) string {
	var recorder errorRecorder
	t.Run("scenario", func(t *testing.T) {
		recorder.TB = t
		scenario(startCDN(&recorder, 1, options...))
	})
	return recorder.errors.String()
}

func TestHarnessFailsWhenAMemberLogsAPanic(t *testing.T) {
	t.Parallel()
	const words = "panic while serving a request"
	for name, runs := range map[string]option{"in-process": func(*testbed.Options) {}, "process": asProcesses("e1")} {
		t.Run(name, func(t *testing.T) {
			// No request can make an edge panic, so the access log carries the words.
			got := harnessErrors(t, func(cdn *testCDN) {
				cdn.getVia("e1", "/", "User-Agent: "+words)
				await(cdn.t, "the access log", func() bool { return strings.Contains(cdn.member("e1").Log(), words) })
			}, runs, withConfig("access_log: stdout"))
			if !strings.Contains(got, "e1: "+words) {
				t.Errorf("the harness reported %q", got)
			}
		})
	}
}

// Not parallel: it would fail the scenarios beside it.
func TestHarnessFailsWhenTheDefaultLoggerGetsAPanic(t *testing.T) {
	const words = "panic for the harness to find"
	if got := harnessErrors(t, func(*testCDN) { slog.Error(words) }); !strings.Contains(got, words) {
		t.Errorf("the harness reported %q", got)
	}
}
