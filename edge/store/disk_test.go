package store

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ringcdn/ringcdn/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestDiskSurvivesACrash(t *testing.T) {
	t.Parallel()
	o, log := diskOptions(t, mib, 64*mib)
	s := open(t, o)
	put(s, "/large", 2*BlockSize+5)
	putMixed(t, s, 100)
	began := time.Now()
	s.Delete("/1") // it returns only when that would last, or after deleteWait
	if time.Since(began) >= deleteWait {
		settle(t, s)
	}

	s = open(t, crashCopy(t, o))
	if got := countMixed(t, s, 100); got != 99 || holds(t, s, "/1", mixedSize(1)) || !holds(t, s, "/large", 2*BlockSize+5) {
		t.Errorf("objects after a crash = %d, want the large one and 99, without /1", got)
	}
	if log.String() != "" {
		t.Errorf("log = %q, want nothing", log)
	}
}

func TestWritesAfterARestartOverwriteNothing(t *testing.T) {
	t.Parallel()
	o, _ := diskOptions(t, mib, 64*mib)
	for start := range 4 {
		s := open(t, o)
		put(s, fmt.Sprint("/start", start), 40*kib)
		s.Close() // it writes what is queued
	}
	s := open(t, o)
	for start := range 4 {
		if !holds(t, s, fmt.Sprint("/start", start), 40*kib) {
			t.Errorf("the object of start %d is lost", start)
		}
	}
}

func TestHotCopiesStayOffTheDisk(t *testing.T) {
	t.Parallel()
	o, _ := diskOptions(t, 8*mib, 64*mib)
	s := open(t, o)
	put(s, "/a", 10)
	body := content("hot", 50*kib)
	hot := newEntry("/a", body)
	hot.Lease = 1
	fill(s, hot, body)
	settle(t, s)
	emptyMemory(s)
	if e := s.Load("/a", anyEntry); e != nil || s.FirstMissing(hot, 0, 0) != 0 {
		t.Errorf("the disk has the copy, its block or what it replaced: %+v", e)
	}
}

func TestBlocksGoWithTheirLastEntry(t *testing.T) {
	t.Parallel()
	for _, inMemory := range []bool{true, false} {
		o, _ := diskOptions(t, 8*mib, 64*mib)
		s := open(t, o)
		step := func() {
			settle(t, s)
			if !inMemory {
				emptyMemory(s)
			}
		}
		old := put(s, "/a", BlockSize+1)
		step()
		s.Put(&Entry{Key: old.Key, Status: 200, Size: old.Size, BodyID: old.BodyID, Stamp: 2})
		step()
		s.Remove(old)
		step()
		if !holds(t, s, "/a", BlockSize+1) {
			t.Errorf("in memory %t: a revalidated entry lost its blocks", inMemory)
		}
		step()
		s.Delete("/a")
		step()
		if s.FirstMissing(old, 0, 0) != 0 || s.FirstMissing(old, 1, 1) != 1 {
			t.Errorf("in memory %t: blocks outlive their entry", inMemory)
		}
	}
}

func TestVariantsAreBoundedInBothTiers(t *testing.T) {
	t.Parallel()
	for _, inMemory := range []bool{true, false} {
		o, _ := diskOptions(t, mib, 64*mib)
		s := open(t, o)
		var want []string
		for i := range MaxVariants + 5 {
			s.Put(&Entry{Key: "/a", Vary: "Accept", Variant: fmt.Sprint(i)})
			want = slices.Insert(want, 0, fmt.Sprint(i))
			if !inMemory {
				emptyMemory(s)
			}
		}
		settle(t, s)
		var got []string
		for _, e := range s.Peek("/a") {
			got = append(got, e.Variant)
		}
		if !slices.Equal(got, want[:MaxVariants]) {
			t.Errorf("in memory %t: variants = %v, want the newest %d", inMemory, got, MaxVariants)
		}
	}
}

func sizeOfFiles(t *testing.T, o Options) (total int64) {
	for _, file := range filesOf(t, o, "") {
		if info, err := os.Stat(file); err == nil {
			total += info.Size()
		}
	}
	return total
}

func TestDiskIsBoundedAndKeepsWhatIsUsed(t *testing.T) {
	t.Parallel()
	o, log := diskOptions(t, mib, 8*mib)
	s := open(t, o)
	put(s, "/on-disk", 200*kib) // too large to be copied to memory
	put(s, "/in-memory", 100)
	for i := range 400 {
		put(s, fmt.Sprint("/crawl", i), 60*kib)
		settle(t, s)
		if !holds(t, s, "/on-disk", 200*kib) || !holds(t, s, "/in-memory", 100) {
			t.Fatalf("an object in use was evicted after %d others", i)
		}
		if got := s.Stats().DiskBytes; got > o.Disk {
			t.Fatalf("DiskBytes = %d, over the limit", got)
		}
	}
	s.Close()
	if got := sizeOfFiles(t, o); got > o.Disk || got < o.Disk*3/4 || log.String() != "" {
		t.Errorf("files take %d of %d bytes; log = %q", got, o.Disk, log)
	}
	if s = open(t, o); !holds(t, s, "/in-memory", 100) || holds(t, s, "/crawl0", 60*kib) {
		t.Error("the disk lost an object that was hot in memory, or kept the coldest")
	}
	s.Close()
	o.Disk = 2 * mib
	if s = open(t, o); sizeOfFiles(t, o) > o.Disk || !holds(t, s, "/crawl399", 60*kib) {
		t.Error("under a lower limit the files are too large, or lack the newest object")
	}
}

