package wire

import (
	"sync"

	"github.com/ringcdn/ringcdn/internal/message"
)

const (
	// maxRecord is the most that one TLS record carries, and so the most that
	// is worth copying together.
	maxRecord = 16 << 10

	// batchSize is how much of a file is read at a time, where it must be copied.
	batchSize = 128 << 10
)

// workspace is the memory that the lane needs while it has a request. An idle
// connection holds none, and busy ones take turns with the few that are warm.
type workspace struct {
	head
	resp   message.Response
	unread []byte // the part of in that is yet to be served
	out    []byte // output that is yet to be sent
	in     [maxLaneHead]byte
}

// buffers holds the memory that connections share.
type buffers struct {
	workspaces sync.Pool
	batches    sync.Pool
}

func (b *buffers) workspace() *workspace {
	if w, ok := b.workspaces.Get().(*workspace); ok {
		return w
	}
	return new(workspace)
}

// batch returns an empty buffer with room for batchSize.
func (b *buffers) batch() *[]byte {
	if batch, ok := b.batches.Get().(*[]byte); ok {
		*batch = (*batch)[:0]
		return batch
	}
	return new(make([]byte, 0, batchSize))
}
