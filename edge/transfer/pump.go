package transfer

import (
	"bytes"
	"context"
	"io"

	"github.com/ringcdn/ringcdn/edge/store"
	"github.com/ringcdn/ringcdn/internal/message"
)

// pump moves a response's body into a download's blocks.
//
// Each block and the entry go into the store before readers see their last
// byte, so a client that has had a whole response finds it cached.
type pump struct {
	*Download
	manager *Manager
	fill    Fill // whose entry is yet to be stored; nil if only blocks are fetched
	stored  bool
}

func (p *pump) run(ctx context.Context, body message.Body) {
	defer body.Close()
	p.end(p.copy(ctx, body))
}

// copy returns io.EOF if all of the span arrived.
func (p *pump) copy(ctx context.Context, body message.Body) error {
	for {
		chunk, err := body.Next(ctx)
		if err == io.EOF && p.entry.Size < 0 {
			p.storeBlock(p.span.From)
		}
		if err != nil {
			return err
		}
		for data := chunk.Data; len(data) > 0; {
			if err := p.makeRoom(ctx); err != nil {
				return err
			}
			n := min(len(data), p.current.Cap()-p.current.Len(), p.blockRoom())
			p.write(data[:n])
			data = data[n:]
		}
	}
}

func (p *pump) blockRoom() int {
	return int(store.BlockSize - p.span.From%store.BlockSize)
}

func (p *pump) write(data []byte) {
	p.current.Write(data)
	end := p.span.From + int64(len(data))
	if end%store.BlockSize == 0 || end == p.entry.Size {
		p.storeBlock(end)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.span.From = end
	p.announce()
}

// makeRoom sees to it that the current block can take another byte.
func (p *pump) makeRoom(ctx context.Context) error {
	switch {
	case p.current == nil, p.span.From%store.BlockSize == 0:
		return p.startBlock(ctx)
	case p.current.Len() == p.current.Cap():
		p.growBlock()
	}
	return nil
}

func (p *pump) startBlock(ctx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current != nil {
		if err := p.pace(ctx); err != nil {
			return err
		}
	}
	capacity := int64(store.BlockSize)
	switch {
	case p.entry.Size >= 0:
		capacity = min(capacity, p.entry.Size-p.span.From)
	case p.span.From == 0:
		capacity = store.InlineMax // most bodies of unknown length are small
	}
	p.index = BlockOf(p.span.From)
	p.shift(p.store.NewBlock(int(capacity)))
	return nil
}

func (p *pump) growBlock() {
	small, large := p.current, p.store.NewBlock(store.BlockSize)
	large.Write(small.Chunk(0, small.Len()).Data)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.current = large
	small.Release()
}

// pace waits until the next block is called for.
func (p *pump) pace(ctx context.Context) error {
	for {
		eager := p.eager && p.store.Holdable(max(p.entry.Size, p.span.From))
		switch {
		case p.readers == 0 && !eager:
			p.err = errAbandoned // under the lock, so that no reader attaches in vain
			return p.err
		case p.readers == 0, BlockOf(p.wanted) >= p.index:
			return nil
		case eager && Resumable(p.entry):
			// Any other body could be evicted ahead of its reader, and be lost to it.
			return nil
		}
		if err := p.wait(ctx); err != nil {
			return err
		}
	}
}

// storeBlock stores the current block, which ends at the given offset, and
// then the entry if enough of its body is there.
func (p *pump) storeBlock(end int64) {
	complete := end == p.entry.Size || p.entry.Size < 0 && end == p.span.From
	if p.fill != nil && complete && end <= store.InlineMax {
		var body []byte
		if p.current != nil {
			body = p.current.Chunk(0, int(end)).Data
		}
		p.stored = p.fill.Put(inlined(p.entry, body))
		return
	}
	if alreadyStored := complete && p.entry.Size < 0 && end%store.BlockSize == 0; !alreadyStored {
		p.store.PutBlock(p.entry, p.index, p.current)
	}
	switch {
	case p.fill == nil, p.stored:
	case Resumable(p.entry):
		p.stored = p.fill.Put(p.entry)
	case complete:
		if entry := sized(p.entry, end); Resumable(entry) || p.store.FirstMissing(entry, 0, p.index) < 0 {
			p.stored = p.fill.Put(entry)
		}
	}
}

func (p *pump) end(err error) {
	p.manager.remove(p.Download)
	if p.fill != nil {
		p.fill.End()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.err, p.discard = err, p.fill != nil && !p.stored
	p.announce()
	p.releaseIfDone()
}

// sized returns a copy of an entry whose size has become known.
func sized(entry *store.Entry, size int64) *store.Entry {
	return &store.Entry{
		Key: entry.Key, Vary: entry.Vary, Variant: entry.Variant, Status: entry.Status, Fields: entry.Fields,
		Freshness: entry.Freshness, Personal: entry.Personal, Stamp: entry.Stamp, Lease: entry.Lease,
		Size: size, BodyID: entry.BodyID,
	}
}

// inlined returns a copy of an entry that holds its own body.
func inlined(entry *store.Entry, body []byte) *store.Entry {
	entry = sized(entry, int64(len(body)))
	entry.Body, entry.BodyID = bytes.Clone(body), 0
	return entry
}
