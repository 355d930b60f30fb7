//go:build external

package testbed_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

// The manual's table of tests that fail on purpose is the list that may fail.
// The suite counts on lifetimes of a second or two, so this runs alone.
func TestPublicCacheSuiteFailsOnlyWhatTheManualLists(t *testing.T) {
	manual, err := os.ReadFile("../docs/internals/conformance.md")
	must(t, err)

	// The suite's origin binds 127.0.0.1, on a port that it is given.
	free, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	_, port, _ := net.SplitHostPort(free.Addr().String())
	addr := net.JoinHostPort(reserveNetwork(t).Host(11).String(), fmt.Sprint(portOffset+8080))
	edge := exec.CommandContext(t.Context(), testBinary(), "edge", "--origin", "http://127.0.0.1:"+port, "--http", addr)
	edge.Env = append(os.Environ(), asBinary)
	must(t, edge.Start())
	t.Cleanup(func() { _ = edge.Wait() }) // the test's end kills it
	await(t, "the edge to listen", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err == nil && conn.Close() == nil
	})
	must(t, free.Close())

	out, err := exec.CommandContext(t.Context(), "../.ci/cache-tests", port, "http://"+addr).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, failure := range regexp.MustCompile(`(?m)^(?:required|optimal) (\S+): .*`).FindAllStringSubmatch(string(out), -1) {
		if !strings.Contains(string(manual), "`"+failure[1]+"`") {
			t.Error(failure[0])
		}
	}
	score := regexp.MustCompile(`required (\d+/157), optimal (\d+/86)`).FindStringSubmatch(string(out))
	if score == nil {
		t.Fatalf("the suite gave no score:\n%s", out)
	}
	t.Log(score[0])
}
