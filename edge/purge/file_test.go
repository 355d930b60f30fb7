package purge

import (
	"bytes"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringcdn/ringcdn/internal/testkit"
)

func reopen(t *testing.T, l *Log, dir string) *Log {
	t.Helper()
	testkit.Must(t, l.Save())
	l.Close()
	return open(t, Options{Dir: dir})
}

func readLog(t *testing.T, dir string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, "purge.log"))
	testkit.Must(t, err)
	return data
}

// folderWith returns a data folder whose log is data.
func folderWith(t *testing.T, data []byte) string {
	dir := t.TempDir()
	testkit.Must(t, os.WriteFile(filepath.Join(dir, "purge.log"), data, 0o600))
	return dir
}

// sample returns a log that the first release wrote. Never regenerate it: a
// new format gets a new sample beside this one.
func sample(t tester) []byte {
	data, err := os.ReadFile("testdata/format-1.purgelog")
	testkit.Must(t, err)
	return data
}

const sampleEpoch = "4MNGXKNG26CZTZYI"

func TestOpensFormat1(t *testing.T) {
	l := open(t, Options{Dir: folderWith(t, sample(t))})
	l.CaughtUp()
	if l.Epoch() != sampleEpoch {
		t.Fatalf("epoch = %s, want the sample's", l.Epoch())
	}
	const floor, secondRun = 2, 4294967301
	wantVerdict(t, l, "/kept", floor-1, Hard)
	wantVerdict(t, l, "/kept", floor, Keep)
	wantVerdict(t, l, "/a.png?v=1&w=2", floor, Hard)
	wantVerdict(t, l, "/img/b.png", floor, Soft)
	wantVerdict(t, l, "/kept", floor, Hard, "größe")
	wantVerdict(t, l, "/a.png?v=1&w=2", secondRun, Keep)
	if got := l.Check("blog", "/", nil, secondRun); got != Hard {
		t.Errorf("the purged site's object: %v, want hard", got)
	}
	// Members of different versions compare digests, so those are frozen too.
	if got, want := l.Vector(), "31c24086d0d5acbe"; got != want {
		t.Errorf("digest = %s, want %s", got, want)
	}
}

func TestStillWritesFormat1(t *testing.T) {
	s, err := decode(sample(t))
	testkit.Must(t, err)
	if got := encode(s); !bytes.Equal(got, sample(t)) {
		t.Errorf("the sample is now written as\n%s", got)
	}
}

func TestRestartKeepsPurgesAndDoubtsOldObjects(t *testing.T) {
	dir := t.TempDir()
	l := open(t, Options{Dir: dir})
	epoch, old := l.Epoch(), l.Stamp()
	start(t, l, url("/hard"), Rule{"shop", URL, "/soft", true})

	l = reopen(t, l, dir)
	if l.Epoch() != epoch || !l.Behind() {
		t.Fatalf("epoch %s and behind %v, want %s and true", l.Epoch(), l.Behind(), epoch)
	}
	fresh := l.Stamp()
	wantVerdict(t, l, "/hard", old, Hard)
	wantVerdict(t, l, "/soft", old, Hard)
	wantVerdict(t, l, "/other", old, Unsure)
	wantVerdict(t, l, "/hard", fresh, Keep)

	l.CaughtUp()
	wantVerdict(t, l, "/soft", old, Soft)
	wantVerdict(t, l, "/other", old, Keep)
	if l.Stamp() == fresh {
		t.Error("verdicts changed, but the stamp did not")
	}
}

func TestStampsLostInACrashAreNotGivenOutAgain(t *testing.T) {
	dir := t.TempDir()
	l := open(t, Options{Dir: dir})
	_, err := l.Start(urls(0, 10))
	testkit.Must(t, err)
	filled := l.Stamp()
	l.Close()

	l = open(t, Options{Dir: dir})
	start(t, l, url("/a"))
	wantVerdict(t, l, "/a", filled, Hard)
}

