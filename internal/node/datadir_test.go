package node

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ringcdn/ringcdn/internal/testkit"
)

// homeWithDataInCache returns the folder that an earlier release made for e1, and its usual place.
func homeWithDataInCache(t *testing.T) (old, usual string) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("XDG_CACHE_HOME", "")
	t.Setenv("XDG_STATE_HOME", "")
	cache, err := os.UserCacheDir()
	testkit.Must(t, err)
	old = filepath.Join(cache, "ringcdn", "e1")
	testkit.Must(t, os.MkdirAll(old, 0o700))
	testkit.Must(t, os.WriteFile(filepath.Join(old, "keys"), nil, 0o600))
	return old, filepath.Join(home, ".local/state/ringcdn/e1")
}

// startData does with the default folder what a start does.
func startData(t *testing.T) (dir, logged string) {
	var log testkit.Buffer
	dir, err := defaultDataDir("e1", log.Logger())
	testkit.Must(t, err)
	_ = os.MkdirAll(dir, 0o700) // fails behind a broken link
	return dir, log.String()
}

func TestDataInTheCacheFolderIsStillFound(t *testing.T) {
	for _, kind := range []string{"a folder", "a link", "a folder that cannot be moved"} {
		t.Run(kind, func(t *testing.T) {
			old, want := homeWithDataInCache(t)
			switch kind {
			case "a link":
				testkit.Must(t, os.Rename(old, filepath.Join(old, "../../disk")))
				testkit.Must(t, os.Symlink("../disk", old))
			case "a folder that cannot be moved":
				testkit.Must(t, os.WriteFile(filepath.Join(os.Getenv("HOME"), ".local"), nil, 0o600))
				want = old
			}
			for range 2 {
				var log testkit.Buffer
				dir, err := defaultDataDir("e1", log.Logger())
				if warned := strings.Contains(log.String(), "give --data"); dir != want || err != nil || warned != (want == old) {
					t.Fatalf("got %s, %v, and the log %q; want %s", dir, err, log.String(), want)
				}
				if !slices.ContainsFunc(UsualDataFolders(), func(pattern string) bool { return pattern == filepath.Join(dir, "../*") }) {
					t.Errorf("commands look in %q, which lacks %s", UsualDataFolders(), dir)
				}
				_, err = os.Stat(filepath.Join(dir, "keys"))
				testkit.Must(t, err)
			}
		})
	}
}

func TestDataOnADiskThatWasMissingAtOneStartIsStillFound(t *testing.T) {
	for _, linked := range []string{".", ".."} {
		old, _ := homeWithDataInCache(t)
		link, disk := filepath.Join(old, linked), filepath.Join(t.TempDir(), "disk")
		testkit.Must(t, os.Rename(link, disk+".away"))
		testkit.Must(t, os.Symlink(disk, link))
		startData(t)
		testkit.Must(t, os.Rename(disk+".away", disk))
		dir, _ := startData(t)
		if _, err := os.Stat(filepath.Join(dir, "keys")); err != nil {
			t.Errorf("with a link at %s: %v", link, err)
		}
	}
}

func TestMovedDataMayBeDeleted(t *testing.T) {
	old, usual := homeWithDataInCache(t)
	startData(t)
	testkit.Must(t, os.Symlink(usual, old)) // as an earlier release left when it moved the folder
	testkit.Must(t, os.RemoveAll(usual))
	if dir, logged := startData(t); dir != usual || logged != "" {
		t.Errorf("got %s and the log %q, want %s", dir, logged, usual)
	}
}

func TestSecondDataFolderInTheCacheIsPointedOut(t *testing.T) {
	old, usual := homeWithDataInCache(t)
	testkit.Must(t, os.MkdirAll(usual, 0o700))
	if dir, logged := startData(t); dir != usual || !strings.Contains(logged, old) {
		t.Errorf("got %s and the log %q, want %s and a warning about %s", dir, logged, usual, old)
	}
}
