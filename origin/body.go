package origin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http/httputil"
	"runtime"

	"github.com/ringcdn/ringcdn/internal/message"
)

const (
	// maxWhole is the longest body that is read into memory of its own, which a cache may keep.
	maxWhole = 32 << 10
	// eventBufferSize is small because event streams are many and mostly silent.
	eventBufferSize = 4 << 10
)

// errNoCloseNotify means that a body cannot be told from a part of one (RFC 9112 §9.8).
var errNoCloseNotify = errors.New("TLS ended without close_notify; if the origin always ends so, have it send Content-Length or chunks")

// body is the part of a response that is not in its Data.
type body struct {
	server  *server
	conn    *conn     // nil once the body has ended
	source  io.Reader // conn's bytes, less any chunk framing
	left    int64     // to be read from source; -1 if unknown
	chunked bool
	buf     []byte
	pooled  *[]byte // behind buf, if that is not the body's own
	atHand  int     // bytes of buf that Next has yet to give
	ifLost  runtime.Cleanup
	err     error
}

// openBody gives resp the body. One that is small and has arrived is all in resp.Data.
func (c *conn) openBody(h *head, resp *message.Response) {
	whole := false
	switch {
	case h.chunked:
		arrived, _ := c.in.Peek(c.in.Buffered())
		if resp.Data, whole = dechunk(arrived, c.server.buffers()); whole {
			c.takeBuffered(len(arrived))
		}
	case h.length < 0:
		resp.Data, c.last.keepAlive = append([]byte(nil), c.takeBuffered(readBufferSize)...), false
	case h.length <= maxWhole:
		resp.Data = c.readSmall(int(h.length))
		whole = int64(len(resp.Data)) == h.length
	}
	if whole {
		resp.Length = int64(len(resp.Data))
		c.release()
		return
	}

	b := &body{server: c.server, conn: c, source: c.stream, left: -1, chunked: h.chunked}
	if h.length >= 0 {
		b.left = h.length - int64(len(resp.Data))
	}
	if h.length > maxWhole {
		b.borrowBuffer()
		b.take(copy(b.buf, c.takeBuffered(readBufferSize)))
		b.takeArrived()
	}
	if h.chunked {
		b.source = httputil.NewChunkedReader(c.in)
	} else {
		c.returnReader() // it is empty, and the body may be slow
	}
	if h.eventStream {
		c.socket.patience = 0
	}
	if h.eventStream && b.buf == nil {
		b.buf = make([]byte, eventBufferSize)
	}
	resp.Body, resp.AtHand = b, b.atHand
	if b.left == 0 {
		b.end(io.EOF)
	} else {
		b.ifLost = closeIfLost(b, c)
	}
}

// takeBuffered returns up to limit bytes that came with the head. They are good until the next read.
func (c *conn) takeBuffered(limit int) []byte {
	data, _ := c.in.Peek(min(limit, c.in.Buffered()))
	_, _ = c.in.Discard(len(data)) // they are buffered
	return data
}

// readSmall returns as much as has arrived of a body of that length.
func (c *conn) readSmall(length int) []byte {
	start := c.takeBuffered(length)
	if len(start) == length {
		return append([]byte(nil), start...)
	}
	data := make([]byte, length)
	copy(data, start)
	return data[:len(start)+c.readArrived(data[len(start):])]
}

// readArrived reads past c.in, and never waits. It leaves a failure for the next read to find.
func (c *conn) readArrived(p []byte) int {
	n := 0
	_ = c.socket.Poll(func() bool {
		n, _ = io.ReadFull(c.stream, p)
		return true
	})
	return n
}

// dechunk decodes arrived if it is exactly one whole chunked body.
func dechunk(arrived []byte, buffers *buffers) (data []byte, whole bool) {
	if !bytes.HasSuffix(arrived, []byte("0\r\n\r\n")) {
		return nil, false
	}
	in := buffers.getReader(bytes.NewReader(arrived))
	defer buffers.putReader(in)
	data = make([]byte, len(arrived))
	n, err := httputil.NewChunkedReader(in).Read(data)
	if rest, _ := in.Peek(in.Buffered()); err != io.EOF || string(rest) != "\r\n" {
		return nil, false
	}
	return data[:n], true
}

func (b *body) Next(ctx context.Context) (message.Chunk, error) {
	if b.buf == nil && b.err == nil {
		b.borrowBuffer()
	}
	for b.atHand == 0 && b.err == nil {
		if err := b.read(ctx); err != nil {
			b.end(err)
		}
	}
	data := b.buf[:b.atHand]
	if len(data) == 0 {
		return message.Chunk{}, b.err
	}
	b.atHand = 0
	return message.Bytes(data), nil
}

func (b *body) borrowBuffer() {
	size := mediumBuffer
	if b.server.tls != nil {
		size = smallBuffer
	}
	b.pooled = b.server.buffers().largeOr(size)
	b.buf = *b.pooled
}

// room returns the part of the buffer that the next read may fill.
func (b *body) room() []byte {
	room := b.buf[b.atHand:]
	if b.left >= 0 {
		room = room[:min(int64(len(room)), b.left)]
	}
	return room
}

// take notes that n bytes were read into the room.
func (b *body) take(n int) {
	b.atHand += n
	if b.left > 0 {
		b.left -= int64(n)
	}
}

func (b *body) takeArrived() {
	if room := b.room(); len(room) > 0 {
		b.take(b.conn.readArrived(room))
	}
}

// read waits for more of the body. It returns io.EOF only at the body's proper end.
func (b *body) read(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	b.conn.socket.ctx = ctx
	n, err := b.source.Read(b.room())
	b.take(n)
	secure := b.server.tls != nil
	// A read of TLS gives only one record. A body with no length is left at that,
	// since only the first read after a reset tells it from the end.
	if err == nil && secure && b.left > 0 {
		b.takeArrived()
	}
	switch {
	case b.left == 0:
		return io.EOF
	case err != io.EOF:
	case b.left > 0:
		return io.ErrUnexpectedEOF
	case secure && !b.chunked && b.conn.socket.ended:
		// Between two records, crypto/tls gives io.EOF for a cut as it does for
		// close_notify. Only a cut makes it read to the end of the TCP stream.
		return errNoCloseNotify
	}
	return err
}

// end gives up the connection as soon as the last byte is in hand.
func (b *body) end(err error) {
	b.ifLost.Stop()
	c := b.conn
	b.conn = nil
	if err == io.EOF && b.chunked {
		if _, trailerErr := readFields(c.scratch[:0], c.in); trailerErr != nil {
			err = trailerErr
		}
	}
	b.err = err
	if err == io.EOF {
		c.release()
		return
	}
	b.err = b.server.blame(fmt.Errorf("body cut short: %w", c.cause(err)))
	c.close(cutLag)
}

func (b *body) Close() {
	if b.conn != nil {
		b.end(io.ErrClosedPipe)
	}
	if b.pooled != nil {
		b.server.buffers().put(b.pooled)
		b.pooled, b.buf, b.atHand = nil, nil, 0
	}
}