func TestConcurrentPurgesAreAllSaved(t *testing.T) {
	dir := t.TempDir()
	l := open(t, Options{Dir: dir})
	var wg sync.WaitGroup
	for _, rule := range urls(0, 50) {
		wg.Go(func() { start(t, l, rule) })
	}
	wg.Wait()
	if s, err := decode(readLog(t, dir)); err != nil || len(s.records) != 50 {
		t.Errorf("the file has %d records and error %v, want 50", len(s.records), err)
	}
}

func TestInterruptedAppendLosesNothingSaved(t *testing.T) {
	l := open(t, Options{Dir: folderWith(t, append(sample(t), `1badc0de {"stamp":42`...))})
	if l.Epoch() != sampleEpoch {
		t.Error("half a line at the end cost the whole log")
	}
}

func TestDamageNeverLosesAPurgeSilently(t *testing.T) {
	data := sample(t)
	want, err := decode(data)
	testkit.Must(t, err)
	for i := range data {
		if _, err := decode(data[:i]); err == nil {
			t.Errorf("a file cut to %d bytes of %d was accepted", i, len(data))
		}
		for bit := range 8 {
			flipped := slices.Clone(data)
			flipped[i] ^= 1 << bit
			if got, err := decode(flipped); err == nil && !reflect.DeepEqual(got, want) {
				t.Errorf("flipping bit %d of byte %d gave another log", bit, i)
			}
		}
	}
}

func TestUnusableLogStartsANewEpoch(t *testing.T) {
	for want, data := range map[string][]byte{
		"damaged at byte": sample(t)[:len(sample(t))-9],
		"reads format 1":  bytes.Replace(sample(t), []byte("log 1"), []byte("log 2"), 1),
		"not a purge log": nil,
	} {
		var output testkit.Buffer
		l := open(t, Options{Dir: folderWith(t, data), Log: output.Logger()})
		if l.Epoch() == sampleEpoch || l.Vector() != "" || strings.Count(output.String(), want) != 1 {
			t.Errorf("epoch %s, vector %v and output %q; want a new log and %q", l.Epoch(), l.Seen(), output.String(), want)
		}
	}
}

func TestFailingDiskCostsTheCacheAndNotThePurge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var output testkit.Buffer
		dir := t.TempDir()
		l := open(t, Options{Dir: dir, Log: output.Logger()})
		old := l.Stamp()
		testkit.Must(t, l.file.out.Close()) // so that writes fail
		start(t, l, url("/a"))
		start(t, l, url("/b"))
		wantVerdict(t, l, "/a", old, Hard)
		if _, err := os.Stat(l.file.path); err == nil {
			t.Error("a file that lacks acknowledged purges was left for the next run")
		}
		if n := strings.Count(output.String(), "cannot save"); n != 1 {
			t.Errorf("the fault was logged %d times, want once", n)
		}

		time.Sleep(repairInterval)
		wantVerdict(t, reopen(t, l, dir), "/a", old, Hard)
	})
}

func TestPurgeIsNotAcknowledgedIfARestartCouldUndoIt(t *testing.T) {
	l := open(t, Options{Dir: t.TempDir()})
	testkit.Must(t, l.file.out.Close())
	testkit.Must(t, os.Remove(l.file.path))
	testkit.Must(t, os.MkdirAll(filepath.Join(l.file.path, "cannot be removed"), 0o700))
	_, err := l.Start(urls(0, 1))
	testkit.Must(t, err)
	if err := l.Save(); err == nil {
		t.Error("Save succeeded with an outdated file in place")
	}
}

func TestFolderServesOneLogAtATime(t *testing.T) {
	dir := t.TempDir()
	open(t, Options{Dir: dir})
	if _, err := Open(Options{Dir: dir}); err == nil || !strings.Contains(err.Error(), "in use by another member") {
		t.Errorf("a second Open: %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(sample(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		s, err := decode(data)
		if err != nil {
			return
		}
		if again, err := decode(encode(s)); err != nil || !reflect.DeepEqual(s, again) {
			t.Errorf("%+v came back as %+v, %v", s, again, err)
		}
	})
}
