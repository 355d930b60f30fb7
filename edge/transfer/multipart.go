package transfer

import (
	"context"
	"crypto/rand"
	"io"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/internal/message"
)

// multipart is the body of a 206 with several ranges (RFC 9110 §14.6).
type multipart struct {
	body   *reader
	spans  []policy.Span
	frames [][]byte // what comes before each span, and after the last
	inSpan bool
}

// newMultipart also gives resp the type and length of the new body.
func newMultipart(body *reader, spans []policy.Span, size int64, resp *message.Response) *multipart {
	m := &multipart{body: body, spans: spans}
	boundary := rand.Text()
	contentType, typed := body.entry.Fields.Lookup("Content-Type")
	resp.Length = 0
	for _, span := range spans {
		frame := []byte("\r\n--" + boundary + "\r\n")
		if typed {
			frame = message.AppendField(frame, "Content-Type", contentType)
		}
		m.frames = append(m.frames, append(span.AppendContentRange(frame, size), "\r\n"...))
		resp.Length += span.Len()
	}
	m.frames = append(m.frames, []byte("\r\n--"+boundary+"--\r\n"))
	for _, frame := range m.frames {
		resp.Length += int64(len(frame))
	}
	resp.Remove(func(name string) bool { return name == "Content-Type" })
	resp.Add("Content-Type", "multipart/byteranges; boundary="+boundary)
	return m
}

func (m *multipart) Next(ctx context.Context) (message.Chunk, error) {
	if m.inSpan {
		if chunk, err := m.body.Next(ctx); err != io.EOF {
			return chunk, err
		}
	}
	if len(m.frames) == 0 {
		return message.Chunk{}, io.EOF
	}
	m.inSpan = len(m.spans) > 0
	if m.inSpan {
		m.body.span, m.spans = m.spans[0], m.spans[1:]
	}
	frame := m.frames[0]
	m.frames = m.frames[1:]
	return message.Bytes(frame), nil
}

func (m *multipart) Close() { m.body.Close() }
