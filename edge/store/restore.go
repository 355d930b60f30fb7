package store

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/ringcdn/ringcdn/internal/durable"
)

// Restore fills an unused store's memory with what [Store.Save] wrote, until that
// is full or ctx ends, and removes the file.
//
// Only a file saved by the given run is read. Any run in between, even one of
// a release that knows of no such file, may have removed entries that it holds.
//
// It returns how many entries it restored. An error says what was wrong with the
// file, and the entries from its sound part are still good.
func (s *Store) Restore(ctx context.Context, run string) (entries int, err error) {
	if s.dir == "" {
		return 0, nil
	}
	file, err := os.Open(filepath.Join(s.dir, savedName))
	removeErr := s.DropSaved() // before reading, so that a file which crashes the reader does so only once
	if durable.Absent(err) {
		return 0, nil
	}
	s.savedStays.Store(removeErr != nil)
	if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }() // only read
	if entries, err = s.restoreFrom(ctx, file, run); err != nil {
		return entries, err
	}
	return entries, removeErr
}

// DropSaved removes what [Store.Save] wrote, if anything.
func (s *Store) DropSaved() error {
	if s.dir == "" {
		return nil
	}
	if err := os.Remove(filepath.Join(s.dir, savedName)); !durable.Absent(err) {
		return err
	}
	return nil
}

// restorer is one call of Restore.
type restorer struct {
	*Store
	entry   *Entry // whose blocks come next; nil if they are to be skipped
	entries int
	items   []uint64 // the hashes of what was restored, hottest first
	full    bool
}

func (s *Store) restoreFrom(ctx context.Context, file io.Reader, run string) (entries int, damage error) {
	in, err := newSavedReader(file, run)
	if err != nil {
		return 0, err
	}
	r := &restorer{Store: s}
	defer r.rank()
	for !r.full {
		if ctx.Err() != nil {
			return r.entries, context.Cause(ctx)
		}
		record, err := in.next()
		if record.kind != bodyBlock {
			r.entry = nil
		}
		switch {
		case errors.Is(err, io.EOF):
			return r.entries, damage
		case errors.Is(err, errChecksum):
		case err != nil:
			return r.entries, err
		case record.kind == bodyBlock:
			err = r.restoreBlock(record)
		default:
			err = r.restoreEntry(record)
		}
		if err != nil {
			damage = err
		}
	}
	return r.entries, damage
}

func (r *restorer) restoreEntry(record savedRecord) error {
	e := parseEntry(bytes.Clone(record.data))
	if e == nil {
		return errMalformed
	}
	size := e.cost() + itemOverhead
	if r.memory.spare() < size {
		r.full = true
		return nil
	}
	r.memory.heapGrew(size)
	r.edit(e.Key, func(hash uint64, newer []*Entry) []*Entry {
		if len(newer) >= MaxVariants || slices.ContainsFunc(newer, e.sameVariant) {
			return newer
		}
		if r.disk != nil && !r.disk.hasVersion(hash, versionOf(e)) {
			r.disk.putEntry(hash, e)
		}
		r.entry = e
		return append(slices.Clip(newer), e)
	})
	if r.entry != nil {
		r.entries++
		r.note(r.salt.key(e.Key), record.hit)
	}
	return nil
}

func (r *restorer) restoreBlock(record savedRecord) error {
	e, size := r.entry, int64(len(record.data))
	switch {
	case e == nil:
		return nil
	case record.index < 0, record.index >= e.blocks(), size != min(e.Size-record.index*BlockSize, BlockSize):
		return errMalformed
	}
	// In a smaller cache, one large body must leave room for the objects after it.
	part := r.memory.partOf(e, record.index)
	if part == tail || r.memory.spare() < wholePages(size)+itemOverhead+blockOverhead {
		return nil
	}
	b := r.NewBlock(len(record.data))
	defer b.Release()
	b.Write(record.data)
	r.PutBlock(e, record.index, b)
	r.note(r.salt.block(e, record.index).hash(), record.hit && part == ordinary)
	return nil
}

// note remembers a restored item, and protects it if it was before.
func (r *restorer) note(hash uint64, hit bool) {
	r.items = append(r.items, hash)
	sh := r.memory.lock(hash)
	defer sh.unlock()
	if it := sh.peek(hash); it != nil && hit {
		r.memory.touch(sh, it, true)
	}
}

// rank reverses the order of eviction. The hottest came first, and so would go first.
func (r *restorer) rank() {
	for _, hash := range slices.Backward(r.items) {
		sh := r.memory.lock(hash)
		if it := sh.peek(hash); it != nil {
			r.memory.unlink(sh, it)
			r.memory.link(sh, it, it.list)
		}
		sh.unlock()
	}
}
