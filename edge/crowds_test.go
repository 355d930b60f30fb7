package edge_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ringcdn/ringcdn/edge/policy"
	"github.com/ringcdn/ringcdn/edge/store"
	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/task"
)

const mib = store.BlockSize

// noise is what every file is cut from.
var noise = sync.OnceValue(func() []byte {
	data := make([]byte, 13*mib)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
})

// file is an object at the fake origin.
type file struct {
	data            []byte
	tagged, chunked bool
	ranges          bool
	maxAge          int
	delay           time.Duration // before the head, and each piece of the body
	open            *atomic.Int64 // counts bodies
}

func (f file) serve(ctx context.Context, req *message.Request, resp *message.Response) error {
	if !task.Pause(ctx, f.delay) {
		return ctx.Err()
	}
	lines, data := []string{fmt.Sprint("Cache-Control: max-age=", f.maxAge)}, f.data
	resp.Status = http.StatusOK
	if f.tagged {
		lines = append(lines, `Etag: "1"`)
	}
	if f.tagged && req.Header.Has("If-None-Match") {
		return reply(http.StatusNotModified, "", lines...)(ctx, req, resp)
	}
	if f.ranges {
		lines = append(lines, "Accept-Ranges: bytes")
		if spans, ok := policy.ParseRange(nil, req.Header.Get("Range"), int64(len(data))); ok && len(spans) == 1 {
			lines = append(lines, fmt.Sprintf("Content-Range: bytes %d-%d/%d", spans[0].From, spans[0].To-1, len(data)))
			resp.Status, data = http.StatusPartialContent, data[spans[0].From:spans[0].To]
		}
	}
	resp.Fields, resp.Length = headerOf(lines...).Lines(), int64(len(data))
	if f.chunked && resp.Status == http.StatusOK {
		resp.Length = -1
	}
	if req.Method != http.MethodHead {
		f.open.Add(1)
		f.data = data
		resp.Body = &f
	}
	return nil
}

func (f *file) Next(ctx context.Context) (message.Chunk, error) {
	if !task.Pause(ctx, f.delay) {
		return message.Chunk{}, ctx.Err()
	}
	piece := f.data[:min(len(f.data), 200_000)]
	f.data = f.data[len(piece):]
	if len(piece) == 0 {
		return message.Chunk{}, io.EOF
	}
	return message.Bytes(piece), nil
}

func (f *file) Close() { f.open.Add(-1) }

// open returns a response whose body has not been read.
func (r *rig) open(ctx context.Context, req *message.Request) *message.Response {
	resp := new(message.Response)
	if !r.Hit(req, resp) {
		r.Serve(ctx, req.Clone(), resp)
	}
	return resp
}

// picky is a client that checks each byte, and may pause once.
type picky struct {
	t     *testing.T
	want  []byte
	pause time.Duration
}

func (c *picky) Write(p []byte) (int, error) {
	time.Sleep(c.pause)
	rest, ok := bytes.CutPrefix(c.want, p)
	if !ok {
		c.t.Errorf("wrong bytes, %d before the end", len(c.want))
		return 0, io.ErrShortWrite
	}
	c.want, c.pause = rest, 0
	return len(p), nil
}