func TestChurnDoesNotEvictColdObjects(t *testing.T) {
	t.Parallel()
	o, _ := diskOptions(t, mib, 8*mib)
	s := open(t, o)
	putMixed(t, s, 50)
	for range 600 {
		put(s, "/playlist", 30*kib)
		settle(t, s)
	}
	if got := countMixed(t, s, 50); got != 50 {
		t.Errorf("cold objects left = %d, want 50", got)
	}
}

func TestIndexCountsTowardsMemory(t *testing.T) {
	t.Parallel()
	o, log := diskOptions(t, 256*kib, 1<<30)
	s := open(t, o)
	for i := range 8000 {
		put(s, fmt.Sprint("/", i), 1)
		if i%100 == 0 {
			settle(t, s)
		}
	}
	settle(t, s)
	if got := s.Stats(); got.Bytes > o.Memory || got.Bytes < got.DiskObjects*recordCost || got.DiskObjects < 3500 {
		t.Errorf("Stats = %+v", got)
	}
	saidOnce(t, log, indexFull)
}

func TestSecondProcessIsRefused(t *testing.T) {
	t.Parallel()
	o, _ := diskOptions(t, mib, 8*mib)
	s := open(t, o)
	putMixed(t, s, 5)
	for _, size := range []int64{o.Disk, 0} {
		o.Disk = size
		if _, err := Open(o); !errors.Is(err, errLocked) || !strings.Contains(err.Error(), o.Dir) {
			t.Errorf("second Open: %v", err)
		}
	}
	if len(filesOf(t, o, dataSuffix)) == 0 {
		t.Error("the refused store removed files")
	}
}

func TestCacheThatMissedPurgesIsDropped(t *testing.T) {
	t.Parallel()
	for name, meanwhile := range map[string]func(*testing.T, Options){
		"another epoch": func(t *testing.T, o Options) { o.Epoch = "second"; open(t, o).Close() },
		"no disk tier":  func(t *testing.T, o Options) { o.Disk = 0; open(t, o).Close() },
		"another version": func(t *testing.T, o Options) {
			for _, file := range filesOf(t, o, "") {
				if name, ok := strings.CutPrefix(filepath.Base(file), "v1-"); ok {
					testkit.Must(t, os.Rename(file, filepath.Join(o.Dir, "v2-"+name)))
				}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			o, _ := diskOptions(t, mib, 8*mib)
			s := open(t, o)
			testkit.Must(t, os.WriteFile(filepath.Join(o.Dir, "notes.data"), nil, 0o600))
			putMixed(t, s, 10)
			s.Close()
			meanwhile(t, o)
			s = open(t, o)
			settle(t, s)
			if got, files := countMixed(t, s, 10), filesOf(t, o, ""); got != 0 || len(files) != 1 {
				t.Errorf("%d objects are left, in %v; want only the file that is not the store's", got, files)
			}
		})
	}
}

func TestHottestCoversBothTiersOnce(t *testing.T) {
	t.Parallel()
	o, _ := diskOptions(t, mib, 8*mib)
	s := open(t, o)
	for _, key := range []string{"cold", "read", "held"} {
		put(s, key, 1)
	}
	settle(t, s)
	emptyMemory(s)
	s.Load("read", anyEntry)
	emptyMemory(s)
	s.Load("held", anyEntry)
	if got, want := keysOf(s), []string{"held", "read", "cold"}; !slices.Equal(got, want) {
		t.Errorf("Hottest = %v, want %v", got, want)
	}
}

func TestSlowDiskHoldsUpNobody(t *testing.T) {
	t.Parallel()
	o, log := diskOptions(t, 4*mib, 1<<30)
	s := open(t, o)
	put(s, "/first", 50*kib)
	settle(t, s)
	emptyMemory(s)

	// The writer looks in memory before it frees a removed entry's blocks.
	stuck := s.memory.lock(s.salt.key("/first"))
	<-s.disk.dropKey(s.salt.key("/first")).done
	b := s.NewBlock(64 * kib)
	b.Write(make([]byte, b.Cap()))
	queued := 0
	for s.disk.putBlock(blockName{index: int64(queued)}, b) {
		queued++
	}
	got, bytesQueued := s.Stats(), s.memory.queued.Load()
	stuck.mu.Unlock()
	b.Release()
	if bytesQueued > minQueued || got.DiskSkipped != 1 {
		t.Errorf("with the writer stuck, %d bytes are queued and Stats = %+v", bytesQueued, got)
	}
	settle(t, s)
	if !s.disk.hasBlock(blockName{index: int64(queued - 1)}) {
		t.Errorf("the queue was not written afterwards; log = %q", log)
	}
}

func TestBlocksOutliveTheirEntryWhileTheyAreRead(t *testing.T) {
	t.Parallel()
	o, _ := diskOptions(t, 8*mib, 64*mib)
	s := open(t, o)
	old := put(s, "/a", BlockSize+1)
	settle(t, s)
	s.BeginRead(old)
	s.Delete("/a")
	settle(t, s)
	emptyMemory(s)
	if _, whole := bodyOf(t, s, old); !whole {
		t.Error("a reader lost its blocks")
	}
	s.EndRead(old)
	if s.FirstMissing(old, 0, 1) != 0 {
		t.Error("blocks outlive their last reader")
	}
}
