//go:build external

package testbed_test

import (
	"bytes"
	"crypto/x509"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/internal/certs/certstest"
	"github.com/ringcdn/ringcdn/testbed"
)

const (
	// upgradeConfig gives edges a disk, and lets them stop quickly.
	upgradeConfig = "cache: {disk: 256MiB}\ndns: {ttl: 1s}"

	upgradePublic = "Cache-Control: public, max-age=3600"
)

// A cluster must be able to upgrade from these.
var (
	firstRelease = newRelease("ad0f82793bbf56b5da4aa296dbf796c6ccd76814")
	lastRelease  = newRelease("ca35b0dbe4eb547a13a875e8b90fd86827457d4a")
)

type release struct {
	commit string
	build  func() (binary string, err error)
}

func newRelease(commit string) release {
	return release{commit, sync.OnceValues(func() (string, error) { return buildCommit(commit) })}
}

func fromEachRelease(t *testing.T, test func(*testing.T, release)) {
	t.Parallel()
	for _, from := range []release{firstRelease, lastRelease} {
		t.Run(from.commit[:7], func(t *testing.T) {
			t.Parallel()
			test(t, from)
		})
	}
}

// buildCommit builds a commit of the repository's history, and keeps the binary
// in the user's cache for later runs.
func buildCommit(commit string) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	binary := filepath.Join(cache, "ringcdn-releases", commit)
	if _, err := os.Stat(binary); err == nil {
		return binary, nil
	}
	if err := os.MkdirAll(filepath.Dir(binary), 0o700); err != nil {
		return "", err
	}
	source, err := os.MkdirTemp(filepath.Dir(binary), "source-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(source) }()

	archive := filepath.Join(source, "source.tar")
	if err := runBuildStep("..", "git", "archive", "--output", archive, commit); err != nil {
		return "", fmt.Errorf("%w; this needs a git clone that has that commit: in a shallow one, run git fetch --unshallow", err)
	}
	if err := runBuildStep(source, "tar", "-xf", archive); err != nil {
		return "", err
	}
	if err := runBuildStep(source, "go", "build", "-buildvcs=false", "-o", "ringcdn", "."); err != nil {
		return "", err
	}
	// Renamed when whole, since another run of the tests may be looking for it.
	return binary, os.Rename(filepath.Join(source, "ringcdn"), binary)
}

func runBuildStep(dir string, args ...string) error {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build a release: %s: %w: %s", cmd, err, bytes.TrimSpace(out))
	}
	return nil
}

// asRelease runs the named members, or else all, as processes of a release.
func asRelease(t *testing.T, r release, names ...string) option {
	t.Helper()
	binary, err := r.build()
	must(t, err)
	return withMembers(func(spec *testbed.Spec) {
		if len(names) == 0 || slices.Contains(names, spec.Name) {
			spec.Command = []string{binary}
		}
	})
}

// startUpgraded starts a stopped member as a process of the code under test. It
// does not wait for others to notice.
func (c *testCDN) startUpgraded(name string) {
	c.t.Helper()
	m := c.member(name)
	m.Command, m.Env = []string{testBinary()}, []string{asBinary}
	must(c.t, m.Start(patiently(c.t)))
}

// releasedCDN is a cluster of a release that has got its certificate.
type releasedCDN struct {
	*testCDN
	ca   *certstest.Pebble
	leaf *x509.Certificate
}

func startReleasedCDN(t *testing.T, r release, edges int) releasedCDN {
	cdn, ca := startACMEFrom(t, edges, 90*24*time.Hour, []option{withConfig(upgradeConfig), asRelease(t, r)},
		withConfig(upgradeConfig), withSite("purge: {allow: [127.0.0.0/8]}"))
	return releasedCDN{cdn, ca, cdn.awaitCertificate(testbed.Host, nil)}
}

func (c releasedCDN) expectFirstCertificate() {
	c.t.Helper()
	for _, edge := range c.edges() {
		if !c.leaf.Equal(c.leafFor(edge, testbed.Host)) {
			c.t.Errorf("%s does not serve the certificate that the old release got", edge)
		}
	}
	if got := c.ca.Orders(); got != 1 {
		c.t.Errorf("%d orders, want 1", got)
	}
}

func TestReleasesUpgradeOneHostAtATime(t *testing.T) { fromEachRelease(t, upgradeOneHostAtATime) }

func upgradeOneHostAtATime(t *testing.T, from release) {
	cdn := startReleasedCDN(t, from, 3)
	order := []string{"e1", "ns1", "e2", "ns2", "e3"}

	// The crowd has objects of its own: an edge that stands in for a stopped one
	// fetches those, and could hand them back in place of the owner's disk.
	load := cdn.startUpgradeLoad(cdn.storeBatch("/load/", upgradePublic))
	public, plain := cdn.storeBatch("/public/", upgradePublic), cdn.storeBatch("/plain/", cacheForAnHour)
	edited := map[string]*upgradeBatch{} // by the edge that purges them
	for _, edge := range cdn.edges() {
		edited[edge] = cdn.storeBatch("/edited/"+edge+"/", upgradePublic)
	}
	// Nobody asks for these between their purge and the end, so their old bodies
	// stay on disk, and only the purge log keeps them from being served.
	var dormant []*upgradeBatch
	for i := range len(order) + 1 {
		dormant = append(dormant, cdn.storeBatch(fmt.Sprint("/dormant/", i, "/"), upgradePublic))
	}
	dormant[len(order)].purgeByCommand()

	for i, name := range order {
		t.Log("upgrading", name)
		load.use(cdn.allBut(name))
		must(t, cdn.member(name).Shutdown(patiently(t)))
		cdn.settle()
		// While e2 is stopped, e1 is upgraded and e3 is not.
		for _, edge := range cdn.edges() {
			edited[edge].purgeAt(edge)
		}
		dormant[i].purgeAt(cdn.edges()[0])
		cdn.expectServedByEveryEdge(load)

		cdn.startUpgraded(name)
		load.use(testbed.Among(cdn.Edges()...))
		// At once: the member may not have heard of the purges yet.
		for _, batch := range edited {
			batch.expectEverywhere()
		}
		cdn.settle()
		public.awaitTrusted()
		public.expectEverywhere()
		public.expectNoMoreFetches()
		plain.expectAtOwners()
		plain.expectNoMoreFetches()
		// The owners store these again, for the next purge to remove.
		for _, batch := range edited {
			batch.expectAtOwners()
		}
		cdn.expectFirstCertificate()
		cdn.expectServedByEveryEdge(load)
	}
	for _, batch := range dormant {
		batch.expectEverywhere()
	}
	cdn.expectNoFailure(load.Stop())
}

func TestReleasesUpgradeAllAtOnce(t *testing.T) { fromEachRelease(t, upgradeAllAtOnce) }

// With no member left to ask, everything must come from the old release's files.
func upgradeAllAtOnce(t *testing.T, from release) {
	cdn := startReleasedCDN(t, from, 1)
	kept, purged := cdn.storeBatch("/kept/", cacheForAnHour), cdn.storeBatch("/purged/", cacheForAnHour)
	purged.purgeByCommand()
	for _, m := range cdn.Members() {
		cdn.stop(m.Name)
	}
	cdn.startUpgraded("e1")
	cdn.awaitCertificate(testbed.Host, nil)
	cdn.startUpgraded("ns1")
	cdn.startUpgraded("ns2")
	cdn.settle()

	kept.awaitTrusted()
	kept.expectAtOwners()
	kept.expectNoMoreFetches()
	purged.expectAtOwners()
	cdn.expectFirstCertificate()
}
