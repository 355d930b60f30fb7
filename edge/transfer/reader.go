package transfer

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
	// The last is relayed without the store.
	maxStalls = 3

	// copySize is how much a reader takes at a time of a block that it may not keep.
	copySize = 32 << 10
)

var errLeftBehind = errors.New("part of the body is no longer held, and it has no validator to fetch it by")

// reader reads a span of an entry's body. It takes each block from a download
// that has it, else from the store, else from a download of its own. It keeps
// one block at a time, or else copies from it.
type reader struct {
	manager *Manager
	store   *store.Store
	up      Upstream
	entry   *store.Entry
	span    policy.Span // what is left to read

	download *Download    // that it is attached to, or nil
	block    *store.Block // retained, or nil
	index    int64        // of block
	whole    bool         // block is finished
	kept     bool         // the store lets this reader hold block while the client reads
	reserved reservation  // for block, if the store does not let it be kept
	copied   []byte
	begun    bool // the store knows of this reader
	stalls   int
	direct   message.Body // the next part of span, relayed without the store
}

// BlockOf returns the index of the block that holds a byte.
func BlockOf(offset int64) int64 { return offset / store.BlockSize }

// Resumable reports whether a missing part of an entry's body can be fetched by range.
func Resumable(entry *store.Entry) bool {
	return entry.Status == 200 && entry.Size >= 0 && policy.StrongValidator(entry.Fields) != ""
}

// OpenInMemory returns a span of an entry's body if all of it is held and its
// start is in memory, or else nil. It waits for nothing. up is called only if
// a block could be evicted before it is read.
func (m *Manager) OpenInMemory(entry *store.Entry, span policy.Span, up func() Upstream) message.Body {
	first, last := BlockOf(span.From), BlockOf(span.To-1)
	if first < last && (m.store.FirstMissing(entry, first+1, last) >= 0 || !Resumable(entry)) {
		return nil
	}
	block := m.store.MemoryBlock(entry, first)
	if block == nil {
		return nil
	}
	b := &reader{manager: m, store: m.store, entry: entry, span: span, block: block, index: first, whole: true}
	if first == last && b.block.Keep() {
		b.kept = true
		return b
	}
	b.begin()
	b.up = up()
	if !b.settle() {
		b.Close()
		return nil
	}
	return b
}

// Open gives resp the spans of an entry's body, whose size is given. d is nil,
// or the entry's download, to which the caller is attached. fetched says that
// a part was not in the store. ok is false if the body cannot be had.
func (m *Manager) Open(
	ctx context.Context, up Upstream, entry *store.Entry, d *Download, spans []policy.Span, size int64, resp *message.Response,
) (fetched, ok bool) {
	b := &reader{manager: m, store: m.store, up: up, entry: entry}
	if fetched, ok = b.prepare(ctx, spans, d); !ok || !b.settle() {
		b.Close()
		return false, false
	}
	resp.Body = b
	if len(spans) > 1 {
		resp.Body = newMultipart(b, spans, size, resp)
	}
	return fetched, true
}

// settle keeps the block in hand or lets it go, since the client may not read
// for a long while. It is false if the block went and could not be fetched again.
func (b *reader) settle() bool {
	if b.block == nil || b.mayHold() {
		return true
	}
	b.hold(nil, 0, false)
	return Resumable(b.entry)
}

// mayHold reports whether the block in hand may be held for as long as the client
// takes. It asks the store first, and then the site's share of memory.
func (b *reader) mayHold() bool {
	if b.kept || b.reserved.bytes > 0 {
		return true
	}
	if b.kept = b.block.Keep(); b.kept {
		return true
	}
	// A block that came from a download is held by that.
	if Resumable(b.entry) || !b.whole {
		return false
	}
	b.reserved = reservation{manager: b.manager, share: b.up.Share()}
	return b.reserved.resize(int64(b.block.Len()), held)
}

// begin lets the reader finish its version even if another replaces it.
func (b *reader) begin() {
	b.store.BeginRead(b.entry)
	b.begun = true
}

// prepare makes as sure as it can, before a head is sent, that the body will follow.
func (b *reader) prepare(ctx context.Context, spans []policy.Span, d *Download) (fetched, ok bool) {
	b.span = spans[0]
	if b.entry.BodyID == 0 {
		return false, true
	}
	b.begin()
	if d != nil {
		d.attachAgain()
		b.download = d
		return true, Resumable(b.entry) || d.holdsAllSoFar()
	}
	for _, span := range spans {
		if missing := b.firstMissing(span); missing >= 0 {
			return true, b.startFetch(ctx, missing, span)
		}
	}
	return false, true
}

func (b *reader) firstMissing(span policy.Span) int64 {
	first, last := BlockOf(span.From), BlockOf(span.To-1)
	if missing := b.store.FirstMissing(b.entry, first, last); missing >= 0 {
		return missing
	}
	// Only reading a block shows that its copy on disk is sound.
	checked := first
	if first < last && !Resumable(b.entry) {
		checked = min(last, first+maxVerified-1)
	}
	for index := checked; index >= first; index-- {
		block := b.store.Block(b.entry, index)
		if block == nil {
			return index
		}
		b.hold(block, index, true)
	}
	return -1
}

