package message

import (
	"context"
	"fmt"
	"io"
	"os"
)

// Body yields a response's bytes as they become available. One goroutine at
// a time uses it.
type Body interface {
	// Next waits for a non-empty chunk, which is good until the next call of
	// Next or Close. It returns io.EOF, alone, after the last. Any other
	// error means that the body was cut, and it must not look complete.
	Next(ctx context.Context) (Chunk, error)

	// Close releases the body. Call it once.
	Close()
}

// Chunk is Size bytes of a body: in Data, or in File from Offset, or in both.
// File lets a plain connection use sendfile. It is shared, so its own
// position must not be used. With both, Data is File mapped into memory, and
// since a socket may go on using its pages, those bytes are never overwritten.
// With File alone they should be in the page cache, or sending holds up others.
type Chunk struct {
	Size   int
	Data   []byte
	File   *os.File
	Offset int64
}

// Bytes makes a chunk of data.
func Bytes(data []byte) Chunk {
	return Chunk{Size: len(data), Data: data}
}

// Slice returns the bytes of c from one index up to another.
func (c Chunk) Slice(from, to int) Chunk {
	c.Size, c.Offset = to-from, c.Offset+int64(from)
	if c.Data != nil {
		c.Data = c.Data[from:to]
	}
	return c
}

// Load returns the first bytes of c: all of Data, or else as many as fit in buf.
func (c Chunk) Load(buf []byte) ([]byte, error) {
	if c.Data != nil {
		return c.Data, nil
	}
	buf = buf[:min(len(buf), c.Size)]
	if _, err := c.File.ReadAt(buf, c.Offset); err != nil {
		// Wrapped, so that a short file is not taken for the body's end.
		return nil, fmt.Errorf("read %s: %w: %s", c.File.Name(), io.ErrUnexpectedEOF, err.Error())
	}
	return buf, nil
}

// Each calls send with each chunk of r's body as it arrives, and closes the body.
func (r *Response) Each(ctx context.Context, send func(Chunk) error) error {
	body := r.Body
	r.Body = nil
	if body != nil {
		defer body.Close()
	}
	if len(r.Data) > 0 {
		if err := send(Bytes(r.Data)); err != nil {
			return err
		}
	}
	for body != nil {
		chunk, err := body.Next(ctx)
		if err == io.EOF {
			break
		}
		if err != nil {
			return err
		}
		if err := send(chunk); err != nil {
			return err
		}
	}
	return nil
}

// copyBuffer is small, since it is held for as long as a write waits.
const copyBuffer = 16 << 10

// Copy writes the whole body of r to w, one Write or more for each chunk as
// it arrives, and closes the body.
func (r *Response) Copy(ctx context.Context, w io.Writer) error {
	var buf []byte
	return r.Each(ctx, func(chunk Chunk) error {
		if chunk.Data == nil && buf == nil {
			buf = make([]byte, copyBuffer)
		}
		return chunk.Write(w, buf)
	})
}

// Write writes all of c to w, through buf if c is only in a file.
func (c Chunk) Write(w io.Writer, buf []byte) error {
	for c.Size > 0 {
		data, err := c.Load(buf)
		if err != nil {
			return err
		}
		if _, err := w.Write(data); err != nil {
			return err
		}
		c = c.Slice(len(data), c.Size)
	}
	return nil
}
