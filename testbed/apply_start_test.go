package testbed_test

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/internal/applied"
	"github.com/ringcdn/ringcdn/internal/certs/certstest"
	"github.com/ringcdn/ringcdn/internal/node"
	"github.com/ringcdn/ringcdn/internal/testkit"
	"github.com/ringcdn/ringcdn/testbed"
)

func savedCopyOf(m *testbed.Member) string { return filepath.Join(m.Data, applied.FileName) }

func TestCommandWaitsForItsOnlyMemberWhenThatIsSlow(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1, asProcesses("e1"))
	cdn.stop("ns1")
	e1 := cdn.member("e1")
	must(t, e1.Freeze())
	thawed := make(chan error)
	time.AfterFunc(2500*time.Millisecond, func() { thawed <- e1.Thaw() }) // after the first greeting has timed out
	got := cdn.command("config")
	must(t, <-thawed)
	if got.code != 0 {
		t.Errorf("config: %v", got)
	}
}

func TestDamagedCopyIsReplacedByAnothersAndNeverByTheHostsFile(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1)
	cdn.run("apply", cdn.draft(withConfig(applyBlog)))
	e1 := cdn.member("e1")
	damage := func() {
		cdn.stop("e1")
		whole := testkit.Value(os.ReadFile(savedCopyOf(e1)))
		must(t, os.WriteFile(savedCopyOf(e1), bytes.Replace(whole, []byte(`"text": "`), []byte(`"text": "AAAA`), 1), 0o600))
	}
	damage()
	cdn.start("e1")
	cdn.wantBlog(true)

	// As the only member, e1 waits for nobody.
	cdn.stop("ns1")
	cdn.settle()
	cdn.run("forget", "ns1")
	damage()
	for range 2 { // a supervisor would try again
		if err := e1.Start(patiently(t)); err == nil || !strings.Contains(err.Error(), "applied.json.damaged cannot be read") {
			t.Fatalf("e1 starts alone with a damaged copy: %v", err)
		}
	}
	must(t, os.Remove(savedCopyOf(e1)+".damaged"))
	must(t, e1.Start(patiently(t)))
}

func TestHostFromAnotherClusterDoesNotBringItsConfig(t *testing.T) {
	t.Parallel()
	cdn, other := startCDN(t, 1), startCDN(t, 1)
	cdn.run("apply", cdn.draft(withConfig(applyBlog)))
	other.run("apply", "--force", other.draft(withConfig("zone: test")))
	cdn.stop("e1")
	e1 := cdn.member("e1")
	must(t, os.WriteFile(savedCopyOf(e1), testkit.Value(os.ReadFile(savedCopyOf(other.member("e1")))), 0o600))
	if err := e1.Start(patiently(t)); err == nil || !strings.Contains(err.Error(), "is for test, and the members serve "+testbed.Zone) {
		t.Fatalf("e1 starts with another cluster's config: %v", err)
	}
	must(t, os.Remove(savedCopyOf(e1)))
	cdn.start("e1")
	cdn.wantBlog(true)
}

// logWatcher is given each line of a log, and holds up the logger until it returns.
type logWatcher func(line string)

func (w logWatcher) Write(line []byte) (int, error) {
	w(string(line))
	return len(line), nil
}

func TestApplyMadeWhileAMemberRestoresItsCacheIsInForceBeforeItServes(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1)
	cdn.origin.serve("/a", "Cache-Control: max-age=3600")
	cdn.get("/a")
	cdn.get("/a")
	cdn.stop("e1")
	cdn.settle()
	var started string
	log := logWatcher(func(line string) {
		if strings.Contains(line, "restored the saved cache") {
			cdn.run("apply", cdn.draft(withConfig(applyBlog)))
		} else if strings.Contains(line, "msg=started") {
			started = line
		}
	})
	e1 := cdn.member("e1")
	n, err := node.Start(patiently(t), node.Options{
		Config: e1.Config, Edge: true, Name: e1.Name, Addr: e1.Addr, Data: e1.Data,
		Admin: "off", Log: slog.New(slog.NewTextHandler(log, nil)),
	})
	must(t, err)
	defer func() {
		n.Kill()
		<-n.Done()
	}()
	if want := cdn.statusOf("ns1").Config; !strings.Contains(want, "+") || !strings.Contains(started, "config="+want) {
		t.Errorf("ns1 runs %s, and e1 logs: %s", want, started)
	}
}

func TestMemberStartsWithAnAppliedCertificateThatHasExpired(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 1, withFrontEnds(0))
	draft := func(pair certstest.Pair) string {
		return cdn.draft(withConfig("tls: {certificates: [{cert: a.pem, key: a.key}]}"), withFile("a.pem", pair.Cert), withFile("a.key", pair.Key))
	}
	// On a busy machine, a short-lived certificate may expire before it is applied.
	var expiry time.Time
	for life, code := 2*time.Second, 1; code != 0 && life < time.Minute; life *= 2 {
		expiry = time.Now().Add(life)
		code = cdn.command("apply", draft(certstest.Between(t, time.Now().Add(-time.Hour), expiry, "*."+testbed.Zone))).code
	}
	cdn.stop("e1")
	await(t, "the certificate to expire", func() bool { return time.Now().After(expiry) })

	cdn.start("e1")
	wantMatch(t, "status", cdn.applyTroubles(), "expired at .*ringcdn apply")
	cdn.run("apply", draft(certstest.Valid(t, "*."+testbed.Zone)))
	cdn.wantFailure([]string{"apply", "--undo"}, "expired at")
}
