package wire

import (
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/socket"
)

var (
	errLength = errors.New("body is not of its stated length")
	errStatus = errors.New("response has no final status")
)

// hasBody reports whether a body follows the head of resp (RFC 9112 §6.3).
func hasBody(method string, resp *message.Response) bool {
	return method != http.MethodHead && !message.Bodiless(resp.Status)
}

// appendHead appends the status line and the fields that the handler gave.
func appendHead(out []byte, resp *message.Response) []byte {
	if resp.Status == http.StatusOK {
		out = append(out, "HTTP/1.1 200 OK\r\n"...)
	} else {
		out = append(strconv.AppendInt(append(out, "HTTP/1.1 "...), int64(resp.Status), 10), ' ')
		out = append(append(out, http.StatusText(resp.Status)...), "\r\n"...)
	}
	out = append(append(out, resp.Fields...), resp.Extra...)
	if resp.CacheStatus != "" {
		out = message.AppendField(out, "Cache-Status", resp.CacheStatus)
	}
	return out
}

// meter checks a body against its stated length, so that a fault in a handler
// cannot pass for a whole body or spill into the next response.
type meter struct{ stated, sent int64 }

func (m *meter) add(size int) error {
	m.sent += int64(size)
	if m.stated >= 0 && m.sent > m.stated {
		return errLength
	}
	return nil
}

func (m *meter) end() error {
	if m.sent < m.stated {
		return errLength
	}
	return nil
}

// respond writes the response. Its end may be left in out for flush. After an
// error the connection must close, which the framing shows to be a cut.
func (l *lane) respond(hit, last bool) error {
	resp := &l.resp
	if resp.Status < http.StatusOK {
		return errStatus
	}
	body := hasBody(l.req.Method, resp)
	out := appendHead(l.out, resp)
	switch {
	case resp.Length >= 0 && !message.Bodiless(resp.Status):
		out = append(strconv.AppendInt(append(out, "Content-Length: "...), resp.Length, 10), "\r\n"...)
	case body:
		out = append(out, "Transfer-Encoding: chunked\r\n"...)
	}
	if last {
		out = append(out, "Connection: close\r\n"...)
	}
	l.out = append(out, "\r\n"...)
	if !body {
		return l.flushIfFull()
	}
	return l.writeBody(hit)
}

func (l *lane) writeBody(hit bool) error {
	resp := &l.resp
	length := meter{stated: resp.Length}
	if err := l.writeChunk(message.Bytes(resp.Data), &length); err != nil {
		return err
	}
	// A first chunk that is at hand, as a hit's is, can share a write with the head.
	atHand := hit || resp.AtHand > 0
	for wait := !atHand; resp.Body != nil; wait = true {
		if wait {
			if err := l.flush(); err != nil {
				return err
			}
		}
		chunk, err := resp.Body.Next(l.ctx)
		if err == io.EOF {
			break
		}
		if !atHand && chunk.File != nil && chunk.Size > maxRecord && l.sendsFiles() {
			chunk.Data = nil // pages just filled are not mapped yet, and may never be sent again
		}
		if err == nil {
			err = l.writeChunk(chunk, &length)
		}
		if err != nil {
			return err
		}
	}
	if resp.Length < 0 {
		l.out = append(l.out, "0\r\n\r\n"...)
	}
	if err := length.end(); err != nil {
		return err
	}
	return l.flushIfFull()
}

// writeChunk adds a small chunk to out, and sends a large one behind out.
func (l *lane) writeChunk(chunk message.Chunk, length *meter) (err error) {
	if err := length.add(chunk.Size); err != nil || chunk.Size == 0 {
		return err
	}
	chunked := length.stated < 0
	if chunked {
		l.out = append(strconv.AppendInt(l.out, int64(chunk.Size), 16), "\r\n"...)
	}
	switch {
	case chunk.Data != nil && len(l.out)+chunk.Size <= maxRecord:
		l.out = append(l.out, chunk.Data...)
	case l.sendsFiles(), l.port.tls == nil && chunk.File == nil:
		err = l.socket.Send(l.out, chunk)
		l.out = l.out[:0]
	default:
		err = l.copyChunk(chunk)
	}
	if chunked {
		l.out = append(l.out, "\r\n"...)
	}
	if err != nil {
		l.out = l.out[:0]
	}
	return err
}

func (l *lane) sendsFiles() bool {
	return socket.CanSendFile && l.port.tls == nil
}

// copyChunk sends out and chunk through the stream. It prepares no more than
// the socket has room for, so that little is held when the client stops reading.
func (l *lane) copyChunk(chunk message.Chunk) (err error) {
	for chunk.Size > 0 && err == nil {
		size := l.socket.Room(min(chunk.Size, batchSize))
		if size < min(chunk.Size, batchSize) {
			if err := l.socket.AwaitRoom(); err != nil {
				return err
			}
			size = l.socket.Room(min(chunk.Size, batchSize))
		}
		if size > lastPiece {
			err = l.copyBatch(chunk.Slice(0, size))
		} else {
			size = min(chunk.Size, lastPiece)
			err = l.copyPiece(chunk.Slice(0, size))
		}
		chunk = chunk.Slice(size, chunk.Size)
	}
	return err
}

// copyBatch sends many TLS records a write.
func (l *lane) copyBatch(chunk message.Chunk) error {
	var loaded []byte
	if chunk.Data == nil {
		buf := borrow[[batchSize]byte](&l.server.buffers.batches)
		defer l.server.buffers.batches.Put(buf)
		loaded = buf[:]
	}
	return l.socket.Gather(func() error { return l.copyThrough(loaded, chunk) })
}

func (l *lane) copyPiece(chunk message.Chunk) error {
	var loaded []byte
	if chunk.Data == nil {
		buf := borrow[[lastPiece]byte](&l.server.buffers.pieces)
		defer l.server.buffers.pieces.Put(buf)
		loaded = buf[:]
	}
	return l.copyThrough(loaded, chunk)
}

func (l *lane) copyThrough(buf []byte, chunk message.Chunk) error {
	if err := l.flush(); err != nil {
		return err
	}
	return chunk.Write(l.stream, buf)
}

func (l *lane) flushIfFull() error {
	if len(l.out) < maxRecord/2 {
		return nil
	}
	return l.flush()
}

func (l *lane) flush() error {
	if len(l.out) == 0 {
		return nil
	}
	_, err := l.stream.Write(l.out)
	l.out = l.out[:0]
	return err
}
