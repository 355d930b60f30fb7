package store

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/ringcdn/ringcdn/internal/testkit"
)

func TestReusedSpanDoesNotChangeBytesInFlight(t *testing.T) {
	t.Parallel()
	s := open(t, Options{Memory: 4 * mib})
	r, w, err := os.Pipe() // like a socket, it keeps references to the pages
	testkit.Must(t, err)
	defer func() { testkit.Must(t, errors.Join(r.Close(), w.Close())) }()

	const size = 40 * kib
	put(s, "/a", size)
	b := s.Block(s.Load("/a", anyEntry), 0)
	chunk := b.Chunk(0, size)
	if len(s.memory.arena.files) == 0 {
		t.Skip("this system has no memory files")
	}
	sent, err := unix.Sendfile(int(w.Fd()), int(chunk.File.Fd()), &chunk.Offset, size)
	testkit.Must(t, err)
	b.Release()
	s.Delete("/a")
	put(s, "/b", size)

	got := make([]byte, sent)
	_, err = io.ReadFull(r, got)
	testkit.Must(t, err)
	if !bytes.Equal(got, content("/a", size)[:sent]) {
		t.Error("bytes changed after they were sent")
	}
}

func TestPagesAreChargedAsTheKernelCountsThem(t *testing.T) {
	t.Parallel()
	s := open(t, Options{Memory: 4 * mib})
	if len(s.memory.arena.files) == 0 {
		t.Skip("this system has no memory files")
	}
	for i := range 200 {
		key, size := fmt.Sprint("/", i), InlineMax+1+i*104_729%(300*kib)
		if body, _ := bodyOf(t, s, put(s, key, size)); !bytes.Equal(body, content(key, size)) {
			t.Fatalf("%s has wrong bytes", key)
		}
		if i%7 == 0 {
			holds(t, s, key, size)
		}
		var want int64
		for _, f := range s.memory.arena.files {
			var stat unix.Stat_t
			testkit.Must(t, unix.Fstat(int(f.Fd()), &stat))
			want += stat.Blocks * 512
		}
		if got := s.memory.mapped.Load(); got != want || got > s.Stats().Bytes+maxWarm {
			t.Fatalf("after %s, %d bytes are counted and the file has %d", key, got, want)
		}
	}
}

// trustedBlock returns a store with a block on disk that it sends unread.
func trustedBlock(t *testing.T) (*Store, *Entry, string) {
	o, _ := diskOptions(t, mib, 64*mib)
	s := open(t, o)
	e := put(s, "/a", 512*kib)
	settle(t, s)
	file := filesOf(t, o, dataSuffix)[0]
	if !inPageCache(s.disk.index.segments[0].data, 0, 1) {
		t.Skip("this system does not tell what is in the page cache")
	}
	testkit.Await(t, "the block to be trusted", func() bool {
		emptyMemory(s)
		s.Block(e, 0).Release()
		emptyMemory(s)
		b := s.MemoryBlock(e, 0)
		if b != nil {
			b.Release()
		}
		return b != nil
	})
	if body, _ := bodyOf(t, s, e); !bytes.Equal(body, content("/a", 512*kib)) {
		t.Error("the block in its file has wrong bytes")
	}
	return s, e, file
}

func TestChangeToACheckedBlockIsNoticed(t *testing.T) {
	t.Parallel()
	s, e, file := trustedBlock(t)
	info, err := os.Stat(file)
	testkit.Must(t, err)
	flipByte(t, file, 1000)
	testkit.Must(t, os.Chtimes(file, info.ModTime(), info.ModTime()))
	if s.MemoryBlock(e, 0) != nil || s.Block(e, 0) != nil || s.FirstMissing(e, 0, 0) != 0 {
		t.Error("a damaged block is still offered")
	}
}

func TestBlockIsCheckedAgainWhenItComesFromTheMedium(t *testing.T) {
	t.Parallel()
	s, e, _ := trustedBlock(t)
	data := s.disk.index.segments[0].data
	var volume unix.Statfs_t
	testkit.Must(t, unix.Fstatfs(int(data.Fd()), &volume))
	if volume.Type == unix.TMPFS_MAGIC {
		t.Skip("this file system is in memory")
	}
	testkit.Must(t, data.Sync())
	testkit.Await(t, "the block to leave the page cache", func() bool { // the kernel keeps pages that are busy
		testkit.Must(t, unix.Fadvise(int(data.Fd()), 0, 0, unix.FADV_DONTNEED))
		return !inPageCache(data, 0, e.Size)
	})
	if s.MemoryBlock(e, 0) != nil {
		t.Error("a block that left the page cache is still trusted")
	}
	if !holds(t, s, "/a", 512*kib) {
		t.Error("the block is lost")
	}
}
