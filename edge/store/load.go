package store

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
)

// openDisk reads the whole index before anything else can happen, so there is
// no time at which a removal could miss a record. That takes one sequential
// read of 32 bytes a record.
func openDisk(o Options, m *memory, f *faults) (*disk, error) {
	d := &disk{
		memory: m, salt: salt(rand.Uint64()), faults: f, reads: newReads(f),
		wake: make(chan struct{}, 1), done: make(chan struct{}),
		index: index{budget: &m.budget}, pending: map[uint64][]*job{}, unerased: map[uint64]bool{}, round: newRound(),
	}
	w := &writer{disk: d, dir: o.Dir, epoch: o.Epoch, capacity: o.Disk, limit: o.Disk, next: 1, untidy: true}
	d.usable.Store(o.Disk)
	m.evicting, m.unprotecting = d.saveEvicted, d.noteHits
	var err error
	if w.folder, err = openFolder(o.Dir, o.Epoch); errors.Is(err, errLocked) {
		return nil, err
	}
	if err == nil {
		err = w.load()
	}
	if err != nil {
		d.stranded.Store(true)
		w.fail(err)
	}
	go w.run()
	return d, nil
}

// load indexes the segments of this version and epoch. Any other files are
// left for the writer to remove, since that can be slow.
func (w *writer) load() error {
	names, err := w.folder.list()
	if err != nil {
		return err
	}
	var numbers []uint64
	for _, name := range names {
		rest, own := strings.CutPrefix(name, w.folder.prefix)
		if s, number, ok := parseIndexName(rest); own && ok && (len(numbers) == 0 || s == w.salt) {
			w.salt, w.next, numbers = s, number+1, append(numbers, number)
		}
	}
	w.presize(numbers)
	buf := make([]byte, maxRecords*rowSize)
	for _, number := range numbers {
		seg, openErr := openSegment(w.folder, w.salt, number, 0)
		if openErr != nil {
			w.stranded.Store(true)
			w.faults.fail(faultOf(openErr), openErr)
			continue
		}
		w.index.attach(seg)
		if err := w.loadSegment(seg, buf); err != nil {
			w.faults.fail(damaged, fmt.Errorf("%s: %w", seg.name, err))
		}
		w.makeRoom(0) // the limits may have been lowered
	}
	return nil
}

// presize saves growing the tables step by step.
func (w *writer) presize(numbers []uint64) {
	var rows int64
	for _, number := range numbers {
		if info, err := w.folder.root.Stat(segmentName(w.folder.prefix, w.salt, number) + indexSuffix); err == nil {
			rows += info.Size() / rowSize
		}
	}
	for i := range w.index.tables {
		w.index.rehash(&w.index.tables[i], int(min(rows, w.indexLimit()/recordCost)>>tableBits))
	}
}

// loadSegment indexes what is sound, and returns an error if that is not all.
func (w *writer) loadSegment(seg *segment, buf []byte) error {
	info, err := seg.data.Stat()
	if err != nil {
		return err
	}
	n, err := seg.index.ReadAt(buf, 0)
	if err == io.EOF {
		err = nil
	}
	if n%rowSize != 0 {
		err = errCut
	}
	w.index.grow(seg, info.Size()+int64(n))
	w.index.reserve(seg, n/rowSize)
	for text := range slices.Chunk(buf[:n-n%rowSize], rowSize) {
		s, k, sound := parseRow(text, seg.seed)
		switch {
		case !sound:
			err = errChecksum
		case int64(s.offset)+int64(s.length) > info.Size():
			k, sound, err = 0, false, errCut
		case k != 0:
			// A crash came between writing this copy and removing the last.
			if older, ok := w.index.lookup(s.hash, s.tag); ok {
				w.remove(older)
			}
		}
		if !sound {
			w.removals = append(w.removals, place{seg: seg, number: len(seg.records)})
		}
		w.index.add(seg, s, k)
	}
	if err != nil {
		// What could not be read now may be readable later, and must not come back then.
		if cutErr := seg.index.Truncate(int64(len(seg.records)) * rowSize); cutErr != nil {
			w.drop(seg)
		}
	}
	return err
}
