package transfer_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/edge/store"
	"github.com/ringcdn/ringcdn/edge/transfer"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/task"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

const block = store.BlockSize

// file is a fake upstream with one body. It is the fill of that body too.
type file struct {
	store   *store.Store
	manager *transfer.Manager
	entry   *store.Entry
	bytes   []byte
	share   transfer.Share

	gate    chan struct{} // if not nil, no body is sent until it is closed
	noRange bool          // every answer is the whole body
	changed atomic.Bool
	cutAt   atomic.Int64 // the next body that gets this far fails there

	fetches, sent, open atomic.Int64
	stored              atomic.Pointer[store.Entry]
}

// withFile runs a story on synctest's clock, and checks that it leaves no body open.
func withFile(t *testing.T, size, memory int64, story func(t *testing.T, f *file)) {
	synctest.Test(t, func(t *testing.T) {
		tasks := task.NewGroup()
		f := &file{store: testkit.Value(store.Open(store.Options{Memory: memory})), bytes: make([]byte, size)}
		f.manager = transfer.NewManager(f.store, tasks)
		f.entry = &store.Entry{Key: "k", Status: http.StatusOK, Fields: "Etag: \"1\"\r\n", Size: size, BodyID: store.NewBodyID()}
		for i := range f.bytes {
			f.bytes[i] = byte(i / 1000)
		}
		f.share.SetMaxUnattended(2)
		story(t, f)
		tasks.Close()
		f.store.Close()
		if n := f.open.Load(); n != 0 {
			t.Errorf("%d bodies are still open", n)
		}
	})
}

func (*file) Tier() transfer.Tier { return 0 }

func (*file) MayFetch(*store.Entry) bool { return true }

func (f *file) Share() *transfer.Share { return &f.share }

func (*file) HasCrowd() bool { return false }

func (*file) End() {}

func (f *file) Put(entry *store.Entry) bool {
	f.store.Put(entry)
	f.stored.Store(entry)
	return true
}

func (f *file) FetchSpan(_ context.Context, _ *store.Entry, span policy.Span, resp *message.Response) (policy.Span, error) {
	if f.changed.Load() {
		return span, transfer.ErrChanged
	}
	if f.noRange {
		f.respond(http.StatusOK, f.whole(), resp)
		return f.whole(), nil
	}
	f.respond(http.StatusPartialContent, span, resp)
	return span, nil
}

func (f *file) respond(status int, span policy.Span, resp *message.Response) {
	f.fetches.Add(1)
	f.open.Add(1)
	resp.Status, resp.Length, resp.Body = status, span.Len(), &body{f, span}
}

// fill starts the download of the whole body, as a miss does.
func (f *file) fill() *transfer.Download {
	var resp message.Response
	f.respond(http.StatusOK, f.whole(), &resp)
	resp.Length, resp.Fields = f.entry.Size, "Accept-Ranges: bytes\r\n"
	return f.manager.Start(f, f.entry, f, false, &resp)
}

func (f *file) whole() policy.Span { return policy.Span{To: int64(len(f.bytes))} }

// reader opens a span. d may be nil.
func (f *file) reader(t *testing.T, d *transfer.Download, span policy.Span) *message.Response {
	t.Helper()
	resp := new(message.Response)
	if _, ok := f.manager.Open(t.Context(), f, f.entry, d, []policy.Span{span}, f.entry.Size, resp); !ok {
		t.Fatalf("cannot open %v", span)
	}
	return resp
}

func (f *file) expect(t *testing.T, resp *message.Response, span policy.Span) {
	t.Helper()
	var got bytes.Buffer
	if err := resp.Copy(t.Context(), &got); err != nil || !bytes.Equal(got.Bytes(), f.bytes[span.From:span.To]) {
		t.Errorf("read %d bytes of %v, %v", got.Len(), span, err)
	}
}

type body struct {
	f    *file
	left policy.Span
}

func (b *body) Next(ctx context.Context) (message.Chunk, error) {
	if b.f.gate != nil {
		select {
		case <-b.f.gate:
		case <-ctx.Done():
			return message.Chunk{}, ctx.Err()
		}
	}
	from := b.left.From
	switch {
	case b.left.Len() == 0:
		return message.Chunk{}, io.EOF
	case from > 0 && b.f.cutAt.CompareAndSwap(from, 0):
		return message.Chunk{}, io.ErrUnexpectedEOF
	}
	b.left.From = min(from+64<<10, b.left.To)
	b.f.sent.Add(b.left.From - from)
	return message.Bytes(b.f.bytes[from:b.left.From]), nil
}

func (b *body) Close() { b.f.open.Add(-1) }
