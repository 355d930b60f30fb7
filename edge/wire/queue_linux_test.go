package wire

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/socket"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

// startWithBodies answers every request with size bytes.
func startWithBodies(t *testing.T, size int) *rig {
	data := make([]byte, size)
	return start(t, Limits{}, func(_ context.Context, _ *message.Request, resp *message.Response) {
		resp.Status, resp.Length, resp.Body = 200, int64(size), chunks(io.EOF, message.Bytes(data))
	})
}

// dialNarrow fixes the client's buffer, which could otherwise take megabytes that it has not read.
func (r *rig) dialNarrow(secure bool) *rawConn {
	client := r.dial(secure)
	tcp := client.Conn
	if secure {
		tcp = tcp.(*tls.Conn).NetConn()
	}
	testkit.Must(r.t, tcp.(*net.TCPConn).SetReadBuffer(64<<10))
	return client
}

func TestPatrolAddsUpWhatTheKernelHoldsForSlowClients(t *testing.T) {
	t.Parallel()
	for name, size := range map[string]int{"a write waits": 16 << 20, "the kernel has taken the whole body": 512 << 10} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := startWithBodies(t, size)
			client := r.dialNarrow(false)
			client.send(get("/hit"))
			testkit.Await(t, "the patrol to find the queue", func() bool {
				found := r.load.slowQueues.Load()
				return found > 0 && found == int64(r.snapshot(nil)[0].socket.Unsent())
			})
			wantBody(t, client.response(), make([]byte, size))
			testkit.Await(t, "the patrol to find it empty", func() bool { return r.load.slowQueues.Load() == 0 })
		})
	}
}

func TestKernelQueuesLittleForEachOfACrowdThatStopsReading(t *testing.T) {
	t.Parallel()
	const (
		packet = 64 << 10 // the kernel fills its last one past any limit
		long   = 16 << 20
	)
	for _, c := range []struct {
		name, requests    string
		secure            bool
		size, reads, most int
	}{
		{"a hit that is not read", get("/hit"), false, long, 0, 2 * packet},
		{"the same under TLS", get("/hit"), true, long, 0, 2 * packet},
		{"a miss that is not read", get("/"), false, long, 0, 2 * packet},
		{"a hit that is read in part", get("/hit"), false, long, 2 << 20, 1 << 20},
		{"a miss that is read in part", get("/"), false, long, 8 << 20, shortQueue + packet},
		{"many short hits", strings.Repeat(get("/hit"), long/shortQueue), false, shortQueue, 0, 2 * packet},
	} {
		t.Run(c.name, func(t *testing.T) {
			// How many clients it takes to hold so much depends on the host's settings.
			r := startWithBodies(t, c.size)
			r.patrolling.Close()
			r.load.slowQueues.Store(maxSlowQueues)

			client := r.dialNarrow(c.secure)
			client.send(c.requests)
			_, err := io.CopyN(io.Discard, client.response().Body, int64(c.reads))
			testkit.Must(t, err)
			r.awaitFullSockets(t, 1)
			if queued := socket.NewGauge(&r.snapshot(nil)[0].socket).Read().Queued; queued > c.most {
				t.Errorf("the kernel queues %d bytes, want at most %d", queued, c.most)
			}
		})
	}
}
