package store

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/internal/task"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

func open(t testing.TB, o Options) *Store {
	t.Helper()
	s, err := Open(o)
	if err != nil {
		t.Fatal(err)
	}
	if s.disk != nil {
		s.disk.reads.patience = testkit.Patience // or a busy machine would pass for a stalled disk
	}
	t.Cleanup(s.Close)
	return s
}

func anyEntry(*Entry) bool { return true }

// content returns bytes that depend on seed alone.
func content(seed string, size int) []byte {
	data := make([]byte, size+8)
	source := rand.NewPCG(xxhash.Sum64String(seed), 0)
	for i := 0; i < size; i += 8 {
		n := source.Uint64()
		for j := range 8 {
			data[i+j] = byte(n >> (8 * j))
		}
	}
	return data[:size:size]
}

func newEntry(key string, body []byte) *Entry {
	e := &Entry{Key: key, Status: 200, Fields: "Cache-Control: max-age=60\r\n", Size: int64(len(body))}
	e.Freshness = policy.NewFreshness(e.Status, e.Fields, 1)
	e.Body = body
	if len(body) > InlineMax {
		e.Body, e.BodyID = nil, NewBodyID()
	}
	return e
}

// fill stores e with its body, as an edge does.
func fill(s *Store, e *Entry, body []byte) *Entry {
	for i := range e.blocks() {
		part := body[i*BlockSize : min(e.Size, (i+1)*BlockSize)]
		b := s.NewBlock(len(part))
		b.Write(part)
		s.PutBlock(e, i, b)
		b.Release()
	}
	s.Put(e)
	return e
}

func put(s *Store, key string, size int) *Entry {
	body := content(key, size)
	return fill(s, newEntry(key, body), body)
}

// bodyOf returns e's body, and whether the store has all of it.
func bodyOf(t testing.TB, s *Store, e *Entry) ([]byte, bool) {
	t.Helper()
	if e == nil {
		return nil, false
	}
	body := bytes.NewBuffer(bytes.Clone(e.Body))
	for i := range e.blocks() {
		b := s.Block(e, i)
		if b == nil {
			return nil, false
		}
		err := b.Chunk(0, b.Len()).Write(body, make([]byte, 64*kib))
		b.Release()
		if err != nil {
			t.Errorf("block %d of %s: %v", i, e.Key, err)
		}
	}
	return body.Bytes(), true
}

// holds reports whether the store has all that put gave it for key. Wrong
// bytes fail the test.
func holds(t testing.TB, s *Store, key string, size int) bool {
	t.Helper()
	body, ok := bodyOf(t, s, s.Load(key, anyEntry))
	if ok && !bytes.Equal(body, content(key, size)) {
		t.Errorf("%s has wrong bytes", key)
	}
	return ok
}

// saidOnce checks that the log has one line, about what.
func saidOnce(t *testing.T, log *testkit.Buffer, what fault) {
	t.Helper()
	if text := log.String(); strings.Count(text, "\n") != 1 || !strings.Contains(text, string(what)) {
		t.Errorf("log = %q, want one line with %q", text, what)
	}
}

func diskOptions(t testing.TB, memory, disk int64) (Options, *testkit.Buffer) {
	log := new(testkit.Buffer)
	return Options{Memory: memory, Disk: disk, Dir: filepath.Join(t.TempDir(), "cache"), Epoch: "first", Log: log.Logger()}, log
}

// settle waits until the files say what the index says.
func settle(t testing.TB, s *Store) {
	t.Helper()
	testkit.Await(t, "the queue to be written", func() bool { return s.memory.queued.Load() == 0 })
	for range 3 { // removing an entry frees its blocks, in the next round
		s.disk.mu.Lock()
		r := s.disk.round
		s.disk.mu.Unlock()
		task.Signal(s.disk.wake)
		<-r.done
	}
}

// emptyMemory leaves everything on disk only.
func emptyMemory(s *Store) {
	for list := range lists {
		for s.memory.takeOldest(list, s.memory.remove) {
		}
	}
}

// crashCopy returns options for what a process killed now would leave behind.
func crashCopy(t testing.TB, o Options) Options {
	t.Helper()
	from := o.Dir
	o.Dir = filepath.Join(t.TempDir(), "copy")
	testkit.Must(t, os.CopyFS(o.Dir, os.DirFS(from)))
	return o
}

func filesOf(t testing.TB, o Options, suffix string) []string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(o.Dir, "*"+suffix))
	testkit.Must(t, err)
	return files
}

// mixedSize is the size of the i-th object of a set with inline bodies and blocks.
func mixedSize(i int) int { return []int{0, 700, 20 * kib, 50 * kib, 130 * kib}[i%5] }

func putMixed(t testing.TB, s *Store, count int) {
	for i := range count {
		put(s, fmt.Sprint("/", i), mixedSize(i))
	}
	settle(t, s)
}

func countMixed(t testing.TB, s *Store, count int) (held int) {
	for i := range count {
		if holds(t, s, fmt.Sprint("/", i), mixedSize(i)) {
			held++
		}
	}
	return held
}