// visit asks for a file in some way, and reads it at some pace or leaves.
func (r *rig) visit(t *testing.T, random *rand.Rand, target string, f file) {
	pause := func() time.Duration {
		return []time.Duration{0, 0, 30 * time.Millisecond, 2 * time.Second, 20 * time.Second}[random.IntN(5)]
	}
	time.Sleep(pause())
	ctx, req, from := t.Context(), request(http.MethodGet, target), random.IntN(len(f.data))
	to := from + 1 + random.IntN(len(f.data)-from)
	switch random.IntN(10) {
	case 0:
		req.Method = http.MethodHead
	case 1:
		r.purge(target)
	case 2:
		req.Header = headerOf("Cookie: a")
	case 3, 4:
		req.Header = headerOf(fmt.Sprintf("Range: bytes=%d-%d", from, to-1))
	case 5, 6:
		var leave context.CancelFunc
		ctx, leave = context.WithTimeout(ctx, pause()+time.Millisecond)
		defer leave()
	}
	resp, client := r.open(ctx, req), picky{t, f.data, pause()}
	switch {
	case ctx.Err() != nil:
		resp.Discard()
		return
	case req.Method == http.MethodHead:
		client.want = nil
	case resp.Status == http.StatusPartialContent:
		client.want = f.data[from:to]
	}
	err := resp.Copy(ctx, &client)
	// What is evicted of a long body that cannot be asked for by range is lost to a slow reader.
	excused := ctx.Err() != nil || (!f.tagged || f.chunked) && len(f.data) > mib && err != nil && strings.Contains(err.Error(), "no longer held")
	if !excused && (err != nil || len(client.want) > 0) {
		t.Errorf("%s %v: %d (%s), %d bytes short, %v", target, req.Header, resp.Status, resp.CacheStatus, len(client.want), err)
	}
}

// expectNothingHeld looks at the counters that must be zero in an idle edge.
func (r *rig) expectNothingHeld() {
	for _, path := range []string{
		"transfers.reserved", "store.memory.pinned.v", "store.memory.kept.v",
	} {
		v := reflect.ValueOf(r.Edge)
		for name := range strings.SplitSeq(path, ".") {
			v = reflect.Indirect(v).FieldByName(name)
		}
		if v.Int() != 0 {
			r.t.Errorf("%s is %v", path, v)
		}
	}
	shards := reflect.ValueOf(r.Edge).Elem().FieldByName("transfers").Elem().FieldByName("listed")
	for i := range shards.Len() {
		if n := shards.Index(i).FieldByName("byBody").Len(); n != 0 {
			r.t.Errorf("downloads of %d bodies are listed", n)
		}
	}
	if n := r.Fills(); n != 0 {
		r.t.Errorf("%d fills are listed", n)
	}
	if n := r.Unattended("shop"); n != 0 {
		r.t.Errorf("%d places for unattended fetches are taken", n)
	}
}

func TestRandomCrowdsGetTheirBytesAndLeaveNothingHeld(t *testing.T) {
	sizes := []int{1, 5000, store.InlineMax, store.InlineMax + 1, 300_000, mib, mib + 1, 3 * mib, 5*mib + 7, 12 * mib}
	for seed := range uint64(20) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			onFakeClock(t, func(t *testing.T, r *rig) {
				random, open, files := rand.New(rand.NewPCG(seed, 0)), new(atomic.Int64), map[string]file{}
				for i := range 8 {
					files[fmt.Sprint("/", i)] = file{
						data: noise()[i:][:sizes[random.IntN(len(sizes))]], open: open,
						tagged: random.IntN(3) > 0, chunked: random.IntN(3) == 0, ranges: random.IntN(3) > 0,
						maxAge: []int{1, 3600}[random.IntN(2)], delay: []time.Duration{0, time.Millisecond, 100 * time.Millisecond, 4 * time.Second}[random.IntN(4)],
					}
				}
				r.origin.set(func(ctx context.Context, req *message.Request, resp *message.Response) error {
					return files[req.Target].serve(ctx, req, resp)
				})
				var clients sync.WaitGroup
				for i := range uint64(24) {
					clients.Go(func() {
						random := rand.New(rand.NewPCG(seed, i+1))
						for range 4 {
							target := fmt.Sprint("/", random.IntN(len(files)))
							r.visit(t, random, target, files[target])
						}
					})
				}
				clients.Wait()
				time.Sleep(time.Hour)
				synctest.Wait()
				r.expectNothingHeld()
				if open.Load() != 0 || strings.Contains(r.log.String(), "panic") {
					t.Errorf("%d of the origin's bodies are open; the log has %q", open.Load(), r.log.String())
				}
			})
		})
	}
}
