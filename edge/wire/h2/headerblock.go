package h2

import (
	"bytes"
	"slices"

	"golang.org/x/net/http2/hpack"

	"github.com/ringcdn/ringcdn/internal/mux"
)

// headerBlock is the encoded header that is being read, which may take several
// frames (RFC 9113 §4.3).
type headerBlock struct {
	id     uint32 // 0 between header blocks
	ends   bool   // the client sends no more on the stream
	bytes  int    // as sent
	frames int
	size   int // decoded

	// pieces are the fragments before the last. The decoder would take them as
	// they come, but keep their memory for as long as the connection lasts.
	pieces [][]byte
}

func (c *conn) onHeaders(f mux.Frame) (err error) {
	if f.Payload, err = unpad(f); err != nil {
		return err
	}
	if f.Has(flagPriority) {
		if len(f.Payload) < prioritySize {
			return fault{codeFrameSize, "HEADERS too short for its priority"}
		}
		if err := checkPriority(f); err != nil {
			return err
		}
		f.Payload = f.Payload[prioritySize:]
	}
	c.headerBlock = headerBlock{id: f.Stream, ends: f.Has(mux.End)}
	c.head.reset(&c.Request)
	return c.onFragment(f.Payload, f.Has(flagEndHeaders))
}

// onFragment decodes even what it will refuse, since the table must stay in step.
func (c *conn) onFragment(fragment []byte, last bool) error {
	b := &c.headerBlock
	b.bytes, b.frames = b.bytes+len(fragment), b.frames+1
	if b.bytes > 2*c.MaxHeaderBytes || b.frames > 1+maxContinuations {
		return fault{codeCalm, "header block too long"}
	}
	if !last {
		if b.pieces == nil {
			c.Transfers(1)
		}
		b.pieces = append(b.pieces, bytes.Clone(fragment))
		return nil
	}
	if b.pieces != nil {
		fragment = slices.Concat(append(b.pieces, fragment)...)
		c.dropPieces()
	}
	if err := c.decode(fragment); err != nil {
		return fault{codeCompression, err.Error()}
	}
	id := b.id
	b.id = 0
	if b.size > maxScratch {
		defer func() { c.head = head{} }()
	}
	if id <= c.lastID {
		return c.onTrailers(id)
	}
	c.lastID = id
	return c.onRequest(id)
}

func (c *conn) dropPieces() {
	if c.headerBlock.pieces != nil {
		c.headerBlock.pieces = nil
		c.Transfers(-1)
	}
}

func (c *conn) decode(block []byte) error {
	c.decoder.SetEmitEnabled(true)
	if _, err := c.decoder.Write(block); err != nil {
		return err
	}
	if err := c.decoder.Close(); err != nil || !c.in.Borrowing() && c.headerBlock.frames == 1 {
		return err
	}
	// The decoder keeps a pointer to its last input, which must not be a large buffer.
	c.decoder.SetEmitEnabled(false)
	if _, err := c.decoder.Write(staticField); err != nil {
		return err
	}
	return c.decoder.Close()
}

// staticField is a header block that leaves the table as it is.
var staticField = []byte{status200}

func (c *conn) decoded(f hpack.HeaderField) {
	c.headerBlock.size += int(f.Size())
	if c.headTooLarge() {
		c.decoder.SetEmitEnabled(false)
		return
	}
	c.head.add(f.Name, f.Value)
}

func (c *conn) headTooLarge() bool {
	return c.headerBlock.size > c.MaxHeaderBytes || c.head.req.Header.TooMany()
}

// onTrailers deals with a header block on a stream that has had one.
func (c *conn) onTrailers(id uint32) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch s := c.streams[id]; {
	case slices.Contains(c.abandoned, id):
		return c.allowance.spend(frameCost)
	case s == nil && id < c.lastID:
		return fault{codeProtocol, "stream id went backwards"}
	case !s.receiving():
		return fault{codeStreamClosed, "HEADERS on a closed stream"}
	case !c.headerBlock.ends || c.head.pseudo != 0 || c.head.malformed || !s.upload.end():
		return c.reject(id, codeProtocol)
	}
	return nil
}
