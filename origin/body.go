package origin

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http/httputil"
	"runtime"

	"github.com/ringcdn/ringcdn/internal/message"
)

// eventBufferSize is small because event streams are many and mostly silent.
const eventBufferSize = 4 << 10

// errNoCloseNotify means that a body cannot be told from a part of one (RFC 9112 §9.8).
var errNoCloseNotify = errors.New("TLS ended without close_notify; if the origin always ends so, have it send Content-Length or chunks")

// body is the part of a response that had not arrived with its head.
type body struct {
	server    *server
	conn      *conn     // nil once the body has ended
	source    io.Reader // conn's bytes, less any chunk framing
	left      int64     // -1 if unknown
	chunked   bool
	keepAlive bool
	buf       []byte
	pooled    *[]byte // behind buf, if that is not the body's own
	ifLost    runtime.Cleanup
	err       error
}

// openBody puts what has arrived in resp.Data, and the rest in resp.Body.
func (c *conn) openBody(h *head, resp *message.Response) {
	arrived, _ := c.in.Peek(c.in.Buffered())
	used, whole := len(arrived), false
	if h.chunked {
		resp.Data, used = dechunk(arrived)
		whole = used > 0
	} else {
		if whole = h.length >= 0 && h.length <= int64(used); whole {
			used = int(h.length)
		}
		resp.Data = append([]byte(nil), arrived[:used]...)
	}
	_, _ = c.in.Discard(used) // they are buffered
	if whole {
		resp.Length = int64(len(resp.Data))
		c.release(h.keepAlive)
		return
	}

	b := &body{server: c.server, conn: c, source: c.stream, left: -1, chunked: h.chunked, keepAlive: h.keepAlive}
	switch {
	case h.chunked:
		b.source = httputil.NewChunkedReader(c.in)
	case h.length >= 0:
		b.left = h.length - int64(used)
	default:
		b.keepAlive = false
	}
	if !h.chunked {
		c.server.buffers().putReader(c.in) // it is empty, and the body may be slow
		c.in = nil
	}
	if h.eventStream {
		c.socket.patience, b.buf = 0, make([]byte, eventBufferSize)
	}
	b.ifLost = closeIfLost(b, c)
	resp.Body = b
}

// dechunk decodes arrived if it is exactly one whole chunked body, and
// otherwise uses none of it.
func dechunk(arrived []byte) (data []byte, used int) {
	if !bytes.HasSuffix(arrived, []byte("0\r\n\r\n")) {
		return nil, 0
	}
	in := bufio.NewReaderSize(bytes.NewReader(arrived), len(arrived))
	data = make([]byte, len(arrived))
	n, err := httputil.NewChunkedReader(in).Read(data)
	if rest, _ := in.Peek(in.Buffered()); err != io.EOF || string(rest) != "\r\n" {
		return nil, 0
	}
	return data[:n:n], len(arrived)
}

func (b *body) Next(ctx context.Context) (message.Chunk, error) {
	if b.buf == nil {
		b.pooled = b.borrowBuffer()
		b.buf = *b.pooled
	}
	for b.err == nil {
		n, err := b.read(ctx)
		if err != nil {
			b.end(err)
		}
		if n > 0 {
			return message.Bytes(b.buf[:n]), nil
		}
	}
	return message.Chunk{}, b.err
}

func (b *body) borrowBuffer() *[]byte {
	buffers := b.server.buffers()
	if b.server.tls != nil {
		return buffers.get(smallBuffer)
	}
	return buffers.largeOr(mediumBuffer)
}

// read returns io.EOF only at the body's proper end.
func (b *body) read(ctx context.Context) (int, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	b.conn.socket.ctx = ctx
	if b.left < 0 {
		n, err := b.source.Read(b.buf)
		// Between two records, crypto/tls gives io.EOF for a cut as it does for
		// close_notify. Only a cut makes it read to the end of the TCP stream.
		if err == io.EOF && !b.chunked && b.server.tls != nil && b.conn.socket.ended {
			err = errNoCloseNotify
		}
		return n, err
	}
	n, err := b.source.Read(b.buf[:min(int64(len(b.buf)), b.left)])
	switch b.left -= int64(n); {
	case b.left == 0:
		return n, io.EOF
	case err == io.EOF:
		return n, io.ErrUnexpectedEOF
	}
	return n, err
}

// end gives up the connection as soon as the last byte is in hand.
func (b *body) end(err error) {
	b.ifLost.Stop()
	c := b.conn
	if b.conn = nil; err == io.EOF && b.chunked {
		if _, trailerErr := readFields(c.scratch[:0], c.in); trailerErr != nil {
			err = trailerErr
		}
	}
	if b.err = err; err == io.EOF {
		if c.in == nil {
			c.in = b.server.buffers().getReader(c.stream)
		}
		c.release(b.keepAlive)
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
		b.pooled = nil
	}
}
