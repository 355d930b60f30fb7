package store

import (
	"fmt"
	"hash/crc32"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const (
	// A disk is split into about segmentsPerDisk segments, and evicts one at a time.
	segmentsPerDisk = 64
	minSegment      = 256 << 10
	maxSegment      = 1 << 30

	// A batch is written with one system call, so the writer keeps up with
	// many fills, though the scheduler runs it no more often than each of them.
	batchBytes   = 8 << 20
	batchRecords = 512
	batchEncoded = 1 << 20 // of entries, which are copied to a buffer
)

func (w *writer) segmentSize() int64 {
	return min(max(w.limit/segmentsPerDisk, minSegment), maxSegment)
}

// segmentRecords keeps a segment a small part of the index too.
func (w *writer) segmentRecords() int {
	return int(min(max(w.indexLimit()/recordCost/segmentsPerDisk, 64), maxRecords))
}

// batchSize keeps one batch from displacing much of a small disk.
func (w *writer) batchSize() int64 { return min(batchBytes, w.segmentSize()*4) }

// writeQueue writes a batch from the queue, and reports whether it had any.
func (w *writer) writeQueue() bool {
	var jobs, wanted []*job
	var total, encoded int64
	w.mu.Lock()
	for len(w.queue) > 0 && len(jobs) < batchRecords && total < w.batchSize() && encoded < batchEncoded {
		j := w.queue[0]
		w.queue[0], w.queue = nil, w.queue[1:]
		jobs, total = append(jobs, j), total+j.cost
		if j.entry != nil {
			encoded += j.cost
		}
		switch {
		case j.cancelled:
		case w.paused:
			w.faults.skipped.Add(1)
		default:
			wanted = append(wanted, j)
		}
	}
	w.mu.Unlock()

	w.credit = min(w.credit+total, w.limit/2)
	// If writes have outrun reclaim they wait for it, or what was hit would be dropped.
	for len(wanted) > 0 && w.reclaimFor(total+w.segmentSize(), len(wanted)) {
		w.finishRound()
	}
	w.encode(wanted)
	w.write(wanted)

	w.mu.Lock()
	for _, j := range jobs {
		w.cancel(j) // does nothing to a job that was written
	}
	w.mu.Unlock()
	for _, j := range jobs {
		w.account(j, -1)
	}
	return len(jobs) > 0
}

func (w *writer) encode(jobs []*job) {
	w.buf = w.buf[:0]
	for _, j := range jobs {
		if j.block != nil {
			j.data = j.block.data[:j.block.Len()]
		} else {
			start := len(w.buf)
			w.buf = appendEntry(w.buf, j.entry)
			j.data = w.buf[start:]
		}
		j.length, j.sum = uint32(len(j.data)), crc32.ChecksumIEEE(j.data)
	}
}

// write appends jobs to as many segments as they need.
func (w *writer) write(jobs []*job) {
	for len(jobs) > 0 {
		if w.active == nil {
			w.measureVolume()
		}
		count, size := w.fit(jobs)
		if !w.makeRoom(size) {
			w.faults.skipped.Add(uint64(count))
		} else if err := w.append(jobs[:count], size); err != nil {
			w.faults.skipped.Add(uint64(len(jobs)))
			w.fail(err)
			return
		}
		jobs = jobs[count:]
	}
	w.memory.trim() // the index has grown
}

// fit returns how many of the jobs go in the active segment, and their size.
// The last of them may take it past its size.
func (w *writer) fit(jobs []*job) (count int, size int64) {
	bytes, records := w.segmentSize(), w.segmentRecords()
	if w.active != nil {
		bytes, records = bytes-w.active.size, records-len(w.active.records)
	}
	for count == 0 || count < min(len(jobs), records) && size < bytes {
		size += int64(jobs[count].length) + rowSize
		count++
	}
	return count, size
}

// append writes data before the rows that point at it, so a crash between
// the two leaves nothing half done.
func (w *writer) append(jobs []*job, size int64) error {
	if w.active == nil {
		if err := w.startSegment(); err != nil {
			return err
		}
	}
	seg := w.active
	first := int64(len(seg.records))
	start := seg.size - first*rowSize
	parts, offset := make([][]byte, len(jobs)), start
	for i, j := range jobs {
		parts[i], j.offset = j.data, uint32(offset)
		offset += int64(j.length)
	}
	err := writeParts(seg.data, parts, start, offset-start)
	if err == nil {
		_, err = seg.index.WriteAt(w.publish(seg, jobs, size), first*rowSize)
	} else {
		_ = seg.data.Truncate(start) // only to free the space
	}
	if err != nil || seg.size >= w.segmentSize() || len(seg.records) >= w.segmentRecords() {
		w.seal()
	}
	return err
}

func writeParts(f *os.File, parts [][]byte, offset, size int64) error {
	n, err := unix.Pwritev(int(f.Fd()), parts, offset)
	if err == nil && int64(n) < size {
		// A short write gives no error. One more byte brings it out, such as a full disk.
		if _, err = unix.Pwrite(int(f.Fd()), []byte{0}, offset+int64(n)); err == nil {
			err = io.ErrShortWrite
		}
	}
	if err != nil {
		return fmt.Errorf("write %s: %w", f.Name(), err)
	}
	return nil
}

// publish indexes the jobs that are still wanted, and returns the rows of all.
func (w *writer) publish(seg *segment, jobs []*job, size int64) []byte {
	rows := make([]byte, 0, len(jobs)*rowSize)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.index.grow(seg, size)
	for _, j := range jobs {
		k := j.kind
		switch moved := j.from.seg != nil; {
		case j.cancelled, moved && (j.from.current() == nil || w.walkers > 0):
			k = 0
		case moved:
			j.from.kind = 0 // so that removing the old record does not free the body's blocks
			w.remove(j.from)
		default:
			w.cancel(j)
		}
		w.index.add(seg, j.row, k)
		if j.used && k != 0 {
			w.index.markUsed(place{seg: seg, number: len(seg.records) - 1})
		}
		rows = appendRow(rows, j.row, k, seg.seed)
	}
	return rows
}

func (w *writer) startSegment() error {
	if w.folder == nil || w.untidy {
		if err := w.tidy(); err != nil {
			return err
		}
	}
	w.next++
	seg, err := openSegment(w.folder, w.salt, w.next-1, os.O_CREATE|os.O_EXCL)
	if err != nil {
		w.untidy = true
		if gone, _ := w.folder.status(); gone {
			return w.startSegment() // in a new folder
		}
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.index.attach(seg)
	w.active = seg
	return nil
}

// seal ends the active segment.
func (w *writer) seal() {
	seg := w.active
	w.active = nil
	if len(seg.records) == 0 {
		w.drop(seg)
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.index.reserve(seg, len(seg.records))
}
