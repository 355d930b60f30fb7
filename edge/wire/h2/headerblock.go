package h2

import (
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
	c.decoder.SetEmitEnabled(true)
	return c.onFragment(f.Payload, f.Has(flagEndHeaders))
}

// onFragment decodes even what it will refuse, since the table must stay in step.
func (c *conn) onFragment(fragment []byte, last bool) error {
	b := &c.headerBlock
	b.bytes, b.frames = b.bytes+len(fragment), b.frames+1
	if b.bytes > 2*c.MaxHeaderBytes || b.frames > 1+maxContinuations {
		return fault{codeCalm, "header block too long"}
	}
	_, err := c.decoder.Write(fragment)
	if err == nil && last {
		err = c.decoder.Close()
	}
	if err != nil {
		return fault{codeCompression, err.Error()}
	}
	if !last {
		return nil
	}
	id := b.id
	b.id = 0
	if id <= c.lastID {
		return c.onTrailers(id)
	}
	c.lastID = id
	return c.onRequest(id)
}

func (c *conn) decoded(f hpack.HeaderField) {
	c.headerBlock.size += int(f.Size())
	if c.headerBlock.size > c.MaxHeaderBytes {
		c.decoder.SetEmitEnabled(false)
		return
	}
	c.head.add(f.Name, f.Value)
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
