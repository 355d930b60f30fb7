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

	// lastPiece is the least that is copied at a time, however full the socket.
	lastPiece = 8 << 10
)

// workspace is the memory that the lane needs while it has a request. An idle
// connection holds none, and busy ones take turns with the few that are warm.
type workspace struct {
	head
	resp   message.Response
	unread []byte // the part of in that is yet to be served
	out    []byte // output that is yet to be sent
	in     *input // nil while a long response is sent, if nothing is unread
}

type input [maxLaneHead]byte

// buffers holds the memory that connections share.
type buffers struct {
	workspaces sync.Pool
	inputs     sync.Pool
	batches    sync.Pool
	pieces     sync.Pool
	tunnels    sync.Pool
}

// borrow takes a value from a pool, or makes one.
func borrow[T any](pool *sync.Pool) *T {
	if v, ok := pool.Get().(*T); ok {
		return v
	}
	return new(T)
}
