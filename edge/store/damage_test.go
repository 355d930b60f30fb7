package store

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/ringcdn/ringcdn/internal/testkit"
)

func flipByte(t *testing.T, file string, offset int64) {
	t.Helper()
	f, err := os.OpenFile(file, os.O_RDWR, 0)
	testkit.Must(t, err)
	var b [1]byte
	_, err = f.ReadAt(b[:], offset)
	testkit.Must(t, err)
	_, err = f.WriteAt([]byte{b[0] ^ 0x10}, offset)
	testkit.Must(t, err)
	testkit.Must(t, f.Close())
}

func sizeOf(t *testing.T, file string) int64 {
	t.Helper()
	info, err := os.Stat(file)
	testkit.Must(t, err)
	return info.Size()
}

func TestDamageCostsOnlyTheObjectsItTouches(t *testing.T) {
	t.Parallel()
	flip := func(t *testing.T, file string, size int64) { flipByte(t, file, size/2) }
	cut := func(t *testing.T, file string, size int64) { testkit.Must(t, os.Truncate(file, size-5)) }
	for _, c := range []struct {
		name, suffix string
		running      bool
		harm         func(*testing.T, string, int64)
	}{
		{"flipped data, running", dataSuffix, true, flip},
		{"cut data, running", dataSuffix, true, cut},
		{"flipped data", dataSuffix, false, flip},
		{"cut data", dataSuffix, false, cut},
		{"flipped index", indexSuffix, false, flip},
		{"cut index", indexSuffix, false, cut},
	} {
		t.Run(c.name, func(t *testing.T) {
			o, log := diskOptions(t, mib, 16*mib)
			s := open(t, o)
			putMixed(t, s, 50)
			emptyMemory(s)
			if !c.running {
				s.Close()
			}
			files := filesOf(t, o, c.suffix)
			for _, file := range files {
				c.harm(t, file, sizeOf(t, file))
			}
			if !c.running {
				s = open(t, o)
			}
			if got := countMixed(t, s, 50); got >= 50 || got < 50-len(files) {
				t.Errorf("objects left = %d of 50, with %d records harmed", got, len(files))
			}
			putMixed(t, s, 50)
			s.Close()
			if got := countMixed(t, open(t, o), 50); got != 50 {
				t.Errorf("objects after filling again = %d, want 50", got)
			}
			saidOnce(t, log, damaged)
		})
	}
}

func TestDamageRevivesNothing(t *testing.T) {
	t.Parallel()
	o, _ := diskOptions(t, mib, 16*mib)
	s := open(t, o)
	putMixed(t, s, 30)
	for i := range 10 {
		s.Delete(fmt.Sprint("/", i))
	}
	s.Close()
	random := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		harmed := crashCopy(t, o)
		for _, file := range filesOf(t, harmed, "") {
			switch offset := random.Int64N(sizeOf(t, file)); random.IntN(6) {
			case 0:
				testkit.Must(t, os.Truncate(file, offset))
			case 1:
				testkit.Must(t, os.Remove(file))
			default:
				flipByte(t, file, offset)
			}
		}
		s := open(t, harmed)
		countMixed(t, s, 30) // whatever is left has the right bytes
		for i := range 10 {
			if s.Load(fmt.Sprint("/", i), anyEntry) != nil {
				t.Fatalf("deleted /%d is back", i)
			}
		}
		s.Close()
	}
}

func TestDeletedFolderIsMadeAgain(t *testing.T) {
	t.Parallel()
	for name, remove := range map[string]func(*testing.T, Options){
		"folder": func(t *testing.T, o Options) { testkit.Must(t, os.Rename(o.Dir, o.Dir+".old")) },
		"files": func(t *testing.T, o Options) {
			for _, file := range filesOf(t, o, indexSuffix) {
				testkit.Must(t, os.Remove(file))
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o, log := diskOptions(t, mib, 16*mib)
			s := open(t, o)
			putMixed(t, s, 50)
			remove(t, o)
			countMixed(t, s, 50)
			testkit.Await(t, "the loss to be noticed", func() bool { return s.Stats().DiskBytes == 0 })
			putMixed(t, s, 50)
			if _, err := Open(o); err == nil {
				t.Error("the folder is no longer locked")
			}
			if got := countMixed(t, open(t, crashCopy(t, o)), 50); got != 50 {
				t.Errorf("objects saved afterwards = %d, want 50", got)
			}
			saidOnce(t, log, vanished)
		})
	}
}

func TestUnusableFolderLeavesMemoryWorking(t *testing.T) {
	t.Parallel()
	o, log := diskOptions(t, 8*mib, 16*mib)
	testkit.Must(t, os.WriteFile(o.Dir, nil, 0o600))
	s := open(t, o)
	putMixed(t, s, 20)
	if got := countMixed(t, s, 20); got != 20 {
		t.Errorf("objects in memory = %d, want 20", got)
	}
	if err := s.Sweep(context.Background(), anyEntry); err == nil {
		t.Error("Sweep vouched for a folder that it cannot see")
	}
	testkit.Must(t, os.Remove(o.Dir))
	testkit.Await(t, "the disk to be used", func() bool {
		put(s, "/later", 1)
		settle(t, s)
		return s.Stats().DiskObjects == 1
	})
	saidOnce(t, log, unwritable)
}

func TestRemovalThatCannotBeWrittenDropsTheSegment(t *testing.T) {
	t.Parallel()
	o, log := diskOptions(t, mib, 16*mib)
	s := open(t, o)
	putMixed(t, s, 3)
	s.disk.mu.Lock()
	testkit.Must(t, s.disk.index.segments[0].index.Close())
	s.disk.mu.Unlock()
	s.Delete("/1")
	settle(t, s)
	if open(t, crashCopy(t, o)).Load("/1", anyEntry) != nil {
		t.Error("the deleted object is back")
	}
	saidOnce(t, log, unwritable)
}
