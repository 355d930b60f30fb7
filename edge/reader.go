package edge

import (
	"context"
	"errors"
	"io"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/edge/store"
	"github.com/ringcdn/ringcdn/internal/message"
)

const (
	// maxVerified is how many blocks are checked before a body that could not
	// be resumed is promised to a client.
	maxVerified = 64

	// maxStalls is how many fetches in a row may bring a reader no further.
	// The last goes past the store.
	maxStalls = 3
)

var errLeftBehind = errors.New("part of the body is no longer held, and it has no validator to fetch it by")

// reader reads a span of an entry's body. It takes each block from a download
// that has it, else from the store, else from a download of its own. It pins
// one block at a time.
type reader struct {
	e     *Edge
	r     *request
	entry *store.Entry
	span  policy.Span // what is left to read

	download *download    // that it is attached to, or nil
	block    *store.Block // retained, or nil
	index    int64        // of block
	whole    bool         // block is finished
	begun    bool         // the store knows of this reader
	stalls   int
	direct   message.Body // the rest of span, relayed without the store
}

func blockOf(offset int64) int64 { return offset / store.BlockSize }

// resumable reports whether a missing part of an entry's body can be fetched by range.
func resumable(entry *store.Entry) bool {
	return entry.Status == 200 && entry.Size >= 0 && policy.StrongValidator(entry.Fields) != ""
}

// readFromMemory returns a reader if all of span is held and its start is in
// memory, or else nil.
func (e *Edge) readFromMemory(r *request, entry *store.Entry, span policy.Span) message.Body {
	first, last := blockOf(span.From), blockOf(span.To-1)
	if first < last && (e.store.FirstMissing(entry, first+1, last) >= 0 || !resumable(entry)) {
		return nil
	}
	block := e.store.MemoryBlock(entry, first)
	if block == nil {
		return nil
	}
	b := &reader{e: e, entry: entry, span: span, block: block, index: first, whole: true}
	if first < last {
		b.begin()
		b.r = r.own() // to fetch a block that is evicted meanwhile
	}
	return b
}

// begin lets the reader finish its version even if another replaces it.
func (b *reader) begin() {
	b.e.store.BeginRead(b.entry)
	b.begun = true
}

// prepare makes as sure as it can, before a head is sent, that the body will
// follow. d is nil, or the download of the entry, to which the caller is attached.
func (b *reader) prepare(ctx context.Context, spans []policy.Span, d *download) (fetched, ok bool) {
	if b.span = spans[0]; b.entry.BodyID == 0 {
		return false, true
	}
	b.begin()
	if d != nil {
		d.attachAgain()
		b.download = d
		return true, resumable(b.entry) || d.holdsAllSoFar()
	}
	for _, span := range spans {
		if missing := b.firstMissing(span); missing >= 0 {
			return true, b.fetchAhead(ctx, missing, span)
		}
	}
	return false, true
}

func (b *reader) firstMissing(span policy.Span) int64 {
	first, last := blockOf(span.From), blockOf(span.To-1)
	if missing := b.e.store.FirstMissing(b.entry, first, last); missing >= 0 {
		return missing
	}
	// Only reading a block shows that its copy on disk is sound.
	checked := first
	if first < last && !resumable(b.entry) {
		checked = min(last, first+maxVerified-1)
	}
	for index := checked; index >= first; index-- {
		block := b.e.store.Block(b.entry, index)
		if block == nil {
			return index
		}
		b.hold(block, index, true)
	}
	return -1
}

// fetchAhead starts on a missing block, and so learns whether upstream still
// has this version while there is time to answer with the new one.
func (b *reader) fetchAhead(ctx context.Context, index int64, span policy.Span) bool {
	if !resumable(b.entry) || b.r.facts.OnlyIfCached || b.r.hop.kind == handOver {
		return false
	}
	if b.entry.Personal && b.r.facts.AsSent {
		return false // the block needs this request's credentials, and a range would change it
	}
	if b.e.store.Strained() {
		return b.span != span || b.relay(ctx) == nil
	}
	last := blockOf(span.To - 1)
	if index != blockOf(b.span.From) {
		last = index // it will be a while before we read on from there
	}
	b.download = b.e.joinDownload(b.r, b.entry, index, last)
	return b.download == nil || b.download.awaitHead(ctx) == nil
}

func (b *reader) Next(ctx context.Context) (message.Chunk, error) {
	for b.span.Len() > 0 {
		chunk, err := b.find(ctx)
		if err != nil {
			return chunk, err
		}
		if chunk.Size > 0 {
			chunk = chunk.Slice(0, int(min(int64(chunk.Size), b.span.Len())))
			b.span.From, b.stalls = b.span.From+int64(chunk.Size), 0
			return chunk, nil
		}
	}
	b.endRelay()
	return message.Chunk{}, io.EOF
}

// find returns bytes from the start of span, or none if it has only arranged
// for them to come.
func (b *reader) find(ctx context.Context) (message.Chunk, error) {
	if b.entry.BodyID == 0 {
		return message.Bytes(b.entry.Body[b.span.From:]), nil
	}
	if b.direct != nil {
		chunk, err := b.direct.Next(ctx)
		if err == nil || ctx.Err() != nil {
			return chunk, err
		}
		b.endRelay() // it was cut, and the rest can be asked for again
	}
	index, offset := blockOf(b.span.From), int(b.span.From%store.BlockSize)
	if b.block != nil && b.index == index && b.whole && offset < b.block.Len() {
		return b.block.Chunk(offset, b.block.Len()), nil
	}
	b.hold(nil, 0, false)

	failure := errLeftBehind
	if b.download != nil && b.download.reaches(index) {
		block, chunk, err := b.download.read(ctx, b.span.From)
		switch {
		case err == nil:
			b.hold(block, index, false)
			return chunk, nil
		case err == io.EOF && b.entry.Size < 0, ctx.Err() != nil, errors.Is(err, errChanged):
			return chunk, err
		case err != io.EOF:
			failure = err
		}
	}
	if block := b.e.store.Block(b.entry, index); block != nil {
		if b.hold(block, index, true); offset < block.Len() {
			return message.Chunk{}, nil
		}
	}
	if b.stalls++; b.stalls > maxStalls || !resumable(b.entry) {
		return message.Chunk{}, failure
	}
	return message.Chunk{}, b.fetch(ctx, index)
}

// fetch arranges for a missing block to come.
func (b *reader) fetch(ctx context.Context, index int64) error {
	b.detach()
	// In a cache that thrashes, a block may be gone each time before it is read.
	if b.e.store.Strained() || b.stalls == maxStalls {
		return b.relay(ctx)
	}
	b.download = b.e.joinDownload(b.r, b.entry, index, blockOf(b.span.To-1))
	return nil
}

func (b *reader) relay(ctx context.Context) error {
	var resp message.Response
	got, err := b.e.fetchSpan(ctx, b.r, b.entry, b.span, &resp)
	if err == nil {
		b.direct = slice(&resp, b.span.From-got.From, b.span.Len())
	}
	return err
}

func (b *reader) endRelay() {
	if b.direct != nil {
		b.direct.Close()
		b.direct = nil
	}
}

func (b *reader) hold(block *store.Block, index int64, whole bool) {
	if b.block != nil {
		b.block.Release()
	}
	b.block, b.index, b.whole = block, index, whole
}

func (b *reader) detach() {
	if b.download != nil {
		b.download.detach()
		b.download = nil
	}
}

func (b *reader) Close() {
	b.hold(nil, 0, false)
	b.detach()
	b.endRelay()
	if b.begun {
		b.e.store.EndRead(b.entry)
	}
}
