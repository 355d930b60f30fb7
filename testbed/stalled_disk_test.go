package testbed_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// stallFile has any attempt to open a file for writing wait, as on a stalled disk, until resume.
func stallFile(t *testing.T, path string) (resume func()) {
	t.Helper()
	await(t, "a save under way to let go of "+path, func() bool { return syscall.Mkfifo(path, 0o600) == nil })
	resume = sync.OnceFunc(func() {
		must(t, os.Rename(path, path+".pipe"))
		reader, err := os.OpenFile(path+".pipe", os.O_RDWR, 0)
		must(t, err)
		must(t, reader.Close())
	})
	t.Cleanup(resume)
	return resume
}

func TestDrainOfAStalledDiskEnds(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 2, withDNSTTL(0), withNameServerOn("e1"))
	cdn.getVia("e1", cdn.targetOwnedBy("e1", "/page/"))
	for _, name := range []string{"drained.new", "purge.log.new"} {
		stallFile(t, filepath.Join(cdn.member("e1").Data, name))
	}
	drained := cdn.beginDrain("e1", "--timeout", "1m")
	await(t, "the drain to end", func() bool { return len(drained) > 0 })
	wantMatch(t, "drain", (<-drained).String(), "(?s)exit code 0.*Drained e1")
	wantMatch(t, "e1", cdn.member("e1").Log(), "cannot note the drain.*the disk has not answered")
}

func TestMemberWithAStalledDiskFollowsEachApply(t *testing.T) {
	t.Parallel()
	accessLog := filepath.Join(t.TempDir(), "access.log")
	cdn := startCDN(t, 2, withFrontEnds(0), withConfig("access_log: "+accessLog))
	must(t, os.Remove(accessLog))
	stallFile(t, accessLog)
	e2, target := cdn.member("e2"), cdn.targetOwnedBy("e2", "/a")
	resume := stallFile(t, savedCopyOf(e2)+".new")
	for _, path := range []string{"/first", "/second"} {
		result := cdn.command("apply", cdn.draft(withConfig("access_log: "+accessLog), withSite("origin: $ORIGIN"+path)))
		wantMatch(t, "apply", result.String(), "(?s)exit code 1.*e2")
		await(t, "e2 to follow", func() bool { return cdn.getVia("e2", target).body == bodyOf(path+target) })
	}
	wantMatch(t, "status", cdn.applyTroubles(), "e2 cannot save the applied config: the disk has not answered")
	resume()
	await(t, "e2 to save the config", func() bool {
		_, err := os.Stat(savedCopyOf(e2))
		return err == nil && !strings.Contains(cdn.applyTroubles(), "cannot save")
	})
}

// writeDuringFault has e1 keep two objects on disk, and be told of a write to one of them
// during a fault that outlasts it. Its next run must serve only the other.
func writeDuringFault(cdn *testCDN, fault, mend func()) {
	cdn.t.Helper()
	kept, written := cdn.cacheOld("e1", "/kept"), cdn.cacheOld("e1", "/written")
	cdn.stop("e1")
	fault()
	cdn.start("e1")
	cdn.do(cdn.request(http.MethodPost, "e2", written, nil))
	cdn.kill("e1")
	mend()
	cdn.start("e1")
	cdn.awaitTrusted("e1", kept)
	cdn.wantEverywhere(written, "new")
	cdn.wantEverywhere(kept, "old")
}

func TestWriteHoldsThoughTheDiskCacheCouldNotBeReached(t *testing.T) {
	t.Parallel()
	cdn := startCDN(t, 2, withFrontEnds(0), withConfig("cache: {disk: 64MiB}"))
	folder := filepath.Join(cdn.member("e1").Data, "cache")
	writeDuringFault(cdn, func() {
		must(t, os.Rename(folder, folder+".away"))
		must(t, os.WriteFile(folder, nil, 0o600))
	}, func() {
		must(t, os.Remove(folder))
		must(t, os.Rename(folder+".away", folder))
	})
}