// startFetch starts on a missing block, and so learns whether upstream still
// has this version while there is time to answer with the new one.
func (b *reader) startFetch(ctx context.Context, index int64, span policy.Span) bool {
	if !Resumable(b.entry) || !b.up.MayFetch(b.entry) {
		return false
	}
	last := BlockOf(span.To - 1)
	if index != BlockOf(b.span.From) {
		last = index // it will be a while before we read on from there
	}
	var err error
	if b.download, err = b.manager.join(b.up, b.entry, index, last); err != nil {
		return b.span != span || b.relay(ctx, index) == nil
	}
	return b.download == nil || b.download.awaitHead(ctx) == nil
}

func (b *reader) Next(ctx context.Context) (message.Chunk, error) {
	for b.span.Len() > 0 {
		chunk, err := b.find(ctx)
		if err != nil {
			return chunk, err
		}
		if chunk.Size > 0 {
			chunk = b.copyUnlessKept(chunk.Slice(0, int(min(int64(chunk.Size), b.span.Len()))))
			b.span.From, b.stalls = b.span.From+int64(chunk.Size), 0
			return chunk, nil
		}
	}
	b.endRelay()
	return message.Chunk{}, io.EOF
}

// copyUnlessKept makes a chunk safe to hold for as long as the client takes.
func (b *reader) copyUnlessKept(chunk message.Chunk) message.Chunk {
	if b.block == nil || b.mayHold() {
		return chunk
	}
	b.copied = append(b.copied[:0], chunk.Data[:min(chunk.Size, copySize)]...)
	b.hold(nil, 0, false)
	return message.Bytes(b.copied)
}

// find returns bytes from the start of span, or none if it has only arranged
// for them to come.
func (b *reader) find(ctx context.Context) (message.Chunk, error) {
	if b.entry.BodyID == 0 {
		return message.Bytes(b.entry.Body[b.span.From:]), nil
	}
	if b.direct != nil {
		chunk, err := b.direct.Next(ctx)
		if err == nil || ctx.Err() != nil || b.entry.Size < 0 {
			return chunk, err
		}
		b.endRelay() // it has ended or was cut, and the rest can be asked for
	}
	index, offset := BlockOf(b.span.From), int(b.span.From%store.BlockSize)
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
		case err == io.EOF && b.entry.Size < 0, ctx.Err() != nil, errors.Is(err, ErrChanged):
			return chunk, err
		case err == errNoMemory && b.entry.Size < 0:
			if b.direct = b.download.takeRest(b.span.From); b.direct != nil {
				b.detach()
				return message.Chunk{}, nil
			}
		case err != io.EOF:
			failure = err
		}
	} else if b.download != nil {
		b.download.noteWanted(b.span.From)
	}
	if block := b.store.Block(b.entry, index); block != nil {
		b.hold(block, index, true)
		if offset < block.Len() {
			return message.Chunk{}, nil
		}
	}
	if b.stalls++; b.stalls > maxStalls || !Resumable(b.entry) {
		return message.Chunk{}, failure
	}
	return message.Chunk{}, b.fetch(ctx, index)
}

// fetch arranges for a missing block to come.
func (b *reader) fetch(ctx context.Context, index int64) error {
	b.detach()
	// In a cache that thrashes, a block may be gone each time before it is read.
	if b.stalls < maxStalls {
		var err error
		if b.download, err = b.manager.join(b.up, b.entry, index, BlockOf(b.span.To-1)); err == nil {
			return nil
		}
	}
	return b.relay(ctx, index)
}

// relay fetches without the store, up to the end of the run of missing blocks that
// starts at missing. After that the reader can join downloads again.
func (b *reader) relay(ctx context.Context, missing int64) error {
	b.hold(nil, 0, false)
	end := max(b.manager.endOfGap(b.entry, missing, BlockOf(b.span.To-1)), missing+1)
	var resp message.Response
	got, err := b.up.FetchSpan(ctx, b.entry, policy.Span{From: b.span.From, To: min(b.span.To, end*store.BlockSize)}, &resp)
	if err == nil {
		b.direct = Slice(&resp, b.span.From-got.From, min(got.To, b.span.To)-b.span.From)
	}
	return err
}

func (b *reader) endRelay() {
	if b.direct != nil {
		b.direct.Close()
		b.direct = nil
	}
}

// hold lets go of the block in hand, and takes another, which may be nil.
func (b *reader) hold(block *store.Block, index int64, whole bool) {
	if b.kept {
		b.block.Unkeep()
	}
	b.reserved.release()
	if b.block != nil {
		b.block.Release()
	}
	b.block, b.index, b.whole, b.kept = block, index, whole, false
}

func (b *reader) detach() {
	if b.download != nil {
		b.download.Detach()
		b.download = nil
	}
}

func (b *reader) Close() {
	b.hold(nil, 0, false)
	b.detach()
	b.endRelay()
	if b.begun {
		b.store.EndRead(b.entry)
	}
}
