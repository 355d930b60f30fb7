package edge_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

// arrivedBody is a body that never waits.
type arrivedBody struct{ data []byte }

func (b *arrivedBody) Next(context.Context) (message.Chunk, error) {
	chunk := message.Bytes(b.data)
	b.data = nil
	if chunk.Size == 0 {
		return chunk, io.EOF
	}
	return chunk, nil
}

func (*arrivedBody) Close() {}

func TestBodyThatHasArrivedIsStoredBeforeTheHeadIsSent(t *testing.T) {
	onFakeClock(t, func(t *testing.T, r *rig) {
		body := strings.Repeat("x", 100_000)
		r.origin.set(func(_ context.Context, _ *message.Request, resp *message.Response) error {
			resp.Status, resp.Fields = http.StatusOK, headerOf("Cache-Control: max-age=60").Lines()
			resp.Length, resp.Body, resp.AtHand = int64(len(body)), &arrivedBody{[]byte(body)}, len(body)
			return nil
		})
		var miss, hit message.Response
		r.Serve(t.Context(), request("GET", "/a"), &miss)
		if !r.Hit(request("GET", "/a"), &hit) || miss.AtHand != len(body) {
			t.Errorf("the next request got %q, and the first has %d bytes at hand", hit.CacheStatus, miss.AtHand)
		}
		for _, resp := range []*message.Response{&miss, &hit} {
			var got strings.Builder
			if err := resp.Copy(t.Context(), &got); err != nil || got.String() != body {
				t.Errorf("%s: got %d bytes, and %v", resp.CacheStatus, got.Len(), err)
			}
		}
		r.expectNothingHeld()
	})
}

func TestSmallMissMakesLittleGarbage(t *testing.T) {
	const most = 20
	r := newRig(t)
	fields, body := headerOf("Cache-Control: max-age=60", "Date: Sat, 01 Jan 2000 00:00:00 GMT").Lines(), make([]byte, 1000)
	r.origin.set(func(_ context.Context, _ *message.Request, resp *message.Response) error {
		resp.Status, resp.Fields, resp.Length, resp.Data = http.StatusOK, fields, int64(len(body)), body
		return nil
	})
	var requests []*message.Request
	for i := range 101 {
		requests = append(requests, request("GET", fmt.Sprint("/", i)))
	}
	var resp message.Response
	got := testkit.Allocations(t, len(requests)-1, func() {
		resp.Reset()
		r.Serve(t.Context(), requests[0], &resp)
		requests = requests[1:]
	})
	if got > most || &resp.Data[0] != &body[0] {
		t.Errorf("a miss made %v allocations, want at most %d; its body was copied: %v", got, most, &resp.Data[0] != &body[0])
	}
}
