package store

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/cespare/xxhash/v2"

	"github.com/ringcdn/ringcdn/edge/policy"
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
	if e.Body = body; len(body) > InlineMax {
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
