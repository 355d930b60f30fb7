package wire

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

func TestShutdownLetsRequestsFinish(t *testing.T) {
	eachRoute(t, func(t *testing.T, via route) {
		data := pattern(500_000)
		var r *rig
		r = start(t, Limits{}, func(_ context.Context, req *message.Request, resp *message.Response) {
			reply(resp, "")
			if req.Target == "/slow" {
				rest := chunks(io.EOF, message.Bytes(data))
				resp.Length, resp.Body = -1, bodyFunc(func(ctx context.Context) (message.Chunk, error) {
					<-r.closing
					return rest(ctx)
				})
			}
		})
		wantBody(t, r.client(via).get("/then-idle"), nil)
		resp := r.client(via).get("/slow")
		done := make(chan error)
		go func() { done <- r.Shutdown(t.Context()) }()
		wantBody(t, resp, data)
		testkit.Must(t, testkit.Receive(t, done, "Shutdown to return"))
	})
}

func TestShutdownTellsABusyClientInAResponse(t *testing.T) {
	t.Parallel()
	for _, request := range []string{get("/"), post("/", "")} {
		arrived := make(chan struct{})
		var r *rig
		r = start(t, Limits{}, func(_ context.Context, _ *message.Request, resp *message.Response) {
			close(arrived)
			<-r.closing
			reply(resp, "last")
		})
		c := r.dial(false)
		c.send(request)
		testkit.Receive(t, arrived, "the request")
		go func() { _ = r.Shutdown(t.Context()) }()
		resp := c.response()
		wantBody(t, resp, []byte("last"))
		if !resp.Close {
			t.Errorf("the response to %q lacks Connection: close", request)
		}
		c.wantClosed()
	}
}

func TestShutdownCutsWhatOutlastsIt(t *testing.T) {
	eachRoute(t, func(t *testing.T, via route) {
		closed := make(chan struct{}, 1)
		r := start(t, Limits{}, func(_ context.Context, _ *message.Request, resp *message.Response) {
			resp.Status, resp.Length = 200, -1
			resp.Body = closer{bodyFunc(func(ctx context.Context) (message.Chunk, error) {
				<-ctx.Done()
				return message.Chunk{}, ctx.Err()
			}), closed}
		})
		resp := r.client(via).get("/")
		ctx, cancel := context.WithTimeout(t.Context(), brief)
		defer cancel()
		if err := r.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("Shutdown = %v, want the context's error", err)
		}
		if len(closed) == 0 {
			t.Error("Shutdown returned with a body still open")
		}
		if _, err := io.ReadAll(resp.Body); err == nil {
			t.Error("the cut body looks complete")
		}
	})
}

func TestPortInUseIsNamed(t *testing.T) {
	t.Parallel()
	r := start(t, Limits{}, echo)
	udp, err := net.ListenPacket("udp", "127.0.0.1:0")
	testkit.Must(t, err)
	defer func() { _ = udp.Close() }()
	for _, addr := range []string{r.plain.String(), udp.LocalAddr().String()} {
		if _, err := r.ListenHTTPS(addr, nil); err == nil || !strings.Contains(err.Error(), addr+": bind: address already in use") {
			t.Errorf("listening on %s: %v", addr, err)
		}
	}
}

func TestNewTicketKeysTakeEffect(t *testing.T) {
	t.Parallel()
	first, second := start(t, Limits{}, echo), start(t, Limits{}, echo)
	first.trust.ClientSessionCache = tls.NewLRUClientSessionCache(1)
	first.tls.SetSessionTicketKeys([][32]byte{{1}})
	second.tls.SetSessionTicketKeys([][32]byte{{2}, {1}})
	c := first.dial(true)
	c.send(get("/"))
	c.want("GET /")

	second.trust = first.trust
	if !second.dial(true).Conn.(*tls.Conn).ConnectionState().DidResume {
		t.Error("a ticket from one server did not resume at another that has its key")
	}
}
