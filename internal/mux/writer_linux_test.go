package mux

import (
	"net"
	"testing"
	"time"

	"github.com/ringcdn/ringcdn/internal/socket"
)

func TestLittleIsQueuedInTheKernelForAReaderThatStalls(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = listener.Close() }()
	tcp, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	conn := socket.Wrap(tcp).(*socket.Conn)
	var workers Workers
	defer workers.Close()
	w := NewWriter(conn, 200*time.Millisecond, Unlimited, &workers)
	for data := make([]byte, MaxData); w.Pace(false) == nil; {
		w.Add(Frame{Payload: data})
	}
	if queued := conn.Unsent(); queued == 0 || queued > 2*maxBacklog {
		t.Errorf("the kernel holds %d bytes, want about %d", queued, maxBacklog)
	}
	if err := w.Close(nil); err == nil {
		t.Error("the stalled write did not fail")
	}
}
