package wire

import (
	"context"
	"io"
	"net/http"

	"github.com/ringcdn/ringcdn/internal/message"
)

// tunnelClient is the client's end of a tunnel.
type tunnelClient struct {
	in        io.Reader
	out       io.Writer
	deadlines readDeadliner // of in

	// halfClosed is called when the client has ended its side. The far end may
	// have more to say, but the client may be gone, so a time limit is due.
	halfClosed func()
}

// relay copies both ways until the far end has finished or ctx ends, and
// returns when neither copy is running. The error is nil if far ended cleanly.
func (c tunnelClient) relay(ctx context.Context, far io.ReadWriteCloser) error {
	closeFar := func() { _ = far.Close() } // ends both copies; its error tells nobody anything
	defer context.AfterFunc(ctx, closeFar)()
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		_, err := io.Copy(far, c.in)
		if half, ok := far.(interface{ CloseWrite() error }); err != nil || !ok || half.CloseWrite() != nil {
			closeFar()
			return
		}
		c.halfClosed()
	}()
	defer func() {
		closeFar()
		interruptRead(c.deadlines)
		<-sent
	}()
	_, err := io.Copy(c.out, far)
	return err
}

// tunnel sends a 101 over HTTP/1.1, and relays until the tunnel is over.
func (a *adapter) tunnel(control *http.ResponseController, resp *message.Response) (ok bool) {
	a.hijacked = true // net/http lets go even if Hijack fails
	stream, buffered, err := control.Hijack()
	if err != nil {
		return false
	}
	head := append(append(appendHead(nil, resp), "\r\n"...), resp.Data...)
	if _, err := stream.Write(head); err == nil {
		client := tunnelClient{in: buffered.Reader, out: stream, deadlines: stream, halfClosed: func() { a.conn.enter(halfClosed) }}
		_ = client.relay(a.conn.ctx, resp.Tunnel) // whichever side failed, the connection closes
	}
	return true
}
