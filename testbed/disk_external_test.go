//go:build external && linux

package testbed_test

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ringcdn/ringcdn/testbed"
)

// mountVolume returns a folder with a file system of its own, which needs root.
func mountVolume(t *testing.T, size string) string {
	dir := t.TempDir()
	must(t, unix.Mount("tmpfs", dir, "tmpfs", 0, "size="+size))
	t.Cleanup(func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	return dir
}

// withVolume puts the edge's data on such a file system.
func withVolume(t *testing.T, size string) option {
	dir := mountVolume(t, size)
	return withMembers(func(spec *testbed.Spec) { spec.Data = dir })
}

func TestVolumeSmallerThanTheDiskCacheFills(t *testing.T) {
	t.Parallel()
	l := startLibrary(t, withVolume(t, "5m"), asProcesses())
	l.readAll()
	l.readAll()
	l.expectSaidOnce("volume is full")
	l.run("purge", l.url("/library/7")) // the cache has left room for the purge log
	l.kill("e1")
	l.start("e1")
	l.readAll()
}

func TestVolumeFilledByOthersCostsOnlyHits(t *testing.T) {
	t.Parallel()
	l := startLibrary(t, withVolume(t, "16m"), asProcesses())
	l.getVia("e1", "/library/0") // so that a file is open
	hog := l.member("e1").Data + "/hog"
	if err := os.WriteFile(hog, make([]byte, 16<<20), 0o600); err == nil {
		t.Fatal("the volume is not full")
	}
	l.readAll()
	l.readAll()
	l.expectSaidOnce("volume is full")
	l.kill("e1")
	l.start("e1")
	l.readAll()
	must(t, os.Remove(hog))
	l.saveAll()
}

func TestReadOnlyVolumeCostsOnlyHits(t *testing.T) {
	t.Parallel()
	l := startLibrary(t, withVolume(t, "32m"), asProcesses())
	remount := func(flags uintptr) { must(t, unix.Mount("", l.member("e1").Data, "", unix.MS_REMOUNT|flags, "")) }
	l.saveAll()
	l.kill("e1")
	remount(unix.MS_RDONLY)
	l.start("e1")
	l.readAll()
	l.expectSaidOnce("read-only file system")
	remount(0)
	l.saveAll()
}

func TestWriteHoldsThoughTheDataFolderWasReadOnly(t *testing.T) {
	t.Parallel()
	for name, cache := range map[string]string{"disk cache": "{disk: 16MiB, save: false}", "saved cache": "{disk: 0}"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir := mountVolume(t, "32m")
			cdn := startCDN(t, 2, withFrontEnds(0), asProcesses(), withConfig("cache: "+cache), withMembers(func(spec *testbed.Spec) {
				if spec.Name == "e1" {
					spec.Data = dir
				}
			}))
			remount := func(flags uintptr) { must(t, unix.Mount("", dir, "", unix.MS_REMOUNT|flags, "")) }
			writeDuringFault(cdn, func() { remount(unix.MS_RDONLY) }, func() { remount(0) })
		})
	}
}
