// Package h2 is the HTTP/2 lane: a whole server for one connection (RFC 9113).
//
// A small hit is answered in the loop that reads frames, and all the answers
// to one read share one write. Any other request gets a goroutine, and so does a
// hit that has to wait. Their bodies go out in order of priority (RFC 9218).
//
// What a client can make a connection hold or do is bounded; see limits.go.
// There is no server push, and trailers are dropped.
package h2

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/http2/hpack"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/mux"
	"github.com/ringcdn/ringcdn/internal/socket"
	"github.com/ringcdn/ringcdn/internal/task"
)

// Options is what a connection needs of the server that accepted it.
type Options struct {
	Request        message.Request // the Scheme, Client and Announced of every request
	MaxHeaderBytes int             // as RFC 9113 §6.5.2 counts them; more gets 431

	// Uploads is shared by all of a server's connections.
	Uploads *mux.Budget

	// Stall is how long a stream may wait for the client's credit or upload.
	// The other time limits are the caller's, who has Busy to go by. To end an
	// idle connection politely, make its Read return io.EOF.
	Stall time.Duration

	// Busy is called with true when requests start to be under way, and with
	// false each time that the last has been answered. Calls do not overlap.
	// It returns false once the caller has chosen to end an idle connection.
	Busy func(bool) (open bool)

	// Transfers is told of each change in the number of streams that hold
	// memory. A small hit is not one of them.
	Transfers func(change int)

	// Unfinished is told of each change in the number of header blocks that wait
	// for their last frame. One holds memory too, but is not yet a request.
	Unfinished func(change int)

	// Shutdown, once closed, makes the next request ask the client to go away.
	// All that it still sends is served.
	Shutdown <-chan struct{}

	// Poll calls step whenever there is input, until it returns true. Within
	// step, Read may return syscall.EAGAIN in place of waiting. Poll may also end
	// with [socket.ErrQuiet], which makes [Conn.Serve] return for now.
	Poll func(step func() (done bool)) error

	// Panicked is called on the goroutine of a handler that panics.
	Panicked func(cause any)
}

// Conn is one connection. Only the read loop changes the fields above table.
type Conn struct {
	opts    Options
	ctx     context.Context
	handler message.Handler
	in      *mux.Reader
	out     *mux.Writer
	workers mux.Workers

	greeted         bool // the preface has been read
	settled         bool // and the client's first SETTINGS
	warned          bool // of the shutdown
	prioritizes     bool // the client has shown that it knows RFC 9218
	noOldPriorities bool // by its SETTINGS
	early           []earlyUpdate
	lastID          uint32
	startCredit     int64 // of a new stream, by the client's SETTINGS
	allowance       allowance
	decoder         *hpack.Decoder
	headerBlock     headerBlock
	*scratch        // nil while the connection is quiet

	table table // guarded by out

	mu        sync.Mutex
	streams   map[uint32]*stream // those that have a goroutine
	heads     int                // the sum of their sizes
	abandoned []uint32           // streams reset while the client was still sending
	intake    intake
	admitted  uint32 // the last stream that may have reached the handler
	dismissed bool
}

// scratch is the memory for the request that is being read.
type scratch struct {
	head head
	resp message.Response
}

// NewConn makes a server of nc, whose handshake is done. Closing nc is left to the caller.
func NewConn(ctx context.Context, nc net.Conn, h message.Handler, opts Options) *Conn {
	c := &Conn{
		opts: opts, ctx: ctx, handler: h, in: mux.NewReader(nc, mux.MaxData),
		startCredit: defaultWindow, allowance: allowance{left: maxAllowance},
		table: table{capacity: tableSize}, intake: intake{window: connWindow},
	}
	c.out = mux.NewWriter(nc, 0, defaultWindow, &c.workers)
	c.out.FollowRate()
	c.decoder = hpack.NewDecoder(tableSize, c.decoded)
	c.sendSettings()
	return c
}

// Serve serves until the client leaves or breaks the protocol, or ctx ends, and
// returns false when all its calls to the handler have returned. If the client
// only goes quiet it returns true, and must be called again when there is input.
func (c *Conn) Serve() (quiet bool) {
	defer context.AfterFunc(c.ctx, func() { c.out.Abort(c.ctx.Err()) })()
	c.scratch = new(scratch)
	var err error
	if c.opts.Poll(func() bool { // however the input ends, the same is to be done
		err = c.read()
		c.in.Rest()
		return !errors.Is(err, syscall.EAGAIN)
	}) == socket.ErrQuiet {
		c.shrink()
		return true
	}
	c.close(err)
	return false
}

// HasBeenAsked reports whether any request has come. Call it only from Poll.
func (c *Conn) HasBeenAsked() bool { return c.lastID != 0 }

// shrink frees all that the connection can do without. It must keep the
// client's header table.
func (c *Conn) shrink() {
	c.scratch = nil
	c.in.Shrink()
	c.unpinInput()
	c.out.Locked(c.table.forget)
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.streams) == 0 {
		c.streams = nil
	}
}

// read handles frames until there is an error, and can go on after EAGAIN.
func (c *Conn) read() error {
	for {
		if err := c.out.Pace(c.in.Ready()); err != nil {
			return err
		}
		if err := c.next(); err != nil {
			return err
		}
	}
}

func (c *Conn) next() error {
	if !c.greeted {
		got, err := c.in.Take(len(preface))
		c.greeted = string(got) == preface
		if err == nil && !c.greeted {
			return fault{codeProtocol, "no HTTP/2 preface"}
		}
		return err
	}
	f, err := c.in.Next()
	switch err {
	case nil:
		return c.handle(f)
	case mux.ErrFrameSize:
		return fault{codeFrameSize, err.Error()}
	}
	return err
}

// close tells the client which requests were seen, and why there are no more.
func (c *Conn) close(cause error) {
	c.dropPieces()
	c.mu.Lock()
	for _, s := range c.streams {
		c.stop(s)
	}
	lastID := c.lastID
	if c.dismissed {
		lastID = c.admitted // a later GOAWAY must not name a higher one
	}
	c.mu.Unlock()
	var why fault
	errors.As(cause, &why)
	c.goAway(lastID, why)
	c.out.Finish()
	c.workers.Close()
}

// Dismiss tells the client which requests were seen, and that no more will be.
// Call it, from any goroutine, once Busy returns false. Input is still read, since
// a reset could fail the client's writes before it has read this.
func (c *Conn) Dismiss() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dismissed = true
	c.goAway(c.admitted, fault{})
	c.out.FlushSoon()
}

func (c *Conn) goAway(lastID uint32, why fault) {
	payload := binary.BigEndian.AppendUint32(nil, lastID)
	payload = binary.BigEndian.AppendUint32(payload, uint32(why.code))
	c.out.Add(mux.Frame{Type: frameGoAway, Payload: append(payload, why.reason...)})
}

// warnOfShutdown names no last stream, so that none is lost (RFC 9113 §6.8).
func (c *Conn) warnOfShutdown() {
	if !c.warned && task.Closed(c.opts.Shutdown) {
		c.warned = true
		c.goAway(mux.MaxStreamID, fault{})
	}
}

// sendNumber adds a frame whose payload is one number.
func (c *Conn) sendNumber(kind uint8, id, n uint32) {
	var payload [4]byte
	binary.BigEndian.PutUint32(payload[:], n)
	c.out.Add(mux.Frame{Type: kind, Stream: id, Payload: payload[:]})
}
