package link

import (
	"bytes"
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ringcdn/ringcdn/internal/message"
	"github.com/ringcdn/ringcdn/internal/mux/muxtest"
	"github.com/ringcdn/ringcdn/internal/testkit"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// member is the far end of a Client, over pipes that can be frozen and cut.
type member struct {
	log    testkit.Buffer
	client *Client
	dials  atomic.Int32
	writes atomic.Int32 // by the client

	mu      sync.Mutex
	refuse  bool
	thawed  chan struct{} // nil unless frozen
	conns   []net.Conn
	lost    []net.Conn    // each is closed when it is next used
	latency time.Duration // of each write by the member
}

func startMember(t testing.TB, h message.Handler) *member { return startMemberWith(t, 1, h) }

func startMemberWith(t testing.TB, connections int, h message.Handler) *member {
	m := &member{}
	var serving sync.WaitGroup
	m.client = NewClient(connections, func(context.Context, string) (net.Conn, error) {
		m.dials.Add(1)
		m.mu.Lock()
		defer m.mu.Unlock()
		if m.refuse {
			return nil, errors.New("connection refused")
		}
		near, far := net.Pipe()
		m.conns = append(m.conns, far)
		serving.Go(func() { Serve(context.Background(), memberConn{far, m}, h, m.log.Logger()) })
		return countedConn{near, &m.writes}, nil
	})
	t.Cleanup(func() {
		m.thaw()
		m.client.Close()
		serving.Wait()
		if taken := m.client.budget.Taken(); taken != 0 {
			t.Errorf("%d bytes of the window budget were never returned", taken)
		}
	})
	return m
}

func (m *member) change(f func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	f()
}

func (m *member) freeze() { m.change(func() { m.thawed = make(chan struct{}) }) }

func (m *member) thaw() {
	m.change(func() {
		if m.thawed != nil {
			close(m.thawed)
		}
		m.thawed = nil
	})
}

func (m *member) cut() {
	m.change(func() {
		for _, conn := range m.conns {
			_ = conn.Close()
		}
	})
}

type memberConn struct {
	net.Conn
	m *member
}

func (c memberConn) Write(p []byte) (int, error) {
	c.m.mu.Lock()
	thawed, latency, lost := c.m.thawed, c.m.latency, slices.Contains(c.m.lost, c.Conn)
	c.m.mu.Unlock()
	if lost {
		_ = c.Close()
	}
	if thawed != nil {
		<-thawed
	}
	time.Sleep(latency)
	return c.Conn.Write(p)
}

type countedConn struct {
	net.Conn
	writes *atomic.Int32
}

func (c countedConn) Write(p []byte) (int, error) {
	c.writes.Add(1)
	return c.Conn.Write(p)
}

func (m *member) open(ctx context.Context, target string) (*message.Response, error) {
	return m.send(ctx, "GET", target)
}

func (m *member) send(ctx context.Context, method, target string) (*message.Response, error) {
	resp := new(message.Response)
	return resp, m.client.Fetch(ctx, "e2", &message.Request{Method: method, Target: target}, resp)
}

func (m *member) mustOpen(t *testing.T, target string) *message.Response {
	t.Helper()
	resp, err := m.open(t.Context(), target)
	if err != nil {
		t.Fatal(err)
	}
	return resp
}

func (m *member) get(ctx context.Context, target string) ([]byte, error) {
	resp, err := m.open(ctx, target)
	if err != nil {
		return nil, err
	}
	var got bytes.Buffer
	err = resp.Copy(ctx, &got)
	return got.Bytes(), err
}

func (m *member) expect(t *testing.T, target string, size int) {
	t.Helper()
	if got, err := m.get(t.Context(), target); err != nil || !bytes.Equal(got, muxtest.Content(size)) {
		t.Errorf("%s: got %d bytes and error %v, want the %d bytes sent", target, len(got), err, size)
	}
}
