package history

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"
	"maps"
	"regexp"
	"slices"
)

// The file is a signature and then records. docs/internals/history.md describes it.
const (
	signature = "ringcdn history 1\n" // 1 is the version

	recordHead = 8 // the length and the checksum
	maxRecord  = 4 << 20
	maxFile    = 16 << 20
)

// The kinds of record. A reader skips those that it does not know.
const (
	sourceRecord = 's'
	clockRecord  = 'c'
	batchRecord  = 'b'
	noteRecord   = 'n'
)

func checksum(b []byte) uint32 { return crc32.Checksum(b, crc32.MakeTable(crc32.Castagnoli)) }

func appendRecord(b []byte, kind byte, parts ...[]byte) []byte {
	start := len(b)
	b = append(append(b, make([]byte, recordHead)...), kind)
	for _, part := range parts {
		b = append(b, part...)
	}
	body := b[start+recordHead:]
	binary.LittleEndian.PutUint32(b[start:], uint32(len(body)))
	binary.LittleEndian.PutUint32(b[start+4:], checksum(body))
	return b
}

func appendClockRecord(b []byte, now minute) []byte {
	return appendRecord(b, clockRecord, binary.AppendUvarint(nil, uint64(now)))
}

func appendBatchRecord(b []byte, source string, batch []byte) []byte {
	return appendRecord(b, batchRecord, appendBytes(nil, source), batch)
}

func appendNoteRecord(b []byte, n Note) []byte {
	text, err := json.Marshal(n)
	if err != nil {
		return b // its time is beyond the year 9999
	}
	return appendRecord(b, noteRecord, text)
}

// contents is all that the file holds.
type contents struct {
	source  string
	clock   clock
	series  map[key][]byte
	reasons reasons
	notes   []Note
}

// contents returns a snapshot. The caller holds h.mu.
func (h *History) contents() contents {
	return contents{h.source, h.table.clock, maps.Clone(h.table.series), h.table.reasons, slices.Clone(h.notes)}
}

// maxNoteBytes bounds the notes in a file that is written anew. Notes of usual size take a fraction of it.
const maxNoteBytes = 2 << 20

func (c contents) writeTo(w io.Writer) error {
	b := appendRecord([]byte(signature), sourceRecord, []byte(c.source))
	if c.clock.before != 0 {
		b = appendClockRecord(b, c.clock.before)
	}
	b = appendClockRecord(b, c.clock.now)
	for head, notes := len(b), c.notes; ; notes = trim(notes, len(notes)/2) {
		b = b[:head]
		for _, n := range notes {
			b = appendNoteRecord(b, n)
		}
		if len(b) <= maxNoteBytes {
			break
		}
	}
	if _, err := w.Write(b); err != nil {
		return err
	}
	err := batches(c.series, c.reasons, func(batch []byte) error {
		b = appendBatchRecord(b[:0], own, batch)
		_, err := w.Write(b)
		return err
	})
	if err == nil {
		// The source is there twice, since the member's own counts are useless without it.
		_, err = w.Write(appendRecord(b[:0], sourceRecord, []byte(c.source)))
	}
	return err
}

var (
	anySignature    = regexp.MustCompile(`^ringcdn history \d+\n`)
	errOtherVersion = errors.New("another release wrote it, in a format that this one does not know")
)

// read adds a file's records to h, and goes on past any that are damaged.
// A last record that is cut short is no fault: a kill leaves that.
func (h *History) read(file []byte) (fault error) {
	data, known := bytes.CutPrefix(file, []byte(signature))
	if !known {
		if anySignature.Match(file) {
			return errOtherVersion
		}
		fault = errMalformed
	}
	for len(data) > 0 {
		body, cutShort := firstRecord(data)
		if body != nil {
			data = data[recordHead+len(body):]
			if h.readRecord(body[0], body[1:]) != nil {
				fault = errMalformed
			}
		} else if data = skipDamage(data[1:]); len(data) > 0 || !cutShort {
			fault = errMalformed
		}
	}
	return fault
}

// firstRecord returns the kind and data of the record that data begins with, or nil if that is not sound.
func firstRecord(data []byte) (body []byte, cutShort bool) {
	if len(data) < recordHead {
		return nil, true
	}
	size := binary.LittleEndian.Uint32(data)
	if size == 0 || size > maxRecord {
		return nil, false
	}
	if body = data[recordHead:]; len(body) < int(size) {
		return nil, true
	}
	if body = body[:size]; checksum(body) != binary.LittleEndian.Uint32(data[4:]) {
		return nil, false
	}
	return body, false
}

// skipDamage returns data from its next sound record on. It tries every
// place, since a damaged record's length cannot be trusted.
func skipDamage(data []byte) []byte {
	for ; len(data) > recordHead; data = data[1:] {
		switch data[recordHead] {
		case sourceRecord, clockRecord, batchRecord, noteRecord:
			if body, _ := firstRecord(data); body != nil {
				return data
			}
		}
	}
	return nil
}

func (h *History) readRecord(kind byte, data []byte) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	r := reader{data: data}
	switch kind {
	case sourceRecord:
		if len(data) > maxName {
			return errMalformed
		}
		h.source = string(data)
	case clockRecord:
		h.table.clock.set(minute(min(r.number(), uint64(lastMinute))))
	case batchRecord:
		source := r.name()
		return h.table.addBatch(r.data, source)
	case noteRecord:
		var n Note
		if err := json.Unmarshal(data, &n); err != nil {
			return err
		}
		h.notes = addNotes(h.notes, n)
	}
	return nil
}
