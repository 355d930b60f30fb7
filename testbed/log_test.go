package testbed

import (
	"io"
	"strings"
	"testing"
)

func TestFaultOutlivesTheTrimmingOfTheLog(t *testing.T) {
	const ordinary = "level=INFO msg=started\n"
	for _, line := range []string{
		`level=WARN msg="panic while serving a request" cause=oops`,
		`level=WARN msg="http: panic serving 127.0.0.1:1: oops"`,
		`level=ERROR msg="http3: panic serving" arg=oops`,
		"panic: oops",
		"fatal error: oops",
		"WARNING: DATA RACE\noops",
	} {
		var log logTail
		_, _ = io.WriteString(&log, ordinary)
		if got := log.firstFault(); got != "" {
			t.Fatalf("fault in an ordinary log = %q", got)
		}
		for i := range len(line) { // a pipe may cut a line anywhere
			_, _ = io.WriteString(&log, line[i:i+1])
		}
		_, _ = io.WriteString(&log, strings.Repeat(ordinary, 3*logLimit/len(ordinary)))
		if strings.Contains(log.String(), "oops") {
			t.Fatal("the log was not trimmed")
		}
		if got := log.firstFault(); !strings.Contains(got, "oops") || len(got) > faultLimit {
			t.Errorf("after %q the fault is %.80q, %d bytes", line, got, len(got))
		}
	}
}
