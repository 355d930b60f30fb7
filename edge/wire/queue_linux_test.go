package wire

import (
	"context"
	"io"
	"slices"
	"testing"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/socket"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

func TestKernelQueuesLittleForEachOfACrowdThatStopsReading(t *testing.T) {
	t.Parallel()
	const packet = 64 << 10 // the kernel fills its last one past any limit
	data := pattern(48 << 20)
	r := start(t, Limits{}, func(_ context.Context, _ *message.Request, resp *message.Response) {
		resp.Status, resp.Length, resp.Body = 200, int64(len(data)), chunks(io.EOF, message.Bytes(data))
	})
	stalled := 4 * maxSlowQueues / longQueue
	for range stalled {
		r.dial(false).send(get("/hit"))
	}
	r.awaitFullSockets(t, stalled)
	testkit.Await(t, "the patrol to find the queues", func() bool { return r.load.slowQueues.Load() >= 3*maxSlowQueues/2 })

	for _, c := range []struct {
		name, target string
		secure       bool
		reads, most  int
	}{
		{"a hit that is not read", "/hit", false, 0, 2 * packet},
		{"the same under TLS", "/hit", true, 0, 2 * packet},
		{"a miss that is not read", "/", false, 0, 2 * packet},
		{"a hit that is read in part", "/hit", false, 2 << 20, 1 << 20},
		{"a miss that is read in part", "/", false, 8 << 20, shortQueue + packet},
	} {
		others := r.snapshot(nil)
		client := r.dial(c.secure)
		client.send(get(c.target))
		body := client.response().Body
		_, err := io.CopyN(io.Discard, body, int64(c.reads))
		testkit.Must(t, err)
		stalled++
		r.awaitFullSockets(t, stalled)
		own := slices.DeleteFunc(r.snapshot(nil), func(c *conn) bool { return slices.Contains(others, c) })[0]
		if queued := socket.NewGauge(&own.socket).Read().Queued; queued > c.most {
			t.Errorf("%s: the kernel queues %d bytes, want at most %d", c.name, queued, c.most)
		}
	}
}
